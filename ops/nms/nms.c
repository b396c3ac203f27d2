/* Suppression and IoU of upright boxes on the CPU. */
#include "iou.h"

#define LEAF_FIELDS UPRIGHT_FIELDS
#include "../common/suppress.h"

struct box_rule {
  kiln_scalar offset, threshold;
};

LANES_INLINE bool box_place(const box_rule *rule, const kiln_scalar *row, rectangle *place) {
  kiln_scalar w = row[X2] - row[X1] + rule->offset, h = row[Y2] - row[Y1] + rule->offset;
  *place = (rectangle){row[X1], row[Y1], row[X2] + rule->offset, row[Y2] + rule->offset, w * h};
  return w > 0 && h > 0 && w * h < INFINITY && rule->threshold < 1;
}

LANES_INLINE void box_fill_leaf(const box_list *boxes, const uint64_t *entries, int size, lane *leaf,
                                rectangle *whole) {
  for (int i = 0; i < size; i++) {
    const kiln_scalar *row = box_row(boxes, entries[i]);
    rectangle bounds;
    box_place(boxes->rule, row, &bounds);
    rectangle_cover(whole, &bounds);
    upright_read(row, boxes->rule->offset, leaf + i, TREE_WIDTH);
  }
}

/* A box whose IoU with this one passes t covers more than t of its width and of its height, and is less than
 * 1 / t times as large, so the search can leave the rest out. It allows 1% for rounding, and leaves nothing
 * out where rounding could take more. */
LANES_INLINE void box_query(const box_rule *rule, const lane *box, rectangle *query) {
  kiln_scalar x1 = box[X1 * TREE_WIDTH], y1 = box[Y1 * TREE_WIDTH], offset = rule->offset;
  kiln_scalar x2 = box[X2 * TREE_WIDTH], y2 = box[Y2 * TREE_WIDTH];
  bool sound = x2 >= x1 && y2 >= y1 && box[AREA * TREE_WIDTH] > 1e-30F && rule->threshold > 1e-3F;
  kiln_scalar share = sound ? rule->threshold * 0.99F : 0;
  kiln_scalar across = share * (x2 - x1), down = share * (y2 - y1);
  query->x1 = x1 + across;
  query->y1 = y1 + down;
  query->x2 = x2 + (offset - across);
  query->y2 = y2 + (offset - down);
  query->area = sound ? box[AREA * TREE_WIDTH] / share : INFINITY;
}

/* This IoU has the same bits whichever box comes first. */
LANES_INLINE unsigned box_clashes(const box_rule *rule, const suppress_group *group, suppress_probe *probe,
                                  uint32_t leaf, unsigned wanted) {
  unsigned clashes = 0;
  for (int at = 0; at < TREE_WIDTH; at += LANE_COUNT) {
    if (LANE_COUNT == 1 && !(wanted >> at & 1)) continue;
    lanes iou = upright_iou(probe->box, suppress_leaf(group, leaf) + at, TREE_WIDTH, lanes_all(rule->offset));
    clashes |= lanes_bits(lanes_less(lanes_all(rule->threshold), iou)) << at;
  }
  return clashes;
}

/* `label_count` is n, or 0 for boxes of one class. */
kiln_status nms(const kiln_scalar *boxes KILN_LEN(n * 4), const kiln_scalar *scores KILN_LEN(n), int32_t n,
                const int64_t *labels KILN_LEN(label_count), int32_t label_count, double threshold,
                int offset) {
  box_rule rule = {(kiln_scalar)offset, upright_threshold(threshold)};
  box_list list = {&rule, boxes, 4};
  return suppress(&list, scores, label_count == n ? labels : NULL, n);
}

/* Boxes laid out field by field, ready for vector loads. */
typedef struct upright_group {
  kiln_scalar fields[UPRIGHT_FIELDS * TREE_WIDTH];
} upright_group;

typedef struct iou_job {
  const kiln_scalar *a;
  upright_group *columns;
  int64_t m;
  kiln_scalar *iou;
} iou_job;

static void fill_rows(int64_t begin, int64_t end, void *user) {
  const iou_job *shared = user, job = *shared;
  for (int64_t row = begin; row < end; row++) {
    kiln_scalar fields[UPRIGHT_FIELDS], last[LANE_COUNT], *out = job.iou + row * job.m;
    lanes box[UPRIGHT_FIELDS];
    upright_read(job.a + row * 4, 0, fields, 1);
    for (int field = 0; field < UPRIGHT_FIELDS; field++) box[field] = lanes_all(fields[field]);
    for (uint64_t column = 0, m = job.m; column < m; column += LANE_COUNT) {
      const kiln_scalar *others = job.columns[column / TREE_WIDTH].fields + column % TREE_WIDTH;
      bool fits = column + LANE_COUNT <= (end - row) * m; /* later rows overwrite what runs on */
      lanes_store(fits ? out + column : last, upright_iou(box, others, TREE_WIDTH, lanes_all(0)));
      if (!fits) memcpy(out + column, last, (m - column) * sizeof *out);
    }
  }
}

kiln_status box_iou(const kiln_scalar *a KILN_LEN(n * 4), int64_t n, const kiln_scalar *b KILN_LEN(m * 4),
                    int64_t m, kiln_scalar *iou KILN_LEN(n * m)) {
  if (n == 0 || m == 0) return KILN_OK;
  iou_job job = {a, calloc((size_t)m / TREE_WIDTH + 1, sizeof(upright_group)), m, iou};
  if (!job.columns) return kiln_fail("not enough memory for %lld boxes", (long long)m);
  for (int64_t i = 0; i < m; i++)
    upright_read(b + i * 4, 0, job.columns[i / TREE_WIDTH].fields + i % TREE_WIDTH, TREE_WIDTH);
  kiln_status status = kiln_parallel_for(n, 32768 / m + 1, fill_rows, &job);
  free(job.columns);
  return status;
}
