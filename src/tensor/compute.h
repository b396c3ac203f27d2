/* Operations on the elements of CPU tensors. Inputs broadcast to the output, may have any dtype and strides,
 * and must not overlap it. No result depends on the number of threads. */
#ifndef KILN_TENSOR_COMPUTE_H
#define KILN_TENSOR_COMPUTE_H

#include "os/pool.h"
#include "tensor/operations.h"
#include "tensor/tensor.h"

/* Where large operations run. A null `run` keeps them on the calling thread. */
typedef struct tensor_threads {
  void (*run)(const void *context, int64_t n, int64_t grain, pool_body *body, void *user);
  const void *context;
} tensor_threads;

typedef enum tensor_result { RESULT_SAME, RESULT_FLOAT, RESULT_TRUTH } tensor_result;

/* The columns of tensor/operations.h that are not code. */
typedef struct tensor_operation_info {
  const char *name, *kinds;
  int operands;
  tensor_result result;
} tensor_operation_info;

extern const tensor_operation_info tensor_operation_table[TENSOR_OPERATION_COUNT];

bool tensor_supports(tensor_operation operation, dtype_id dtype);

void tensor_copy(tensor_threads threads, const tensor *to, const tensor *from);

/* Reads the operands as `dtype`, which must support the operation. The output is contiguous. */
void tensor_apply(tensor_threads threads, tensor_operation operation, dtype_id dtype, const tensor *out,
                  const tensor *const *operands);

/* A contiguous tensor seen as [outer, length, inner], to be reduced along the middle. */
typedef struct tensor_axes {
  int64_t outer, length, inner;
} tensor_axes;

/* Reduces by TENSOR_ADD, TENSOR_MIN or TENSOR_MAX. Both tensors are contiguous and not empty. Floats are
 * added pairwise in double precision. Returns false when memory runs out. */
bool tensor_reduce(tensor_threads threads, tensor_operation operation, const tensor *out, const tensor *in,
                   tensor_axes axes);

/* Work that is neither elementwise nor a reduction. `out` is contiguous and not empty. A *wide* dtype is
 * int64, uint64, float32 or float64. */
typedef enum tensor_routine {
  /* Along the last axis of `a`, which is contiguous, wide and not empty. */
  ROUTINE_SOFTMAX,     /* of floats */
  ROUTINE_LOG_SOFTMAX, /* of floats */
  ROUTINE_CUMSUM,
  ROUTINE_ARGMAX, /* `out` has one column: the first position of the best element, or of a NaN */
  ROUTINE_ARGMIN,
  ROUTINE_ASCENDING,  /* the first positions in sorted order, as many as `out` has columns. It is stable, */
  ROUTINE_DESCENDING, /* and NaN counts as the largest */

  ROUTINE_NONZERO, /* the positions of the true elements of `a`, which is contiguous; `out` just holds them */

  /* `b` holds int64 positions along `axis`. On the other axes, a position is that of the element of `b`. */
  ROUTINE_GATHER,      /* `out` has the shape of `b`, and takes its elements from `a` */
  ROUTINE_SCATTER_ADD, /* `a` has the shape of `b`, and is added to `out`; in float32 or wider */

  ROUTINE_MATMUL, /* [..., m, k] times [..., k, n], with the same leading axes and wide dtype, and k > 0 */
  ROUTINE_COUNT
} tensor_routine;

extern const char *const tensor_routine_names[ROUTINE_COUNT + 1]; /* ends with null */

typedef struct tensor_work {
  tensor_routine routine;
  const tensor *out, *a, *b;
  int axis;
} tensor_work;

/* Fails when memory runs out, or a position is out of range. */
bool tensor_run(tensor_threads threads, const tensor_work *work, error_info *error);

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

/* Fills a contiguous tensor with integers that are uniform from `low` to `high` - 1. */
void tensor_fill_integers(const tensor *out, tensor_random *random, int64_t low, int64_t high);

#endif
