/* Exact nearest neighbours on the CPU: a depth-first search that takes each node's children nearest first. */
#ifndef KILN_OPS_CLOUD_NEAREST_H
#define KILN_OPS_CLOUD_NEAREST_H

#include "build.h"
#include "shortlist.h"

typedef struct nearest_job {
  const kiln_scalar *points, *queries;
  int64_t *indices;
  kiln_scalar *distances;
  int64_t n, m, dim, k;
  int64_t missing;                         /* the index written where there is no neighbour */
  void (*answer)(struct nearest_job *job); /* search_tree, or another way to answer one cloud's queries */
  const cloud_tree *tree;
  const int32_t *order; /* in which to take the queries; null for their own */
} nearest_job;

/* Offers a leaf's points to a query's list. */
LANES_INLINE void offer_leaf(const cloud_tree *tree, int64_t leaf, const kiln_scalar *query, int64_t dim,
                             shortlist *list) {
  kiln_scalar distances[LEAF];
  prefetch(tree->indices + leaf * LEAF, LEAF * sizeof *tree->indices);
  leaf_distances(tree, leaf, query, dim, distances);
  uint32_t close = which_at_most(distances, LEAF, list->worst.distance);
  shortlist_offer(list, distances, tree->indices + leaf * LEAF, close);
}

/* Returns the number of leaves that it read. */
LANES_INLINE int64_t search_nearest(const cloud_tree *tree, const kiln_scalar *query, int64_t dim,
                                    shortlist *list) {
  kiln_scalar bounds[TREE_LEVELS * FAN];
  int level = tree->top;
  int64_t node = 0, leaves_read = 0;
  child_distances(tree, tree->base[level], query, dim, bounds + level * FAN);
  for (;;) {
    kiln_scalar bound = least_of(bounds + level * FAN, FAN);
    if (bound > list->worst.distance) {
      if (level++ == tree->top) return leaves_read;
      node /= FAN;
      continue;
    }
    int nearest = lowest_bit(which_equal(bounds + level * FAN, FAN, bound));
    int64_t child = node * FAN + nearest;
    set_child((scalar_bits *)(bounds + level * FAN), nearest, SCALAR_INFINITY_BITS);
    /* Without this, every query would visit every copy of a repeated point, such as a cloud's padding. */
    if (bound == list->worst.distance && tree->first[tree->base[level] * FAN + child] > list->worst.index)
      continue;
    if (level > 0) {
      node = child;
      level--;
      child_distances(tree, tree->base[level] + node, query, dim, bounds + level * FAN);
    } else {
      offer_leaf(tree, child, query, dim, list);
      leaves_read++;
    }
  }
}

/* The query before, and the usual squared distance to the k-th neighbour round there. */
typedef struct search_hint {
  const kiln_scalar *query;
  kiln_scalar reach;
} search_hint;

/* A hint holds within HINT_RANGE times its reach, and is given HINT_MARGIN. With a smaller k than
 * HINT_LEAST_K, reaches vary too much. */
enum { HINT_LEAST_K = 8, HINT_RANGE = 32 };
#define HINT_MARGIN 1.7F

/* Nearby queries find their neighbours about as far away. A search within that limit lets fewer points pass
 * through the list, and if it fills the list, no point beyond can belong there. If not, it is made again. */
LANES_INLINE void answer_query(const cloud_tree *tree, const kiln_scalar *query, int64_t dim,
                               search_hint *hint, shortlist *list) {
  if (!point_is_finite(query, dim)) {
    shortlist_clear(list, SCALAR_MAX);
    return;
  }
  kiln_scalar apart = 0;
  for (int64_t axis = 0; axis < dim; axis++)
    apart += (query[axis] - hint->query[axis]) * (query[axis] - hint->query[axis]);
  int holds = list->k >= HINT_LEAST_K && apart < HINT_RANGE * hint->reach && hint->reach < SCALAR_MAX / 2;
  for (kiln_scalar limit = holds ? hint->reach * HINT_MARGIN : SCALAR_MAX;; limit = SCALAR_MAX) {
    shortlist_clear(list, limit);
    search_nearest(tree, query, dim, list);
    if (list->worst.index != INT32_MAX || limit == SCALAR_MAX) break;
  }
  hint->query = query;
  hint->reach = holds ? hint->reach / 2 + list->worst.distance / 2 : list->worst.distance;
}

