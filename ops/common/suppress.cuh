// Greedy non-maximum suppression on the device, for boxes of any kind; suppress.lua launches these kernels.
// Boxes are ranked by a merge sort, then judged a stripe of ranks at a time: one kernel marks in a bit matrix
// which later boxes each would strike, and one block sweeps that matrix. Memory grows with the number of
// boxes, rows struck by earlier stripes are skipped, and only the final count goes back to the host.
#ifndef OPS_COMMON_SUPPRESS_CUH
#define OPS_COMMON_SUPPRESS_CUH

#include "score_key.h"

constexpr int WORD_BITS = 64, SORT_TILE = 128;

// Sorts each run of SORT_TILE scores: a thread's place is the number of keys that come before its own.
__global__ void suppress_sort_tiles(const kiln_scalar *__restrict__ scores KILN_LEN(n), int n,
                                    uint64_t *__restrict__ keys KILN_LEN(n),
                                    int *__restrict__ order KILN_LEN(n)) {
  __shared__ uint64_t tile[SORT_TILE];
  int first = blockIdx.x * SORT_TILE, size = min(SORT_TILE, n - first), own = threadIdx.x;
  if (own < size) tile[own] = score_key(scores[first + own]);
  __syncthreads();
  if (own >= size) return;
  uint64_t key = tile[own];
  int place = first;
  for (int other = 0; other < size; other++) place += tile[other] < key + (other < own);
  keys[place] = key;
  order[place] = first + own;
}

// Merges pairs of sorted runs: each thread finds its place in the other run. The left run wins ties.
__global__ void suppress_merge_runs(const uint64_t *__restrict__ keys KILN_LEN(n),
                                    const int *__restrict__ order KILN_LEN(n), int n, int run,
                                    uint64_t *__restrict__ merged_keys KILN_LEN(n),
                                    int *__restrict__ merged_order KILN_LEN(n)) {
  int64_t own = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (own >= n) return;
  int64_t own_start = own & -(int64_t)run, other_start = own_start ^ run;
  uint64_t key = keys[own], limit = key + (other_start < own_start);
  int64_t low = other_start, high = other_start + run < n ? other_start + run : n;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (keys[middle] < limit)
      low = middle + 1;
    else
      high = middle;
  }
  int64_t place = (own_start & other_start) + (own - own_start) + (low - other_start);
  merged_keys[place] = key;
  merged_order[place] = order[own];
}

// The body of a marking kernel. A block of WORD_BITS threads compares one word of ranks with one word at or
// after it. `Rule` has a type `Box`, `Box load(int index)` and `bool strikes(better, worse)`.
template <typename Rule>
__device__ void suppress_mark(const Rule &rule, const int *order, int n, int first_word,
                              const uint64_t *struck, uint64_t *marks) {
  __shared__ typename Rule::Box tile[WORD_BITS];
  int row_word = first_word + blockIdx.y, column_word = first_word + blockIdx.x, own = threadIdx.x;
  if (column_word < row_word) return;
  int columns = min(WORD_BITS, n - column_word * WORD_BITS), rank = row_word * WORD_BITS + own;
  if (own < columns) tile[own] = rule.load(order[column_word * WORD_BITS + own]);
  __syncthreads();
  uint64_t bits = 0, gone = struck[column_word];
  if (rank < n && !(struck[row_word] >> own & 1)) {
    typename Rule::Box box = rule.load(order[rank]);
    for (int column = column_word == row_word ? own + 1 : 0; column < columns; column++) {
      if (!(gone >> column & 1) && rule.strikes(box, tile[column])) bits |= (uint64_t)1 << column;
    }
  }
  marks[((int64_t)blockIdx.y * WORD_BITS + own) * gridDim.x + blockIdx.x] = bits;
}

// One block of at least WORD_BITS threads settles a stripe word by word, appending survivors to `keep`. A
// word's own fate is serial, so it is decided from shared memory; its effect on later words is parallel.
__global__ void
suppress_sweep(const uint64_t *__restrict__ marks KILN_LEN(stripe * 64 * (words - first_word)),
               const int *__restrict__ order KILN_LEN(n), int n, int words, int first_word, int stripe,
               uint64_t *struck KILN_LEN(words), int64_t *keep KILN_LEN(n), int64_t *kept KILN_LEN(1)) {
  __shared__ uint64_t diagonal[WORD_BITS], survivors;
  int own = threadIdx.x;
  int64_t width = words - first_word, total = *kept;
  for (int step = 0; step < stripe; step++) {
    int word = first_word + step, size = min(WORD_BITS, n - word * WORD_BITS);
    const uint64_t *rows = marks + step * WORD_BITS * width;
    if (own < WORD_BITS) diagonal[own] = rows[own * width + step];
    __syncthreads();
    if (own == 0) {
      uint64_t gone = struck[word];
      for (int row = 0; row < size; row++) gone |= gone >> row & 1 ? 0 : diagonal[row];
      survivors = ~gone & ~(uint64_t)0 >> (WORD_BITS - size);
    }
    __syncthreads();
    uint64_t alive = survivors;
    if (own < WORD_BITS && alive >> own & 1)
      keep[total + __popcll(alive & (((uint64_t)1 << own) - 1))] = order[word * WORD_BITS + own];
    total += __popcll(alive);
    for (int64_t later = step + 1 + own; later < width; later += blockDim.x) {
      uint64_t gone = 0;
#pragma unroll 8
      for (int row = 0; row < WORD_BITS; row++) gone |= alive >> row & 1 ? rows[row * width + later] : 0;
      struck[first_word + later] |= gone;
    }
  }
  if (own == 0) *kept = total;
}

#endif
