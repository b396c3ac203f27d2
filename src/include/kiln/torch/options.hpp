/* What describes a PyTorch tensor or goes with one: dtypes and their promotion, devices, options, Scalar. */
#ifndef KILN_TORCH_OPTIONS_HPP
#define KILN_TORCH_OPTIONS_HPP

#include <kiln/torch/support.hpp>

namespace kiln::aten {

inline Dtype dtype_of(c10::ScalarType type) {
#define KILN_INTERNAL_CASE(Name, number, Type, Id)                                                           \
  if (type == c10::k##Name) return Dtype::Id;
  KILN_INTERNAL_SCALAR_TYPES(KILN_INTERNAL_CASE)
#undef KILN_INTERNAL_CASE
  fail("the dtype is undefined");
}

/* cudaGetDevice, once the module has code that may have changed its answer. */
inline int (*get_cuda_device)(int *);

} // namespace kiln::aten

namespace c10 {

inline const char *toString(ScalarType type) {
#define KILN_INTERNAL_CASE(Name, number, Type, Id)                                                           \
  if (type == k##Name) return #Name;
  KILN_INTERNAL_SCALAR_TYPES(KILN_INTERNAL_CASE)
#undef KILN_INTERNAL_CASE
  return "Undefined";
}
inline std::ostream &operator<<(std::ostream &out, ScalarType type) {
  return out << toString(type);
}
inline size_t elementSize(ScalarType type) {
  return kiln::size_of(kiln::aten::dtype_of(type));
}
inline bool isFloatingType(ScalarType type) {
  return kiln::is_floating(kiln::aten::dtype_of(type));
}
inline bool isReducedFloatingType(ScalarType type) {
  return type == kHalf || type == kBFloat16;
}
inline bool isComplexType(ScalarType type) {
  return type == kComplexFloat || type == kComplexDouble;
}
inline bool isIntegralType(ScalarType type, bool with_bool = false) {
  return kiln::is_integer(kiln::aten::dtype_of(type)) || (with_bool && type == kBool);
}

/* Bool, integer, float and complex, from 0. */
inline int kiln_category(ScalarType type) {
  if (isComplexType(type)) return 3;
  return isFloatingType(type) ? 2 : type != kBool;
}

/* Unlike NumPy's and Kiln's, an integer never widens a float. */
inline ScalarType promoteTypes(ScalarType a, ScalarType b) {
  if (a == b) return a;
  if (kiln_category(a) < kiln_category(b)) std::swap(a, b);
  if (a == kComplexFloat && b == kDouble) return kComplexDouble;
  if (kiln_category(a) != kiln_category(b)) return a;
  if (a >= kUInt16 || b >= kUInt16) kiln::fail("%s and %s have no common dtype", toString(a), toString(b));
  if (elementSize(a) != elementSize(b)) return elementSize(a) > elementSize(b) ? a : b;
  return isFloatingType(a) ? kFloat : kShort;
}

} // namespace c10

namespace caffe2 {
/* What Tensor::dtype gives. */
class TypeMeta {
public:
  TypeMeta(c10::ScalarType type = c10::kFloat) : type_(type) {}
  template <class T> static TypeMeta Make() {
    return c10::CppTypeToScalarType<T>::value;
  }
  template <class T> bool Match() const {
    return *this == Make<T>();
  }
  c10::ScalarType toScalarType() const {
    return type_;
  }
  size_t itemsize() const {
    return c10::elementSize(type_);
  }
  std::string_view name() const {
    return c10::toString(type_);
  }
  friend bool operator==(TypeMeta a, TypeMeta b) {
    return a.type_ == b.type_;
  }
  friend bool operator!=(TypeMeta a, TypeMeta b) {
    return a.type_ != b.type_;
  }
  friend std::ostream &operator<<(std::ostream &out, TypeMeta meta) {
    return out << meta.type_;
  }

private:
  c10::ScalarType type_;
};
} // namespace caffe2

namespace c10 {

inline ScalarType typeMetaToScalarType(caffe2::TypeMeta meta) {
  return meta.toScalarType();
}
inline caffe2::TypeMeta scalarTypeToTypeMeta(ScalarType type) {
  return type;
}

enum class DeviceType : int8_t { CPU, CUDA };
enum class Backend { CPU, CUDA };
enum class Layout : int8_t { Strided };
enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
constexpr Layout kStrided = Layout::Strided;
using DeviceIndex = int8_t;

inline std::ostream &operator<<(std::ostream &out, DeviceType type) {
  return out << (type == kCPU ? "cpu" : "cuda");
}

class Device {
public:
  using Type = DeviceType;

