/* The small values that Paddle's functions take: dtypes, places, numbers, shapes and optionals. */
#ifndef KILN_PADDLE_VALUES_HPP
#define KILN_PADDLE_VALUES_HPP

#include <optional>
#include <vector>

#include <kiln/paddle/checks.hpp>
#include <kiln/stream.h>

namespace kiln::pd {

inline Dtype dtype_of(phi::DataType type) {
#define KILN_INTERNAL_CASE(NAME, number, Type, Name)                                                         \
  if (type == phi::DataType::NAME) return Dtype::Name;
  KILN_INTERNAL_DATA_TYPES(KILN_INTERNAL_CASE)
#undef KILN_INTERNAL_CASE
  fail(type == phi::DataType::UNDEFINED ? "the DataType is undefined"
                                        : "Kiln has no tensors of 8-bit floats");
}

constexpr phi::DataType data_type_of(Dtype dtype) {
#define KILN_INTERNAL_CHOICE(NAME, number, Type, Name) dtype == Dtype::Name ? phi::DataType::NAME:
  return KILN_INTERNAL_DATA_TYPES(KILN_INTERNAL_CHOICE) phi::DataType::UNDEFINED;
#undef KILN_INTERNAL_CHOICE
}

inline const char *name_of(phi::DataType type) {
  if (type == phi::DataType::FLOAT8_E4M3FN) return "float8_e4m3fn";
  if (type == phi::DataType::FLOAT8_E5M2) return "float8_e5m2";
  return type == phi::DataType::UNDEFINED ? "undefined" : kiln::name_of(dtype_of(type));
}

} // namespace kiln::pd

namespace paddle {

/* What places were until Paddle 2.3. */
enum class PlaceType { kUNK = -1, kCPU, kGPU };

template <class T> struct optional : std::optional<T> {
  using std::optional<T>::optional;
  T &get() {
    return this->value();
  }
  const T &get() const {
    return this->value();
  }
  T *get_ptr() {
    return *this ? &**this : nullptr;
  }
  const T *get_ptr() const {
    return *this ? &**this : nullptr;
  }
  bool is_initialized() const {
    return this->has_value();
  }
};
inline constexpr std::nullopt_t none = std::nullopt;
template <class T> optional<T> make_optional(const T &value) {
  return value;
}

} // namespace paddle

namespace phi {

inline size_t SizeOf(DataType type) {
  return type == DataType::UNDEFINED ? 0 : kiln::size_of(kiln::pd::dtype_of(type));
}
inline std::string DataTypeToString(DataType type) {
  return kiln::pd::name_of(type);
}
inline std::ostream &operator<<(std::ostream &out, DataType type) {
  return out << kiln::pd::name_of(type);
}

/* Places. */

using gpuStream_t = CUstream_st *;

enum class AllocationType : int8_t { UNDEFINED, CPU, GPU };

class Place {
public:
  Place() = default;
  explicit Place(AllocationType type, int index = 0) : device(index), type_(type) {}
  Place(paddle::PlaceType type) : type_(AllocationType((int)type + 1)) {
#ifdef PADDLE_WITH_CUDA
    if (type_ == AllocationType::GPU) PADDLE_ENFORCE_GPU_SUCCESS(cudaGetDevice(&device));
#endif
  }
  operator paddle::PlaceType() const {
    return paddle::PlaceType((int)type_ - 1);
  }

  AllocationType GetType() const {
    return type_;
  }
  int GetDeviceId() const {
    return device;
  }
  std::string DebugString() const {
    if (type_ == AllocationType::GPU) return kiln::message("Place(gpu:", device, ")");
    return type_ == AllocationType::CPU ? "Place(cpu)" : "Place(undefined)";
  }
  kiln::Device kiln_device() const {
    if (type_ == AllocationType::UNDEFINED) kiln::fail("the place is undefined");
    return type_ == AllocationType::GPU ? kiln::Device::cuda(device) : kiln::Device::cpu();
  }

