// A block's storage, reused for one block of the grid after another, and the rounds in which its warps run.
#include <stdlib.h>

#include "sim/machine/machine.h"
#include "sim/machine/races.h"

enum { IDLE_ROUNDS = 3, BUSY_ROUNDS = 4096 };

Block *block_create(Launch *launch) {
  Block *block = calloc(1, sizeof *block);
  if (!block) return NULL;
  size_t shared_size =
      align_up((size_t)launch->request.kernel->shared_end + launch->request.dynamic_shared, 4);
  uint32_t warp_count = (launch->block_threads + WARP_SIZE - 1) / WARP_SIZE;
  block->launch = launch;
  block->shared = calloc(shared_size + 1, 1);
  block->warps = calloc(warp_count, sizeof(Warp));
  bool made = block->shared && block->warps;
  for (; made && block->warp_count < warp_count; block->warp_count++)
    made = warp_create(&block->warps[block->warp_count], block, block->warp_count);
  if (made && launch->request.checks) {
    block->races = races_create(shared_size, launch->request.kernel->granule, warp_count);
    made = block->races;
  }
  if (made) return block;
  block_destroy(block);
  return NULL;
}

void block_destroy(Block *block) {
  for (uint32_t i = 0; i < block->warp_count; i++) warp_destroy(&block->warps[i]);
  mbarriers_clear(block);
  free(block->mbarriers.items);
  races_destroy(block->races);
  free(block->warps);
  free(block->shared);
  free(block);
}

void block_start(Block *block, uint64_t number) {
  const LaunchRequest *request = &block->launch->request;
  block->number = number;
  block->acquired = 0;
  block->index[0] = (uint32_t)(number % request->grid[0]);
  block->index[1] = (uint32_t)(number / request->grid[0] % request->grid[1]);
  block->index[2] = (uint32_t)(number / request->grid[0] / request->grid[1]);
  block->live_warps = (uint32_t)low_bits(block->warp_count);
  block->barriers_passed = 0;
  FOR_LANES(number_of_barrier, block->waiting_barriers) block->barriers[number_of_barrier] = (Barrier){0};
  block->waiting_barriers = 0;
  if (block->mbarriers.count) mbarriers_clear(block);
  Extent reserved = request->kernel->shared[SHARED_RESERVED];
  if (reserved.size) memset(block->shared + reserved.offset, 0, reserved.size);
  if (block->races) races_start_block(block->races);
  for (uint32_t i = 0; i < block->warp_count; i++) warp_start(&block->warps[i]);
}

static void stop_if_told(Block *block, Warp *warp) {
  if (atomic_load_explicit(&block->launch->result, memory_order_relaxed))
    block->failed = true;
  else if (launch_interrupted(block->launch))
    fault(warp, warp->paths[0].next, first_lane(warp->paths[0].lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
          "interrupted");
}

static void run_round(Block *block) {
  bool any_ran = false;
  block->progressed = block->waiting = false;
  for (Warp *warp = block->warps; warp < block->warps + block->warp_count && !block->failed; warp++) {
    if (!warp->path_count) continue;
    if (!any_ran) stop_if_told(block, warp);
    any_ran = true;
    warp_run_turn(warp);
  }
  if (!any_ran) barrier_report_deadlock(block);
}

BlockState block_run(Block *block) {
  bool waited = false;
  for (unsigned round = 0, idle = 0; block->live_warps && !block->failed; round++) {
    if (idle == IDLE_ROUNDS || round == BUSY_ROUNDS) return waited ? BLOCK_WAITING : BLOCK_BUSY;
    run_round(block);
    waited |= block->waiting;
    idle = block->progressed ? 0 : idle + block->waiting;
  }
  return BLOCK_ENDED;
}
