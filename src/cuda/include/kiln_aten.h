/* The types that kernels written for PyTorch take from ATen. As there, the 16-bit floats convert to and from
 * float without a cast, and arithmetic between two of them rounds back to 16 bits. */
#pragma once
#include <kiln/op.h>

#define KILN_NARROW_OPERATOR(Narrow, op)                                                                     \
  friend __device__ Narrow operator op(Narrow a, Narrow b) {                                                 \
    return (float)a op(float) b;                                                                             \
  }                                                                                                          \
  friend __device__ Narrow operator op(Narrow a, int b) {                                                    \
    return a op Narrow(b);                                                                                   \
  }                                                                                                          \
  friend __device__ Narrow operator op(int a, Narrow b) {                                                    \
    return Narrow(a) op b;                                                                                   \
  }                                                                                                          \
  friend __device__ float operator op(Narrow a, float b) {                                                   \
    return (float)a op b;                                                                                    \
  }                                                                                                          \
  friend __device__ float operator op(float a, Narrow b) {                                                   \
    return a op(float) b;                                                                                    \
  }                                                                                                          \
  friend __device__ double operator op(Narrow a, double b) {                                                 \
    return (float)a op b;                                                                                    \
  }                                                                                                          \
  friend __device__ double operator op(double a, Narrow b) {                                                 \
    return a op(float) b;                                                                                    \
  }                                                                                                          \
  __device__ Narrow &operator op##=(Narrow other) {                                                          \
    return *this = *this op other;                                                                           \
  }

#define KILN_NARROW_FLOAT(Narrow, dtype)                                                                     \
  struct Narrow {                                                                                            \
    unsigned short x;                                                                                        \
    Narrow() = default;                                                                                      \
    __device__ Narrow(float value) : x(kiln_to_##dtype(value).bits) {}                                       \
    __device__ operator float() const {                                                                      \
      return kiln_from_##dtype(kiln_##dtype{x});                                                             \
    }                                                                                                        \
    __device__ Narrow operator-() const {                                                                    \
      return -(float)*this;                                                                                  \
    }                                                                                                        \
    KILN_NARROW_OPERATOR(Narrow, +)                                                                          \
    KILN_NARROW_OPERATOR(Narrow, -)                                                                          \
    KILN_NARROW_OPERATOR(Narrow, *)                                                                          \
    KILN_NARROW_OPERATOR(Narrow, /)                                                                          \
  }

namespace c10 {
KILN_NARROW_FLOAT(Half, float16);
KILN_NARROW_FLOAT(BFloat16, bfloat16);
} // namespace c10

namespace at {
using c10::BFloat16;
using c10::Half;

template <class Math, class Sum = Math> struct kiln_widths {
  using math = Math;
  using sum = Sum;
};
template <class T, bool is_cuda> struct kiln_widened : kiln_widths<T, long long> {};
template <bool is_cuda> struct kiln_widened<bool, is_cuda> : kiln_widths<bool> {};
template <bool is_cuda> struct kiln_widened<Half, is_cuda> : kiln_widths<float> {};
template <bool is_cuda> struct kiln_widened<BFloat16, is_cuda> : kiln_widths<float> {};
template <bool is_cuda> struct kiln_widened<double, is_cuda> : kiln_widths<double> {};
template <> struct kiln_widened<float, true> : kiln_widths<float> {};
template <> struct kiln_widened<float, false> : kiln_widths<float, double> {};

template <class T, bool is_cuda> using acc_type = typename kiln_widened<T, is_cuda>::sum;
template <class T> using opmath_type = typename kiln_widened<T, true>::math;
} // namespace at
