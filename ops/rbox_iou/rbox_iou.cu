// IoU of rotated boxes on the device.
#include "../common/rotated_pairs.cuh"

__global__ void rbox_iou_cuda(const kiln_scalar *__restrict__ a KILN_LEN(n * 5), int64_t n,
                              const kiln_scalar *__restrict__ b KILN_LEN(m * 5), int64_t m,
                              kiln_scalar *__restrict__ iou KILN_LEN(n * m)) {
  rotated_pairs(a, n, b, m, ROWS_CENTRE, 1, iou);
}
