/* Conversions of the standard library's types, for bind.hpp. It is private to Kiln.
 *
 * To a unit that is already preprocessed, Kiln appends only the sections for the templates that it uses. Each
 * starts with a comment that is the template's name. */
#ifndef KILN_INTERNAL_STANDARD_HPP
#define KILN_INTERNAL_STANDARD_HPP

#include <kiln/internal/bind.hpp>

#include <string>
#include <tuple>
#include <utility>
#include <vector>
#ifndef KILN_INTERNAL_FEW_CONVERSIONS /* a framework's headers define it, for sources that name none of      \
                                         these */
#include <array>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>
#endif
#if __cplusplus >= 201703L
#include <optional>
#include <string_view>
#endif
#if __cplusplus >= 202002L
#include <span>
#endif

namespace kiln {
namespace binding {
namespace {

/* std::basic_string */
template <class Traits, class A>
struct convert<std::basic_string<char, Traits, A>> : string<std::basic_string<char, Traits, A>> {};

/* std::vector */
template <class T, class A> struct convert<std::vector<T, A>> : vector<std::vector<T, A>, T> {};

#ifndef KILN_INTERNAL_FEW_CONVERSIONS
/* std::deque */
template <class T, class A> struct convert<std::deque<T, A>> : container<std::deque<T, A>, T> {};

/* std::list */
template <class T, class A> struct convert<std::list<T, A>> : container<std::list<T, A>, T> {};

/* std::set */
template <class T, class... X> struct convert<std::set<T, X...>> : container<std::set<T, X...>, T> {};

/* std::unordered_set */
template <class T, class... X>
struct convert<std::unordered_set<T, X...>> : container<std::unordered_set<T, X...>, T> {};

/* std::array */
template <class T, std::size_t N> struct convert<std::array<T, N>> : sequence<std::array<T, N>, T, N> {
  static std::array<T, N> from(const extent &given) {
    std::array<T, N> made{};
    for (long long i = 0; i < given.count; i++) made[i] = conversion<T>::from(convert::items(given)[i]);
    return made;
  }
};
#endif

/* std::pair */
template <class A, class B> struct convert<std::pair<A, B>> : tuple<std::pair<A, B>, A, B> {
  template <class V> static extent to(V &&value, arena &memory) {
    return convert::join(memory, static_cast<V &&>(value).first, static_cast<V &&>(value).second);
  }
};

/* std::tuple */
template <class... T> struct convert<std::tuple<T...>> : tuple<std::tuple<T...>, T...> {
  template <class V, int... I> static extent split(V &&value, arena &memory, indices<I...>) {
    return convert::join(memory, std::get<I>(static_cast<V &&>(value))...);
  }
  template <class V> static extent to(V &&value, arena &memory) {
    return split(static_cast<V &&>(value), memory, typename convert::order());
  }
};

#ifndef KILN_INTERNAL_FEW_CONVERSIONS
/* std::map */
template <class K, class V, class... X>
struct convert<std::map<K, V, X...>> : container<std::map<K, V, X...>, std::pair<const K, V>, kind::map> {};

/* std::unordered_map */
template <class K, class V, class... X>
struct convert<std::unordered_map<K, V, X...>>
    : container<std::unordered_map<K, V, X...>, std::pair<const K, V>, kind::map> {};

/* std::function */
template <class R, class... A>
struct convert<std::function<R(A...)>> : function<std::function<R(A...)>, R, A...> {};

/* std::shared_ptr */
template <class T> struct convert<std::shared_ptr<T>> : shared<std::shared_ptr<T>, T> {};

/* std::unique_ptr */
template <class T> struct convert<std::unique_ptr<T>> : convert<owned<T>> {
  static std::unique_ptr<T> from(void *given) {
    return std::unique_ptr<T>(static_cast<T *>(given));
  }
  static void *to(std::unique_ptr<T> &&value, arena &) {
    return (void *)value.release();
  }
};
template <class T> struct borrows_unique {
  typedef typename address<T, false>::described described;
  enum { is_c = false };
  std::unique_ptr<T> value;
  borrows_unique(slot &place) : value(static_cast<T *>(place.p)) {}
  borrows_unique(borrows_unique &&) = default;
  ~borrows_unique() {
    value.release();
  }
  const std::unique_ptr<T> &get() {
    return value;
  }
  void finish(int) {}
};
template <class T> struct find_argument<const std::unique_ptr<T> &> { typedef borrows_unique<T> type; };
template <class T> struct find_argument<std::unique_ptr<T> &> {
  struct type : by_reference<std::unique_ptr<T>> { /* Lua could not tell whether its object is still there */
    typedef leaf<kind::unsupported, std::unique_ptr<T> &> described;
    type(slot &place) : by_reference<std::unique_ptr<T>>(place) {}
  };
};
template <class T> struct find_argument<std::unique_ptr<T> *> {
  typedef pointer_to<argument<std::unique_ptr<T> &>> type;
};
template <class T> struct find_argument<const std::unique_ptr<T> *> {
  typedef pointer_to<borrows_unique<T>> type;
};
template <class T> struct lends_unique : address<T, false> {
  static T *to(const std::unique_ptr<T> &value, arena &) {
    return value.get();
  }
};
template <class T> struct find_result<std::unique_ptr<T> &> { typedef lends_unique<T> type; };
template <class T> struct find_result<const std::unique_ptr<T> &> { typedef lends_unique<T> type; };
#endif

#if __cplusplus >= 201703L
/* std::basic_string_view */
template <class Traits>
struct convert<std::basic_string_view<char, Traits>> : string<std::basic_string_view<char, Traits>> {};

/* std::optional */
template <class T> struct convert<std::optional<T>> : optional<std::optional<T>, T> {};
#endif

#if __cplusplus >= 202002L
/* std::span */
template <class T, std::size_t N> struct convert<std::span<T, N>> : view<std::span<T, N>, T, (long long)N> {};
#endif

} // namespace
} // namespace binding
} // namespace kiln

#endif
