/* What the conversions of strings, containers, std::function and smart pointers are made of. */
#ifndef KILN_INTERNAL_BIND_CONTAINERS_HPP
#define KILN_INTERNAL_BIND_CONTAINERS_HPP

#pragma GCC system_header

#include <kiln/internal/bind/calls.hpp>

namespace kiln {
namespace binding {
namespace {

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
