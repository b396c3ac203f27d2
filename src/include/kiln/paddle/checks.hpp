/* Paddle's checks, and its PD_DISPATCH macros, each of which runs a lambda in which `data_t` is the element
 * type of a dtype. A failure throws kiln::Error, with the place in the source. */
#ifndef KILN_PADDLE_CHECKS_HPP
#define KILN_PADDLE_CHECKS_HPP

#include <string_view>

#include <kiln/message.hpp>
#include <kiln/paddle/elements.hpp>

namespace kiln::pd {

[[noreturn]] __attribute__((noinline, cold)) inline void
throw_at(const char *file, int line, const std::string &text, const char *otherwise) {
  const char *slash = strrchr(file, '/');
  fail("%s (%s:%d)", text.empty() ? otherwise : text.c_str(), slash ? slash + 1 : file, line);
}

/* Paddle's formats take a value of any type for any conversion. */
__attribute__((noinline)) inline std::string fill_format(std::string_view format, List<std::string> values) {
  std::string text;
  size_t used = 0;
  for (size_t at = 0; at < format.size(); at++) {
    size_t end = format[at] == '%' ? format.find_first_not_of("-+ #.0123456789lhzjtL", at + 1) : format.npos;
    if (end == format.npos || (format[end] != '%' && used == values.size())) {
      text += format[at];
      continue;
    }
    text += format[end] == '%' ? "%" : values[used++];
    at = end;
  }
  return text;
}

template <class... Values> std::string format(std::string_view text = {}, const Values &...values) {
  return fill_format(text, std::initializer_list<std::string>{message(values)...});
}

/* One side of a comparison. Two numbers get one type, so that comparing a size with 0 brings no warning. */
template <class T, class Other> decltype(auto) as_common(const T &value, const Other &) {
  if constexpr (std::is_arithmetic_v<T> && std::is_arithmetic_v<Other>)
    return static_cast<std::common_type_t<T, Other>>(value);
  else
    return value;
}

} // namespace kiln::pd

namespace phi::errors {
#define KILN_INTERNAL_ERROR(Kind)                                                                            \
  template <class... Parts> std::string Kind(const Parts &...parts) {                                        \
    return "(" #Kind ") " + kiln::pd::format(parts...);                                                      \
  }
KILN_INTERNAL_ERROR(InvalidArgument)
KILN_INTERNAL_ERROR(InvalidType)
KILN_INTERNAL_ERROR(NotFound)
KILN_INTERNAL_ERROR(OutOfRange)
KILN_INTERNAL_ERROR(AlreadyExists)
KILN_INTERNAL_ERROR(ResourceExhausted)
KILN_INTERNAL_ERROR(PreconditionNotMet)
KILN_INTERNAL_ERROR(PermissionDenied)
KILN_INTERNAL_ERROR(ExecutionTimeout)
KILN_INTERNAL_ERROR(Unimplemented)
KILN_INTERNAL_ERROR(Unavailable)
KILN_INTERNAL_ERROR(Fatal)
KILN_INTERNAL_ERROR(External)
#undef KILN_INTERNAL_ERROR
} // namespace phi::errors

namespace common {
namespace errors = phi::errors;
}
namespace paddle {
using PD_Exception = kiln::Error;
namespace platform {
namespace errors = phi::errors;
}
} // namespace paddle

/* clang-format off */
#define KILN_INTERNAL_REQUIRE(condition, text, otherwise)                                                    \
  do {                                                                                                       \
    if (__builtin_expect(!(condition), 0)) ::kiln::pd::throw_at(__FILE__, __LINE__, text, otherwise);        \
  } while (0)

