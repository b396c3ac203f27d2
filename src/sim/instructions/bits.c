// Moves, logic, shifts and bit fields. A predicate is a value whose lowest bit counts.
#include "sim/instructions/lanewise.h"

static inline unsigned width_of(const Instruction *form) {
  return type_info[form->type].bits;
}

static inline uint64_t unsigned_value(const Instruction *form, uint64_t value) {
  return value & low_bits(width_of(form));
}

static inline uint64_t at_most(uint64_t value, uint64_t limit) {
  return value < limit ? value : limit;
}

static uint64_t significant_bits(uint64_t value) {
  return value ? 64 - (uint64_t)__builtin_clzll(value) : 0;
}

static uint64_t reverse(uint64_t value) {
  value = (value >> 1 & 0x5555555555555555) | (value & 0x5555555555555555) << 1;
  value = (value >> 2 & 0x3333333333333333) | (value & 0x3333333333333333) << 2;
  return __builtin_bswap64((value >> 4 & 0x0f0f0f0f0f0f0f0f) | (value & 0x0f0f0f0f0f0f0f0f) << 4);
}

static uint64_t highest_bit(const Instruction *form, uint64_t value, bool as_shift) {
  value = type_extend(value, form->type);
  if (type_info[form->type].is_signed && value >> 63) value = ~value;
  if (!value) return UINT32_MAX;
  return as_shift ? width_of(form) - significant_bits(value) : significant_bits(value) - 1;
}

static uint64_t field_of(const Instruction *form, uint64_t value, unsigned position, unsigned length) {
  if (!length) return 0;
  value = type_extend(value, form->type);
  if (!type_info[form->type].is_signed) return position < 64 ? value >> position & low_bits(length) : 0;
  return (uint64_t)sign_extend((uint64_t)((int64_t)value >> at_most(position, 63)),
                               (unsigned)at_most(length, 64));
}

static uint64_t with_field(uint64_t field, uint64_t value, unsigned position, unsigned length) {
  if (position >= 64) return value;
  uint64_t mask = low_bits(length) << position;
  return (value & ~mask) | (field << position & mask);
}

// A bit count is clamped to 32 or wrapped at it.
static inline unsigned count_of_bits(const Instruction *form, uint64_t count) {
  return (unsigned)(form->flags & FLAG_CLAMP ? at_most((uint32_t)count, 32) : count & 31);
}

static uint64_t extended_from(const Instruction *form, uint64_t value, uint64_t count) {
  return field_of(form, value, 0, count_of_bits(form, count));
}

// Each mode is the selectors that the default mode would need, by the low two bits of the control.
static uint64_t permute(const Instruction *form, uint64_t bytes, uint64_t control) {
  static const uint16_t modes[][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  if (form->variant) control = modes[form->variant - VARIANT_F4E][control & 3];
  uint64_t result = 0;
  for (unsigned i = 0; i < 4; i++, control >>= 4) {
    uint64_t byte = bytes >> (control & 7) * 8 & 255;
    result |= (control & 8 ? (byte >> 7) * 255 : byte) << i * 8;
  }
  return result;
}

static inline uint64_t look_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
  uint64_t result = 0;
  for (unsigned i = 0; i < 8; i++)
    result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  return result;
}

static uint64_t nth_set_bit(uint32_t mask, uint32_t base, int32_t offset) {
  if (!offset) return base < 32 && (mask >> base & 1) ? base : UINT32_MAX;
  int64_t left = offset > 0 ? offset : -(int64_t)offset;
  for (; base<32; base += offset> 0 ? 1 : UINT32_MAX)
    if ((mask >> base & 1) && !--left) return base;
  return UINT32_MAX;
}

static uint64_t packed(const Instruction *form, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  unsigned width = width_of(form) / form->count;
  uint64_t mask = low_bits(width), low = (a & mask) | (b & mask) << width;
  return form->count == 2 ? low : low | ((c & mask) | d << width) << 2 * width;
}

