/* Reductions. Rows are combined as a balanced tree whose form depends on the shape alone, so a sum's error
 * grows with the logarithm of its length and every thread count gives the same bits. */
#include <stdlib.h>
#include <string.h>

#include "tensor/loop.h"

enum { COLUMNS = 256, LEAF = 1024, LEAF_ROWS = 8, PARTS = 32 };

typedef struct reduction {
  loop_kernel *combine;
  dtype_id in_dtype, compute, out_dtype;
  const char *in;
  char *out; /* [outer, parts, inner] */
  tensor_axes axes;
  int64_t parts, blocks; /* a task is one block of columns, of one part of the length, at one outer index */
} reduction;

/* Adjacent rows fold in half until one is left, which keeps the vectors full however narrow they are. */
static void fold_rows(const reduction *job, const char *in, int64_t rows, int64_t width, void *result) {
  dtype_element values[LEAF];
  int64_t row_size = width * (int64_t)dtype_table[job->compute].size;
  dtype_convert(values, job->compute, in, job->in_dtype, rows * width);
  for (; rows > 1; rows -= rows / 2)
    job->combine(values, values, (char *)values + (rows - rows / 2) * row_size, rows / 2 * width);
  memcpy(result, values, row_size);
}

static void reduce_rows(const reduction *job, const char *in, int64_t rows, int64_t width, void *result) {
  dtype_element other[COLUMNS];
  int64_t row_stride = job->axes.inner * (int64_t)dtype_table[job->in_dtype].size;
  if (width == job->axes.inner && rows * width <= LEAF) {
    fold_rows(job, in, rows, width, result);
  } else if (rows <= LEAF_ROWS) {
    dtype_convert(result, job->compute, in, job->in_dtype, width);
    for (int64_t row = 1; row < rows; row++) {
      dtype_convert(other, job->compute, in + row * row_stride, job->in_dtype, width);
      job->combine(result, result, other, width);
    }
  } else {
    reduce_rows(job, in, rows / 2, width, result);
    reduce_rows(job, in + rows / 2 * row_stride, rows - rows / 2, width, other);
    job->combine(result, result, other, width);
  }
}

static void reduce_tasks(int64_t begin, int64_t end, void *user) {
  const reduction *job = user;
  dtype_element result[COLUMNS];
  int64_t length = job->axes.length, inner = job->axes.inner, share = length / job->parts;
  for (int64_t task = begin; task < end; task++) {
    int64_t column = task % job->blocks * COLUMNS, out_row = task / job->blocks;
    int64_t part = out_row % job->parts, first = out_row / job->parts * length + part * share;
    int64_t rows = part == job->parts - 1 ? length - part * share : share;
    int64_t width = inner - column < COLUMNS ? inner - column : COLUMNS;
    reduce_rows(job, job->in + (first * inner + column) * dtype_table[job->in_dtype].size, rows, width,
                result);
    dtype_convert(job->out + (out_row * inner + column) * dtype_table[job->out_dtype].size, job->out_dtype,
                  result, job->compute, width);
  }
}

static void run(tensor_threads threads, reduction job) {
  int64_t work = job.axes.length / job.parts * (job.blocks > 1 ? COLUMNS : job.axes.inner);
  loop_share(threads, job.axes.outer * job.parts * job.blocks, LOOP_GRAIN / work + 1, reduce_tasks, &job);
}

static dtype_id compute_dtype(tensor_operation operation, dtype_id dtype) {
  if (operation != TENSOR_ADD || dtype_kind_of(dtype) <= KIND_INTEGER) return loop_compute_dtype(dtype);
  return dtype_kind_of(dtype) == KIND_FLOAT ? DTYPE_FLOAT64 : DTYPE_COMPLEX128;
}

bool tensor_reduce(tensor_threads threads, tensor_operation operation, const tensor *out, const tensor *in,
                   tensor_axes axes) {
  dtype_id compute = compute_dtype(operation, out->dtype);
  reduction job = {loop_find_kernel(operation, compute),
                   in->dtype,
                   compute,
                   out->dtype,
                   in->view.data,
                   out->view.data,
                   axes,
                   1,
                   (axes.inner + COLUMNS - 1) / COLUMNS};
  if (axes.outer * job.blocks >= PARTS || axes.length < PARTS * LEAF_ROWS || in->numel < 4 * LOOP_GRAIN) {
    run(threads, job);
    return true;
  }
  /* Too few results to share out: reduce parts of the length first, and then the parts. */
  reduction first = job;
  first.parts = PARTS;
  first.out_dtype = job.in_dtype = compute;
  job.in = first.out = malloc(PARTS * out->numel * dtype_table[compute].size);
  if (!first.out) return false;
  job.axes.length = PARTS;
  run(threads, first);
  run(threads, job);
  free(first.out);
  return true;
}
