/* The part of Paddle that kernels use too: dtypes and element types. The host compiler and NVRTC both read
 * this file, so the two halves of a .cu file agree on every layout. */
#ifndef KILN_PADDLE_ELEMENTS_HPP
#define KILN_PADDLE_ELEMENTS_HPP

#include <kiln/scalars.hpp>

/* Calls EACH(NAME, Paddle's number, Type, Kiln's dtype) for every DataType. */
#define KILN_INTERNAL_DATA_TYPES(EACH)                                                                       \
  EACH(BOOL, 1, bool, Bool)                                                                                  \
  EACH(UINT8, 2, uint8_t, UInt8)                                                                             \
  EACH(INT8, 3, int8_t, Int8)                                                                                \
  EACH(UINT16, 4, uint16_t, UInt16)                                                                          \
  EACH(INT16, 5, int16_t, Int16)                                                                             \
  EACH(UINT32, 6, uint32_t, UInt32)                                                                          \
  EACH(INT32, 7, int32_t, Int32)                                                                             \
  EACH(UINT64, 8, uint64_t, UInt64)                                                                          \
  EACH(INT64, 9, int64_t, Int64)                                                                             \
  EACH(FLOAT32, 10, float, Float32)                                                                          \
  EACH(FLOAT64, 11, double, Float64)                                                                         \
  EACH(COMPLEX64, 12, ::phi::complex64, Complex64)                                                           \
  EACH(COMPLEX128, 13, ::phi::complex128, Complex128)                                                        \
  EACH(FLOAT16, 15, ::kiln::Half, Float16)                                                                   \
  EACH(BFLOAT16, 16, ::kiln::BFloat16, BFloat16)

namespace phi {
namespace dtype {

using float16 = kiln::Half;
using bfloat16 = kiln::BFloat16;

/* Kiln has no tensors of these. They are here, with no arithmetic, because shared headers list every type. */
struct float8_e4m3fn {
  uint8_t x;
};
struct float8_e5m2 {
  uint8_t x;
};

/* Its parts are fields, where std::complex has methods. */
template <class T> struct complex : kiln::ComplexArithmetic<complex<T>, T> {
  using value_type = T;
  T real, imag;

  complex() = default;
  KILN_HOST_DEVICE constexpr complex(T real, T imag = 0) : real(real), imag(imag) {}
  template <class U>
  KILN_HOST_DEVICE constexpr explicit complex(const complex<U> &z) : real(z.real), imag(z.imag) {}
  KILN_HOST_DEVICE constexpr T real_part() const {
    return real;
  }
  KILN_HOST_DEVICE constexpr T imag_part() const {
    return imag;
  }
};

template <class T> KILN_HOST_DEVICE constexpr complex<T> conj(const complex<T> &z) {
  return complex<T>(z.real, -z.imag);
}

/* The type to compute in. */
template <class T> struct MPTypeTrait { using Type = T; };
template <bool is_bfloat> struct MPTypeTrait<kiln::Narrow<is_bfloat>> { using Type = float; };

} // namespace dtype

using dtype::bfloat16;
using dtype::float16;
using dtype::float8_e4m3fn;
using dtype::float8_e5m2;
using complex64 = dtype::complex<float>;
using complex128 = dtype::complex<double>;

#define KILN_INTERNAL_ENUMERATOR(NAME, number, Type, Dtype) NAME = number,
enum class DataType {
  UNDEFINED,
  KILN_INTERNAL_DATA_TYPES(KILN_INTERNAL_ENUMERATOR) FLOAT8_E4M3FN,
  FLOAT8_E5M2
};
#undef KILN_INTERNAL_ENUMERATOR

template <DataType> struct DataTypeToCppType;
template <class T> struct CppTypeToDataType;
#define KILN_INTERNAL_TYPE(NAME, number, Element, Dtype)                                                     \
  template <> struct DataTypeToCppType<DataType::NAME> { using type = Element; };                            \
  template <> struct CppTypeToDataType<Element> {                                                            \
    KILN_HOST_DEVICE static constexpr DataType Type() {                                                      \
      return DataType::NAME;                                                                                 \
    }                                                                                                        \
  };
KILN_INTERNAL_DATA_TYPES(KILN_INTERNAL_TYPE)
#undef KILN_INTERNAL_TYPE

/* Elements that a kernel loads or stores with one instruction. */
template <class T, int count> struct alignas(sizeof(T) * count) AlignedVector {
  T val[count];
  KILN_HOST_DEVICE T &operator[](int index) {
    return val[index];
  }
  KILN_HOST_DEVICE const T &operator[](int index) const {
    return val[index];
  }
};
template <class T, int count> KILN_HOST_DEVICE void Load(const T *from, AlignedVector<T, count> *to) {
  *to = *reinterpret_cast<const AlignedVector<T, count> *>(from);
}
template <class T, int count> KILN_HOST_DEVICE void Store(const AlignedVector<T, count> &from, T *to) {
  *reinterpret_cast<AlignedVector<T, count> *>(to) = from;
}

} // namespace phi

/* These names have moved between releases, and each is in all the places where it has been. */
namespace paddle {
using phi::bfloat16;
using phi::complex128;
using phi::complex64;
using phi::DataType;
using phi::float16;
using phi::float8_e4m3fn;
using phi::float8_e5m2;
namespace platform {
using namespace phi::dtype;
}
} // namespace paddle

namespace kiln {
template <class T> struct DtypeOf<phi::dtype::complex<T>> : DtypeOf<Complex<T>> {};
} // namespace kiln

#endif
