// Integer arithmetic. Sums and low products need no width, since the bits above a type are ignored.
#include "sim/instructions/lanewise.h"

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 UnsignedWide;

static Wide widen(uint64_t value, Type type) {
  value = type_extend(value, type);
  return type_info[type].is_signed ? (Wide)(int64_t)value : (Wide)value;
}

static uint64_t saturate32(Wide value) {
  return (uint64_t)(value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : value);
}

static uint64_t product(const Instruction *form, uint64_t a, uint64_t b) {
  UnsignedWide whole = (UnsignedWide)widen(a, form->type) * (UnsignedWide)widen(b, form->type);
  return (uint64_t)(form->flags & FLAG_HIGH ? whole >> type_info[form->type].bits : whole);
}

static uint64_t product24(const Instruction *form, uint64_t a, uint64_t b) {
  int64_t whole = form->type == TYPE_S32 ? sign_extend(a, 24) * sign_extend(b, 24)
                                         : (int64_t)((a & 0xffffff) * (b & 0xffffff));
  return (uint64_t)(form->flags & FLAG_HIGH ? whole >> 16 : whole);
}

static uint64_t accumulate(const Instruction *form, uint64_t a, uint64_t b) {
  return form->flags & FLAG_SATURATE ? saturate32((Wide)(int32_t)a + (int32_t)b) : a + b;
}

// PTX leaves division by zero to the machine, but it never traps. All ones is the answer here.
static uint64_t divide(Type type, uint64_t a, uint64_t b, bool remainder) {
  a = type_extend(a, type);
  b = type_extend(b, type);
  if (!b) return UINT64_MAX;
  if (!type_info[type].is_signed) return remainder ? a % b : a / b;
  if (b == UINT64_MAX) return remainder ? 0 : -a;
  return (uint64_t)(remainder ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b);
}

static uint64_t extreme(const Instruction *form, uint64_t a, uint64_t b, bool largest) {
  Type element = type_info[form->type].element;
  unsigned width = type_info[element].bits;
  uint64_t result = 0;
  for (unsigned shift = 0; shift < type_info[form->type].bits; shift += width) {
    Wide x = widen(a >> shift, element), y = widen(b >> shift, element), chosen = (x > y) == largest ? x : y;
    if (chosen > 0 || !(form->flags & FLAG_RELU)) result |= ((uint64_t)chosen & low_bits(width)) << shift;
  }
  return result;
}

static uint64_t distance(Wide a, Wide b) {
  return (uint64_t)(a > b ? a - b : b - a);
}

static int64_t part(uint64_t word, unsigned index, unsigned width, Type type) {
  word >>= index * width;
  return type == TYPE_S32 ? sign_extend(word, width) : (int64_t)(word & low_bits(width));
}

// dp4a multiplies four bytes by four; dp2a two halves by the low or the high two bytes.
static uint64_t dot_product(const Instruction *form, uint64_t a, uint64_t b, unsigned count) {
  int64_t sum = 0;
  for (unsigned i = 0; i < count; i++)
    sum += part(a, i, 32 / count, form->type) *
           part(b, i + (form->flags & FLAG_HIGH ? 2 : 0), 8, form->source_type);
  return (uint64_t)sum;
}

static uint64_t packed_distance(const Instruction *form, uint64_t a, uint64_t b, uint64_t c, unsigned width) {
  uint64_t packed = 0, largest = low_bits(width - (form->type == TYPE_S32));
  for (unsigned i = 0; i < 32 / width; i++) {
    uint64_t difference =
        distance(part(a, i, width, form->middle_type), part(b, i, width, form->source_type));
    c += difference;
    packed |= (form->flags & FLAG_SATURATE && difference > largest ? largest : difference & low_bits(width))
              << (i * width);
  }
  return form->variant == VARIANT_ADD ? c : packed;
}

LANEWISE(add, a + b)
LANEWISE(subtract, a - b)
LANEWISE(negate, -a)
LANEWISE(multiply, (a * b))
LANEWISE(multiply_add, (a * b) + c)
LANEWISE(multiply32, (uint64_t)(uint32_t)a *(uint32_t)b)
LANEWISE(multiply_add32, (uint64_t)(uint32_t)a *(uint32_t)b + c)
LANEWISE(multiply_wide_s32, (int64_t)(int32_t)a *(int32_t)b)
LANEWISE(multiply_add_wide, type_extend(a, form->type) * type_extend(b, form->type) + c)
LANEWISE(minimum_s32, (uint32_t)((int32_t)a < (int32_t)b ? a : b))
LANEWISE(maximum_s32, (uint32_t)((int32_t)a > (int32_t)b ? a : b))
LANEWISE(add_pairs, ((a + b) & 0xffff) | ((a & 0xffff0000) + (b & 0xffff0000)))
EACH_LANE(add_saturated, accumulate(form, a, b))
EACH_LANE(subtract_saturated, saturate32((Wide)(int32_t)a - (int32_t)b))
EACH_LANE(multiply_add_high, accumulate(form, product(form, a, b), c))
EACH_LANE(multiply_add24, accumulate(form, product24(form, a, b), c))
EACH_LANE(quotient, divide(form->type, a, b, false))
EACH_LANE(modulus, divide(form->type, a, b, true))
EACH_LANE(minimum, extreme(form, a, b, false))
EACH_LANE(maximum, extreme(form, a, b, true))
EACH_LANE(add_distance, distance(widen(a, form->type), widen(b, form->type)) + c)
EACH_LANE(dot4, dot_product(form, a, b, 4) + c)
EACH_LANE(dot2, dot_product(form, a, b, 2) + c)
EACH_LANE(byte_distances, packed_distance(form, a, b, c, 8))
EACH_LANE(half_distances, packed_distance(form, a, b, c, 16))

