/* Operations on the elements of CPU tensors. Inputs broadcast to the output, may have any dtype and strides,
 * and must not overlap it. No result depends on the number of threads. */
#ifndef KILN_TENSOR_COMPUTE_H
#define KILN_TENSOR_COMPUTE_H

#include "os/pool.h"
#include "tensor/tensor.h"

/* Where large operations run. A null `run` keeps them on the calling thread. */
typedef struct tensor_threads {
  void (*run)(const void *context, int64_t n, int64_t grain, pool_body *body, void *user);
  const void *context;
} tensor_threads;

/* Devices' kernels number these alike. Negating and conjugating ignore the second operand. */
typedef enum tensor_operation {
  TENSOR_ADD,
  TENSOR_SUBTRACT,
  TENSOR_MULTIPLY,
  TENSOR_DIVIDE,
  TENSOR_MIN,
  TENSOR_MAX,
  TENSOR_SAME, /* 1 where the operands are equal or both NaN, else 0 */
  TENSOR_NEGATE,
  TENSOR_CONJUGATE,
  TENSOR_MASK, /* the first operand where the second is not 0, else 0: a product would turn infinity to NaN */
  TENSOR_OPERATION_COUNT
} tensor_operation;

bool tensor_supports(tensor_operation operation, dtype_id dtype);

void tensor_copy(tensor_threads threads, const tensor *to, const tensor *from);

/* The output is contiguous, and its dtype must support the operation. */
void tensor_apply(tensor_threads threads, tensor_operation operation, const tensor *out, const tensor *a,
                  const tensor *b);

/* A contiguous tensor seen as [outer, length, inner], to be reduced along the middle. */
typedef struct tensor_axes {
  int64_t outer, length, inner;
} tensor_axes;

/* Reduces by TENSOR_ADD, TENSOR_MIN or TENSOR_MAX. Both tensors are contiguous and not empty. Floats are
 * added pairwise in double precision. Returns false when memory runs out. */
bool tensor_reduce(tensor_threads threads, tensor_operation operation, const tensor *out, const tensor *in,
                   tensor_axes axes);

typedef struct tensor_tolerance {
  double relative, absolute;
  bool equal_nan;
} tensor_tolerance;

/* Whether |a - b| <= absolute + relative * |b| everywhere. Both have the same shape. */
bool tensor_allclose(const tensor *a, const tensor *b, tensor_tolerance tolerance);

/* A stream of random numbers in which any position can be computed directly. */
typedef struct tensor_random {
  uint64_t key, position;
} tensor_random;

tensor_random tensor_random_seed(uint64_t seed);

/* These fill a contiguous tensor: with floats, uniform in [0, 1) or standard normal; with 0, 1, 2 and so on.
 */
void tensor_fill_random(tensor_threads threads, const tensor *out, tensor_random *random, bool normal);
void tensor_fill_indices(const tensor *out);

#endif
