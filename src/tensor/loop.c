/* The walk over broadcast operands, and the operations that are no more than a walk. */
#include "tensor/loop.h"

#include <math.h>
#include <string.h>

static int64_t broadcast_stride(const tensor *t, int place) {
  int axis = t->view.ndim - place;
  return axis >= 0 && t->shape[axis] != 1 ? t->strides[axis] : 0;
}

void loop_plan(tensor_loop *loop, int count, const tensor *const *operands) {
  const tensor *first = operands[0];
  loop->ndim = 0;
  loop->count = count;
  loop->shape[0] = 1;
  for (int i = 0; i < count; i++) {
    loop->operands[i] = operands[i];
    loop->strides[i][0] = 1;
  }
  for (int place = 1; place <= first->view.ndim; place++) {
    int64_t extent = first->shape[first->view.ndim - place];
    if (extent == 1) continue;
    int last = loop->ndim - 1;
    bool merges = last >= 0;
    for (int i = 0; i < count; i++) {
      loop->strides[i][last + 1] = broadcast_stride(operands[i], place);
      merges = merges && loop->strides[i][last + 1] == loop->strides[i][last] * loop->shape[last];
    }
    if (merges)
      loop->shape[last] *= extent;
    else
      loop->shape[loop->ndim++] = extent;
  }
  if (loop->ndim == 0) loop->ndim = 1;
}

void loop_share(tensor_threads threads, int64_t n, int64_t grain, pool_body *body, void *user) {
  if (threads.run && n >= 2 * grain)
    threads.run(threads.context, n, grain, body, user);
  else if (n > 0)
    body(0, n, user);
}

typedef struct walk {
  const tensor_loop *loop;
  loop_row *row;
  void *user;
} walk;

static void walk_range(int64_t begin, int64_t end, void *user) {
  const walk *job = user;
  const tensor_loop *loop = job->loop;
  int64_t index[TENSOR_MAX_DIMS] = {0};
  for (int64_t axis = 0, rest = begin; rest; axis++) {
    index[axis] = rest % loop->shape[axis];
    rest /= loop->shape[axis];
  }
  while (begin < end) {
    char *data[LOOP_OPERANDS];
    for (int i = 0; i < loop->count; i++) {
      int64_t offset = 0;
      for (int axis = 0; axis < loop->ndim; axis++) offset += index[axis] * loop->strides[i][axis];
      const tensor *operand = loop->operands[i];
      data[i] = (char *)operand->view.data + offset * (int64_t)dtype_table[operand->dtype].size;
    }
    int64_t length = loop->shape[0] - index[0] < end - begin ? loop->shape[0] - index[0] : end - begin;
    job->row(loop, data, length, job->user);
    begin += length;
    index[0] = 0;
    for (int axis = 1; axis < loop->ndim && ++index[axis] == loop->shape[axis]; axis++) index[axis] = 0;
  }
}

void loop_run(tensor_threads threads, const tensor_loop *loop, loop_row *row, void *user) {
  loop_share(threads, loop->operands[0]->numel, LOOP_GRAIN, walk_range, &(walk){loop, row, user});
}

/* Returns up to LOOP_CHUNK of an operand's elements, from `offset` along the row, adjacent and as `dtype`:
 * where they lie, or copied to `staging`. */
static const void *loop_read(const tensor_loop *loop, int operand, const char *row, int64_t offset,
                             int64_t count, dtype_id dtype, dtype_element *staging) {
  dtype_element gathered[LOOP_CHUNK];
  dtype_id own = loop->operands[operand]->dtype;
  int64_t stride = loop->strides[operand][0];
  const void *from = row + offset * stride * (int64_t)dtype_table[own].size;
  if (stride != 1) {
    void *to = own == dtype ? staging : gathered;
    loop_move(to, 1, from, stride, count, dtype_table[own].size);
    if (own == dtype) return staging;
    from = gathered;
  } else if (own == dtype) {
    return from;
  }
  dtype_convert(staging, dtype, from, own, count);
  return staging;
}

