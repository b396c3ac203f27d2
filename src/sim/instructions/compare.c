// Comparisons and selections. Two values have one of four outcomes, and a comparison is a set of outcomes.
#include "sim/instructions/lanewise.h"
#include "sim/instructions/real.h"

#define OUTCOME(x, y)                                                                                        \
  (((x) < (y) ? RELATION_LESS : 0) | ((x) == (y) ? RELATION_EQUAL : 0) | ((x) > (y) ? RELATION_GREATER : 0))

static inline uint64_t satisfies(const Instruction *form, uint64_t outcome) {
  return ((outcome ? outcome : RELATION_UNORDERED) & form->relation) != 0;
}

// Maps integers of any type to signed ones in the same order.
static inline int64_t rank(uint64_t value, Type type) {
  return (int64_t)(value << (64 - type_info[type].bits) ^
                   (type_info[type].is_signed ? 0 : UINT64_C(1) << 63));
}

static inline uint64_t integers_satisfy(const Instruction *form, uint64_t a, uint64_t b) {
  int64_t x = rank(a, form->source_type), y = rank(b, form->source_type);
  uint64_t relation = form->relation, less = -(uint64_t)(x < y), greater = -(uint64_t)(x > y);
  return ((less & relation) | (~(less | greater) & relation >> 1) | (greater & relation >> 2)) & 1;
}

LANEWISE(test_integers, integers_satisfy(form, a, b))
LANEWISE(test_f32, satisfies(form, OUTCOME(as_f32(a), as_f32(b))))

static bool compare_element(const Instruction *form, uint64_t a, uint64_t b) {
  Type element = type_info[form->source_type].element;
  if (!type_info[element].fraction_bits) return integers_satisfy(form, a, b);
  double x = real_operand(a, element, form->flags), y = real_operand(b, element, form->flags);
  return satisfies(form, OUTCOME(x, y));
}

static bool combine(const Instruction *form, bool result, uint64_t predicate) {
  switch (form->variant) {
  case VARIANT_AND: return result & predicate & 1;
  case VARIANT_OR: return (result | predicate) & 1;
  case VARIANT_XOR: return (result ^ predicate) & 1;
  default: return result;
  }
}

static bool compares_pairs(const Instruction *form) {
  return type_info[form->source_type].element != form->source_type;
}

// setp p|q, a, b, c. The second result is the opposite of the first, or that of the upper halves of a pair.
static Flow test_any(Warp *warp, const Instruction *form, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    uint64_t a = row_of(warp, form, 2)[lane], b = row_of(warp, form, 3)[lane],
             c = row_of(warp, form, 4)[lane];
    bool first = compare_element(form, a, b),
         second = compares_pairs(form) ? compare_element(form, a >> 16, b >> 16) : !first;
    row_of(warp, form, 0)[lane] = combine(form, first, c);
    if (form->operands[1]) row_of(warp, form, 1)[lane] = combine(form, second, c);
  }
  return FLOW_NEXT;
}

// Truth is 1.0 in a floating-point result and all ones in an integer.
static uint64_t comparison_value(const Instruction *form, uint64_t a, uint64_t b, uint64_t c) {
  Type element = type_info[form->type].element;
  uint64_t truth = type_info[element].fraction_bits ? real_bits(1, element, ROUND_NEAREST) : UINT64_MAX;
  uint64_t first = combine(form, compare_element(form, a, b), c) ? truth : 0;
  if (!compares_pairs(form)) return first;
  return (first & 0xffff) | (combine(form, compare_element(form, a >> 16, b >> 16), c) ? truth << 16 : 0);
}

static bool is_not_negative(const Instruction *form, uint64_t value) {
  return form->source_type == TYPE_S32 ? (int32_t)value >= 0
                                       : real_operand(value, TYPE_F32, form->flags) >= 0;
}

EACH_LANE(set_value, comparison_value(form, a, b, c))
LANEWISE(select_by_predicate, b ^ ((a ^ b) & -(c & 1)))
EACH_LANE(select_by_sign, is_not_negative(form, c) ? a : b)

#define RELATIONS "eq|ne|lt|le|gt|ge|lo|ls|hi|hs|equ|neu|ltu|leu|gtu|geu|num|nan"
#define WHOLE_VALUES BITS "|" INTEGERS "|f32|f64"
#define COMPARED WHOLE_VALUES "|" HALVES
#define SET_RESULTS "u16|s16|u32|s32|f32|" HALVES

const Form compare_forms[] = {
    FORM("setp " RELATIONS " " BITS "|" INTEGERS, "dss", test_integers),
    FORM("setp " RELATIONS " f32", "dss", test_f32),
    FORM("setp " RELATIONS " ?ftz " COMPARED, "pss", test_any),
    FORM("setp " RELATIONS " and|or|xor ?ftz " COMPARED, "psss", test_any),
    FORM("set " RELATIONS " ?ftz " SET_RESULTS " " COMPARED, "dss", set_value),
    FORM("set " RELATIONS " and|or|xor ?ftz " SET_RESULTS " " COMPARED, "dsss", set_value),
    {"selp " WHOLE_VALUES, "dsss", select_by_predicate, USE_SELECT, 0},
    FORM("slct ?ftz " WHOLE_VALUES " s32|f32", "drrs", select_by_sign),
    END_OF_FORMS,
};
