/* Describes C++ callables to Kiln, and registers them by name as their library loads. It is private to Kiln.
 *
 * Kiln checks a call's arguments and lays them out as "wires", which are plain C data. A thunk from this file
 * makes C++ values of the wires, calls, and turns the result into a wire again. So no Lua error can pass
 * through C++ frames. src/bind/cxx/wire.h has the same structs, as the other side sees them.
 *
 * Kiln also appends this text to units that are already preprocessed. So it is C++11, includes nothing and
 * uses no macro; standard.hpp adds the standard library's types. To add a type, specialise `convert`, most
 * simply from `by_way_of`. */
#ifndef KILN_INTERNAL_BIND_HPP
#define KILN_INTERNAL_BIND_HPP

#pragma GCC system_header

struct kiln_reference;

namespace kiln {

class Tensor;

namespace binding {

union slot {
  long long i;
  float f;
  double d;
  void *p;
};

/* The wire of whatever has a length or parts. */
struct extent {
  void *data;
  long long count;
};

/* Any Lua number or boolean, as it was given. */
struct any_number {
  union {
    long long integer;
    double real;
  };
  enum : long long { INTEGER, REAL, BOOLEAN } kind;
};

enum { RELAXED = 0 }; /* the order of atomic operations */

/* Keeps a Lua value alive for as long as C++ holds it. */
struct loan {
  long holders;
  void *address;
  bool (*has_failed)();
};

/* In the order of KINDS in lua/kiln/cxx/signatures.lua. */
enum class kind {
  unsupported,
  nothing,
  boolean,
  signed_integer,
  unsigned_integer,
  floating,
  pointer,
  const_pointer,
  reference,
  const_reference,
  array,
  named,
  bytes,
  object,
  unique,
  shared,
  signature,
  string,
  list,
  view,
  optional,
  tuple,
  map,
  function,
  in_out,
  any_number,
  tensor
};

struct description {
  kind what;
  long long size;
  const char *(*name)();
  void *(*operation)(int which);
  const description *const *items; /* ended by null */
};

enum class role { function, field, type, base, variable };

struct definition {
  const char *name, *parameters; /* their names, with commas between, or null */
  role what;
  int note; /* which of the notes that Kiln made from the debugging data is about it, or 0 */
  const description *type;
  void (*thunk)(slot *, void *);
  void *callable;
  void (*release)(void *); /* null if `callable` is the address of a function or a variable */
};

/* src/cxx/runtime.cpp defines these. */
extern "C" {
void kiln_cxx_define(const definition *);
void kiln_cxx_give(int argument, const void *wire);
void *kiln_cxx_allocate(void **arena, unsigned long long size, unsigned long long alignment);
void kiln_cxx_release(void *arena);
void kiln_cxx_end_loan(loan *);
void kiln_cxx_throw(const char *message);
void kiln_cxx_call_back(void *slots);
}

namespace {

/* What <type_traits> would give. */

template <bool> struct when {};
template <class...> struct types {};
template <bool, class A, class B> struct choose { typedef A type; };
template <class A, class B> struct choose<false, A, B> { typedef B type; };
template <class T> struct bare {
  typedef T type;
  enum { is_const = false };
};
template <class T> struct bare<const T> {
  typedef T type;
  enum { is_const = true };
};
template <class T> struct bare<volatile T> : bare<T> {};
template <class T> struct bare<const volatile T> : bare<const T> {};
template <class T> using plain = typename bare<T>::type;
template <class T> T &&some();
template <int...> struct indices {};
template <int N, int... I> struct count_to : count_to<N - 1, N - 1, I...> {};
template <int... I> struct count_to<0, I...> { typedef indices<I...> type; };
constexpr bool all() {
  return true;
}
template <class... B> constexpr bool all(bool first, B... rest) {
  return first && all(rest...);
}

/* A part of a whole that was passed as `Whole &&`: it may be moved from if the whole may. */
template <class Whole> struct part_of {
  template <class T> static T &&get(T &part) {
    return static_cast<T &&>(part);
  }
  template <class T> static T &&get(T &&part) {
    return static_cast<T &&>(part);
  }
};
template <class Whole> struct part_of<Whole &> {
  template <class T> static T &&get(T &&part) {
    return static_cast<T &&>(part);
  }
};

/* Memory for wires, until the end of its scope. */
struct arena {
  void *blocks = nullptr;
  ~arena() {
    if (blocks) kiln_cxx_release(blocks);
  }
  template <class W> W *allocate(unsigned long long count) {
    return static_cast<W *>(kiln_cxx_allocate(&blocks, count * sizeof(W), alignof(W)));
  }
  template <class W> void *keep(W wire) {
    return &(*allocate<W>(1) = wire);
  }
};

/* Descriptions. */

template <class T> const char *name_of() {
  return __PRETTY_FUNCTION__;
}
struct no_operations {
  static void *operation(int) {
    return nullptr;
  }
};

template <kind Kind, long long Size, class Named, class Operations, class... Items> struct node {
  static const description *const items[sizeof...(Items) + 1];
  static const description info;
};
template <kind Kind, long long Size, class Named, class Operations, class... Items>
const description *const node<Kind, Size, Named, Operations, Items...>::items[sizeof...(Items) + 1] = {
    &Items::info...};
template <kind Kind, long long Size, class Named, class Operations, class... Items>
const description node<Kind, Size, Named, Operations, Items...>::info = {Kind, Size, name_of<Named>,
                                                                         Operations::operation, items};

template <kind Kind, class T, long long Size = 0> using leaf = node<Kind, Size, T, no_operations>;
template <kind Kind, long long Size, class... Items>
using branch = node<Kind, Size, void, no_operations, Items...>;

/* Conversions. Each has a `wire`, a `described`, `from(wire)`, `to(value, arena)`, and these traits. */

struct converter {
  enum {
    is_default = false,
    is_c = false, /* its wire is the value itself */
    is_number = false,
    is_in_slot = false, /* rather than where the slot points */
    is_in_out = false   /* Lua gets back what a function leaves in a reference to it */
  };
};

template <class T, class = void> struct convert {
  enum { is_default = true };
};

template <class T, kind Kind> struct number : converter {
  enum { is_c = true, is_number = true, is_in_slot = sizeof(T) <= sizeof(slot), is_in_out = true };
  typedef T wire;
  typedef leaf<Kind, T, sizeof(T)> described;
  static T from(T value) {
    return value;
  }
  static T to(T value, arena &) {
    return value;
  }
};
template <class T, class Base = T>
using integer = number<T, (Base(-1) < Base(0)) ? kind::signed_integer : kind::unsigned_integer>;
template <> struct convert<bool> : number<bool, kind::boolean> {};
template <> struct convert<float> : number<float, kind::floating> {};
template <> struct convert<double> : number<double, kind::floating> {};
template <> struct convert<long double> : number<long double, kind::floating> {};

template <> struct convert<any_number> : converter {
  typedef any_number wire;
  typedef branch<kind::any_number, 0> described;
  static any_number from(any_number value) {
    return value;
  }
  static any_number to(any_number value, arena &) {
    return value;
  }
};

/* Its wire is a reference that the other side only borrows. */
template <class T> struct tensor : converter {
  enum { is_in_slot = true };
  typedef kiln_reference *wire;
  typedef branch<kind::tensor, 0> described;
  static T from(wire given) {
    return T::share(given);
  }
  static wire to(const T &value, arena &) {
    return value.get();
  }
};
template <class T> struct if_tensor {};
template <> struct if_tensor<Tensor> { typedef void type; };
template <class T> struct convert<T, typename if_tensor<T>::type> : tensor<T> {};

/* It is never called. */
template <class T> struct unsupported : converter {
  typedef extent wire;
  typedef leaf<kind::unsupported, T> described;
  static T &&from(const wire &given) {
    return static_cast<T &&>(*static_cast<T *>(given.data));
  }
  template <class V> static wire to(V &&, arena &) {
    return wire();
  }
};

/* A class that can be copied as its bytes. */
template <class T> struct bytes : converter {
  enum { is_c = true };
  struct wire {
    alignas(T) char held[sizeof(T)];
  };
  typedef node<kind::bytes, sizeof(T), T, no_operations> described;
  static const T &from(const wire &given) {
    return *reinterpret_cast<const T *>(given.held);
  }
  static wire to(const T &value, arena &) {
    return reinterpret_cast<const wire &>(value);
  }
};

template <class T> struct deletes {
  static void destroy(slot *, void *object) {
    delete static_cast<T *>(object);
  }
  static void *operation(int) {
    return reinterpret_cast<void *>(destroy);
  }
};

/* Any other: C++ gets a copy of Lua's, and Lua a new one of its own. */
template <class T> struct object : converter {
  enum { is_in_slot = true };
  typedef void *wire;
  typedef node<kind::object, __is_constructible(T, const T &), T, deletes<T>> described;
  typedef typename choose<__is_constructible(T, const T &), const T &, T &&>::type source;
  static source from(void *given) {
    return static_cast<source>(*static_cast<T *>(given));
  }
  template <class V> static void *to(V &&value, arena &) {
    return new T(static_cast<V &&>(value));
  }
};

template <class T, class = decltype(T(1) % 2), class = decltype(~T(1))>
when<sizeof(T) <= 8> is_integer(T *, int);
when<false> is_integer(const volatile void *, ...);
template <class T> integer<T> for_scalar(when<true>);
template <class T> unsupported<T> for_scalar(when<false>);

template <class T, bool IsClass = __is_class(T) || __is_union(T), bool IsEnum = __is_enum(T)>
struct by_default {
  typedef decltype(for_scalar<T>(is_integer(static_cast<T *>(nullptr), 0))) type;
};
template <class T> struct by_default<T, false, true> { typedef integer<T, __underlying_type(T)> type; };
template <class T>
struct by_default<T, true, false>
    : choose<__is_trivially_copyable(T) && __is_constructible(T, const T &), bytes<T>, object<T>> {};

template <class T, bool = convert<T>::is_default> struct find_conversion : by_default<T> {};
template <class T> struct find_conversion<T, false> { typedef convert<T> type; };
template <class T> using conversion = typename find_conversion<plain<T>>::type;

/* A class that Lua refers to, rather than converts. It may be incomplete. */
template <class T> constexpr bool is_referred_to() {
  return (__is_class(T) || __is_union(T)) && convert<plain<T>>::is_default;
}

/* A type that crosses as another. Hide `from` or `to` unless the constructors convert both ways. */
template <class T, class Other> struct by_way_of : converter {
  typedef conversion<Other> other;
  enum { is_in_slot = other::is_in_slot };
  typedef typename other::wire wire;
  typedef typename other::described described;
  static Other other_from(const wire &given) {
    return other::from(given);
  }
  static T from(const wire &given) {
    return T(other::from(given));
  }
  /* The wire must not point into a temporary, so a string or a list needs a `to` of its own. */
  template <class V> static wire to(V &&value, arena &memory) {
    return other::to(Other(value), memory);
  }
};

/* Pointers. */

template <class T, bool = __is_class(T) || __is_union(T)> struct pointee {
  typedef leaf<kind::named, T> described;
};
template <class T> struct pointee<T, false> { typedef typename conversion<T>::described described; };
template <> struct pointee<void, false> { typedef branch<kind::nothing, 0> described; };
template <class T, decltype(sizeof 0) N> struct pointee<T[N], false> {
  typedef branch<kind::array, N, typename pointee<plain<T>>::described> described;
};

template <class T, bool IsReference> struct address : converter {
  enum { is_c = true, is_in_slot = true };
  typedef T *wire;
  typedef branch<IsReference ? (bare<T>::is_const ? kind::const_reference : kind::reference)
                             : (bare<T>::is_const ? kind::const_pointer : kind::pointer),
                 0, typename pointee<plain<T>>::described>
      described;
  static T *from(T *value) {
    return value;
  }
  static T *to(T *value, arena &) {
    return value;
  }
};
template <class T> struct convert<T *> : address<T, false> {};

/* Parameters and results, which may be references. */

template <class C> typename C::wire &wire_in(slot &place) {
  return *static_cast<typename C::wire *>(C::is_in_slot ? static_cast<void *>(&place) : place.p);
}

template <class T> T *not_null(T *pointer) {
  if (!pointer) kiln_cxx_throw("a reference cannot be null");
  return pointer;
}

template <class T, class Held = decltype(conversion<T>::from(some<typename conversion<T>::wire &>()))>
struct by_value {
  typedef conversion<T> crossing;
  typedef typename crossing::described described;
  enum { is_c = crossing::is_c };
  Held value;
  by_value(slot &place) : value(crossing::from(wire_in<crossing>(place))) {}
  Held &&get() {
    return static_cast<Held &&>(value);
  }
  void finish(int) {}
};

template <class T> struct by_address {
  typedef typename address<T, true>::described described;
  enum { is_c = true };
  T *value;
  by_address(slot &place) : value(not_null(static_cast<T *>(place.p))) {}
  T &get() {
    return *value;
  }
  void finish(int) {}
};

template <class T, bool = conversion<T>::is_in_out, bool = conversion<T>::is_number>
struct by_reference : by_value<T, T> {
  by_reference(slot &place) : by_value<T, T>(place) {}
  T &get() {
    return this->value;
  }
};
template <class T> struct by_reference<T, true, false> : by_reference<T, false, false> {
  typedef branch<kind::in_out, 0, typename conversion<T>::described> described;
  by_reference(slot &place) : by_reference<T, false, false>(place) {}
  void finish(int argument) {
    arena memory;
    auto wire = conversion<T>::to(this->value, memory);
    kiln_cxx_give(argument, &wire);
  }
};
template <class T> struct by_reference<T, true, true> : by_address<T> {
  typedef branch<kind::in_out, 1, typename conversion<T>::described> described;
  by_reference(slot &place) : by_address<T>(place) {}
  void finish(int argument) {
    kiln_cxx_give(argument, this->value);
  }
};

/* A pointer to a string or a container stands for a reference. */
template <class Reference> struct pointer_to : Reference {
  pointer_to(slot &place) : Reference(place) {}
  auto get() -> decltype(&some<Reference &>().value) {
    return &this->value;
  }
};

template <class T, bool = is_referred_to<T>(), bool = bare<T>::is_const> struct reference_parameter {
  typedef by_address<T> type;
};
template <class T> struct reference_parameter<T, false, true> { typedef by_value<T> type; };
template <class T> struct reference_parameter<T, false, false> { typedef by_reference<T> type; };
template <class T, bool = __is_class(T) && !is_referred_to<T>()> struct pointer_parameter {
  typedef by_value<T *> type;
};
template <class T> struct pointer_parameter<T, true> {
  typedef pointer_to<typename reference_parameter<T>::type> type;
};

template <class A> struct find_argument { typedef by_value<A> type; };
template <class T> struct find_argument<T &&> { typedef by_value<T, plain<T>> type; };
template <class T> struct find_argument<T &> : reference_parameter<T> {};
template <class T> struct find_argument<T *> : pointer_parameter<T> {};
template <class T, decltype(sizeof 0) N> struct find_argument<T (&)[N]> { typedef by_address<T[N]> type; };
template <class A> using argument = typename find_argument<A>::type;

template <class T> struct referred : address<T, true> {
  static T &from(T *value) {
    return *not_null(value);
  }
  static T *to(T &value, arena &) {
    return __builtin_addressof(value);
  }
};
template <class T, bool = is_referred_to<T>()> struct reference_result { typedef referred<T> type; };
template <class T> struct reference_result<T, false> { typedef conversion<T> type; };
struct no_result : converter {
  enum { is_c = true, is_number = true };
  typedef branch<kind::nothing, 0> described;
};
template <class R> struct find_result { typedef conversion<R> type; };
template <> struct find_result<void> { typedef no_result type; };
template <class T> struct find_result<T &&> { typedef conversion<T> type; };
template <class T> struct find_result<T &> : reference_result<T> {};
template <class T, decltype(sizeof 0) N> struct find_result<T (&)[N]> { typedef referred<T[N]> type; };
template <class R> using result = typename find_result<R>::type;

/* Puts a wire in a slot, as src/bind/call/marshal.h has it. */
inline void store(slot &place, float value) {
  place.f = value;
}
inline void store(slot &place, double value) {
  place.d = value;
}
template <class T> void store(slot &place, T *value) {
  place.p = (void *)value;
}
template <class T> void store(slot &place, T value) {
  place.i = static_cast<long long>(value);
}
template <class W> void put(slot &place, const W &wire, when<true>) {
  store(place, wire);
}
template <class W> void put(slot &place, const W &wire, when<false>) {
  __builtin_memcpy(place.p, &wire, sizeof wire);
}

/* Calls from Lua. */

template <class F> struct stored {
  static F &get(void *callable) {
    return *static_cast<F *>(callable);
  }
};
template <class F> struct stored<F *> {
  static F *get(void *callable) {
    return reinterpret_cast<F *>(callable);
  }
};

template <class R, class... A> struct call {
  /* A result that may point into a temporary is given to Lua while that is still there. */
  enum { gives = !result<R>::is_number && !all(result<R>::is_c, argument<A>::is_c...) };
  template <class Operations>
  using described = node<kind::signature, gives, void, Operations, typename result<R>::described,
                         typename argument<A>::described...>;

  template <class F> static void run(types<void>, slot *, F &&function, argument<A> &...arguments) {
    function(arguments.get()...);
  }
  template <class Result, class F>
  static void run(types<Result>, slot *slots, F &&function, argument<A> &...arguments) {
    deliver(slots, function(arguments.get()...), when<gives>());
  }
  template <class V> static void deliver(slot *slots, V &&value, when<false>) {
    arena memory;
    put(slots[-1], result<R>::to(static_cast<V &&>(value), memory), when<result<R>::is_in_slot>());
  }
  template <class V> static void deliver(slot *, V &&value, when<true>) {
    arena memory;
    auto wire = result<R>::to(static_cast<V &&>(value), memory);
    kiln_cxx_give(0, &wire);
  }
  template <class F, int... I>
  static void with(indices<I...>, slot *slots, F &&function, argument<A> &&...arguments) {
    run(types<R>(), slots, function, arguments...);
    int in_order[] = {0, (arguments.finish(I + 1), 0)...};
    (void)in_order;
  }
  template <class F, int... I> static void unpack(indices<I...> order, slot *slots, void *callable) {
    with(order, slots, stored<F>::get(callable), argument<A>(slots[I])...);
  }
  template <class F> static void thunk(slot *slots, void *callable) {
    unpack<F>(typename count_to<sizeof...(A)>::type(), slots, callable);
  }
};

/* Calls to Lua. */

template <class T, bool = is_referred_to<T>() || bare<T>::is_const>
struct lent_reference : find_result<T &> {};
template <class T>
struct lent_reference<T, false>
    : choose<conversion<T>::is_number, referred<T>,
             typename choose<conversion<T>::is_in_out, unsupported<T>, conversion<T>>::type> {};
template <class A> struct find_lent : find_result<A> {};
template <class T> struct find_lent<T &> : lent_reference<T> {};
template <class A> using lent = typename find_lent<A>::type;

template <class R, class... A> struct call_back {
  template <class Operations>
  using described = node<kind::signature, 0, void, Operations, typename result<R>::described,
                         typename lent<A>::described...>;

  template <class C, class V> static slot pass(V &&value, arena &memory) {
    slot place = slot();
    if (!C::is_in_slot) place.p = memory.allocate<typename C::wire>(1);
    put(place, C::to(static_cast<V &&>(value), memory), when<C::is_in_slot>());
    return place;
  }
  static void enter(void (*entry)(void *), bool (*has_failed)(), slot *slots) {
    entry(slots + 1);
    if (has_failed && has_failed()) kiln_cxx_throw("a Lua callback failed");
  }
  static void finish(types<void>, void (*entry)(void *), bool (*has_failed)(), slot *slots) {
    enter(entry, has_failed, slots);
  }
  template <class Result>
  static R finish(types<Result>, void (*entry)(void *), bool (*has_failed)(), slot *slots) {
    typename result<R>::wire wire = {};
    if (!result<R>::is_in_slot) slots->p = &wire;
    enter(entry, has_failed, slots);
    return result<R>::from(wire_in<result<R>>(*slots));
  }
  static R run(void (*entry)(void *), bool (*has_failed)(), A &&...arguments) {
    arena memory;
    slot slots[] = {slot(), pass<lent<A>>(static_cast<A &&>(arguments), memory)...};
    return finish(types<R>(), entry, has_failed, slots);
  }
};

/* A pointer to a function is called, and stood in for, as in C, if C could declare it. */
template <bool IsC, class R, class... A> struct function_pointee {
  typedef leaf<kind::named, R(A...)> described;
};
template <class R, class... A> struct function_pointee<true, R, A...> {
  static R stub(A... arguments) {
    return call_back<R, A...>::run(kiln_cxx_call_back, nullptr, static_cast<A &&>(arguments)...);
  }
  static void *operation(int which) {
    return which ? reinterpret_cast<void *>(stub)
                 : reinterpret_cast<void *>(call<R, A...>::template thunk<R (*)(A...)>);
  }
  typedef typename call<R, A...>::template described<function_pointee> described;
};
template <class T> struct is_value {
  enum { value = true };
};
template <class T> struct is_value<T &> {
  enum { value = is_referred_to<T>() };
};
template <class R, class... A>
struct pointee<R(A...), false>
    : function_pointee<all(result<R>::is_c, is_value<R>::value, (argument<A>::is_c && is_value<A>::value)...),
                       R, A...> {};

/* Definitions. */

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

template <class T> void define_writer(when<true>, const char *name, T *variable) {
  auto write = [variable](const T &value) { *variable = value; };
  define_as<decltype(write), void, const T &>(role::variable, name, write, "value");
}
template <class T> void define_writer(when<false>, const char *, T *) {}

template <class T> void define_variable(const char *name, T *variable, int note = 0) {
  auto read = [variable]() -> T & { return *variable; };
  define_as<decltype(read), T &>(role::variable, name, read, nullptr, note);
  define_writer(decltype(is_assignable<T>(0))(), name, variable);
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

/* What the conversions of strings, containers and the like are made of. */

template <class T> struct string : converter {
  enum { is_in_out = true };
  typedef extent wire;
  typedef branch<kind::string, 0> described;
  static T from(const extent &given) {
    return T(static_cast<const char *>(given.data), given.count);
  }
  static extent to(const T &value, arena &) {
    return {const_cast<char *>(value.data()), (long long)value.size()};
  }
};

/* Its size is the fixed length, or -1. */
template <class T, class Item, long long Length = -1, kind Kind = kind::list> struct sequence : converter {
  enum { is_in_out = true };
  typedef conversion<Item> item;
  typedef extent wire;
  typedef branch<Kind, Length, typename item::described> described;
  static typename item::wire *items(const extent &given) {
    return static_cast<typename item::wire *>(given.data);
  }
  template <class V> static extent to(V &&value, arena &memory) {
    extent made = {memory.allocate<typename item::wire>(value.size()), 0};
    for (auto &&element : value) items(made)[made.count++] = item::to(part_of<V>::get(element), memory);
    return made;
  }
};

/* Anything with insert(end, item): a list, a set or a map. */
template <class T, class Item, kind Kind = kind::list> struct container : sequence<T, Item, -1, Kind> {
  static T from(const extent &given) {
    T made;
    for (long long i = 0; i < given.count; i++)
      made.insert(made.end(), conversion<Item>::from(container::items(given)[i]));
    return made;
  }
};

template <class T, class Item> struct vector : sequence<T, Item> {
  static T from(const extent &given) {
    return fill(given, when<conversion<Item>::is_c>());
  }
  static T fill(const extent &given, when<true>) {
    return T(static_cast<const Item *>(given.data), static_cast<const Item *>(given.data) + given.count);
  }
  static T fill(const extent &given, when<false>) {
    T made;
    made.reserve(given.count);
    for (long long i = 0; i < given.count; i++)
      made.push_back(conversion<Item>::from(vector::items(given)[i]));
    return made;
  }
};

/* A pointer and a length, over the caller's own memory. */
template <class T, class Item, long long Length = -1> struct view : sequence<T, Item, Length> {
  enum { is_in_out = false };
  typedef branch<kind::view, Length, typename address<Item, false>::described> described;
  static T from(const extent &given) {
    return T(static_cast<Item *>(given.data), given.count);
  }
};

template <class T, class Item> struct optional : converter {
  enum { is_in_out = conversion<Item>::is_in_out };
  typedef conversion<Item> item;
  typedef extent wire;
  typedef branch<kind::optional, 0, typename item::described> described;
  static T from(const extent &given) {
    return given.data ? T(item::from(*static_cast<typename item::wire *>(given.data))) : T();
  }
  template <class V> static extent to(V &&value, arena &memory) {
    return {value ? memory.keep(item::to(part_of<V>::get(*value), memory)) : nullptr, 0};
  }
};

/* Its wire lists the addresses of its items' wires. */
template <class T, class... Items> struct tuple : converter {
  enum { is_in_out = true };
  typedef extent wire;
  typedef typename count_to<sizeof...(Items)>::type order;
  typedef branch<kind::tuple, 0, typename result<Items>::described...> described;
  template <int... I> static T make(void **wires, indices<I...>) {
    return T(result<Items>::from(*static_cast<typename result<Items>::wire *>(wires[I]))...);
  }
  static T from(const extent &given) {
    return make(static_cast<void **>(not_null(given.data)), order());
  }
  template <class... V> static extent join(arena &memory, V &&...values) {
    void *wires[] = {memory.keep(result<Items>::to(static_cast<V &&>(values), memory))..., nullptr};
    return {__builtin_memcpy(memory.allocate<void *>(sizeof...(V) + 1), wires, sizeof wires), sizeof...(V)};
  }
};

struct loan_holder {
  loan *held;
  explicit loan_holder(loan *given) : held(given) {
    __atomic_add_fetch(&held->holders, 1, RELAXED);
  }
  loan_holder(const loan_holder &other) : loan_holder(other.held) {}
  loan_holder &operator=(const loan_holder &) = delete;
  ~loan_holder() {
    kiln_cxx_end_loan(held);
  }
};

template <class T, class R, class... A> struct function : converter {
  struct in_lua {
    loan_holder holder;
    R operator()(A... arguments) const {
      auto entry = reinterpret_cast<void (*)(void *)>(holder.held->address);
      return call_back<R, A...>::run(entry, holder.held->has_failed, static_cast<A &&>(arguments)...);
    }
  };
  static void *operation(int which) {
    return which ? reinterpret_cast<void *>(call<R, A...>::template thunk<T>) : deletes<T>::operation(0);
  }
  enum { is_in_slot = true };
  typedef void *wire;
  typedef node<kind::function, 0, void, function,
               typename call_back<R, A...>::template described<no_operations>,
               typename call<R, A...>::template described<no_operations>>
      described;
  static T from(void *given) {
    return given ? T(in_lua{loan_holder(static_cast<loan *>(given))}) : T();
  }
  template <class V> static void *to(V &&value, arena &) {
    return value ? new T(static_cast<V &&>(value)) : nullptr;
  }
};

/* Lua's object stays alive while C++ has a share in it, and C++'s while Lua has. */
template <class T, class Item> struct shared : converter {
  struct ends_loan {
    loan *held;
    void operator()(Item *) const {
      kiln_cxx_end_loan(held);
    }
  };
  static void locate(slot *slots, void *holder) {
    slots[-1].p = (void *)static_cast<T *>(holder)->get();
  }
  static void *operation(int which) {
    return which ? reinterpret_cast<void *>(locate) : deletes<T>::operation(0);
  }
  enum { is_in_slot = true };
  typedef void *wire;
  typedef node<kind::shared, bare<Item>::is_const, plain<Item>, shared> described;
  static T from(void *given) {
    loan *held = static_cast<loan *>(given);
    if (held) __atomic_add_fetch(&held->holders, 1, RELAXED);
    return held ? T(static_cast<Item *>(held->address), ends_loan{held}) : T();
  }
  template <class V> static void *to(V &&value, arena &) {
    return value ? new T(static_cast<V &&>(value)) : nullptr;
  }
};

} // namespace
} // namespace binding
} // namespace kiln

#endif
