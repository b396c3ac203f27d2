/* TORCH_LIBRARY and TORCH_LIBRARY_IMPL. An operator "ns::name" gives scripts `m.name`, which runs the
 * implementation for its tensors' device; if two namespaces have the name, they give `m["ns::name"]`. Its
 * schema gives the defaults. One for Autograd comes first if a tensor requires gradients.
 *
 * The blocks of a module's files run in any order, so an operator is defined for Lua by its first
 * implementation, and looks up the rest when it is called. */
#ifndef KILN_TORCH_LIBRARY_HPP
#define KILN_TORCH_LIBRARY_HPP

#include <kiln/torch/pybind.hpp>

namespace c10 {
/* In order of preference, after the device's own. Kiln never chooses those from Meta on. */
enum class DispatchKey {
  CPU,
  CUDA,
  CompositeExplicitAutograd,
  CompositeImplicitAutograd,
  CatchAll = CompositeImplicitAutograd,
  BackendSelect,
  Autograd,
  Meta,
  Autocast = Meta,
  AutocastCPU = Meta,
  AutocastCUDA = Meta,
  QuantizedCPU = Meta,
  SparseCPU = Meta,
  SparseCUDA = Meta,
  MPS = Meta,
  XPU = Meta
};
} // namespace c10

namespace kiln::aten {

using Key = c10::DispatchKey;

/* A function, and one that calls it with the arguments as they are held. */
struct Implementation {
  void (*function)(), (*adapter)();
};

/* What any tensor among a call's arguments may be. */
enum { ON_CUDA = 1, TRACKED = 2 };

struct Operator {
  Operator *next;
  std::string space, name, schema;
  std::string inferred; /* the schema's part from its bracket on, where only a function's type gives it */
  const void *signature = nullptr; /* differs between any two */
  void (*define)(const Operator &, bool is_qualified) = nullptr;
  bool is_inconsistent = false, shares_name = false;
  Implementation implementations[(int)Key::Meta] = {};

  /* The text of a parameter in the schema, such as "float scale=1.0". */
  __attribute__((noinline)) std::string_view parameter(int position) const {
    size_t start = schema.find('(') + 1;
    int depth = 0;
    char quote = 0;
    for (size_t at = start; at < schema.size(); at++) {
      char c = schema[at];
      if (quote ? c == quote : c == '"' || c == '\'') quote = quote ? 0 : c;
      if (quote) continue;
      bool ends = depth == 0 && (c == ',' || c == ')');
      depth += (c == '(' || c == '[') - (c == ')' || c == ']');
      if (!ends) continue;
      std::string_view text = std::string_view(schema).substr(start, at - start);
      if (text.find_first_not_of(" *") != text.npos && position-- == 0) return text;
      if (c == ')') break;
      start = at + 1;
    }
    return {};
  }

  /* What follows the "=", or "None" if an optional parameter has no default. */
  __attribute__((noinline)) std::string default_of(int position, bool is_optional) const {
    std::string_view text = parameter(position);
    size_t start = text.find('=');
    if (start == text.npos && is_optional) return "None";
    if (start == text.npos) fail("argument %d is missing", position + 1);
    text.remove_prefix(text.find_first_not_of(' ', start + 1));
    std::string value(text.substr(0, text.find_last_not_of(' ') + 1));
    size_t bracket = parameter(position).find('['); /* "int[2] size=1" means [1, 1] */
    std::string all = value;
    for (int count = bracket < start && value[0] != '[' ? atoi(&parameter(position)[bracket + 1]) : 0;
         count > 1; count--)
      all += "," + value;
    return all;
  }

  /* The one for Autograd turns gradients off and calls the operator again, so it is not chosen then. */
  Implementation choose(int traits) const {
    bool is_cuda = traits & ON_CUDA;
    Implementation found = implementations[(int)(is_cuda ? Key::CUDA : Key::CPU)];
    for (int key = (int)Key::CUDA + 1; !found.function && key < (int)Key::Autograd; key++)
      found = implementations[key];
    Implementation recording = implementations[(int)Key::Autograd];
    if (recording.function && (traits & TRACKED || !found.function) && records_gradients()) found = recording;
    if (!found.function) fail("it has no implementation for %s", is_cuda ? "CUDA" : "the CPU");
    if (is_inconsistent) fail("its implementations differ in the types of their parameters");
    return found;
  }
};

/* The module's operators. */
struct __attribute__((visibility("hidden"))) Operators {
  Operator *first = nullptr;

