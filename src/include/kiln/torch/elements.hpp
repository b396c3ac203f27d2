/* The part of PyTorch that kernels use too: element types, the types to compute in, and accessors. The host
 * compiler and NVRTC both read this file, so the two halves of a .cu file agree on every layout. */
#ifndef KILN_TORCH_ELEMENTS_HPP
#define KILN_TORCH_ELEMENTS_HPP

#include <kiln/scalars.hpp>

/* Calls EACH(Name, short name, Type, Kiln's dtype) for every ScalarType, with PyTorch's numbers. */
#define KILN_INTERNAL_SCALAR_TYPES(EACH)                                                                     \
  EACH(Byte, 0, uint8_t, UInt8)                                                                              \
  EACH(Char, 1, int8_t, Int8)                                                                                \
  EACH(Short, 2, int16_t, Int16)                                                                             \
  EACH(Int, 3, int32_t, Int32)                                                                               \
  EACH(Long, 4, int64_t, Int64)                                                                              \
  EACH(Half, 5, ::kiln::Half, Float16)                                                                       \
  EACH(Float, 6, float, Float32)                                                                             \
  EACH(Double, 7, double, Float64)                                                                           \
  EACH(ComplexFloat, 9, ::kiln::Complex<float>, Complex64)                                                   \
  EACH(ComplexDouble, 10, ::kiln::Complex<double>, Complex128)                                               \
  EACH(Bool, 11, bool, Bool)                                                                                 \
  EACH(BFloat16, 15, ::kiln::BFloat16, BFloat16)                                                             \
  EACH(UInt16, 27, uint16_t, UInt16)                                                                         \
  EACH(UInt32, 28, uint32_t, UInt32)                                                                         \
  EACH(UInt64, 29, uint64_t, UInt64)

namespace c10 {

using Half = kiln::Half;
using BFloat16 = kiln::BFloat16;
template <class T> using complex = kiln::Complex<T>;

#define KILN_INTERNAL_ENUMERATOR(Name, number, Type, Dtype) Name = number,
enum class ScalarType : int8_t { KILN_INTERNAL_SCALAR_TYPES(KILN_INTERNAL_ENUMERATOR) Undefined = 127 };
#undef KILN_INTERNAL_ENUMERATOR

#define KILN_INTERNAL_CONSTANT(Name, number, Type, Dtype) constexpr ScalarType k##Name = ScalarType::Name;
KILN_INTERNAL_SCALAR_TYPES(KILN_INTERNAL_CONSTANT)
#undef KILN_INTERNAL_CONSTANT

KILN_HOST_DEVICE constexpr ScalarType kiln_scalar_type(kiln::Dtype dtype) {
#define KILN_INTERNAL_CHOICE(Name, number, Type, Id) dtype == kiln::Dtype::Id ? ScalarType::Name:
  return KILN_INTERNAL_SCALAR_TYPES(KILN_INTERNAL_CHOICE) ScalarType::Undefined;
#undef KILN_INTERNAL_CHOICE
}

template <class T> struct CppTypeToScalarType {
  static constexpr ScalarType value = kiln_scalar_type(kiln::DtypeOf<T>::value);
  KILN_HOST_DEVICE constexpr operator ScalarType() const {
    return value;
  }
};

namespace impl {
template <ScalarType> struct ScalarTypeToCPPType;
#define KILN_INTERNAL_TYPE(Name, number, Type, Dtype)                                                        \
  template <> struct ScalarTypeToCPPType<ScalarType::Name> { using type = Type; };
KILN_INTERNAL_SCALAR_TYPES(KILN_INTERNAL_TYPE)
#undef KILN_INTERNAL_TYPE
template <ScalarType type> using ScalarTypeToCPPTypeT = typename ScalarTypeToCPPType<type>::type;
} // namespace impl

template <class T> struct scalar_value_type { using type = T; };
template <class T> struct scalar_value_type<complex<T>> { using type = T; };

} // namespace c10

