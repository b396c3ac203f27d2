// A block's sixteen barriers. As on hardware they count whole warps, and do not wait for threads that have
// ended, so a thread may return early from a kernel that goes on to synchronise.
//
// With checks on, a thread that went round a barrier and then did the work that follows it is a fault all the
// same, and so is any thread that misses a barrier in a kernel with no `return`.
#include <stdlib.h>

#include "sim/instructions/forms.h"
#include "sim/machine/races.h"

// Whether control can flow from one instruction to another of the same function. False without memory.
static bool leads_to(const Program *program, const Instruction *from, const Instruction *to) {
  Span code = program->functions.items[from->function].code;
  const Instruction *first = &program->code.items[code.first];
  bool *seen = calloc(code.count, sizeof *seen);
  uint32_t *pending = calloc(code.count + 1, sizeof *pending), count = 0;
  if (seen && pending) pending[count++] = (uint32_t)(from - first);
  while (count) {
    for (uint32_t at = pending[--count]; at < code.count && !seen[at]; at++) {
      const Instruction *step = first + at;
      seen[at] = true;
      if (step->run == run_branch) pending[count++] = (uint32_t)step->offset - code.first;
      if (!step->guard && (step->run == run_branch || step->run == run_return || step->run == run_exit))
        break;
    }
  }
  bool reached = seen && from->function == to->function && seen[to - first];
  free(seen);
  free(pending);
  return reached;
}

// No thread could have returned early to avoid a first barrier that nothing follows: it was under a
// condition.
static bool went_round(Block *block, const Instruction *barrier, const Instruction *store) {
  const Program *program = block->launch->program;
  if (block->launch->request.kernel->function->never_returns_early) return true;
  bool ends_kernel = barrier[1].run == run_return && !barrier[1].guard &&
                     program->functions.items[barrier->function].is_kernel;
  if (ends_kernel && !block->barriers_passed) return true;
  if (!store || (barrier == block->harmless_barrier && store == block->harmless_store)) return false;
  if (leads_to(program, barrier, store)) return true;
  block->harmless_barrier = barrier;
  block->harmless_store = store;
  return false;
}

#define UNREACHABLE "other threads wait at a barrier that this thread can never reach: "

static void check_ended_threads(Block *block, const Instruction *barrier) {
  for (uint32_t index = 0; index < block->warp_count && !block->failed; index++) {
    Warp *warp = &block->warps[index];
    Lanes ended = (Lanes)low_bits(block->launch->block_threads - index * WARP_SIZE) & ~warp->live;
    FOR_LANES(lane, ended) {
      if (!went_round(block, barrier, warp->threads[lane].last_store)) continue;
      (void)FINDING(warp, barrier, barrier, lane, UNREACHABLE "%s", "it went round it and ended");
      return;
    }
  }
}

static void deliver_vote(Warp *warp, const Barrier *barrier, const Instruction *form, Lanes lanes) {
  uint64_t *row = warp->register_files[form->function][form->operands[0] / 2].lane;
  bool holds = form->variant == VARIANT_AND ? barrier->yes_votes == barrier->votes : barrier->yes_votes > 0;
  FOR_LANES(lane, lanes) row[lane] = form->variant == VARIANT_POPC ? barrier->yes_votes : holds;
}

static void release_warp(Warp *warp, Barrier *barrier) {
  for (uint32_t i = warp->parked_count; i-- > 0;) {
    const Instruction *form = warp->parked[i].next;
    Lanes lanes = warp->parked[i].lanes & barrier->parked[warp->index];
    if (!lanes) continue;
    if (form->results) deliver_vote(warp, barrier, form, lanes);
    warp_resume(warp, i, lanes);
  }
  barrier->arrived[warp->index] = barrier->parked[warp->index] = 0;
}

__attribute__((noinline)) static void release(Block *block, unsigned number, bool whole_block) {
  Barrier *barrier = &block->barriers[number];
  if (block->races) {
    if (!barrier->expected) check_ended_threads(block, barrier->first);
    if (whole_block && !barrier->expected)
      races_sync_block(block->races);
    else
      races_sync_warps(block->races,
                       barrier->warps | ((uint32_t)low_bits(block->warp_count) & ~block->live_warps));
  }
  FOR_LANES(index, barrier->warps) release_warp(&block->warps[index], barrier);
  block->barriers_passed++;
  barrier->warps = barrier->votes = barrier->yes_votes = 0;
  Lanes early = 0;
  for (uint32_t index = 0; !whole_block && index < block->warp_count; index++)
    early |= barrier->arrived[index];
  if (!early) block->waiting_barriers &= ~(1U << number);
}

