/* What the point-cloud kernels share. Distances round after every step, as on the CPU: a fused multiply-add
 * would order near-ties differently. */
#ifndef KILN_OPS_CLOUD_DEVICE_CUH
#define KILN_OPS_CLOUD_DEVICE_CUH

#include "../warp.cuh"

constexpr int NO_INDEX = 0x7fffffff;

__device__ __forceinline__ float unfused_product(float a, float b) {
  return __fmul_rn(a, b);
}

__device__ __forceinline__ double unfused_product(double a, double b) {
  return __dmul_rn(a, b);
}

template <typename T> __device__ __forceinline__ T square(T value) {
  return unfused_product(value, value);
}

template <typename T> __device__ __forceinline__ T squared_length(T x, T y, T z) {
  return square(x) + square(y) + square(z);
}

template <typename T> __device__ __forceinline__ T infinity() {
  return T(__int_as_float(0x7f800000));
}

#endif