namespace at {
using namespace c10;

template <class Math, class Sum = Math> struct kiln_widths {
  using math = Math;
  using type = Sum;
};
template <class T, bool is_cuda> struct AccumulateType : kiln_widths<T, int64_t> {};
template <bool is_cuda> struct AccumulateType<bool, is_cuda> : kiln_widths<bool> {};
template <bool b, bool is_cuda> struct AccumulateType<kiln::Narrow<b>, is_cuda> : kiln_widths<float> {};
template <bool is_cuda> struct AccumulateType<__half, is_cuda> : kiln_widths<float> {};
template <bool is_cuda> struct AccumulateType<double, is_cuda> : kiln_widths<double> {};
template <> struct AccumulateType<float, true> : kiln_widths<float> {};
template <> struct AccumulateType<float, false> : kiln_widths<float, double> {};
template <class T, bool is_cuda>
struct AccumulateType<complex<T>, is_cuda>
    : kiln_widths<complex<T>, complex<typename AccumulateType<T, is_cuda>::type>> {};

template <class T, bool is_cuda> using acc_type = typename AccumulateType<T, is_cuda>::type;
template <class T> using opmath_type = typename AccumulateType<T, true>::math;
template <class T> struct OpMathType { using type = opmath_type<T>; };

template <class T> struct DefaultPtrTraits { using PtrType = T *; };
template <class T> struct RestrictPtrTraits { using PtrType = T *__restrict__; };

/* Indexes N dimensions, through sizes and strides that lie elsewhere. */
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
class TensorAccessor {
public:
  using PtrType = typename Traits<T>::PtrType;

  KILN_HOST_DEVICE TensorAccessor(T *data, const Index *sizes, const Index *strides)
      : data_(data), sizes_(sizes), strides_(strides) {}
  KILN_HOST_DEVICE Index size(Index axis) const {
    return sizes_[axis];
  }
  KILN_HOST_DEVICE Index stride(Index axis) const {
    return strides_[axis];
  }
  KILN_HOST_DEVICE T *data() const {
    return data_;
  }
  template <size_t n = N, typename kiln::internal::when<(n > 1)>::type = 0>
  KILN_HOST_DEVICE TensorAccessor<T, n - 1, Traits, Index> operator[](Index i) const {
    return {data_ + strides_[0] * i, sizes_ + 1, strides_ + 1};
  }
  template <size_t n = N, typename kiln::internal::when<n == 1>::type = 0>
  KILN_HOST_DEVICE T &operator[](Index i) const {
    return data_[strides_[0] * i];
  }

private:
  PtrType data_;
  const Index *sizes_, *strides_;
};

/* The same with its own copy of the sizes and strides, so that it can be a kernel's argument. */
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
class GenericPackedTensorAccessor {
  using Unpacked = TensorAccessor<T, N, Traits, Index>;

public:
  using PtrType = typename Traits<T>::PtrType;

  template <class Source>
  KILN_HOST_DEVICE GenericPackedTensorAccessor(T *data, const Source *sizes, const Source *strides)
      : data_(data) {
    for (size_t axis = 0; axis < N; axis++)
      sizes_[axis] = (Index)sizes[axis], strides_[axis] = (Index)strides[axis];
  }
  KILN_HOST_DEVICE Index size(Index axis) const {
    return sizes_[axis];
  }
  KILN_HOST_DEVICE Index stride(Index axis) const {
    return strides_[axis];
  }
  KILN_HOST_DEVICE T *data() const {
    return data_;
  }
  KILN_HOST_DEVICE auto operator[](Index i) const -> decltype(((const Unpacked *)nullptr)->operator[](i)) {
    return Unpacked(data_, sizes_, strides_)[i];
  }

private:
  PtrType data_;
  Index sizes_[N], strides_[N];
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;

namespace cuda {
namespace detail {

/* A tensor as a kernel's argument, whose count of dimensions is known only when it runs. */
template <class T, class Index> struct TensorInfo {
  T *data;
  Index sizes[8], strides[8];
  int dims;
};

/* The offset of the element that is so many from the first, in row-major order. `Dims` is -1 if not known. */
template <class T, class Index, int Dims> struct IndexToOffset {
  static KILN_HOST_DEVICE Index get(Index place, const TensorInfo<T, Index> &info) {
    Index offset = 0;
    for (int axis = (Dims < 0 ? info.dims : Dims) - 1; axis > 0; place /= info.sizes[axis--])
      offset += place % info.sizes[axis] * info.strides[axis];
    return offset + place * info.strides[0];
  }
};

} // namespace detail
} // namespace cuda

} // namespace at

namespace torch {
using namespace at;
using Dtype = ScalarType;
constexpr Dtype kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong, kUInt8 = kByte,
                kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;
constexpr Dtype kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong, kU8 = kByte, kF16 = kHalf,
                kF32 = kFloat, kF64 = kDouble;
} // namespace torch

#endif
