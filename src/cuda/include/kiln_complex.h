/* thrust::complex is libcu++'s complex, and also takes operands of another type. */
#pragma once
#include <cuda/std/complex>
#include <cuda/std/type_traits>

/* The complex type that holds both of two different real types. */
template <class A, class B, class = void> struct kiln_wider_than {};
template <class A, class B>
struct kiln_wider_than<
    A, B,
    cuda::std::enable_if_t<cuda::std::is_arithmetic<A>::value && cuda::std::is_arithmetic<B>::value &&
                           !cuda::std::is_same<A, B>::value>> {
  using type = cuda::std::complex<decltype(A() + B())>;
};

/* The type of arithmetic between two operands, where libcu++ has none. */
template <class A, class B> struct kiln_wider {};
template <class A, class B> struct kiln_wider<cuda::std::complex<A>, B> : kiln_wider_than<A, B> {};
template <class A, class B> struct kiln_wider<A, cuda::std::complex<B>> : kiln_wider_than<A, B> {};
template <class A, class B>
struct kiln_wider<cuda::std::complex<A>, cuda::std::complex<B>> : kiln_wider_than<A, B> {};

/* A real operand stays real. */
template <class Wider, class T> __device__ typename Wider::value_type kiln_widen_part(T real) {
  return real;
}
template <class Wider, class T> __device__ Wider kiln_widen_part(cuda::std::complex<T> z) {
  return Wider(z.real(), z.imag());
}

/* In libcu++'s namespace, so that they are found wherever its own are. */
namespace cuda {
namespace std {
template <class A, class B, class Wider = typename kiln_wider<A, B>::type>
__device__ Wider operator+(const A &a, const B &b) {
  return kiln_widen_part<Wider>(a) + kiln_widen_part<Wider>(b);
}
template <class A, class B, class Wider = typename kiln_wider<A, B>::type>
__device__ Wider operator-(const A &a, const B &b) {
  return kiln_widen_part<Wider>(a) - kiln_widen_part<Wider>(b);
}
template <class A, class B, class Wider = typename kiln_wider<A, B>::type>
__device__ Wider operator*(const A &a, const B &b) {
  return kiln_widen_part<Wider>(a) * kiln_widen_part<Wider>(b);
}
template <class A, class B, class Wider = typename kiln_wider<A, B>::type>
__device__ Wider operator/(const A &a, const B &b) {
  return kiln_widen_part<Wider>(a) / kiln_widen_part<Wider>(b);
}
} // namespace std
} // namespace cuda
