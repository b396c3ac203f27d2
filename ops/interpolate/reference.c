/* What three_interpolate and its gradients compute, written plainly for one cloud. Both add to their outputs.
 * three_nn is knn's reference with k = 3 and index 0 for a missing neighbour. */
#include <kiln/op.h>

void interpolate(const kiln_scalar *features KILN_LEN(channels * m), const int64_t *indices KILN_LEN(n * 3),
                 const kiln_scalar *weights KILN_LEN(n * 3), kiln_scalar *out KILN_LEN(channels * n),
                 int64_t channels, int64_t m, int64_t n) {
  for (int64_t c = 0; c < channels; c++)
    for (int64_t tap = 0; tap < n * 3; tap++)
      out[c * n + tap / 3] += weights[tap] * features[c * m + indices[tap]];
}

void interpolate_grads(const kiln_scalar *features KILN_LEN(channels * m),
                       const int64_t *indices KILN_LEN(n * 3), const kiln_scalar *weights KILN_LEN(n * 3),
                       const kiln_scalar *grad KILN_LEN(channels * n),
                       kiln_scalar *grad_features KILN_LEN(channels * m),
                       kiln_scalar *grad_weights KILN_LEN(n * 3), int64_t channels, int64_t m, int64_t n) {
  for (int64_t c = 0; c < channels; c++)
    for (int64_t tap = 0; tap < n * 3; tap++) {
      grad_features[c * m + indices[tap]] += weights[tap] * grad[c * n + tap / 3];
      grad_weights[tap] += grad[c * n + tap / 3] * features[c * m + indices[tap]];
    }
}
