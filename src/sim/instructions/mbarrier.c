// mbarrier: barriers in shared memory, at which arriving and waiting are apart.
//
// PTX leaves an mbarrier's eight bytes opaque, so its state is kept in a table of the block's. For the race
// check, what a warp did before it arrived comes before what another does once it has seen that phase
// complete.
#include <stdlib.h>

#include "os/clock.h"
#include "sim/instructions/memory.h"
#include "sim/machine/copies.h"

enum { MBARRIER_SIZE = 8, MAX_COUNT = (1 << 20) - 1, MAX_PROMISES = 1 << 14, WAITS_BETWEEN_LOOKS = 4096 };
static const int64_t PATIENCE_NANOSECONDS = 2000000000;

// A thread's first `copies` are complete once `phase` is.
typedef struct {
  uint32_t thread, copies;
  uint64_t phase;
  RaceTime time;
} Promise;

struct Mbarrier {
  uint32_t offset; // in the block's shared memory
  bool valid;
  uint32_t expected, pending;
  uint64_t phase;
  RaceTime arrived[MAX_WARPS], completed[MAX_WARPS]; // see races_publish
  ARRAY(Promise) promises;
};

// One thread's use of one mbarrier.
typedef struct {
  Warp *warp;
  const Instruction *form;
  unsigned lane;
  Mbarrier *barrier;
} Visitor;

void mbarriers_clear(Block *block) {
  while (block->mbarriers.count) free(block->mbarriers.items[--block->mbarriers.count].promises.items);
  block->stalled_since = 0;
}

static Mbarrier *find(const Block *block, uint32_t offset) {
  for (uint32_t i = 0; i < block->mbarriers.count; i++)
    if (block->mbarriers.items[i].offset == offset) return &block->mbarriers.items[i];
  return NULL;
}

static bool misuse(const Visitor *visitor, const char *what) {
  fault(visitor->warp, visitor->form, visitor->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "mbarrier: %s", what);
  return false;
}

static bool locate(Warp *warp, const Instruction *form, Lanes lanes, Targets *targets) {
  if (!access_targets(warp, form, lanes, ACCESS_ATOMIC, MBARRIER_SIZE, targets)) return false;
  Lanes elsewhere = lanes & ~targets->shared;
  if (elsewhere)
    fault(warp, form, first_lane(elsewhere), CUDA_ERROR_INVALID_ADDRESS_SPACE,
          "mbarrier: it must be in shared memory");
  return !elsewhere;
}

// Runs `use` for each lane, on an mbarrier whose initialisation must come before.
static Flow visit_each(Warp *warp, const Instruction *form, Lanes lanes,
                       bool (*use)(const Visitor *visitor)) {
  Targets targets;
  if (!locate(warp, form, lanes, &targets)) return FLOW_LEFT;
  FOR_LANES(lane, lanes) {
    SharedAccess access = shared_access(warp, form, lane, targets.host[lane], MBARRIER_SIZE);
    Visitor visitor = {warp, form, lane, find(warp->block, access.offset)};
    Origin ignored;
    if (warp->block->races && !races_read(&access, &ignored)) return FLOW_LEFT;
    bool valid = visitor.barrier && visitor.barrier->valid;
    if (!(valid ? use(&visitor)
                : misuse(&visitor, "it is not initialised, or a barrier after that is missing")))
      return FLOW_LEFT;
  }
  return FLOW_NEXT;
}

static uint64_t *operand_of(const Visitor *visitor, unsigned slot) {
  return &row_of(visitor->warp, visitor->form, slot)[visitor->lane];
}

// Completes the copies that were promised for phases before `phase`.
static bool keep_promises(const Visitor *visitor, uint64_t phase) {
  Mbarrier *barrier = visitor->barrier;
  Promise *promises = barrier->promises.items;
  uint32_t kept = 0;
  for (; kept < barrier->promises.count && promises[kept].phase < phase; kept++) {
    Promise promise = promises[kept];
    if (!copies_complete(&visitor->warp->block->warps[promise.thread / WARP_SIZE], visitor->form,
                         promise.thread % WARP_SIZE, promise.copies, promise.time))
      return false;
  }
  barrier->promises.count -= kept;
  if (kept) memmove(promises, promises + kept, barrier->promises.count * sizeof *promises);
  return true;
}

