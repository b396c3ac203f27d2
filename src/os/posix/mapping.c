#include "os/mapping.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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

static uintptr_t word_at(const void *address) {
  return (uintptr_t)address & -(uintptr_t)sizeof(uint32_t);
}

/* These futex operations wake nobody. The first compares the word, and the second atomically adds 0 to it. */
bool mapping_can_read(const void *address) {
  uint32_t other = 0;
  return syscall(SYS_futex, word_at(address), FUTEX_CMP_REQUEUE_PRIVATE, 0L, 0L, &other, 0L) >= 0 ||
         errno != EFAULT;
}

bool mapping_can_write(void *address) {
  uint32_t other = 0;
  long add_nothing = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7ff);
  return syscall(SYS_futex, &other, FUTEX_WAKE_OP_PRIVATE, 0L, 0L, word_at(address), add_nothing) >= 0 ||
         errno != EFAULT;
}

void mapping_retire(void *memory, size_t size) {
  (void)mmap(memory, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0); /* or they only stay */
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
