// Turns device addresses into host pointers. Every access of a kernel passes here, whether or not checks are
// on.
#ifndef KILN_SIM_MACHINE_ACCESS_H
#define KILN_SIM_MACHINE_ACCESS_H

#include "sim/machine/machine.h"

typedef enum { ACCESS_READ, ACCESS_WRITE, ACCESS_ATOMIC } AccessKind;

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
  Lanes shared, global;
} Targets;

// The region that holds a lane's access. Faults and returns false if there is none or the access is not
// allowed.
bool access_region(const Request *request, unsigned lane, uint64_t address, Region *region);

// The same for the address operand of an instruction, in every one of `lanes`.
bool access_targets(Warp *warp, const Instruction *instruction, Lanes lanes, AccessKind kind, uint32_t size,
                    Targets *targets);

#endif