// mbarrier.init [barrier], count
static Flow initialise(Warp *warp, const Instruction *form, Lanes lanes) {
  Block *block = warp->block;
  Targets targets;
  if (!locate(warp, form, lanes, &targets)) return FLOW_LEFT;
  FOR_LANES(lane, lanes) {
    SharedAccess access = shared_access(warp, form, lane, targets.host[lane], MBARRIER_SIZE);
    uint32_t count = (uint32_t)row_of(warp, form, 1)[lane];
    if (count - 1 >= MAX_COUNT)
      return fault(warp, form, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                   "mbarrier: its count must be from 1 to %d, not %u", MAX_COUNT, count);
    if (!find(block, access.offset) && ARRAY_PUSH(block->mbarriers, (Mbarrier){.offset = access.offset}))
      return fault_no_memory(warp, form, lanes);
    Mbarrier *barrier = find(block, access.offset);
    bool same = barrier->valid && !barrier->phase && barrier->expected == count && barrier->pending == count;
    if (block->races && !races_write(&access, same, (Origin){0})) return FLOW_LEFT;
    free(barrier->promises.items);
    *barrier = (Mbarrier){access.offset, true, count, .pending = count};
  }
  return FLOW_NEXT;
}

// Several threads may invalidate one mbarrier, as each that holds it in a destructor does.
static Flow invalidate(Warp *warp, const Instruction *form, Lanes lanes) {
  Targets targets;
  if (!locate(warp, form, lanes, &targets)) return FLOW_LEFT;
  FOR_LANES(lane, lanes) {
    SharedAccess access = shared_access(warp, form, lane, targets.host[lane], MBARRIER_SIZE);
    Mbarrier *barrier = find(warp->block, access.offset);
    if (warp->block->races && !races_write(&access, barrier && !barrier->valid, (Origin){0}))
      return FLOW_LEFT;
    if (barrier) barrier->valid = false;
  }
  return FLOW_NEXT;
}

static bool count_arrivals(const Visitor *visitor, uint32_t count) {
  Mbarrier *barrier = visitor->barrier;
  Block *block = visitor->warp->block;
  if (count > barrier->pending) return misuse(visitor, "more arrivals than its phase has left");
  if (block->races) races_publish(block->races, visitor->warp, barrier->arrived);
  block->progressed = true;
  block->stalled_since = 0;
  barrier->pending -= count;
  if (barrier->pending || !count) return true;
  barrier->phase++;
  barrier->pending = barrier->expected;
  memcpy(barrier->completed, barrier->arrived, sizeof barrier->completed);
  return true;
}

// The state that an arrival gives holds the phase's parity, and the arrivals that were pending before it.
enum { STATE_PARITY_SHIFT = 63 };

// mbarrier.arrive state, [barrier][, count]
static bool arrive_once(const Visitor *visitor, bool drops, bool may_complete) {
  Mbarrier *barrier = visitor->barrier;
  uint32_t count = visitor->form->flags & FLAG_COUNTED ? (uint32_t)*operand_of(visitor, 2) : 1;
  if (!may_complete && count >= barrier->pending)
    return misuse(visitor, "an arrival marked noComplete completes its phase");
  *operand_of(visitor, 1) = barrier->phase << STATE_PARITY_SHIFT | barrier->pending;
  if (drops && count <= barrier->expected) barrier->expected -= count;
  return count_arrivals(visitor, count);
}

#define ARRIVAL(name, drops, may_complete)                                                                   \
  static bool name##_once(const Visitor *visitor) {                                                          \
    return arrive_once(visitor, drops, may_complete);                                                        \
  }                                                                                                          \
  static Flow name(Warp *warp, const Instruction *form, Lanes lanes) {                                       \
    return visit_each(warp, form, lanes, name##_once);                                                       \
  }

ARRIVAL(arrive_and_stay, false, true)
ARRIVAL(arrive_and_drop, true, true)
ARRIVAL(arrive_early_and_stay, false, false)
ARRIVAL(arrive_early_and_drop, true, false)

static Flow pending_count(Warp *warp, const Instruction *form, Lanes lanes) {
  FOR_LANES(lane, lanes) row_of(warp, form, 0)[lane] = row_of(warp, form, 1)[lane] & MAX_COUNT;
  return FLOW_NEXT;
}

// The thread's copies arrive when they are done, which is at once. Unless that is one of the expected
// arrivals, it first adds one to those pending, so the count stays as it is.
static bool arrive_for_copies_once(const Visitor *visitor) {
  Warp *warp = visitor->warp;
  Mbarrier *barrier = visitor->barrier;
  if (warp->threads[visitor->lane].copies.count) {
    if (barrier->promises.count == MAX_PROMISES && !keep_promises(visitor, UINT64_MAX)) return false;
    Promise promise = {warp->index * WARP_SIZE + visitor->lane, copies_begun(warp, visitor->lane),
                       barrier->phase, races_now(warp->block->races)};
    if (ARRAY_PUSH(barrier->promises, promise))
      return fault_no_memory(warp, visitor->form, 1U << visitor->lane), false;
  }
  return count_arrivals(visitor, visitor->form->flags & FLAG_COUNTED ? 1 : 0);
}

static Flow arrive_for_copies(Warp *warp, const Instruction *form, Lanes lanes) {
  return visit_each(warp, form, lanes, arrive_for_copies_once);
}

// Whether, since the last look, each thread has tested an mbarrier in vain or been parked.
static bool all_threads_stall(Block *block) {
  bool all = true;
  for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
    for (uint32_t i = 0; i < warp->path_count; i++) all &= !(warp->paths[i].lanes & ~warp->stalled);
    warp->stalled = 0;
  }
  return all;
}

