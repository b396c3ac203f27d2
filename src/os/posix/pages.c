#include "os/pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

void *pages_allocate(size_t size) {
  if (size < HUGE_PAGE) return aligned_alloc(PAGES_ALIGNMENT, size);
  if (size > SIZE_MAX - HUGE_PAGE) return NULL;
  char *start = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  size_t before = -(uintptr_t)start % HUGE_PAGE;
  if (before) munmap(start, before);
  munmap(start + before + size, HUGE_PAGE - before);
  madvise(start + before, size, MADV_HUGEPAGE);
  return start + before;
}

void pages_free(void *data, size_t size) {
  if (size < HUGE_PAGE)
    free(data);
  else
    munmap(data, size);
}
