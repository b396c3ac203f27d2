/* Greedy non-maximum suppression on the CPU, for boxes of any kind. Each survivor strikes its live neighbours
 * out of a tree, so the time follows the number of overlaps, not the square of the number of boxes. Boxes
 * with different labels go in different trees, which threads share out. */
#ifndef OPS_COMMON_SUPPRESS_H
#define OPS_COMMON_SUPPRESS_H

#include "box_tree.h"
#include "score_key.h"

/* The order of scores is random in the plane, so memory is asked for this many boxes ahead. */
enum { SUPPRESS_LOOKAHEAD = 4, GATHER_LOOKAHEAD = 16 };

/* What a kind of box provides. A leaf holds TREE_WIDTH boxes in any layout, and starts as zeros. */
typedef struct suppress_rule {
  const void *user, *rows;
  size_t row_bytes, leaf_bytes;
  /* Returns false for a box that can neither strike nor be struck. */
  bool (*bound)(const void *user, const void *row, rectangle *bounds);
  void (*store)(const void *user, const void *row, void *leaf, int position);
  /* Removes from the tree every box that the one in `slot` overlaps too much. */
  void (*strike)(const void *user, const void *leaves, int32_t slot, box_tree *tree);
} suppress_rule;

/* Arrays are indexed by rank (0 for the best score), or by position in `members`. */
typedef struct suppress_job {
  const suppress_rule *rule;
  uint64_t *order;   /* the box of each rank */
  uint64_t *members; /* the ranks of each label together, rising */
  uint64_t *entries, *spare;
  rectangle *bounds;
  int32_t *group_starts, *slots;
  bool *dropped;
} suppress_job;

/* Visits a group's boxes best first. `slots` is negative for those that are not in the tree. */
static inline void suppress_sweep(const suppress_job *job, int32_t begin, int32_t end, const void *leaves,
                                  box_tree *tree) {
  for (int32_t member = begin; member < end; member++) {
    int32_t slot = job->slots[member],
            later = job->slots[member + LESSER(SUPPRESS_LOOKAHEAD, end - 1 - member)];
    if (later >= 0 && tree->live[0][later / TREE_WIDTH] >> later % TREE_WIDTH & 1) {
      prefetch((const char *)leaves + later / TREE_WIDTH * job->rule->leaf_bytes, job->rule->leaf_bytes + 32);
      box_tree_prefetch(tree, later / TREE_WIDTH);
    }
    if (slot < 0) continue;
    unsigned bit = 1U << slot % TREE_WIDTH;
    if (tree->live[0][slot / TREE_WIDTH] & bit) {
      box_tree_remove(tree, slot / TREE_WIDTH, bit);
      job->rule->strike(job->rule->user, leaves, slot, tree);
    } else {
      job->dropped[RADIX_INDEX(job->members[member])] = true;
    }
  }
}

static inline int32_t suppress_box_of(const suppress_job *job, int32_t member) {
  return RADIX_INDEX(job->order[RADIX_INDEX(job->members[member])]);
}

/* The row of boxes[at], out of a list that is being read in order. */
LANES_INLINE const void *suppress_row(const suppress_rule *rule, const uint64_t *boxes, int32_t at,
                                      int32_t count) {
  const char *rows = rule->rows;
  if (count - at > GATHER_LOOKAHEAD)
    prefetch(rows + boxes[at + GATHER_LOOKAHEAD] * rule->row_bytes, rule->row_bytes);
  return rows + boxes[at] * rule->row_bytes;
}

/* Makes an entry for each member that takes part, and returns their number. */
static inline int32_t suppress_enter(const suppress_job *job, int32_t begin, int32_t size) {
  const suppress_rule *rule = job->rule;
  uint64_t *boxes = job->spare + begin;
  int32_t count = 0;
  for (int32_t i = 0; i < size; i++) boxes[i] = suppress_box_of(job, begin + i);
  for (int32_t i = 0; i < size; i++) {
    job->slots[begin + i] = -1;
    if (rule->bound(rule->user, suppress_row(rule, boxes, i, size), &job->bounds[begin + i]))
      job->entries[begin + count++] = RADIX_ENTRY(0, begin + i);
  }
  return count;
}

