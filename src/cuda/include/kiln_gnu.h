/* What GNU C++'s extensions become under NVRTC; see lua/kiln/cuda/source/gnu.lua. */
#pragma once

template <class T> struct kiln_unreferenced { using type = T; };
template <class T> struct kiln_unreferenced<T &> { using type = T; };
template <class T> struct kiln_unreferenced<T &&> { using type = T; };
template <class T> using kiln_typeof = typename kiln_unreferenced<T>::type;

/* A statement expression is a lambda that ends in `return (last), kiln_block_end();`, which suits a void too.
 * No `return` of the user's can have that type, so one that would leave only the lambda does not compile. */
struct kiln_block_end {
  __device__ void value() const {}
};
template <class T> struct kiln_block_value {
  T held;
  __device__ T value() const {
    return held;
  }
};
template <class T> __device__ kiln_block_value<T> operator,(T last, kiln_block_end) {
  return {last};
}
