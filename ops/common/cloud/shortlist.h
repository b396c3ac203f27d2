/* The k least (distance, index) pairs seen so far. With vectors a short list stays sorted in registers, and
 * an entry goes in without a branch; any other list is a heap. */
#ifndef KILN_OPS_CLOUD_SHORTLIST_H
#define KILN_OPS_CLOUD_SHORTLIST_H

#include "reduce.h"

#include <stdlib.h>

typedef struct neighbour {
  kiln_scalar distance;
  int32_t index;
} neighbour;

#define NEIGHBOUR_BEFORE(a, b)                                                                               \
  ((a).distance < (b).distance || ((a).distance == (b).distance && (a).index < (b).index))

#if LANE_COUNT > 1

enum { SHORTLIST_ROWS = 32 };

#ifdef KILN_SCALAR_IS_FLOAT32

/* A row of DOUBLE_COUNT entries. Each is the bits of its distance above those of its index, which read as a
 * double sort as the pair does. The bias keeps that double normal. */
typedef doubles bundle;
#define BUNDLE_BIAS ((int64_t)1 << 52)

LANES_INLINE bundle bundle_all(kiln_scalar distance, int32_t index) {
  scalar_view view = {.value = distance};
  return doubles_of_bits(((int64_t)view.bits << 32 | index) + BUNDLE_BIAS);
}

LANES_INLINE void bundle_get(const bundle *entries, int64_t lane, neighbour *entry) {
  int64_t key = ((const int64_t *)entries)[lane] - BUNDLE_BIAS;
  scalar_view view = {(scalar_bits)(key >> 32)};
  entry->distance = view.value;
  entry->index = (int32_t)key;
}

#define bundle_min(a, b) doubles_min(a, b)
#define bundle_max(a, b) doubles_max(a, b)
#define bundle_shift(entries) doubles_shift(entries)

#else

typedef struct bundle {
  doubles distance, index;
} bundle;

LANES_INLINE bundle bundle_all(kiln_scalar distance, int32_t index) {
  return (bundle){doubles_all(distance), doubles_all(index)};
}

LANES_INLINE void bundle_get(const bundle *entries, int64_t lane, neighbour *entry) {
  entry->distance = entries->distance[lane];
  entry->index = (int32_t)entries->index[lane];
}

LANES_INLINE doubles_mask bundle_before(bundle a, bundle b) {
  doubles_mask tied = doubles_equal(a.distance, b.distance);
  return doubles_either(doubles_less(a.distance, b.distance),
                        doubles_both(tied, doubles_less(a.index, b.index)));
}

LANES_INLINE bundle bundle_min(bundle a, bundle b) {
  return (bundle){doubles_min(a.distance, b.distance), doubles_choose(bundle_before(a, b), a.index, b.index)};
}

LANES_INLINE bundle bundle_max(bundle a, bundle b) {
  return (bundle){doubles_max(a.distance, b.distance), doubles_choose(bundle_before(a, b), b.index, a.index)};
}

#define bundle_shift(entries) ((bundle){doubles_shift((entries).distance), doubles_shift((entries).index)})

#endif

#endif

typedef struct shortlist {
  int64_t k;
  neighbour worst; /* the k-th; until there are k, the limit and index INT32_MAX */
  neighbour *heap; /* the worst first */
#if LANE_COUNT > 1
  /* Entry j is lane j / rows of row j % rows, so only the first row needs a shuffle to see its predecessors.
   */
  int row_bits;
  bundle rows[SHORTLIST_ROWS];
#endif
} shortlist;

/* Makes a list for k > 0 entries; free list->heap afterwards. */
static kiln_status shortlist_open(shortlist *list, int64_t k) {
  list->k = k;
  list->heap = NULL;
#if LANE_COUNT > 1
  for (list->row_bits = 0; (int64_t)DOUBLE_COUNT << list->row_bits < k;) list->row_bits++;
  if (k <= DOUBLE_COUNT * SHORTLIST_ROWS) return KILN_OK;
#endif
  list->heap = malloc((size_t)k * sizeof *list->heap);
  return list->heap ? KILN_OK : kiln_fail("out of memory for a list of %lld neighbours", (long long)k);
}

