// Bounds, alignment, lifetime and ownership of every address that a kernel uses.
#include "sim/machine/access.h"

#include <inttypes.h>
#include <stdio.h>

// Whether a generic address is within 4 GiB of a space's base, on either side.
static bool near(uint64_t address, uint64_t base) {
  return (address - base + (UINT64_C(1) << 32)) >> 33 == 0;
}

ALWAYS_INLINE void find_shared(const Block *block, uint64_t address, Region *region) {
  const LaunchRequest *launch = &block->launch->request;
  uint64_t window = (address + shared_address(1) / 2) >> SHARED_WINDOW_BITS;
  if (window >= block->launch->program->shared.count) return;
  Extent extent = window == SHARED_DYNAMIC ? (Extent){launch->kernel->shared_end, launch->dynamic_shared}
                                           : launch->kernel->shared[window];
  region->start += shared_address((uint32_t)window);
  region->size = extent.size;
  region->host = block->shared + extent.offset;
}

ALWAYS_INLINE void find_global(const Request *request, uint64_t address, Region *region) {
  const MemoryOwner *owner = request->warp->block->launch->request.owner;
  const Allocation *allocation = memory_find(address);
  if (!allocation || !allocation->live) return;
  if (allocation->owner != owner && allocation->kind != ALLOCATION_PINNED &&
      !(owner->peers >> allocation->owner->device & 1))
    return;
  *region = (Region){allocation->address, allocation->size, allocation->data,
                     allocation->kind == ALLOCATION_CONSTANT ? SPACE_CONSTANT : SPACE_GLOBAL};
}

// The region that an address is in or near. It is empty if there is none.
ALWAYS_INLINE Region find_region(const Request *request, unsigned lane, uint64_t address) {
  const Warp *warp = request->warp;
  const LaunchRequest *launch = &warp->block->launch->request;
  Region region = {.space = request->space};
  if (region.space == SPACE_GENERIC) {
    if (near(address, GENERIC_SHARED)) region = (Region){GENERIC_SHARED, .space = SPACE_SHARED};
    if (near(address, GENERIC_LOCAL)) region = (Region){GENERIC_LOCAL, .space = SPACE_LOCAL};
    if (near(address, GENERIC_PARAMETER)) region = (Region){GENERIC_PARAMETER, .space = SPACE_PARAMETER};
  }
  switch (region.space) {
  case SPACE_LOCAL: return (Region){region.start, warp->local_top[lane], warp_local(warp, lane), SPACE_LOCAL};
  case SPACE_PARAMETER:
    return (Region){region.start, launch->kernel->function->parameter_size, launch->parameters,
                    SPACE_PARAMETER};
  case SPACE_SHARED: find_shared(warp->block, address - region.start, &region); return region;
  default: find_global(request, address, &region); return region;
  }
}

static Phrase describe_place(const Request *request, uint64_t address, const Region *region) {
  Phrase place, object;
  uint32_t window = (uint32_t)region->start >> SHARED_WINDOW_BITS;
  if (region->space == SPACE_SHARED && window != SHARED_NULL) {
    object = describe_shared(request->warp->program, window);
  } else if (region->space == SPACE_SHARED) {
    snprintf(place.text, sizeof place, "at shared address 0x%" PRIx64 ", which is in no shared variable",
             address - region->start);
    return place;
  } else if (region->space == SPACE_LOCAL || region->space == SPACE_PARAMETER) {
    object = region->space == SPACE_LOCAL ? (Phrase){"the thread's local memory"}
                                          : (Phrase){"the kernel's parameters"};
  } else {
    return describe_global(request->warp->block->launch, address, request->size);
  }
  memory_describe_offset((int64_t)(address - region->start), request->size, object.text, region->size,
                         place.text, sizeof place);
  return place;
}

ALWAYS_INLINE bool permitted(AccessKind kind, Space space) {
  return kind == ACCESS_READ || space == SPACE_GLOBAL || space == SPACE_SHARED ||
         (space == SPACE_LOCAL && kind == ACCESS_WRITE);
}

static void report_access(const Request *request, unsigned lane, uint64_t address, const Region *region) {
  static const char *const verbs[] = {"read", "write", "atomic update"};
  const Allocation *allocation = region->host ? NULL : memory_find(address);
  CUresult code = CUDA_ERROR_ILLEGAL_ADDRESS;
  const char *adjective = "out-of-bounds", *remark = "";
  if (allocation) {
    adjective = allocation->live ? "illegal" : "use after free:";
    remark = allocation->live ? " that belongs to another device or context" : "";
  } else if (!region->host) {
    adjective = "illegal";
  } else if (range_holds(region->start, region->size, address, request->size)) {
    bool allowed = permitted(request->kind, region->space);
    code = allowed ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_INVALID_ADDRESS_SPACE;
    adjective = allowed ? "misaligned" : "forbidden";
  }
  fault(request->warp, request->instruction, lane, code, "%s %s of %u byte%s %s%s", adjective,
        verbs[request->kind], request->size, request->size == 1 ? "" : "s",
        describe_place(request, address, region).text, remark);
}

