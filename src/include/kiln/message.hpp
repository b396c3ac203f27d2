/* kiln::message("got ", n, " boxes"): its arguments, as a stream would print them one after another. */
#ifndef KILN_MESSAGE_HPP
#define KILN_MESSAGE_HPP

#include <sstream>
#include <string>

#include <kiln/tensor.hpp>

namespace kiln {

/* As "[2, 3]". */
template <class T> std::ostream &operator<<(std::ostream &out, List<T> items) {
  out << '[';
  for (size_t i = 0; i < items.size(); i++) out << (i ? ", " : "") << items[i];
  return out << ']';
}

inline std::ostream &operator<<(std::ostream &out, Dtype dtype) {
  return out << name_of(dtype);
}

inline std::ostream &operator<<(std::ostream &out, Device device) {
  if (device.is_cpu()) return out << "cpu";
  return device.index < 0 ? out << "cuda" : out << "cuda:" << device.index;
}

template <bool is_bfloat> std::ostream &operator<<(std::ostream &out, Narrow<is_bfloat> value) {
  return out << (float)value;
}

template <class T> std::ostream &operator<<(std::ostream &out, const Complex<T> &value) {
  return out << '(' << value.re << ',' << value.im << ')';
}

namespace internal {
/* Literals of every length become one type, so that most messages share a few instances. */
template <class T> const T &plain(const T &value) {
  return value;
}
inline const char *plain(const char *text) {
  return text;
}

template <class... Parts> __attribute__((noinline)) std::string join(const Parts &...parts) {
  std::ostringstream out;
  (void)(out << ... << parts);
  return out.str();
}
} // namespace internal

template <class... Parts> std::string message(const Parts &...parts) {
  return internal::join(internal::plain(parts)...);
}

} // namespace kiln

#endif
