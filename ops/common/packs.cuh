// Elements in packs of 16 bytes, which is the widest access that a thread can make, and the fastest.
#ifndef OPS_COMMON_PACKS_CUH
#define OPS_COMMON_PACKS_CUH

#include <kiln/op.h>

constexpr int PACK_SIZE = 16 / sizeof(kiln_scalar);

struct __align__(16) Pack {
  kiln_scalar at[PACK_SIZE];
};

// A view may start anywhere, but a pack only at a multiple of its size.
__device__ inline bool starts_pack(const kiln_scalar *address) {
  return (size_t)address % sizeof(Pack) == 0;
}

// Shares the calls action(begin) to action(end - 1) among the grid's threads, however many there are.
template <typename Action> __device__ inline void share_range(int64_t begin, int64_t end, Action action) {
  int64_t thread = blockIdx.x * (int64_t)blockDim.x + threadIdx.x, threads = gridDim.x * (int64_t)blockDim.x;
  for (int64_t i = begin + thread; i < end; i += threads) action(i);
}

#endif
