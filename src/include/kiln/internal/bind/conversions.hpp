/* How a value of each type is described to Kiln, and turned into its wire and back. */
#ifndef KILN_INTERNAL_BIND_CONVERSIONS_HPP
#define KILN_INTERNAL_BIND_CONVERSIONS_HPP

#pragma GCC system_header

#include <kiln/internal/bind/wires.hpp>

namespace kiln {
namespace binding {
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

} // namespace
} // namespace binding
} // namespace kiln

#endif
