/* An eight-way tree of bounding rectangles, built once, from which items are removed. It finds the leaves
 * that may hold a live item touching a rectangle; what a leaf holds is its user's business. Item `slot` is
 * bit slot % 8 of leaf slot / 8, and a node is live while anything below it is. */
#ifndef OPS_COMMON_BOX_TREE_H
#define OPS_COMMON_BOX_TREE_H

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "lanes.h"
#include "radix_sort.h"

enum { TREE_WIDTH = 8, TREE_MAX_LEVELS = 12, CURVE_BITS = 9 };

/* `area` is that of the item inside, or the least among several. */
typedef struct rectangle {
  lane x1, y1, x2, y2, area;
} rectangle;

typedef struct tree_node {
  lane x1[TREE_WIDTH], y1[TREE_WIDTH], x2[TREE_WIDTH], y2[TREE_WIDTH], area[TREE_WIDTH];
} tree_node;

typedef struct box_tree {
  int root_level;
  tree_node *nodes[TREE_MAX_LEVELS]; /* by level; level 0 is the leaves, which have no nodes */
  uint8_t *live[TREE_MAX_LEVELS];
  int32_t *found, *frontier;
  void *memory;
} box_tree;

static inline void rectangle_cover(rectangle *whole, const rectangle *part) {
  whole->x1 = LESSER(whole->x1, part->x1);
  whole->y1 = LESSER(whole->y1, part->y1);
  whole->x2 = GREATER(whole->x2, part->x2);
  whole->y2 = GREATER(whole->y2, part->y2);
  whole->area = LESSER(whole->area, part->area);
}

/* The binary exponent of the longer side, biased. */
static inline int rectangle_octave(const rectangle *bounds) {
  double side = GREATER(bounds->x2 - bounds->x1, bounds->y2 - bounds->y1);
  uint64_t bits;
  memcpy(&bits, &side, sizeof bits);
  return (int)(bits >> 52 & 0x7ff);
}

static inline uint32_t tree_cell(double position) {
  return position > 0 ? (uint32_t)(int32_t)LESSER(position, (1 << CURVE_BITS) - 1) : 0;
}

/* Replaces the cell y << CURVE_BITS | x at the low end of a key by its distance along a Hilbert curve. */
static inline uint32_t tree_follow_curve(uint32_t key) {
  uint32_t distance = key >> 2 * CURVE_BITS, swapped = 0, flipped = 0;
  for (int bit = CURVE_BITS - 1; bit >= 0; bit--) {
    uint32_t x = key >> bit & 1, y = key >> (CURVE_BITS + bit) & 1, change = ((x ^ y) & swapped) ^ flipped;
    x ^= change;
    y ^= change;
    distance = distance << 2 | x << 1 | (x ^ y);
    swapped ^= y ^ 1;
    flipped ^= x & ~y;
  }
  return distance;
}

/* Keys entries by size class, so that a few large items cannot widen every node, then along a curve. */
static inline void tree_assign_keys(const rectangle *bounds, uint64_t *entries, int32_t count) {
  rectangle corners = {INFINITY, INFINITY, -INFINITY, -INFINITY, INFINITY};
  int64_t octaves = 0;
  for (int32_t i = 0; i < count; i++) {
    const rectangle *item = &bounds[RADIX_INDEX(entries[i])];
    lane x = item->x1 / 4 + item->x2 / 4, y = item->y1 / 4 + item->y2 / 4; /* no difference overflows */
    rectangle centre = {x, y, x, y, 0};
    rectangle_cover(&corners, &centre);
    octaves += rectangle_octave(item);
  }
  double scale = (double)(1 << CURVE_BITS) / GREATER(corners.x2 - corners.x1, corners.y2 - corners.y1);
  int usual_octave = (int)(octaves / count);
  for (int32_t i = 0; i < count; i++) {
    const rectangle *item = &bounds[RADIX_INDEX(entries[i])];
    int excess = rectangle_octave(item) - usual_octave;
    uint32_t size_class = excess < 3 ? 0 : (uint32_t)LESSER(excess / 3, 15);
    uint32_t x = tree_cell((item->x1 / 4 + item->x2 / 4 - corners.x1) * scale);
    uint32_t y = tree_cell((item->y1 / 4 + item->y2 / 4 - corners.y1) * scale);
    entries[i] = RADIX_ENTRY((size_class << CURVE_BITS | y) << CURVE_BITS | x, entries[i]);
  }
  for (int32_t i = 0; i < count; i++) /* a loop of its own, which the compiler vectorises */
    entries[i] = RADIX_ENTRY(tree_follow_curve(RADIX_KEY(entries[i])), entries[i]);
}

/* Orders entries so that neighbours in the list are near in the plane. A crowded cell of the curve gets a
 * curve of its own, so an outlier costs one more pass and not a quadratic search. */
static inline void box_tree_arrange(const rectangle *bounds, uint64_t *entries, uint64_t *spare,
                                    int32_t count) {
  if (count <= TREE_WIDTH * TREE_WIDTH) return;
  tree_assign_keys(bounds, entries, count);
  radix_sort(entries, spare, count);
  if (RADIX_KEY(entries[0]) == RADIX_KEY(entries[count - 1])) return;
  for (int32_t begin = 0, end = 1; end <= count; end++) {
    if (end < count && RADIX_KEY(entries[end]) == RADIX_KEY(entries[begin])) continue;
    if (end - begin > TREE_WIDTH * TREE_WIDTH) box_tree_arrange(bounds, entries + begin, spare, end - begin);
    begin = end;
  }
}

static inline int32_t tree_groups(int32_t count) {
  return (count - 1) / TREE_WIDTH + 1;
}