  Device(DeviceType type, int index = -1) : type_(type), index_(type == kCPU ? -1 : index) {}
  Device(const std::string &name) : Device(name.c_str()) {}
  template <class Char, class = decltype(strlen((const Char *)nullptr))>
  Device(const Char *name) : Device(kCPU) {
    char more;
    if (strcmp(name, "cpu") == 0) return;
    type_ = kCUDA;
    if (strcmp(name, "cuda") != 0 && (sscanf(name, "cuda:%4d%c", &index_, &more) != 1 || index_ < 0))
      kiln::fail("'%s' is not a device; Kiln has cpu, cuda and cuda:N", name);
  }
  explicit Device(kiln::Device device) : Device(device.is_cpu() ? kCPU : kCUDA, device.index) {}

  DeviceType type() const {
    return type_;
  }
  DeviceIndex index() const {
    return (DeviceIndex)index_;
  }
  bool has_index() const {
    return index_ >= 0;
  }
  bool is_cpu() const {
    return type_ == kCPU;
  }
  bool is_cuda() const {
    return type_ == kCUDA;
  }
  std::string str() const {
    return kiln::message(*this);
  }
  bool operator==(const Device &other) const {
    return type_ == other.type_ && index_ == other.index_;
  }
  bool operator!=(const Device &other) const {
    return !(*this == other);
  }
  friend std::ostream &operator<<(std::ostream &out, const Device &device) {
    return out << (device.is_cpu() ? kiln::Device() : kiln::Device::cuda(device.index_));
  }

  kiln::Device kiln_device() const {
    int index = index_;
    if (is_cuda() && index < 0 && kiln::aten::get_cuda_device) kiln::aten::get_cuda_device(&index);
    return is_cpu() ? kiln::Device() : kiln::Device::cuda(index);
  }

private:
  DeviceType type_;
  int index_;
};

/* Each setter gives a changed copy. What is left unset comes from a default, or from another tensor. */
class TensorOptions {
public:
  TensorOptions() = default;
  TensorOptions(ScalarType type) : type_(type) {}
  TensorOptions(caffe2::TypeMeta meta) : type_(meta.toScalarType()) {}
  TensorOptions(Device device) : device_(device), has_device_(true) {}
  TensorOptions(DeviceType type, int index = -1) : TensorOptions(Device(type, index)) {}
  TensorOptions(Layout) {}
  TensorOptions(MemoryFormat format) : format_(format) {}

  TensorOptions dtype(caffe2::TypeMeta meta) const {
    return merge_in(meta);
  }
  template <class T> TensorOptions dtype() const {
    return merge_in(CppTypeToScalarType<T>::value);
  }
  TensorOptions device(Device device) const {
    return merge_in(device);
  }
  TensorOptions device(DeviceType type, int index) const {
    return merge_in(Device(type, index));
  }
  TensorOptions device_index(int index) const {
    return device(kCUDA, index);
  }
  TensorOptions layout(Layout) const {
    return *this;
  }
  TensorOptions memory_format(MemoryFormat format) const {
    return merge_in(format);
  }
  /* Only scripts start gradient graphs, and they are told if one needs a gradient through C++. */
  TensorOptions requires_grad(bool) const {
    return *this;
  }
  TensorOptions merge_in(TensorOptions other) const {
    if (!other.has_dtype()) other.type_ = type_;
    if (!other.has_device_) other.device_ = device_, other.has_device_ = has_device_;
    if (other.format_ == MemoryFormat::Preserve) other.format_ = format_;
    return other;
  }

