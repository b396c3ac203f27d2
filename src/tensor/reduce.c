/* Reductions. Rows are combined as a balanced tree whose form depends on the shape alone, so a sum's error
 * grows with the logarithm of its length and every thread count gives the same bits. */
#include <stdlib.h>
#include <string.h>

#include "tensor/loop.h"

enum { COLUMNS = 1024, LANES = 256, LEAF_ROWS = 16, PARTS = 32 };

typedef struct reduction {
  loop_kernel *combine;
  dtype_id in_dtype, compute, out_dtype;
  const char *in;
  char *out; /* [outer, parts, inner] */
  tensor_axes axes;
  int64_t parts, blocks; /* a task is one block of columns, of one part of the length, at one outer index */
} reduction;

/* Combines `count` input elements into `result`. */
static void take_in(const reduction *job, const char *in, int64_t count, void *result, void *staging) {
  if (job->in_dtype != job->compute) dtype_convert(staging, job->compute, in, job->in_dtype, count);
  job->combine(result, result, job->in_dtype == job->compute ? in : staging, NULL, count);
}

/* Such sums have a loop of their own, which widens as it adds. A double has so many bits to spare that its
 * longer runs of additions cost no accuracy. */
static bool sums_floats(const reduction *job) {
  return job->in_dtype == DTYPE_FLOAT32 && job->compute == DTYPE_FLOAT64;
}

/* Narrow, adjacent rows are taken a group at a time, which keeps the vectors full. The group then folds in
 * half until one row is left. */
__attribute__((noinline)) static void reduce_narrow_leaf(const reduction *job, const char *in, int64_t rows,
                                                         int64_t width, void *result) {
  dtype_element values[LANES], staging[LANES];
  int64_t group = rows < LANES / width ? rows : LANES / width, row = group;
  int64_t row_size = width * (int64_t)dtype_table[job->compute].size;
  if (sums_floats(job) && LOOP_SUMS % width == 0 && rows * width >= LOOP_SUMS) {
    group = LOOP_SUMS / width;
    row = rows - rows % group;
    loop_sum_floats((double *)values, (const float *)in, rows / group, LOOP_SUMS, LOOP_SUMS);
  } else {
    dtype_convert(values, job->compute, in, job->in_dtype, group * width);
  }
  for (; row < rows; row += group) {
    int64_t count = (rows - row < group ? rows - row : group) * width;
    take_in(job, in + row * width * dtype_table[job->in_dtype].size, count, values, staging);
  }
  for (; group > 1; group -= group / 2)
    job->combine(values, values, (char *)values + (group - group / 2) * row_size, NULL, group / 2 * width);
  memcpy(result, values, row_size);
}

/* The processor does not foresee the jump from a block of one row to the same block of the next. */
static void prefetch(const char *data, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += 64) __builtin_prefetch(data + offset);
}

static void reduce_rows(const reduction *job, const char *in, int64_t rows, int64_t width, void *result) {
  dtype_element other[width * dtype_table[job->compute].size / sizeof(dtype_element) + 1];
  int64_t row_stride = job->axes.inner * (int64_t)dtype_table[job->in_dtype].size;
  if (job->axes.inner <= LANES / 2 && rows > LEAF_ROWS && rows * width <= LEAF_ROWS * LANES) {
    reduce_narrow_leaf(job, in, rows, width, result);
  } else if (rows <= LEAF_ROWS && sums_floats(job) && job->axes.inner >= COLUMNS && width >= LOOP_SUMS) {
    loop_sum_floats(result, (const float *)in, rows, job->axes.inner, width);
  } else if (rows <= LEAF_ROWS) {
    dtype_convert(result, job->compute, in, job->in_dtype, width);
    for (int64_t row = 1; row < rows; row++) {
      if (width < job->axes.inner && row + 1 < rows)
        prefetch(in + (row + 1) * row_stride, width * (int64_t)dtype_table[job->in_dtype].size);
      take_in(job, in + row * row_stride, width, result, other);
    }
  } else {
    reduce_rows(job, in, rows / 2, width, result);
    reduce_rows(job, in + rows / 2 * row_stride, rows - rows / 2, width, other);
    job->combine(result, result, other, NULL, width);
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

/* Along a short last axis, many results are computed side by side. */
static void reduce_short_rows(int64_t begin, int64_t end, void *user) {
  const reduction *job = user;
  dtype_element gathered[LANES], staging[LANES], result[LANES];
  int64_t length = job->axes.length, size = (int64_t)dtype_table[job->in_dtype].size;
  for (; begin < end; begin += LANES) {
    int64_t count = end - begin < LANES ? end - begin : LANES;
    for (int64_t position = 0; position < length; position++) {
      loop_move(gathered, 1, job->in + (begin * length + position) * size, length, count, size);
      if (position == 0)
        dtype_convert(result, job->compute, gathered, job->in_dtype, count);
      else
        take_in(job, (const char *)gathered, count, result, staging);
    }
    dtype_convert(job->out + begin * dtype_table[job->out_dtype].size, job->out_dtype, result, job->compute,
                  count);
  }
}

static void run(tensor_threads threads, reduction job) {
  int64_t work = job.axes.length / job.parts * (job.blocks > 1 ? COLUMNS : job.axes.inner);
  pool_body *body = job.axes.inner == 1 && job.axes.length <= LEAF_ROWS ? reduce_short_rows : reduce_tasks;
  loop_share(threads, job.axes.outer * job.parts * job.blocks, LOOP_GRAIN / work + 1, body, &job);
}

static dtype_id compute_dtype(tensor_operation operation, dtype_id dtype) {
  if (operation != TENSOR_ADD || dtype_kind_of(dtype) <= KIND_INTEGER)
    return loop_compute_dtype(operation, dtype);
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