#define PD_THROW(...) ::kiln::pd::throw_at(__FILE__, __LINE__, ::kiln::message(__VA_ARGS__), "an error")
#define PD_CHECK(condition, ...) \
  KILN_INTERNAL_REQUIRE(condition, ::kiln::message(__VA_ARGS__), "expected " #condition " to be true")

#define PADDLE_THROW(...) PD_THROW(::kiln::pd::format(__VA_ARGS__))
#define PADDLE_ENFORCE(condition, ...) \
  KILN_INTERNAL_REQUIRE(condition, ::kiln::pd::format(__VA_ARGS__), "expected " #condition " to be true")
#define PADDLE_ENFORCE_NOT_NULL(pointer, ...) PADDLE_ENFORCE((pointer) != nullptr, __VA_ARGS__)

/* Each side is evaluated once. */
#define KILN_INTERNAL_ENFORCE(a, sign, b, ...)                                                               \
  do {                                                                                                       \
    const auto kiln_left = (a);                                                                              \
    const auto kiln_right = (b);                                                                             \
    KILN_INTERNAL_REQUIRE(::kiln::pd::as_common(kiln_left, kiln_right) sign                                  \
                          ::kiln::pd::as_common(kiln_right, kiln_left),                                      \
                          ::kiln::pd::format(__VA_ARGS__) + "; expected " #a " " #sign " " #b, "");          \
  } while (0)
#define PADDLE_ENFORCE_EQ(a, b, ...) KILN_INTERNAL_ENFORCE(a, ==, b, __VA_ARGS__)
#define PADDLE_ENFORCE_NE(a, b, ...) KILN_INTERNAL_ENFORCE(a, !=, b, __VA_ARGS__)
#define PADDLE_ENFORCE_LT(a, b, ...) KILN_INTERNAL_ENFORCE(a, <, b, __VA_ARGS__)
#define PADDLE_ENFORCE_LE(a, b, ...) KILN_INTERNAL_ENFORCE(a, <=, b, __VA_ARGS__)
#define PADDLE_ENFORCE_GT(a, b, ...) KILN_INTERNAL_ENFORCE(a, >, b, __VA_ARGS__)
#define PADDLE_ENFORCE_GE(a, b, ...) KILN_INTERNAL_ENFORCE(a, >=, b, __VA_ARGS__)

#define PADDLE_ENFORCE_GPU_SUCCESS(call)                                                                     \
  do {                                                                                                       \
    cudaError_t kiln_status = (call);                                                                        \
    PD_CHECK(kiln_status == cudaSuccess, "CUDA error: ", cudaGetErrorString(kiln_status));                   \
  } while (0)
#define PADDLE_ENFORCE_CUDA_SUCCESS PADDLE_ENFORCE_GPU_SUCCESS

#define PD_PRIVATE_CASE_TYPE_USING_HINT(NAME, TYPE, Element, ALIAS, ...)                                     \
  case TYPE: {                                                                                               \
    using ALIAS [[maybe_unused]] = Element;                                                                  \
    __VA_ARGS__();                                                                                           \
    break;                                                                                                   \
  }
#define PD_PRIVATE_CASE_TYPE(NAME, TYPE, Element, ...) \
  PD_PRIVATE_CASE_TYPE_USING_HINT(NAME, TYPE, Element, data_t, __VA_ARGS__)

#define KILN_INTERNAL_PD_SWITCH(TYPE, NAME, ...)                                                             \
  [&] {                                                                                                      \
    const ::phi::DataType kiln_type = (TYPE);                                                                \
    switch (kiln_type) {                                                                                     \
      __VA_ARGS__                                                                                            \
    default: PD_THROW(NAME, " is not implemented for ", kiln_type);                                          \
    }                                                                                                        \
  }()
#define KILN_INTERNAL_PD_CASE(TYPE, ...) \
  PD_PRIVATE_CASE_TYPE(, TYPE, ::phi::DataTypeToCppType<TYPE>::type, __VA_ARGS__)
#define KILN_INTERNAL_PD_PAIR(A, B, ...) \
  KILN_INTERNAL_PD_CASE(::phi::DataType::A, __VA_ARGS__) KILN_INTERNAL_PD_CASE(::phi::DataType::B, __VA_ARGS__)

#define KILN_INTERNAL_PD_NONE(...)
#define KILN_INTERNAL_PD_HALF(...) KILN_INTERNAL_PD_CASE(::phi::DataType::FLOAT16, __VA_ARGS__)
#define KILN_INTERNAL_PD_FLOATS(...) KILN_INTERNAL_PD_PAIR(FLOAT32, FLOAT64, __VA_ARGS__)
#define KILN_INTERNAL_PD_COMPLEX(...) KILN_INTERNAL_PD_PAIR(COMPLEX64, COMPLEX128, __VA_ARGS__)
#define KILN_INTERNAL_PD_INTEGERS(...) \
  KILN_INTERNAL_PD_PAIR(INT32, INT64, __VA_ARGS__) KILN_INTERNAL_PD_PAIR(INT8, UINT8, __VA_ARGS__) \
  KILN_INTERNAL_PD_CASE(::phi::DataType::INT16, __VA_ARGS__)

/* Over up to three of those sets. */
#define KILN_INTERNAL_PD_SETS(A, B, C, TYPE, NAME, ...)                                                      \
  KILN_INTERNAL_PD_SWITCH(TYPE, NAME, KILN_INTERNAL_PD_##A(__VA_ARGS__) KILN_INTERNAL_PD_##B(__VA_ARGS__)    \
                                      KILN_INTERNAL_PD_##C(__VA_ARGS__))

#define PD_DISPATCH_FLOATING_TYPES(...) KILN_INTERNAL_PD_SETS(FLOATS, NONE, NONE, __VA_ARGS__)
#define PD_DISPATCH_FLOATING_AND_HALF_TYPES(...) KILN_INTERNAL_PD_SETS(FLOATS, HALF, NONE, __VA_ARGS__)
#define PD_DISPATCH_INTEGRAL_TYPES(...) KILN_INTERNAL_PD_SETS(INTEGERS, NONE, NONE, __VA_ARGS__)
#define PD_DISPATCH_COMPLEX_TYPES(...) KILN_INTERNAL_PD_SETS(COMPLEX, NONE, NONE, __VA_ARGS__)
#define PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES(...) KILN_INTERNAL_PD_SETS(FLOATS, INTEGERS, NONE, __VA_ARGS__)
#define PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES(...) KILN_INTERNAL_PD_SETS(FLOATS, COMPLEX, NONE, __VA_ARGS__)
#define PD_DISPATCH_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES(...) \
  KILN_INTERNAL_PD_SETS(FLOATS, INTEGERS, COMPLEX, __VA_ARGS__)

#define PD_VISIT_FLOATING_TYPES PD_DISPATCH_FLOATING_TYPES
#define PD_VISIT_FLOATING_AND_HALF_TYPES PD_DISPATCH_FLOATING_AND_HALF_TYPES
#define PD_VISIT_INTEGRAL_TYPES PD_DISPATCH_INTEGRAL_TYPES
#define PD_VISIT_COMPLEX_TYPES PD_DISPATCH_COMPLEX_TYPES
#define PD_VISIT_FLOATING_AND_INTEGRAL_TYPES PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES
#define PD_VISIT_FLOATING_AND_COMPLEX_TYPES PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES
#define PD_VISIT_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES PD_DISPATCH_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES
/* clang-format on */

#endif
