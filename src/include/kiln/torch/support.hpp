/* The small tools of PyTorch's c10: errors and checks, ArrayRef, optional, and ranges. */
#ifndef KILN_TORCH_SUPPORT_HPP
#define KILN_TORCH_SUPPORT_HPP

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <vector>

/* The other standard headers that the sources need: see lua/kiln/source/frameworks.lua. */
#if __has_include(<kiln/internal/implied.hpp>)
#include <kiln/internal/implied.hpp>
#endif

#include <kiln/framework_helpers.h>
#include <kiln/message.hpp>
#include <kiln/torch/elements.hpp>
#include <kiln/torch/version.h>

#define TORCH_API
#define C10_API
#define C10_EXPORT
#define C10_LOG_API_USAGE_ONCE(event) ((void)0)
#define C10_NOINLINE __attribute__((noinline))
#define C10_STRINGIZE(text) KILN_INTERNAL_STRINGIZE(text)
#define C10_CONCATENATE(a, b) KILN_INTERNAL_CONCATENATE(a, b)
#define C10_ANONYMOUS_VARIABLE(stem) C10_CONCATENATE(stem, __COUNTER__)
#define KILN_INTERNAL_STRINGIZE(text) #text
#define KILN_INTERNAL_CONCATENATE(a, b) a##b

namespace c10 {

using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
using std::string_view;
using Error = kiln::Error;

template <class... Parts> std::string str(const Parts &...parts) {
  return kiln::message(parts...);
}

template <class T> class ArrayRef : public kiln::List<T> {
  using Base = kiln::List<T>;

public:
  using value_type = T;
  using iterator = const T *;
  using const_iterator = const T *;

  ArrayRef() = default;
  ArrayRef(Base items) : Base(items) {}
  ArrayRef(const T &one) : Base(&one, 1) {}
  /* Templates, so that the zeros of `{ 0, 0 }` are never taken for pointers. */
  template <class U, class = decltype(static_cast<const T *>((U *)nullptr))>
  ArrayRef(U *items, size_t count) : Base(items, count) {}
  template <class U, class = decltype(static_cast<const T *>((U *)nullptr))>
  ArrayRef(U *first, U *end) : Base(first, end - first) {}
  ArrayRef(const std::initializer_list<T> &items) : Base(items) {}
  template <size_t count> ArrayRef(const T (&items)[count]) : Base(items, count) {}
  template <class Items, class = decltype(static_cast<const T *>(((const Items *)nullptr)->data()),
                                          ((const Items *)nullptr)->begin())>
  ArrayRef(const Items &items) : Base(items.data(), items.size()) {}

  bool empty() const {
    return this->size() == 0;
  }
  const T &at(size_t index) const {
    if (index >= this->size()) kiln::fail("index %zu is out of range for %zu items", index, this->size());
    return (*this)[index];
  }
  const T &front() const {
    return at(0);
  }
  const T &back() const {
    return at(this->size() - 1);
  }
  const T *cbegin() const {
    return this->begin();
  }
  const T *cend() const {
    return this->end();
  }
  ArrayRef slice(size_t first, size_t count) const {
    if (first > this->size() || count > this->size() - first) kiln::fail("a slice of a list is out of range");
    return Base(this->data() + first, count);
  }
  ArrayRef slice(size_t first) const {
    return slice(first, this->size() - first);
  }
  bool equals(ArrayRef other) const {
    return Base::operator==(other);
  }
  std::vector<T> vec() const {
    return std::vector<T>(this->begin(), this->end());
  }
  bool operator==(ArrayRef other) const {
    return equals(other);
  }
  bool operator!=(ArrayRef other) const {
    return !equals(other);
  }
};

template <class T> bool operator==(const std::vector<T> &a, ArrayRef<T> b) {
  return b.equals(a);
}
template <class T> bool operator!=(const std::vector<T> &a, ArrayRef<T> b) {
  return !b.equals(a);
}

using IntArrayRef = ArrayRef<int64_t>;
using SymInt = int64_t; /* no size is symbolic here */
using SymIntArrayRef = IntArrayRef;
template <class T, unsigned = 0> using SmallVector = std::vector<T>;
using DimVector = std::vector<int64_t>;

template <class Integers> int64_t multiply_integers(const Integers &integers) {
  int64_t product = 1;
  for (int64_t factor : integers) product *= factor;
  return product;
}

inline int64_t maybe_wrap_dim(int64_t axis, int64_t count) {
  return kiln::Tensor::place_of(axis, count ? (int)count : 1);
}

/* Its own iterator. */
template <class I> struct integer_range {
  I now, stop;
  integer_range begin() const {
    return *this;
  }
  integer_range end() const {
    return *this;
  }
  I operator*() const {
    return now;
  }
  void operator++() {
    ++now;
  }
  bool operator!=(const integer_range &) const {
    return now < stop;
  }
};
template <class I> integer_range<I> irange(I stop) {
  return {I(), stop};
}
template <class J, class I> integer_range<I> irange(J start, I stop) {
  return {static_cast<I>(start), stop};
}

} // namespace c10

