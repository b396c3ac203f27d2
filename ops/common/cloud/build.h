/* Builds a cloud_tree. The points lie in planes, one for each axis and one of indices. A cell is halved by
 * finding the exact median of its widest axis and partitioning every plane, keeping the order on each side.
 */
#ifndef KILN_OPS_CLOUD_BUILD_H
#define KILN_OPS_CLOUD_BUILD_H

#include "tree.h"

#include <stdlib.h>
#include <string.h>

enum { PARALLEL_LEAVES = 64 }; /* fewer are not worth another thread */

typedef struct tree_builder {
  cloud_tree *tree;
  kiln_scalar *planes; /* dim of coordinates, and one of indices */
  int64_t stride;
  uint8_t *sides; /* for each group of LANE_COUNT points, a bit for those that go left */
  int64_t span;   /* leaves in each of the cells being shared out */
  int ordered;
  uint32_t packing[1 << LANE_COUNT]; /* for each mask, the 32-bit words that it selects, a nibble each */
} tree_builder;

/* Values below `pivot` go left, and so do the first `ties` that equal it. */
typedef struct cell_cut {
  kiln_scalar pivot;
  int64_t ties;
} cell_cut;

/* Halfway between two values in the order of all representable values. */
static kiln_scalar middle_by_bits(kiln_scalar low, kiln_scalar high) {
  if (low < 0 && high > 0) return 0;
  scalar_view a, b;
  a.value = low < 0 ? -low : low + 0;
  b.value = high < 0 ? -high : high + 0;
  a.bits += (b.bits - a.bits) / 2;
  return low < 0 ? -a.value : a.value;
}

/* Takes two vectors at a step, so that only half of them wait for the step before. */
LANES_INLINE void find_range(const kiln_scalar *values, int64_t count, kiln_scalar *low, kiln_scalar *high) {
  lanes least = lanes_load(values), greatest = least;
  for (int64_t i = 0; i < count; i += 2 * LANE_COUNT) {
    lanes a = lanes_load(values + i), b = lanes_load(values + i + LANE_COUNT);
    lanes lesser = lanes_min(a, b), greater = lanes_max(a, b);
    least = lanes_min(least, lesser);
    greatest = lanes_max(greatest, greater);
  }
  *low = lanes_least(least);
  *high = lanes_greatest(greatest);
}

LANES_INLINE int64_t count_below(const kiln_scalar *values, int64_t count, kiln_scalar pivot) {
  int32_t below = 0;
  for (int64_t i = 0; i < count; i += LEAF)
    for (int at = 0; at < LEAF; at += LANE_COUNT)
      below += lanes_count(lanes_bits(lanes_less(lanes_load(values + i + at), lanes_all(pivot))));
  return below;
}

/* As count_below, but also finds the greatest value below the pivot, and the least of the rest. */
LANES_INLINE int64_t straddle(const kiln_scalar *values, int64_t count, kiln_scalar pivot, kiln_scalar *under,
                              kiln_scalar *over) {
  lanes at = lanes_all(pivot), floor = lanes_all(-SCALAR_INFINITY), ceiling = lanes_all(SCALAR_INFINITY);
  lanes greatest = floor, least = ceiling;
  int64_t below = 0;
  for (int64_t i = 0; i < count; i += LANE_COUNT) {
    lanes v = lanes_load(values + i);
    lanes_mask is_below = lanes_less(v, at);
    lanes lower = lanes_choose(is_below, v, floor), upper = lanes_choose(is_below, ceiling, v);
    below += lanes_count(lanes_bits(is_below));
    greatest = lanes_max(greatest, lower);
    least = lanes_min(least, upper);
  }
  *under = lanes_greatest(greatest);
  *over = lanes_least(least);
  return below;
}

/* Narrows [low, high] round the value of rank `left`. Interpolation takes a few passes on smooth data, and
 * halving by bits bounds the passes on any other. In a large cell the first passes cannot end the search, so
 * they only count; later ones close in to values that are there. */