static kiln_status nearest_open_list(const nearest_job *job, shortlist *list) {
  return shortlist_open(list, job->k <= job->n ? job->k : job->n + 1);
}

/* Writes a query's rows of the results. */
LANES_INLINE void nearest_write(const nearest_job *job, int64_t query, shortlist *list) {
  int64_t *indices = job->indices + query * job->k;
  kiln_scalar *distances = job->distances + query * job->k;
  for (int64_t j = shortlist_take(list, indices, distances); j < job->k; j++) {
    indices[j] = job->missing;
    distances[j] = SCALAR_INFINITY;
  }
}

static void nearest_queries(int64_t begin, int64_t end, void *user) {
  const nearest_job *job = user;
  shortlist list;
  if (nearest_open_list(job, &list) != KILN_OK) return;
  search_hint hint = {job->queries, 0};
  for (int64_t turn = begin; turn < end; turn++) {
    int64_t i = job->order ? job->order[turn] : turn;
    if (job->order && turn + 2 < end) {
      int64_t soon = job->order[turn + 2];
      prefetch(job->queries + soon * job->dim, 1);
      prefetch(job->indices + soon * job->k, (size_t)LESSER(job->k, 64) * sizeof *job->indices + 56);
      prefetch(job->distances + soon * job->k, (size_t)LESSER(job->k, 64) * sizeof *job->distances + 56);
    }
    const kiln_scalar *query = job->queries + i * job->dim;
    if (job->dim == 3)
      answer_query(job->tree, query, 3, &hint, &list);
    else
      answer_query(job->tree, query, job->dim, &hint, &list);
    nearest_write(job, i, &list);
  }
  free(list.heap);
}

/* Neighbouring queries read the same leaves, so in a large tree they go in the order of a tree of their own.
 * Its indices, once those that it leaves out are put last, are that order. */
static kiln_status order_queries(nearest_job *job, cloud_tree *own) {
  if (job->tree->leaves <= CACHED_LEAVES || job->m < job->tree->leaves) return KILN_OK;
  if (tree_build(own, job->queries, job->m, job->dim, job->m) != KILN_OK) return KILN_ERROR;
  int64_t count = 0;
  for (int64_t slot = 0; slot < own->leaves * LEAF; slot++)
    if (own->indices[slot] >= 0) own->indices[count++] = own->indices[slot];
  for (int64_t i = 0; count < job->m; i++)
    if (!point_is_finite(job->queries + i * job->dim, job->dim)) own->indices[count++] = (int32_t)i;
  job->order = own->indices;
  return KILN_OK;
}

/* Answers one cloud's queries from its tree. */
static void search_tree(nearest_job *job) {
  cloud_tree of_queries = {0};
  if (order_queries(job, &of_queries) == KILN_OK) kiln_parallel_for(job->m, 64, nearest_queries, job);
  free(of_queries.memory);
}

static void nearest_clouds(int64_t begin, int64_t end, void *user) {
  for (int64_t b = begin; b < end; b++) {
    nearest_job job = *(const nearest_job *)user;
    cloud_tree tree;
    job.points += b * job.n * job.dim;
    if (tree_build(&tree, job.points, job.n, job.dim, job.m) != KILN_OK) return;
    job.tree = &tree;
    job.queries += b * job.m * job.dim;
    job.indices += b * job.m * job.k;
    job.distances += b * job.m * job.k;
    job.answer(&job);
    free(tree.memory);
  }
}

static kiln_status find_nearest(nearest_job *job, int64_t batch) {
  if (job->dim < 1) return kiln_fail("points need at least one coordinate");
  return job->k > 0 && job->m > 0 ? for_each_cloud(batch, nearest_clouds, job) : KILN_OK;
}

#endif
