/* Ball query on the CPU: the lowest indices within a radius. A full ball is answered by the first few points,
 * so a scan in index order goes first, for as long as it keeps finding points. A sparse ball falls to the
 * tree, which skips children that lie outside it and those whose lowest index is already too high. */
#include "../common/cloud/build.h"
#include "../common/cloud/shortlist.h"

typedef struct ball_job {
  const kiln_scalar *xyz, *centres;
  int64_t *indices;
  int64_t n, m, count;
  kiln_scalar reach; /* the largest squared distance that is inside */
  cloud_tree in_order, tree;
} ball_job;

/* A scan costs less than the tree while it finds a point in every LEAVES_PER_HIT, or has few leaves left. */
enum { LEAVES_PER_HIT = 6, FEW_LEAVES = 32 };

static void search_ball(const ball_job *job, const kiln_scalar *centre, int level, int64_t node,
                        shortlist *list) {
  static const kiln_scalar all_tied[LEAF] = {0};
  const cloud_tree *tree = &job->tree;
  const int32_t *first = tree->first + (tree->base[level] + node) * FAN;
  kiln_scalar distances[LEAF];
  child_distances(tree, tree->base[level] + node, centre, 3, distances);
  for (uint32_t reached = which_at_most(distances, FAN, job->reach); reached; reached &= reached - 1) {
    int64_t child = node * FAN + lowest_bit(reached);
    if (first[child % FAN] > list->worst.index) continue;
    if (level > 0) {
      search_ball(job, centre, level - 1, child, list);
      continue;
    }
    const int32_t *indices = tree->indices + child * LEAF;
    int early = 0; /* a leaf's indices rise, so these come first */
    for (int i = 0; i < LEAF; i++) early += indices[i] <= list->worst.index;
    leaf_distances(tree, child, centre, 3, distances);
    uint32_t inside = which_at_most(distances, LEAF, job->reach) & (uint32_t)(((uint64_t)1 << early) - 1);
    if (inside) shortlist_offer(list, all_tied, indices, inside);
  }
}

/* Returns how many indices it wrote, or -1 if it gave up. */
static int64_t scan_ball(const ball_job *job, const kiln_scalar *centre, int64_t *indices) {
  const cloud_tree *points = &job->in_order;
  int64_t found = 0;
  for (int64_t leaf = 0; leaf < points->leaves; leaf++) {
    kiln_scalar distances[LEAF];
    if (leaf >= (found + 2) * LEAVES_PER_HIT && points->leaves - leaf > FEW_LEAVES) return -1;
    leaf_distances(points, leaf, centre, 3, distances);
    for (uint32_t inside = which_at_most(distances, LEAF, job->reach); inside; inside &= inside - 1) {
      indices[found++] = points->indices[leaf * LEAF + lowest_bit(inside)];
      if (found == job->count) return found;
    }
  }
  return found;
}

static void ball_centres(int64_t begin, int64_t end, void *user) {
  const ball_job *job = user;
  shortlist list;
  if (shortlist_open(&list, job->count <= job->n ? job->count : job->n + 1) != KILN_OK) return;
  for (int64_t i = begin; i < end; i++) {
    const kiln_scalar *centre = job->centres + i * 3;
    int64_t *indices = job->indices + i * job->count;
    int64_t found = point_is_finite(centre, 3) ? scan_ball(job, centre, indices) : 0;
    if (found < 0) {
      shortlist_clear(&list, SCALAR_MAX);
      search_ball(job, centre, job->tree.top, 0, &list);
      found = shortlist_take(&list, indices, NULL);
    }
    for (int64_t j = found, spare = found ? indices[0] : 0; j < job->count; j++) indices[j] = spare;
  }
  free(list.heap);
}

static void ball_clouds(int64_t begin, int64_t end, void *user) {
  for (int64_t b = begin; b < end; b++) {
    ball_job job = *(const ball_job *)user;
    job.xyz += b * job.n * 3;
    job.centres += b * job.m * 3;
    job.indices += b * job.m * job.count;
    if (tree_build(&job.in_order, job.xyz, job.n, 3, 0) != KILN_OK) return;
    if (job.in_order.leaves <= FEW_LEAVES || tree_build(&job.tree, job.xyz, job.n, 3, job.m) == KILN_OK)
      kiln_parallel_for(job.m, 64, ball_centres, &job);
    free(job.in_order.memory);
    free(job.tree.memory);
  }
}

kiln_status ball_points(const kiln_scalar *xyz KILN_LEN(batch * n * 3),
                        const kiln_scalar *centres KILN_LEN(batch * m * 3),
                        int64_t *indices KILN_LEN(batch * m * count), int64_t batch, int64_t n, int64_t m,
                        int64_t count, double radius) {
  scalar_view reach;
  reach.value = (kiln_scalar)radius * (kiln_scalar)radius;
  if (reach.value > 0) reach.bits--; /* the value just below: the sphere itself is outside */
  ball_job job = {xyz, centres, indices, n, m, count, reach.value, {0}, {0}};
  return m > 0 && count > 0 ? for_each_cloud(batch, ball_clouds, &job) : KILN_OK;
}