static void find_cut(const kiln_scalar *values, int64_t count, int64_t left, kiln_scalar low,
                     kiln_scalar high, cell_cut *cut) {
  int64_t before = 0, through = count;
  int rough_passes = (count >= 128) + (count >= 1024) + (count >= 16384);
  for (int pass = 0; low < high && before < left; pass++) {
    kiln_scalar share = (kiln_scalar)(left - before) / (kiln_scalar)(through - before);
    kiln_scalar pivot = pass > 4 && pass % 2 ? middle_by_bits(low, high) : low * (1 - share) + high * share;
    if (!(pivot > low && pivot <= high)) pivot = high;
    kiln_scalar under = pivot, over = pivot;
    int64_t below = pass < rough_passes ? count_below(values, count, pivot)
                                        : straddle(values, count, pivot, &under, &over);
    if (below <= left)
      low = over, before = below;
    else
      high = under, through = below;
  }
  cut->pivot = low;
  cut->ties = left - before;
}

static void mark_sides(const kiln_scalar *values, int64_t count, const cell_cut *cut, uint8_t *sides) {
  lanes pivot = lanes_all(cut->pivot);
  int64_t ties = cut->ties;
  for (int64_t i = 0; i < count; i += LANE_COUNT) {
    lanes v = lanes_load(values + i);
    uint32_t side = lanes_bits(lanes_less(v, pivot));
    for (uint32_t equal = ties ? lanes_bits(lanes_equal(v, pivot)) : 0; equal && ties;
         equal &= equal - 1, ties--)
      side |= equal & (0u - equal);
    *sides++ = (uint8_t)side;
  }
}

/* Partitions `planes` planes of a cell side by side. The right side is at most half of the cell, and waits in
 * `scratch`, which has room for that and one register for each plane. */
LANES_INLINE void partition_planes(const tree_builder *builder, scalar_bits *cell, const int planes,
                                   scalar_bits *scratch, const uint8_t *sides, int64_t count) {
  int64_t left = 0, stride = builder->stride, room = count / 2 + LANE_COUNT;
  for (int64_t i = 0; i < count; i += LANE_COUNT) {
    uint32_t side = *sides++;
#if LANE_COUNT > 1
    uint32_t lefts = builder->packing[side], rights = builder->packing[side ^ ((1 << LANE_COUNT) - 1)];
#endif
    for (int plane = 0; plane < planes; plane++) {
      scalar_bits *values = cell + plane * stride, *right = scratch + plane * room + i - left;
#if LANE_COUNT > 1
      words v = words_load(values + i);
      words_store(values + left, words_pick(v, lefts));
      words_store(right, words_pick(v, rights));
#else
      values[left] = *right = values[i];
#endif
    }
    left += lanes_count(side);
  }
  for (int plane = 0; plane < planes; plane++)
    memcpy(cell + plane * stride + left, scratch + plane * room, (size_t)(count - left) * sizeof *cell);
}

/* Halves the cell of `span` leaves that starts at `leaf`; the last cell of a level may be short. */
static void split_cell(const tree_builder *builder, int64_t leaf, int64_t span) {
  int64_t dim = builder->tree->dim, rest = builder->tree->leaves - leaf;
  if (!builder->ordered || rest <= span / 2) return;
  int64_t count = (rest < span ? rest : span) * LEAF;
  kiln_scalar *cell = builder->planes + leaf * LEAF, *widest = cell, low = 0, high = 0;
  for (int64_t axis = 0; axis < dim; axis++) {
    kiln_scalar *values = cell + axis * builder->stride, least, greatest;
    find_range(values, count, &least, &greatest);
    if (greatest - least > high - low) widest = values, low = least, high = greatest;
  }
  if (low == high) return;
  cell_cut cut;
  uint8_t *sides = builder->sides + leaf * (LEAF / LANE_COUNT);
  find_cut(widest, count, span / 2 * LEAF, low, high, &cut);
  mark_sides(widest, count, &cut, sides);
  /* The cell's own leaves are not yet written, so they are its scratch. Two axes give room for two planes. */
  scalar_bits *planes = (scalar_bits *)cell,
              *scratch = (scalar_bits *)builder->tree->points + leaf * dim * LEAF;
  int64_t plane = 0;
  for (; dim > 1 && plane < dim; plane += 2)
    partition_planes(builder, planes + plane * builder->stride, 2, scratch, sides, count);
  for (; plane <= dim; plane++)
    partition_planes(builder, planes + plane * builder->stride, 1, scratch, sides, count);
}

