// A stable merge sort of 64-bit keys on the device, which yields their order; suppress.lua launches it.
#ifndef OPS_COMMON_SORT_CUH
#define OPS_COMMON_SORT_CUH

#include "warp.cuh"

constexpr int SORT_TILE = 128;

// The body of a sort's first kernel, which sorts each run of SORT_TILE keys. A thread's place is the number
// of keys that come before its own, which is key_of(index).
template <typename KeyOf> __device__ void sort_tile(int n, KeyOf key_of, uint64_t *keys, int *order) {
  __shared__ uint64_t tile[SORT_TILE];
  int first = blockIdx.x * SORT_TILE, size = min(SORT_TILE, n - first), own = threadIdx.x;
  if (own < size) tile[own] = key_of(first + own);
  __syncthreads();
  if (own >= size) return;
  uint64_t key = tile[own];
  int place = first;
  for (int other = 0; other < size; other++) place += tile[other] < key + (other < own);
  keys[place] = key;
  order[place] = first + own;
}

// Merges pairs of sorted runs: each thread finds its place in the other run. The left run wins ties.
__global__ void sort_merge_runs(const uint64_t *__restrict__ keys KILN_LEN(n),
                                const int *__restrict__ order KILN_LEN(n), int n, int run,
                                uint64_t *__restrict__ merged_keys KILN_LEN(n),
                                int *__restrict__ merged_order KILN_LEN(n)) {
  int64_t own = global_thread();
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

#endif
