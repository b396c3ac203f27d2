/* Copies a block of a matrix with its rows and columns exchanged. Source and target do not overlap. */
#ifndef OPS_COMMON_TRANSPOSE_H
#define OPS_COMMON_TRANSPOSE_H

#include "lanes.h"

#ifdef __AVX2__
/* Half-width loads do one of the three rounds of shuffles. */
LANES_INLINE void transpose_8x8(const float *from, int64_t from_stride, float *to, int64_t to_stride) {
  for (int half = 0; half < 8; half += 4) {
    __m256 rows[4];
    for (int i = 0; i < 4; i++) {
      __m256 low = _mm256_castps128_ps256(_mm_loadu_ps(from + i * from_stride + half));
      rows[i] = _mm256_insertf128_ps(low, _mm_loadu_ps(from + (i + 4) * from_stride + half), 1);
    }
    __m256 a = _mm256_unpacklo_ps(rows[0], rows[1]), b = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 c = _mm256_unpackhi_ps(rows[0], rows[1]), d = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(to + half * to_stride, _mm256_shuffle_ps(a, b, 0x44));
    _mm256_storeu_ps(to + (half + 1) * to_stride, _mm256_shuffle_ps(a, b, 0xee));
    _mm256_storeu_ps(to + (half + 2) * to_stride, _mm256_shuffle_ps(c, d, 0x44));
    _mm256_storeu_ps(to + (half + 3) * to_stride, _mm256_shuffle_ps(c, d, 0xee));
  }
}
#endif

/* to[column][row] = from[row][column], for elements of four bytes. */
static inline void transpose_words(const void *source, int64_t from_stride, void *target, int64_t to_stride,
                                   int64_t rows, int64_t columns) {
#ifdef __AVX2__
  if (rows >= 8 && columns >= 8) { /* the last tile of each axis overlaps the one before */
    for (int64_t next_column = 0; next_column < columns; next_column += 8) {
      for (int64_t next_row = 0; next_row < rows; next_row += 8) {
        int64_t row = LESSER(next_row, rows - 8), column = LESSER(next_column, columns - 8);
        transpose_8x8((const float *)source + row * from_stride + column, from_stride,
                      (float *)target + column * to_stride + row, to_stride);
      }
    }
    return;
  }
#endif
  const int32_t *from = source;
  int32_t *to = target;
  for (int64_t column = 0; column < columns; column++)
    for (int64_t row = 0; row < rows; row++) to[column * to_stride + row] = from[row * from_stride + column];
}

static inline void transpose(const kiln_scalar *from, int64_t from_stride, kiln_scalar *to, int64_t to_stride,
                             int64_t rows, int64_t columns) {
#ifdef KILN_SCALAR_IS_FLOAT32
  transpose_words(from, from_stride, to, to_stride, rows, columns);
#else
  for (int64_t column = 0; column < columns; column++)
    for (int64_t row = 0; row < rows; row++) to[column * to_stride + row] = from[row * from_stride + column];
#endif
}

#endif
