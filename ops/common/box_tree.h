/* An eight-way tree of bounding rectangles, built once, from which items are removed. It finds the leaves
 * that may hold a live item touching a rectangle; what a leaf holds is its user's business. Item `slot` is
 * bit slot % 8 of leaf slot / 8, and a node is live while anything below it is. */
#ifndef OPS_COMMON_BOX_TREE_H
#define OPS_COMMON_BOX_TREE_H

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lanes.h"

enum { TREE_WIDTH = 8, TREE_MAX_LEVELS = 12, START_NODES = 4 };

/* `area` is that of the item inside, or the least among several. */
typedef struct rectangle {
  lane x1, y1, x2, y2, area;
} rectangle;

#define RECTANGLE_EMPTY                                                                                      \
  { INFINITY, INFINITY, -INFINITY, -INFINITY, INFINITY }

typedef struct tree_node {
  lane x1[TREE_WIDTH], y1[TREE_WIDTH], x2[TREE_WIDTH], y2[TREE_WIDTH], area[TREE_WIDTH];
} tree_node;

/* Nodes of one level, from which a search starts. */
typedef struct tree_start {
  int level, count;
  int32_t nodes[START_NODES];
} tree_start;

typedef struct box_tree {
  tree_start root;
  tree_node *nodes[TREE_MAX_LEVELS]; /* by level; level 0 is the leaves, which have no nodes */
  uint8_t *live[TREE_MAX_LEVELS];
  int32_t *found, *frontier;
  lane *leaves;
  void *memory;
} box_tree;

static inline void rectangle_cover(rectangle *whole, const rectangle *part) {
  whole->x1 = LESSER(whole->x1, part->x1);
  whole->y1 = LESSER(whole->y1, part->y1);
  whole->x2 = GREATER(whole->x2, part->x2);
  whole->y2 = GREATER(whole->y2, part->y2);
  whole->area = LESSER(whole->area, part->area);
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

/* Makes room for at least one leaf, with `leaf_size` unset numbers for each. The caller frees `memory`. */
static inline bool box_tree_open(box_tree *tree, int32_t leaves, size_t leaf_size) {
  size_t nodes = (size_t)leaves / (TREE_WIDTH - 1) + TREE_MAX_LEVELS, list = (size_t)leaves + TREE_WIDTH;
  size_t zeroed = nodes * (sizeof(tree_node) + 1) + 2 * list * sizeof(int32_t) + leaves;
  tree->memory = malloc(CACHE_LINE + leaves * leaf_size * sizeof(lane) + zeroed);
  if (!tree->memory) return false;
  tree->leaves = on_cache_line(tree->memory);
  tree->nodes[1] = memset(tree->leaves + leaves * leaf_size, 0, zeroed);
  tree->found = (int32_t *)(tree->nodes[1] + nodes);
  tree->frontier = tree->found + list;
  tree->live[0] = (uint8_t *)(tree->frontier + list);
  tree->live[1] = tree->live[0] + leaves;
  return true;
}

/* Says that the first `size` slots of a leaf hold items, which `whole` covers. */
static inline void box_tree_set_leaf(box_tree *tree, int32_t leaf, int size, const rectangle *whole) {
  tree->live[0][leaf] = (uint8_t)((1U << size) - 1);
  tree_set_child(tree, 1, leaf, whole);
}

/* Builds the upper levels, once every leaf is set. */
static inline void box_tree_finish(box_tree *tree, int32_t leaves) {
  int level = 1;
  for (int32_t width = tree_groups(leaves); width > 1; width = tree_groups(width), level++) {
    tree->nodes[level + 1] = tree->nodes[level] + width;
    tree->live[level + 1] = tree->live[level] + width;
    for (int32_t child = 0; child < width; child++) {
      const tree_node *node = &tree->nodes[level][child];
      rectangle whole = RECTANGLE_EMPTY;
      for (int i = 0; tree->live[level][child] >> i; i++) {
        rectangle part = {node->x1[i], node->y1[i], node->x2[i], node->y2[i], node->area[i]};
        rectangle_cover(&whole, &part);
      }
      tree_set_child(tree, level + 1, child, &whole);
    }
  }
  tree->root = (tree_start){level, 1, {0}};
}

/* Lists the live children of `count` nodes that answer a query, and returns their number. */
LANES_INLINE int32_t tree_descend(const box_tree *tree, const rectangle *query, int level,
                                  const int32_t *parents, int32_t count, int32_t *children) {
  lanes x1 = lanes_all(query->x1), y1 = lanes_all(query->y1);
  lanes x2 = lanes_all(query->x2), y2 = lanes_all(query->y2), area = lanes_all(query->area);
  const tree_node *nodes = tree->nodes[level];
  const uint8_t *live = tree->live[level];
  int32_t listed = 0;
  for (int32_t i = 0; i < count; i++) {
    int32_t parent = parents[i];
    const tree_node *node = &nodes[parent];
    unsigned hits = 0;
    for (int at = 0; at < TREE_WIDTH; at += LANE_COUNT) {
      lanes_mask across = lanes_both(lanes_at_most(x1, lanes_load(node->x2 + at)),
                                     lanes_at_most(lanes_load(node->x1 + at), x2));
      lanes_mask down = lanes_both(lanes_at_most(y1, lanes_load(node->y2 + at)),
                                   lanes_at_most(lanes_load(node->y1 + at), y2));
      lanes_mask small = lanes_at_most(lanes_load(node->area + at), area);
      hits |= lanes_bits(lanes_both(lanes_both(across, down), small)) << at;
    }
    listed += list_bits(hits & live[parent], parent * TREE_WIDTH, children + listed);
  }
  return listed;
}

/* Lists in `found` the live leaves that reach right of query->x1, left of query->x2, and likewise in y, and
 * hold an item no larger than query->area. Returns their number. The query may be inside out, to ask for
 * leaves that span it. */
LANES_INLINE int32_t box_tree_find(box_tree *tree, const tree_start *start, const rectangle *query) {
  int32_t count = start->count;
  const int32_t *parents = start->nodes;
  for (int level = start->level; level > 0; level--) {
    int32_t *children = level % 2 ? tree->found : tree->frontier;
    count = tree_descend(tree, query, level, parents, count, children);
    parents = children;
  }
  return count;
}

/* Sets a start, as low as few nodes allow, for queries that reach no further than the items under `child` of
 * a level, where level 0 is the leaves. It goes on from `wider`, which must serve those queries too. */
LANES_INLINE void box_tree_focus(const box_tree *tree, int level, int32_t child, const tree_start *wider,
                                 tree_start *start) {
  const tree_node *node = &tree->nodes[level + 1][child / TREE_WIDTH];
  int at = child % TREE_WIDTH;
  rectangle query = {node->x1[at], node->y1[at], node->x2[at], node->y2[at], INFINITY};
  int32_t children[START_NODES * TREE_WIDTH];
  for (*start = *wider; start->level > 1; start->level--) {
    int32_t count = tree_descend(tree, &query, start->level, start->nodes, start->count, children);
    if (count > START_NODES) break;
    for (start->count = 0; start->count < count; start->count++)
      start->nodes[start->count] = children[start->count];
  }
}

/* Removes the items of `leaf` whose bits are set. */
static inline void box_tree_remove(box_tree *tree, uint32_t leaf, unsigned bits) {
  uint32_t at = leaf;
  for (int level = 0; !(tree->live[level][at] &= ~bits) && level < tree->root.level; level++) {
    bits = 1U << at % TREE_WIDTH;
    at /= TREE_WIDTH;
  }
}

#endif
