/* PD_BUILD_OP and its kin. An op's kernel and its inference functions are defined for Lua one by one, with
 * its declaration as text. lua/kiln/cxx/paddle/ makes an op of them. */
#ifndef KILN_PADDLE_OPS_HPP
#define KILN_PADDLE_OPS_HPP

#include <kiln/internal/standard.hpp>
#include <kiln/paddle/tensor.hpp>

namespace kiln::binding {
namespace {

template <> struct convert<paddle::Tensor> : tensor<Tensor> {
  static paddle::Tensor from(wire given) {
    return Tensor::share(given);
  }
  static wire to(const paddle::Tensor &value, arena &) {
    return value.initialized() ? value.kiln_tensor().get() : nullptr;
  }
};

template <class T> struct convert<paddle::optional<T>> : optional<paddle::optional<T>, T> {};

/* A dtype is its name, as scripts spell it. */
template <> struct convert<phi::DataType> : string<std::string_view> {
  enum { is_in_out = false };
  static phi::DataType from(const extent &given) {
    std::string_view name = string::from(given);
#define KILN_INTERNAL_CASE(Name, Type, text)                                                                 \
  if (name == text) return pd::data_type_of(Dtype::Name);
    KILN_FOR_EACH_DTYPE(KILN_INTERNAL_CASE)
#undef KILN_INTERNAL_CASE
    fail("'%.*s' is not a dtype", (int)name.size(), name.data());
  }
  static extent to(phi::DataType value, arena &memory) {
    return string::to(pd::name_of(value), memory);
  }
};

} // namespace
} // namespace kiln::binding

namespace kiln::pd {

using Tensors = std::vector<paddle::Tensor>;

/* What a kernel gives, in groups: those that it returns, and then what it has left in each parameter through
 * which it can give any. An undefined tensor is nil in Lua, so the second list has the groups' lengths. */
struct Results : std::pair<Tensors, std::vector<int>> {
  __attribute__((noinline)) void add(const paddle::Tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) first.push_back(tensors[i]);
    second.push_back((int)count);
  }
  void add(const paddle::Tensor &tensor) {
    add(&tensor, 1);
  }
  void add(const Tensors &tensors) {
    add(tensors.data(), tensors.size());
  }
  template <class T> void add(const paddle::optional<T> &given) {
    given ? add(*given) : add(nullptr, 0);
  }
};

template <class T> constexpr bool is_input = std::is_same_v<T, paddle::Tensor> || std::is_same_v<T, Tensors>;
template <class T> constexpr bool is_input<paddle::optional<T>> = is_input<T>;
template <class T> constexpr bool is_attribute = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;
template <class T> constexpr bool is_attribute<std::vector<T>> = is_attribute<T>;

/* A kernel's parameter. Its letter says that it is an input, one that may be changed, an attribute or an
 * output. */
template <class A> struct Parameter {
  using Given = std::decay_t<A>;
  static_assert(is_input<Given> || is_attribute<Given>,
                "Kiln's version of Paddle's headers lacks kernels with a parameter of this type");
  static constexpr char letter = !is_input<Given> ? 'a' : std::is_same_v<A, Given &> ? 'c' : 'i';

  static Given &pass(Given &given) {
    return given;
  }
};
template <> struct Parameter<paddle::Tensor *> {
  using Given = paddle::optional<paddle::Tensor>;
  static constexpr char letter = 'o';

  static paddle::Tensor *pass(Given &given) {
    return given ? &*given : &given.emplace();
  }
};

/* One of an op's functions, and what defines it for Lua. */
struct Function {
  void (*address)();
  void (*define)(const char *name, void (*address)(), const char *declaration);
  const char *letters;
};

/* Each source has its own, as it has its own of bind.hpp's templates. */
namespace {

template <class R, class... A> struct Kernel {
  static_assert(std::is_void_v<R> || std::is_same_v<R, Tensors>,
                "a Paddle kernel returns std::vector<paddle::Tensor> or nothing");
  static constexpr char letters[] = {Parameter<A>::letter..., 0};

  template <class P> static void collect(Results &results, const typename P::Given &given) {
    if constexpr (P::letter == 'c' || P::letter == 'o') results.add(given);
  }
  static void define(const char *name, void (*address)(), const char *declaration) {
    auto run = [address](typename Parameter<A>::Given... given) -> std::pair<Tensors, std::vector<int>> {
      Results results;
      auto kernel = reinterpret_cast<R (*)(A...)>(address);
      if constexpr (std::is_void_v<R>)
        kernel(Parameter<A>::pass(given)...), results.add(nullptr, 0);
      else
        results.add(kernel(Parameter<A>::pass(given)...));
      (collect<Parameter<A>>(results, given), ...);
      return std::move(results);
    };
    binding::define(name, run, declaration);
  }
};

template <class R, class... A> Function kernel(R (*function)(A...)) {
  return {reinterpret_cast<void (*)()>(function), Kernel<R, A...>::define, Kernel<R, A...>::letters};
}

template <class R, class... A> Function inference(R (*function)(A...)) {
  auto define = [](const char *name, void (*address)(), const char *) {
    binding::define(name, reinterpret_cast<R (*)(A...)>(address));
  };
  return {reinterpret_cast<void (*)()>(function), define, ""};
}

} // namespace

