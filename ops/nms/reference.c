/* The plain definitions that the tuned code is tested against. */
#include <kiln/op.h>

static kiln_scalar shared_length(const kiln_scalar *a, const kiln_scalar *b, int offset) {
  kiln_scalar length = (a[2] < b[2] ? a[2] : b[2]) - (a[0] > b[0] ? a[0] : b[0]) + offset;
  return length > 0 ? length : 0;
}

static kiln_scalar area(const kiln_scalar *box, int offset) {
  return (box[2] - box[0] + offset) * (box[3] - box[1] + offset);
}

static kiln_scalar iou_of(const kiln_scalar *a, const kiln_scalar *b, int offset) {
  kiln_scalar shared = shared_length(a, b, offset) * shared_length(a + 1, b + 1, offset);
  return shared / (area(a, offset) + area(b, offset) - shared);
}

void box_iou(const kiln_scalar *a KILN_LEN(n * 4), int n, const kiln_scalar *b KILN_LEN(m * 4), int m,
             kiln_scalar *iou KILN_LEN(n * m)) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) iou[i * m + j] = iou_of(a + 4 * i, b + 4 * j, 0);
}

static int is_better(kiln_scalar score, kiln_scalar other) {
  return score > other || (score != score && other == other);
}

/* Returns how many of `keep` are kept. */
int nms(const kiln_scalar *boxes KILN_LEN(n * 4), const kiln_scalar *scores KILN_LEN(n),
        const int64_t *labels KILN_LEN(n), int n, double threshold, int offset, int64_t *keep KILN_LEN(n)) {
  for (int i = 0; i < n; i++) {
    int at = i;
    for (; at > 0 && is_better(scores[i], scores[keep[at - 1]]); at--) keep[at] = keep[at - 1];
    keep[at] = i;
  }
  int kept = 0;
  for (int rank = 0; rank < n; rank++) {
    int64_t box = keep[rank];
    int dropped = 0;
    for (int k = 0; k < kept && !dropped; k++)
      dropped =
          labels[keep[k]] == labels[box] && iou_of(boxes + 4 * keep[k], boxes + 4 * box, offset) > threshold;
    if (!dropped) keep[kept++] = box;
  }
  return kept;
}
