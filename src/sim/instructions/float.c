// Floating-point arithmetic. The common forms use the host's instructions directly. The rest compute in
// double and round once to their type, which gives the correctly rounded result because double is over twice
// as wide. An approximate instruction gets that result too, which is within the error that PTX allows it.
#include <fenv.h>

#include "sim/instructions/lanewise.h"
#include "sim/instructions/real.h"

#define SINGLE(name, expression) LANEWISE(name, f32_bits(expression))
#define DOUBLE(name, expression) LANEWISE(name, f64_bits(expression))

// A NaN loses to a number, and -0 is less than +0.
static inline uint32_t single_extreme(uint32_t a, uint32_t b, bool largest) {
  float x = as_f32(a), y = as_f32(b);
  uint32_t chosen = (largest ? x > y : x < y) | (y != y) ? a : b;
  return f32_bits(as_f32(x == y ? (largest ? a & b : a | b) : chosen));
}

SINGLE(add_f32, as_f32(a) + as_f32(b))
SINGLE(subtract_f32, as_f32(a) - as_f32(b))
SINGLE(multiply_f32, as_f32(a) * as_f32(b))
SINGLE(divide_f32, as_f32(a) / as_f32(b))
SINGLE(fma_f32, fmaf(as_f32(a), as_f32(b), as_f32(c)))
SINGLE(root_f32, sqrtf(as_f32(a)))
SINGLE(reciprocal_f32, 1 / as_f32(a))
LANEWISE(minimum_f32, single_extreme((uint32_t)a, (uint32_t)b, false))
LANEWISE(maximum_f32, single_extreme((uint32_t)a, (uint32_t)b, true))
DOUBLE(add_f64, as_f64(a) + as_f64(b))
DOUBLE(subtract_f64, as_f64(a) - as_f64(b))
DOUBLE(multiply_f64, as_f64(a) * as_f64(b))
DOUBLE(divide_f64, as_f64(a) / as_f64(b))
DOUBLE(fma_f64, fma(as_f64(a), as_f64(b), as_f64(c)))

static inline uint64_t sign_bit(const Instruction *form) {
  return form->type == TYPE_F64 ? UINT64_C(1) << 63 : UINT64_C(1) << 31;
}

LANEWISE(flip_sign, a ^ sign_bit(form))
LANEWISE(clear_sign, a & ~sign_bit(form))
LANEWISE(copy_sign, (a & sign_bit(form)) | (b & ~sign_bit(form)))

typedef double RealOperation(const Instruction *form, double a, double b, double c);

static uint64_t apply_to_lane(const Warp *warp, const Instruction *form, unsigned lane,
                              RealOperation *operation) {
  Type element = type_info[form->type].element;
  uint64_t result = 0;
  for (unsigned shift = 0; shift < type_info[form->type].bits; shift += type_info[element].bits) {
    double sources[3];
    for (unsigned i = 0; i < 3; i++)
      sources[i] = real_operand(row_of(warp, form, i + 1)[lane] >> shift, element, form->flags);
    double value = operation(form, sources[0], sources[1], sources[2]);
    result |= real_result(value, element, (Rounding)form->rounding, form->flags) << shift;
  }
  return result;
}

// The operation is called through a volatile pointer so that it cannot be moved across the change of mode.
static Flow apply(Warp *warp, const Instruction *form, Lanes lanes, RealOperation *volatile operation) {
  static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  if (form->rounding) fesetround(modes[form->rounding]);
  FOR_LANES(lane, lanes) row_of(warp, form, 0)[lane] = apply_to_lane(warp, form, lane, operation);
  if (form->rounding) fesetround(FE_TONEAREST);
  return FLOW_NEXT;
}

