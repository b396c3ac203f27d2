/* Greedy non-maximum suppression on the CPU, for boxes of any kind. Two boxes clash when their IoU is too
 * high. A live box that clashes with no better live box is kept, and strikes those it clashes with out of a
 * tree. In whatever order such boxes are found, the result is that of a visit by falling score, so they are
 * sought along the tree's leaves, which keeps memory in cache, and only the survivors are sorted. Boxes with
 * different labels go in different trees, which threads share out.
 *
 * The source that includes this file defines LEAF_FIELDS first, and later the functions that are declared
 * here and in box_order.h. Field f of the box in place p of a leaf is leaf[f * TREE_WIDTH + p]. */
#ifndef OPS_COMMON_SUPPRESS_H
#define OPS_COMMON_SUPPRESS_H

#include "box_order.h"
#include "score_key.h"

enum { LEAF_SIZE = LEAF_FIELDS * TREE_WIDTH, LEAF_LOOKAHEAD = 4 };

typedef struct suppress_job {
  box_list boxes;
  const kiln_scalar *scores;
  uint64_t *entries, *spare; /* one for each box, with each label's together */
  int32_t *group_starts;
  bool *kept; /* by index */
} suppress_job;

/* The boxes of one label. */
typedef struct suppress_group {
  const kiln_scalar *scores;
  box_tree tree;
  uint64_t *entries; /* by slot, best first within each leaf: the top of the score's key, and the index */
  uint32_t *chain;
  uint8_t *clashes; /* for each leaf in tree.found, a bit for each live box that clashes */
} suppress_group;

/* The box whose clashes are sought. */
typedef struct suppress_probe {
  lanes box[LEAF_FIELDS]; /* each field in every lane */
  uint64_t entry, rival;  /* at first the same */
} suppress_probe;

/* Fills a leaf with the boxes of `size` entries, and widens `whole` to cover them. */
LANES_INLINE void box_fill_leaf(const box_list *boxes, const uint64_t *entries, int size, lane *leaf,
                                rectangle *whole);

/* Sets a query for box_tree_find that misses no box which clashes with this one of a leaf. */
LANES_INLINE void box_query(const box_rule *rule, const lane *fields, rectangle *query);

/* A bit for each box of `leaf` that clashes with the probe; only those in `wanted` matter. Once a better box
 * is found to clash, a costly test may note it in `rival`, and leave out all that are no better. */
LANES_INLINE unsigned box_clashes(const box_rule *rule, const suppress_group *group, suppress_probe *probe,
                                  uint32_t leaf, unsigned wanted);

#define suppress_leaf(group, leaf) ((group)->tree.leaves + (size_t)(leaf)*LEAF_SIZE)

/* Whether the first entry has the better score, or the same and the lower index. */
LANES_INLINE bool suppress_precedes(const suppress_group *group, uint64_t first, uint64_t second) {
  if (sizeof(kiln_scalar) > 4 && RADIX_KEY(first) == RADIX_KEY(second)) {
    first = RADIX_ENTRY(score_key(group->scores[RADIX_INDEX(first)]), first);
    second = RADIX_ENTRY(score_key(group->scores[RADIX_INDEX(second)]), second);
  }
  return first < second;
}

/* Fills tree.found and `clashes` for the box in `slot`. Returns how many leaves, or 0 without a clash. */
LANES_INLINE int32_t suppress_search(const box_rule *rule, suppress_group *group, const tree_start *start,
                                     uint32_t slot) {
  box_tree *tree = &group->tree;
  uint32_t home = slot / TREE_WIDTH, own_bit = 1U << slot % TREE_WIDTH, any = 0;
  const lane *fields = suppress_leaf(group, home) + slot % TREE_WIDTH;
  rectangle query;
  box_query(rule, fields, &query);
  int32_t count = box_tree_find(tree, start, &query);
  suppress_probe probe;
  probe.entry = probe.rival = group->entries[slot];
  for (int field = 0; field < LEAF_FIELDS; field++) probe.box[field] = lanes_all(fields[field * TREE_WIDTH]);
  for (int32_t i = 0; i < count; i++) {
    uint32_t leaf = tree->found[i], live = tree->live[0][leaf] & ~(leaf == home ? own_bit : 0);
    unsigned clashes = box_clashes(rule, group, &probe, leaf, live) & live;
    group->clashes[i] = (uint8_t)clashes;
    any |= clashes;
  }
  return any ? count : 0;
}

