// Two accesses race when they touch one byte, one writes, not both are atomic or volatile, and nothing orders
// them.
//
// Time advances at every synchronisation and never goes back, so nothing is cleared between barriers or
// blocks. An access is ordered before a thread's present if it is older than what that thread knows of the
// accessor: from the last full barrier, from its warp's knowledge of each warp, or from its lane's knowledge
// of each lane. Where this is coarser than the truth it errs towards order, so a race may be missed but none
// is invented.
#include "sim/machine/races.h"

#include <stdlib.h>

typedef uint64_t Time;

// A copy in flight is later than every time, and this bit sets it apart from its thread's own accesses.
#define IN_FLIGHT UINT64_MAX
enum { COPY_ENGINE = 1 << 15 };

typedef struct {
  Time time;
  uint32_t instruction;
  uint16_t thread;
  bool strong;
  bool repeated; // a write of the value that another thread had just written
} Access;

typedef struct {
  Access write, reads[2];
  Origin undefined; // where the written value came from, if it was itself uninitialised
} Cell;

typedef struct {
  Time of_warp[MAX_WARPS], of_lane[WARP_SIZE][WARP_SIZE];
  Time acquired; // the `last_release` that it has taken in
} Knowledge;

struct Races {
  Time now, block_start, barrier;
  Time released[MAX_WARPS], last_release;
  uint32_t granule_shift;
  Cell *cells;
  Knowledge warps[];
};

Races *races_create(size_t shared_size, uint32_t granule, uint32_t warp_count) {
  Races *races = calloc(1, sizeof(Races) + warp_count * sizeof(Knowledge));
  if (!races) return NULL;
  races->granule_shift = (uint32_t)__builtin_ctz(granule);
  races->cells = calloc(shared_size / granule + 1, sizeof(Cell));
  if (races->cells) return races;
  free(races);
  return NULL;
}

void races_destroy(Races *races) {
  if (races) free(races->cells);
  free(races);
}

void races_start_block(Races *races) {
  races->block_start = races->barrier = ++races->now;
}

void races_sync_block(Races *races) {
  races->barrier = ++races->now;
}

static void learn(Time *known, const Time *other) {
  FOR_ALL_LANES(i) known[i] = known[i] > other[i] ? known[i] : other[i];
}

void races_sync_warps(Races *races, uint32_t warps) {
  Time joint[MAX_WARPS] = {0};
  races->now++;
  FOR_LANES(warp, warps) learn(joint, races->warps[warp].of_warp);
  FOR_LANES(warp, warps) joint[warp] = races->now;
  FOR_LANES(warp, warps) learn(races->warps[warp].of_warp, joint);
}

void races_sync_lanes(Races *races, const Warp *warp, Lanes lanes) {
  Knowledge *knowledge = &races->warps[warp->index];
  races->now++;
  if (!(warp->live & ~lanes)) {
    knowledge->of_warp[warp->index] = races->now;
    return;
  }
  Time joint[WARP_SIZE] = {0};
  FOR_LANES(lane, lanes & warp->live) learn(joint, knowledge->of_lane[lane]);
  FOR_LANES(lane, lanes) joint[lane] = races->now;
  FOR_LANES(lane, lanes & warp->live) learn(knowledge->of_lane[lane], joint);
}

void races_publish(Races *races, const Warp *warp, Time known[MAX_WARPS]) {
  learn(known, races->warps[warp->index].of_warp);
  known[warp->index] = ++races->now;
}

void races_learn(Races *races, const Warp *warp, const Time known[MAX_WARPS]) {
  learn(races->warps[warp->index].of_warp, known);
}

Time races_now(const Races *races) {
  return races->now;
}

void races_release(Races *races, const Warp *warp) {
  races_publish(races, warp, races->released);
  races->last_release = races->now;
}

void races_acquire(Races *races, const Warp *warp) {
  Knowledge *knowledge = &races->warps[warp->index];
  if (knowledge->acquired != races->last_release) learn(knowledge->of_warp, races->released);
  knowledge->acquired = races->last_release;
}

