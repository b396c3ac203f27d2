// Conversions between types, and between generic addresses and those of one state space.
#include "sim/instructions/lanewise.h"
#include "sim/instructions/real.h"

static uint64_t largest_integer(Type type) {
  return low_bits(type_info[type].bits - type_info[type].is_signed);
}

static uint64_t smallest_integer(Type type) {
  return type_info[type].is_signed ? ~largest_integer(type) : 0;
}

static uint64_t clamp_integer(uint64_t value, Type from, Type to) {
  value = type_extend(value, from);
  if (type_info[from].is_signed && value >> 63)
    return (int64_t)value < (int64_t)smallest_integer(to) ? smallest_integer(to) : value;
  return value > largest_integer(to) ? largest_integer(to) : value;
}

// A conversion's .ftz concerns single precision only.
static uint32_t flags_for(const Instruction *form, Type type) {
  return type == TYPE_F32 ? form->flags : form->flags & ~(uint32_t)FLAG_FLUSH;
}

static double source_value(const Instruction *form, uint64_t bits) {
  double value = real_operand(bits, form->source_type, flags_for(form, form->source_type));
  if (!(form->flags & FLAG_INTEGRAL)) return value;
  switch (form->rounding) {
  case ROUND_ZERO: return trunc(value);
  case ROUND_DOWN: return floor(value);
  case ROUND_UP: return ceil(value);
  default: return rint(value);
  }
}

// Out of range saturates. NaN gives zero, unless either type has 64 bits: then it gives the top bit alone.
static uint64_t integer_of_real(const Instruction *form, uint64_t bits) {
  Type type = form->type;
  double value = source_value(form, bits);
  bool wide = form->source_type == TYPE_F64 || type_info[type].bits == 64;
  if (isnan(value)) return wide ? type_extend(UINT64_C(1) << (type_info[type].bits - 1), type) : 0;
  if (value >= (double)largest_integer(type)) return largest_integer(type);
  if (value <= (double)(int64_t)smallest_integer(type)) return smallest_integer(type);
  return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

static uint64_t real_of_integer(const Instruction *form, uint64_t value) {
  value = type_extend(value, form->source_type);
  bool negative = type_info[form->source_type].is_signed && value >> 63;
  if (form->flags & FLAG_SATURATE) return real_bits(value && !negative, form->type, ROUND_NEAREST);
  return real_round(negative, negative ? -value : value, 0, form->type, (Rounding)form->rounding);
}

static uint64_t real_of_real(const Instruction *form, uint64_t bits) {
  Type element = type_info[form->type].element;
  return real_result(source_value(form, bits), element, (Rounding)form->rounding, flags_for(form, element));
}

static uint64_t pack_clamped(const Instruction *form, uint64_t a, uint64_t b, uint64_t c) {
  unsigned width = type_info[form->type].bits;
  uint64_t high = clamp_integer(a, TYPE_S32, form->type) & low_bits(width),
           low = clamp_integer(b, TYPE_S32, form->type) & low_bits(width);
  return (c << width | high) << width | low;
}

// Rounds to 10 bits of fraction, with ties away from zero.
static uint32_t round_to_tf32(const Instruction *form, uint32_t bits) {
  enum { DROPPED = 0x1fff, INFINITE = 0x7f800000 };
  if (isnan(as_f32(bits))) return INT32_MAX & ~DROPPED;
  uint32_t rounded = (bits + DROPPED / 2 + 1) & ~(uint32_t)DROPPED;
  return form->flags & FLAG_FINITE && (rounded & INT32_MAX) == INFINITE ? rounded - DROPPED - 1 : rounded;
}

LANEWISE(tf32_of_f32, round_to_tf32(form, (uint32_t)a))
LANEWISE(resize_integer, type_extend(type_extend(a, form->source_type), form->type))
LANEWISE(f32_of_s32, f32_bits((float)(int32_t)a))
LANEWISE(f64_of_f32, f64_bits(as_f32(a)))
LANEWISE(f32_of_f64, f32_bits((float)as_f64(a)))
EACH_LANE(saturate_integer, clamp_integer(a, form->source_type, form->type))
EACH_LANE(real_to_integer, integer_of_real(form, a))
EACH_LANE(integer_to_real, real_of_integer(form, a))
EACH_LANE(real_to_real, real_of_real(form, a))
EACH_LANE(reals_to_pair, real_of_real(form, a) << 16 | real_of_real(form, b))
EACH_LANE(integers_to_pair, pack_clamped(form, a, b, c))

static inline uint64_t generic_base(const Instruction *form) {
  static const uint64_t bases[] = {
      [SPACE_SHARED] = GENERIC_SHARED, [SPACE_LOCAL] = GENERIC_LOCAL, [SPACE_PARAMETER] = GENERIC_PARAMETER};
  return bases[form->space];
}

static bool lies_in_space(const Instruction *form, uint64_t address) {
  if (generic_base(form)) return (address - generic_base(form)) >> 32 == 0;
  const Allocation *allocation = memory_is_device_address(address) ? memory_find(address) : NULL;
  if (allocation && allocation->live && allocation->kind == ALLOCATION_CONSTANT)
    return form->space == SPACE_CONSTANT;
  return form->space == SPACE_GLOBAL && (memory_is_device_address(address) || address < GENERIC_PARAMETER);
}

LANEWISE(to_generic, a + generic_base(form))
LANEWISE(from_generic, a - generic_base(form))
EACH_LANE(test_space, lies_in_space(form, a))

#define ANY_INTEGER "s8|u8|" INTEGERS
#define REALS "f16|bf16|f32|f64"
#define TO_INTEGRAL "rni|rzi|rmi|rpi"
#define SPACES "global|shared|shared::cta|local|const|param|param::entry"

const Form convert_forms[] = {
    FORM("cvta to " SPACES " u64", "ds", from_generic),
    FORM("cvta " SPACES " u64", "ds", to_generic),
    FORM("isspacep " SPACES, "ds", test_space),
    FORM("cvt " ANY_INTEGER " " ANY_INTEGER, "ds", resize_integer),
    FORM("cvt sat " ANY_INTEGER " " ANY_INTEGER, "ds", saturate_integer),
    FORM("cvt rn f32 s32", "ds", f32_of_s32),
    FORM("cvt rna ?satfinite tf32 f32", "ds", tf32_of_f32),
    FORM("cvt f64 f32", "ds", f64_of_f32),
    FORM("cvt rn f32 f64", "ds", f32_of_f64),
    FORM("cvt " TO_INTEGRAL " ?ftz ?sat " ANY_INTEGER " " REALS, "ds", real_to_integer),
    FORM("cvt " ROUNDINGS " ?ftz ?sat " REALS " " ANY_INTEGER, "ds", integer_to_real),
    FORM("cvt ?" ROUNDINGS "|" TO_INTEGRAL " ?ftz ?sat ?relu ?satfinite " REALS " " REALS, "ds",
         real_to_real),
    FORM("cvt rn|rz ?relu ?satfinite f16x2|bf16x2 f32", "dss", reals_to_pair),
    FORM("cvt pack sat u16|s16 s32", "dss", integers_to_pair),
    FORM("cvt pack sat u8|s8 s32 b32", "dsss", integers_to_pair),
    END_OF_FORMS,
};