static inline void tree_set_child(box_tree *tree, int level, int32_t child, const rectangle *bounds) {
  tree_node *node = &tree->nodes[level][child / TREE_WIDTH];
  int at = child % TREE_WIDTH;
  node->x1[at] = bounds->x1;
  node->y1[at] = bounds->y1;
  node->x2[at] = bounds->x2;
  node->y2[at] = bounds->y2;
  node->area[at] = bounds->area;
  tree->live[level][child / TREE_WIDTH] |= 1U << at;
}

static inline bool tree_allocate(box_tree *tree, int32_t leaves) {
  size_t room = (size_t)leaves / (TREE_WIDTH - 1) + TREE_MAX_LEVELS;
  tree->memory = calloc(1, room * (sizeof(tree_node) + 1) + (size_t)leaves * (2 * sizeof(int32_t) + 1));
  if (!tree->memory) return false;
  tree->nodes[1] = tree->memory;
  tree->found = (int32_t *)(tree->nodes[1] + room);
  tree->frontier = tree->found + leaves;
  tree->live[0] = (uint8_t *)(tree->frontier + leaves);
  tree->live[1] = tree->live[0] + leaves;
  return true;
}

/* Slot i holds bounds[index of entries[i]]. There is at least one. The caller frees `memory`. */
static inline bool box_tree_build(box_tree *tree, const rectangle *bounds, const uint64_t *entries,
                                  int32_t count) {
  int32_t leaves = tree_groups(count);
  if (!tree_allocate(tree, leaves)) return false;
  for (int32_t leaf = 0; leaf < leaves; leaf++) {
    const uint64_t *items = entries + leaf * TREE_WIDTH;
    int size = LESSER(count - leaf * TREE_WIDTH, TREE_WIDTH);
    for (int i = 0; i < TREE_WIDTH && leaf + 3 < leaves; i++)
      prefetch(&bounds[RADIX_INDEX(items[2 * TREE_WIDTH + i])], sizeof *bounds);
    rectangle whole = bounds[RADIX_INDEX(items[0])];
    for (int i = 1; i < size; i++) rectangle_cover(&whole, &bounds[RADIX_INDEX(items[i])]);
    tree->live[0][leaf] = (uint8_t)((1U << size) - 1);
    tree_set_child(tree, 1, leaf, &whole);
  }
  int level = 1;
  for (int32_t width = tree_groups(leaves); width > 1; width = tree_groups(width), level++) {
    tree->nodes[level + 1] = tree->nodes[level] + width;
    tree->live[level + 1] = tree->live[level] + width;
    for (int32_t child = 0; child < width; child++) {
      const tree_node *node = &tree->nodes[level][child];
      rectangle whole = {INFINITY, INFINITY, -INFINITY, -INFINITY, INFINITY};
      for (int i = 0; tree->live[level][child] >> i; i++) {
        rectangle part = {node->x1[i], node->y1[i], node->x2[i], node->y2[i], node->area[i]};
        rectangle_cover(&whole, &part);
      }
      tree_set_child(tree, level + 1, child, &whole);
    }
  }
  tree->root_level = level;
  return true;
}

/* Lists in `found` the live leaves that reach right of query->x1, left of query->x2, and likewise in y, and
 * hold an item no larger than query->area. Returns their number. The query may be inside out, to ask for
 * leaves that span it. */
LANES_INLINE int32_t box_tree_find(box_tree *tree, const rectangle *query) {
  lanes x1 = lanes_all(query->x1), y1 = lanes_all(query->y1);
  lanes x2 = lanes_all(query->x2), y2 = lanes_all(query->y2), area = lanes_all(query->area);
  int32_t count = 1, *parents = tree->found, *children = tree->frontier;
  parents[0] = 0;
  for (int level = tree->root_level; level > 0; level--) {
    int32_t next = 0;
    for (int32_t i = 0; i < count; i++) {
      int32_t parent = parents[i];
      const tree_node *node = &tree->nodes[level][parent];
      unsigned hits = 0;
      for (int at = 0; at < TREE_WIDTH; at += LANE_COUNT) {
        lanes_mask across = lanes_both(lanes_at_most(x1, lanes_load(node->x2 + at)),
                                       lanes_at_most(lanes_load(node->x1 + at), x2));
        lanes_mask down = lanes_both(lanes_at_most(y1, lanes_load(node->y2 + at)),
                                     lanes_at_most(lanes_load(node->y1 + at), y2));
        lanes_mask small = lanes_at_most(lanes_load(node->area + at), area);
        hits |= lanes_bits(lanes_both(lanes_both(across, down), small)) << at;
      }
      for (hits &= tree->live[level][parent]; hits; hits &= hits - 1)
        children[next++] = parent * TREE_WIDTH + lowest_bit(hits);
    }
    int32_t *listed = children;
    children = parents;
    parents = listed;
    count = next;
  }
  tree->found = parents;
  tree->frontier = children;
  return count;
}

/* Starts to fetch what a search near `leaf` reads last. */
LANES_INLINE void box_tree_prefetch(const box_tree *tree, int32_t leaf) {
  prefetch(&tree->nodes[1][leaf / TREE_WIDTH], sizeof(tree_node) + 32);
}

/* Removes the items of `leaf` whose bits are set. */
static inline void box_tree_remove(box_tree *tree, uint32_t leaf, unsigned bits) {
  uint32_t at = leaf;
  for (int level = 0; !(tree->live[level][at] &= ~bits) && level < tree->root_level; level++) {
    bits = 1U << at % TREE_WIDTH;
    at /= TREE_WIDTH;
  }
}

#endif
