// The matrix of overlaps between two lists of rotated boxes, on the device.
#ifndef OPS_COMMON_ROTATED_PAIRS_CUH
#define OPS_COMMON_ROTATED_PAIRS_CUH

#include "rotated.h"

constexpr int PAIRS_TILE = 32;

// Blocks of 256 threads take tiles of the matrix in turn. A tile's boxes are prepared once, in shared memory;
// a warp then shares a row, so that it reads without bank conflicts and writes one stretch of `out`.
__device__ inline void rotated_pairs(const kiln_scalar *a, int64_t n, const kiln_scalar *b, int64_t m,
                                     int format, int as_iou, kiln_scalar *out) {
  constexpr int STRIDE = 2 * PAIRS_TILE;
  __shared__ double boxes[BOX_FIELDS * STRIDE]; // the tile's rows, then its columns
  int64_t across = (m + PAIRS_TILE - 1) / PAIRS_TILE, down = (n + PAIRS_TILE - 1) / PAIRS_TILE;
  int own = threadIdx.x, column = own % PAIRS_TILE;
  for (int64_t tile = blockIdx.x; tile < across * down; tile += gridDim.x) {
    int64_t top = tile / across * PAIRS_TILE, left = tile % across * PAIRS_TILE;
    bool reads_row = own < PAIRS_TILE;
    int64_t index = (reads_row ? top : left) + column;
    if (own < STRIDE && index < (reads_row ? n : m)) {
      rotated_read((reads_row ? a : b) + index * rotated_columns(format), format, boxes + own, STRIDE);
      rotated_finish(boxes + own, STRIDE);
    }
    __syncthreads();
    for (int row = own / PAIRS_TILE; row < PAIRS_TILE; row += blockDim.x / PAIRS_TILE) {
      if (top + row >= n || left + column >= m) break;
      double box[BOX_FIELDS];
      rotated_spread(boxes + row, STRIDE, box);
      out[(top + row) * m + left + column] =
          rotated_overlap(box, boxes + PAIRS_TILE + column, STRIDE, as_iou);
    }
    __syncthreads();
  }
}

#endif
