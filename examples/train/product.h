/* The one matrix product under a convolution and its gradients: c = start + a b.
 *
 * The left matrix is never laid out. Its element (i, k) is a[rows[i] + columns[k]], which describes a plain
 * matrix, a transposed one, and all the patches of an image alike, so a convolution needs no im2col copy. */
#ifndef TRAIN_PRODUCT_H
#define TRAIN_PRODUCT_H

#include <kiln/op.h>

#include "vector.h"

typedef struct product {
  const float *a;
  const int64_t *rows, *columns;
  const float *b; /* [depth, width] */
  float *c;       /* [height, width] */
  int64_t height, depth, width;
  const float *start; /* rows `start_stride` apart: 0 repeats one row, as a bias wants; null means zeros */
  int64_t start_stride;
} product;

/* A tile is two vectors wide. Twelve sums, two vectors of b and one of a fill AVX2's sixteen registers. With
 * AVX-512 the limit is the general registers, one for each row. */
#if VECTOR_LANES == 16
enum { TILE_HEIGHT = 8, TILE_WIDTH = 32 };
#else
enum { TILE_HEIGHT = 6, TILE_WIDTH = 16 };
#endif

static inline int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

#ifdef VECTOR_LANES

#define UNROLLED _Pragma("GCC unroll 8")

/* `vectors` and `whole` are constants at each call, so that full tiles pay nothing for the masks. */
static inline __attribute__((always_inline)) void product_vector_tile(const product *p, int64_t top,
                                                                      int64_t left, int vectors, int whole) {
  int count = (int)smaller(p->width - left, TILE_WIDTH);
  const float *a[TILE_HEIGHT];
  vector sums[TILE_HEIGHT][2], line[2];
  UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) {
    int64_t row = smaller(top + i, p->height - 1); /* a tile past the bottom repeats the last row */
    a[i] = p->a + p->rows[row];
    UNROLLED for (int v = 0, at = 0; v < vectors; v++, at += VECTOR_LANES) {
      sums[i][v] = p->start ? vector_load_partial(p->start + row * p->start_stride + left + at, count - at)
                            : VECTOR(setzero)();
    }
  }
  const float *b = p->b + left;
  for (int64_t k = 0; k < p->depth; k++, b += p->width) {
    UNROLLED for (int v = 0, at = 0; v < vectors; v++, at += VECTOR_LANES) {
      line[v] = whole ? VECTOR(loadu)(b + at) : vector_load_partial(b + at, count - at);
    }
    UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) {
      vector factor = VECTOR(set1)(a[i][p->columns[k]]);
      UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = VECTOR(fmadd)(factor, line[v], sums[i][v]);
    }
  }
  UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) {
    float *c = p->c + smaller(top + i, p->height - 1) * p->width + left;
    UNROLLED for (int v = 0, at = 0; v < vectors; v++, at += VECTOR_LANES) {
      whole ? VECTOR(storeu)(c + at, sums[i][v]) : vector_store_partial(c + at, count - at, sums[i][v]);
    }
  }
}

static inline void product_tile(const product *p, int64_t top, int64_t left) {
  if (left + TILE_WIDTH <= p->width)
    product_vector_tile(p, top, left, 2, 1);
  else if (left + VECTOR_LANES < p->width)
    product_vector_tile(p, top, left, 2, 0);
  else
    product_vector_tile(p, top, left, 1, 0);
}

#else

static inline void product_tile(const product *p, int64_t top, int64_t left) {
  int64_t count = smaller(p->width - left, TILE_WIDTH);
  for (int64_t row = top; row < smaller(top + TILE_HEIGHT, p->height); row++) {
    float *c = p->c + row * p->width + left;
    for (int64_t j = 0; j < count; j++) c[j] = p->start ? p->start[row * p->start_stride + left + j] : 0;
    for (int64_t k = 0; k < p->depth; k++) {
      float factor = p->a[p->rows[row] + p->columns[k]];
      const float *b = p->b + k * p->width + left;
      for (int64_t j = 0; j < count; j++) c[j] += factor * b[j];
    }
  }
}

#endif

static inline int64_t product_bands(const product *p) {
  return (p->height + TILE_HEIGHT - 1) / TILE_HEIGHT;
}

/* Computes bands of TILE_HEIGHT rows. It has the form of a kiln_parallel_for body, with the product as
 * `user`. */
static inline void product_run(int64_t first_band, int64_t end_band, void *user) {
  const product p = *(const product *)user;
  for (int64_t band = first_band; band < end_band; band++)
    for (int64_t left = 0; left < p.width; left += TILE_WIDTH) product_tile(&p, band * TILE_HEIGHT, left);
}

/* Adds every row of a [height, width] matrix to `sums`. */
static inline void add_rows(const float *restrict matrix, float *restrict sums, int64_t height,
                            int64_t width) {
  for (int64_t row = 0; row < height; row++)
    for (int64_t j = 0; j < width; j++) sums[j] += matrix[row * width + j];
}

#endif
