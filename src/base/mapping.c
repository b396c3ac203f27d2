#include "base/mapping.h"

#include <stdint.h>
#include <sys/mman.h>

void *mapping_allocate(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

void mapping_free(void *memory, size_t size) {
  if (memory) munmap(memory, size);
}

void mapping_populate(void *memory, size_t size) {
#ifdef MADV_POPULATE_WRITE
  size_t lead = (uintptr_t)memory % PAGE_BYTES;
  madvise((char *)memory - lead, size + lead, MADV_POPULATE_WRITE);
#else
  (void)memory, (void)size;
#endif
}

void *mapping_reserve(size_t size) {
  void *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

bool mapping_protect(void *memory, size_t size, mapping_access access) {
  static const int extra[] = {[MAPPING_WRITE] = PROT_WRITE, [MAPPING_EXECUTE] = PROT_EXEC};
  size_t lead = (uintptr_t)memory % PAGE_BYTES;
  return mprotect((char *)memory - lead, size + lead, PROT_READ | extra[access]) == 0;
}