  ~Operators() {
    while (Operator *gone = first) first = gone->next, delete gone;
  }
  static Operators &all() {
    static Operators list;
    return list;
  }
  /* For kiln.info. Each operator gives its namespace, its name, the name that scripts have for it, the rest of
   * its schema and a digit for each key that is implemented, and each of those ends with a NUL. */
  static std::string describe() {
    std::string text;
    for (const Operator *op = all().first; op; op = op->next) {
      size_t bracket = op->schema.find('(');
      text.append(op->space).append(1, 0).append(op->name).append(1, 0);
      if (op->shares_name) text.append(op->space).append("::");
      text.append(op->name).append(1, 0);
      text.append(bracket == text.npos ? op->inferred.c_str() : &op->schema[bracket]).append(1, 0);
      for (int key = 0; key < (int)Key::Meta; key++) text.append(op->implementations[key].function ? 1 : 0, '0' + key);
      text.append(1, 0);
    }
    return text;
  }
  /* It takes a name or a schema, with or without the namespace. */
  __attribute__((noinline)) static Operator &find(std::string_view space, std::string_view text) {
    std::string_view name = text.substr(0, text.find_first_of("( "));
    if (name.find("::") != name.npos) name.remove_prefix(name.find("::") + 2);
    Operator *&first = all().first, *found = first;
    while (found && (found->name != name || found->space != space)) found = found->next;
    if (!first) binding::define("torch operators", describe);
    if (!found) found = first = new Operator{first, std::string(space), std::string(name), {}, {}};
    if (text.find('(') != text.npos) found->schema = text;
    return *found;
  }
  /* Gives scripts an operator that has just got its first implementation. */
  __attribute__((noinline)) static void publish(Operator &op) {
    for (Operator *other = all().first; other; other = other->next) {
      if (other == &op || !other->define || other->name != op.name) continue;
      if (!other->shares_name) other->define(*other, true);
      op.shares_name = other->shares_name = true;
    }
    op.define(op, op.shares_name);
  }
};

/* A default's text as a value. */
template <class T> struct Default {
  static T read(const std::string &text) {
    bool is_truth = text == "True" || text == "False";
    char *end;
    double real = is_truth ? text == "True" : strtod(text.c_str(), &end);
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, at::Scalar>) {
      if (is_truth) return T(real != 0);
      if (!*end) return text.find_first_of(".eEin") == text.npos ? T(atoll(text.c_str())) : T(real);
    } else if constexpr (std::is_same_v<T, std::string>) {
      if (text.size() > 1 && text.find('\\') == text.npos) return text.substr(1, text.size() - 2);
    }
    fail("Kiln cannot read the default %s; pass the argument", text.c_str());
  }
};
template <class T> struct Default<std::optional<T>> {
  static std::optional<T> read(const std::string &text) {
    return text == "None" ? std::optional<T>() : Default<T>::read(text);
  }
};
template <class T> struct Default<std::vector<T>> {
  static std::vector<T> read(const std::string &text) {
    std::vector<T> items;
    for (size_t at = 0; (at = text.find_first_not_of("[], ", at)) != text.npos;
         at = text.find_first_of(",]", at))
      items.push_back(Default<T>::read(text.substr(at, text.find_first_of("], ", at) - at)));
    return items;
  }
};

/* The type that holds an argument. Implementations of one operator may differ in how they take it. */
template <class T> struct Holding { using type = T; };
template <class T> struct Holding<at::ArrayRef<T>> { using type = std::vector<T>; };
template <> struct Holding<std::string_view> { using type = std::string; };
template <class T> struct Holding<std::optional<T>> {
  using type = std::optional<typename Holding<T>::type>;
};
template <class A> using Held = typename Holding<std::decay_t<A>>::type;

/* What scripts give for an argument. Only a tensor can have no default. */
template <class T> struct Slot {
  using given = std::optional<T>;
  static T &value(given &given, const Operator &op, int position) {
    return given ? *given : given.emplace(Default<T>::read(op.default_of(position, false)));
  }
};
template <class T> struct Slot<std::optional<T>> {
  using given = std::optional<T>;
  static given &value(given &given, const Operator &op, int position) {
    if constexpr (!std::is_same_v<T, at::Tensor>) {
      if (!given) given = Default<std::optional<T>>::read(op.default_of(position, true));
    }
    return given;
  }
};
template <> struct Slot<at::Tensor> {
  using given = at::Tensor;
  static given &value(given &given, const Operator &, int) {
    return given;
  }
};

