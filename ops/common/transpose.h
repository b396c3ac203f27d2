/* Copies a block of a matrix with its rows and columns exchanged. Source and target do not overlap. */
#ifndef OPS_COMMON_TRANSPOSE_H
#define OPS_COMMON_TRANSPOSE_H

#include "lanes.h"

/* to[column][row] = from[row][column], for elements of four bytes. */
static inline void transpose_words(const void *source, int64_t from_stride, void *target, int64_t to_stride,
                                   int64_t rows, int64_t columns) {
#if LANE_COUNT > 1
  if (rows >= TILE_SIDE && columns >= TILE_SIDE) { /* the last tile of each axis overlaps the one before */
    for (int64_t next_column = 0; next_column < columns; next_column += TILE_SIDE) {
      for (int64_t next_row = 0; next_row < rows; next_row += TILE_SIDE) {
        int64_t row = LESSER(next_row, rows - TILE_SIDE), column = LESSER(next_column, columns - TILE_SIDE);
        const float *tile[TILE_SIDE];
        for (int i = 0; i < TILE_SIDE; i++)
          tile[i] = (const float *)source + (row + i) * from_stride + column;
        transpose_floats(tile, (float *)target + column * to_stride + row, to_stride);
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
