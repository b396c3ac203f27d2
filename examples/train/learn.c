/* What learning needs beside the layers: batches, and the step. */
#include <math.h>

#include <kiln/op.h>

/* Copies the picked images, scaled to run from -1 to 1, and their labels. */
kiln_status gather_batch(const uint8_t *images KILN_LEN(total * size), const uint8_t *labels KILN_LEN(total),
                         const int64_t *picks KILN_LEN(n), float *restrict x KILN_LEN(n * size),
                         uint8_t *targets KILN_LEN(n), int64_t total, int64_t n, int64_t size) {
  for (int64_t i = 0; i < n; i++) {
    if (picks[i] < 0 || picks[i] >= total) return kiln_fail("there is no image %lld", (long long)picks[i]);
    const uint8_t *image = images + picks[i] * size;
    for (int64_t j = 0; j < size; j++) x[i * size + j] = (float)image[j] * (2.0f / 255) - 1;
    targets[i] = labels[picks[i]];
  }
  return KILN_OK;
}

/* One step of gradient descent with momentum. */
void descend(float *weights KILN_LEN(n), float *velocity KILN_LEN(n), const float *gradient KILN_LEN(n),
             int64_t n, const float *rate KILN_LEN(1), float momentum) {
  float step = *rate;
  for (int64_t i = 0; i < n; i++) {
    float speed = momentum * velocity[i] + gradient[i];
    velocity[i] = fabsf(speed) < 1e-30f ? 0 : speed; /* a dead unit's would decay into slow subnormals */
    weights[i] -= step * speed;
  }
}
