/* exp, log and their relatives in float32, written without branches so that the compiler vectorises them.
 * They use no fused multiply-add, so every processor gives the same bits. Each is within three units in the
 * last place of the exact value, which bench/accuracy.lua measures. */
#include <math.h>
#include <string.h>

#include "tensor/routines.h"

#define INLINE static inline __attribute__((always_inline))

/* Adding one of these rounds a small value to an integer, which then lies in the low bits of the sum. */
#define FLOAT_ROUNDER 0x1.8p23F
#define DOUBLE_ROUNDER 0x1.8p52

/* log 2 in two parts. The first has so few bits that its products with exponents are exact. */
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F

#define SQRT_HALF_BITS 0x3f3504f3U

INLINE uint32_t bits_of(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE float float_of(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINE uint64_t bits_of_double(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE double double_of(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINE float two_to(int32_t exponent) {
  return float_of(((uint32_t)exponent + 127) << 23);
}

/* Splits exp(x) into 2^exponent * (1 + rest), and returns the rest, from its Taylor series. */
INLINE float split_exponential(float x, int32_t *exponent) {
  float rounded = x * (float)M_LOG2E + FLOAT_ROUNDER, whole = rounded - FLOAT_ROUNDER;
  float r = x - whole * LN2_HIGH - whole * LN2_LOW, r2 = r * r;
  *exponent = (int32_t)(bits_of(rounded) - bits_of(FLOAT_ROUNDER));
  float high = (1.0F / 24 + r * (1.0F / 120)) + r2 * (1.0F / 720 + r * (1.0F / 5040));
  return r + r2 * ((0.5F + r * (1.0F / 6)) + r2 * high);
}

/* The scale goes on in two halves, so that the result can be subnormal, or overflow. Below -104 it is 0, and
 * is not reached by underflow, which is slow on many processors and is common after a mask. */
INLINE float exponential(float x) {
  int32_t exponent;
  float rest = split_exponential(x < -104 ? 0 : x > 89 ? 89 : x, &exponent);
  float value = (1 + rest) * two_to(exponent >> 1) * two_to(exponent - (exponent >> 1));
  return x < -104 ? 0 : value;
}

/* Splits a positive, finite x into 2^exponent * fraction, and returns the fraction, which is near 1. */
INLINE float split_logarithm(float x, float *exponent) {
  bool is_subnormal = x < 0x1p-126F;
  uint32_t bits = bits_of(is_subnormal ? x * 0x1p23F : x) - SQRT_HALF_BITS;
  *exponent = (float)((int32_t)bits >> 23) - (is_subnormal ? 23.0F : 0.0F);
  return float_of((bits & 0x7fffff) + SQRT_HALF_BITS);
}

/* log(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2 s is f - s f. */
INLINE float logarithm(float x) {
  float exponent, f = split_logarithm(x, &exponent) - 1, s = f / (2 + f), s2 = s * s;
  float tail = s2 * (2.0F / 3 + s2 * (2.0F / 5 + s2 * (2.0F / 7 + s2 * (2.0F / 9))));
  float value = exponent * LN2_HIGH + (f - (s * (f - tail) - exponent * LN2_LOW));
  float special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
  return ((x > 0) & (x < INFINITY)) ? value : special;
}

/* tanh(x) is e / (e + 2) for e = exp(2 x) - 1, which is found without cancellation. */
INLINE float hyperbolic_tangent(float x) {
  int32_t exponent;
  float size = fabsf(x), rest = split_exponential(size > 10 ? 20 : 2 * size, &exponent);
  float e = two_to(exponent) * rest + (two_to(exponent) - 1);
  return copysignf(e / (e + 2), x);
}

INLINE float sigmoid(float x) {
  float e = exponential(-fabsf(x));
  return (x < 0 ? e : 1) / (1 + e);
}

/* The polynomials are least-squares fits at Chebyshev points: of erf(x) / x - 1 in x^2 below 1, and of
 * log(1 - erf(x)) in x - 1 from 1 to 4. */
INLINE float error_function(float x) {
  float size = fabsf(x) > 4 ? 4 : fabsf(x), s = size * size, t = size - 1;
  float near = 0.00518931194F + s * (-0.000801885499F + s * 7.88249711e-05F);
  near = 0.128379166F + s * (-0.376126269F + s * (0.112835975F + s * (-0.0268543288F + s * near)));
  float far = 0.00981660523F + t * (-0.0017650675F + t * 0.000167904428F);
  far = -1.84960552F + t * (-2.63896621F + t * (-0.843126757F + t * (-0.0414619432F + t * far)));
  int32_t exponent;
  float rest = split_exponential(far, &exponent);
  return copysignf(size < 1 ? size + size * near : 1 - (1 + rest) * two_to(exponent), x);
}

/* sin(x + shift * pi), for an x below 2^20, whose multiples of the first part of pi are exact. */
INLINE float shifted_sine(float x, double shift) {
  double rounded = x * M_1_PI + shift + DOUBLE_ROUNDER, turns = rounded - DOUBLE_ROUNDER - shift;
  double r = x - turns * 0x1.921fb544p+1 - turns * 0x1.0b4611a626331p-33, r2 = r * r, r4 = r2 * r2;
  double high = (1.0 / 362880 - r2 * (1.0 / 39916800)) + r4 * (1.0 / 6227020800);
  double value = r * ((1 - r2 * (1.0 / 6)) + r4 * ((1.0 / 120 - r2 * (1.0 / 5040)) + r4 * high));
  return (float)double_of(bits_of_double(value) ^ bits_of_double(rounded) << 63);
}

/* x^y, where both are finite. The logarithm needs double precision, since y magnifies its error. */
INLINE float power(float x, float y) {
  float exponent, size = fabsf(x);
  double f = split_logarithm(size, &exponent) - 1, s = f / (2 + f), s2 = s * s, s4 = s2 * s2;
  double series = (1 + s2 * (1.0 / 3)) +
                  s4 * ((1.0 / 5 + s2 * (1.0 / 7)) + s4 * ((1.0 / 9 + s2 * (1.0 / 11)) + s4 * (1.0 / 13)));
  double binary = y * (exponent + 2 * M_LOG2E * s * series), bounded = binary < -200 ? -200 : binary;
  bounded = bounded > 200 ? 200 : bounded;
  double rounded = bounded + DOUBLE_ROUNDER, r = (bounded - (rounded - DOUBLE_ROUNDER)) * M_LN2, r2 = r * r;
  double high = (1.0 / 24 + r * (1.0 / 120)) + r2 * ((1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320));
  double near_one = (1 + r) + r2 * ((0.5 + r * (1.0 / 6)) + r2 * high);
  float value = (float)(near_one * double_of((bits_of_double(rounded) + 1023) << 52));
  value = size != 0 ? value : y > 0 ? 0 : y < 0 ? INFINITY : 1;
  bool is_whole = rintf(y) == y, is_odd = is_whole & (rintf(y * 0.5F) != y * 0.5F);
  value = is_odd ? copysignf(value, x) : value;
  return (is_whole | (x >= 0)) ? value : NAN;
}

/* Where `is_hard` holds, libm is asked instead. */
#define FUNCTION(name, operands, fast, is_hard, exact)                                                       \
  VECTORISED static void name(void *out, const void *first, const void *second, const void *third,           \
                              int64_t count) {                                                               \
    float *restrict results = out;                                                                           \
    const float *left = first, *right = (operands) > 1 ? second : first;                                     \
    int any_hard = 0;                                                                                        \
    for (int64_t i = 0; i < count; i++) {                                                                    \
      float a = left[i], b = right[i];                                                                       \
      (void)b, (void)third;                                                                                  \
      results[i] = fast;                                                                                     \
      any_hard |= (is_hard);                                                                                 \
    }                                                                                                        \
    for (int64_t i = 0; any_hard && i < count; i++) {                                                        \
      float a = left[i], b = right[i];                                                                       \
      (void)a, (void)b;                                                                                      \
      if (is_hard) results[i] = exact;                                                                       \
    }                                                                                                        \
  }

FUNCTION(exp_floats, 1, exponential(a), false, 0)
FUNCTION(log_floats, 1, logarithm(a), false, 0)
FUNCTION(tanh_floats, 1, hyperbolic_tangent(a), false, 0)
FUNCTION(sigmoid_floats, 1, sigmoid(a), false, 0)
FUNCTION(erf_floats, 1, error_function(a), false, 0)
FUNCTION(sin_floats, 1, a == 0 ? a : shifted_sine(a, 0), fabsf(a) >= 0x1p20F, sinf(a))
FUNCTION(cos_floats, 1, shifted_sine(a, 0.5), fabsf(a) >= 0x1p20F, cosf(a))
FUNCTION(pow_floats, 2, power(a, b), !((fabsf(a) < INFINITY) & (fabsf(b) < INFINITY)), powf(a, b))

loop_kernel *const loop_float_functions[TENSOR_OPERATION_COUNT] = {
    [TENSOR_EXP] = exp_floats, [TENSOR_LOG] = log_floats,        [TENSOR_TANH] = tanh_floats,
    [TENSOR_ERF] = erf_floats, [TENSOR_SIN] = sin_floats,        [TENSOR_COS] = cos_floats,
    [TENSOR_POW] = pow_floats, [TENSOR_SIGMOID] = sigmoid_floats};

VECTORISED static void shifted_exponentials(float *restrict out, const float *in, float shift,
                                            int64_t count) {
  for (int64_t i = 0; i < count; i++) out[i] = exponential(in[i] - shift);
}

double routine_exponentials(float *out, const float *in, float shift, int64_t count) {
  double sums[LOOP_SUMS], total = 0;
  int64_t rows = count / LOOP_SUMS;
  shifted_exponentials(out, in, shift, count);
  if (rows) loop_sum_floats(sums, out, rows, LOOP_SUMS, LOOP_SUMS);
  for (int i = 0; rows && i < LOOP_SUMS; i++) total += sums[i];
  for (int64_t i = rows * LOOP_SUMS; i < count; i++) total += out[i];
  return total;
}
