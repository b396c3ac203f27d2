// cp.async, which copies from global to shared memory, and its groups and waits. machine/copies.h has the
// check.
#include "sim/instructions/memory.h"
#include "sim/machine/copies.h"

// Copies `wanted` bytes of global memory to `to`, and fills the rest of `size` with zeros.
static bool copy_for_lane(Warp *warp, const Instruction *form, unsigned lane, uint8_t *to, uint32_t size,
                          uint32_t wanted) {
  PendingCopy copy = {form, row_of(warp, form, 1)[lane], .offset = (uint32_t)(to - warp->block->shared),
                      .size = (uint8_t)size, .source_size = (uint8_t)(wanted < size ? wanted : size)};
  if (wanted) {
    Request request = {warp, form, SPACE_GLOBAL, ACCESS_READ, copy.source_size, size};
    Region region;
    if (!access_region(&request, lane, copy.source, &region)) return false;
    copy.source_bytes = region.host + (copy.source - region.start);
  }
  for (uint32_t i = 0; i < copy.source_size; i++)
    copy.bytes[i] = (uint8_t)element_load(copy.source_bytes + i, 1, __ATOMIC_ACQUIRE);
  if (warp->block->races && !copies_begin(warp, lane, copy)) return false;
  memcpy(to, copy.bytes, size);
  return true;
}

// cp.async [to], [from], size[, wanted | ignore]
Flow run_async_copy(Warp *warp, const Instruction *form, Lanes lanes) {
  uint32_t size = (uint32_t)row_of(warp, form, 2)[first_lane(lanes)];
  if (size != 4 && size != 8 && size != 16)
    return fault(warp, form, first_lane(lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "cp.async copies 4, 8 or 16 bytes, not %u", size);
  if (warp_gives_way(warp, form, lanes, SHARED_WRITING)) return FLOW_LEFT;
  Targets targets;
  if (!access_targets(warp, form, lanes, ACCESS_WRITE, size, &targets)) return FLOW_LEFT;
  FOR_LANES(lane, targets.shared) {
    uint32_t last = (uint32_t)row_of(warp, form, 3)[lane];
    uint32_t wanted = form->flags & FLAG_COUNTED ? last : last & 1 ? 0 : size;
    if (!copy_for_lane(warp, form, lane, targets.host[lane], size, wanted)) return FLOW_LEFT;
  }
  return FLOW_NEXT;
}

static Flow commit_group(Warp *warp, const Instruction *form, Lanes lanes) {
  (void)form;
  FOR_LANES(lane, lanes) warp->threads[lane].committed_groups++;
  return FLOW_NEXT;
}

// cp.async.wait_group kept
static Flow wait_group(Warp *warp, const Instruction *form, Lanes lanes) {
  FOR_LANES(lane, warp->has_copied ? lanes : 0)
  if (!copies_wait(warp, form, lane, (uint32_t)row_of(warp, form, 0)[lane])) return FLOW_LEFT;
  return FLOW_NEXT;
}

// It has no operand, which reads as zero.
static Flow wait_all(Warp *warp, const Instruction *form, Lanes lanes) {
  commit_group(warp, form, lanes);
  return wait_group(warp, form, lanes);
}

#define COPY "cp async ca|cg shared|shared::cta global ?L2::64B|L2::128B|L2::256B"

const Form async_copy_forms[] = {
    {COPY, "mas", run_async_copy, USE_OBSERVE, 0},
    {COPY, "masq", run_async_copy, USE_OBSERVE, 0},
    {COPY, "mass", run_async_copy, USE_OBSERVE, FLAG_COUNTED},
    FORM("cp async commit_group", "", commit_group),
    FORM("cp async wait_group", "s", wait_group),
    FORM("cp async wait_all", "", wait_all),
    END_OF_FORMS,
};