/* The words of a declaration, which may be written as literals or as strings. */
struct Word {
  const char *text;
  Word(const char *text) : text(text) {}
  Word(const std::string &text) : text(text.c_str()) {}
};

/* Its declaration has a line for each word, which starts with what the word is. */
class Builder {
public:
  Builder(const char *name, const char *differentiated) : name_(name) {
    if (differentiated) add("gradient", differentiated);
  }

#define KILN_INTERNAL_WORDS(Method, key)                                                                     \
  __attribute__((noinline)) Builder &Method(std::initializer_list<Word> words) {                             \
    for (Word word : words) add(key, word);                                                                  \
    return *this;                                                                                            \
  }                                                                                                          \
  template <class Words> Builder &Method(const Words &words) {                                               \
    for (Word word : words) add(key, word);                                                                  \
    return *this;                                                                                            \
  }
  KILN_INTERNAL_WORDS(Inputs, "inputs")
  KILN_INTERNAL_WORDS(Outputs, "outputs")
  KILN_INTERNAL_WORDS(Attrs, "attributes")
#undef KILN_INTERNAL_WORDS

  struct Pair {
    Word input, output;
  };
  Builder &SetInplaceMap(std::initializer_list<Pair> pairs) {
    for (Pair pair : pairs) add("overwritten", pair.input), add("overwriting", pair.output);
    return *this;
  }
  Builder &SetKernelFn(Function function) {
    return kernel_ = function, add("letters", function.letters), *this;
  }
  Builder &SetInferShapeFn(Function function) {
    return shape_ = function, *this;
  }
  Builder &SetInferDtypeFn(Function function) {
    return dtype_ = function, *this;
  }

  /* The macros start a statement that stores the builder in a bool. So this runs once it is complete. */
  __attribute__((noinline)) operator bool() const {
    define("kernel", kernel_), define("shape", shape_), define("dtype", dtype_);
    return true;
  }

private:
  const char *name_;
  std::string declaration_;
  Function kernel_ = {}, shape_ = {}, dtype_ = {};

  __attribute__((noinline)) void add(const char *key, Word word) {
    declaration_.append(key).append(" ").append(word.text).append("\n");
  }
  __attribute__((noinline)) void define(const char *role, Function function) const {
    std::string name = std::string("paddle ").append(role).append(" ").append(name_);
    if (function.address) function.define(name.c_str(), function.address, declaration_.c_str());
  }
};

} // namespace kiln::pd

namespace paddle {

inline std::string Grad(const std::string &name) {
  return name + "@GRAD";
}
inline std::string Vec(const std::string &name) {
  return name + "@VECTOR";
}
inline std::string Optional(const std::string &name) {
  return name + "@OPTIONAL";
}
inline std::string New(const std::string &name) {
  return name + "@NEW";
}

} // namespace paddle

#define PD_KERNEL(...) ::kiln::pd::kernel(&__VA_ARGS__)
#define PD_INFER_SHAPE(...) ::kiln::pd::inference(&__VA_ARGS__)
#define PD_INFER_DTYPE(...) ::kiln::pd::inference(&__VA_ARGS__)

#define KILN_INTERNAL_BUILD(variable, name, differentiated)                                                  \
  [[maybe_unused]] static const bool variable = ::kiln::pd::Builder(name, differentiated)
#define PD_BUILD_OP(name) KILN_INTERNAL_BUILD(kiln_glue_op_##name, #name, nullptr)
#define PD_BUILD_GRAD_OP(name) KILN_INTERNAL_BUILD(kiln_glue_grad_##name, #name "_grad", #name)
#define PD_BUILD_DOUBLE_GRAD_OP(name)                                                                        \
  KILN_INTERNAL_BUILD(kiln_glue_double_grad_##name, #name "_grad_grad", #name "_grad")

#endif