namespace kiln::aten {

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void throw_parts(const char *otherwise, const Parts &...parts) {
  if constexpr (sizeof...(Parts) == 0)
    throw Error(otherwise);
  else
    throw Error(internal::join(parts...).c_str());
}

/* `otherwise` is the message if there are no parts. */
template <class... Parts> [[noreturn]] void throw_error(const char *otherwise, const Parts &...parts) {
  throw_parts(otherwise, internal::plain(parts)...);
}

} // namespace kiln::aten

/* Some code follows these with no semicolon, which PyTorch's allow. */
#define KILN_INTERNAL_CHECK(condition, text, ...)                                                            \
  if (C10_UNLIKELY(!(condition))) {                                                                          \
    ::kiln::aten::throw_error(text " at " __FILE__ ":" C10_STRINGIZE(__LINE__), ##__VA_ARGS__);              \
  }
#define TORCH_CHECK(condition, ...)                                                                          \
  KILN_INTERNAL_CHECK(condition, "expected " #condition " to be true", ##__VA_ARGS__)
#define TORCH_CHECK_INDEX TORCH_CHECK
#define TORCH_CHECK_VALUE TORCH_CHECK
#define TORCH_CHECK_TYPE TORCH_CHECK
#define TORCH_CHECK_NOT_IMPLEMENTED TORCH_CHECK
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY TORCH_CHECK
#define AT_CHECK TORCH_CHECK
#define KILN_INTERNAL_STATEMENT(...)                                                                         \
  do {                                                                                                       \
    __VA_ARGS__                                                                                              \
  } while (0)
#define AT_ASSERT(...) KILN_INTERNAL_STATEMENT(TORCH_CHECK(__VA_ARGS__))
#define AT_ASSERTM AT_ASSERT
#define AT_ERROR(...) ::kiln::aten::throw_error("an error", ##__VA_ARGS__)
#define AT_INDEX_ERROR AT_ERROR
#define C10_THROW_ERROR(kind, text) AT_ERROR(text)

#define KILN_INTERNAL_COMPARE(a, sign, b)                                                                    \
  KILN_INTERNAL_STATEMENT(TORCH_CHECK((a)sign(b), "expected " #a " " #sign " " #b ", got ", a, " and ", b))
#define TORCH_CHECK_EQ(a, b) KILN_INTERNAL_COMPARE(a, ==, b)
#define TORCH_CHECK_NE(a, b) KILN_INTERNAL_COMPARE(a, !=, b)
#define TORCH_CHECK_LT(a, b) KILN_INTERNAL_COMPARE(a, <, b)
#define TORCH_CHECK_LE(a, b) KILN_INTERNAL_COMPARE(a, <=, b)
#define TORCH_CHECK_GT(a, b) KILN_INTERNAL_COMPARE(a, >, b)
#define TORCH_CHECK_GE(a, b) KILN_INTERNAL_COMPARE(a, >=, b)

#define TORCH_WARN(...) ((void)fprintf(stderr, "Warning: %s\n", ::c10::str(__VA_ARGS__).c_str()))
#define TORCH_WARN_ONCE(...)                                                                                 \
  KILN_INTERNAL_STATEMENT(static bool kiln_warned = (TORCH_WARN(__VA_ARGS__), true); (void)kiln_warned;)
#define AT_WARN TORCH_WARN

#include <kiln/scalar_limits.hpp>

#endif
