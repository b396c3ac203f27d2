/* The plain definitions that the tuned code is tested against. They need ../rbox_iou/reference.c. */
#include <kiln/op.h>

double rbox_overlap(const double *a KILN_LEN(5), const double *b KILN_LEN(5), int as_iou);

static void from_above(const double *row, int columns, int upright, double *box) {
  box[0] = columns == 7 ? row[0] : (row[0] + row[2]) / 2;
  box[1] = columns == 7 ? row[1] : (row[1] + row[3]) / 2;
  box[2] = columns == 7 ? row[3] : row[2] - row[0];
  box[3] = columns == 7 ? row[4] : row[3] - row[1];
  box[4] = upright ? 0 : row[columns - 1];
}

static double overlap(const double *a, const double *b, int columns, int upright, int as_iou) {
  double first[5], second[5];
  from_above(a, columns, upright, first);
  from_above(b, columns, upright, second);
  return rbox_overlap(first, second, as_iou);
}

void bev_pairs(const double *a KILN_LEN(n * columns), int n, const double *b KILN_LEN(m * columns), int m,
               int columns, int as_iou, double *out KILN_LEN(n * m)) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++)
      out[i * m + j] = overlap(a + i * columns, b + j * columns, columns, 0, as_iou);
}

/* Returns how many of `keep` are kept. No score may be NaN. */
int bev_nms(const double *boxes KILN_LEN(n * columns), const double *scores KILN_LEN(n), int n, int columns,
            int upright, double threshold, int64_t *keep KILN_LEN(n)) {
  int kept = 0;
  for (int box = 0; box < n; box++) {
    int rank = 0;
    for (int other = 0; other < n; other++)
      rank += scores[other] > scores[box] || (scores[other] == scores[box] && other < box);
    keep[rank] = box;
  }
  for (int rank = 0; rank < n; rank++) {
    int k = 0;
    const double *box = boxes + keep[rank] * columns;
    while (k < kept && !(overlap(boxes + keep[k] * columns, box, columns, upright, 1) > threshold)) k++;
    if (k == kept) keep[kept++] = keep[rank];
  }
  return kept;
}
