/* Furthest-point sampling on the CPU. A point's gap is its squared distance to the nearest sample, and the
 * widest gap is next. A sample can narrow a leaf's gaps only if it is nearer to the leaf's box than the
 * widest of them, so most of the cloud is never touched.
 *
 * Gaps only shrink, so a stale one is an upper bound, and only the widest need be right. The leaves with the
 * widest gaps are sorted into a queue, which shows what to fetch ahead. From there they enter a small heap as
 * their turn comes, where an entry is corrected when it is at the top. New samples wait too, until one is
 * near the top entry, and then go down the tree together, which hides the latency of each. */
#include "../common/cloud/build.h"
#include "../common/radix_sort.h"

typedef struct sample_job {
  const kiln_scalar *input;
  int64_t *picks;
  int64_t n, m;
} sample_job;

/* The point of a leaf with the widest gap, and the lowest index among equals. */
typedef struct candidate {
  kiln_scalar gap;
  int32_t slot;
} candidate;

/* A leaf joins the queue with this share of the widest gap: few entries go stale, and refills are rare. */
#define QUEUE_SHARE 0.98F

/* A visit is the number of a pending sample, above that of a node or leaf which it reaches. */
enum { PENDING = 32, VISIT_SHIFT = 26, VISIT_NODE = (1 << VISIT_SHIFT) - 1, VISIT_LOOKAHEAD = 6 };

typedef struct sampler {
  cloud_tree tree;
  kiln_scalar *gaps;   /* [leaf][LEAF]; -1 in a spare slot */
  kiln_scalar *widest; /* by leaf, up to a whole node; -1 for a spare leaf */
  int32_t *visits[2];  /* for even and odd levels */
  int64_t padded;      /* entries in `widest` */
  uint64_t *queue;     /* gap_key and leaf, the widest first */
  int64_t head, queued;
  candidate *heap; /* the best first */
  int64_t waiting;
  kiln_scalar floor; /* a leaf with a gap this wide is in the heap, or in the queue from `head` on */
  kiln_scalar samples[3][PENDING], reach[PENDING]; /* no gap is wider than the one that a sample had */
  int pending;
} sampler;

LANES_INLINE void prefetch_leaf(const sampler *state, int64_t leaf) {
  prefetch(state->tree.points + leaf * 3 * LEAF, sizeof(kiln_scalar) * 3 * LEAF);
  prefetch(state->gaps + leaf * LEAF, sizeof(kiln_scalar) * LEAF);
}

LANES_INLINE void update_leaf(sampler *state, int64_t leaf, int number) {
  const kiln_scalar sample[3] = {state->samples[0][number], state->samples[1][number],
                                 state->samples[2][number]};
  kiln_scalar distances[LEAF], *gaps = state->gaps + leaf * LEAF;
  leaf_distances(&state->tree, leaf, sample, 3, distances);
  for (int at = 0; at < LEAF; at += LANE_COUNT)
    lanes_store(distances + at, lanes_min(lanes_load(distances + at), lanes_load(gaps + at)));
  state->widest[leaf] = greatest_of(distances, LEAF);
  for (int at = 0; at < LEAF; at += LANE_COUNT) lanes_store(gaps + at, lanes_load(distances + at));
}

/* Turns visits to the nodes of a level into visits to their children, and returns how many. */
LANES_INLINE int64_t descend(const sampler *state, int level, int64_t count) {
  const int32_t *visits = state->visits[(level + 1) % 2];
  int32_t *children = state->visits[level % 2];
  int64_t listed = 0;
  for (int64_t i = 0; i < count; i++) {
    int32_t node = visits[i] & VISIT_NODE, number = visits[i] >> VISIT_SHIFT;
    const kiln_scalar sample[3] = {state->samples[0][number], state->samples[1][number],
                                   state->samples[2][number]};
    kiln_scalar bounds[FAN];
    unsigned near = 0;
    child_distances(&state->tree, state->tree.base[level] + node, sample, 3, bounds);
    for (int at = 0; at < FAN; at += LANE_COUNT) {
      lanes limit = level ? lanes_all(state->reach[number]) : lanes_load(state->widest + node * FAN + at);
      near |= lanes_bits(lanes_less(lanes_load(bounds + at), limit)) << at;
    }
    listed += list_bits(near, number << VISIT_SHIFT | node * FAN, children + listed);
  }
  return listed;
}

