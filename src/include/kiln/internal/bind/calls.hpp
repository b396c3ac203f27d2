/* Calls in both directions: the thunk by which Lua calls any callable, and the stub by which C++ calls Lua. */
#ifndef KILN_INTERNAL_BIND_CALLS_HPP
#define KILN_INTERNAL_BIND_CALLS_HPP

#pragma GCC system_header

#include <kiln/internal/bind/conversions.hpp>

namespace kiln {
namespace binding {
namespace {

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

} // namespace
} // namespace binding
} // namespace kiln

#endif
