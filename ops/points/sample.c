/* Furthest-point sampling on the CPU. Every child in the tree remembers its furthest point. A new sample can
 * bring that point closer only if it is nearer to the child's box, so most of the cloud is never touched. */
#include "../common/cloud/build.h"

typedef struct sample_job {
  const kiln_scalar *input;
  int64_t *picks;
  int64_t n, m;
} sample_job;

typedef struct sampler {
  cloud_tree tree;
  kiln_scalar *gaps;     /* [leaf][LEAF]: the squared distance to the nearest sample; -1 in a spare slot */
  kiln_scalar *widest;   /* [node][FAN]: the largest gap under each child */
  scalar_bits *furthest; /* [node][FAN]: the slot of the lowest index that has it */
  kiln_scalar sample[3]; /* the newest */
  int prefetch_level;
} sampler;

LANES_INLINE void set_furthest(sampler *state, int64_t place, kiln_scalar gap, scalar_bits slot) {
  scalar_view view;
  view.value = gap;
  set_child((scalar_bits *)state->widest + (place & -FAN), (int)(place & (FAN - 1)), view.bits);
  set_child(state->furthest + (place & -FAN), (int)(place & (FAN - 1)), slot);
}

LANES_INLINE void update_leaf(sampler *state, int64_t leaf) {
  kiln_scalar distances[LEAF], *gaps = state->gaps + leaf * LEAF;
  leaf_distances(&state->tree, leaf, state->sample, 3, distances);
  for (int i = 0; i < LEAF; i += LANE_COUNT)
    lanes_store(gaps + i, lanes_min(lanes_load(distances + i), lanes_load(gaps + i)));
  kiln_scalar widest = greatest_of(gaps, LEAF);
  set_furthest(state, leaf, widest, (scalar_bits)(leaf * LEAF + lowest_bit(which_equal(gaps, LEAF, widest))));
}

LANES_INLINE void prefetch_leaf(const sampler *state, int64_t leaf) {
  prefetch(state->tree.points + leaf * 3 * LEAF, sizeof(kiln_scalar) * 3 * LEAF);
  prefetch(state->gaps + leaf * LEAF, sizeof(kiln_scalar) * LEAF);
}

LANES_INLINE void prefetch_round(const sampler *state, int64_t leaf) {
  prefetch_leaf(state, leaf);
  prefetch_leaf(state, LESSER(leaf ^ 1, state->tree.leaves - 1));
  prefetch(state->tree.boxes + leaf / FAN * 6 * FAN, sizeof(kiln_scalar) * 6 * FAN);
  prefetch(state->widest + leaf, 1);
  prefetch(state->furthest + leaf, 1);
}

/* Applies the newest sample below a node, and writes the node's own furthest point at `place`. */
static void update_node(sampler *state, int level, int64_t node, int64_t place) {
  int64_t children = (state->tree.base[level] + node) * FAN;
  const kiln_scalar *widest = state->widest + children;
  kiln_scalar bounds[FAN];
  uint32_t reached = 0;
  child_distances(&state->tree, children / FAN, state->sample, 3, bounds);
  for (int i = 0; i < FAN; i += LANE_COUNT)
    reached |= lanes_bits(lanes_less(lanes_load(bounds + i), lanes_load(widest + i))) << i;
  if (!reached) return;
  for (uint32_t rest = level == 0 && state->prefetch_level >= 0 ? reached : 0; rest; rest &= rest - 1)
    prefetch_leaf(state, node * FAN + lowest_bit(rest));
  for (; reached; reached &= reached - 1) {
    int child = lowest_bit(reached);
    if (level == 0)
      update_leaf(state, node * FAN + child);
    else
      update_node(state, level - 1, node * FAN + child, children + child);
  }
  kiln_scalar best = greatest_of(widest, FAN);
  uint32_t tied = which_equal(widest, FAN, best);
  scalar_bits furthest = state->furthest[children + lowest_bit(tied)];
  while (tied &= tied - 1) {
    scalar_bits rival = state->furthest[children + lowest_bit(tied)];
    if (state->tree.indices[rival] < state->tree.indices[furthest]) furthest = rival;
  }
  set_furthest(state, place, best, furthest);
  /* The furthest points of the highest nodes are the samples of the next few dozen rounds. */
  if (level == state->prefetch_level) prefetch_round(state, furthest / LEAF);
}

/* While every gap is infinite, a child's furthest point is its lowest index. */
static void plant_first_slots(sampler *state, int64_t root) {
  const cloud_tree *tree = &state->tree;
  int32_t lowest = INT32_MAX;
  for (int64_t leaf = 0; leaf < tree->leaves; leaf++) {
    for (int64_t level = 0, child = leaf; level <= tree->top; level++, child /= FAN) {
      int64_t place = tree->base[level] * FAN + child;
      if (tree->first[place] == tree->first[leaf]) state->furthest[place] = (scalar_bits)(leaf * LEAF);
    }
    if (tree->first[leaf] < lowest)
      lowest = tree->first[leaf], state->furthest[root] = (scalar_bits)(leaf * LEAF);
  }
}