/* The best of a box and those that its search found. The choice is random, so it is made without branches. */
LANES_INLINE uint32_t suppress_best(const suppress_group *group, uint32_t slot, int32_t leaves) {
  uint64_t best = group->entries[slot];
  for (int32_t i = 0; i < leaves; i++) {
    unsigned clashes = group->clashes[i], first = lowest_bit(clashes | 1U << TREE_WIDTH);
    uint32_t rival = group->tree.found[i] * TREE_WIDTH + first % TREE_WIDTH;
    uint64_t wins = suppress_precedes(group, group->entries[rival], best) & (clashes != 0);
    slot ^= (slot ^ rival) & -wins;
    best ^= (best ^ group->entries[rival]) & -wins;
  }
  return slot;
}

/* Empties a leaf, by following a chain of ever better boxes from each live one. A link is the best rival of
 * the one before, so the box that ends the chain strikes only that one from it: there are three searches at
 * most for each survivor. */
static inline void suppress_sweep(const suppress_job *job, suppress_group *group, uint32_t leaf,
                                  const tree_start *nearby) {
  box_tree *tree = &group->tree;
  const uint8_t *live = tree->live[0];
  for (int32_t length = 0; live[leaf];) {
    uint32_t slot = length ? group->chain[--length] : leaf * TREE_WIDTH + lowest_bit(live[leaf]);
    uint32_t home = slot / TREE_WIDTH, bit = 1U << slot % TREE_WIDTH;
    if (!(live[home] & bit)) continue;
    int32_t found = suppress_search(job->boxes.rule, group, home == leaf ? nearby : &tree->root, slot);
    uint32_t best = suppress_best(group, slot, found);
    if (best == slot) {
      job->kept[RADIX_INDEX(group->entries[slot])] = true;
      for (int32_t i = 0; i < found; i++) box_tree_remove(tree, tree->found[i], group->clashes[i]);
      box_tree_remove(tree, home, bit);
    } else {
      group->chain[length++] = slot;
      group->chain[length++] = best;
    }
  }
}

/* Empties the leaves under a node. Each child's searches start from a narrowing of the node's own start, so
 * their cost does not grow with the tree's depth. */
static void suppress_sweep_node(const suppress_job *job, suppress_group *group, int level, int32_t node,
                                const tree_start *wider) {
  for (const uint8_t *live = &group->tree.live[level][node]; *live;) {
    int32_t child = node * TREE_WIDTH + lowest_bit(*live);
    tree_start nearby;
    box_tree_focus(&group->tree, level - 1, child, wider, &nearby);
    if (level > 1)
      suppress_sweep_node(job, group, level - 1, child, &nearby);
    else
      suppress_sweep(job, group, child, &nearby);
  }
}

