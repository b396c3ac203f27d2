/* Element types for C++, the same in host code and in kernels: the 16-bit floats, complex numbers, and the
 * dtype of each type. It needs none of the standard library, which NVRTC lacks. */
#ifndef KILN_SCALARS_HPP
#define KILN_SCALARS_HPP

#include <kiln/op.h>

#ifndef __CUDACC_RTC__
#include <string.h>
#endif

#ifdef __CUDACC__
#define KILN_HOST_DEVICE __host__ __device__
#else
#define KILN_HOST_DEVICE
#endif

struct __half;
struct __nv_bfloat16;

namespace kiln {

/* Each is its DLPack code times 256, plus its bits. */
enum class Dtype : uint16_t {
  Bool = KILN_CODE_BOOL << 8 | 8,
  Int8 = KILN_CODE_INT << 8 | 8,
  Int16 = KILN_CODE_INT << 8 | 16,
  Int32 = KILN_CODE_INT << 8 | 32,
  Int64 = KILN_CODE_INT << 8 | 64,
  UInt8 = KILN_CODE_UINT << 8 | 8,
  UInt16 = KILN_CODE_UINT << 8 | 16,
  UInt32 = KILN_CODE_UINT << 8 | 32,
  UInt64 = KILN_CODE_UINT << 8 | 64,
  Float16 = KILN_CODE_FLOAT << 8 | 16,
  BFloat16 = KILN_CODE_BFLOAT << 8 | 16,
  Float32 = KILN_CODE_FLOAT << 8 | 32,
  Float64 = KILN_CODE_FLOAT << 8 | 64,
  Complex64 = KILN_CODE_COMPLEX << 8 | 64,
  Complex128 = KILN_CODE_COMPLEX << 8 | 128
};

KILN_HOST_DEVICE constexpr int code_of(Dtype dtype) {
  return (int)dtype >> 8;
}
KILN_HOST_DEVICE constexpr int size_of(Dtype dtype) {
  return ((int)dtype & 255) / 8;
}
KILN_HOST_DEVICE constexpr bool is_floating(Dtype dtype) {
  return code_of(dtype) == KILN_CODE_FLOAT || code_of(dtype) == KILN_CODE_BFLOAT;
}
KILN_HOST_DEVICE constexpr bool is_complex(Dtype dtype) {
  return code_of(dtype) == KILN_CODE_COMPLEX;
}
KILN_HOST_DEVICE constexpr bool is_integer(Dtype dtype) {
  return code_of(dtype) == KILN_CODE_INT || code_of(dtype) == KILN_CODE_UINT;
}

namespace internal {
template <bool condition, class T = int> struct when {};
template <class T> struct when<true, T> { using type = T; };
template <class A, class B> struct same { static constexpr bool value = false; };
template <class A> struct same<A, A> { static constexpr bool value = true; };

template <bool is_bfloat> struct cuda_type { using type = __half; };
template <> struct cuda_type<true> { using type = __nv_bfloat16; };
} // namespace internal

/* A float of 16 bits. It converts to and from float without a cast, and so it does with CUDA's own type of
 * the same format. Arithmetic between two of them rounds back to 16 bits. */
template <bool is_bfloat> struct Narrow {
  unsigned short x;

  struct from_bits_t {};
  KILN_HOST_DEVICE static constexpr from_bits_t from_bits() {
    return from_bits_t();
  }
  template <class T>
  using if_cuda_type =
      typename internal::when<internal::same<T, typename internal::cuda_type<is_bfloat>::type>::value>::type;

  Narrow() = default;
  KILN_HOST_DEVICE constexpr Narrow(unsigned short bits, from_bits_t) : x(bits) {}
  KILN_HOST_DEVICE Narrow(float value)
      : x(is_bfloat ? kiln_to_bfloat16(value).bits : kiln_to_float16(value).bits) {}
  template <class T, if_cuda_type<T> = 0> KILN_HOST_DEVICE Narrow(const T &value) {
    memcpy(&x, &value, sizeof x);
  }

  KILN_HOST_DEVICE operator float() const {
    return is_bfloat ? kiln_from_bfloat16(kiln_bfloat16{x}) : kiln_from_float16(kiln_float16{x});
  }
  template <class T, if_cuda_type<T> = 0> KILN_HOST_DEVICE operator T() const {
    T value;
    memcpy(static_cast<void *>(&value), &x, sizeof x);
    return value;
  }
  KILN_HOST_DEVICE Narrow operator-() const {
    return Narrow(x ^ 0x8000, from_bits());
  }
  KILN_HOST_DEVICE Narrow &operator+=(Narrow other) {
    return *this = (float)*this + (float)other;
  }
  KILN_HOST_DEVICE Narrow &operator-=(Narrow other) {
    return *this = (float)*this - (float)other;
  }
  KILN_HOST_DEVICE Narrow &operator*=(Narrow other) {
    return *this = (float)*this * (float)other;
  }
  KILN_HOST_DEVICE Narrow &operator/=(Narrow other) {
    return *this = (float)*this / (float)other;
  }
};

using Half = Narrow<false>;
using BFloat16 = Narrow<true>;

namespace internal {
template <class T> struct is_integer { static constexpr bool value = false; };
#define KILN_INTERNAL_INTEGER(T)                                                                             \
  template <> struct is_integer<T> { static constexpr bool value = true; };
KILN_INTERNAL_INTEGER(bool)
KILN_INTERNAL_INTEGER(char)
KILN_INTERNAL_INTEGER(signed char)
KILN_INTERNAL_INTEGER(unsigned char)
KILN_INTERNAL_INTEGER(short)
KILN_INTERNAL_INTEGER(unsigned short)
KILN_INTERNAL_INTEGER(int)
KILN_INTERNAL_INTEGER(unsigned)
KILN_INTERNAL_INTEGER(long)
KILN_INTERNAL_INTEGER(unsigned long)
KILN_INTERNAL_INTEGER(long long)
KILN_INTERNAL_INTEGER(unsigned long long)
#undef KILN_INTERNAL_INTEGER

/* The type of arithmetic that has a Narrow on one side, and the type that it is computed in. */
template <class Result, class Wide = float> struct mixes {
  using type = Result;
  using wide = Wide;
};
template <class A, class B, class = int> struct mixed {};
template <bool b> struct mixed<Narrow<b>, Narrow<b>> : mixes<Narrow<b>> {};
template <bool b> struct mixed<Narrow<b>, float> : mixes<float> {};
template <bool b> struct mixed<float, Narrow<b>> : mixes<float> {};
template <bool b> struct mixed<Narrow<b>, double> : mixes<double, double> {};
template <bool b> struct mixed<double, Narrow<b>> : mixes<double, double> {};
template <bool b, class T>
struct mixed<Narrow<b>, T, typename when<is_integer<T>::value>::type> : mixes<Narrow<b>> {};
template <bool b, class T>
struct mixed<T, Narrow<b>, typename when<is_integer<T>::value>::type> : mixes<Narrow<b>> {};
} // namespace internal

#define KILN_INTERNAL_MIXED(sign)                                                                            \
  template <class A, class B, class Mixed = internal::mixed<A, B>, class Result = typename Mixed::type>      \
  KILN_HOST_DEVICE Result operator sign(A a, B b) {                                                          \
    return Result((typename Mixed::wide)Result(a) sign(typename Mixed::wide) Result(b));                     \
  }
KILN_INTERNAL_MIXED(+)
KILN_INTERNAL_MIXED(-)
KILN_INTERNAL_MIXED(*)
KILN_INTERNAL_MIXED(/)
#undef KILN_INTERNAL_MIXED

/* The arithmetic of a complex type whose parts are reached in its own way: `Self` has a constructor from two
 * parts, and `real_part()` and `imag_part()`. */
template <class Self, class T> struct ComplexArithmetic {
  friend KILN_HOST_DEVICE constexpr Self operator+(const Self &a, const Self &b) {
    return Self(a.real_part() + b.real_part(), a.imag_part() + b.imag_part());
  }
  friend KILN_HOST_DEVICE constexpr Self operator-(const Self &a, const Self &b) {
    return Self(a.real_part() - b.real_part(), a.imag_part() - b.imag_part());
  }
  friend KILN_HOST_DEVICE constexpr Self operator-(const Self &a) {
    return Self(-a.real_part(), -a.imag_part());
  }
  friend KILN_HOST_DEVICE constexpr Self operator*(const Self &a, const Self &b) {
    return Self(a.real_part() * b.real_part() - a.imag_part() * b.imag_part(),
                a.real_part() * b.imag_part() + a.imag_part() * b.real_part());
  }
  /* Dividing through by the larger part first keeps the squares from overflowing. */
  friend KILN_HOST_DEVICE Self operator/(const Self &a, const Self &b) {
    T p = a.real_part(), q = a.imag_part(), c = b.real_part(), d = b.imag_part();
    if (c == 0 && d == 0) return Self(p / T(0), q / T(0));
    if ((c < 0 ? -c : c) >= (d < 0 ? -d : d)) {
      T ratio = d / c, scale = c + d * ratio;
      return Self((p + q * ratio) / scale, (q - p * ratio) / scale);
    }
    T ratio = c / d, scale = c * ratio + d;
    return Self((p * ratio + q) / scale, (q * ratio - p) / scale);
  }
  friend KILN_HOST_DEVICE constexpr bool operator==(const Self &a, const Self &b) {
    return a.real_part() == b.real_part() && a.imag_part() == b.imag_part();
  }
  friend KILN_HOST_DEVICE constexpr bool operator!=(const Self &a, const Self &b) {
    return !(a == b);
  }
  friend KILN_HOST_DEVICE Self &operator+=(Self &a, const Self &b) {
    return a = a + b;
  }
  friend KILN_HOST_DEVICE Self &operator-=(Self &a, const Self &b) {
    return a = a - b;
  }
  friend KILN_HOST_DEVICE Self &operator*=(Self &a, const Self &b) {
    return a = a * b;
  }
  friend KILN_HOST_DEVICE Self &operator/=(Self &a, const Self &b) {
    return a = a / b;
  }
};

/* A complex number with the methods of std::complex, which kernels can use too. */
template <class T> struct Complex : ComplexArithmetic<Complex<T>, T> {
  using value_type = T;
  T re, im;

  Complex() = default;
  KILN_HOST_DEVICE constexpr Complex(T re, T im = 0) : re(re), im(im) {}
  template <class U> KILN_HOST_DEVICE constexpr explicit Complex(const Complex<U> &z) : re(z.re), im(z.im) {}
  KILN_HOST_DEVICE constexpr T real() const {
    return re;
  }
  KILN_HOST_DEVICE constexpr T imag() const {
    return im;
  }
  KILN_HOST_DEVICE void real(T value) {
    re = value;
  }
  KILN_HOST_DEVICE void imag(T value) {
    im = value;
  }
  KILN_HOST_DEVICE constexpr T real_part() const {
    return re;
  }
  KILN_HOST_DEVICE constexpr T imag_part() const {
    return im;
  }
};

/* DtypeOf<T>::value is the dtype whose elements are Ts. Specialise it for an element type of your own. */
template <Dtype dtype> struct HasDtype { static constexpr Dtype value = dtype; };
template <class T, class = int> struct DtypeOf;
template <class T> struct DtypeOf<const T> : DtypeOf<T> {};
template <class T>
struct DtypeOf<T, typename internal::when<internal::is_integer<T>::value>::type>
    : HasDtype<Dtype((T(-1) < T(0) ? KILN_CODE_INT : KILN_CODE_UINT) << 8 | 8 * sizeof(T))> {};
template <> struct DtypeOf<bool> : HasDtype<Dtype::Bool> {};
template <> struct DtypeOf<float> : HasDtype<Dtype::Float32> {};
template <> struct DtypeOf<double> : HasDtype<Dtype::Float64> {};
template <> struct DtypeOf<Half> : HasDtype<Dtype::Float16> {};
template <> struct DtypeOf<BFloat16> : HasDtype<Dtype::BFloat16> {};
template <> struct DtypeOf<Complex<float>> : HasDtype<Dtype::Complex64> {};
template <> struct DtypeOf<Complex<double>> : HasDtype<Dtype::Complex128> {};
template <> struct DtypeOf<kiln_float16> : HasDtype<Dtype::Float16> {};
template <> struct DtypeOf<kiln_bfloat16> : HasDtype<Dtype::BFloat16> {};
template <> struct DtypeOf<kiln_complex64> : HasDtype<Dtype::Complex64> {};
template <> struct DtypeOf<kiln_complex128> : HasDtype<Dtype::Complex128> {};
template <> struct DtypeOf<__half> : HasDtype<Dtype::Float16> {};
template <> struct DtypeOf<__nv_bfloat16> : HasDtype<Dtype::BFloat16> {};

/* Calls EACH(Name, Type, "name") for every dtype, where Dtype::Name has elements of that Type. */
#define KILN_FOR_EACH_DTYPE(EACH)                                                                            \
  EACH(Bool, bool, "bool")                                                                                   \
  EACH(Int8, int8_t, "int8")                                                                                 \
  EACH(Int16, int16_t, "int16")                                                                              \
  EACH(Int32, int32_t, "int32")                                                                              \
  EACH(Int64, int64_t, "int64")                                                                              \
  EACH(UInt8, uint8_t, "uint8")                                                                              \
  EACH(UInt16, uint16_t, "uint16")                                                                           \
  EACH(UInt32, uint32_t, "uint32")                                                                           \
  EACH(UInt64, uint64_t, "uint64")                                                                           \
  EACH(Float16, ::kiln::Half, "float16")                                                                     \
  EACH(BFloat16, ::kiln::BFloat16, "bfloat16")                                                               \
  EACH(Float32, float, "float32")                                                                            \
  EACH(Float64, double, "float64")                                                                           \
  EACH(Complex64, ::kiln::Complex<float>, "complex64")                                                       \
  EACH(Complex128, ::kiln::Complex<double>, "complex128")

/* Element<Dtype::Float32> is float. */
template <Dtype dtype> struct ElementOf;
#define KILN_INTERNAL_ELEMENT(Name, Type, text)                                                              \
  template <> struct ElementOf<Dtype::Name> { using type = Type; };
KILN_FOR_EACH_DTYPE(KILN_INTERNAL_ELEMENT)
#undef KILN_INTERNAL_ELEMENT
template <Dtype dtype> using Element = typename ElementOf<dtype>::type;

} // namespace kiln

#endif
