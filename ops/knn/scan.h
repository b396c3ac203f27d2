/* Exact nearest neighbours where a tree prunes little, as it does on many axes: every query meets every
 * point.
 *
 * A squared distance is |a|^2 + |b|^2 - 2 a.b, which costs a third of the plain sum, but loses digits when
 * the norms are large beside it. So it only rules points out. Points and queries are measured from a point of
 * the cloud, and their norms are shrunk by more than all rounding could add, so that an estimate never
 * exceeds the plain sum. Whatever it cannot rule out is measured plainly, and results have the tree's own
 * bits. */
#ifndef KILN_OPS_KNN_SCAN_H
#define KILN_OPS_KNN_SCAN_H

#include "../common/cloud/nearest.h"

enum {
  TILE_QUERIES = 3, /* a tile's sums fill the registers */
  TILE_VECTORS = 4,
  BLOCK_QUERIES = 4 * TILE_QUERIES, /* they share a leaf while it is in the first cache */
  CHECK_SIZE = 8,                   /* points measured plainly side by side */
  FEWEST_AXES = 8,
  MOST_AXES = 1 << 16, /* with more, the allowance for rounding rules too little out */
  FEWEST_QUERIES = 32, /* fewer do not repay the copy of the points */
  PROBES = 4,
  SCAN_GAIN = 3 /* leaves scanned in the time that the tree's search reads one */
};

typedef struct scan_job {
  const nearest_job *nearest;
  const kiln_scalar *origin;
  kiln_scalar *points; /* [leaf][axis][LEAF], from the origin */
  kiln_scalar *norms;  /* [leaf][LEAF] */
} scan_job;

typedef struct scan_query {
  shortlist list;
  const kiln_scalar *point;
  kiln_scalar norm;
  int waiting;
  int32_t suspects[CHECK_SIZE + LEAF]; /* the indices of the points that wait to be measured */
} scan_query;

/* With u half of epsilon, and S the sum of both squared norms, an estimate and the plain sum differ by less
 * than (5 dim + 14) u S, and by what underflows. This takes off (8 dim + 32) u S. A norm so large that a sum
 * might overflow becomes minus infinity, which rules nothing out. */
LANES_INLINE kiln_scalar shrunk_norm(kiln_scalar norm, int64_t dim) {
  kiln_scalar steps = (kiln_scalar)(4 * dim + 16);
  return norm < SCALAR_MAX / 8 ? norm * (1 - steps * SCALAR_EPSILON) - steps * SCALAR_MIN : -SCALAR_INFINITY;
}

static void centre_leaves(int64_t begin, int64_t end, void *user) {
  const scan_job *job = user;
  const cloud_tree *tree = job->nearest->tree;
  for (int64_t leaf = begin, dim = tree->dim; leaf < end; leaf++) {
    kiln_scalar *norms = job->norms + leaf * LEAF;
    leaf_distances(tree, leaf, job->origin, dim, norms);
    for (int i = 0; i < LEAF; i++) norms[i] = shrunk_norm(norms[i], dim);
    for (int64_t axis = 0, at = leaf * dim * LEAF; axis < dim; axis++)
      for (int i = 0; i < LEAF; i += LANE_COUNT, at += LANE_COUNT)
        lanes_store(job->points + at, lanes_load(tree->points + at) - lanes_all(job->origin[axis]));
  }
}

/* Sets a query's factors, which are [axis][TILE_QUERIES]: -2 times its coordinates from the origin. */
static void start_query(const scan_job *job, scan_query *query, int64_t index, kiln_scalar *factors) {
  int64_t dim = job->nearest->dim;
  kiln_scalar norm = 0;
  query->point = job->nearest->queries + index * dim;
  for (int64_t axis = 0; axis < dim; axis++) {
    kiln_scalar step = query->point[axis] - job->origin[axis];
    factors[axis * TILE_QUERIES] = -2 * step;
    norm += step * step;
  }
  query->norm = shrunk_norm(norm, dim);
  query->waiting = 0;
  shortlist_clear(&query->list, SCALAR_MAX);
}

