/* A fully connected layer: y = x weights + bias, with weights as [inputs, outputs]. */
#include <stdlib.h>

#include "product.h"

enum { GRAIN_PRODUCTS = 1 << 18 }; /* fewer multiplications than this are not worth another thread */

/* Runs a product whose left matrix has these strides. */
static kiln_status multiply(product p, int64_t row_stride, int64_t column_stride) {
  int64_t *offsets = malloc((size_t)(p.height + p.depth + 1) * sizeof *offsets);
  if (!offsets) return kiln_fail("linear: not enough memory");
  for (int64_t i = 0; i < p.height; i++) offsets[i] = i * row_stride;
  for (int64_t k = 0; k < p.depth; k++) offsets[p.height + k] = k * column_stride;
  p.rows = offsets;
  p.columns = offsets + p.height;
  int64_t grain = GRAIN_PRODUCTS / (TILE_HEIGHT * p.depth * p.width + 1) + 1;
  kiln_status status = kiln_parallel_for(product_bands(&p), grain, product_run, &p);
  free(offsets);
  return status;
}

kiln_status linear_forward(const float *x KILN_LEN(n * inputs),
                           const float *weights KILN_LEN(inputs * outputs),
                           const float *bias KILN_LEN(outputs), float *y KILN_LEN(n * outputs), int64_t n,
                           int64_t inputs, int64_t outputs) {
  product p = {.a = x, .b = weights, .start = bias, .height = n, .depth = inputs, .width = outputs};
  p.c = y;
  return multiply(p, inputs, 1);
}

kiln_status linear_backward_input(const float *dy KILN_LEN(n * outputs),
                                  const float *transposed_weights KILN_LEN(outputs * inputs),
                                  float *dx KILN_LEN(n * inputs), int64_t n, int64_t inputs,
                                  int64_t outputs) {
  product p = {.a = dy, .b = transposed_weights, .height = n, .depth = outputs, .width = inputs};
  p.c = dx;
  return multiply(p, outputs, 1);
}

kiln_status linear_backward_weights(const float *x KILN_LEN(n * inputs),
                                    const float *dy KILN_LEN(n * outputs),
                                    float *dweights KILN_LEN(inputs * outputs),
                                    float *dbias KILN_LEN(outputs), int64_t n, int64_t inputs,
                                    int64_t outputs) {
  for (int64_t j = 0; j < outputs; j++) dbias[j] = 0;
  add_rows(dy, dbias, n, outputs);
  product p = {.a = x, .b = dy, .height = inputs, .depth = n, .width = outputs};
  p.c = dweights;
  return multiply(p, 1, inputs);
}
