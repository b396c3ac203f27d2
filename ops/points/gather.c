/* Gathering on the CPU, and its gradient. A thread owns whole channels, so sums keep one order. The gradient
 * takes four channels at a time, so that a repeated index waits less for its last sum. The caller has checked
 * the indices. */
#include "../common/transpose.h"

#include <stdlib.h>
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

#if LANE_COUNT > 1
/* A band is LANE_COUNT channels of one cloud. With those innermost, one load fetches a point's whole band,
 * and LANE_COUNT such loads, transposed, are a vector of each channel's output. */
static void gather_band(const gather_job *job, int64_t row, kiln_scalar *band) {
  enum { LINE = CACHE_LINE / sizeof(kiln_scalar) };
  const int64_t count = job->count, *indices = job->indices + row / job->channels * count;
  kiln_scalar *to = job->to + row * count;
  transpose(job->from + row * job->n, job->n, band, LANE_COUNT, LANE_COUNT, job->n);
  for (int64_t next = 0; next < count; next += LANE_COUNT) {
    int64_t first = LESSER(next, count - LANE_COUNT); /* the last tile overlaps the one before */
    const kiln_scalar *points[LANE_COUNT];
    for (int i = 0; i < LANE_COUNT; i++) points[i] = band + indices[first + i] * LANE_COUNT;
    lanes_transpose(points, to + first, count);
  }
}

static void gather_bands(int64_t begin, int64_t end, void *user) {
  const gather_job *job = user;
  const int64_t channels = job->channels, bands = (channels + LANE_COUNT - 1) / LANE_COUNT;
  void *memory = malloc(CACHE_LINE + (size_t)job->n * sizeof(lanes));
  if (!memory) kiln_fail("not enough memory for %lld points", (long long)job->n);
  for (int64_t item = begin; memory && item < end; item++) {
    int64_t channel = item % bands * LANE_COUNT, row = item / bands * channels + channel;
    if (channel + LANE_COUNT <= channels)
      gather_band(job, row, on_cache_line(memory));
    else
      gather_rows(row, row + channels - channel, user);
  }
  free(memory);
}
#endif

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
#if LANE_COUNT > 1
  if (channels >= LANE_COUNT && count >= n && count >= LANE_COUNT)
    return kiln_parallel_for(batch * ((channels + LANE_COUNT - 1) / LANE_COUNT), 1 + 8192 / count,
                             gather_bands, &job);
#endif
  return kiln_parallel_for(batch * channels, 1 + 32768 / (count + 1), gather_rows, &job);
}

kiln_status gather_grad(const kiln_scalar *grad KILN_LEN(batch * channels * count),
                        const int64_t *indices KILN_LEN(batch * count),
                        kiln_scalar *grad_features KILN_LEN(batch * channels * n), int64_t batch,
                        int64_t channels, int64_t n, int64_t count) {
  gather_job job = {grad, indices, grad_features, channels, n, count};
  return kiln_parallel_for(batch * channels, 4 + 32768 / (count + n + 1), scatter_rows, &job);
}
