// The copies that cp.async has begun and no wait has yet covered. Only with checks on.
//
// The bytes move at once. But until the wait, the destination races with every access, the thread's own
// included, and the source must stay as it was. A thread's copies complete in the order that they began.
#ifndef KILN_SIM_MACHINE_COPIES_H
#define KILN_SIM_MACHINE_COPIES_H

#include "sim/machine/races.h"

struct PendingCopy {
  const Instruction *instruction;
  uint64_t source;
  const uint8_t *source_bytes;
  uint32_t offset; // in the block's shared memory
  uint32_t group;  // how many the thread had committed before
  uint8_t size, source_size;
  uint8_t bytes[16];
};

// These fault and return false on a finding. The first goes before the bytes are stored.
bool copies_begin(Warp *warp, unsigned lane, PendingCopy copy);

// Completes a thread's copies but for those of its `kept` latest groups, and any that are in no group yet.
bool copies_wait(Warp *warp, const Instruction *wait, unsigned lane, uint32_t kept);

// How many copies a thread has ever begun.
uint32_t copies_begun(const Warp *warp, unsigned lane);

// Completes the first `count` of those, as writes that the thread made at `time`.
bool copies_complete(Warp *warp, const Instruction *wait, unsigned lane, uint32_t count, RaceTime time);

// Before the block's storage is used for another.
void copies_abandon(Warp *warp);

#endif