/* Squared distances from a query to LANE_COUNT points, which have at least that many axes. */
LANES_INLINE lanes point_distances(const kiln_scalar *points, const int32_t *indices,
                                   const kiln_scalar *query, int64_t dim) {
  lanes sum = lanes_all(0);
  for (int64_t next = 0; next < dim; next += LANE_COUNT) {
    int64_t first = LESSER(next, dim - LANE_COUNT); /* the last tile overlaps the one before */
    const kiln_scalar *rows[LANE_COUNT];
    kiln_scalar columns[LANE_COUNT * LANE_COUNT];
    for (int i = 0; i < LANE_COUNT; i++) rows[i] = points + indices[i] * dim + first;
    lanes_transpose(rows, columns, LANE_COUNT);
    for (int i = 0; i < LANE_COUNT; i++) {
      lanes step = lanes_load(columns + i * LANE_COUNT) - lanes_all(query[first + i]);
      if (first + i >= next) sum += step * step;
    }
  }
  return sum;
}

/* Measures the last `count` suspects, at most CHECK_SIZE, and offers them to the list. */
static void check_suspects(const nearest_job *job, scan_query *query, int count) {
  int32_t *indices = query->suspects + (query->waiting -= count);
  kiln_scalar distances[CHECK_SIZE];
  for (int i = count; i < CHECK_SIZE; i++) indices[i] = indices[0];
  for (int i = 0; i < CHECK_SIZE; i += LANE_COUNT)
    lanes_store(distances + i, point_distances(job->points, indices + i, query->point, job->dim));
  uint32_t close = which_at_most(distances, CHECK_SIZE, query->list.worst.distance) & ((1U << count) - 1);
  shortlist_offer(&query->list, distances, indices, close);
}

/* Takes the slots of a leaf that the estimate left in. If they are many, or may be spare, it measures them
 * all. */
static void take_suspects(const nearest_job *job, scan_query *query, int64_t leaf, uint32_t slots) {
  const cloud_tree *tree = job->tree;
  int count = 0;
  for (; slots && count <= CHECK_SIZE; slots &= slots - 1)
    query->suspects[query->waiting + count++] = tree->indices[leaf * LEAF + lowest_bit(slots)];
  if (count > CHECK_SIZE || tree->indices[leaf * LEAF + LEAF - 1] < 0)
    offer_leaf(tree, leaf, query->point, job->dim, &query->list);
  else if ((query->waiting += count) >= CHECK_SIZE)
    check_suspects(job, query, CHECK_SIZE);
}

/* For each of a tile's queries, sets a bit for each of its slots, from `first` on in a leaf, that is surely
 * beyond the worst of that query's list. Inlined, it would have to share the registers. */
static __attribute__((noinline)) void rule_out(const scan_job *job, int64_t leaf, int first,
                                               const scan_query *queries, const kiln_scalar *factors,
                                               uint32_t *beyond) {
  int64_t dim = job->nearest->dim;
  const kiln_scalar *row = job->points + leaf * dim * LEAF + first, *norms = job->norms + leaf * LEAF + first;
  lanes sums[TILE_QUERIES][TILE_VECTORS];
  for (int q = 0; q < TILE_QUERIES; q++)
    for (int v = 0; v < TILE_VECTORS; v++) sums[q][v] = lanes_load(norms + v * LANE_COUNT);
  for (int64_t axis = 0; axis < dim; axis++, row += LEAF) {
    for (int v = 0; v < TILE_VECTORS; v++) {
      lanes values = lanes_load(row + v * LANE_COUNT);
      lanes_hold(values);
      for (int q = 0; q < TILE_QUERIES; q++)
        sums[q][v] = lanes_multiply_add(values, lanes_all(factors[axis * TILE_QUERIES + q]), sums[q][v]);
    }
  }
  for (int q = 0; q < TILE_QUERIES; q++) {
    lanes limit = lanes_all(queries[q].list.worst.distance - queries[q].norm);
    for (int v = 0; v < TILE_VECTORS; v++)
      beyond[q] |= lanes_bits(lanes_less(limit, sums[q][v])) << (first + v * LANE_COUNT);
  }
}