Flow run_add(Warp *warp, const Instruction *instruction, Lanes lanes) {
  return add(warp, instruction, lanes);
}

typedef enum { CHAIN_ADD, CHAIN_SUBTRACT, CHAIN_MULTIPLY_ADD } Chain;

// The flag is a carry after an addition and a borrow after a subtraction.
static Flow run_chain(Warp *warp, const Instruction *form, Lanes lanes, Chain chain) {
  unsigned bits = type_info[form->type].bits;
  FOR_LANES(lane, lanes) {
    uint64_t a = row_of(warp, form, 1)[lane], b = row_of(warp, form, 2)[lane];
    if (chain == CHAIN_MULTIPLY_ADD) {
      a = product(form, a, b);
      b = row_of(warp, form, 3)[lane];
    }
    UnsignedWide first = a & low_bits(bits), second = b & low_bits(bits);
    if (form->flags & FLAG_CARRY_IN) second += warp->carry >> lane & 1;
    UnsignedWide result = chain == CHAIN_SUBTRACT ? first - second : first + second;
    row_of(warp, form, 0)[lane] = (uint64_t)result;
    if (form->flags & FLAG_CARRY_OUT)
      warp->carry = (warp->carry & ~(1U << lane)) | (Lanes)(result >> bits & 1) << lane;
  }
  return FLOW_NEXT;
}

static Flow chain_add(Warp *warp, const Instruction *instruction, Lanes lanes) {
  return run_chain(warp, instruction, lanes, CHAIN_ADD);
}

static Flow chain_subtract(Warp *warp, const Instruction *instruction, Lanes lanes) {
  return run_chain(warp, instruction, lanes, CHAIN_SUBTRACT);
}

static Flow chain_multiply_add(Warp *warp, const Instruction *instruction, Lanes lanes) {
  return run_chain(warp, instruction, lanes, CHAIN_MULTIPLY_ADD);
}

#define WORDS "s32|u32"
#define CHAINED "s32|u32|s64|u64"

// Where two forms share a handler, the absent operand reads as zero.
const Form integer_forms[] = {
    FORM("add " INTEGERS, "dss", add),
    FORM("add sat s32", "dss", add_saturated),
    FORM("add s16x2|u16x2", "dss", add_pairs),
    FORM("sub " INTEGERS, "dss", subtract),
    FORM("sub sat s32", "dss", subtract_saturated),
    FORM("neg " SIGNED, "ds", negate),
    FORM("abs " SIGNED, "ds", add_distance),
    FORM("sad " INTEGERS, "dsss", add_distance),
    FORM("mul lo s16|u16|" WORDS, "dss", multiply32),
    FORM("mul lo s64|u64", "dss", multiply),
    FORM("mul wide u32", "dss", multiply32),
    FORM("mul wide s32", "dss", multiply_wide_s32),
    FORM("mul wide s16|u16", "dss", multiply_add_wide),
    FORM("mul hi " INTEGERS, "dss", multiply_add_high),
    FORM("mad lo s16|u16|" WORDS, "dsss", multiply_add32),
    FORM("mad lo s64|u64", "dsss", multiply_add),
    FORM("mad wide u32", "dsss", multiply_add32),
    FORM("mad wide s16|u16|s32", "dsss", multiply_add_wide),
    FORM("mad hi " INTEGERS, "dsss", multiply_add_high),
    FORM("mad hi sat s32", "dsss", multiply_add_high),
    FORM("mul24 lo|hi " WORDS, "dss", multiply_add24),
    FORM("mad24 lo|hi ?sat " WORDS, "dsss", multiply_add24),
    FORM("div " INTEGERS, "dss", quotient),
    FORM("rem " INTEGERS, "dss", modulus),
    FORM("min s32", "dss", minimum_s32),
    FORM("max s32", "dss", maximum_s32),
    FORM("min ?relu s16x2|u16x2|" INTEGERS, "dss", minimum),
    FORM("max ?relu s16x2|u16x2|" INTEGERS, "dss", maximum),
    FORM("dp4a " WORDS " " WORDS, "dsss", dot4),
    FORM("dp2a lo|hi " WORDS " " WORDS, "dsss", dot2),
    FORM("vabsdiff4 ?sat|add " WORDS " " WORDS " " WORDS, "dsss", byte_distances),
    FORM("vabsdiff2 ?sat|add " WORDS " " WORDS " " WORDS, "dsss", half_distances),
    FORM("add cc " CHAINED, "dss", chain_add),
    FORM("sub cc " CHAINED, "dss", chain_subtract),
    FORM("mad lo|hi cc " CHAINED, "dsss", chain_multiply_add),
    {"addc ?cc " CHAINED, "dss", chain_add, USE_COMPUTE, FLAG_CARRY_IN},
    {"subc ?cc " CHAINED, "dss", chain_subtract, USE_COMPUTE, FLAG_CARRY_IN},
    {"madc lo|hi ?cc " CHAINED, "dsss", chain_multiply_add, USE_COMPUTE, FLAG_CARRY_IN},
    END_OF_FORMS,
};
