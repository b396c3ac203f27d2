/* The maximum of each 2 by 2 square. The images are one tall stack of `rows` pairs of rows, each 2 * width
 * pixels long. `corners` notes which of the four won, the first on a tie. */
#include <kiln/op.h>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

enum { GRAIN_ROWS = 64 };

typedef struct pool_job {
  const float *from;
  float *to;
  int32_t *corners;
  int64_t width, channels;
} pool_job;

static void pool_pixel(const float *upper, const float *lower, float *y, int32_t *corners, int64_t channels) {
  const float *candidates[4] = {upper, upper + channels, lower, lower + channels};
  int64_t c = 0;
#if defined(__AVX2__)
  for (; c + 8 <= channels; c += 8) {
    __m256 best = _mm256_loadu_ps(upper + c);
    __m256i winner = _mm256_setzero_si256();
    for (int corner = 1; corner < 4; corner++) {
      __m256 value = _mm256_loadu_ps(candidates[corner] + c);
      __m256i wins = _mm256_castps_si256(_mm256_cmp_ps(value, best, _CMP_GT_OQ));
      winner = _mm256_blendv_epi8(winner, _mm256_set1_epi32(corner), wins);
      best = _mm256_max_ps(value, best);
    }
    _mm256_storeu_ps(y + c, best);
    _mm256_storeu_si256((__m256i *)(corners + c), winner);
  }
#endif
  for (; c < channels; c++) {
    int32_t winner = 0;
    for (int corner = 1; corner < 4; corner++)
      if (candidates[corner][c] > candidates[winner][c]) winner = corner;
    y[c] = candidates[winner][c];
    corners[c] = winner;
  }
}

static void pool_rows(int64_t begin, int64_t end, void *user) {
  pool_job job = *(const pool_job *)user;
  int64_t line = job.width * job.channels;
  for (int64_t row = begin; row < end; row++)
    for (int64_t at = 0; at < line; at += job.channels) {
      const float *upper = job.from + 4 * row * line + 2 * at;
      pool_pixel(upper, upper + 2 * line, job.to + row * line + at, job.corners + row * line + at,
                 job.channels);
    }
}

kiln_status pool_forward(const float *x KILN_LEN(4 * rows * width * channels),
                         float *y KILN_LEN(rows * width * channels),
                         int32_t *corners KILN_LEN(rows * width * channels), int64_t rows, int64_t width,
                         int64_t channels) {
  pool_job job = {x, y, corners, width, channels};
  return kiln_parallel_for(rows, GRAIN_ROWS, pool_rows, &job);
}

static void unpool_corner(const float *restrict dy, const int32_t *restrict corners, float *restrict dx,
                          int32_t corner, int64_t channels) {
  for (int64_t c = 0; c < channels; c++) {
    float gradient = dy[c];
    dx[c] = corners[c] == corner ? gradient : 0;
  }
}

static void unpool_rows(int64_t begin, int64_t end, void *user) {
  pool_job job = *(const pool_job *)user;
  int64_t line = job.width * job.channels;
  for (int64_t row = begin; row < end; row++)
    for (int64_t at = 0; at < line; at += job.channels)
      for (int32_t corner = 0; corner < 4; corner++) {
        float *dx = job.to + (2 * row + corner / 2) * 2 * line + 2 * at + corner % 2 * job.channels;
        unpool_corner(job.from + row * line + at, job.corners + row * line + at, dx, corner, job.channels);
      }
}

kiln_status pool_backward(const float *dy KILN_LEN(rows * width * channels),
                          const int32_t *corners KILN_LEN(rows * width * channels),
                          float *dx KILN_LEN(4 * rows * width * channels), int64_t rows, int64_t width,
                          int64_t channels) {
  pool_job job = {dy, dx, (int32_t *)corners, width, channels};
  return kiln_parallel_for(rows, GRAIN_ROWS, unpool_rows, &job);
}
