/* torch::autograd::Function. When an argument requires gradients, `apply` makes a node of Kiln's graph, which
 * keeps the context and the saved tensors, and later runs `backward` as a call of its own.
 *
 * Every extension includes this and few use it, so all is a template, which costs little until it is used. */
#ifndef KILN_TORCH_AUTOGRAD_HPP
#define KILN_TORCH_AUTOGRAD_HPP

#include <kiln/torch/pybind.hpp>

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

/* Headers that an extension shares name this in templates that a source may never use. */
template <class Key, class Item> class Dict;

} // namespace c10

namespace kiln::aten {

/* An item of a context's `saved_data`. As in PyTorch, it is read as just the kind that it was given. */
template <class Tensor> class Value {
  template <class T> static constexpr bool is_number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

public:
  Value() = default;
  Value(std::nullopt_t) {}
  template <class T, std::enable_if_t<is_number<T>, int> = 0> Value(T number) {
    if constexpr (std::is_floating_point_v<T>)
      kind_ = "a float", real_ = number;
    else
      kind_ = std::is_same_v<T, bool> ? "a bool" : "an integer", integer_ = (int64_t)number;
  }
  Value(const at::Scalar &number) {
    if (number.isFloatingPoint())
      *this = number.toDouble();
    else
      *this = number.isBoolean() ? Value(number.toBool()) : Value(number.toLong());
  }
  Value(const Tensor &tensor) : kind_("a tensor"), tensor_(tensor) {}
  Value(const char *text) : kind_("a string"), text_(text) {}
  Value(std::string_view text) : kind_("a string"), text_(text) {}
  Value(const std::string &text) : kind_("a string"), text_(text) {}
  Value(at::Device device) : kind_("a device"), text_(device.str()) {}
  template <class T> Value(at::ArrayRef<T> items) : kind_("a list"), items_(items.begin(), items.end()) {}
  template <class T>
  Value(const std::vector<T> &items) : kind_("a list"), items_(items.begin(), items.end()) {}
  template <class T> Value(const std::optional<T> &item) : Value(item ? Value(*item) : Value()) {}

  /* clang-format off */
  bool isNone() const { return kind_ == "None"; }
  const Value &get() const { return *this; }
  int64_t toInt() const { return as("an integer").integer_; }
  int64_t toSymInt() const { return toInt(); }
  double toDouble() const { return as("a float").real_; }
  bool toBool() const { return as("a bool").integer_; }
  at::ScalarType toScalarType() const { return (at::ScalarType)toInt(); }
  at::Device toDevice() const { return at::Device(as("a device").text_); }
  const Tensor &toTensor() const { return as("a tensor").tensor_; }
  const std::string &toStringRef() const { return as("a string").text_; }
  c10::List<Value> toList() const { return list<Value>(); }
  auto toIntList() const { return list<int64_t>(); }
  auto toIntVector() const { return toIntList().vec(); }
  auto toDoubleList() const { return list<double>(); }
  auto toDoubleVector() const { return toDoubleList().vec(); }
  auto toTensorList() const { return list<Tensor>(); }
  auto toTensorVector() const { return toTensorList().vec(); }
  /* clang-format on */
  at::Scalar toScalar() const {
    if (kind_ == "a float") return real_;
    return kind_ == "a bool" ? at::Scalar(toBool()) : at::Scalar(toInt());
  }

private:
  std::string_view kind_ = "None";
  int64_t integer_ = 0;
  double real_ = 0;
  Tensor tensor_;
  std::string text_;
  std::vector<Value> items_;

  const Value &as(const char *wanted) const {
    if (kind_ != wanted) fail("expected %s in saved_data, got %s", wanted, kind_.data());
    return *this;
  }
  template <class T> c10::List<T> list() const {
    c10::List<T> made;
    for (const Value &item : as("a list").items_) {
      if constexpr (std::is_same_v<T, Value>) made.push_back(item);
      if constexpr (std::is_same_v<T, int64_t>) made.push_back(item.toInt());
      if constexpr (std::is_same_v<T, double>) made.push_back(item.toDouble());
      if constexpr (std::is_same_v<T, Tensor>) made.push_back(item.toTensor());
    }
    return made;
  }
};

/* A map whose items never move. */
template <class Item> class SavedData {
public:
  SavedData() = default;
  SavedData(const SavedData &) = delete;
  ~SavedData() {
    while (Entry *gone = first_) first_ = gone->next, delete gone;
  }
  Item &operator[](std::string_view key) {
    Entry *found = first_;
    while (found && found->key != key) found = found->next;
    return (found ? found : first_ = new Entry{first_, std::string(key), {}})->item;
  }

private:
  struct Entry {
    Entry *next;
    std::string key;
    Item item;
  } *first_ = nullptr;
};

template <class Tensor> class Context : public kiln_node_context {
  using Tensors = std::vector<Tensor>;

public:
  SavedData<Value<Tensor>> saved_data;

  void save_for_backward(const Tensors &tensors) {
    saved_ = tensors;
  }
  Tensors get_saved_variables() const {
    return saved_;
  }
  void mark_dirty(const Tensors &tensors) {
    dirty_ = tensors;
  }
  void mark_non_differentiable(const Tensors &tensors) {
    constant_ = tensors;
  }
  /* An unused output's gradient is always zeros. */
  void set_materialize_grads(bool) {}
  bool needs_input_grad(size_t index) const {
    return needs_.at(index);
  }

  /* The rest is for Function. */

  template <class Self, class... Arguments> static auto kiln_apply(Arguments &&...arguments) {
    struct Owner {
      Context *context = new Context;
      ~Owner() {
        delete context;
      }
    } owner;
    Context &self = *owner.context;
    (self.add_argument(arguments), ...);
    int place = self.begin();
    auto result = (at::NoGradGuard(), Self::forward(&self, static_cast<Arguments &&>(arguments)...));
    if (!place) return result;
    self.backward_ = [](Context *context, Tensors gradients) -> Tensors {
      return Self::backward(context, gradients);
    };
    self.name_ = name_in(binding::name_of<Self>());
    if constexpr (std::is_same_v<decltype(result), Tensor>)
      self.end(place, &result, 1, owner.context);
    else
      self.end(place, result.data(), result.size(), owner.context);
    return result;
  }

private:
  /* What a gradient must be like. */
  struct Like {
    std::vector<int64_t> sizes;
    at::TensorOptions options;
    bool is_defined, has_gradient;
  };

  Tensors inputs_, saved_, dirty_, constant_; /* these are let go of between the two passes */
  std::vector<uint8_t> is_tensor_, needs_, is_saved_;
  std::vector<Like> input_likes_, output_likes_;
  std::string name_;
  Tensors (*backward_)(Context *, Tensors) = nullptr;

  static std::string name_in(std::string_view text) {
    text.remove_prefix(text.find("= ") + 2);
    text.remove_suffix(1);
    size_t scope = text.substr(0, text.find('<')).rfind("::");
    return std::string(text.substr(scope == text.npos ? 0 : scope + 2));
  }
  static Like like(const Tensor &tensor) {
    if (!tensor.defined()) return {{}, {}, false, false};
    return {tensor.sizes().vec(), tensor.options(), true, tensor.is_floating_point() || tensor.is_complex()};
  }
  static bool is_among(const Tensor &tensor, const Tensors &tensors) {
    bool found = false;
    for (const Tensor &each : tensors) found |= each.is_same(tensor);
    return found;
  }
  /* A Tensor is nothing but its pointer. */
  static kiln_reference **references(Tensor *tensors) {
    return reinterpret_cast<kiln_reference **>(tensors);
  }

  /* As in PyTorch, each item of a TensorList counts as an argument, and no item of a std::vector. */
  template <class T> void add_argument(const T &argument) {
    if constexpr (std::is_same_v<T, Tensor>) {
      is_tensor_.push_back(true);
      inputs_.push_back(argument);
    } else if constexpr (std::is_same_v<T, at::TensorList>) {
      for (const Tensor &item : argument) add_argument(item);
    } else if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
      argument && argument->defined() ? add_argument(*argument) : add_argument(nullptr);
    } else {
      is_tensor_.push_back(false);
    }
  }