static void copy_row(const tensor_loop *loop, char *const *data, int64_t length, void *user) {
  (void)user;
  dtype_id to = loop->operands[0]->dtype, from = loop->operands[1]->dtype;
  int64_t stride = loop->strides[0][0], size = (int64_t)dtype_table[to].size;
  if (to == from) {
    loop_move(data[0], stride, data[1], loop->strides[1][0], length, size);
  } else if (stride == 1 && loop->strides[1][0] == 1) {
    dtype_convert(data[0], to, data[1], from, length);
  } else {
    dtype_element staging[LOOP_CHUNK];
    for (int64_t done = 0; done < length; done += LOOP_CHUNK) {
      int64_t count = loop_chunk_length(length, done);
      const void *values = loop_read(loop, 1, data[1], done, count, to, staging);
      loop_move(data[0] + done * stride * size, stride, values, 1, count, size);
    }
  }
}

/* A transposing copy would use one element of each cache line that it reads, so it goes a square tile at a
 * time through a buffer: in by the source's rows, and out by the target's. */
enum { TILE_BYTES = 16 << 10, LEAST_TILED_EXTENT = 16 };

typedef struct tiling {
  const tensor_loop *loop;
  int across; /* the axis along which the source is adjacent; the target is along axis 0 */
  int64_t side, size;
} tiling;

static int64_t tile_count(const tiling *job, int axis) {
  int64_t extent = job->loop->shape[axis];
  return axis == 0 || axis == job->across ? (extent + job->side - 1) / job->side : extent;
}

static void copy_tile(const tiling *job, int64_t tile) {
  const tensor_loop *loop = job->loop;
  dtype_element staging[TILE_BYTES / sizeof(dtype_element)];
  char *to = loop->operands[0]->view.data, *rows = (char *)staging;
  const char *from = loop->operands[1]->view.data;
  int64_t extents[TENSOR_MAX_DIMS] = {0}, side = job->side, size = job->size;
  for (int axis = 0; axis < loop->ndim; axis++) {
    int64_t start = tile % tile_count(job, axis) * (axis == 0 || axis == job->across ? side : 1);
    tile /= tile_count(job, axis);
    extents[axis] = loop->shape[axis] - start < side ? loop->shape[axis] - start : side;
    to += start * loop->strides[0][axis] * size;
    from += start * loop->strides[1][axis] * size;
  }
  for (int64_t i = 0; i < extents[0]; i++)
    memcpy(rows + i * side * size, from + i * loop->strides[1][0] * size, extents[job->across] * size);
  for (int64_t i = 0; i < extents[job->across]; i++)
    loop_move(to + i * loop->strides[0][job->across] * size, 1, rows + i * size, side, extents[0], size);
}

static void copy_tiles(int64_t begin, int64_t end, void *job) {
  for (int64_t tile = begin; tile < end; tile++) copy_tile(job, tile);
}

static bool copy_by_tiles(tensor_threads threads, const tensor_loop *loop) {
  dtype_id dtype = loop->operands[0]->dtype;
  int64_t size = (int64_t)dtype_table[dtype].size, tiles = 1;
  tiling job = {loop, 1, size <= 4 ? 64 : 32, size};
  if (dtype != loop->operands[1]->dtype || loop->strides[0][0] != 1 || loop->strides[1][0] <= 1) return false;
  while (job.across < loop->ndim && loop->strides[1][job.across] != 1) job.across++;
  if (job.across == loop->ndim) return false;
  if (loop->shape[0] < LEAST_TILED_EXTENT || loop->shape[job.across] < LEAST_TILED_EXTENT) return false;
  for (int axis = 0; axis < loop->ndim; axis++) tiles *= tile_count(&job, axis);
  loop_share(threads, tiles, LOOP_GRAIN / (job.side * job.side), copy_tiles, &job);
  return true;
}

void tensor_copy(tensor_threads threads, const tensor *to, const tensor *from) {
  tensor_loop loop;
  loop_plan(&loop, 2, (const tensor *[]){to, from});
  if (to->numel && !copy_by_tiles(threads, &loop)) loop_run(threads, &loop, copy_row, NULL);
}

typedef struct application {
  loop_kernel *kernel;
  dtype_id takes, gives;
} application;

static void apply_row(const tensor_loop *loop, char *const *data, int64_t length, void *user) {
  const application *job = user;
  dtype_element staging[LOOP_OPERANDS][LOOP_CHUNK];
  const void *inputs[LOOP_OPERANDS] = {NULL};
  dtype_id result = loop->operands[0]->dtype;
  for (int64_t done = 0; done < length; done += LOOP_CHUNK) {
    int64_t count = loop_chunk_length(length, done);
    for (int i = 1; i < loop->count; i++) {
      if (done == 0 || loop->strides[i][0] != 0)
        inputs[i] = loop_read(loop, i, data[i], done, count, job->takes, staging[i]);
    }
    void *out = data[0] + done * (int64_t)dtype_table[result].size;
    job->kernel(job->gives == result ? out : staging[0], inputs[1], inputs[2], inputs[3], count);
    if (job->gives != result) dtype_convert(out, result, staging[0], job->gives, count);
  }
}

