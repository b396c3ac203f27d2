/* As much of pybind11 as extensions use to name their functions and classes. `m.def("name", f)` gives scripts
 * `m.name`. Scripts pass arguments by position, and may leave out those with defaults, or pass nil for them.
 */
#ifndef KILN_TORCH_PYBIND_HPP
#define KILN_TORCH_PYBIND_HPP

#include <kiln/torch/aten.hpp>

#include <kiln/internal/standard.hpp>

namespace pybind11 {

struct none {};

template <class T> struct arg_v {
  const char *name;
  T value;
};

struct arg {
  const char *name;

  constexpr explicit arg(const char *name = "") : name(name) {}
  template <class T> arg_v<std::decay_t<T>> operator=(T &&value) const {
    return {name, static_cast<T &&>(value)};
  }
  const arg &noconvert(bool = true) const {
    return *this;
  }
};

inline namespace literals {
constexpr arg operator""_a(const char *name, size_t) {
  return arg(name);
}
} // namespace literals

/* There is no interpreter's lock, and no keyword, for these to be about. */
struct gil_scoped_release {
  gil_scoped_release() {}
};
template <class Guard> struct call_guard {
  static_assert(std::is_same_v<Guard, gil_scoped_release>,
                "Kiln's version of pybind11 lacks other call guards");
};
struct kw_only {};
struct pos_only {};

template <class... Arguments> struct init {};

template <class... A> struct kiln_overload {
  template <class R> constexpr auto operator()(R (*function)(A...)) const {
    return function;
  }
};
template <class... A> constexpr kiln_overload<A...> overload_cast{};

} // namespace pybind11

namespace kiln::aten {

/* The result and parameters of a function, a lambda or a method, whose first parameter is then its object. */
template <class R, class... A> struct Signature {};
template <class R, class... A> Signature<R, A...> signature_of(R (*)(A...));
template <class C, class R, class... A> Signature<R, C &, A...> signature_of(R (C::*)(A...));
template <class C, class R, class... A> Signature<R, const C &, A...> signature_of(R (C::*)(A...) const);
template <class R, class C, class... A> Signature<R, A...> without_object(Signature<R, C, A...>);
template <class F> auto signature_of(const F &) -> decltype(without_object(signature_of(&F::operator())));

/* What follows a function in `def`: its parameters' names, their defaults, and things that mean nothing here.
 */
template <class Extra> void add_name(std::string &, const Extra &) {}
inline void add_name(std::string &names, const pybind11::arg &given) {
  names.append(given.name).append(",");
}
template <class T> void add_name(std::string &names, const pybind11::arg_v<T> &given) {
  add_name(names, pybind11::arg(given.name));
}

template <class Extra> constexpr bool has_default = false;
template <class T> constexpr bool has_default<pybind11::arg_v<T>> = true;
template <class Extra> constexpr bool is_name = has_default<Extra> || std::is_same_v<Extra, pybind11::arg>;

template <class Extra> auto if_name(const Extra &extra) {
  if constexpr (is_name<Extra>)
    return std::tuple<Extra>(extra);
  else
    return std::tuple<>();
}

/* One parameter of a function that has defaults: what scripts give for it, and what the function then gets.
 */
template <class A, class Name> struct Parameter {
  using given = A;
  static A &&value(A &&given, const Name &) {
    return static_cast<A &&>(given);
  }
};
template <class A, class T> struct Parameter<A, pybind11::arg_v<T>> {
  using plain = std::decay_t<A>;
  using given = std::optional<plain>;
  static plain &value(given &&given, const pybind11::arg_v<T> &name) {
    if constexpr (std::is_same_v<T, pybind11::none>)
      return given ? *given : given.emplace();
    else
      return given ? *given : given.emplace(name.value);
  }
};

template <class F, class... A> decltype(auto) invoke(const F &function, A &&...arguments) {
  return function(static_cast<A &&>(arguments)...);
}
template <class M, class C, class Self, class... A>
decltype(auto) invoke(M C::*method, Self &&self, A &&...arguments) {
  return (self.*method)(static_cast<A &&>(arguments)...);
}

template <class F, class R, class... A, class... Names, size_t... I>
auto with_defaults(F function, Signature<R, A...>, std::tuple<Names...> names, std::index_sequence<I...>) {
  static_assert(sizeof...(A) == sizeof...(Names), "every parameter needs a py::arg");
  return [=](typename Parameter<A, Names>::given... given) -> R {
    return aten::invoke(
        function, Parameter<A, Names>::value(static_cast<decltype(given) &&>(given), std::get<I>(names))...);
  };
}

template <class F, class... Extras> void define(const char *name, F function, const Extras &...extras) {
  if constexpr (!(is_name<Extras> || ...)) {
    binding::define(name, function);
  } else {
    std::string names;
    (add_name(names, extras), ...);
    if constexpr ((has_default<Extras> || ...)) {
      auto order = std::make_index_sequence<(is_name<Extras> + ...)>();
      auto all = std::tuple_cat(if_name(extras)...);
      binding::define(name, with_defaults(function, decltype(signature_of(function))(), all, order),
                      names.c_str());
    } else {
      binding::define(name, function, names.c_str());
    }
  }
}

} // namespace kiln::aten

