// Suppression and IoU of upright boxes on the device.
#include "../common/suppress.cuh"
#include "iou.h"

struct UprightRule {
  struct Box {
    kiln_scalar fields[UPRIGHT_FIELDS];
    int64_t label;
  };
  const kiln_scalar *boxes;
  const int64_t *labels;
  kiln_scalar offset, threshold;

  __device__ Box load(int index) const {
    Box box;
    upright_read(boxes + (int64_t)index * 4, offset, box.fields, 1);
    box.label = labels ? labels[index] : 0;
    return box;
  }

  // Most pairs are apart, and never reach the division.
  __device__ bool strikes(const Box &better, const Box &worse) const {
    const kiln_scalar *a = better.fields, *b = worse.fields;
    if (better.label != worse.label || a[X1] > b[X2] + offset || b[X1] > a[X2] + offset) return false;
    return upright_iou(a, b, 1, offset) > threshold;
  }
};

// `label_count` is n, or 0 for boxes of one class.
__global__ void nms_mark(const int *__restrict__ order KILN_LEN(n), int n, int first_word,
                         const uint64_t *__restrict__ struck KILN_LEN((n + 63) / 64),
                         uint64_t *__restrict__ marks KILN_LEN(n),
                         const kiln_scalar *__restrict__ boxes KILN_LEN(n * 4),
                         const int64_t *__restrict__ labels KILN_LEN(label_count), int label_count,
                         double threshold, int offset) {
  UprightRule rule{boxes, label_count == n ? labels : nullptr, (kiln_scalar)offset,
                   upright_threshold(threshold)};
  suppress_mark(rule, order, n, first_word, struck, marks);
}

// A thread keeps one box of `b` in registers and goes down a column, so a warp writes one stretch of `iou`.
__global__ void box_iou_cuda(const kiln_scalar *__restrict__ a KILN_LEN(n * 4), int64_t n,
                             const kiln_scalar *__restrict__ b KILN_LEN(m * 4), int64_t m,
                             kiln_scalar *__restrict__ iou KILN_LEN(n * m)) {
  int64_t column = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= m) return;
  kiln_scalar row_box[UPRIGHT_FIELDS], column_box[UPRIGHT_FIELDS];
  upright_read(b + column * 4, 0, column_box, 1);
  for (int64_t row = blockIdx.y * blockDim.y + threadIdx.y; row < n; row += gridDim.y * blockDim.y) {
    upright_read(a + row * 4, 0, row_box, 1);
    iou[row * m + column] = upright_iou(row_box, column_box, 1, 0);
  }
}