void tensor_apply(tensor_threads threads, tensor_operation operation, dtype_id dtype, const tensor *out,
                  const tensor *const *operands) {
  const tensor_operation_info *info = &tensor_operation_table[operation];
  const tensor *all[LOOP_OPERANDS] = {out};
  tensor_loop loop;
  dtype_id compute = loop_compute_dtype(operation, dtype);
  application job = {loop_find_kernel(operation, compute), compute,
                     info->result == RESULT_TRUTH ? DTYPE_BOOL : compute};
  for (int i = 0; i < info->operands; i++) all[1 + i] = operands[i];
  loop_plan(&loop, 1 + info->operands, all);
  loop_run(threads, &loop, apply_row, &job);
}

typedef struct comparison {
  tensor_tolerance tolerance;
  bool close;
  dtype_id whole[2]; /* what each operand is read as, when both hold integers */
} comparison;

static double magnitude(double re, double im) {
  return im == 0 ? fabs(re) : hypot(re, im);
}

static bool is_close(kiln_complex128 a, kiln_complex128 b, tensor_tolerance tolerance) {
  if (a.re == b.re && a.im == b.im) return true;
  bool a_nan = isnan(a.re) || isnan(a.im), b_nan = isnan(b.re) || isnan(b.im);
  if (a_nan || b_nan) return tolerance.equal_nan && a_nan && b_nan;
  double distance = magnitude(a.re - b.re, a.im - b.im);
  return isfinite(distance) && distance <= tolerance.absolute + tolerance.relative * magnitude(b.re, b.im);
}

static void compare_row(const tensor_loop *loop, char *const *data, int64_t length, void *user) {
  comparison *job = user;
  dtype_element staging[2][LOOP_CHUNK];
  for (int64_t done = 0; done < length && job->close; done += LOOP_CHUNK) {
    int64_t count = loop_chunk_length(length, done);
    const kiln_complex128 *a = loop_read(loop, 0, data[0], done, count, DTYPE_COMPLEX128, staging[0]);
    const kiln_complex128 *b = loop_read(loop, 1, data[1], done, count, DTYPE_COMPLEX128, staging[1]);
    for (int64_t i = 0; i < count && job->close; i++) job->close = is_close(a[i], b[i], job->tolerance);
  }
}

/* A double would take neighbouring 64-bit integers to be equal. A long double holds them all. */
static long double whole_number(const void *numbers, int64_t i, dtype_id dtype) {
  if (dtype == DTYPE_UINT64) return (long double)((const uint64_t *)numbers)[i];
  return (long double)((const int64_t *)numbers)[i];
}

static void compare_whole_row(const tensor_loop *loop, char *const *data, int64_t length, void *user) {
  comparison *job = user;
  dtype_element staging[2][LOOP_CHUNK];
  for (int64_t done = 0; done < length && job->close; done += LOOP_CHUNK) {
    int64_t count = loop_chunk_length(length, done);
    const void *left = loop_read(loop, 0, data[0], done, count, job->whole[0], staging[0]);
    const void *right = loop_read(loop, 1, data[1], done, count, job->whole[1], staging[1]);
    for (int64_t i = 0; i < count && job->close; i++) {
      long double a = whole_number(left, i, job->whole[0]), b = whole_number(right, i, job->whole[1]);
      job->close = a == b || fabsl(a - b) <= job->tolerance.absolute + job->tolerance.relative * fabsl(b);
    }
  }
}

static dtype_id widest_integer(dtype_id dtype) {
  return dtype == DTYPE_UINT64 ? DTYPE_UINT64 : DTYPE_INT64;
}

bool tensor_allclose(const tensor *a, const tensor *b, tensor_tolerance tolerance) {
  tensor_loop loop;
  comparison job = {tolerance, true, {widest_integer(a->dtype), widest_integer(b->dtype)}};
  bool are_whole = dtype_kind_of(a->dtype) <= KIND_INTEGER && dtype_kind_of(b->dtype) <= KIND_INTEGER;
  loop_plan(&loop, 2, (const tensor *[]){a, b});
  loop_run((tensor_threads){0}, &loop, are_whole ? compare_whole_row : compare_row, &job);
  return job.close;
}