  caffe2::TypeMeta dtype() const {
    return has_dtype() ? type_ : kFloat;
  }
  Device device() const {
    return device_;
  }
  int device_index() const {
    return device_.index();
  }
  Layout layout() const {
    return kStrided;
  }
  bool has_dtype() const {
    return type_ != ScalarType::Undefined;
  }
  bool has_device() const {
    return has_device_;
  }
  MemoryFormat kiln_format() const {
    return format_;
  }

private:
  ScalarType type_ = ScalarType::Undefined;
  MemoryFormat format_ = MemoryFormat::Preserve;
  Device device_ = kCPU;
  bool has_device_ = false;
};

inline TensorOptions dtype(caffe2::TypeMeta meta) {
  return meta;
}
template <class T> TensorOptions dtype() {
  return CppTypeToScalarType<T>::value;
}
inline TensorOptions device(Device device) {
  return device;
}
inline TensorOptions requires_grad(bool = true) {
  return {};
}

/* A boolean, an integer or a real number. */
class Scalar {
public:
  Scalar() : Scalar(0) {}
  template <class T, typename kiln::internal::when<std::is_arithmetic_v<T>>::type = 0>
  Scalar(T value) : type_(std::is_same_v<T, bool> ? kBool : kLong), real_((double)value) {
    if constexpr (std::is_floating_point_v<T>)
      type_ = kDouble;
    else
      integer_ = (int64_t)value;
  }
  template <bool b> Scalar(kiln::Narrow<b> value) : Scalar((float)value) {}

  template <class T> T to() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      using Limits = std::numeric_limits<T>;
      bool fits = isFloatingPoint() ? real_ >= (double)Limits::lowest() && real_ < (double)Limits::max() + 1
                                    : (int64_t)(T)integer_ == integer_;
      if (!fits) kiln::fail("%g does not fit %s", real_, kiln::name_of(kiln::DtypeOf<T>::value));
      return isFloatingPoint() ? (T)real_ : (T)integer_;
    } else {
      return static_cast<T>(real_);
    }
  }
  double toDouble() const {
    return real_;
  }
  float toFloat() const {
    return (float)real_;
  }
  int64_t toLong() const {
    return to<int64_t>();
  }
  int toInt() const {
    return to<int>();
  }
  bool toBool() const {
    return real_ != 0;
  }
  ScalarType type() const {
    return type_;
  }
  bool isFloatingPoint() const {
    return type_ == kDouble;
  }
  bool isBoolean() const {
    return type_ == kBool;
  }
  bool isIntegral(bool with_bool = false) const {
    return isIntegralType(type_, with_bool);
  }
  Scalar operator-() const {
    return isFloatingPoint() ? Scalar(-real_) : Scalar(-integer_);
  }
  friend std::ostream &operator<<(std::ostream &out, const Scalar &value) {
    return value.isFloatingPoint() ? out << value.real_ : out << value.integer_;
  }

  /* As an element of a tensor of this type. */
  kiln::Operand kiln_operand(ScalarType type) const {
    if (type == kBool) return toBool();
    if (!isIntegralType(type)) return real_;
    return type == kByte && real_ < 0 ? (uint8_t)to<int8_t>() : toLong();
  }

private:
  ScalarType type_;
  double real_;
  int64_t integer_ = 0;
};

} // namespace c10

namespace at {

using IntList = IntArrayRef;

/* What Tensor::type gives, which older code uses for options, for the device and for dispatch. */
class DeprecatedTypeProperties {
public:
  DeprecatedTypeProperties(Device device, ScalarType type) : device_(device), type_(type) {}
  bool is_cuda() const {
    return device_.is_cuda();
  }
  bool is_sparse() const {
    return false;
  }
  Backend backend() const {
    return is_cuda() ? Backend::CUDA : Backend::CPU;
  }
  DeviceType device_type() const {
    return device_.type();
  }
  ScalarType scalarType() const {
    return type_;
  }
  DeprecatedTypeProperties toScalarType(ScalarType type) const {
    return {device_, type};
  }
  std::string toString() const {
    return kiln::message(is_cuda() ? "CUDA" : "CPU", type_, "Type");
  }
  TensorOptions options() const {
    return TensorOptions(device_).dtype(type_);
  }
  operator TensorOptions() const {
    return options();
  }
  bool operator==(const DeprecatedTypeProperties &other) const {
    return type_ == other.type_ && device_type() == other.device_type();
  }
  bool operator!=(const DeprecatedTypeProperties &other) const {
    return !(*this == other);
  }
  friend std::ostream &operator<<(std::ostream &out, const DeprecatedTypeProperties &type) {
    return out << type.toString();
  }

private:
  Device device_;
  ScalarType type_;
};

using Type = DeprecatedTypeProperties;
inline Type CPU(ScalarType type) {
  return {kCPU, type};
}
inline Type CUDA(ScalarType type) {
  return {kCUDA, type};
}

} // namespace at

#endif