/* Answers up to BLOCK_QUERIES from `first` on. The last query stands in for those that a tile lacks. */
static void scan_block(const scan_job *job, int64_t first, scan_query *queries, kiln_scalar *factors) {
  const nearest_job *nearest = job->nearest;
  int64_t dim = nearest->dim, count = LESSER(nearest->m - first, BLOCK_QUERIES);
  for (int q = 0; q < BLOCK_QUERIES; q++)
    start_query(job, queries + q, first + LESSER(q, count - 1),
                factors + (q - q % TILE_QUERIES) * dim + q % TILE_QUERIES);
  for (int64_t leaf = 0; leaf < nearest->tree->leaves; leaf++) {
    uint32_t beyond[BLOCK_QUERIES] = {0}, open = 0;
    for (int slot = 0; slot < LEAF; slot += TILE_VECTORS * LANE_COUNT)
      for (int q = 0; q < count; q += TILE_QUERIES)
        rule_out(job, leaf, slot, queries + q, factors + q * dim, beyond + q);
    for (int q = 0; q < BLOCK_QUERIES; q++) open |= (uint32_t)(beyond[q] != UINT32_MAX) << q;
    for (open &= (1U << count) - 1; open; open &= open - 1)
      take_suspects(nearest, queries + lowest_bit(open), leaf, ~beyond[lowest_bit(open)]);
  }
  for (int q = 0; q < count; q++) {
    if (queries[q].waiting) check_suspects(nearest, queries + q, queries[q].waiting);
    nearest_write(nearest, first + q, &queries[q].list);
  }
}

static void scan_blocks(int64_t begin, int64_t end, void *user) {
  const scan_job *job = user;
  scan_query queries[BLOCK_QUERIES];
  kiln_scalar *factors = malloc((size_t)job->nearest->dim * BLOCK_QUERIES * sizeof *factors);
  if (!factors) kiln_fail("out of memory for queries of %lld axes", (long long)job->nearest->dim);
  int opened = 0;
  while (factors && opened < BLOCK_QUERIES &&
         nearest_open_list(job->nearest, &queries[opened].list) == KILN_OK)
    opened++;
  for (int64_t block = begin; opened == BLOCK_QUERIES && block < end; block++)
    scan_block(job, block * BLOCK_QUERIES, queries, factors);
  while (opened > 0) free(queries[--opened].list.heap);
  free(factors);
}

static void scan_cloud(const nearest_job *nearest) {
  const cloud_tree *tree = nearest->tree;
  int64_t slots = tree->leaves * LEAF;
  void *memory = malloc(CACHE_LINE + (size_t)(slots * (tree->dim + 1)) * sizeof(kiln_scalar));
  if (!memory) {
    kiln_fail("out of memory for a scan of %lld points", (long long)nearest->n);
    return;
  }
  scan_job job = {nearest, nearest->points + tree->first[tree->leaves / 2] * tree->dim, on_cache_line(memory),
                  NULL};
  job.norms = job.points + slots * tree->dim;
  kiln_parallel_for(tree->leaves, PARALLEL_LEAVES, centre_leaves, &job);
  kiln_parallel_for((nearest->m + BLOCK_QUERIES - 1) / BLOCK_QUERIES, 1, scan_blocks, &job);
  free(memory);
}

/* Many axes may still hold clusters or a thin surface, which the tree prunes well. So a few queries try it.
 */
static int tree_prunes_little(const nearest_job *job) {
  shortlist list;
  int64_t leaves_read = 0, enough = PROBES * job->tree->leaves / SCAN_GAIN;
  if (nearest_open_list(job, &list) != KILN_OK) return 0;
  /* A scan meets the nearest points later, so more pass through the list, and a heap is slow beside vectors.
   */
  if (LANE_COUNT > 1 && list.heap) enough += job->k * 2 * PROBES;
  for (int probe = 0; probe < PROBES && leaves_read <= enough; probe++) {
    const kiln_scalar *query = job->queries + (2 * probe + 1) * job->m / (2 * PROBES) * job->dim;
    shortlist_clear(&list, SCALAR_MAX);
    if (point_is_finite(query, job->dim)) leaves_read += search_nearest(job->tree, query, job->dim, &list);
  }
  free(list.heap);
  return leaves_read > enough;
}

static void search_or_scan(nearest_job *job) {
  int suits = job->dim >= FEWEST_AXES && job->dim <= MOST_AXES && job->m >= FEWEST_QUERIES;
  /* With fewer leaves than neighbours, most of the points would be measured plainly in any case. */
  if (suits && job->tree->leaves > job->k && tree_prunes_little(job))
    scan_cloud(job);
  else
    search_tree(job);
}

#endif