ALWAYS_INLINE void count_warp(Warp *warp, unsigned number) {
  Barrier *barrier = &warp->block->barriers[number];
  Lanes arrived = barrier->arrived[warp->index];
  if (arrived && !(warp->live & ~arrived)) barrier->warps |= 1U << warp->index;
  bool whole_block = !(warp->block->live_warps & ~barrier->warps);
  if (whole_block ||
      (barrier->expected && (uint32_t)__builtin_popcount(barrier->warps) * WARP_SIZE >= barrier->expected))
    release(warp->block, number, whole_block);
}

void barrier_lanes_exited(Warp *warp) {
  FOR_LANES(number, warp->block->waiting_barriers) count_warp(warp, number);
}

// bar.sync number[, threads]    bar.red result, number[, threads], predicate
static Flow arrive(Warp *warp, const Instruction *form, Lanes lanes) {
  Block *block = warp->block;
  unsigned lane = first_lane(lanes), source = form->results ? 1 : 0;
  bool counted = !form->results || form->flags & FLAG_COUNTED;
  uint32_t number = (uint32_t)row_of(warp, form, source)[lane],
           expected = counted ? (uint32_t)row_of(warp, form, source + 1)[lane] : 0;
  if (number >= BARRIER_COUNT || expected % WARP_SIZE || expected > block->warp_count * WARP_SIZE ||
      (!expected && form->flags & FLAG_ARRIVE))
    return fault(warp, form, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "barrier %u for %u threads: the number must be below %d, and the count a multiple of 32 "
                 "from 32 to %u",
                 number, expected, BARRIER_COUNT, block->warp_count * WARP_SIZE);
  Barrier *barrier = &block->barriers[number];
  if (!(block->waiting_barriers >> number & 1)) barrier->first = form;
  if (block->races && !expected && form != barrier->first &&
      form->flags & barrier->first->flags & FLAG_ALIGNED &&
      !FINDING(warp, barrier->first, form, lane, UNREACHABLE "it waits at another, at %s",
               program_location(warp->program, form).text))
    return FLOW_LEFT;
  warp->shared_use = SHARED_IDLE;
  block->waiting_barriers |= 1U << number;
  barrier->expected = expected;
  barrier->arrived[warp->index] |= lanes;
  if (form->results) {
    barrier->votes += (uint32_t)__builtin_popcount(lanes);
    barrier->yes_votes +=
        (uint32_t)__builtin_popcount(lanes & row_truth(row_of(warp, form, source + 1 + counted)));
  }
  if (!(form->flags & FLAG_ARRIVE)) {
    barrier->parked[warp->index] |= lanes;
    warp_park(warp, form, lanes);
  }
  count_warp(warp, number);
  return form->flags & FLAG_ARRIVE && !block->failed ? FLOW_NEXT : FLOW_LEFT;
}

// Every living thread is parked. Names one that waits somewhere other than the first waiting place.
void barrier_report_deadlock(Block *block) {
  Warp *first = &block->warps[first_lane(block->live_warps)];
  const Instruction *place = block->waiting_barriers
                                 ? block->barriers[first_lane(block->waiting_barriers)].first
                                 : first->parked[0].next;
  FOR_LANES(index, block->live_warps) {
    Warp *warp = &block->warps[index];
    for (const Path *path = warp->parked; path < warp->parked + warp->parked_count; path++) {
      if (path->next == place) continue;
      const char *why = path->lanes & warp->exchanging ? "it waits for other lanes of its warp at "
                                                       : "it waits at another, at ";
      fault(warp, place, first_lane(path->lanes), CUDA_ERROR_LAUNCH_FAILED, UNREACHABLE "%s%s", why,
            program_location(warp->program, path->next).text);
      return;
    }
  }
  fault(first, place, first_lane(first->live), CUDA_ERROR_LAUNCH_FAILED,
        "it waits at a barrier that the other threads can never reach: their masks, counts or barrier "
        "numbers differ");
}

#define BARRIER(operation, roles, flags)                                                                     \
  {"bar ?cta " operation, roles, arrive, USE_OBSERVE, FLAG_ALIGNED | (flags)}, {                             \
    "barrier ?cta ?aligned " operation, roles, arrive, USE_OBSERVE, flags                                    \
  }

const Form barrier_forms[] = {
    BARRIER("sync", "s", 0),
    BARRIER("sync|arrive", "ss", 0),
    BARRIER("red popc|and|or u32|pred", "dss", 0),
    BARRIER("red popc|and|or u32|pred", "dsss", FLAG_COUNTED),
    END_OF_FORMS,
};
