// Suppression and IoU of upright boxes on the device.
#include "../common/suppress.cuh"
#include "iou.h"

struct UprightRule {
  struct Box {
    kiln_scalar fields[UPRIGHT_FIELDS];
    uint32_t label[2]; // in halves, so that the struct has no padding
  };
  static constexpr int UNROLL = WARP;
  kiln_scalar offset, threshold;

  // Most pairs are apart, and never reach the division.
  __device__ bool strikes(const Box &better, const Box &worse) const {
    const kiln_scalar *a = better.fields, *b = worse.fields;
    if (a[X1] > b[X2] + offset | b[X1] > a[X2] + offset | a[Y1] > b[Y2] + offset | b[Y1] > a[Y2] + offset)
      return false;
    if (better.label[0] != worse.label[0] || better.label[1] != worse.label[1]) return false;
    return upright_iou(a, b, 1, offset) > threshold;
  }

  // Every IoU of a box whose area is not finite is 0 or NaN.
  __device__ Bounds bounds(const Box &box) const {
    const kiln_scalar *at = box.fields;
    uint32_t folded = box.label[0] ^ box.label[1];
    if (!isfinite(at[AREA])) return Bounds::nowhere();
    return Bounds::around(at[X1], at[Y1], at[X2] + offset, at[Y2] + offset, folded ^ folded >> 16);
  }
};

constexpr int BOX_WORDS = sizeof(UprightRule::Box) / sizeof(unsigned);

// `label_count` is n, or 0 for boxes of one class.
__global__ void nms_prepare(const kiln_scalar *__restrict__ boxes KILN_LEN(n * 4),
                            const int64_t *__restrict__ labels KILN_LEN(label_count), int label_count,
                            int offset, const int *__restrict__ order KILN_LEN(n), int n,
                            unsigned *__restrict__ ranked KILN_LEN(n * BOX_WORDS),
                            unsigned *__restrict__ bounds KILN_LEN(n * 6),
                            bool *__restrict__ struck KILN_LEN(n)) {
  auto read = [=](int index) {
    uint64_t label = label_count == n ? labels[index] : 0;
    UprightRule::Box box = {{}, {(uint32_t)label, (uint32_t)(label >> 32)}};
    upright_read(boxes + (int64_t)index * 4, offset, box.fields, 1);
    return box;
  };
  suppress_prepare(UprightRule{(kiln_scalar)offset}, read, order, n, ranked, bounds, struck);
}

__global__ void nms_mark(const unsigned *__restrict__ ranked KILN_LEN(n * BOX_WORDS), int n, int first,
                         const bool *__restrict__ struck KILN_LEN(n),
                         unsigned *__restrict__ marks KILN_LEN(WARP * STRIPE), double threshold, int offset) {
  suppress_mark(UprightRule{(kiln_scalar)offset, upright_threshold(threshold)}, ranked, n, first, struck,
                marks);
}

__global__ void nms_strike(const unsigned *__restrict__ ranked KILN_LEN(n * BOX_WORDS), int n, int first,
                           bool *struck KILN_LEN(n), const unsigned *__restrict__ tree KILN_LEN(n * 6),
                           const int *__restrict__ ranks KILN_LEN(n), double threshold, int offset) {
  UprightRule rule{(kiln_scalar)offset, upright_threshold(threshold)};
  suppress_strike(rule, ranked, n, first, struck, tree, ranks);
}

// A block is a warp wide and at least 4 high. A thread keeps one box of `b` in registers and goes down a
// column, so a warp writes one stretch of `iou`.
__global__ void box_iou_cuda(const kiln_scalar *__restrict__ a KILN_LEN(n * 4), int64_t n,
                             const kiln_scalar *__restrict__ b KILN_LEN(m * 4), int64_t m,
                             kiln_scalar *__restrict__ iou KILN_LEN(n * m)) {
  __shared__ kiln_scalar corners[4][WARP + WARP / sizeof(kiln_scalar)]; // padded, against bank conflicts
  int64_t column = global_thread(), first = (int64_t)blockIdx.x * WARP * 4;
  int own = threadIdx.y * WARP + threadIdx.x;
  if (own < WARP * 4 && first + own < m * 4) corners[own % 4][own / 4] = b[first + own];
  __syncthreads();
  if (column >= m) return;
  kiln_scalar column_row[4], row_box[UPRIGHT_FIELDS], column_box[UPRIGHT_FIELDS];
  for (int field = 0; field < 4; field++) column_row[field] = corners[field][threadIdx.x];
  upright_read(column_row, 0, column_box, 1);
  for (int64_t row = blockIdx.y * blockDim.y + threadIdx.y; row < n; row += gridDim.y * blockDim.y) {
    upright_read(a + row * 4, 0, row_box, 1);
    iou[row * m + column] = upright_iou(row_box, column_box, 1, 0);
  }
}
