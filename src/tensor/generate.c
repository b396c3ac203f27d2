/* Tensors made from nothing: indices, and random numbers from SplitMix64, whose n-th value is a function of
 * n alone. */
#include <math.h>

#include "tensor/loop.h"

static uint64_t mix(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

tensor_random tensor_random_seed(uint64_t seed) {
  return (tensor_random){mix(seed), 0};
}

static inline uint64_t random_bits(tensor_random random, int64_t index) {
  return mix(random.key + (random.position + (uint64_t)index + 1) * 0x9e3779b97f4a7c15U);
}

/* Uniform in [0, 1), with no more bits than the target holds, so that none rounds up to 1. */
static inline double uniform(tensor_random random, int64_t index, int bits) {
  uint64_t value = random_bits(random, index);
  return (double)(int64_t)(value >> (64 - bits) << (53 - bits)) * 0x1p-53;
}

typedef struct generation {
  tensor_random random;
  char *out;
  int64_t count;
  dtype_id dtype;
  double deviation; /* 0 for a uniform distribution */
} generation;

static int significant_bits(dtype_id dtype) {
  return dtype == DTYPE_FLOAT64 ? 53 : dtype == DTYPE_FLOAT32 ? 24 : dtype == DTYPE_FLOAT16 ? 11 : 8;
}

/* The Box-Muller transform makes normal values in pairs. */
static void generate_normal(const generation *job, int64_t first, int64_t count, double *values) {
  for (int64_t i = 0; i < count; i += 2) {
    double radius = job->deviation * sqrt(-2 * log(1 - uniform(job->random, first + i, 53)));
    double angle = 2 * M_PI * uniform(job->random, first + i + 1, 53);
    values[i] = radius * cos(angle);
    values[i + 1] = radius * sin(angle);
  }
}

static void generate_chunks(int64_t begin, int64_t end, void *user) {
  const generation *job = user;
  double values[LOOP_CHUNK];
  int bits = significant_bits(job->dtype);
  for (int64_t first = begin * LOOP_CHUNK; first < end * LOOP_CHUNK; first += LOOP_CHUNK) {
    int64_t count = job->count - first < LOOP_CHUNK ? job->count - first : LOOP_CHUNK;
    if (job->deviation > 0)
      generate_normal(job, first, count, values);
    else
      for (int64_t i = 0; i < count; i++) values[i] = uniform(job->random, first + i, bits);
    dtype_convert(job->out + first * dtype_table[job->dtype].size, job->dtype, values, DTYPE_FLOAT64, count);
  }
}

void tensor_fill_random(tensor_threads threads, const tensor *out, tensor_random *random, bool normal) {
  bool complex = dtype_kind_of(out->dtype) == KIND_COMPLEX;
  generation job = {*random, out->view.data, complex ? 2 * out->numel : out->numel, dtype_part(out->dtype),
                    0};
  if (normal) job.deviation = complex ? M_SQRT1_2 : 1;
  random->position += (uint64_t)(job.count + job.count % 2);
  loop_share(threads, (job.count + LOOP_CHUNK - 1) / LOOP_CHUNK, 32, generate_chunks, &job);
}

void tensor_fill_indices(const tensor *out) {
  int64_t values[LOOP_CHUNK];
  for (int64_t first = 0; first < out->numel; first += LOOP_CHUNK) {
    int64_t count = out->numel - first < LOOP_CHUNK ? out->numel - first : LOOP_CHUNK;
    for (int64_t i = 0; i < count; i++) values[i] = first + i;
    char *to = (char *)out->view.data + first * dtype_table[out->dtype].size;
    dtype_convert(to, out->dtype, values, DTYPE_INT64, count);
  }
}

/* A remainder would favour small values, so a draw from the incomplete last round is made again. */
static int64_t draw_integer(tensor_random *random, int64_t low, uint64_t range) {
  for (;;) {
    uint64_t bits = random_bits(*random, 0), offset = bits % range;
    random->position++;
    if (bits - offset <= 0 - range) return (int64_t)((uint64_t)low + offset);
  }
}

void tensor_fill_integers(const tensor *out, tensor_random *random, int64_t low, int64_t high) {
  int64_t values[LOOP_CHUNK];
  for (int64_t first = 0; first < out->numel; first += LOOP_CHUNK) {
    int64_t count = loop_chunk_length(out->numel, first);
    for (int64_t i = 0; i < count; i++) values[i] = draw_integer(random, low, (uint64_t)high - (uint64_t)low);
    char *to = (char *)out->view.data + first * dtype_table[out->dtype].size;
    dtype_convert(to, out->dtype, values, DTYPE_INT64, count);
  }
}
