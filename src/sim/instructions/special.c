// The special registers, such as %tid.x. The clocks count the host's nanoseconds.
#include "os/clock.h"
#include "sim/instructions/forms.h"
#include "sim/machine/machine.h"

enum {
  THREAD = 0,
  BLOCK_SIZE = 3,
  BLOCK = 6,
  GRID_SIZE = 9,
  LANE = 12,
  MASK_EQ,
  MASK_LT,
  MASK_LE,
  MASK_GT,
  MASK_GE,
  WARP,
  WARP_SLOTS,
  PROCESSOR,
  PROCESSORS,
  GRID,
  DYNAMIC_SHARED,
  TOTAL_SHARED,
  WORKSPACE_HIGH,
  WORKSPACE_LOW,
  CLOCK,
  CLOCK64,
  TIMER,
  TIMER_LOW,
  CLOCK_HIGH,
  TIMER_HIGH,
  SPECIAL_COUNT
};

static const char *const names[SPECIAL_COUNT] = {"%tid.x",           "%tid.y",       "%tid.z",
                                                 "%ntid.x",          "%ntid.y",      "%ntid.z",
                                                 "%ctaid.x",         "%ctaid.y",     "%ctaid.z",
                                                 "%nctaid.x",        "%nctaid.y",    "%nctaid.z",
                                                 "%laneid",          "%lanemask_eq", "%lanemask_lt",
                                                 "%lanemask_le",     "%lanemask_gt", "%lanemask_ge",
                                                 "%warpid",          "%nwarpid",     "%smid",
                                                 "%nsmid",           "%gridid",      "%dynamic_smem_size",
                                                 "%total_smem_size", "%envreg1",     "%envreg2",
                                                 "%clock",           "%clock64",     "%globaltimer",
                                                 "%globaltimer_lo",  "%clock_hi",    "%globaltimer_hi"};

static const char *const unsupported_prefixes[] = {"%cluster",   "%ncluster",     "%is_explicit_cluster",
                                                   "%envreg",    "%pm",           "%reserved_smem",
                                                   "%aggr_smem", "%current_graph"};

int special_register_named(Text name) {
  for (int i = 0; i < SPECIAL_COUNT; i++)
    if (text_is(name, names[i])) return i;
  for (size_t i = 0; i < COUNT_OF(unsupported_prefixes); i++)
    if (!strncmp(name.start, unsupported_prefixes[i], strlen(unsupported_prefixes[i])))
      return SPECIAL_UNSUPPORTED;
  return SPECIAL_UNKNOWN;
}

static uint64_t lane_value(int special, unsigned lane) {
  switch (special) {
  case MASK_EQ: return 1U << lane;
  case MASK_LT: return low_bits(lane);
  case MASK_LE: return low_bits(lane + 1);
  case MASK_GT: return (Lanes)~low_bits(lane + 1);
  case MASK_GE: return (Lanes)~low_bits(lane);
  default: return lane;
  }
}

static uint64_t warp_value(Warp *warp, int special) {
  const LaunchRequest *launch = &warp->block->launch->request;
  if (special < BLOCK) return launch->block[special - BLOCK_SIZE];
  if (special < GRID_SIZE) return warp->block->index[special - BLOCK];
  if (special < LANE) return launch->grid[special - GRID_SIZE];
  switch (special) {
  case WARP: return warp->index;
  case WARP_SLOTS: return LIMIT_MULTIPROCESSOR_THREADS / WARP_SIZE;
  case PROCESSOR: return warp->block->index[0] % LIMIT_MULTIPROCESSORS;
  case PROCESSORS: return LIMIT_MULTIPROCESSORS;
  case GRID: return 0;
  case DYNAMIC_SHARED: return launch->dynamic_shared;
  case TOTAL_SHARED: return launch->kernel->static_shared + launch->dynamic_shared;
  case WORKSPACE_HIGH: warp->lacks_workspace = !launch->grid_workspace; return launch->grid_workspace >> 32;
  case WORKSPACE_LOW: return (uint32_t)launch->grid_workspace;
  default: warp->polled = true; return (uint64_t)clock_nanoseconds() >> (special >= CLOCK_HIGH ? 32 : 0);
  }
}

VECTORISED static Flow read_special(Warp *warp, const Instruction *instruction, Lanes lanes) {
  int special = (int)instruction->offset;
  uint64_t *row = row_of(warp, instruction, 0);
  if (special < BLOCK_SIZE)
    row_assign(row, warp->thread_index[special - THREAD].lane, lanes);
  else if (special >= LANE && special <= MASK_GE)
    FOR_LANES(lane, lanes) row[lane] = lane_value(special, lane);
  else
    row_fill(row, warp_value(warp, special), lanes);
  return FLOW_NEXT;
}

Flow run_read_special(Warp *warp, const Instruction *instruction, Lanes lanes) {
  return read_special(warp, instruction, lanes);
}

const Form special_forms[] = {
    FORM("mov " BITS "|" INTEGERS, "dx", read_special),
    END_OF_FORMS,
};
