/* Shared libraries, opened at run time. */
#ifndef KILN_OS_LIBRARY_H
#define KILN_OS_LIBRARY_H

#include <stddef.h>

#include "os/file.h"
#include "os/memory_file.h"

/* A list of these ends with one that has no name. */
typedef struct named_address {
  const char *name;
  void *address;
} named_address;

/* Opens a path, or a bare name through the system's search, without adding to the global scope. Opening
 * never changes the floating-point environment. Returns null on failure. */
void *library_open(const char *name, error_info *error);

/* Opens a private copy of a library held in memory: it has its own globals, and no file can change it. */
void *library_open_bytes(const void *image, size_t size, error_info *error);

/* A null library means the process's global scope. Returns null for a missing symbol. */
void *library_symbol(void *library, const char *name);
void library_close(void *library);

/* A symbol of the library with this name, or null if the process has not loaded it. */
void *library_loaded_symbol(const char *library, const char *name);

/* Keeps the library mapped even after its last close. */
void library_keep(void *library);

/* The address that the library's own addresses count from. */
void *library_base(void *library);

/* The file that holds Kiln's own code: the library or the executable. */
bool library_own_path(char path[FILE_PATH_SIZE]);

/* Whether an address lies in what was loaded from that file. */
bool library_own_holds(const void *address);

typedef struct loaded_library {
  uintptr_t base;
  bool is_private_copy; /* it was opened from memory */
  const void *segments; /* its table of them, if it is ELF */
  size_t segment_count;
} loaded_library;

/* Visits the program and each of its libraries. None is unloaded while it is visited. */
void library_each(void (*visit)(const loaded_library *library, void *user), void *user);

/* Only a system with DLLs has this: a symbol of the one that holds an address, or null. */
void *library_symbol_beside(const void *address, const char *name);

/* Only a system with PE has this. As library_symbol, for an import of a private copy. */
void *library_import(void *library, const char *name);

/* Only a system with ELF has the rest. */

/* As library_open_bytes, for a memory file that has not been sealed, which stays the caller's. */
void *library_open_memory_file(const memory_file *file, error_info *error);

/* Calls one of a library's constructors as the dynamic linker would. */
void library_run_constructor(void *function);

#endif
