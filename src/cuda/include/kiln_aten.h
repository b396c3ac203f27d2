/* The types that kernels written for PyTorch take from ATen. */
#pragma once
struct __half;
struct __nv_bfloat16;

namespace at {
using Half = __half;
using BFloat16 = __nv_bfloat16;

template <class T> struct kiln_widened {
  using math = T;
  using sum = long long;
};
template <> struct kiln_widened<bool> {
  using math = bool;
  using sum = bool;
};
template <> struct kiln_widened<Half> {
  using math = float;
  using sum = float;
};
template <> struct kiln_widened<BFloat16> {
  using math = float;
  using sum = float;
};
template <> struct kiln_widened<float> {
  using math = float;
  using sum = float;
};
template <> struct kiln_widened<double> {
  using math = double;
  using sum = double;
};
template <class T, bool is_cuda> struct kiln_accumulator { using type = typename kiln_widened<T>::sum; };
template <> struct kiln_accumulator<float, false> { using type = double; };

template <class T, bool is_cuda> using acc_type = typename kiln_accumulator<T, is_cuda>::type;
template <class T> using opmath_type = typename kiln_widened<T>::math;
} // namespace at

namespace c10 {
using at::BFloat16;
using at::Half;
} // namespace c10
