// Overlaps and suppression of boxes seen from above, on the device.
#include "../common/rotated_pairs.cuh"
#include "../common/suppress.cuh"

__global__ void bev_pairs_cuda(const kiln_scalar *__restrict__ a KILN_LEN(n * columns), int64_t n,
                               const kiln_scalar *__restrict__ b KILN_LEN(m * columns), int64_t m,
                               int columns, bool as_iou, kiln_scalar *__restrict__ out KILN_LEN(n * m)) {
  rotated_pairs(a, n, b, m, columns == 7 ? ROWS_3D : ROWS_CORNERS, as_iou, out);
}

struct RotatedRule {
  struct Box {
    double fields[BOX_FIELDS];
  };
  const kiln_scalar *boxes;
  int format;
  double threshold;

  __device__ Box load(int index) const {
    Box box;
    rotated_read(boxes + (int64_t)index * rotated_columns(format), format, box.fields, 1);
    rotated_finish(box.fields, 1);
    return box;
  }

  __device__ bool strikes(const Box &better, const Box &worse) const {
    return (kiln_scalar)rotated_overlap(better.fields, worse.fields, 1, 1) > threshold;
  }
};

__global__ void bev_mark(const int *__restrict__ order KILN_LEN(n), int n, int first_word,
                         const uint64_t *__restrict__ struck KILN_LEN((n + 63) / 64),
                         uint64_t *__restrict__ marks KILN_LEN(n),
                         const kiln_scalar *__restrict__ boxes KILN_LEN(n * columns), int columns,
                         bool upright, double threshold) {
  int format = (columns == 7 ? ROWS_3D : ROWS_CORNERS) | (upright ? ROWS_UPRIGHT : 0);
  suppress_mark(RotatedRule{boxes, format, threshold}, order, n, first_word, struck, marks);
}
