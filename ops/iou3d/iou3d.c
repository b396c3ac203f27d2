/* Overlaps and suppression of boxes seen from above, on the CPU. */
#include "../common/rotated_pairs.h"
#include "../common/suppress.h"

_Static_assert((int)GROUP_SIZE == (int)TREE_WIDTH, "a group of boxes serves as a leaf");

typedef struct bev_box {
  double fields[BOX_FIELDS];
} bev_box;

/* A little wider than the box, so that rounding cannot hide an overlap. */
static void enclose(const double *box, int stride, rectangle *bounds) {
  double w = box[BOX_HALF_W * stride], h = box[BOX_HALF_H * stride], margin = (w + h) * 1e-12;
  double c = fabs(box[BOX_COS * stride]), s = fabs(box[BOX_SIN * stride]);
  double x = box[BOX_X * stride], across = w * c + h * s + margin;
  double y = box[BOX_Y * stride], down = w * s + h * c + margin;
  *bounds = (rectangle){x - across, y - down, x + across, y + down, 4 * w * h};
}

static bool bound_box(const void *threshold, const void *row, rectangle *bounds) {
  const bev_box *box = row;
  enclose(box->fields, 1, bounds);
  return box->fields[BOX_REACH] > 0 && *(const double *)threshold < 1;
}

static void store_box(const void *threshold, const void *row, void *leaf, int position) {
  const bev_box *box = row;
  rotated_group *group = leaf;
  (void)threshold;
  for (int field = 0; field < BOX_FIELDS; field++)
    group->fields[field * GROUP_SIZE + position] = box->fields[field];
}

static void strike_neighbours(const void *user, const void *leaves, int32_t slot, box_tree *tree) {
  const rotated_group *groups = leaves;
  const double *fields = groups[slot / GROUP_SIZE].fields + slot % GROUP_SIZE,
               threshold = *(const double *)user;
  rectangle query;
  lanes box[BOX_FIELDS];
  enclose(fields, GROUP_SIZE, &query);
  query.area =
      threshold > 1e-3 ? query.area / (threshold * 0.99) : INFINITY; /* IoU is at most the areas' ratio */
  rotated_spread(fields, GROUP_SIZE, box);
  for (int32_t i = 0, count = box_tree_find(tree, &query); i < count; i++) {
    int32_t leaf = tree->found[i];
    unsigned struck = 0;
    for (int at = 0; at < GROUP_SIZE; at += LANE_COUNT) {
      if (!(tree->live[0][leaf] >> at & ((1U << LANE_COUNT) - 1))) continue;
      kiln_scalar iou[LANE_COUNT];
      rotated_store(iou, rotated_overlap(box, groups[leaf].fields + at, GROUP_SIZE, 1));
      for (int k = 0; k < LANE_COUNT; k++) struck |= (unsigned)(iou[k] > threshold) << (at + k);
    }
    box_tree_remove(tree, leaf, struck);
  }
}

kiln_status bev_pairs(const kiln_scalar *a KILN_LEN(n * columns), int64_t n,
                      const kiln_scalar *b KILN_LEN(m * columns), int64_t m, int columns, bool as_iou,
                      kiln_scalar *out KILN_LEN(n * m)) {
  return rotated_pairs(a, n, b, m, columns == 7 ? ROWS_3D : ROWS_CORNERS, as_iou, out);
}

kiln_status bev_nms(const kiln_scalar *boxes KILN_LEN(n * columns), const kiln_scalar *scores KILN_LEN(n),
                    int32_t n, int columns, bool upright, double threshold) {
  int format = (columns == 7 ? ROWS_3D : ROWS_CORNERS) | (upright ? ROWS_UPRIGHT : 0);
  bev_box *prepared = malloc(((size_t)n + 1) * sizeof *prepared);
  if (!prepared) return kiln_fail("not enough memory for %d boxes", n);
  rotated_group group;
  for (int32_t i = 0; i < n; i++) {
    if (i % GROUP_SIZE == 0) rotated_group_read(&group, boxes, n, format, i / GROUP_SIZE);
    for (int field = 0; field < BOX_FIELDS; field++)
      prepared[i].fields[field] = group.fields[field * GROUP_SIZE + i % GROUP_SIZE];
  }
  suppress_rule rule = {&threshold, prepared,  sizeof *prepared, sizeof group,
                        bound_box,  store_box, strike_neighbours};
  kiln_status status = suppress(&rule, scores, NULL, n);
  free(prepared);
  return status;
}