  /* Lua calls this, with a gradient for each output that has one and with the saved tensors. */
  static Tensors run_backward(void *address, Tensors given, Tensors restored) {
    Context &self = *static_cast<Context *>(static_cast<kiln_node_context *>(address));
    at::NoGradGuard guard;
    Tensors gradients;
    auto next = given.begin();
    for (const Like &output : self.output_likes_) {
      if (output.has_gradient)
        gradients.push_back(*next++);
      else
        gradients.push_back(output.is_defined ? at::zeros(output.sizes, output.options) : Tensor());
    }
    self.saved_.clear();
    next = restored.begin();
    for (bool is_saved : self.is_saved_) self.saved_.push_back(is_saved ? *next++ : Tensor());
    Tensors returned = self.backward_(&self, gradients);
    self.saved_.clear();
    return self.for_inputs(returned);
  }

  /* A gradient for each tensor among the arguments, of its shape and dtype. */
  Tensors for_inputs(const Tensors &returned) const {
    if (returned.size() < is_tensor_.size())
      fail("it returned %zu gradients for %zu arguments", returned.size(), is_tensor_.size());
    Tensors found;
    for (size_t i = 0; i < returned.size(); i++) {
      bool is_tensor = i < is_tensor_.size() && is_tensor_[i];
      if (!is_tensor && returned[i].defined())
        fail("it returned a gradient for argument %zu, which is not a tensor", i + 1);
      if (!is_tensor) continue;
      bool is_wanted = needs_[found.size()] && returned[i].defined();
      found.push_back(is_wanted ? fit(returned[i], input_likes_[found.size()], i) : Tensor());
    }
    return found;
  }

