/* Gathering on the CPU, and its gradient. A thread owns whole channels, so sums keep one order. The gradient
 * takes four channels at a time, so that a repeated index waits less for its last sum. The caller has checked
 * the indices. */
#include <kiln/op.h>

#include <string.h>

typedef struct gather_job {
  const kiln_scalar *from;
  const int64_t *indices;
  kiln_scalar *to;
  int64_t channels, n, count;
} gather_job;

static void gather_rows(int64_t begin, int64_t end, void *user) {
  const gather_job *job = user;
  const int64_t n = job->n, count = job->count;
  for (int64_t row = begin; row < end; row++) {
    const int64_t *indices = job->indices + row / job->channels * count;
    const kiln_scalar *from = job->from + row * n;
    kiln_scalar *to = job->to + row * count;
    for (int64_t i = 0; i < count; i++) to[i] = from[indices[i]];
  }
}

static void scatter_rows(int64_t begin, int64_t end, void *user) {
  const gather_job *job = user;
  const int64_t n = job->n, count = job->count;
  for (int64_t row = begin, rows; row < end; row += rows) {
    const int64_t *indices = job->indices + row / job->channels * count;
    const kiln_scalar *from = job->from + row * count;
    kiln_scalar *to = job->to + row * n;
    rows = row + 4 <= end && row % job->channels + 4 <= job->channels ? 4 : 1;
    memset(to, 0, (size_t)(rows * n) * sizeof *to);
    for (int64_t i = 0; rows == 1 && i < count; i++) to[indices[i]] += from[i];
    for (int64_t i = 0; rows == 4 && i < count; i++) {
      kiln_scalar *cell = to + indices[i];
      cell[0] += from[i];
      cell[n] += from[count + i];
      cell[2 * n] += from[2 * count + i];
      cell[3 * n] += from[3 * count + i];
    }
  }
}

kiln_status gather(const kiln_scalar *features KILN_LEN(batch * channels * n),
                   const int64_t *indices KILN_LEN(batch * count),
                   kiln_scalar *out KILN_LEN(batch * channels * count), int64_t batch, int64_t channels,
                   int64_t n, int64_t count) {
  gather_job job = {features, indices, out, channels, n, count};
  return kiln_parallel_for(batch * channels, 1 + 32768 / (count + 1), gather_rows, &job);
}

kiln_status gather_grad(const kiln_scalar *grad KILN_LEN(batch * channels * count),
                        const int64_t *indices KILN_LEN(batch * count),
                        kiln_scalar *grad_features KILN_LEN(batch * channels * n), int64_t batch,
                        int64_t channels, int64_t n, int64_t count) {
  gather_job job = {grad, indices, grad_features, channels, n, count};
  return kiln_parallel_for(batch * channels, 4 + 32768 / (count + n + 1), scatter_rows, &job);
}
