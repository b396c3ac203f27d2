// Turns device addresses into host pointers. Every access of a kernel passes here, whether or not checks are
// on.
#ifndef KILN_SIM_MACHINE_ACCESS_H
#define KILN_SIM_MACHINE_ACCESS_H

#include "sim/machine/machine.h"

// ACCESS_LOAD is a read whose caller copes with Targets.stray. It is for access_targets only.
typedef enum { ACCESS_READ, ACCESS_WRITE, ACCESS_ATOMIC, ACCESS_LOAD } AccessKind;

// Addresses from `start` on that lie side by side at `host`.
typedef struct {
  uint64_t start, size;
  uint8_t *host;
  Space space;
} Region;

typedef struct {
  Warp *warp;
  const Instruction *instruction;
  Space space;
  AccessKind kind;
  uint32_t size, alignment;
} Request;

// Where each lane's access lands.
typedef struct {
  uint8_t *host[WARP_SIZE];
  Lanes shared, global, constant;
  Lanes stray; // in a lenient launch, loads outside every shared variable; they get zeros
} Targets;

// The region that holds a lane's access. Faults and returns false if there is none or the access is not
// allowed.
bool access_region(const Request *request, unsigned lane, uint64_t address, Region *region);

// The same for the address operand of an instruction, in every one of `lanes`.
bool access_targets(Warp *warp, const Instruction *instruction, Lanes lanes, AccessKind kind, uint32_t size,
                    Targets *targets);

ALWAYS_INLINE uint64_t access_address(const Warp *warp, const Instruction *instruction, unsigned lane) {
  return row_of(warp, instruction, 0)[lane] + (uint64_t)instruction->offset;
}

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

#endif
