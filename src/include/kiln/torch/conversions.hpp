/* How PyTorch's types pass between Lua and C++. A dtype or a device is its name, as scripts spell it. */
#ifndef KILN_TORCH_CONVERSIONS_HPP
#define KILN_TORCH_CONVERSIONS_HPP

#include <kiln/internal/bind.hpp>
#include <kiln/torch/tensor.hpp>

namespace kiln::binding {
namespace {

template <> struct convert<at::Tensor> : tensor<Tensor> {
  static at::Tensor from(wire given) {
    return Tensor::share(given);
  }
  static wire to(const at::Tensor &value, arena &) {
    return value.kiln_tensor.get();
  }
};

/* A tensor is nothing but its pointer, so the wires of a list can stand for its items too. */
template <class T> struct convert<at::ArrayRef<T>> : sequence<at::ArrayRef<T>, T> {
  static_assert(conversion<T>::is_c || std::is_same_v<T, at::Tensor>,
                "Kiln cannot pass an ArrayRef of these");
  enum { is_in_out = false };
  static at::ArrayRef<T> from(const extent &given) {
    return List<T>(static_cast<const T *>(given.data), given.count);
  }
};

template <> struct convert<at::Scalar> : convert<any_number> {
  static at::Scalar from(any_number given) {
    if (given.kind == any_number::REAL) return given.real;
    return given.kind == any_number::BOOLEAN ? at::Scalar(given.integer != 0) : at::Scalar(given.integer);
  }
  static any_number to(const at::Scalar &value, arena &) {
    any_number made;
    if (value.isFloatingPoint()) return made.real = value.toDouble(), made.kind = any_number::REAL, made;
    return made.integer = value.toLong(), made.kind = value.isBoolean() ? made.BOOLEAN : made.INTEGER, made;
  }
};

struct by_name : string<std::string_view> {
  enum { is_in_out = false };
};

template <> struct convert<at::ScalarType> : by_name {
  static at::ScalarType from(const extent &given) {
    std::string_view name = by_name::from(given);
#define KILN_INTERNAL_CASE(Name, Type, text)                                                                 \
  if (name == text) return at::kiln_scalar_type(Dtype::Name);
    KILN_FOR_EACH_DTYPE(KILN_INTERNAL_CASE)
#undef KILN_INTERNAL_CASE
    fail("'%.*s' is not a dtype", (int)name.size(), name.data());
  }
  static extent to(at::ScalarType value, arena &memory) {
    return by_name::to(name_of_dtype(value), memory);
  }
  static const char *name_of_dtype(at::ScalarType value) {
    return kiln::name_of(aten::dtype_of(value));
  }
};

template <> struct convert<at::Device> : by_name {
  static at::Device from(const extent &given) {
    return std::string(by_name::from(given));
  }
  static extent to(const at::Device &value, arena &memory) {
    std::string name = value.str();
    return {memcpy(memory.allocate<char>(name.size()), name.data(), name.size()), (long long)name.size()};
  }
};

} // namespace
} // namespace kiln::binding

#endif
