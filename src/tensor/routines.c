/* The routines that scan along rows or follow indices, and the choice among all of them. */
#include "tensor/routines.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

const char *const tensor_routine_names[ROUTINE_COUNT + 1] = {
    "softmax",    "log_softmax", "cumsum", "argmax",      "argmin", "ascending",
    "descending", "nonzero",     "gather", "scatter_add", "matmul", NULL};

enum { LANES = 32 };

/* It passes over NaN, which makes a softmax's sum NaN anyway. */
VECTORISED static float largest_float(const float *in, int64_t count) {
  float lanes[LANES], largest = -INFINITY;
  int64_t done = 0;
  if (count >= LANES) {
    for (int i = 0; i < LANES; i++) lanes[i] = -INFINITY;
    for (; done + LANES <= count; done += LANES) {
#pragma GCC unroll 1 /* or it is unrolled before the vectoriser sees it */
      for (int i = 0; i < LANES; i++) lanes[i] = in[done + i] > lanes[i] ? in[done + i] : lanes[i];
    }
    for (int i = 0; i < LANES; i++) largest = lanes[i] > largest ? lanes[i] : largest;
  }
  for (; done < count; done++) largest = in[done] > largest ? in[done] : largest;
  return largest;
}

VECTORISED static void softmax_floats(float *restrict out, const float *in, int64_t length,
                                      bool as_logarithm) {
  float largest = largest_float(in, length);
  double total = 0;
  for (int64_t done = 0; done < length; done += LOOP_GRAIN)
    total += routine_exponentials(out + done, in + done, largest,
                                  length - done < LOOP_GRAIN ? length - done : LOOP_GRAIN);
  if (as_logarithm) {
    float shift = (float)log(total);
    for (int64_t i = 0; i < length; i++) out[i] = in[i] - largest - shift;
  } else {
    float scale = (float)(1 / total);
    for (int64_t i = 0; i < length; i++) out[i] *= scale;
  }
}

static void softmax_doubles(double *out, const double *in, int64_t length, bool as_logarithm) {
  double largest = -INFINITY, total = 0;
  for (int64_t i = 0; i < length; i++) largest = in[i] > largest ? in[i] : largest;
  for (int64_t i = 0; i < length; i++) total += out[i] = exp(in[i] - largest);
  double shift = log(total);
  for (int64_t i = 0; i < length; i++) out[i] = as_logarithm ? in[i] - largest - shift : out[i] / total;
}

static void cumsum(void *out, const void *in, int64_t length, dtype_id dtype) {
  double total = 0;
  uint64_t whole = 0;
  if (dtype == DTYPE_FLOAT32)
    for (int64_t i = 0; i < length; i++) ((float *)out)[i] = (float)(total += ((const float *)in)[i]);
  else if (dtype == DTYPE_FLOAT64)
    for (int64_t i = 0; i < length; i++) ((double *)out)[i] = total += ((const double *)in)[i];
  else
    for (int64_t i = 0; i < length; i++) ((uint64_t *)out)[i] = whole += ((const uint64_t *)in)[i];
}

static void scan_rows(int64_t begin, int64_t end, void *user) {
  const tensor_work *work = user;
  dtype_id dtype = work->a->dtype;
  int64_t length = routine_extent(work->a, 1), bytes = length * (int64_t)dtype_table[dtype].size;
  for (int64_t row = begin; row < end; row++) {
    void *out = (char *)work->out->view.data + row * bytes;
    const void *in = (const char *)work->a->view.data + row * bytes;
    if (work->routine == ROUTINE_CUMSUM)
      cumsum(out, in, length, dtype);
    else if (dtype == DTYPE_FLOAT32)
      softmax_floats(out, in, length, work->routine == ROUTINE_LOG_SOFTMAX);
    else
      softmax_doubles(out, in, length, work->routine == ROUTINE_LOG_SOFTMAX);
  }
}

static void nonzero(const tensor *out, const tensor *mask) {
  const uint8_t *truths = mask->view.data;
  int64_t *positions = out->view.data;
  for (int64_t i = 0, found = 0; i < mask->numel && found < out->numel; i++) {
    positions[found] = i;
    found += truths[i] != 0;
  }
}

