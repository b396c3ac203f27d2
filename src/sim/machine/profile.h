// Counts, for each source line, what would decide a kernel's speed on a GPU. A profile belongs to the host
// thread that started it. Its launches run on that thread alone, so the counts are the same in every run.
#ifndef KILN_SIM_MACHINE_PROFILE_H
#define KILN_SIM_MACHINE_PROFILE_H

#include "sim/machine/machine.h"

// Gives where a launch's counts go, which is NULL unless this thread is taking a profile.
CUresult profile_add_launch(const LaunchRequest *request, KernelProfile **profile);

// Runs an instruction for a path, and counts it. `enabled` are those of its lanes that the guard lets
// through.
Flow profile_run(Warp *warp, const Instruction *instruction, Lanes lanes, Lanes enabled);

// False if this thread is taking one already.
bool profile_start(void);

// Ends the profile, and hands over its bytes, which lua/kiln/timing/profile.lua reads. NULL without memory.
void *profile_stop(size_t *size);

// costs.c. Each is summed over warps.
typedef struct {
  uint64_t instructions, global_requests, global_sectors, wasted_sectors, shared_passes, bank_conflicts,
      divergent_branches;
} Costs;

// What an instruction is about to cost.
Costs costs_of(const Warp *warp, const Instruction *instruction, Lanes lanes, Lanes enabled);

#endif
