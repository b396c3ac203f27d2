// A tree of bounds on the device, which finds the items near a given one; suppress.lua builds it.
//
// Its leaves are the items along a Z-shaped curve, and each node above covers WARP neighbours, so a warp
// tests a node's children at once. The levels lie one after another from the leaves up, each padded to whole
// warps. The order decides only how fast a search is, never what it finds.
#ifndef OPS_COMMON_BOUNDS_TREE_CUH
#define OPS_COMMON_BOUNDS_TREE_CUH

#include "sort.cuh"

// An item's class, below 2^16, is a third axis, so that a search passes over other classes.
enum { AXIS_X, AXIS_Y, AXIS_CLASS, AXES };

// Closed intervals. Bounds with a NaN meet nothing.
struct Bounds {
  float low[AXES], high[AXES];

  // Rounds outwards, so that rectangles which meet still do.
  static __device__ Bounds around(double x1, double y1, double x2, double y2, uint16_t item_class) {
    return {{__double2float_rd(x1), __double2float_rd(y1), (float)item_class},
            {__double2float_ru(x2), __double2float_ru(y2), (float)item_class}};
  }

  static __device__ Bounds around(float x1, float y1, float x2, float y2, uint16_t item_class) {
    return {{x1, y1, (float)item_class}, {x2, y2, (float)item_class}};
  }

  static __device__ Bounds nowhere() {
    return {{NAN, NAN, NAN}, {NAN, NAN, NAN}};
  }

  __device__ float centre(int axis) const {
    return low[axis] / 2 + high[axis] / 2;
  }

  __device__ bool meets(const Bounds &other) const {
    bool all = true;
    for (int axis = 0; axis < AXES; axis++)
      all &= low[axis] <= other.high[axis] & other.low[axis] <= high[axis];
    return all;
  }
};

// The top 24 bits of a float, in an order that rises with it, spread over the even bits of the result. Cells
// therefore grow with their distance from 0, so the curve needs no scale, and outliers do not coarsen it.
__device__ inline uint64_t curve_bits(float value) {
  uint32_t raw = __float_as_uint(value);
  uint64_t bits = (raw >> 31 ? ~raw : raw | 1u << 31) >> 8;
  bits = (bits | bits << 16) & 0x0000ffff0000ffff;
  bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
  bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f;
  bits = (bits | bits << 2) & 0x3333333333333333;
  return (bits | bits << 1) & 0x5555555555555555;
}

// Begins the sort along the curve, whose origin is the median of three items.
__global__ void tree_sort_tiles(const unsigned *__restrict__ items KILN_LEN(n * 6), int n,
                                uint64_t *__restrict__ keys KILN_LEN(n),
                                int *__restrict__ order KILN_LEN(n)) {
  auto key_of = [=](int index) {
    Bounds own = grouped_read<Bounds>(items, index), first = grouped_read<Bounds>(items, 0);
    Bounds middle = grouped_read<Bounds>(items, n / 2), last = grouped_read<Bounds>(items, n - 1);
    uint64_t key = (uint64_t)fmaxf(own.low[AXIS_CLASS], 0) << 47; // the top bit stays clear, for sort_tile
    uint64_t place = 0;
    for (int axis = AXIS_X; axis <= AXIS_Y; axis++) {
      float a = first.centre(axis), b = middle.centre(axis), c = last.centre(axis);
      float origin = fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
      place |= curve_bits(own.centre(axis) - (isfinite(origin) ? origin : 0)) << axis;
    }
    return key | place >> 1;
  };
  sort_tile(n, key_of, keys, order);
}

// Launch at least a thread for each item, in whole warps.
__global__ void tree_fill_leaves(const unsigned *__restrict__ items KILN_LEN(n * 6),
                                 const int *__restrict__ order KILN_LEN(n), int n,
                                 unsigned *__restrict__ tree KILN_LEN((n + 31) / 32 * 32 * 6)) {
  int64_t own = global_thread();
  if (own >= whole_warps(n)) return;
  grouped_write(tree, own, own < n ? grouped_read<Bounds>(items, order[own]) : Bounds::nowhere());
}

// Makes the level after the `count` nodes at `first`. A block of WARP warps makes WARP nodes.
__global__ void __launch_bounds__(WARP *WARP)
    tree_fill_level(unsigned *tree KILN_LEN((first + count + 32) * 6), int64_t first, int64_t count) {
  __shared__ unsigned made[2 * AXES * WARP];
  int64_t child = global_thread();
  Bounds all = child < count ? grouped_read<Bounds>(tree, first + child) : Bounds::nowhere();
  for (int offset = WARP / 2; offset > 0; offset /= 2) {
    for (int axis = 0; axis < AXES; axis++) {
      all.low[axis] = fminf(all.low[axis], __shfl_xor_sync(WHOLE_WARP, all.low[axis], offset));
      all.high[axis] = fmaxf(all.high[axis], __shfl_xor_sync(WHOLE_WARP, all.high[axis], offset));
    }
  }
  if (threadIdx.x % WARP == 0) grouped_write(made, threadIdx.x / WARP, all);
  __syncthreads();
  if (threadIdx.x < WARP)
    grouped_write(tree, first + count + blockIdx.x * WARP + threadIdx.x,
                  grouped_read<Bounds>(made, threadIdx.x));
}

// A whole warp calls visit(leaf) for each of the n leaves that meets `query`, in one lane each. Lane k holds
// what a stack would for level k: where the level starts, and which children are still to be entered.
template <typename Visit>
__device__ void tree_search(const unsigned *tree, int n, const Bounds &query, Visit visit) {
  const int lane = threadIdx.x % WARP;
  int top = 0;
  unsigned own_start = 0, own_waiting = 0;
  for (unsigned count = whole_warps(n); count > WARP; count = whole_warps(count / WARP)) {
    if (lane > top++) own_start += count;
  }
  for (unsigned level = top, group = 0;;) {
    int64_t node = __shfl_sync(WHOLE_WARP, own_start, level) + group * WARP + lane;
    bool near = grouped_read<Bounds>(tree, node).meets(query);
    if (level == 0 && near) visit((int)node);
    unsigned waiting = __ballot_sync(WHOLE_WARP, near && level > 0);
    while (!waiting) {
      if (level++ == top) return;
      group /= WARP;
      waiting = __shfl_sync(WHOLE_WARP, own_waiting, level);
    }
    if (lane == level) own_waiting = waiting & (waiting - 1);
    group = group * WARP + __ffs(waiting) - 1;
    level--;
  }
}

#endif