static void apply_pending(sampler *state) {
  int64_t count = state->pending;
  for (int number = 0; number < count; number++)
    state->visits[(state->tree.top + 1) % 2][number] = number << VISIT_SHIFT;
  for (int level = state->tree.top; level > 0; level--) count = descend(state, level, count);
  count = descend(state, 0, count);
  const int32_t *visits = state->visits[0];
  for (int64_t i = 0; i < count; i++) {
    if (state->tree.leaves > CACHED_LEAVES && i + VISIT_LOOKAHEAD < count)
      prefetch_leaf(state, visits[i + VISIT_LOOKAHEAD] & VISIT_NODE);
    update_leaf(state, visits[i] & VISIT_NODE, visits[i] >> VISIT_SHIFT);
  }
  state->pending = 0;
}

LANES_INLINE const kiln_scalar *x_of(const sampler *state, uint32_t slot) {
  return state->tree.points + (size_t)(slot / LEAF) * 3 * LEAF + slot % LEAF;
}

/* Its own leaf is updated at once, to give that leaf's next candidate. */
LANES_INLINE void add_sample(sampler *state, candidate chosen) {
  int number = state->pending++;
  for (int axis = 0; axis < 3; axis++) state->samples[axis][number] = x_of(state, chosen.slot)[axis * LEAF];
  state->reach[number] = chosen.gap;
  update_leaf(state, chosen.slot / LEAF, number);
  /* The first sample narrows every gap. If it waited, every leaf would pass through the heap. */
  if (state->pending == PENDING || chosen.gap > SCALAR_MAX) apply_pending(state);
}

/* Whether a pending sample narrows a candidate's gap. */
LANES_INLINE int is_overtaken(const sampler *state, candidate entry) {
  const kiln_scalar *x = x_of(state, entry.slot);
  uint32_t nearer = 0;
  for (int at = 0; at < PENDING; at += LANE_COUNT) {
    lanes sum = lanes_all(0);
    for (int axis = 0; axis < 3; axis++) {
      lanes step = lanes_all(x[axis * LEAF]) - lanes_load(state->samples[axis] + at);
      sum += step * step;
    }
    nearer |= lanes_bits(lanes_less(sum, lanes_all(entry.gap))) << at;
  }
  return (nearer & (((uint64_t)1 << state->pending) - 1)) != 0;
}

LANES_INLINE candidate candidate_of(const sampler *state, int64_t leaf) {
  kiln_scalar gap = state->widest[leaf];
  int64_t slot = leaf * LEAF + lowest_bit(which_equal(state->gaps + leaf * LEAF, LEAF, gap));
  return (candidate){gap, (int32_t)slot};
}

LANES_INLINE int precedes(const int32_t *indices, candidate a, candidate b) {
  scalar_view first = {.value = a.gap}, second = {.value = b.gap}; /* not negative, so the bits sort alike */
  if (first.bits == second.bits) return indices[a.slot] < indices[b.slot];
  return first.bits > second.bits;
}

/* Puts an entry in place of the one at `hole`. */
LANES_INLINE void sift_down(const sampler *state, int64_t hole, candidate entry) {
  const int32_t *indices = state->tree.indices;
  candidate *heap = state->heap;
  for (int64_t child = 2 * hole + 1, count = state->waiting; child < count;
       hole = child, child = 2 * child + 1) {
    if (child + 1 < count) child += precedes(indices, heap[child + 1], heap[child]);
    if (precedes(indices, entry, heap[child])) break;
    heap[hole] = heap[child];
  }
  heap[hole] = entry;
}