template <class T> int traits_of(const T &) {
  return 0;
}
inline int traits_of(const at::Tensor &t) {
  return (t.is_cuda() ? ON_CUDA : 0) | (t.requires_grad() ? TRACKED : 0);
}
template <class T> int traits_of(const std::vector<T> &items) {
  int found = 0;
  for (const T &item : items) found |= traits_of(item);
  return found;
}
template <class T> int traits_of(const std::optional<T> &item) {
  return item ? traits_of(*item) : 0;
}

template <class R, class... T> struct Dispatcher {
  static inline char signature;

  static R run(const Operator &op, T &...arguments) {
    Implementation chosen = op.choose((traits_of(arguments) | ... | 0));
    return reinterpret_cast<R (*)(void (*)(), T &...)>(chosen.adapter)(chosen.function, arguments...);
  }

  static void define(const Operator &op, bool is_qualified) {
    define_each(op, is_qualified, std::index_sequence_for<T...>());
  }

  template <size_t... I>
  static void define_each(const Operator &op, bool is_qualified, std::index_sequence<I...>) {
    std::string names;
    for (size_t position = 0; position < sizeof...(T); position++) {
      std::string_view text = op.parameter(position);
      text = text.substr(0, text.find('='));
      text = text.substr(0, text.find_last_not_of(' ') + 1);
      names.append(text.substr(text.find_last_of(' ') + 1)).append(",");
    }
    auto call = [&op, is_qualified](typename Slot<T>::given... given) -> R {
      if (op.shares_name && !is_qualified)
        fail("several namespaces have it; name one, as in m[\"%s::%s\"]", op.space.c_str(), op.name.c_str());
      return run(op, Slot<T>::value(given, op, I)...);
    };
    binding::define((is_qualified ? op.space + "::" + op.name : op.name).c_str(), call, names.c_str());
  }
};

template <class R, class... A> std::decay_t<R> adapt(void (*function)(), Held<A> &...arguments) {
  return reinterpret_cast<R (*)(A...)>(function)(arguments...);
}

template <class R, class... A> void implement(Operator &op, Key key, R (*function)(A...)) {
  using Common = Dispatcher<std::decay_t<R>, Held<A>...>;
  if (key >= Key::Meta) return;
  if (!op.define) op.define = Common::define, Operators::publish(op);
  op.is_inconsistent |= op.signature && op.signature != &Common::signature;
  op.signature = &Common::signature;
  op.implementations[(int)key] = {reinterpret_cast<void (*)()>(function),
                                  reinterpret_cast<void (*)()>(adapt<R, A...>)};
}

/* An argument of a call from C++, as it is held. */
template <class T> T hold(const T &given) {
  return given;
}
template <class T> std::vector<T> hold(at::ArrayRef<T> given) {
  return given.vec();
}
inline std::string hold(std::string_view given) {
  return std::string(given);
}
template <class T> Held<std::optional<T>> hold(const std::optional<T> &given) {
  return given ? hold(*given) : Held<std::optional<T>>();
}

/* A type as a schema spells it. */
template <class T> struct Spelling {
  static std::string text() {
    if constexpr (std::is_void_v<T>) return "()";
    if constexpr (std::is_same_v<T, bool>) return "bool";
    if constexpr (std::is_arithmetic_v<T>) return std::is_integral_v<T> ? "int" : "float";
    if constexpr (std::is_same_v<T, at::Tensor>) return "Tensor";
    if constexpr (std::is_same_v<T, at::Scalar>) return "Scalar";
    return std::is_same_v<T, std::string> ? "str" : "Any";
  }
};
template <class T> struct Spelling<std::vector<T>> {
  static std::string text() { return Spelling<T>::text().append("[]"); }
};
template <class T> struct Spelling<std::optional<T>> {
  static std::string text() { return Spelling<T>::text().append("?"); }
};
template <class... T> struct Spelling<std::tuple<T...>> {
  static std::string text(bool has_names = false) {
    std::string all = "(";
    [[maybe_unused]] int count = 0;
    ((all.append(count ? ", " : "").append(Spelling<T>::text()),
      has_names ? all.append(" _").append(std::to_string(count)) : all, count++), ...);
    return all.append(")");
  }
};

