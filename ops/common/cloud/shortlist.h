/* The k least (distance, index) pairs seen so far. With AVX2 a short list stays sorted in registers, and an
 * entry goes in without a branch; any other list is a heap. */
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

#if defined(__AVX2__)

enum { SHORTLIST_ROWS = 32 };

#ifdef KILN_SCALAR_IS_FLOAT32

/* Four entries. Each is the bits of its distance above those of its index, which read as a double sort as the
 * pair does. The bias keeps that double normal. */
typedef __m256d quad;
#define QUAD_BIAS ((int64_t)1 << 52)

LANES_INLINE quad quad_all(kiln_scalar distance, int32_t index) {
  scalar_view view = {.value = distance};
  return _mm256_castsi256_pd(_mm256_set1_epi64x(((int64_t)view.bits << 32 | index) + QUAD_BIAS));
}

LANES_INLINE void quad_get(const quad *entries, int64_t lane, neighbour *entry) {
  int64_t key = ((const int64_t *)entries)[lane] - QUAD_BIAS;
  scalar_view view = {(scalar_bits)(key >> 32)};
  entry->distance = view.value;
  entry->index = (int32_t)key;
}

#define quad_min(a, b) _mm256_min_pd(a, b)
#define quad_max(a, b) _mm256_max_pd(a, b)
#define quad_shift(entries) shift_lanes(entries)

#else

typedef struct quad {
  __m256d distance, index;
} quad;

LANES_INLINE quad quad_all(kiln_scalar distance, int32_t index) {
  return (quad){_mm256_set1_pd(distance), _mm256_set1_pd(index)};
}

LANES_INLINE void quad_get(const quad *entries, int64_t lane, neighbour *entry) {
  entry->distance = entries->distance[lane];
  entry->index = (int32_t)entries->index[lane];
}

LANES_INLINE __m256d quad_before(quad a, quad b) {
  __m256d tied = _mm256_cmp_pd(a.distance, b.distance, _CMP_EQ_OQ);
  return _mm256_or_pd(_mm256_cmp_pd(a.distance, b.distance, _CMP_LT_OQ),
                      _mm256_and_pd(tied, _mm256_cmp_pd(a.index, b.index, _CMP_LT_OQ)));
}

LANES_INLINE quad quad_min(quad a, quad b) {
  return (quad){_mm256_min_pd(a.distance, b.distance), _mm256_blendv_pd(b.index, a.index, quad_before(a, b))};
}

LANES_INLINE quad quad_max(quad a, quad b) {
  return (quad){_mm256_max_pd(a.distance, b.distance), _mm256_blendv_pd(a.index, b.index, quad_before(a, b))};
}

#define quad_shift(entries) ((quad){shift_lanes((entries).distance), shift_lanes((entries).index)})

#endif

/* Moves each lane up by one; zero, which no entry precedes, comes in. */
LANES_INLINE __m256d shift_lanes(__m256d v) {
  return _mm256_shuffle_pd(_mm256_permute2f128_pd(v, v, 0x08), v, 0x5);
}

#endif

typedef struct shortlist {
  int64_t k;
  neighbour worst; /* the k-th; until there are k, the largest finite distance and index INT32_MAX */
  neighbour *heap; /* the worst first */
#if defined(__AVX2__)
  /* Entry j is lane j / rows of row j % rows, so only the first row needs a shuffle to see its predecessors.
   */
  int row_bits;
  quad rows[SHORTLIST_ROWS];
#endif
} shortlist;

/* Makes a list for k > 0 entries; free list->heap afterwards. */
static kiln_status shortlist_open(shortlist *list, int64_t k) {
  list->k = k;
  list->heap = NULL;
#if defined(__AVX2__)
  for (list->row_bits = 0; (int64_t)4 << list->row_bits < k;) list->row_bits++;
  if (k <= 4 * SHORTLIST_ROWS) return KILN_OK;
#endif
  list->heap = malloc((size_t)k * sizeof *list->heap);
  return list->heap ? KILN_OK : kiln_fail("out of memory for a list of %lld neighbours", (long long)k);
}

LANES_INLINE void shortlist_clear(shortlist *list) {
  list->worst.distance = SCALAR_MAX;
  list->worst.index = INT32_MAX;
  for (int64_t i = 0; list->heap && i < list->k; i++) list->heap[i] = list->worst;
#if defined(__AVX2__)
  for (int i = 0; !list->heap && i < 1 << list->row_bits; i++)
    list->rows[i] = quad_all(SCALAR_MAX, INT32_MAX);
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

#if defined(__AVX2__)
LANES_INLINE void rows_offer(shortlist *list, int row_bits, const kiln_scalar *distances,
                             const int32_t *indices, uint32_t mask) {
  const int count = 1 << row_bits;
  quad rows[SHORTLIST_ROWS];
#pragma GCC unroll 32
  for (int i = 0; i < count; i++) rows[i] = list->rows[i];
  for (; mask; mask &= mask - 1) {
    quad entry = quad_all(distances[lowest_bit(mask)], indices[lowest_bit(mask)]);
    quad previous = quad_shift(rows[count - 1]);
#pragma GCC unroll 32
    for (int i = 0; i < count; i++) {
      quad held = rows[i];
      rows[i] = quad_max(previous, quad_min(held, entry));
      previous = held;
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < count; i++) list->rows[i] = rows[i];
  quad_get(&list->rows[(list->k - 1) & (count - 1)], (list->k - 1) >> row_bits, &list->worst);
}
#endif

/* Offers the entries whose bits are set in `mask`. */
LANES_INLINE void shortlist_offer(shortlist *list, const kiln_scalar *distances, const int32_t *indices,
                                  uint32_t mask) {
#if defined(__AVX2__)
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
#if defined(__AVX2__)
    if (!list->heap) quad_get(&list->rows[j & ((1 << list->row_bits) - 1)], j >> list->row_bits, &entry);
#endif
    indices[j] = entry.index;
    if (distances) distances[j] = entry.distance;
    found += entry.index != INT32_MAX;
  }
  return found;
}

#endif
