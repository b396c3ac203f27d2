/* The `define` functions, which give Lua a function, a class, a field or a variable under a name. */
#ifndef KILN_INTERNAL_BIND_DEFINITIONS_HPP
#define KILN_INTERNAL_BIND_DEFINITIONS_HPP

#pragma GCC system_header

#include <kiln/internal/bind/calls.hpp>

namespace kiln {
namespace binding {
namespace {

/* Functions. */

template <class F> void release(void *callable) {
  delete static_cast<F *>(callable);
}

template <class F, class R, class... A>
void define_as(role what, const char *name, F function, const char *parameters = nullptr, int note = 0) {
  definition made = {name,
                     parameters,
                     what,
                     note,
                     &call<R, A...>::template described<no_operations>::info,
                     call<R, A...>::template thunk<F>,
                     new F(static_cast<F &&>(function)),
                     release<F>};
  kiln_cxx_define(&made);
}

/* Gives Lua a function, a lambda, a functor or a method, whose first argument is then the object. A name that
 * is defined again is overloaded, and "Class::name" is a method of that class. The strings are copied. */
template <class R, class... A>
void define(const char *name, R (*function)(A...), const char *parameters = nullptr, int note = 0) {
  definition made = {name,
                     parameters,
                     role::function,
                     note,
                     &call<R, A...>::template described<no_operations>::info,
                     call<R, A...>::template thunk<R (*)(A...)>,
                     reinterpret_cast<void *>(function),
                     nullptr};
  kiln_cxx_define(&made);
}

template <class F, class R, class... A>
void define_functor(types<R, A...>, const char *name, F &function, const char *parameters, int note) {
  define_as<F, R, A...>(role::function, name, static_cast<F &&>(function), parameters, note);
}
template <class C, class R, class... A> types<R, A...> call_operator(R (C::*)(A...));
template <class C, class R, class... A> types<R, A...> call_operator(R (C::*)(A...) const);
template <class F, class Signature = decltype(call_operator(&F::operator()))>
void define(const char *name, F function, const char *parameters = nullptr, int note = 0) {
  define_functor(Signature(), name, function, parameters, note);
}

template <class C, class R, class... A>
void define(const char *name, R (C::*member)(A...), const char *parameters = nullptr, int note = 0) {
  auto function = [member](C &self, A... arguments) -> R {
    return (self.*member)(static_cast<A &&>(arguments)...);
  };
  define(name, function, parameters, note);
}

template <class C, class R, class... A>
void define(const char *name, R (C::*member)(A...) const, const char *parameters = nullptr, int note = 0) {
  auto function = [member](const C &self, A... arguments) -> R {
    return (self.*member)(static_cast<A &&>(arguments)...);
  };
  define(name, function, parameters, note);
}

/* Classes. */

template <class T> struct owned { T *object; };
template <class T> struct convert<owned<T>> : converter {
  enum { is_in_slot = true };
  typedef void *wire;
  typedef node<kind::unique, 0, T, deletes<T>> described;
  static void *to(owned<T> value, arena &) {
    return value.object;
  }
};

template <class T, class... A> owned<T> construct(A... arguments) {
  return {new T(static_cast<A &&>(arguments)...)};
}

template <class T, class... A>
void define_construction(when<true>, const char *name, const char *parameters, int note) {
  define(name, construct<T, A...>, parameters, note);
}
template <class T, class... A> void define_construction(when<false>, const char *, const char *, int) {}

/* It does nothing if there is no such constructor. `name` is the class's. */
template <class T, class... A>
void define_constructor(const char *name, const char *parameters = nullptr, int note = 0) {
  define_construction<T, A...>(when<__is_constructible(T, A...)>(), name, parameters, note);
}

/* The strings, containers and numbers that a call refers to end with the call. A class that holds on to one
 * needs a copy of its own, which lasts as long as its instance. */
template <class A> struct passed {
  typedef A &&source;
  passed(source) {}
  A &&get(source given) {
    return static_cast<A &&>(given);
  }
  void finish(source) {}
};
template <class T> struct copied {
  plain<T> copy;
  copied(T &given) : copy(given) {}
  T &get(T &) {
    return copy;
  }
  void finish(const plain<T> &) {}
  void finish(plain<T> &given) {
    given = copy;
  }
};
template <class T> struct copied_pointee : copied<T> {
  copied_pointee(T *given) : copied<T>(*given) {}
  T *get(T *) {
    return &this->copy;
  }
  void finish(T *given) {
    copied<T>::finish(*given);
  }
};
template <class T, bool = is_referred_to<T>()> struct is_temporary {
  enum { value = bare<T>::is_const || __is_class(T) };
};
template <class T> struct is_temporary<T, true> {
  enum { value = false };
};
template <class A> struct lasting { typedef passed<A> type; };
template <class T> struct lasting<T &> : choose<is_temporary<T>::value, copied<T>, passed<T &>> {};
template <class T>
struct lasting<T *> : choose<__is_class(T) && !is_referred_to<T>(), copied_pointee<T>, passed<T *>> {};

template <int, class A> struct lasting_at : lasting<A>::type {
  lasting_at(A &&given) : lasting<A>::type(static_cast<A &&>(given)) {}
};
template <class Order, class... A> struct copies;
template <int... I, class... A> struct copies<indices<I...>, A...> : lasting_at<I, A>... {
  copies(A &&...given) : lasting_at<I, A>(static_cast<A &&>(given))... {}
  void finish(A &&...given) {
    int in_order[] = {(lasting_at<I, A>::finish(static_cast<A &&>(given)), 0)...};
    (void)in_order;
  }
};

template <class T, class Order, class... A> struct with_arguments;
template <class T, int... I, class... A>
struct with_arguments<T, indices<I...>, A...> : copies<indices<I...>, A...> {
  T instance;
  with_arguments(A &&...given)
      : copies<indices<I...>, A...>(static_cast<A &&>(given)...),
        instance(this->lasting_at<I, A>::get(static_cast<A &&>(given))...) {
    this->copies<indices<I...>, A...>::finish(static_cast<A &&>(given)...);
  }
};

/* A method's copies are given to Lua, as argument -1, for the object to keep. */
template <class R, class C, class... A> struct holding_method {
  typedef copies<typename count_to<sizeof...(A)>::type, A...> holder;
  R (*method)(C &, A...);
  template <int... I> R run(indices<I...>, C &self, A &&...given) const {
    holder *held = new holder(static_cast<A &&>(given)...);
    void *wire[] = {held, deletes<holder>::operation(0)};
    auto finish = [&] { held->finish(static_cast<A &&>(given)...), kiln_cxx_give(-1, wire); };
    struct at_end {
      decltype(finish) &action;
      ~at_end() noexcept(false) {
        action();
      }
    } ending{finish};
    return method(self, held->lasting_at<I, A>::get(static_cast<A &&>(given))...);
  }
  R operator()(C &self, A... given) const {
    return run(typename count_to<sizeof...(A)>::type(), self, static_cast<A &&>(given)...);
  }
};
template <class R, class C, class... A> holding_method<R, C, A...> holding(R (*method)(C &, A...)) {
  return {method};
}

/* Lua holds it as it holds a std::shared_ptr. */
template <class T, class Order, class... A>
struct convert<owned<with_arguments<T, Order, A...>>> : converter {
  typedef with_arguments<T, Order, A...> holder;
  static void locate(slot *slots, void *given) {
    slots[-1].p = __builtin_addressof(static_cast<holder *>(given)->instance);
  }
  static void *operation(int which) {
    return which ? reinterpret_cast<void *>(locate) : deletes<holder>::operation(0);
  }
  enum { is_in_slot = true };
  typedef void *wire;
  typedef node<kind::shared, 2, T, convert> described;
  static void *to(owned<holder> value, arena &) {
    return value.object;
  }
};

template <class T, class... A>
void define_holding_constructor(const char *name, const char *parameters, int note) {
  typedef with_arguments<T, typename count_to<sizeof...(A)>::type, A...> holder;
  define_construction<holder, A...>(when<__is_constructible(T, A...)>(), name, parameters, note);
}

template <class T> void define_class(const char *name) {
  typedef branch<kind::tuple, __is_trivial(T), leaf<kind::named, T, sizeof(T)>> described;
  definition made = {name, nullptr, role::type, 0, &described::info, nullptr, nullptr, nullptr};
  kiln_cxx_define(&made);
}

template <class T, class Base> void cast(slot *slots, void *object) {
  slots[-1].p = static_cast<Base *>(static_cast<T *>(object));
}

/* For each of a class's ancestors, nearest first. */
template <class T, class Base> void define_base(const char *name) {
  definition made = {name,          nullptr, role::base, 0, &leaf<kind::named, Base>::info,
                     cast<T, Base>, nullptr, nullptr};
  kiln_cxx_define(&made);
}

/* A field or a variable is a function that reads it, and one with a further parameter that writes it. */
template <class T, class = decltype(some<T &>() = some<const T &>())> when<true> is_assignable(int);
template <class T> when<false> is_assignable(...);

template <class C, class T> void define_writer(when<true>, const char *name, T C::*member) {
  auto write = [member](C &self, const T &value) { self.*member = value; };
  define_as<decltype(write), void, C &, const T &>(role::field, name, write, "self,value");
}
template <class C, class T> void define_writer(when<false>, const char *, T C::*) {}

template <class C, class T> void define_field(const char *name, T C::*member, int note = 0) {
  auto read = [member](const C &self) -> T & { return const_cast<C &>(self).*member; };
  define_as<decltype(read), T &, const C &>(role::field, name, read, "self", note);
  define_writer(decltype(is_assignable<T>(0))(), name, member);
}

template <class T> void define_writer(when<true>, const char *name, T *(*find)()) {
  auto write = [find](const T &value) { *find() = value; };
  define_as<decltype(write), void, const T &>(role::variable, name, write, "value");
}
template <class T> void define_writer(when<false>, const char *, T *(*)()) {}

/* The variable is found at each use, since a reload may point the library at an older one. */
template <class T> void define_variable(const char *name, T *(*find)(), int note = 0) {
  auto read = [find]() -> T & { return *find(); };
  define_as<decltype(read), T &>(role::variable, name, read, nullptr, note);
  define_writer(decltype(is_assignable<T>(0))(), name, find);
}

template <class T> void define_constant(const char *name, T (*read)()) {
  auto function = [read]() -> plain<T> { return read(); };
  define_as<decltype(function), plain<T>>(role::variable, name, function);
}

/* For a variable of a C type, which the note gives. */
inline void define_address(const char *name, const volatile void *variable, int note) {
  definition made = {name,   nullptr, role::variable, note, nullptr, nullptr, const_cast<void *>(variable),
                     nullptr};
  kiln_cxx_define(&made);
}

/* For the lines that Kiln writes, in which any type is spelled from left to right. */
template <class T> using same = T;
template <class T, decltype(sizeof 0) N> using array_of = T[N];
template <class R, class... A> using function_of = R(A...);
template <class R, class... A> using variadic_function_of = R(A..., ...);
template <class C, class T> using member_of = T C::*;
template <class C, class R, class... A> using method_of = R (C::*)(A...);
template <class C, class R, class... A> using const_method_of = R (C::*)(A...) const;

} // namespace
} // namespace binding
} // namespace kiln

#endif
