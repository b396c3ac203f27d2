/* What the files of this folder share: Windows' headers, its UTF-16, its errors and its handles. */
#ifndef KILN_OS_WINDOWS_SYSTEM_H
#define KILN_OS_WINDOWS_SYSTEM_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

#ifndef ERROR_DIRECTORY_NOT_SUPPORTED
#define ERROR_DIRECTORY_NOT_SUPPORTED 336
#endif

/* Each returns memory from malloc, or null with the cause in GetLastError. Half of a surrogate pair, which a
 * file's name may hold, is written as a character of its own would be, so it survives the round trip. */
wchar_t *wide_text(const char *text);
char *narrow_text(const wchar_t *text);

/* An absolute path with backslashes, and with the prefix \\?\ if its length needs that. */
wchar_t *wide_path(const char *path);

/* Writes a path as Kiln spells it: C:/a/b or //server/share/a. Fails if it does not fit. */
bool narrow_path(const wchar_t *path, char *to, size_t size);

/* Opens a path as CreateFileW does, leaving others free to read, write, rename and delete it. */
HANDLE open_shared(const char *path, DWORD access, DWORD disposition, DWORD flags);

/* A binary stream that takes over the handle, or null with errno set. The mode is as for fopen. */
FILE *stream_of(HANDLE file, const char *mode);

/* Leaves the cause of a failure in GetLastError. */
bool write_all(HANDLE file, const void *data, size_t size);

/* Sets errno from GetLastError. Returns false. */
bool set_errno_from_system(void);

/* As error_set_errno, for GetLastError. An error that errno can name has the same words as elsewhere. */
PRINTF_LIKE(2) bool error_set_system(error_info *error, const char *format, ...);

/* Frees memory and leaves GetLastError and errno alone. */
void free_quietly(void *memory);

/* A wait of that length, rounded up, and never INFINITE. */
DWORD milliseconds_of(double seconds);

/* Only 32 bits of a handle matter, so the interface's descriptors hold them. An invalid one is -1. */
static inline HANDLE handle_of(int descriptor) {
  return (HANDLE)(intptr_t)descriptor;
}

static inline int descriptor_of(HANDLE handle) {
  return handle ? (int)(intptr_t)handle : -1;
}

/* Closes it unless it is -1, and makes it -1. It leaves GetLastError alone. */
void close_descriptor(int *descriptor);

#endif