// A wait is a loop of tests, which might have a time limit. So only a long one is taken for a deadlock.
static bool note_vain_test(const Visitor *visitor) {
  Block *block = visitor->warp->block;
  visitor->warp->polled = true;
  visitor->warp->stalled |= 1U << visitor->lane;
  if (++block->vain_tests % (WAITS_BETWEEN_LOOKS * WARP_SIZE)) return true;
  int64_t now = clock_nanoseconds();
  if (!all_threads_stall(block) || !block->stalled_since) block->stalled_since = now;
  if (now - block->stalled_since < PATIENCE_NANOSECONDS) return true;
  fault(visitor->warp, visitor->form, visitor->lane, CUDA_ERROR_LAUNCH_FAILED,
        "it waits at an mbarrier that lacks %u of its %u arrivals, and every other thread waits too",
        visitor->barrier->pending, visitor->barrier->expected);
  return false;
}

static bool test_parity(const Visitor *visitor, uint64_t parity) {
  Mbarrier *barrier = visitor->barrier;
  Races *races = visitor->warp->block->races;
  bool complete = (barrier->phase ^ parity) & 1;
  *operand_of(visitor, 1) = complete;
  if (!complete) return note_vain_test(visitor);
  if (races) races_learn(races, visitor->warp, barrier->completed);
  return keep_promises(visitor, barrier->phase);
}

// mbarrier.test_wait done, [barrier], state
static bool test_state_once(const Visitor *visitor) {
  return test_parity(visitor, *operand_of(visitor, 2) >> STATE_PARITY_SHIFT);
}

static bool test_parity_once(const Visitor *visitor) {
  return test_parity(visitor, *operand_of(visitor, 2));
}

static Flow test_by_state(Warp *warp, const Instruction *form, Lanes lanes) {
  return visit_each(warp, form, lanes, test_state_once);
}

static Flow test_by_parity(Warp *warp, const Instruction *form, Lanes lanes) {
  return visit_each(warp, form, lanes, test_parity_once);
}

#define WHERE " ?shared|shared::cta b64"
#define ORDERED(pattern, roles, run, flags)                                                                  \
  { pattern " ?acquire|release|relaxed ?cta" WHERE, roles, run, USE_OBSERVE, FLAG_STRONG | (flags) }

const Form mbarrier_forms[] = {
    {"mbarrier init" WHERE, "ms", initialise, USE_OBSERVE, 0},
    {"mbarrier inval" WHERE, "m", invalidate, USE_OBSERVE, 0},
    ORDERED("mbarrier arrive", "dm", arrive_and_stay, 0),
    ORDERED("mbarrier arrive", "dms", arrive_and_stay, FLAG_COUNTED),
    ORDERED("mbarrier arrive noComplete", "dms", arrive_early_and_stay, FLAG_COUNTED),
    ORDERED("mbarrier arrive_drop", "dm", arrive_and_drop, 0),
    ORDERED("mbarrier arrive_drop", "dms", arrive_and_drop, FLAG_COUNTED),
    ORDERED("mbarrier arrive_drop noComplete", "dms", arrive_early_and_drop, FLAG_COUNTED),
    ORDERED("mbarrier test_wait", "dms", test_by_state, 0),
    ORDERED("mbarrier test_wait parity", "dms", test_by_parity, 0),
    ORDERED("cp async mbarrier arrive", "m", arrive_for_copies, 0),
    ORDERED("cp async mbarrier arrive noinc", "m", arrive_for_copies, FLAG_COUNTED),
    FORM("mbarrier pending_count b64", "ds", pending_count),
    END_OF_FORMS,
};
