/* std::complex and thrust::complex are libcu++'s. Thrust's also takes operands of another type. */
#pragma once
#include <cuda/std/complex>
#include <cuda/std/type_traits>

/* The complex type that holds both of two different real types. */
template <class A, class B>
using kiln_wider_complex =
    cuda::std::enable_if_t<cuda::std::is_arithmetic<A>::value && cuda::std::is_arithmetic<B>::value &&
                               !cuda::std::is_same<A, B>::value,
                           cuda::std::complex<decltype(A() + B())>>;

#define KILN_MIXED_COMPLEX(op)                                                                               \
  template <class A, class B, class Wider = kiln_wider_complex<A, B>>                                        \
  __device__ Wider operator op(const cuda::std::complex<A> &a, const cuda::std::complex<B> &b) {             \
    return Wider(a) op Wider(b);                                                                             \
  }                                                                                                          \
  template <class A, class B, class Wider = kiln_wider_complex<A, B>>                                        \
  __device__ Wider operator op(const cuda::std::complex<A> &a, const B &b) {                                 \
    return Wider(a) op typename Wider::value_type(b);                                                        \
  }                                                                                                          \
  template <class A, class B, class Wider = kiln_wider_complex<A, B>>                                        \
  __device__ Wider operator op(const A &a, const cuda::std::complex<B> &b) {                                 \
    return typename Wider::value_type(a) op Wider(b);                                                        \
  }

/* In libcu++'s namespace, so that they are found wherever its own are. */
namespace cuda {
namespace std {
KILN_MIXED_COMPLEX(+)
KILN_MIXED_COMPLEX(-)
KILN_MIXED_COMPLEX(*)
KILN_MIXED_COMPLEX(/)
} // namespace std
} // namespace cuda
