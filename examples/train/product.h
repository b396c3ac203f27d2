/* The one matrix product under every layer: c = start + a b.
 *
 * The left matrix is never laid out. Its element (i, k) is a[rows[i] + columns[k]], which describes a plain
 * matrix, a transposed one, and all the patches of an image alike, so a convolution needs no im2col copy. */
#ifndef TRAIN_PRODUCT_H
#define TRAIN_PRODUCT_H

#include <kiln/op.h>

#if defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#endif

typedef struct product {
  const float *a;
  const int64_t *rows, *columns;
  const float *b; /* [depth, width] */
  float *c;       /* [height, width] */
  int64_t height, depth, width;
  const float *start; /* rows `start_stride` apart: 0 repeats one row, as a bias wants; null means zeros */
  int64_t start_stride;
} product;

/* Twelve sums of eight floats, two vectors of b and one of a fill AVX2's sixteen registers. */
enum { TILE_HEIGHT = 6, TILE_WIDTH = 16 };

static inline int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

#if defined(__AVX2__) && defined(__FMA__)

#define UNROLLED _Pragma("GCC unroll 6")

/* `whole` is a constant at each call, so that full tiles pay nothing for the masks. */
static inline __attribute__((always_inline)) void product_vector_tile(const product *p, int64_t top,
                                                                      int64_t left, int whole) {
  __m256i limit = _mm256_set1_epi32((int)smaller(p->width - left, TILE_WIDTH));
  __m256i low_mask = _mm256_cmpgt_epi32(limit, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  __m256i high_mask = _mm256_cmpgt_epi32(limit, _mm256_setr_epi32(8, 9, 10, 11, 12, 13, 14, 15));
  const float *a[TILE_HEIGHT];
  __m256 low[TILE_HEIGHT], high[TILE_HEIGHT];
  UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) {
    int64_t row = smaller(top + i, p->height - 1); /* a tile past the bottom repeats the last row */
    a[i] = p->a + p->rows[row];
    low[i] = high[i] = _mm256_setzero_ps();
    if (!p->start) continue;
    low[i] = _mm256_maskload_ps(p->start + row * p->start_stride + left, low_mask);
    high[i] = _mm256_maskload_ps(p->start + row * p->start_stride + left + 8, high_mask);
  }
  const float *b = p->b + left;
  for (int64_t k = 0; k < p->depth; k++, b += p->width) {
    __m256 b_low = whole ? _mm256_loadu_ps(b) : _mm256_maskload_ps(b, low_mask);
    __m256 b_high = whole ? _mm256_loadu_ps(b + 8) : _mm256_maskload_ps(b + 8, high_mask);
    UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) {
      __m256 factor = _mm256_set1_ps(a[i][p->columns[k]]);
      low[i] = _mm256_fmadd_ps(factor, b_low, low[i]);
      high[i] = _mm256_fmadd_ps(factor, b_high, high[i]);
    }
  }
  UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) {
    float *c = p->c + smaller(top + i, p->height - 1) * p->width + left;
    whole ? _mm256_storeu_ps(c, low[i]) : _mm256_maskstore_ps(c, low_mask, low[i]);
    whole ? _mm256_storeu_ps(c + 8, high[i]) : _mm256_maskstore_ps(c + 8, high_mask, high[i]);
  }
}

static inline void product_tile(const product *p, int64_t top, int64_t left) {
  if (left + TILE_WIDTH <= p->width)
    product_vector_tile(p, top, left, 1);
  else
    product_vector_tile(p, top, left, 0);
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
