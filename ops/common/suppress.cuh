// Greedy non-maximum suppression on the device, for boxes of any kind; suppress.lua launches these kernels.
//
// Boxes are ranked by a sort, then judged a stripe of ranks at a time. One kernel marks in a bit matrix which
// boxes of the stripe would strike which, one block sweeps that matrix, and each survivor then strikes the
// boxes of later stripes that a tree finds near it. So no box is compared with more than its stripe and its
// neighbours, memory is linear, and only the final count goes back to the host.
//
// A `Rule` describes a kind of box:
//   Box                             a box, prepared for comparisons
//   bool strikes(better, worse)
//   UNROLL                          how many copies of `strikes` a loop can afford
//   Bounds bounds(box)              such that a box strikes only boxes whose bounds meet its own
#ifndef OPS_COMMON_SUPPRESS_CUH
#define OPS_COMMON_SUPPRESS_CUH

#include "bounds_tree.cuh"
#include "score_key.h"

constexpr int STRIPE = WARP * WARP;

__global__ void suppress_sort_tiles(const kiln_scalar *__restrict__ scores KILN_LEN(n), int n,
                                    uint64_t *__restrict__ keys KILN_LEN(n),
                                    int *__restrict__ order KILN_LEN(n)) {
  sort_tile(
      n, [=](int index) { return score_key(scores[index]); }, keys, order);
}

// The body of a kernel with a thread for each rank, which lists read(index) and its bounds by rank.
template <typename Rule, typename Read>
__device__ void suppress_prepare(const Rule &rule, Read read, const int *order, int n, unsigned *ranked,
                                 unsigned *bounds, bool *struck) {
  int64_t rank = global_thread();
  if (rank >= n) return;
  typename Rule::Box box = read(order[rank]);
  grouped_write(ranked, rank, box);
  grouped_write(bounds, rank, rule.bounds(box));
  struck[rank] = false;
}

// The body of a marking kernel, with a thread along x for each box of the stripe at `first`. Bit k of
// marks[y][x] says that the stripe's box y * WARP + k would strike its box x.
template <typename Rule>
__device__ void suppress_mark(const Rule &rule, const unsigned *ranked, int n, int first, const bool *struck,
                              unsigned *marks) {
  using Box = typename Rule::Box;
  __shared__ unsigned rivals[sizeof(Box) / sizeof(unsigned) * WARP];
  int own = global_thread(), size = min(STRIPE, n - first), start = blockIdx.y * WARP;
  if (start >= (blockIdx.x + 1) * blockDim.x) return;
  int rival = start + threadIdx.x % WARP;
  unsigned alive = __ballot_sync(WHOLE_WARP, rival < size && !struck[first + rival]);
  if (threadIdx.x < WARP && rival < size)
    grouped_write(rivals, threadIdx.x, grouped_read<Box>(ranked, first + rival));
  __syncthreads();
  if (own < start || own >= size) return;
  unsigned bits = 0;
  if (!struck[first + own]) {
    Box box = grouped_read<Box>(ranked, first + own);
    if (own - start < WARP) alive &= (1u << (own - start)) - 1; // only a better box can strike
#pragma unroll Rule::UNROLL
    for (int k = 0; k < WARP; k++) {
      if (alive >> k & 1 && rule.strikes(grouped_read<Box>(rivals, k), box)) bits |= 1u << k;
    }
  }
  marks[blockIdx.y * STRIPE + own] = bits;
}

// Which of a warp's boxes survive each other. Each turn settles at least the first box that is still in
// doubt.
__device__ inline unsigned settle_warp(bool alive, unsigned strikers) {
  unsigned survivors = __ballot_sync(WHOLE_WARP, alive), before;
  do {
    before = survivors;
    survivors = __ballot_sync(WHOLE_WARP, alive && !(strikers & before));
  } while (survivors != before);
  return survivors;
}

// One block, with a thread for each box of the stripe, settles it a warp at a time and appends the survivors
// to `keep`. kept[s] is the number of survivors up to the end of stripe s.
__global__ void __launch_bounds__(STRIPE)
    suppress_sweep(const unsigned *__restrict__ marks KILN_LEN(WARP * STRIPE),
                   const int *__restrict__ order KILN_LEN(n), int n, int first, bool *struck KILN_LEN(n),
                   int64_t *keep KILN_LEN(n), int *kept KILN_LEN(first / STRIPE + 1)) {
  __shared__ unsigned survivors[WARP];
  int own = threadIdx.x, own_warp = own / WARP, place = first ? kept[first / STRIPE - 1] : 0;
  bool present = own < n - first, alive = present && !struck[first + own];
  unsigned strikers[WARP]; // read ahead, so that the serial steps never wait for memory
#pragma unroll
  for (int step = 0; step < WARP; step++)
    strikers[step] = present && step <= own_warp ? marks[step * STRIPE + own] : 0;
#pragma unroll
  for (int step = 0; step < WARP; step++) {
    if (step * WARP >= blockDim.x) break;
    if (step == own_warp) {
      unsigned settled = settle_warp(alive, strikers[step]);
      if (own % WARP == 0) survivors[step] = settled;
    }
    __syncthreads();
    alive &= !(strikers[step] & survivors[step]);
    if (step < own_warp) place += __popc(survivors[step]);
  }
  place += lanes_before(survivors[own_warp]);
  if (alive) keep[place] = order[first + own];
  if (present) struck[first + own] = !alive;
  if (own == blockDim.x - 1) kept[first / STRIPE] = place + alive;
}

// The body of a kernel with a warp for each box of a settled stripe that is not the last. `ranks` holds the
// rank of each of the tree's leaves. `struck` is volatile because several survivors may strike one box at
// once.
template <typename Rule>
__device__ void suppress_strike(const Rule &rule, const unsigned *ranked, int n, int first,
                                volatile bool *struck, const unsigned *tree, const int *ranks) {
  using Box = typename Rule::Box;
  int own = first + global_thread() / WARP;
  if (struck[own]) return;
  Box box = grouped_read<Box>(ranked, own);
  tree_search(tree, n, rule.bounds(box), [&](int leaf) {
    int rank = ranks[leaf];
    if (rank >= first + STRIPE && !struck[rank] && rule.strikes(box, grouped_read<Box>(ranked, rank)))
      struck[rank] = true;
  });
}

#endif
