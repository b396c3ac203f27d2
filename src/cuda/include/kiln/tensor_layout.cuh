/* What the kernels behind tensors share: finding a thread's elements, and passing values within a warp. */
#include <kiln/op.h>

enum { MAX_DIMS = 8, MAX_TENSORS = 4, WARP = 32, BLOCK = 256 };

/* Several tensors seen in one shape, innermost axis first. Strides are in elements. */
struct layout {
  int ndim;
  int64_t shape[MAX_DIMS], strides[MAX_TENSORS][MAX_DIMS];
};

struct offsets {
  int64_t of[MAX_TENSORS];
};

template <typename A, typename B> struct same_type { static constexpr bool holds = false; };
template <typename A> struct same_type<A, A> { static constexpr bool holds = true; };

__device__ inline int64_t thread_index() {
  return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

/* Where each tensor has the element with this place in the shape. */
__device__ inline offsets locate(const layout &axes, int64_t place) {
  offsets found = {};
#pragma unroll
  for (int axis = 0; axis < MAX_DIMS; axis++) {
    bool last = axis == axes.ndim - 1;
    int64_t outer = last ? 0 : (uint64_t)place / (uint64_t)axes.shape[axis];
    int64_t position = place - outer * axes.shape[axis];
#pragma unroll
    for (int i = 0; i < MAX_TENSORS; i++) found.of[i] += position * axes.strides[i][axis];
    place = outer;
    if (last) break;
  }
  return found;
}

/* The value of the lane whose number differs from this one's by the bits of `mask`. The whole warp calls it.
 */
template <typename V> __device__ V from_other_lane(V value, int mask) {
  return (V)__shfl_xor_sync(~0U, +value, mask);
}
__device__ inline kiln_complex64 from_other_lane(kiln_complex64 value, int mask) {
  return {from_other_lane(value.re, mask), from_other_lane(value.im, mask)};
}
__device__ inline kiln_complex128 from_other_lane(kiln_complex128 value, int mask) {
  return {from_other_lane(value.re, mask), from_other_lane(value.im, mask)};
}