/* Empties the list, which then takes only entries no further than `limit`, a finite distance. */
LANES_INLINE void shortlist_clear(shortlist *list, kiln_scalar limit) {
  list->worst.distance = limit;
  list->worst.index = INT32_MAX;
  for (int64_t i = 0; list->heap && i < list->k; i++) list->heap[i] = list->worst;
#if LANE_COUNT > 1
  for (int i = 0; !list->heap && i < 1 << list->row_bits; i++) list->rows[i] = bundle_all(limit, INT32_MAX);
#endif
}

static void heap_replace_top(neighbour *heap, int64_t count, const neighbour *entry) {
  int64_t hole = 0;
  for (int64_t child = 1; child < count; hole = child, child = 2 * child + 1) {
    if (child + 1 < count) child += NEIGHBOUR_BEFORE(heap[child], heap[child + 1]);
    if (!NEIGHBOUR_BEFORE(*entry, heap[child])) break;
    heap[hole] = heap[child];
  }
  heap[hole] = *entry;
}

#if LANE_COUNT > 1
LANES_INLINE void rows_offer(shortlist *list, int row_bits, const kiln_scalar *distances,
                             const int32_t *indices, uint32_t mask) {
  const int count = 1 << row_bits;
  bundle rows[SHORTLIST_ROWS];
#pragma GCC unroll 32
  for (int i = 0; i < count; i++) rows[i] = list->rows[i];
  for (; mask; mask &= mask - 1) {
    bundle entry = bundle_all(distances[lowest_bit(mask)], indices[lowest_bit(mask)]);
    bundle previous = bundle_shift(rows[count - 1]); /* no entry precedes the zero that comes in */
#pragma GCC unroll 32
    for (int i = 0; i < count; i++) {
      bundle held = rows[i];
      rows[i] = bundle_max(previous, bundle_min(held, entry));
      previous = held;
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < count; i++) list->rows[i] = rows[i];
  bundle_get(&list->rows[(list->k - 1) & (count - 1)], (list->k - 1) >> row_bits, &list->worst);
}
#endif

/* Offers the entries whose bits are set in `mask`. */
LANES_INLINE void shortlist_offer(shortlist *list, const kiln_scalar *distances, const int32_t *indices,
                                  uint32_t mask) {
#if LANE_COUNT > 1
  switch (list->row_bits) {
  case 0: rows_offer(list, 0, distances, indices, mask); return;
  case 1: rows_offer(list, 1, distances, indices, mask); return;
  case 2: rows_offer(list, 2, distances, indices, mask); return;
  case 3: rows_offer(list, 3, distances, indices, mask); return;
  case 4: rows_offer(list, 4, distances, indices, mask); return;
  case 5: rows_offer(list, 5, distances, indices, mask); return;
  default: break;
  }
#endif
  for (; mask; mask &= mask - 1) {
    int slot = lowest_bit(mask);
    neighbour entry = {distances[slot], indices[slot]};
    if (NEIGHBOUR_BEFORE(entry, list->heap[0])) heap_replace_top(list->heap, list->k, &entry);
  }
  list->worst = list->heap[0];
}

/* Writes k entries in rising order, and returns how many of them were offered. `distances` may be null. */
LANES_INLINE int64_t shortlist_take(shortlist *list, int64_t *indices, kiln_scalar *distances) {
  int64_t found = 0;
  for (int64_t j = list->k - 1; j >= 0; j--) {
    neighbour entry = list->worst;
    if (list->heap) {
      neighbour last = list->heap[j];
      entry = list->heap[0];
      heap_replace_top(list->heap, j, &last);
    }
#if LANE_COUNT > 1
    if (!list->heap) bundle_get(&list->rows[j & ((1 << list->row_bits) - 1)], j >> list->row_bits, &entry);
#endif
    indices[j] = entry.index;
    if (distances) distances[j] = entry.distance;
    found += entry.index != INT32_MAX;
  }
  return found;
}

#endif