static inline bool ordered(const Races *races, const Access *earlier, unsigned thread) {
  if (earlier->time < races->barrier || earlier->thread == thread) return true;
  if (earlier->time >= races->now) return false;
  unsigned warp = thread / WARP_SIZE, other_warp = earlier->thread / WARP_SIZE;
  const Knowledge *knowledge = &races->warps[warp];
  if (earlier->time < knowledge->of_warp[other_warp]) return true;
  return warp == other_warp &&
         earlier->time < knowledge->of_lane[thread % WARP_SIZE][earlier->thread % WARP_SIZE];
}

uint32_t races_time(const Races *races) {
  return (uint32_t)(races->now - races->block_start + 1);
}

bool races_ordered(const Races *races, uint32_t time, unsigned other, unsigned thread) {
  return ordered(races, &(Access){races->block_start + time - 1, .thread = (uint16_t)other}, thread);
}

static inline bool conflicts(const Races *races, const Access *earlier, const Access *present) {
  return !ordered(races, earlier, present->thread) && !(earlier->strong && present->strong);
}

static uint32_t window_holding(const SharedAccess *access) {
  const Kernel *kernel = access->warp->block->launch->request.kernel;
  for (uint32_t window = SHARED_RESERVED; window < kernel->program->shared.count; window++)
    if (access->offset - kernel->shared[window].offset < kernel->shared[window].size) return window;
  return SHARED_DYNAMIC;
}

// True if the launch goes on.
static bool report_race(const SharedAccess *access, const char *verb, const Access *earlier) {
  Warp *warp = access->warp;
  const Kernel *kernel = warp->block->launch->request.kernel;
  uint32_t window = window_holding(access);
  uint32_t start = window == SHARED_DYNAMIC ? kernel->shared_end : kernel->shared[window].offset;
  const Instruction *other = &warp->program->code.items[earlier->instruction];
  if (earlier->time == IN_FLIGHT)
    return FINDING(
        warp, access->instruction, other, access->lane,
        "shared-memory race: it %s offset %u of %s, which a cp.async of %s at %s may still be writing: "
        "that thread must first wait for it, with cp.async.wait_group, wait_all or an mbarrier",
        verb, access->offset - start, describe_shared(warp->program, window).text,
        describe_thread(warp->block, earlier->thread % COPY_ENGINE).text,
        program_location(warp->program, other).text);
  return FINDING(warp, access->instruction, other, access->lane,
                 "shared-memory race: it %s offset %u of %s, which %s %s, with no barrier between", verb,
                 access->offset - start, describe_shared(warp->program, window).text,
                 describe_thread(warp->block, earlier->thread).text,
                 describe_access(warp->program, earlier->instruction).text);
}

static inline Access access_now(const Races *races, const SharedAccess *access) {
  return (Access){races->now, (uint32_t)(access->instruction - access->warp->program->code.items),
                  (uint16_t)(access->warp->index * WARP_SIZE + access->lane),
                  access->instruction->flags & (FLAG_STRONG | FLAG_PEEK), false};
}

// Of many unordered readers two are kept, from different warps if there are such.
ALWAYS_INLINE void remember_read(const Races *races, Cell *cell, Access read) {
  unsigned first_warp = cell->reads[0].thread / WARP_SIZE;
  if (ordered(races, &cell->reads[0], read.thread))
    cell->reads[0] = read;
  else if (read.thread / WARP_SIZE != first_warp || cell->reads[1].thread / WARP_SIZE == first_warp ||
           cell->reads[1].time < races->barrier)
    cell->reads[1] = read;
}

// Since the last synchronisation of any kind, two warps have read it: a later write races with one of them.
static inline bool well_read(const Races *races, const Cell *cell) {
  return cell->reads[0].time == races->now && cell->reads[1].time == races->now &&
         (cell->reads[0].thread ^ cell->reads[1].thread) >= WARP_SIZE;
}