static kiln_scalar *child_box(const cloud_tree *tree, int level, int64_t child, int64_t axis) {
  return tree->boxes + ((tree->base[level] + child / FAN) * tree->dim + axis) * 2 * FAN + child % FAN;
}

static void finish_leaf(const tree_builder *builder, int64_t leaf) {
  const cloud_tree *tree = builder->tree;
  const kiln_scalar *cell = builder->planes + leaf * LEAF;
  const scalar_bits *indices = (const scalar_bits *)(cell + tree->dim * builder->stride);
  for (int i = 0; i < LEAF; i++) tree->indices[leaf * LEAF + i] = (int32_t)indices[i];
  tree->first[leaf] = (int32_t)indices[0];
  for (int64_t axis = 0; axis < tree->dim; axis++) {
    const kiln_scalar *values = cell + axis * builder->stride;
    kiln_scalar *row = tree->points + (leaf * tree->dim + axis) * LEAF, *box = child_box(tree, 0, leaf, axis);
    box[0] = least_of(values, LEAF);
    box[FAN] = greatest_of(values, LEAF);
    memcpy(row, values, LEAF * sizeof *row);
    for (int i = LEAF - 1; indices[i] < 0; i--) row[i] = SCALAR_INFINITY;
  }
}

static void build_cell(const tree_builder *builder, int64_t leaf, int64_t span) {
  if (leaf >= builder->tree->leaves) return;
  if (span == 1) {
    finish_leaf(builder, leaf);
    return;
  }
  split_cell(builder, leaf, span);
  build_cell(builder, leaf, span / 2);
  build_cell(builder, leaf + span / 2, span / 2);
}

static void split_cells(int64_t begin, int64_t end, void *user) {
  const tree_builder *builder = user;
  for (int64_t cell = begin; cell < end; cell++) split_cell(builder, cell * builder->span, builder->span);
}

static void build_cells(int64_t begin, int64_t end, void *user) {
  const tree_builder *builder = user;
  for (int64_t cell = begin; cell < end; cell++) build_cell(builder, cell * builder->span, builder->span);
}

/* Pads each level to whole nodes, and boxes its nodes in the level above. */
static void finish_levels(const cloud_tree *tree) {
  int64_t children = tree->leaves;
  for (int level = 0; level <= tree->top; level++) {
    int64_t nodes = children ? (children + FAN - 1) / FAN : 1;
    int32_t *first = tree->first + tree->base[level] * FAN;
    for (int64_t child = children; child < nodes * FAN; child++) {
      first[child] = INT32_MAX;
      for (int64_t axis = 0; axis < tree->dim; axis++) {
        kiln_scalar *box = child_box(tree, level, child, axis);
        box[0] = SCALAR_INFINITY;
        box[FAN] = -SCALAR_INFINITY;
      }
    }
    for (int64_t node = 0; level < tree->top && node < nodes; node++) {
      int32_t lowest = INT32_MAX;
      for (int64_t i = node * FAN; i < (node + 1) * FAN; i++) lowest = first[i] < lowest ? first[i] : lowest;
      tree->first[tree->base[level + 1] * FAN + node] = lowest;
      for (int64_t axis = 0; axis < tree->dim; axis++) {
        kiln_scalar *inner = child_box(tree, level, node * FAN, axis);
        kiln_scalar *outer = child_box(tree, level + 1, node, axis);
        outer[0] = least_of(inner, FAN);
        outer[FAN] = greatest_of(inner + FAN, FAN);
      }
    }
    children = nodes;
  }
}

/* Sets the levels for a number of leaves, and returns the number of nodes. */
static int64_t plan_levels(cloud_tree *tree, int64_t leaves) {
  int64_t total = 0, nodes = leaves ? leaves : 1;
  tree->leaves = leaves;
  for (tree->top = 0;; tree->top++) {
    nodes = (nodes + FAN - 1) / FAN;
    tree->base[tree->top] = total;
    total += nodes;
    if (nodes == 1) return total;
  }
}

