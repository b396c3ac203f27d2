/* What the sampling, ball and gathering ops compute, written plainly for one cloud. */
#include <kiln/op.h>

#include <math.h>

static kiln_scalar squared_distance(const kiln_scalar *a, const kiln_scalar *b) {
  kiln_scalar x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
  return x * x + y * y + z * z;
}

void furthest_points(const kiln_scalar *xyz KILN_LEN(n * 3), kiln_scalar *gaps KILN_LEN(n),
                     int64_t *picks KILN_LEN(m), int64_t n, int64_t m) {
  for (int64_t i = 0; i < n; i++) gaps[i] = squared_distance(xyz + i * 3, xyz + i * 3) == 0 ? INFINITY : -1;
  for (int64_t j = 0; j < m; j++) {
    picks[j] = 0;
    for (int64_t i = 0; i < n; i++)
      if (gaps[i] > gaps[picks[j]]) picks[j] = i;
    for (int64_t i = 0; i < n; i++) {
      kiln_scalar distance = squared_distance(xyz + i * 3, xyz + picks[j] * 3);
      if (distance < gaps[i]) gaps[i] = distance;
    }
  }
}

void furthest_rows(const kiln_scalar *distances KILN_LEN(n * n), kiln_scalar *gaps KILN_LEN(n),
                   int64_t *picks KILN_LEN(m), int64_t n, int64_t m) {
  for (int64_t i = 0; i < n; i++) gaps[i] = INFINITY;
  for (int64_t j = 0; j < m; j++) {
    picks[j] = 0;
    for (int64_t i = 0; i < n; i++)
      if (gaps[i] > gaps[picks[j]]) picks[j] = i;
    for (int64_t i = 0; i < n; i++)
      if (distances[picks[j] * n + i] < gaps[i]) gaps[i] = distances[picks[j] * n + i];
  }
}

void ball_points(const kiln_scalar *xyz KILN_LEN(n * 3), const kiln_scalar *centres KILN_LEN(m * 3),
                 int64_t *indices KILN_LEN(m * count), int64_t n, int64_t m, int64_t count, double radius) {
  kiln_scalar limit = (kiln_scalar)radius * (kiln_scalar)radius;
  for (int64_t centre = 0; centre < m; centre++, indices += count) {
    int64_t found = 0;
    for (int64_t i = 0; i < n && found < count; i++) {
      kiln_scalar distance = squared_distance(xyz + i * 3, centres + centre * 3);
      if (distance == 0 || distance < limit) indices[found++] = i;
    }
    for (int64_t j = found; j < count; j++) indices[j] = found ? indices[0] : 0;
  }
}

void gather(const kiln_scalar *features KILN_LEN(channels * n), const int64_t *indices KILN_LEN(count),
            kiln_scalar *out KILN_LEN(channels * count), int64_t channels, int64_t n, int64_t count) {
  for (int64_t c = 0; c < channels; c++)
    for (int64_t i = 0; i < count; i++) out[c * count + i] = features[c * n + indices[i]];
}

/* Adds to grad_features. */
void gather_grad(const kiln_scalar *grad KILN_LEN(channels * count), const int64_t *indices KILN_LEN(count),
                 kiln_scalar *grad_features KILN_LEN(channels * n), int64_t channels, int64_t n,
                 int64_t count) {
  for (int64_t c = 0; c < channels; c++)
    for (int64_t i = 0; i < count; i++) grad_features[c * n + indices[i]] += grad[c * count + i];
}