template <class R, class... A> std::string infer_schema(R (*)(A...)) {
  return Spelling<std::tuple<Held<A>...>>::text(true).append(" -> ").append(Spelling<std::decay_t<R>>::text());
}

} // namespace kiln::aten

namespace torch {

/* A function, or a lambda that captures nothing. */
class Library {
public:
  Library(std::string_view space, DispatchKey key) : space_(space), key_(key) {}
  Library &def(std::string_view schema) {
    return kiln::aten::Operators::find(space_, schema), *this;
  }
  template <class F> Library &def(std::string_view schema, F function) {
    kiln::aten::Operators::find(space_, schema).inferred = kiln::aten::infer_schema(+function);
    return impl(schema, DispatchKey::CatchAll, function);
  }
  template <class F> Library &impl(std::string_view name, F function) {
    return impl(name, key_, function);
  }
  template <class F> Library &impl(std::string_view name, DispatchKey key, F function) {
    return kiln::aten::implement(kiln::aten::Operators::find(space_, name), key, +function), *this;
  }
  template <class F> Library &impl(std::string_view name, DeviceType type, F function) {
    return impl(name, type == kCUDA ? DispatchKey::CUDA : DispatchKey::CPU, function);
  }
  /* Python would import it to find the operators' gradients, which scripts give with kiln.differentiable. */
  Library &set_python_module(const char *) {
    return *this;
  }

private:
  std::string_view space_;
  DispatchKey key_;
};

/* The older way: `static auto registry = torch::RegisterOperators().op("ns::name", &function);` */
struct RegisterOperators {
  RegisterOperators() {}
  template <class F> RegisterOperators(std::string_view name, F function) {
    op(name, function);
  }
  template <class F> RegisterOperators &op(std::string_view name, F function) {
    return Library(name.substr(0, name.find("::")), DispatchKey::CatchAll).def(name, function), *this;
  }
};

} // namespace torch

namespace c10 {

using torch::RegisterOperators;

template <class Signature> struct TypedOperatorHandle;
template <class R, class... A> struct TypedOperatorHandle<R(A...)> {
  const kiln::aten::Operator *kiln_operator;

  std::decay_t<R> call(A... arguments) const {
    using Common = kiln::aten::Dispatcher<std::decay_t<R>, kiln::aten::Held<A>...>;
    if (kiln_operator->signature && kiln_operator->signature != &Common::signature)
      kiln::fail("%s is called with other types than it is implemented with", kiln_operator->name.c_str());
    return [this](kiln::aten::Held<A>... held) { return Common::run(*kiln_operator, held...); }(
               kiln::aten::hold(arguments)...);
  }
};

struct OperatorHandle {
  const kiln::aten::Operator *kiln_operator;

  template <class Signature> TypedOperatorHandle<Signature> typed() const {
    return {kiln_operator};
  }
};

/* It knows the module's own operators. */
struct Dispatcher {
  static Dispatcher singleton() {
    return {};
  }
  OperatorHandle findSchemaOrThrow(const char *name, const char *overload) const {
    std::string wanted = std::string(name).append(*overload ? "." : "").append(overload);
    for (const kiln::aten::Operator *op = kiln::aten::Operators::all().first; op; op = op->next) {
      if (std::string(op->space).append("::").append(op->name) == wanted) return {op};
    }
    kiln::fail("the module has no operator %s", wanted.c_str());
  }
};

} // namespace c10

#define KILN_INTERNAL_LIBRARY(body, space, key, variable)                                                    \
  __attribute__((cold)) static void body(::torch::Library &);                                                \
  static const bool C10_CONCATENATE(body, _ran) = [] {                                                       \
    ::torch::Library library(C10_STRINGIZE(space), ::c10::DispatchKey::key);                                 \
    return body(library), true;                                                                              \
  }();                                                                                                       \
  void body(::torch::Library &variable)
#define TORCH_LIBRARY_IMPL(space, key, variable)                                                             \
  KILN_INTERNAL_LIBRARY(C10_ANONYMOUS_VARIABLE(kiln_glue_library), space, key, variable)
#define TORCH_LIBRARY(space, variable) TORCH_LIBRARY_IMPL(space, CatchAll, variable)
#define TORCH_LIBRARY_FRAGMENT(space, variable) TORCH_LIBRARY(space, variable)
#define TORCH_SELECTIVE_SCHEMA(text) text
#define TORCH_SELECTIVE_NAME(text) text
#define TORCH_FN(function) (function)

#endif
