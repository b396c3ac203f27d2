// Finds races in global memory between the threads of one launch, whether of one block or of two.
#ifndef KILN_SIM_MACHINE_GLOBAL_RACES_H
#define KILN_SIM_MACHINE_GLOBAL_RACES_H

#include "sim/machine/access.h"

GlobalRaces *global_races_create(void);
void global_races_destroy(GlobalRaces *races);

// The halves of a handover between blocks. The first goes before the write that announces it, and the second
// after the read that may have seen that write.
void global_races_release(Block *block);
void global_races_acquire(Block *block);

// Each is called before the access, for the lanes in `targets->global`, and faults and returns false on a
// race. The last also stores the values, since each must be compared with what the previous write left.
bool global_races_load(Warp *warp, const Instruction *instruction, const Targets *targets);
bool global_races_update(Warp *warp, const Instruction *instruction, const Targets *targets);
bool global_races_store(Warp *warp, const Instruction *instruction, const Targets *targets);

// One lane's read of the whole words among `size` bytes, for cp.async.
bool global_races_read_words(Warp *warp, const Instruction *instruction, unsigned lane, uint64_t address,
                             uint32_t size);

// "; thread (1, 0, 0) of block (0, 0, 0) wrote at file:line", or nothing if the launch's history does not
// say.
Phrase global_races_describe_writer(Warp *warp, const Instruction *instruction, uint64_t address);

#endif
