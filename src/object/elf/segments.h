/* A shared library as the dynamic linker sees it: its segments, and the tables that its dynamic section
 * names. It reads a file and a loaded library alike, and trusts both, so use it only on a whole file
 * that is trusted to run. For the files of this folder only. */
#ifndef KILN_OBJECT_ELF_SEGMENTS_H
#define KILN_OBJECT_ELF_SEGMENTS_H

#include <elf.h>

#include "os/library.h"

typedef struct segments {
  const Elf64_Phdr *first, *end;
  const Elf64_Dyn *dynamic; /* never null, and ends with DT_NULL */
  const char *file;         /* its bytes, or null for a loaded library */
  uintptr_t base;           /* of a loaded library */
} segments;

segments segments_of_file(const char *bytes);
segments segments_of_loaded(const loaded_library *library);

/* Whether the file's part of a loadable segment has this address. */
bool segment_holds(const Elf64_Phdr *segment, uint64_t address);

/* The value of an entry of the dynamic section, or 0. */
uint64_t segments_value(const segments *library, Elf64_Sxword tag);

/* The table whose address is such a value, or null. */
const void *segments_table(const segments *library, Elf64_Sxword tag);

#endif