  /* Undoes a broadcast. */
  static Tensor fit(Tensor gradient, const Like &input, size_t index) {
    at::IntArrayRef sizes = input.sizes;
    Tensor summed = gradient;
    while (summed.dim() > (int64_t)sizes.size()) summed = summed.sum(0);
    for (int64_t axis = 0; axis < summed.dim(); axis++) {
      if (sizes[axis] == 1 && summed.size(axis) != 1) summed = summed.sum(axis, true);
    }
    TORCH_CHECK(summed.sizes() == sizes && summed.device() == input.options.device(),
                "the gradient for argument ", index + 1, " must have shape ", sizes, " on ",
                input.options.device(), ", but has ", gradient.sizes(), " on ", gradient.device());
    return summed.to(input.options);
  }

  __attribute__((visibility("hidden"))) static inline const bool is_defined_for_lua =
      (binding::define("torch backward", run_backward), true);

  int begin() {
    bool is_tracked = false;
    for (const Tensor &input : inputs_) is_tracked |= input.requires_grad();
    int place = is_tracked && is_defined_for_lua ? begin_node(references(inputs_.data()), inputs_.size()) : 0;
    for (const Tensor &input : inputs_) {
      needs_.push_back(place && input.requires_grad());
      if (place) input_likes_.push_back(like(input));
    }
    inputs_.clear();
    return place;
  }

  /* Hands the context over to the graph. */
  void end(int place, Tensor *outputs, size_t count, Context *&owned) {
    std::vector<uint8_t> marks;
    for (Tensor *output = outputs; output < outputs + count; output++) {
      output_likes_.push_back(like(*output));
      bool &has_gradient = output_likes_.back().has_gradient, is_dirty = is_among(*output, dirty_);
      has_gradient &= !is_among(*output, constant_);
      if (is_dirty) output->kiln_tensor.written_data();
      marks.push_back((has_gradient ? 0 : KILN_NODE_CONSTANT) | (is_dirty ? KILN_NODE_IN_PLACE : 0));
    }
    Tensors saved;
    for (const Tensor &tensor : saved_) {
      is_saved_.push_back(tensor.defined());
      if (tensor.defined()) saved.push_back(tensor);
    }
    saved_.clear(), dirty_.clear(), constant_.clear();
    release = [](kiln_node_context *self) { delete static_cast<Context *>(self); };
    std::string name = name_; /* the context may go before that returns */
    owned = nullptr;
    end_node({place, (int)count, (int)saved.size(), name.c_str(), this, references(outputs), marks.data(),
              references(saved.data())});
  }
};

} // namespace kiln::aten

namespace c10 {
using IValue = kiln::aten::Value<at::Tensor>;
}

namespace torch::autograd {

using Variable = at::Tensor;
using variable_list = std::vector<Variable>;
using tensor_list = variable_list;
using AutogradContext = kiln::aten::Context<at::Tensor>;

template <class Self> struct Function {
  template <class... Arguments> static auto apply(Arguments &&...arguments) {
    using Context = std::conditional_t<true, AutogradContext, Self>;
    return Context::template kiln_apply<Self>(static_cast<Arguments &&>(arguments)...);
  }
};

inline bool any_variable_requires_grad(at::TensorList variables) {
  bool found = false;
  for (const Variable &variable : variables) found |= variable.requires_grad();
  return found;
}

} // namespace torch::autograd

#endif
