// Finds races in a block's shared memory, and remembers which of its bytes have been written.
#ifndef KILN_SIM_MACHINE_RACES_H
#define KILN_SIM_MACHINE_RACES_H

#include "sim/machine/machine.h"

// Every access is a multiple of `granule` bytes, and aligned to it.
Races *races_create(size_t shared_size, uint32_t granule, uint32_t warp_count);
void races_destroy(Races *races);
void races_start_block(Races *races);

// What orders accesses: a barrier of the whole block, one of some warps, one of some lanes of a warp, and the
// two halves of a handover through memory.
void races_sync_block(Races *races);
void races_sync_warps(Races *races, uint32_t warps);
void races_sync_lanes(Races *races, const Warp *warp, Lanes lanes);
void races_release(Races *races, const Warp *warp);
void races_acquire(Races *races, const Warp *warp);

// The same halves through one object, such as an mbarrier, which holds a time for each warp.
typedef uint64_t RaceTime;
void races_publish(Races *races, const Warp *warp, RaceTime known[MAX_WARPS]);
void races_learn(Races *races, const Warp *warp, const RaceTime known[MAX_WARPS]);
RaceTime races_now(const Races *races);

// The present, counted from 1 in each block, and whether what `other` did at such a time is ordered before
// what `thread` does now.
uint32_t races_time(const Races *races);
bool races_ordered(const Races *races, uint32_t time, unsigned other, unsigned thread);

// Records the reads that need no closer look: of initialised data, written before the last barrier. The
// others are returned, for races_read. Each lane reads `size` bytes at `at` past its pointer.
Lanes races_read_settled(Warp *warp, const Instruction *instruction, uint8_t *const *hosts, Lanes lanes,
                         uint32_t at, uint32_t size);

// One thread's access to one element.
typedef struct {
  Warp *warp;
  const Instruction *instruction;
  unsigned lane;
  uint32_t offset, size; // in the block's shared memory
} SharedAccess;

// Each faults and returns false on a race. `undefined` tells whether the data is uninitialised, and from
// where.
bool races_read(const SharedAccess *access, Origin *undefined);
bool races_write(const SharedAccess *access, bool same_value, Origin undefined);

// A write by cp.async, which nothing is ordered after until it ends. It then counts as made at `time`.
bool races_begin_copy(const SharedAccess *access, bool same_value);
void races_end_copy(const SharedAccess *access, RaceTime time);

#endif
