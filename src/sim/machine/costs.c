// What one warp's instruction costs, by the rules that NVIDIA documents for compute capability 5.0 and later.
//
// Global memory moves in aligned sectors of 32 bytes. Shared memory has 32 banks of 4-byte words, and in one
// pass each bank gives one word, to any number of lanes. An access of 8 or 16 bytes is served a half or a
// quarter of the warp at a time.
#include "sim/instructions/forms.h"
#include "sim/machine/profile.h"

enum { SECTOR = 32, BANKS = 32, WORD = 4 };

// Distinct numbers, at most four for each lane.
typedef struct {
  uint64_t items[4 * WARP_SIZE];
  unsigned count;
} Set;

static bool set_add(Set *set, uint64_t item) {
  for (unsigned i = set->count; i-- > 0;)
    if (set->items[i] == item) return false;
  set->items[set->count++] = item;
  return true;
}

// An access is aligned to its size, so it lies in one sector, and two are either the same or apart.
static void add_global(Costs *costs, const uint64_t *addresses, Lanes lanes, unsigned size) {
  if (!lanes) return;
  Set sectors, places;
  sectors.count = places.count = 0;
  FOR_LANES(lane, lanes) {
    set_add(&sectors, addresses[lane] / SECTOR);
    set_add(&places, addresses[lane]);
  }
  costs->global_requests++;
  costs->global_sectors += sectors.count;
  costs->wasted_sectors += sectors.count - align_up((uint64_t)places.count * size, SECTOR) / SECTOR;
}

// Where a shared address lies in the block's memory.
static uint64_t shared_offset(const Warp *warp, uint32_t address) {
  const Kernel *kernel = warp->block->launch->request.kernel;
  uint32_t window = address >> SHARED_WINDOW_BITS, offset = (uint32_t)(address - shared_address(window));
  if (window == SHARED_DYNAMIC) return kernel->shared_end + offset;
  return window < kernel->program->shared.count ? kernel->shared[window].offset + offset : offset;
}

static void add_shared(Costs *costs, const Warp *warp, const uint64_t *addresses, Lanes lanes,
                       unsigned size) {
  unsigned words = size > WORD ? size / WORD : 1, together = words < WARP_SIZE ? WARP_SIZE / words : 1;
  for (unsigned first = 0; first < WARP_SIZE; first += together) {
    Set seen;
    seen.count = 0;
    unsigned demand[BANKS] = {0}, passes = 0;
    FOR_LANES(lane, lanes & (Lanes)low_bits(together) << first) {
      uint64_t start = shared_offset(warp, (uint32_t)addresses[lane]) / WORD;
      for (uint64_t word = start; word < start + words; word++)
        if (set_add(&seen, word) && ++demand[word % BANKS] > passes) passes++;
    }
    costs->shared_passes += passes;
    costs->bank_conflicts += passes ? passes - 1 : 0;
  }
}

static Space space_of(const Instruction *instruction, uint64_t address) {
  if (instruction->space != SPACE_GENERIC) return instruction->space;
  if ((address - GENERIC_SHARED) >> 32 == 0) return SPACE_SHARED;
  return address >= GLOBAL_BASE || address < GENERIC_PARAMETER ? SPACE_GLOBAL : SPACE_LOCAL;
}

static void add_access(Costs *costs, const Warp *warp, const Instruction *instruction, Lanes lanes,
                       unsigned size) {
  uint64_t addresses[WARP_SIZE];
  Lanes global = 0, shared = 0;
  FOR_ALL_LANES(lane) {
    addresses[lane] = row_of(warp, instruction, 0)[lane] + (uint64_t)instruction->offset;
    Space space = space_of(instruction, addresses[lane]);
    global |= (Lanes)(space == SPACE_GLOBAL) << lane;
    shared |= (Lanes)(space == SPACE_SHARED) << lane;
  }
  add_global(costs, addresses, lanes & global, size);
  add_shared(costs, warp, addresses, lanes & shared, size);
}

// cp.async [to], [from], size[, wanted | ignore]. A lane that wants nothing only writes zeros.
static void add_copy(Costs *costs, const Warp *warp, const Instruction *copy, Lanes lanes) {
  uint32_t size = (uint32_t)row_of(warp, copy, 2)[first_lane(lanes)];
  if (size > 16) return;
  Lanes reading = 0;
  FOR_LANES(lane, lanes) {
    uint32_t last = (uint32_t)row_of(warp, copy, 3)[lane];
    reading |= (Lanes)(copy->flags & FLAG_COUNTED ? last != 0 : !(last & 1)) << lane;
  }
  add_access(costs, warp, copy, lanes, size);
  add_global(costs, row_of(warp, copy, 1), reading, size);
}

static bool differs_between_lanes(const uint64_t *row, Lanes lanes) {
  FOR_LANES(lane, lanes) if ((uint32_t)row[lane] != (uint32_t)row[first_lane(lanes)]) return true;
  return false;
}

static bool diverges(const Warp *warp, const Instruction *instruction, Lanes lanes, Lanes enabled) {
  Handler *run = instruction->run;
  bool is_indirect = run == run_indexed_branch || run == run_call;
  if (!is_indirect && run != run_branch && run != run_return && run != run_exit) return false;
  return enabled != lanes || (is_indirect && differs_between_lanes(row_of(warp, instruction, 0), lanes));
}

Costs costs_of(const Warp *warp, const Instruction *instruction, Lanes lanes, Lanes enabled) {
  Costs costs = {.instructions = instruction->opens_statement};
  if (!enabled) return costs;
  bool is_atomic = instruction->flags & FLAG_UPDATES && instruction->run != run_call;
  if (instruction->run == run_async_copy)
    add_copy(&costs, warp, instruction, enabled);
  else if (is_atomic || (instruction->use == USE_ADDRESS && !(instruction->flags & FLAG_TEXEL)))
    add_access(&costs, warp, instruction, enabled, element_size(instruction) * instruction->count);
  else
    costs.divergent_branches = diverges(warp, instruction, lanes, enabled);
  return costs;
}
