/* Large blocks of memory, aligned to a cache line, and on huge pages where they are big enough for one. */
#ifndef KILN_OS_PAGES_H
#define KILN_OS_PAGES_H

#include <stddef.h>

enum { PAGES_ALIGNMENT = 64 };

/* Returns null when memory runs out. `size` is a multiple of 4096, and pages_free gets the same. */
void *pages_allocate(size_t size);
void pages_free(void *data, size_t size);

#endif
