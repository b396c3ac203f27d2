/* IoU of rotated boxes on the CPU. */
#include "../common/rotated_pairs.h"

kiln_status rbox_iou(const kiln_scalar *a KILN_LEN(n * 5), int64_t n, const kiln_scalar *b KILN_LEN(m * 5),
                     int64_t m, kiln_scalar *iou KILN_LEN(n * m)) {
  return rotated_pairs(a, n, b, m, ROWS_CENTRE, 1, iou);
}
