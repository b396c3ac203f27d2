/* Overlaps and suppression of boxes seen from above, on the CPU. */
#include "../common/rotated_pairs.h"
#include "../common/suppress.h"

_Static_assert((int)GROUP_SIZE == (int)TREE_WIDTH, "a group of boxes serves as a leaf");

typedef struct bev_boxes {
  const rotated_group *groups;
  double threshold;
} bev_boxes;

static const double *fields_of(const rotated_group *groups, int32_t box) {
  return groups[box / GROUP_SIZE].fields + box % GROUP_SIZE;
}

/* A little wider than the box, so that rounding cannot hide an overlap. */
static void enclose(const double *box, rectangle *bounds) {
  double w = box[BOX_HALF_W * GROUP_SIZE], h = box[BOX_HALF_H * GROUP_SIZE], margin = (w + h) * 1e-12;
  double c = fabs(box[BOX_COS * GROUP_SIZE]), s = fabs(box[BOX_SIN * GROUP_SIZE]);
  double across = w * c + h * s + margin, down = w * s + h * c + margin;
  bounds->x1 = box[BOX_X * GROUP_SIZE] - across;
  bounds->x2 = box[BOX_X * GROUP_SIZE] + across;
  bounds->y1 = box[BOX_Y * GROUP_SIZE] - down;
  bounds->y2 = box[BOX_Y * GROUP_SIZE] + down;
  bounds->area = 4 * w * h;
}

static bool bound_box(const void *user, int32_t index, rectangle *bounds) {
  const bev_boxes *boxes = user;
  const double *box = fields_of(boxes->groups, index);
  enclose(box, bounds);
  return box[BOX_REACH * GROUP_SIZE] > 0 && boxes->threshold < 1;
}

static void store_box(const void *user, int32_t index, void *leaf, int position) {
  const double *box = fields_of(((const bev_boxes *)user)->groups, index);
  for (int field = 0; field < BOX_FIELDS; field++)
    ((rotated_group *)leaf)->fields[field * GROUP_SIZE + position] = box[field * GROUP_SIZE];
}

static void strike_neighbours(const void *user, const void *leaves, int32_t slot, box_tree *tree) {
  const rotated_group *groups = leaves;
  double threshold = ((const bev_boxes *)user)->threshold;
  rectangle query;
  lanes box[BOX_FIELDS];
  enclose(fields_of(groups, slot), &query);
  query.area /= threshold * 0.99; /* no IoU is above the ratio of the areas */
  rotated_spread(fields_of(groups, slot), GROUP_SIZE, box);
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

kiln_status bev_pairs(const kiln_scalar *a KILN_LEN(n *columns), int64_t n,
                      const kiln_scalar *b KILN_LEN(m *columns), int64_t m, int columns, bool as_iou,
                      kiln_scalar *out KILN_LEN(n *m)) {
  return rotated_pairs(a, n, b, m, columns == 7 ? ROWS_3D : ROWS_CORNERS, as_iou, out);
}

kiln_status bev_nms(const kiln_scalar *boxes KILN_LEN(n *columns), const kiln_scalar *scores KILN_LEN(n),
                    int32_t n, int columns, bool upright, double threshold) {
  int format = (columns == 7 ? ROWS_3D : ROWS_CORNERS) | (upright ? ROWS_UPRIGHT : 0);
  rotated_group *groups = malloc(((size_t)n / GROUP_SIZE + 1) * sizeof *groups);
  if (!groups) return kiln_fail("not enough memory for %d boxes", n);
  for (int64_t i = 0; i * GROUP_SIZE < n; i++) rotated_group_read(&groups[i], boxes, n, format, i);
  bev_boxes prepared = {groups, fabs(threshold)};
  suppress_rule rule = {&prepared, sizeof(rotated_group), bound_box, store_box, strike_neighbours};
  kiln_status status = suppress(&rule, scores, NULL, n);
  free(groups);
  return status;
}
