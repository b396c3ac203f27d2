// What loads, stores and atomics share: moving one element, and telling the race checker about it.
#ifndef KILN_SIM_INSTRUCTIONS_MEMORY_H
#define KILN_SIM_INSTRUCTIONS_MEMORY_H

#include "sim/instructions/forms.h"
#include "sim/machine/access.h"
#include "sim/machine/races.h"

#define MEMORY_ORDERS "weak|volatile|relaxed|acquire|release|acq_rel"

// Blocks on other threads may touch the same bytes, so every access is atomic. On x86-64 that costs nothing.
ALWAYS_INLINE uint64_t element_load(const void *host, unsigned size, int order) {
  switch (size) {
  case 1: return __atomic_load_n((const uint8_t *)host, order);
  case 2: return __atomic_load_n((const uint16_t *)host, order);
  case 4: return __atomic_load_n((const uint32_t *)host, order);
  default: return __atomic_load_n((const uint64_t *)host, order);
  }
}

ALWAYS_INLINE void element_store(void *host, unsigned size, uint64_t value) {
  switch (size) {
  case 1: __atomic_store_n((uint8_t *)host, (uint8_t)value, __ATOMIC_RELEASE); break;
  case 2: __atomic_store_n((uint16_t *)host, (uint16_t)value, __ATOMIC_RELEASE); break;
  case 4: __atomic_store_n((uint32_t *)host, (uint32_t)value, __ATOMIC_RELEASE); break;
  default: __atomic_store_n((uint64_t *)host, value, __ATOMIC_RELEASE); break;
  }
}

static inline SharedAccess shared_access(Warp *warp, const Instruction *instruction, unsigned lane,
                                         const uint8_t *host, uint32_t size) {
  return (SharedAccess){warp, instruction, lane, (uint32_t)(host - warp->block->shared), size};
}

#endif