Lanes races_read_settled(Warp *warp, const Instruction *instruction, uint8_t *const *hosts, Lanes lanes,
                         uint32_t at, uint32_t size) {
  const Races *races = warp->block->races;
  if (size >> races->granule_shift != 1) return lanes;
  Access read = access_now(races, &(SharedAccess){warp, instruction, 0, 0, size});
  const uint8_t *shared = warp->block->shared;
  uint32_t first_thread = read.thread;
  Lanes unsettled = 0;
  FOR_LANES(lane, lanes) {
    Cell *cell = races->cells + ((size_t)(hosts[lane] + at - shared) >> races->granule_shift);
    read.thread = (uint16_t)(first_thread + lane);
    if (cell->write.time < races->block_start || cell->write.time >= races->barrier || cell->undefined.window)
      unsettled |= 1U << lane;
    else if (!well_read(races, cell))
      remember_read(races, cell, read);
  }
  return unsettled;
}

// An element counts as uninitialised only if all of it is: compilers widen loads over padding.
bool races_read(const SharedAccess *access, Origin *undefined) {
  Races *races = access->warp->block->races;
  Access read = access_now(races, access);
  Cell *cell = races->cells + (access->offset >> races->granule_shift),
       *end = cell + (access->size >> races->granule_shift);
  bool defined = false;
  Origin origin = {0};
  for (; cell < end; cell++) {
    if (conflicts(races, &cell->write, &read) && !cell->write.repeated &&
        !report_race(access, "reads", &cell->write))
      return false;
    remember_read(races, cell, read);
    if (cell->write.time < races->block_start) continue;
    origin = cell->undefined;
    defined |= !origin.window;
  }
  if (!defined && !origin.window) origin = (Origin){read.instruction, window_holding(access)};
  *undefined = defined || origin.window == SHARED_RESERVED ? (Origin){0} : origin;
  return true;
}

// Threads that write one value to one place, as when many raise a flag, do not race.
bool races_write(const SharedAccess *access, bool same_value, Origin undefined) {
  Races *races = access->warp->block->races;
  Access write = access_now(races, access);
  Cell *cell = races->cells + (access->offset >> races->granule_shift),
       *end = cell + (access->size >> races->granule_shift);
  for (; cell < end; cell++) {
    bool follows_write = ordered(races, &cell->write, write.thread);
    write.repeated =
        same_value && (!follows_write || (cell->write.repeated && cell->write.time >= races->barrier));
    if (!write.repeated) {
      if (conflicts(races, &cell->write, &write) && !report_race(access, "writes", &cell->write))
        return false;
      for (int i = 0; i < 2; i++)
        if (conflicts(races, &cell->reads[i], &write) && !report_race(access, "writes", &cell->reads[i]))
          return false;
    }
    // Other threads' atomics still race with a plain write that this one replaces, as they do with a read.
    if (write.strong && !cell->write.strong && cell->write.time >= races->barrier &&
        cell->write.time != IN_FLIGHT)
      cell->reads[0] = cell->write;
    cell->write = write;
    cell->undefined = undefined;
  }
  return true;
}

bool races_begin_copy(const SharedAccess *access, bool same_value) {
  Races *races = access->warp->block->races;
  Cell *cell = races->cells + (access->offset >> races->granule_shift),
       *end = cell + (access->size >> races->granule_shift);
  if (!races_write(access, same_value, (Origin){0})) return false;
  for (; cell < end; cell++) {
    // Of threads that copy one value to one place, each may read it after its own wait.
    if (cell->write.repeated) continue;
    cell->write.time = IN_FLIGHT;
    cell->write.thread |= COPY_ENGINE;
  }
  return true;
}

void races_end_copy(const SharedAccess *access, Time time) {
  Races *races = access->warp->block->races;
  uint16_t thread = access_now(races, access).thread;
  Cell *cell = races->cells + (access->offset >> races->granule_shift),
       *end = cell + (access->size >> races->granule_shift);
  for (; cell < end; cell++) {
    if (cell->write.thread != (thread | COPY_ENGINE)) continue;
    cell->write.time = time;
    cell->write.thread = thread;
  }
}
