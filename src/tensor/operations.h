/* The elementwise operations, as one table for every device. The CPU's kernels are made from it in
 * arithmetic.c and the binding's rules in bind/tensor/math.c. Its text also goes in front of CUDA's kernels,
 * so its expressions are both C and C++.
 *
 * A row is X(ID, name, operands, kinds, result, on floats, on integers).
 *   kinds:  the dtypes that it takes, as letters for bool, integer, float and complex.
 *   result: SAME as the operands' common dtype; a FLOAT, which integers are first converted to; or a TRUTH.
 * The operands are a, b and c. Integers wrap. Complex values have code of their own. */
#ifndef KILN_TENSOR_OPERATIONS_H
#define KILN_TENSOR_OPERATIONS_H

#ifndef __CUDACC__
#include <stdbool.h>
#endif

#include <kiln/op.h>

/* NaN wins all three, and `high` wins over `low`. Nested choices of any other form are not vectorised. */
#define LESSER(x, y) ((((x) < (y)) | ((x) != (x))) ? (x) : (y))
#define GREATER(x, y) ((((x) > (y)) | ((x) != (x))) ? (x) : (y))
#define RAISED(x, low) ((x) < (low) ? (low) : (x))
#define BETWEEN(x, low, high)                                                                                \
  ((((low) != (low)) | ((high) != (high))) ? (low) + (high)                                                  \
   : RAISED(x, low) > (high)               ? (high)                                                          \
                                           : RAISED(x, low))

/* clang-format off */
#define TENSOR_ARITHMETIC(X)                                                                                 \
  X(ADD,       add,       2, "bifc", SAME,  a + b,                   (uint64_t)a + (uint64_t)b)              \
  X(SUBTRACT,  subtract,  2, "ifc",  SAME,  a - b,                   (uint64_t)a - (uint64_t)b)              \
  X(MULTIPLY,  multiply,  2, "bifc", SAME,  a * b,                   (uint64_t)a * (uint64_t)b)              \
  X(DIVIDE,    divide,    2, "fc",   FLOAT, a / b,                   0)                                      \
  X(NEGATE,    negate,    1, "ifc",  SAME,  -a,                      0 - (uint64_t)a)                        \
  X(CONJUGATE, conjugate, 1, "c",    SAME,  0,                       0)                                      \
  X(SQUARE,    square,    1, "if",   SAME,  a * a,                   (uint64_t)a * (uint64_t)a)              \
  X(CUBE,      cube,      1, "if",   SAME,  a * a * a,               (uint64_t)a * a * a)                    \
  X(MIN,       minimum,   2, "bif",  SAME,  LESSER(a, b),            a < b ? a : b)                          \
  X(MAX,       maximum,   2, "bif",  SAME,  GREATER(a, b),           a > b ? a : b)                          \
  X(CLAMP_MIN, clamp_min, 2, "bif",  SAME,  GREATER(a, b),           a > b ? a : b)                          \
  X(CLAMP_MAX, clamp_max, 2, "bif",  SAME,  LESSER(a, b),            a < b ? a : b)                          \
  X(CLAMP,     clamp,     3, "if",   SAME,  BETWEEN(a, b, c),        a > c || b > c ? c : a > b ? a : b)     \
  X(WHERE,     where,     3, "bifc", SAME,  a != 0 ? b : c,          a != 0 ? b : c)                         \
  X(ABS,       abs,       1, "ifc",  SAME,  fabs(a),                 a > 0 ? (uint64_t)a : 0 - (uint64_t)a)  \
  X(SIGN,      sign,      1, "bif",  SAME,  (a > 0) - (a < 0),       a > 0 ? 1 : a == 0 ? 0 : -1)            \
  X(FLOOR,     floor,     1, "if",   SAME,  floor(a),                a)                                      \
  X(CEIL,      ceil,      1, "if",   SAME,  ceil(a),                 a)                                      \
  X(ROUND,     round,     1, "if",   SAME,  rint(a),                 a)                                      \
  X(LT,        lt,        2, "bif",  TRUTH, a < b,                   a < b)                                  \
  X(LE,        le,        2, "bif",  TRUTH, a <= b,                  a <= b)                                 \
  X(GT,        gt,        2, "bif",  TRUTH, a > b,                   a > b)                                  \
  X(GE,        ge,        2, "bif",  TRUTH, a >= b,                  a >= b)                                 \
  X(EQ,        eq,        2, "bifc", TRUTH, a == b,                  a == b)                                 \
  X(NE,        ne,        2, "bifc", TRUTH, a != b,                  a != b)                                 \
  X(SAME,      same,      2, "bif",  TRUTH, (a == b) | ((a != a) & (b != b)), a == b)

/* These take much more code, so CUDA compiles them apart. */
#define TENSOR_FUNCTIONS(X)                                                                                  \
  X(POW,       pow,       2, "ifc",  SAME,  pow(a, b),               whole_power(a, b, b < 1 && b != 0))     \
  X(EXP,       exp,       1, "fc",   FLOAT, exp(a),                  0)                                      \
  X(LOG,       log,       1, "fc",   FLOAT, log(a),                  0)                                      \
  X(SQRT,      sqrt,      1, "fc",   FLOAT, sqrt(a),                 0)                                      \
  X(RSQRT,     rsqrt,     1, "fc",   FLOAT, 1 / sqrt(a),             0)                                      \
  X(SIN,       sin,       1, "fc",   FLOAT, sin(a),                  0)                                      \
  X(COS,       cos,       1, "fc",   FLOAT, cos(a),                  0)                                      \
  X(TANH,      tanh,      1, "fc",   FLOAT, tanh(a),                 0)                                      \
  X(SIGMOID,   sigmoid,   1, "fc",   FLOAT, 1 / (1 + exp(-a)),       0)                                      \
  X(ERF,       erf,       1, "f",    FLOAT, erf(a),                  0)
/* clang-format on */

#define TENSOR_OPERATIONS(X) TENSOR_ARITHMETIC(X) TENSOR_FUNCTIONS(X)

#define TENSOR_OPERATION_ID(id, ...) TENSOR_##id,
typedef enum tensor_operation {
  TENSOR_OPERATIONS(TENSOR_OPERATION_ID) TENSOR_OPERATION_COUNT
} tensor_operation;

enum { TENSOR_MAX_OPERANDS = 3 };

#ifdef __CUDACC__
#define ON_ANY_DEVICE __device__ inline
#else
#define ON_ANY_DEVICE static inline
#endif

/* A negative power is cut toward zero, so only those of 1 and -1 are not 0. */
ON_ANY_DEVICE uint64_t whole_power(uint64_t base, uint64_t exponent, bool is_negative) {
  if (is_negative && base != 1 && base != ~(uint64_t)0) return 0;
  uint64_t power = 1;
  for (; exponent; exponent >>= 1, base *= base) {
    if (exponent & 1) power *= base;
  }
  return power;
}

#endif