LANEWISE(move, a)
LANEWISE(bit_and, (a & b))
LANEWISE(bit_or, a | b)
LANEWISE(bit_xor, a ^ b)
LANEWISE(bit_not, ~a)
LANEWISE(logical_not, !unsigned_value(form, a))
LANEWISE(logic3, look_up(a, b, c, d))
LANEWISE(shift_left, (a << (b & 63)) & -(uint64_t)(!(b & 0xffffffc0)))
LANEWISE(shift_right, (unsigned_value(form, a) >> (b & 63)) & -(uint64_t)(!(b & 0xffffffc0)))
LANEWISE(shift_right_s32, (uint32_t)((int32_t)a >> ((uint32_t)b < 31 ? (uint32_t)b : 31)))
LANEWISE(shift_right_signed, (int64_t)type_extend(a, form->type) >> at_most((uint32_t)b, 63))
EACH_LANE(funnel_left, (b << 32 | (uint32_t)a) << count_of_bits(form, c) >> 32)
EACH_LANE(funnel_right, (b << 32 | (uint32_t)a) >> count_of_bits(form, c))
EACH_LANE(count_ones, __builtin_popcountll(unsigned_value(form, a)))
EACH_LANE(count_leading_zeros, width_of(form) - significant_bits(unsigned_value(form, a)))
EACH_LANE(reverse_bits, reverse(a) >> (64 - width_of(form)))
EACH_LANE(find_highest, highest_bit(form, a, false))
EACH_LANE(find_shift, highest_bit(form, a, true))
EACH_LANE(find_nth, nth_set_bit((uint32_t)a, (uint32_t)b, (int32_t)c))
EACH_LANE(extract_field, field_of(form, a, b & 255, c & 255))
EACH_LANE(insert_field, with_field(a, b, c & 255, d & 255))
EACH_LANE(field_mask, low_bits(count_of_bits(form, b)) << count_of_bits(form, a))
EACH_LANE(extend_field, extended_from(form, a, b))
EACH_LANE(permute_bytes, permute(form, b << 32 | (uint32_t)a, c))
EACH_LANE(pack, packed(form, a, b, c, d))

Flow run_not(Warp *warp, const Instruction *instruction, Lanes lanes) {
  return bit_not(warp, instruction, lanes);
}

static Flow unpack(Warp *warp, const Instruction *form, Lanes lanes) {
  unsigned width = width_of(form) / form->count;
  FOR_LANES(lane, lanes) {
    uint64_t whole = row_of(warp, form, form->count)[lane];
    for (unsigned i = 0; i < form->count; i++)
      row_of(warp, form, i)[lane] = whole >> i * width & low_bits(width);
  }
  return FLOW_NEXT;
}

const Form bit_forms[] = {
    FORM("mov pred|f32|f64|" BITS "|" INTEGERS, "ds", move),
    {"mov " BITS, "d>", pack, USE_COMBINE, 0},
    FORM("mov " BITS, "<s", unpack),
    {"and pred|" BITS, "dss", bit_and, USE_AND, 0},
    {"or pred|" BITS, "dss", bit_or, USE_OR, 0},
    FORM("xor pred|" BITS, "dss", bit_xor),
    FORM("not pred|" BITS, "ds", bit_not),
    FORM("cnot " BITS, "ds", logical_not),
    FORM("lop3 b32", "dssss", logic3),
    FORM("shl " BITS, "dss", shift_left),
    FORM("shr s32", "dss", shift_right_s32),
    FORM("shr " SIGNED, "dss", shift_right_signed),
    FORM("shr u16|u32|u64|" BITS, "dss", shift_right),
    FORM("shf l clamp|wrap b32", "dsss", funnel_left),
    FORM("shf r clamp|wrap b32", "dsss", funnel_right),
    FORM("popc b32|b64", "ds", count_ones),
    FORM("clz b32|b64", "ds", count_leading_zeros),
    FORM("brev b32|b64", "ds", reverse_bits),
    FORM("bfind u32|u64|s32|s64", "ds", find_highest),
    FORM("bfind shiftamt u32|u64|s32|s64", "ds", find_shift),
    FORM("fns b32", "dsss", find_nth),
    FORM("bfe u32|u64|s32|s64", "dsss", extract_field),
    {"bfi b32|b64", "dssss", insert_field, USE_COMBINE, 0},
    FORM("bmsk clamp|wrap b32", "dss", field_mask),
    FORM("szext clamp|wrap u32|s32", "dss", extend_field),
    {"prmt b32 ?f4e|b4e|rc8|ecl|ecr|rc16", "dsss", permute_bytes, USE_COMBINE, 0},
    END_OF_FORMS,
};
