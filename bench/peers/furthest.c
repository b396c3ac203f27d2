/* Furthest-point sampling as a loop that the compiler vectorises: planar coordinates, and an integer maximum
 * over the bits of the distances, which are never negative. `scratch` holds 4n floats. */
#include <stdint.h>
#include <string.h>

void furthest(const float *xyz, int n, int m, float *scratch, int64_t *picks) {
  float *gaps = scratch, *xs = gaps + n, *ys = xs + n, *zs = ys + n;
  for (int i = 0; i < n; i++)
    gaps[i] = 1e30f, xs[i] = xyz[3 * i], ys[i] = xyz[3 * i + 1], zs[i] = xyz[3 * i + 2];
  for (int j = 0, at = 0; j < m; j++) {
    float x = xs[at], y = ys[at], z = zs[at];
    int best = -1, bits;
    picks[j] = at;
    for (int start = 0; start < n; start += 512) {
      int stop = start + 512 < n ? start + 512 : n, top = -1;
      for (int i = start; i < stop; i++) {
        float a = xs[i] - x, b = ys[i] - y, c = zs[i] - z, gap = a * a + b * b + c * c;
        gaps[i] = gap = gap < gaps[i] ? gap : gaps[i];
        memcpy(&bits, &gap, sizeof bits);
        top = bits > top ? bits : top;
      }
      if (top > best) best = top, at = start;
    }
    for (memcpy(&bits, gaps + at, sizeof bits); bits != best; memcpy(&bits, gaps + at, sizeof bits)) at++;
  }
}
