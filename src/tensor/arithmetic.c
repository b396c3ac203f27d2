/* The kernels of the elementwise operations, on adjacent elements. The table in operations.h gives one for
 * each wide dtype. Narrow integers are widened for those, except in the commonest operations, which have
 * kernels of their own here, as complex values do. */
#include <string.h>
#include <tgmath.h>

#include "tensor/complex_functions.h"
#include "tensor/loop.h"

#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the parameters are types and names */
#define PLAIN_KERNEL(name, operands, result_type, type, expression)                                          \
  static void name(void *out, const void *first, const void *second, const void *third, int64_t count) {     \
    INDEPENDENT_ITERATIONS                                                                                   \
    for (int64_t i = 0; i < count; i++) {                                                                    \
      type a = ((const type *)first)[i], b = operands > 1 ? ((const type *)second)[i] : a;                   \
      type c = operands > 2 ? ((const type *)third)[i] : a;                                                  \
      (void)b, (void)c;                                                                                      \
      ((result_type *)out)[i] = expression;                                                                  \
    }                                                                                                        \
  }
#define KERNEL(name, operands, type, expression)                                                             \
  VECTORISED PLAIN_KERNEL(name, operands, type, type, expression)

#define TYPE_OF_SAME(type) type
#define TYPE_OF_FLOAT(type) type
#define TYPE_OF_TRUTH(type) uint8_t