/* A gather or a scatter walks the indices, the tensor that has their shape, and the indexed one. */
enum { INDICES, DENSE, INDEXED };

typedef struct indexing {
  int64_t extent, stride; /* of the indexed axis */
  bool is_gather;
  _Atomic int64_t bad_index; /* 0 until one is out of range, since the extent is at least 1 */
} indexing;

static void add_element(void *to, const void *from, dtype_id dtype) {
  for (int part = 0; part <= (dtype_kind_of(dtype) == KIND_COMPLEX); part++) {
    if (dtype_part(dtype) == DTYPE_FLOAT32)
      ((float *)to)[part] += ((const float *)from)[part];
    else
      ((double *)to)[part] += ((const double *)from)[part];
  }
}

static inline void copy_element(void *to, const void *from, int64_t size) {
  if (size == 4) /* the compiler copies a known size without a call */
    __builtin_memcpy(to, from, 4);
  else if (size == 8)
    __builtin_memcpy(to, from, 8);
  else
    __builtin_memcpy(to, from, (size_t)size);
}

static void index_row(const tensor_loop *loop, char *const *data, int64_t length, void *user) {
  indexing *job = user;
  dtype_id dtype = loop->operands[DENSE]->dtype;
  int64_t size = (int64_t)dtype_table[dtype].size, index_stride = loop->strides[INDICES][0];
  int64_t dense_stride = loop->strides[DENSE][0], indexed_stride = loop->strides[INDEXED][0];
  for (int64_t i = 0; i < length; i++) {
    int64_t index = ((const int64_t *)data[INDICES])[i * index_stride];
    if (index < 0 || index >= job->extent) {
      job->bad_index = index;
      return;
    }
    char *dense = data[DENSE] + i * dense_stride * size;
    char *indexed = data[INDEXED] + (i * indexed_stride + index * job->stride) * size;
    if (!job->is_gather) {
      add_element(indexed, dense, dtype);
    } else if (index_stride != 0) {
      copy_element(dense, indexed, size);
    } else { /* one index picks the whole row */
      loop_move(dense, dense_stride, indexed, indexed_stride, length, (size_t)size);
      return;
    }
  }
}

/* A scatter stays on one thread, since several indices may name one element. */
static bool follow_indices(tensor_threads threads, const tensor_work *work, error_info *error) {
  bool is_gather = work->routine == ROUTINE_GATHER;
  tensor indexed = *(is_gather ? work->a : work->out);
  indexing job = {indexed.shape[work->axis], indexed.strides[work->axis], is_gather, 0};
  tensor_loop loop;
  indexed.strides[work->axis] = 0;
  loop_plan(&loop, 3, (const tensor *[]){work->b, is_gather ? work->out : work->a, &indexed});
  loop_run(is_gather ? threads : (tensor_threads){0}, &loop, index_row, &job);
  if (job.bad_index == 0) return true;
  return error_set(error,
                   "index %" PRId64 " is out of range for an axis of %" PRId64 " (tensors count from 0)",
                   (int64_t)job.bad_index, job.extent);
}

bool tensor_run(tensor_threads threads, const tensor_work *work, error_info *error) {
  int64_t length = routine_extent(work->a, 1);
  switch (work->routine) {
  case ROUTINE_SOFTMAX:
  case ROUTINE_LOG_SOFTMAX:
  case ROUTINE_CUMSUM:
    loop_share(threads, work->a->numel / length, LOOP_GRAIN / length + 1, scan_rows, (void *)work);
    return true;
  case ROUTINE_NONZERO: nonzero(work->out, work->a); return true;
  case ROUTINE_GATHER:
  case ROUTINE_SCATTER_ADD: return follow_indices(threads, work, error);
  case ROUTINE_MATMUL: return routine_matmul(threads, work) || error_set(error, "not enough memory");
  default: return routine_order(threads, work) || error_set(error, "not enough memory");
  }
}