ALWAYS_INLINE bool fits(const Request *request, const Region *region, uint64_t address) {
  return range_holds(region->start, region->size, address, request->size) &&
         !(address & (request->alignment - 1));
}

static bool resolve(const Request *request, unsigned lane, uint64_t address, Region *region) {
  *region = find_region(request, lane, address);
  if (fits(request, region, address) && permitted(request->kind, region->space)) return true;
  report_access(request, lane, address, region);
  return false;
}

static Site site_of(const Request *request) {
  const Instruction *instruction = request->instruction;
  return (Site){instruction, request->kind != ACCESS_READ,
                (instruction->flags & (FLAG_STRONG | FLAG_PEEK)) != 0};
}

bool access_region(const Request *request, unsigned lane, uint64_t address, Region *region) {
  if (!resolve(request, lane, address, region)) return false;
  Footprint *footprint = request->warp->block->footprint;
  if (footprint && (region->space == SPACE_GLOBAL || region->space == SPACE_CONSTANT))
    footprint_mark(footprint, site_of(request), address, request->size);
  return true;
}

// The usual case, without branches: a whole warp in the region of its first lane.
ALWAYS_INLINE bool place_whole_warp(const Request *request, const Region *region, const uint64_t *base,
                                    uint64_t mask, Targets *targets) {
  uint64_t displacement = (uint64_t)request->instruction->offset - region->start,
           last = region->size - request->size;
  uint64_t outside = 0, offsets = 0;
  uintptr_t host = (uintptr_t)region->host;
  FOR_ALL_LANES(lane) {
    uint64_t offset = (base[lane] + displacement) & mask;
    outside |= last - offset;
    offsets |= offset;
    targets->host[lane] = (uint8_t *)(host + offset);
  }
  return !((outside | offsets) >> 63) && !(offsets & (request->alignment - 1));
}

// Hardware lets a read stray within shared memory, and some kernels do that and drop the value.
static bool may_stray(const Request *request, unsigned lane, uint64_t address, const Region *region) {
  const LaunchRequest *launch = &request->warp->block->launch->request;
  if (!launch->lenient || region->space != SPACE_SHARED || !region->host ||
      (uint32_t)region->start >> SHARED_WINDOW_BITS == SHARED_NULL || address & (request->alignment - 1))
    return false;
  return !launch->checks ||
         FINDING(request->warp, request->instruction, request->instruction, lane,
                 "out-of-bounds read of %u byte%s %s", request->size, request->size == 1 ? "" : "s",
                 describe_place(request, address, region).text);
}

ALWAYS_INLINE uint64_t address_mask(const Instruction *instruction) {
  return instruction->flags & FLAG_SHORT_ADDRESS ? UINT32_MAX : UINT64_MAX;
}

ALWAYS_INLINE void note_space(Targets *targets, Space space, Lanes lanes) {
  if (space == SPACE_SHARED) targets->shared |= lanes;
  if (space == SPACE_GLOBAL) targets->global |= lanes;
  if (space == SPACE_CONSTANT) targets->constant |= lanes;
}

// Places the first lane, which fits the region, and those after it for as long as they do. Gives the rest.
ALWAYS_INLINE Lanes place_run(const Request *request, const Region *region, Lanes lanes, Targets *targets) {
  const uint64_t *base = row_of(request->warp, request->instruction, 0);
  uint64_t displacement = (uint64_t)request->instruction->offset, mask = address_mask(request->instruction);
  uint64_t start = region->start, last = region->size - request->size, misaligned = request->alignment - 1;
  Lanes rest = region->space == SPACE_LOCAL ? lanes & -lanes : lanes, run = rest;
  for (; rest; rest &= rest - 1) {
    unsigned lane = first_lane(rest);
    uint64_t address = (base[lane] + displacement) & mask;
    if (address - start > last || address & misaligned) break;
    targets->host[lane] = region->host + (address - start);
  }
  note_space(targets, region->space, run & ~rest);
  return lanes & ~(run & ~rest);
}