static inline void suppress_fill_leaves(const suppress_job *job, int32_t begin, int32_t count, char *leaves) {
  const suppress_rule *rule = job->rule;
  uint64_t *boxes = job->spare + begin;
  for (int32_t slot = 0; slot < count; slot++) {
    int32_t member = RADIX_INDEX(job->entries[begin + slot]);
    job->slots[member] = slot;
    boxes[slot] = suppress_box_of(job, member);
  }
  for (int32_t slot = 0; slot < count; slot++) {
    void *leaf = leaves + slot / TREE_WIDTH * rule->leaf_bytes;
    rule->store(rule->user, suppress_row(rule, boxes, slot, count), leaf, slot % TREE_WIDTH);
  }
}

static inline bool suppress_group(const suppress_job *job, int32_t begin, int32_t end) {
  int32_t count = suppress_enter(job, begin, end - begin);
  if (count < 2) return true;
  box_tree_arrange(job->bounds, job->entries + begin, job->spare + begin, count);
  box_tree tree;
  char *leaves = calloc((size_t)tree_groups(count), job->rule->leaf_bytes);
  bool built = leaves && box_tree_build(&tree, job->bounds, job->entries + begin, count);
  if (built) {
    suppress_fill_leaves(job, begin, count, leaves);
    suppress_sweep(job, begin, end, leaves, &tree);
    free(tree.memory);
  }
  free(leaves);
  return built;
}

static inline void suppress_groups(int64_t begin, int64_t end, void *user) {
  const suppress_job *job = user;
  for (int64_t group = begin; group < end; group++) {
    if (!suppress_group(job, job->group_starts[group], job->group_starts[group + 1]))
      kiln_fail("not enough memory for the boxes");
  }
}

/* Fills `order`, `members` and `group_starts`, and returns the number of groups. */
static inline int32_t suppress_sort(suppress_job *job, const kiln_scalar *scores, const int64_t *labels,
                                    int32_t count) {
  uint64_t *keys = job->entries;
  for (int32_t i = 0; i < count; i++) {
    keys[i] = score_key(scores[i]);
    job->order[i] = job->members[i] = RADIX_ENTRY(0, i);
  }
  radix_sort_by(keys, job->order, job->spare, count);
  int32_t groups = 1;
  job->group_starts[0] = 0;
  if (labels) {
    for (int32_t rank = 0; rank < count; rank++) keys[rank] = (uint64_t)labels[RADIX_INDEX(job->order[rank])];
    radix_sort_by(keys, job->members, job->spare, count);
    for (int32_t i = 1; i < count; i++) {
      if (keys[RADIX_INDEX(job->members[i])] != keys[RADIX_INDEX(job->members[i - 1])])
        job->group_starts[groups++] = i;
    }
  }
  job->group_starts[groups] = count;
  return groups;
}

static inline kiln_status suppress_output(const suppress_job *job, int32_t count) {
  int64_t kept = 0;
  for (int32_t rank = 0; rank < count; rank++) {
    job->spare[kept] = (uint64_t)RADIX_INDEX(job->order[rank]);
    kept += !job->dropped[rank];
  }
  kiln_tensor *keep = kiln_output(KILN_INT64, KILN_DEVICE_CPU, 1, &kept);
  if (!keep) return KILN_ERROR;
  if (kept) memcpy(keep->data, job->spare, (size_t)kept * sizeof(int64_t));
  return KILN_OK;
}

/* Makes the call's result: the survivors' indices, best first. `labels` may be null. */
static inline kiln_status suppress(const suppress_rule *rule, const kiln_scalar *scores,
                                   const int64_t *labels, int32_t count) {
  size_t room = (size_t)count + 2;
  suppress_job job = {.rule = rule};
  job.order = malloc(room * (4 * sizeof(uint64_t) + sizeof(rectangle) + 2 * sizeof(int32_t) + sizeof(bool)));
  if (!job.order) return kiln_fail("not enough memory for %d boxes", count);
  job.members = job.order + room;
  job.entries = job.members + room;
  job.spare = job.entries + room;
  job.bounds = (rectangle *)(job.spare + room);
  job.group_starts = (int32_t *)(job.bounds + room);
  job.slots = job.group_starts + room;
  job.dropped = memset(job.slots + room, 0, room * sizeof(bool));
  int32_t groups = suppress_sort(&job, scores, labels, count);
  kiln_status status = kiln_parallel_for(groups, count < 2048 ? groups : 1, suppress_groups, &job);
  if (status == KILN_OK) status = suppress_output(&job, count);
  free(job.order);
  return status;
}

#endif