static kiln_status sample_cloud(sampler *state, int64_t m, int64_t *picks) {
  const cloud_tree *tree = &state->tree;
  int64_t slots = tree->leaves * LEAF, root = (tree->base[tree->top] + 1) * FAN;
  kiln_scalar *memory = calloc((size_t)(slots + 2 * (root + FAN) + LEAF), sizeof(kiln_scalar));
  if (!memory) return kiln_fail("out of memory");
  state->gaps = on_cache_line(memory);
  state->widest = state->gaps + slots;
  state->furthest = (scalar_bits *)(state->widest + root + FAN);
  for (int64_t i = 0; i < slots; i++) state->gaps[i] = tree->indices[i] < 0 ? -1 : SCALAR_INFINITY;
  for (int64_t i = 0; i < root; i++) state->widest[i] = tree->first[i] == INT32_MAX ? -1 : SCALAR_INFINITY;
  plant_first_slots(state, root);
  state->prefetch_level = tree->leaves > CACHED_LEAVES ? tree->top - 1 : -1;
  for (int64_t j = 0; j < m; j++) {
    int64_t slot = state->furthest[root];
    picks[j] = tree->indices[slot];
    for (int axis = 0; axis < 3; axis++)
      state->sample[axis] = tree->points[(slot / LEAF * 3 + axis) * LEAF + slot % LEAF];
    update_node(state, tree->top, 0, root);
  }
  free(memory);
  return KILN_OK;
}

static void sample_clouds(int64_t begin, int64_t end, void *user) {
  const sample_job *job = user;
  for (int64_t b = begin; b < end; b++) {
    const kiln_scalar *xyz = job->input + b * job->n * 3;
    sampler state;
    if (tree_build(&state.tree, xyz, job->n, 3, job->m) != KILN_OK) return;
    memset(job->picks + b * job->m, 0, (size_t)job->m * sizeof *job->picks);
    if (state.tree.leaves > 0) sample_cloud(&state, job->m, job->picks + b * job->m);
    free(state.tree.memory);
  }
}

kiln_status furthest_points(const kiln_scalar *xyz KILN_LEN(batch * n * 3),
                            int64_t *picks KILN_LEN(batch * m), int64_t batch, int64_t n, int64_t m) {
  sample_job job = {xyz, picks, n, m};
  return n > 0 && m > 0 ? kiln_parallel_for(batch, 1, sample_clouds, &job) : KILN_OK;
}

/* Lowers each gap to the row's entry, and returns the first index of the largest. */
static int64_t apply_row(const kiln_scalar *row, kiln_scalar *gaps, int64_t n) {
  enum { BLOCK = 256 };
  kiln_scalar best = -SCALAR_INFINITY;
  int64_t at = 0, whole = n - n % LANE_COUNT;
  for (int64_t block = 0; block < whole; block += BLOCK) {
    int64_t stop = block + BLOCK < whole ? block + BLOCK : whole;
    lanes widest = lanes_all(best);
    for (int64_t i = block; i < stop; i += LANE_COUNT) {
      lanes gap = lanes_min(lanes_load(row + i), lanes_load(gaps + i));
      lanes_store(gaps + i, gap);
      widest = lanes_max(widest, gap);
    }
    if (lanes_greatest(widest) > best) best = lanes_greatest(widest), at = block;
  }
  for (int64_t i = whole; i < n; i++) {
    if (row[i] < gaps[i]) gaps[i] = row[i];
    if (gaps[i] > best) best = gaps[i], at = i;
  }
  while (gaps[at] < best) at++;
  return at;
}

static void sample_matrices(int64_t begin, int64_t end, void *user) {
  const sample_job *job = user;
  kiln_scalar *gaps = calloc((size_t)job->n, sizeof *gaps);
  if (!gaps) kiln_fail("out of memory");
  for (int64_t b = begin; gaps && b < end; b++) {
    int64_t *picks = job->picks + b * job->m;
    for (int64_t i = 0; i < job->n; i++) gaps[i] = SCALAR_INFINITY;
    picks[0] = 0;
    for (int64_t j = 1; j < job->m; j++)
      picks[j] = apply_row(job->input + (b * job->n + picks[j - 1]) * job->n, gaps, job->n);
  }
  free(gaps);
}

kiln_status furthest_rows(const kiln_scalar *distances KILN_LEN(batch * n * n),
                          int64_t *picks KILN_LEN(batch * m), int64_t batch, int64_t n, int64_t m) {
  sample_job job = {distances, picks, n, m};
  return n > 0 && m > 0 ? kiln_parallel_for(batch, 1, sample_matrices, &job) : KILN_OK;
}