// No instruction updates one byte, so code swaps the word around it, which may reach past the end of the
// memory. That is in bounds for as long as it leaves those bytes as they are.
static bool swaps_last_bytes(const Request *request, unsigned lane, uint64_t address, const Region *region) {
  const Instruction *form = request->instruction;
  if (request->kind != ACCESS_ATOMIC || form->variant != VARIANT_CAS || request->size != 4 || address % 4 ||
      !permitted(request->kind, region->space) || address - region->start >= region->size)
    return false;
  uint32_t changed = (uint32_t)(row_of(request->warp, form, 2)[lane] ^ row_of(request->warp, form, 3)[lane]);
  return changed >> 8 * (region->start + region->size - address) == 0;
}

// A lane whose access does not fit: it faults, unless it strays or swaps the last bytes.
__attribute__((cold, noinline)) static bool place_wrong_lane(Request request, unsigned lane, uint64_t address,
                                                             bool is_load, Targets *targets) {
  static uint64_t zeros[4];
  Region region = find_region(&request, lane, address);
  if (swaps_last_bytes(&request, lane, address, &region)) {
    targets->host[lane] = region.host + (address - region.start);
    note_space(targets, region.space, 1U << lane);
    return true;
  }
  if (!is_load || !may_stray(&request, lane, address, &region)) {
    report_access(&request, lane, address, &region);
    return false;
  }
  targets->host[lane] = (uint8_t *)zeros;
  targets->stray |= 1U << lane;
  return true;
}

ALWAYS_INLINE bool place_lanes(const Request *request, Lanes lanes, bool is_load, Targets *targets) {
  const Instruction *instruction = request->instruction;
  const uint64_t *base = row_of(request->warp, instruction, 0);
  uint64_t mask = address_mask(instruction);
  targets->shared = targets->global = targets->constant = targets->stray = 0;
  while (lanes) {
    unsigned lane = first_lane(lanes);
    uint64_t address = (base[lane] + (uint64_t)instruction->offset) & mask;
    Region region = find_region(request, lane, address);
    if (!fits(request, &region, address) || !permitted(request->kind, region.space)) {
      if (!place_wrong_lane(*request, lane, address, is_load, targets)) return false;
      lanes &= lanes - 1;
    } else if (lanes == ALL_LANES && region.space != SPACE_LOCAL &&
               place_whole_warp(request, &region, base, mask, targets)) {
      note_space(targets, region.space, lanes);
      break;
    } else {
      lanes = place_run(request, &region, lanes, targets);
    }
  }
  return true;
}

// Marks `size` bytes at `offset` past each lane's base, in as few runs as the lanes' order allows.
VECTORISED static void mark_lanes(const Request *request, Lanes lanes, uint64_t offset, uint64_t size) {
  Footprint *footprint = request->warp->block->footprint;
  const uint64_t *base = row_of(request->warp, request->instruction, 0);
  Site site = site_of(request);
  uint64_t begin = base[first_lane(lanes)], end = begin, gaps = ~lanes;
  for (unsigned lane = 1; lane < WARP_SIZE; lane++) gaps |= base[lane] - base[lane - 1] - size;
  if (!gaps) end += WARP_SIZE * size;
  FOR_LANES(lane, gaps ? lanes : 0) {
    if (base[lane] - begin > end - begin) {
      footprint_mark(footprint, site, begin + offset, end - begin);
      begin = end = base[lane];
    }
    if (base[lane] + size > end) end = base[lane] + size;
  }
  footprint_mark(footprint, site, begin + offset, end - begin);
}

// Compilers widen a load over elements that nothing uses, and those are left out.
__attribute__((noinline)) static void mark_footprint(Request request, Lanes lanes) {
  const Instruction *instruction = request.instruction;
  uint64_t offset = (uint64_t)instruction->offset, size = element_size(instruction);
  if (request.kind != ACCESS_READ || !instruction->discarded || size * instruction->count != request.size) {
    mark_lanes(&request, lanes, offset, request.size);
    return;
  }
  for (unsigned i = 0; i < instruction->count; i++)
    if (!(instruction->discarded >> (1 + i) & 1)) mark_lanes(&request, lanes, offset + i * size, size);
}

VECTORISED static bool find_targets(Warp *warp, const Instruction *instruction, Lanes lanes, AccessKind kind,
                                    uint32_t size, Targets *targets) {
  Request request = {warp, instruction, (Space)instruction->space, kind == ACCESS_LOAD ? ACCESS_READ : kind,
                     size, size};
  if (!place_lanes(&request, lanes, kind == ACCESS_LOAD, targets)) return false;
  Lanes outside_block = targets->global | targets->constant;
  if (outside_block && warp->block->footprint) mark_footprint(request, outside_block);
  return true;
}

bool access_targets(Warp *warp, const Instruction *instruction, Lanes lanes, AccessKind kind, uint32_t size,
                    Targets *targets) {
  return find_targets(warp, instruction, lanes, kind, size, targets);
}