/* Copies the finite points into the planes and returns the leaves that they fill. Spare slots repeat the last
 * point, so that they widen no box and stay behind it in every partition. */
LANES_INLINE int64_t fill_planes(const tree_builder *builder, const kiln_scalar *points, int64_t n,
                                 int64_t dim) {
  kiln_scalar *planes = builder->planes;
  int64_t stride = builder->stride, count = 0;
  scalar_bits *indices = (scalar_bits *)(planes + dim * stride);
  for (int64_t i = 0; i < n; i++, points += dim) {
    if (!point_is_finite(points, dim)) continue;
    for (int64_t axis = 0; axis < dim; axis++) planes[axis * stride + count] = points[axis];
    indices[count++] = (scalar_bits)i;
  }
  for (; count % LEAF; count++) {
    for (int64_t axis = 0; axis < dim; axis++)
      planes[axis * stride + count] = planes[axis * stride + count - 1];
    indices[count] = -1;
  }
  return count / LEAF;
}

static void fill_packing(uint32_t *packing) {
  packing[0] = 0;
#if LANE_COUNT > 1
  for (uint32_t mask = 1; mask < 1 << LANE_COUNT; mask++) {
    uint32_t lane = (uint32_t)lowest_bit(mask), rest = packing[mask & (mask - 1)];
    packing[mask] = sizeof(kiln_scalar) == 4 ? rest << 4 | lane : rest << 8 | (lane * 0x22 + 0x10);
  }
#endif
}

/* Builds the tree of n points; free tree->memory afterwards. Ordering the points repays its cost only after a
 * few dozen searches, so for fewer they stay as they came. */
static kiln_status tree_build(cloud_tree *tree, const kiln_scalar *points, int64_t n, int64_t dim,
                              int64_t searches) {
  if (n > INT32_MAX - LEAF)
    return kiln_fail("a cloud has %lld points, but the limit is 2^31 - 33", (long long)n);
  tree_builder builder;
  int64_t slots = (n + LEAF - 1) / LEAF * LEAF, nodes = plan_levels(tree, slots / LEAF);
  builder.tree = tree;
  builder.ordered = searches >= 32;
  builder.stride = slots + LEAF; /* keeps planes of a power-of-two length out of one cache set */
  int64_t scalars = slots * dim + nodes * dim * 2 * FAN + builder.stride * (dim + 1);
  size_t bytes = scalars * sizeof(kiln_scalar) + (slots + nodes * FAN) * sizeof(int32_t) + slots / LANE_COUNT;
  tree->memory = malloc(bytes + CACHE_LINE);
  if (!tree->memory) return kiln_fail("out of memory for a tree of %lld points", (long long)n);
  tree->dim = dim;
  tree->points = on_cache_line(tree->memory);
  tree->boxes = tree->points + slots * dim;
  builder.planes = tree->boxes + nodes * dim * 2 * FAN;
  tree->indices = (int32_t *)(tree->points + scalars);
  tree->first = tree->indices + slots;
  builder.sides = (uint8_t *)(tree->first + nodes * FAN);
  fill_packing(builder.packing);

  int64_t leaves = dim == 3 ? fill_planes(&builder, points, n, 3) : fill_planes(&builder, points, n, dim);
  plan_levels(tree, leaves);
  for (builder.span = 1; builder.span < leaves;) builder.span *= 2;
  for (; builder.span > PARALLEL_LEAVES && builder.span * kiln_num_threads() > leaves; builder.span /= 2)
    kiln_parallel_for((leaves + builder.span - 1) / builder.span, 1, split_cells, &builder);
  kiln_parallel_for((leaves + builder.span - 1) / builder.span, 1, build_cells, &builder);
  finish_levels(tree);
  return KILN_OK;
}

/* Runs body over a batch: a cloud to a thread when there are plenty, else in turn, each with every thread. */
static inline kiln_status for_each_cloud(int64_t batch, void (*body)(int64_t, int64_t, void *), void *user) {
  return kiln_parallel_for(
      batch, batch % kiln_num_threads() && batch < 4 * kiln_num_threads() ? batch + 1 : 1, body, user);
}

#endif