#define REAL(name, expression)                                                                               \
  static double name##_value(const Instruction *form, double a, double b, double c) {                        \
    (void)form, (void)b, (void)c;                                                                            \
    return expression;                                                                                       \
  }                                                                                                          \
  static Flow name(Warp *warp, const Instruction *instruction, Lanes lanes) {                                \
    return apply(warp, instruction, lanes, name##_value);                                                    \
  }

static double fused(const Instruction *form, double a, double b, double c) {
  if (form->type == TYPE_F64) return fma(a, b, c);
  return form->type == TYPE_F32 ? fmaf((float)a, (float)b, (float)c) : real_narrow_fma(a, b, c);
}

static double extreme(const Instruction *form, double a, double b, bool largest) {
  if (form->flags & FLAG_NAN && (isnan(a) || isnan(b))) return NAN;
  double sign = !signbit(a) == !signbit(b) ? 1 : -1;
  if (form->flags & FLAG_XOR_SIGN) {
    a = fabs(a);
    b = fabs(b);
  }
  bool first_is_larger = a == b ? !signbit(a) : a > b;
  double chosen = isnan(a) ? b : isnan(b) || first_is_larger == largest ? a : b;
  return form->flags & FLAG_XOR_SIGN ? copysign(chosen, sign) : chosen;
}

REAL(add, a + b)
REAL(subtract, a - b)
REAL(multiply, (a * b))
REAL(divide, a / b)
// div.approx multiplies by a reciprocal, which is flushed to zero for a huge divisor.
REAL(divide_roughly, fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b)
REAL(fused_multiply_add, fused(form, a, b, c))
REAL(negate, -a)
REAL(absolute, fabs(a))
REAL(minimum, extreme(form, a, b, false))
REAL(maximum, extreme(form, a, b, true))
REAL(reciprocal, 1 / a)
REAL(root, sqrt(a))
REAL(reciprocal_root, 1 / sqrt(a))
REAL(sine, sin(a))
REAL(cosine, cos(a))
REAL(logarithm, log2(a))
REAL(power_of_two, exp2(a))
REAL(hyperbolic_tangent, tanh(a))

static int class_of(const Instruction *form, uint64_t bits) {
  return form->type == TYPE_F32 ? fpclassify(as_f32(bits)) : fpclassify(as_f64(bits));
}

EACH_LANE(is_finite, isfinite(real_value(a, form->type)) != 0)
EACH_LANE(is_infinite, class_of(form, a) == FP_INFINITE)
EACH_LANE(is_number, class_of(form, a) != FP_NAN)
EACH_LANE(is_not_a_number, class_of(form, a) == FP_NAN)
EACH_LANE(is_normal, class_of(form, a) == FP_NORMAL || class_of(form, a) == FP_ZERO)
EACH_LANE(is_subnormal, class_of(form, a) == FP_SUBNORMAL)

#define ROUNDED " ?" ROUNDINGS " ?ftz ?sat f32|f64"
#define ROUNDED_HALVES " ?rn ?ftz ?sat|relu " HALVES

const Form float_forms[] = {
    FORM("add ?rn f32", "dss", add_f32),
    FORM("sub ?rn f32", "dss", subtract_f32),
    FORM("mul ?rn f32", "dss", multiply_f32),
    FORM("div rn|full f32", "dss", divide_f32),
    FORM("fma|mad rn f32", "dsss", fma_f32),
    FORM("sqrt rn|approx f32", "ds", root_f32),
    FORM("rcp rn|approx f32", "ds", reciprocal_f32),
    FORM("min f32", "dss", minimum_f32),
    FORM("max f32", "dss", maximum_f32),
    FORM("add ?rn f64", "dss", add_f64),
    FORM("sub ?rn f64", "dss", subtract_f64),
    FORM("mul ?rn f64", "dss", multiply_f64),
    FORM("div rn f64", "dss", divide_f64),
    FORM("fma|mad rn f64", "dsss", fma_f64),
    FORM("neg f32|f64", "ds", flip_sign),
    FORM("abs f32|f64", "ds", clear_sign),
    FORM("copysign f32|f64", "dss", copy_sign),
    FORM("add" ROUNDED, "dss", add),
    FORM("sub" ROUNDED, "dss", subtract),
    FORM("mul" ROUNDED, "dss", multiply),
    FORM("fma|mad" ROUNDED, "dsss", fused_multiply_add),
    FORM("add" ROUNDED_HALVES, "dss", add),
    FORM("sub" ROUNDED_HALVES, "dss", subtract),
    FORM("mul" ROUNDED_HALVES, "dss", multiply),
    FORM("fma" ROUNDED_HALVES, "dsss", fused_multiply_add),
    FORM("div full|" ROUNDINGS " ?ftz f32|f64", "dss", divide),
    FORM("div approx ?ftz f32", "dss", divide_roughly),
    FORM("neg ?ftz f32|" HALVES, "ds", negate),
    FORM("abs ?ftz f32|" HALVES, "ds", absolute),
    FORM("min ?ftz ?NaN ?xorsign ?abs f32|f64|" HALVES, "dss", minimum),
    FORM("max ?ftz ?NaN ?xorsign ?abs f32|f64|" HALVES, "dss", maximum),
    FORM("rcp approx|" ROUNDINGS " ?ftz f32|f64", "ds", reciprocal),
    FORM("sqrt approx|" ROUNDINGS " ?ftz f32|f64", "ds", root),
    FORM("rsqrt approx ?ftz f32|f64", "ds", reciprocal_root),
    FORM("sin approx ?ftz f32", "ds", sine),
    FORM("cos approx ?ftz f32", "ds", cosine),
    FORM("lg2 approx ?ftz f32", "ds", logarithm),
    FORM("ex2 approx ?ftz f32|" HALVES, "ds", power_of_two),
    FORM("tanh approx f32|" HALVES, "ds", hyperbolic_tangent),
    FORM("testp finite f32|f64", "ds", is_finite),
    FORM("testp infinite f32|f64", "ds", is_infinite),
    FORM("testp number f32|f64", "ds", is_number),
    FORM("testp notanumber f32|f64", "ds", is_not_a_number),
    FORM("testp normal f32|f64", "ds", is_normal),
    FORM("testp subnormal f32|f64", "ds", is_subnormal),
    END_OF_FORMS,
};
