/* torch::autograd::Function, as far as its forward pass: `apply` runs that, and nothing runs `backward`. So
 * its results are like those of any other C++ function, and a script that needs their gradient is told so. */
#ifndef KILN_TORCH_AUTOGRAD_HPP
#define KILN_TORCH_AUTOGRAD_HPP

#include <kiln/torch/aten.hpp>

namespace c10 {

template <class T> struct List : std::vector<T> {
  using std::vector<T>::vector;
  std::vector<T> vec() const {
    return *this;
  }
  T get(size_t index) const {
    return this->at(index);
  }
};

} // namespace c10

namespace kiln::aten {

/* What a context has been given. Only `backward` has a use for it, so `forward` may not read it back. */
struct SavedValue {
  template <class T> void operator=(const T &) {}
#define KILN_INTERNAL_READER(name, ...)                                                                      \
  template <class T = __VA_ARGS__> T name() const {                                                          \
    kiln::fail("Kiln's version of PyTorch's headers keeps nothing in an AutogradContext");                   \
  }
  KILN_INTERNAL_READER(toInt, int64_t)
  KILN_INTERNAL_READER(toDouble, double)
  KILN_INTERNAL_READER(toBool, bool)
  KILN_INTERNAL_READER(toScalar, at::Scalar)
  KILN_INTERNAL_READER(toScalarType, at::ScalarType)
  KILN_INTERNAL_READER(toTensor, at::Tensor)
  KILN_INTERNAL_READER(toStringRef, std::string)
  KILN_INTERNAL_READER(toIntList, c10::List<int64_t>)
  KILN_INTERNAL_READER(toIntVector, std::vector<int64_t>)
};

} // namespace kiln::aten

namespace torch::autograd {

using Variable = at::Tensor;
using variable_list = std::vector<Variable>;
using tensor_list = variable_list;

struct AutogradContext {
  struct {
    kiln::aten::SavedValue operator[](std::string_view) const {
      return {};
    }
  } saved_data;

  void save_for_backward(at::TensorList) {}
  void mark_dirty(at::TensorList) {}
  void mark_non_differentiable(at::TensorList) {}
  void set_materialize_grads(bool) {}
  KILN_INTERNAL_READER(get_saved_variables, variable_list)
  bool needs_input_grad(size_t) const {
    return kiln::aten::SavedValue().toBool();
  }
};
#undef KILN_INTERNAL_READER

template <class Self> struct Function {
  template <class... Arguments> static auto apply(Arguments &&...arguments) {
    AutogradContext context;
    return Self::forward(&context, static_cast<Arguments &&>(arguments)...);
  }
};

inline bool any_variable_requires_grad(at::TensorList variables) {
  bool found = false;
  for (const Variable &variable : variables) found |= variable.requires_grad();
  return found;
}

} // namespace torch::autograd

#endif
