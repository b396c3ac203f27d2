// Atomic updates, as loops of compare-and-swap on the host, lane by lane.
#include "sim/instructions/memory.h"
#include "sim/instructions/real.h"

// Single-precision sums flush subnormals in global memory and keep them in shared memory.
static uint64_t real_sum(Type type, uint64_t a, uint64_t b, bool in_global) {
  Type element = type_info[type].element;
  uint32_t flags = type == TYPE_F32 && in_global ? FLAG_FLUSH : 0;
  uint64_t result = 0;
  for (unsigned shift = 0; shift < type_info[type].bits; shift += type_info[element].bits) {
    double sum = real_operand(a >> shift, element, flags) + real_operand(b >> shift, element, flags);
    result |= real_result(sum, element, ROUND_NEAREST, flags) << shift;
  }
  return result;
}

static uint64_t updated(const Instruction *form, uint64_t old, uint64_t b, uint64_t c, bool in_global) {
  Type type = form->type;
  old = type_extend(old, type);
  b = type_extend(b, type);
  bool less = type_info[type].is_signed ? (int64_t)old < (int64_t)b : old < b;
  switch (form->variant) {
  case VARIANT_AND: return old & b;
  case VARIANT_OR: return old | b;
  case VARIANT_XOR: return old ^ b;
  case VARIANT_MIN: return less ? old : b;
  case VARIANT_MAX: return less ? b : old;
  case VARIANT_INC: return less ? old + 1 : 0;
  case VARIANT_DEC: return old == 0 || old > b ? b : old - 1;
  case VARIANT_EXCH: return b;
  case VARIANT_CAS: return old == b ? c : old;
  default: return type_info[type].fraction_bits ? real_sum(type, old, b, in_global) : old + b;
  }
}

static bool swap_if_unchanged(void *host, unsigned size, uint64_t old, uint64_t value) {
  if (size == 2) return __sync_bool_compare_and_swap((uint16_t *)host, (uint16_t)old, (uint16_t)value);
  if (size == 4) return __sync_bool_compare_and_swap((uint32_t *)host, (uint32_t)old, (uint32_t)value);
  return __sync_bool_compare_and_swap((uint64_t *)host, old, value);
}

// An exchange only passes on what was there; every other update computes with it.
static bool check_shared(const SharedAccess *access) {
  Warp *warp = access->warp;
  const Instruction *form = access->instruction;
  Origin origin;
  if (!races_read(access, &origin) || !races_write(access, false, (Origin){0})) return false;
  if (!origin.window) return true;
  if (form->variant == VARIANT_EXCH) {
    undefined_mark(warp, form->operands[1], 1U << access->lane, origin);
    return true;
  }
  return undefined_report(warp, form, access->lane, origin);
}

static Flow update(Warp *warp, const Instruction *form, Lanes lanes) {
  Block *block = warp->block;
  unsigned size = element_size(form), source = form->results ? 2 : 1;
  Targets targets;
  if (warp_gives_way(warp, form, lanes, SHARED_WRITING)) return FLOW_LEFT;
  if (!access_targets(warp, form, lanes, ACCESS_ATOMIC, size, &targets)) return FLOW_LEFT;
  if (block->races) {
    races_acquire(block->races, warp);
    if (targets.global && !global_races_update(warp, form, &targets)) return FLOW_LEFT;
    if (form->flags & FLAG_RELEASE) global_races_release(block);
  }
  bool changed = false;
  FOR_LANES(lane, lanes) {
    bool in_global = targets.global >> lane & 1;
    if (block->races && !in_global) {
      SharedAccess access = shared_access(warp, form, lane, targets.host[lane], size);
      if (!check_shared(&access)) return FLOW_LEFT;
    }
    uint64_t b = row_of(warp, form, source)[lane], c = row_of(warp, form, source + 1)[lane], old, value;
    do {
      old = element_load(targets.host[lane], size, __ATOMIC_ACQUIRE);
      value = updated(form, old, b, c, in_global) & low_bits(size * 8);
    } while (value != old && !swap_if_unchanged(targets.host[lane], size, old, value));
    if (form->results) row_of(warp, form, 1)[lane] = old;
    changed |= value != old;
    warp->polled |= value == old;
  }
  block->progressed |= changed;
  if (targets.global && form->results != form->discarded) global_races_acquire(block);
  // Locks are commonly built from bare exchanges, with no fence, and hardware keeps shared accesses in order.
  bool releases = form->flags & FLAG_RELEASE || form->variant == VARIANT_EXCH || form->variant == VARIANT_CAS;
  if (block->races && releases) races_release(block->races, warp);
  // The lanes update one after another, so each may have acquired what the others released.
  if (block->races && form->flags & FLAG_RELEASE) races_acquire(block->races, warp);
  return FLOW_NEXT;
}

#define WHERE " ?" MEMORY_ORDERS " ?" SCOPES " ?global|shared|shared::cta "
#define ATOMIC(pattern, roles)                                                                               \
  { pattern, roles, update, USE_OBSERVE, FLAG_STRONG | FLAG_UPDATES }
#define WITH_AND_WITHOUT_RESULT(operation)                                                                   \
  ATOMIC("atom" WHERE operation, "dms"), ATOMIC("red" WHERE operation, "ms")

const Form atomic_forms[] = {
    WITH_AND_WITHOUT_RESULT("add u32|s32|u64|s64|f32|f64"),
    WITH_AND_WITHOUT_RESULT("add noftz " HALVES),
    WITH_AND_WITHOUT_RESULT("and|or|xor b32|b64"),
    WITH_AND_WITHOUT_RESULT("min|max u32|s32|u64|s64"),
    WITH_AND_WITHOUT_RESULT("inc|dec u32"),
    ATOMIC("atom" WHERE "exch b32|b64", "dms"),
    ATOMIC("atom" WHERE "cas " BITS, "dmss"),
    END_OF_FORMS,
};