LANES_INLINE void heap_push(sampler *state, candidate entry) {
  int64_t hole = state->waiting++;
  for (; hole > 0 && precedes(state->tree.indices, entry, state->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
    state->heap[hole] = state->heap[(hole - 1) / 2];
  state->heap[hole] = entry;
}

/* It never rises with the gap. */
LANES_INLINE uint32_t gap_key(kiln_scalar gap) {
  scalar_view view = {.value = gap};
  return ~(uint32_t)(view.bits >> (8 * sizeof gap - 32));
}

/* The leaves of a single node all stay for good. */
static void refill_queue(sampler *state) {
  int64_t padded = state->padded, count = 0;
  state->floor = padded > FAN ? greatest_of(state->widest, padded) * QUEUE_SHARE : 0;
  for (int64_t first = 0; first < padded; first += FAN) {
    unsigned wide = 0;
    for (int at = 0; at < FAN; at += LANE_COUNT)
      wide |= lanes_bits(lanes_at_most(lanes_all(state->floor), lanes_load(state->widest + first + at)))
              << at;
    count += list_bits(wide, (int32_t)first, state->visits[0] + count);
  }
  const int32_t *leaves = state->visits[0];
  for (int64_t i = 0; i < count; i++)
    state->queue[i] = RADIX_ENTRY(gap_key(state->widest[leaves[i]]), leaves[i]);
  radix_sort(state->queue, (uint64_t *)state->visits[1], (int32_t)count);
  state->head = 0;
  state->queued = count;
}

/* Moves leaves from the queue to the heap, until no leaf outside the heap can precede its top. */
LANES_INLINE void admit_leaves(sampler *state) {
  while (state->waiting == 0 || (state->head < state->queued &&
                                 RADIX_KEY(state->queue[state->head]) <= gap_key(state->heap[0].gap))) {
    if (state->head == state->queued) refill_queue(state);
    if (state->head + VISIT_LOOKAHEAD < state->queued)
      prefetch_leaf(state, RADIX_INDEX(state->queue[state->head + VISIT_LOOKAHEAD]));
    int64_t leaf = RADIX_INDEX(state->queue[state->head++]);
    if (state->widest[leaf] >= state->floor) heap_push(state, candidate_of(state, leaf));
  }
}

/* The furthest point. It stays at the top of the heap. */
LANES_INLINE candidate find_furthest(sampler *state) {
  candidate *heap = state->heap;
  for (;;) {
    admit_leaves(state);
    if (state->gaps[heap[0].slot] == heap[0].gap) {
      if (!is_overtaken(state, heap[0])) return heap[0];
      apply_pending(state);
    }
    int64_t leaf = heap[0].slot / LEAF;
    candidate entry =
        state->widest[leaf] >= state->floor ? candidate_of(state, leaf) : heap[--state->waiting];
    sift_down(state, 0, entry);
  }
}

static void sample_cloud(sampler *state, int64_t m, int64_t *picks) {
  const cloud_tree *tree = &state->tree;
  int64_t slots = tree->leaves * LEAF, padded = (tree->leaves + FAN - 1) / FAN * FAN, lowest = 0;
  size_t by_leaf = sizeof(kiln_scalar) + sizeof(uint64_t) + sizeof(candidate) + 2 * PENDING * sizeof(int32_t);
  void *memory = malloc(CACHE_LINE + slots * sizeof(kiln_scalar) + padded * by_leaf);
  if (!memory) {
    kiln_fail("not enough memory for %lld points", (long long)slots);
    return;
  }
  state->padded = padded;
  state->gaps = on_cache_line(memory);
  state->widest = state->gaps + slots;
  state->queue = (uint64_t *)(state->widest + padded);
  state->heap = (candidate *)(state->queue + padded);
  state->visits[0] = (int32_t *)(state->heap + padded);
  state->visits[1] = state->visits[0] + PENDING * padded;
  for (int64_t i = 0; i < slots; i++) state->gaps[i] = tree->indices[i] < 0 ? -1 : SCALAR_INFINITY;
  for (int64_t leaf = 0; leaf < padded; leaf++) {
    state->widest[leaf] = leaf < tree->leaves ? SCALAR_INFINITY : -1;
    if (tree->first[leaf] < tree->first[lowest]) lowest = leaf;
  }
  candidate next = candidate_of(state, lowest);
  for (int64_t j = 0; j < m; j++) {
    picks[j] = next.slot;
    if (next.gap == 0 || j == m - 1) continue; /* with no gap left, the lowest index repeats */
    add_sample(state, next);
    next = find_furthest(state);
  }
  for (int64_t j = 0; j < m; j++) picks[j] = tree->indices[picks[j]];
  free(memory);
}

static void sample_clouds(int64_t begin, int64_t end, void *user) {
  const sample_job *job = user;
  for (int64_t b = begin; b < end; b++) {
    const kiln_scalar *xyz = job->input + b * job->n * 3;
    sampler state = {0};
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
  if (!gaps) kiln_fail("not enough memory for %lld points", (long long)job->n);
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