namespace pybind11 {

/* The names in a submodule "s" become "s::name". */
class module_ {
public:
  template <class F, class... Extras> module_ &def(const char *name, F function, const Extras &...extras) {
    return kiln::aten::define(kiln_name(name).c_str(), function, extras...), *this;
  }
  module_ def_submodule(const char *name, const char * = nullptr) const {
    module_ inner;
    return inner.scope_ = kiln_name(name) + "::", inner;
  }
  std::string &doc() {
    return doc_;
  }
  std::string kiln_name(const char *name) const {
    return scope_ + name;
  }

private:
  std::string scope_, doc_;
};
using module = module_;

/* Whichever holder follows the class, Kiln owns the objects that scripts make. */
template <class T, class... Bases> class class_ {
public:
  class_(const module_ &scope, const char *name, const char * = nullptr) : name_(scope.kiln_name(name)) {
    kiln::binding::define_class<T>(name_.c_str());
    (add_base<Bases>(), ...);
  }
  template <class... A, class... Extras> class_ &def(init<A...>, const Extras &...extras) {
    return kiln::aten::define(name_.c_str(), kiln::binding::construct<T, A...>, extras...), *this;
  }
  template <class F, class... Extras> class_ &def(const char *name, F method, const Extras &...extras) {
    if constexpr ((kiln::aten::is_name<Extras> || ...))
      return def_static(name, method, arg("self"), extras...);
    else
      return def_static(name, method);
  }
  template <class F, class... Extras>
  class_ &def_static(const char *name, F function, const Extras &...extras) {
    return kiln::aten::define(member(name).c_str(), function, extras...), *this;
  }
  template <class Field> class_ &def_readwrite(const char *name, Field T::*field, const char * = nullptr) {
    return kiln::binding::define_field(member(name).c_str(), field), *this;
  }
  template <class Field> class_ &def_readonly(const char *name, Field T::*field, const char * = nullptr) {
    return def_readwrite<const Field>(name, field);
  }

private:
  std::string name_;

  std::string member(const char *name) const {
    return name_ + "::" + name;
  }
  template <class Base> void add_base() {
    if constexpr (std::is_base_of_v<Base, T>) kiln::binding::define_base<T, Base>(name_.c_str());
  }
};

/* Its values are integers, named "Enum::Value". */
template <class T> class enum_ {
public:
  enum_(const module_ &scope, const char *name, const char * = nullptr) : name_(scope.kiln_name(name)) {}
  enum_ &value(const char *name, T value, const char * = nullptr) {
    auto read = [value] { return value; };
    kiln::binding::define_as<decltype(read), T>(kiln::binding::role::variable, (name_ + "::" + name).c_str(),
                                                read);
    return *this;
  }
  /* Scripts may leave out the scope of any name. */
  enum_ &export_values() {
    return *this;
  }

private:
  std::string name_;
};

} // namespace pybind11

namespace py = pybind11;

namespace torch {
/* It turns C++ exceptions into Python's, and Kiln catches them for every function. */
template <class F> F wrap_pybind_function(F function) {
  return function;
}
} // namespace torch

/* The body runs as the library loads, after the variables of its own file have their values. */
#define PYBIND11_MODULE(name, variable, ...)                                                                 \
  __attribute__((cold)) static void kiln_glue_module(::pybind11::module_ &);                                 \
  static const bool kiln_glue_module_ran = [] {                                                              \
    ::pybind11::module_ module;                                                                              \
    return kiln_glue_module(module), true;                                                                   \
  }();                                                                                                       \
  void kiln_glue_module(::pybind11::module_ &variable)

#endif