/* Keys a leaf's entries by score, and puts the best first. */
LANES_INLINE void suppress_rank_leaf(const suppress_group *group, uint64_t *entries, int size) {
  uint64_t keyed[TREE_WIDTH];
  for (int i = 0; i < size; i++) {
    uint64_t key = score_key(group->scores[RADIX_INDEX(entries[i])]);
    keyed[i] = RADIX_ENTRY(key >> (8 * sizeof(kiln_scalar) - 32), entries[i]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < size; i++) {
    int64_t place = 0;
    for (int other = 0; other < size; other++)
      place += other != i && suppress_precedes(group, keyed[other], keyed[i]);
    entries[place] = keyed[i];
  }
}

LANES_INLINE void suppress_fill_leaf(const box_list *boxes, suppress_group *group, int32_t leaf, int size) {
  rectangle whole = RECTANGLE_EMPTY;
  suppress_rank_leaf(group, group->entries + leaf * TREE_WIDTH, size);
  box_fill_leaf(boxes, group->entries + leaf * TREE_WIDTH, size, suppress_leaf(group, leaf), &whole);
  box_tree_set_leaf(&group->tree, leaf, size, &whole);
}

static inline void suppress_fill_tree(const box_list *boxes, suppress_group *group, int32_t count) {
  int32_t last = tree_groups(count) - 1;
  for (int32_t leaf = 0; leaf < last; leaf++) {
    for (int i = 0; leaf + LEAF_LOOKAHEAD < last && i < TREE_WIDTH; i++) {
      uint64_t later = group->entries[(leaf + LEAF_LOOKAHEAD) * TREE_WIDTH + i];
      prefetch(box_row(boxes, later), 1);
      prefetch(group->scores + RADIX_INDEX(later), 1);
    }
    suppress_fill_leaf(boxes, group, leaf, TREE_WIDTH);
  }
  memset(suppress_leaf(group, last), 0, LEAF_SIZE * sizeof(lane));
  suppress_fill_leaf(boxes, group, last, count - last * TREE_WIDTH);
  box_tree_finish(&group->tree, last + 1);
}

/* Once the entries are arranged, `spare` holds the chain and the clashes. */
static inline void suppress_label(const suppress_job *job, uint64_t *entries, uint64_t *spare,
                                  int32_t count) {
  suppress_group group = {.scores = job->scores, .entries = entries, .chain = (uint32_t *)spare};
  group.clashes = (uint8_t *)(group.chain + count);
  if (!box_tree_open(&group.tree, tree_groups(count), LEAF_SIZE)) {
    kiln_fail("not enough memory for %d boxes", count);
    return;
  }
  boxes_arrange(&job->boxes, entries, spare, count);
  suppress_fill_tree(&job->boxes, &group, count);
  suppress_sweep_node(job, &group, group.tree.root.level, 0, &group.tree.root);
  free(group.tree.memory);
}

static inline void suppress_labels(int64_t begin, int64_t end, void *user) {
  const suppress_job *job = user;
  for (int64_t group = begin; group < end; group++) {
    int32_t start = job->group_starts[group], count = job->group_starts[group + 1] - start;
    if (count == 1) job->kept[RADIX_INDEX(job->entries[start])] = true;
    if (count > 1) suppress_label(job, job->entries + start, job->spare + start, count);
  }
}

/* Keeps the boxes that can overlap nothing, puts the rest in groups by label, and returns how many groups. */
static inline int32_t suppress_enter(const suppress_job *job, const int64_t *labels, int32_t boxes) {
  uint64_t *entries = job->entries;
  int32_t count = 0, groups = 1;
  for (int32_t i = 0; i < boxes; i++) {
    rectangle place;
    bool takes_part = box_place(job->boxes.rule, box_row(&job->boxes, i), &place);
    job->kept[i] = !takes_part;
    entries[count] = RADIX_ENTRY(0, i);
    count += takes_part;
  }
  for (int shift = 0; labels && shift < 64; shift += 32) {
    for (int32_t i = 0; i < count; i++)
      entries[i] = RADIX_ENTRY((uint64_t)labels[RADIX_INDEX(entries[i])] >> shift, entries[i]);
    radix_sort(entries, job->spare, count);
  }
  job->group_starts[0] = 0;
  for (int32_t i = 1; labels && i < count; i++)
    if (labels[RADIX_INDEX(entries[i])] != labels[RADIX_INDEX(entries[i - 1])])
      job->group_starts[groups++] = i;
  job->group_starts[groups] = count;
  return groups;
}

static inline kiln_status suppress_output(const suppress_job *job, int32_t boxes) {
  uint64_t *entries = job->entries;
  int64_t count = 0;
  for (int32_t i = 0; i < boxes; i++) {
    entries[count] = RADIX_ENTRY(0, i);
    count += job->kept[i];
  }
  for (size_t shift = 0; shift < 8 * sizeof(kiln_scalar); shift += 32) {
    for (int64_t i = 0; i < count; i++)
      entries[i] = RADIX_ENTRY(score_key(job->scores[RADIX_INDEX(entries[i])]) >> shift, entries[i]);
    radix_sort(entries, job->spare, (int32_t)count);
  }
  kiln_tensor *keep = kiln_output(KILN_INT64, KILN_DEVICE_CPU, 1, &count);
  if (!keep) return KILN_ERROR;
  int64_t *indices = keep->data;
  for (int64_t i = 0, kept = count; i < kept; i++) indices[i] = RADIX_INDEX(entries[i]);
  return KILN_OK;
}

/* Makes the call's result: the survivors' indices, best first. `labels` may be null. */
static inline kiln_status suppress(const box_list *boxes, const kiln_scalar *scores, const int64_t *labels,
                                   int32_t count) {
  size_t room = (size_t)count + 1, starts = labels ? room + 1 : 2;
  suppress_job job = {.boxes = *boxes, .scores = scores};
  job.entries = malloc(room * (2 * sizeof(uint64_t) + sizeof(bool)) + starts * sizeof(int32_t));
  if (!job.entries) return kiln_fail("not enough memory for %d boxes", count);
  job.spare = job.entries + room;
  job.group_starts = (int32_t *)(job.spare + room);
  job.kept = (bool *)(job.group_starts + starts);
  int32_t groups = suppress_enter(&job, labels, count);
  kiln_status status = kiln_parallel_for(groups, count < 2048 ? groups : 1, suppress_labels, &job);
  if (status == KILN_OK) status = suppress_output(&job, count);
  free(job.entries);
  return status;
}

#endif