#define WIDE_KERNELS(id, name, operands, kinds, result, on_floats, on_integers)                              \
  VECTORISED PLAIN_KERNEL(name##_f32, operands, TYPE_OF_##result(float), float, on_floats)                   \
  VECTORISED PLAIN_KERNEL(name##_f64, operands, TYPE_OF_##result(double), double, on_floats)                 \
  VECTORISED PLAIN_KERNEL(name##_i64, operands, TYPE_OF_##result(int64_t), int64_t, on_integers)             \
      PLAIN_KERNEL(name##_u64, operands, TYPE_OF_##result(uint64_t), uint64_t, on_integers)

#define ORDER_KERNELS(min, max, type)                                                                        \
  KERNEL(min, 2, type, a < b ? a : b)                                                                        \
  KERNEL(max, 2, type, a > b ? a : b)

/* Signed integers share these. */
#define WRAPPING_KERNELS(add, subtract, multiply, negate, type)                                              \
  KERNEL(add, 2, type, (type)(a + b))                                                                        \
  KERNEL(subtract, 2, type, (type)(a - b))                                                                   \
  KERNEL(multiply, 2, type, (type)(1U * a * b))                                                              \
  KERNEL(negate, 1, type, (type)(0U - a))

#define COMPLEX_KERNELS(add, subtract, multiply, negate, conjugate, where, eq, ne, type)                     \
  KERNEL(add, 2, type, ((type){a.re + b.re, a.im + b.im}))                                                   \
  KERNEL(subtract, 2, type, ((type){a.re - b.re, a.im - b.im}))                                              \
  KERNEL(multiply, 2, type, ((type){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}))                  \
  KERNEL(negate, 1, type, ((type){-a.re, -a.im}))                                                            \
  KERNEL(conjugate, 1, type, ((type){a.re, -a.im}))                                                          \
  PLAIN_KERNEL(where, 3, type, type, a.re != 0 ? b : c)                                                      \
  PLAIN_KERNEL(eq, 2, uint8_t, type, a.re == b.re && a.im == b.im)                                           \
  PLAIN_KERNEL(ne, 2, uint8_t, type, a.re != b.re || a.im != b.im)

/* Both sizes of complex value, from an expression in double precision. */
#define WIDENED_KERNELS(name, operands, expression)                                                          \
  static kiln_complex128 name##_of(kiln_complex128 a, kiln_complex128 b) {                                   \
    (void)b;                                                                                                 \
    return expression;                                                                                       \
  }                                                                                                          \
  PLAIN_KERNEL(name##_c64, operands, kiln_complex64, kiln_complex64,                                         \
               narrowed(name##_of(widened(a), widened(b))))                                                  \
  PLAIN_KERNEL(name##_c128, operands, kiln_complex128, kiln_complex128, name##_of(a, b))
#define COMPLEX_FUNCTION(id, name, operands, ...)                                                            \
  WIDENED_KERNELS(name, operands, complex_function(TENSOR_##id, a, b))
/* NOLINTEND(bugprone-macro-parentheses) */

static kiln_complex128 widened(kiln_complex64 value) {
  return complex_of(value.re, value.im);
}

static kiln_complex64 narrowed(kiln_complex128 value) {
  return (kiln_complex64){(float)value.re, (float)value.im};
}

TENSOR_OPERATIONS(WIDE_KERNELS) /* NOLINT: the expressions convert to each type as they are stored */
KERNEL(or_bool, 2, uint8_t, (a | b) != 0)
KERNEL(and_bool, 2, uint8_t, (a != 0) & (b != 0))
WRAPPING_KERNELS(add_8, subtract_8, multiply_8, negate_8, uint8_t)
WRAPPING_KERNELS(add_16, subtract_16, multiply_16, negate_16, uint16_t)
WRAPPING_KERNELS(add_32, subtract_32, multiply_32, negate_32, uint32_t)
ORDER_KERNELS(min_i8, max_i8, int8_t)
ORDER_KERNELS(min_i16, max_i16, int16_t)
ORDER_KERNELS(min_i32, max_i32, int32_t)
ORDER_KERNELS(min_u8, max_u8, uint8_t)
ORDER_KERNELS(min_u16, max_u16, uint16_t)
ORDER_KERNELS(min_u32, max_u32, uint32_t)
COMPLEX_KERNELS(add_c64, subtract_c64, multiply_c64, negate_c64, conjugate_c64, where_c64, eq_c64, ne_c64,
                kiln_complex64)
COMPLEX_KERNELS(add_c128, subtract_c128, multiply_c128, negate_c128, conjugate_c128, where_c128, eq_c128,
                ne_c128, kiln_complex128)
WIDENED_KERNELS(divide, 2, complex_quotient(a, b))
WIDENED_KERNELS(abs, 1, complex_of(hypot(a.re, a.im), 0))
TENSOR_FUNCTIONS(COMPLEX_FUNCTION)

#define INFO_ROW(id, name, operands, kinds, result, ...) {#name, kinds, operands, RESULT_##result},
const tensor_operation_info tensor_operation_table[TENSOR_OPERATION_COUNT] = {TENSOR_OPERATIONS(INFO_ROW)};

#define WIDE_ENTRIES(id, name, ...)                                                                          \
  [DTYPE_FLOAT32][TENSOR_##id] = name##_f32, [DTYPE_FLOAT64][TENSOR_##id] = name##_f64,                      \
  [DTYPE_INT64][TENSOR_##id] = name##_i64, [DTYPE_UINT64][TENSOR_##id] = name##_u64,

#define COMPLEX_ENTRIES(id, name, ...)                                                                       \
  [DTYPE_COMPLEX64][TENSOR_##id] = name##_c64, [DTYPE_COMPLEX128][TENSOR_##id] = name##_c128,

#define NARROW_ROW(add, subtract, multiply, negate, min, max)                                                \
  {                                                                                                          \
    [TENSOR_ADD] = (add), [TENSOR_SUBTRACT] = (subtract), [TENSOR_MULTIPLY] = (multiply),                    \
    [TENSOR_NEGATE] = (negate), [TENSOR_MIN] = (min), [TENSOR_MAX] = (max)                                   \
  }

/* clang-format off */
static loop_kernel *const kernels[DTYPE_COUNT][TENSOR_OPERATION_COUNT] = {
    [DTYPE_BOOL] = NARROW_ROW(or_bool, NULL, and_bool, NULL, and_bool, or_bool),
    [DTYPE_INT8] = NARROW_ROW(add_8, subtract_8, multiply_8, negate_8, min_i8, max_i8),
    [DTYPE_INT16] = NARROW_ROW(add_16, subtract_16, multiply_16, negate_16, min_i16, max_i16),
    [DTYPE_INT32] = NARROW_ROW(add_32, subtract_32, multiply_32, negate_32, min_i32, max_i32),
    [DTYPE_UINT8] = NARROW_ROW(add_8, subtract_8, multiply_8, negate_8, min_u8, max_u8),
    [DTYPE_UINT16] = NARROW_ROW(add_16, subtract_16, multiply_16, negate_16, min_u16, max_u16),
    [DTYPE_UINT32] = NARROW_ROW(add_32, subtract_32, multiply_32, negate_32, min_u32, max_u32),
    COMPLEX_ENTRIES(ADD, add, ) COMPLEX_ENTRIES(SUBTRACT, subtract, ) COMPLEX_ENTRIES(MULTIPLY, multiply, )
    COMPLEX_ENTRIES(DIVIDE, divide, ) COMPLEX_ENTRIES(NEGATE, negate, ) COMPLEX_ENTRIES(CONJUGATE, conjugate, )
    COMPLEX_ENTRIES(WHERE, where, ) COMPLEX_ENTRIES(ABS, abs, ) COMPLEX_ENTRIES(EQ, eq, ) COMPLEX_ENTRIES(NE, ne, )
    TENSOR_FUNCTIONS(COMPLEX_ENTRIES)
    TENSOR_OPERATIONS(WIDE_ENTRIES)};
/* clang-format on */

VECTORISED static void sum_floats(double *sums, const float *in, int64_t rows, int64_t row_stride) {
  double held[LOOP_SUMS];
  for (int i = 0; i < LOOP_SUMS; i++) held[i] = in[i];
  for (int64_t row = 1; row < rows; row++) {
    for (int i = 0; i < LOOP_SUMS; i++) held[i] += in[row * row_stride + i];
  }
  memcpy(sums, held, sizeof held);
}

void loop_sum_floats(double *sums, const float *in, int64_t rows, int64_t row_stride, int64_t count) {
  for (int64_t next = 0; next < count; next += LOOP_SUMS) {
    int64_t column = next + LOOP_SUMS <= count ? next : count - LOOP_SUMS;
    sum_floats(sums + column, in + column, rows, row_stride);
  }
}

dtype_id loop_compute_dtype(tensor_operation operation, dtype_id dtype) {
  if (kernels[dtype][operation]) return dtype;
  return dtype_kind_of(dtype) == KIND_FLOAT ? DTYPE_FLOAT32 : DTYPE_INT64;
}

loop_kernel *loop_find_kernel(tensor_operation operation, dtype_id dtype) {
  if (dtype == DTYPE_FLOAT32 && loop_float_functions[operation]) return loop_float_functions[operation];
  return kernels[dtype][operation];
}

bool tensor_supports(tensor_operation operation, dtype_id dtype) {
  return strchr(tensor_operation_table[operation].kinds, "bifc"[dtype_kind_of(dtype)]) != NULL;
}
