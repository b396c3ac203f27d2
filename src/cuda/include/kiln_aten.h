/* The types that kernels written for PyTorch take from ATen. As there, the 16-bit floats convert to and from
 * float without a cast, and arithmetic between two of them rounds back to 16 bits. */
#pragma once
#include <kiln/op.h>

namespace c10 {
template <bool is_bfloat> struct kiln_narrow {
  unsigned short x;
  kiln_narrow() = default;
  __device__ kiln_narrow(float value)
      : x(is_bfloat ? kiln_to_bfloat16(value).bits : kiln_to_float16(value).bits) {}
  __device__ operator float() const {
    return is_bfloat ? kiln_from_bfloat16(kiln_bfloat16{x}) : kiln_from_float16(kiln_float16{x});
  }
  __device__ kiln_narrow operator-() const {
    return -(float)*this;
  }
  __device__ kiln_narrow &operator+=(kiln_narrow other) {
    return *this = (float)*this + (float)other;
  }
  __device__ kiln_narrow &operator-=(kiln_narrow other) {
    return *this = (float)*this - (float)other;
  }
  __device__ kiln_narrow &operator*=(kiln_narrow other) {
    return *this = (float)*this * (float)other;
  }
  __device__ kiln_narrow &operator/=(kiln_narrow other) {
    return *this = (float)*this / (float)other;
  }
};

using Half = kiln_narrow<false>;
using BFloat16 = kiln_narrow<true>;

template <class T> __device__ T kiln_widen(T value) {
  return value;
}
template <bool b> __device__ float kiln_widen(kiln_narrow<b> value) {
  return value;
}

/* The type of arithmetic between two types, where that is not the built-in one. */
template <class A, class B> struct kiln_mixed {};
template <bool b, class Other> struct kiln_mixed<kiln_narrow<b>, Other> { using type = kiln_narrow<b>; };
template <bool b> struct kiln_mixed<kiln_narrow<b>, float> { using type = float; };
template <bool b> struct kiln_mixed<kiln_narrow<b>, double> { using type = double; };
template <bool b, class Other>
struct kiln_mixed<Other, kiln_narrow<b>> : kiln_mixed<kiln_narrow<b>, Other> {};
template <bool b> struct kiln_mixed<kiln_narrow<b>, kiln_narrow<b>> { using type = kiln_narrow<b>; };

template <class A, class B, class Result = typename kiln_mixed<A, B>::type>
__device__ Result operator+(A a, B b) {
  return kiln_widen(Result(a)) + kiln_widen(Result(b));
}
template <class A, class B, class Result = typename kiln_mixed<A, B>::type>
__device__ Result operator-(A a, B b) {
  return kiln_widen(Result(a)) - kiln_widen(Result(b));
}
template <class A, class B, class Result = typename kiln_mixed<A, B>::type>
__device__ Result operator*(A a, B b) {
  return kiln_widen(Result(a)) * kiln_widen(Result(b));
}
template <class A, class B, class Result = typename kiln_mixed<A, B>::type>
__device__ Result operator/(A a, B b) {
  return kiln_widen(Result(a)) / kiln_widen(Result(b));
}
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