  friend bool operator==(const Place &a, const Place &b) {
    return a.type_ == b.type_ && a.device == b.device;
  }
  friend bool operator==(const Place &a, paddle::PlaceType b) {
    return paddle::PlaceType(a) == b;
  }
  friend bool operator==(paddle::PlaceType a, const Place &b) {
    return b == a;
  }
  friend bool operator!=(const Place &a, const Place &b) {
    return !(a == b);
  }
  friend bool operator!=(const Place &a, paddle::PlaceType b) {
    return !(a == b);
  }
  friend bool operator!=(paddle::PlaceType a, const Place &b) {
    return !(b == a);
  }
  friend std::ostream &operator<<(std::ostream &out, const Place &place) {
    return out << place.DebugString();
  }

  int device = 0;

private:
  AllocationType type_ = AllocationType::UNDEFINED;
};

struct CPUPlace : Place {
  CPUPlace() : Place(AllocationType::CPU) {}
};

/* With no index, the current device. */
struct GPUPlace : Place {
  GPUPlace() : Place(paddle::PlaceType::kGPU) {}
  explicit GPUPlace(int index) : Place(AllocationType::GPU, index) {}
};

inline bool is_cpu_place(const Place &place) {
  return place.GetType() == AllocationType::CPU;
}
inline bool is_gpu_place(const Place &place) {
  return place.GetType() == AllocationType::GPU;
}

/* Numbers and shapes. */

class Scalar {
public:
  template <class T, class = decltype(static_cast<double>(std::declval<T>()))>
  Scalar(T value) : real_(static_cast<double>(value)), is_integer_(std::is_integral_v<T>) {
    if constexpr (std::is_integral_v<T>) integer_ = static_cast<int64_t>(value);
  }
  template <class T> T to() const {
    return is_integer_ ? static_cast<T>(integer_) : static_cast<T>(real_);
  }
  kiln::Operand kiln_operand(kiln::Dtype dtype) const {
    if (dtype == kiln::Dtype::Bool) return to<bool>();
    return kiln::is_integer(dtype) ? kiln::Operand(to<int64_t>()) : kiln::Operand(real_);
  }

private:
  double real_;
  int64_t integer_ = 0;
  bool is_integer_;
};

class DDim {
public:
  DDim() = default;
  DDim(std::initializer_list<int64_t> items) : items_(items) {}
  template <class T> DDim(const std::vector<T> &items) : items_(items.begin(), items.end()) {}
  DDim(kiln::Shape items) : items_(items.begin(), items.end()) {}

  int size() const {
    return (int)items_.size();
  }
  const int64_t &operator[](int index) const {
    if (index < 0 || index >= size()) kiln::fail("axis %d is out of range for %d dimensions", index, size());
    return items_[index];
  }
  int64_t &operator[](int index) {
    return const_cast<int64_t &>(static_cast<const DDim &>(*this)[index]);
  }
  int64_t at(int index) const {
    return (*this)[index];
  }
  const std::vector<int64_t> &GetData() const {
    return items_;
  }
  bool operator==(const DDim &other) const {
    return items_ == other.items_;
  }
  bool operator!=(const DDim &other) const {
    return items_ != other.items_;
  }
  friend std::ostream &operator<<(std::ostream &out, const DDim &dims) {
    return out << kiln::Shape(dims.items_);
  }

private:
  std::vector<int64_t> items_;
};

/* Both are lists of integers, so one class serves. */
using IntArray = DDim;

inline DDim make_ddim(const DDim &items) {
  return items;
}
template <class T = int64_t> std::vector<T> vectorize(const DDim &dims) {
  return std::vector<T>(dims.GetData().begin(), dims.GetData().end());
}
inline int64_t product(const DDim &dims) {
  int64_t total = 1;
  for (int64_t extent : dims.GetData()) total *= extent;
  return total;
}

} // namespace phi

/* These names have moved between releases, and each is in all the places where it has been. */
using phi::gpuStream_t;

namespace common {
using phi::DDim, phi::make_ddim, phi::product, phi::vectorize;
}

namespace paddle {
using phi::AllocationType, phi::CPUPlace, phi::GPUPlace, phi::Place;
using phi::IntArray, phi::Scalar, phi::SizeOf;

inline Place DefaultGPUPlace() {
  return GPUPlace();
}

namespace experimental {
using phi::AllocationType, phi::DataType, phi::IntArray, phi::Scalar, phi::SizeOf;
}
namespace platform {
using phi::CPUPlace, phi::is_cpu_place, phi::is_gpu_place, phi::Place;
using CUDAPlace = GPUPlace;
} // namespace platform
} // namespace paddle

#endif
