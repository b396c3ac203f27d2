/* The parts of <algorithm> that most kernels use, without the cost of compiling CCCL. */
#pragma once
namespace std {
template <class T> __device__ constexpr const T &min(const T &a, const T &b) {
  return b < a ? b : a;
}
template <class T> __device__ constexpr const T &max(const T &a, const T &b) {
  return a < b ? b : a;
}
template <class T, class Less> __device__ constexpr const T &min(const T &a, const T &b, Less less) {
  return less(b, a) ? b : a;
}
template <class T, class Less> __device__ constexpr const T &max(const T &a, const T &b, Less less) {
  return less(a, b) ? b : a;
}
template <class T> __device__ constexpr const T &clamp(const T &value, const T &low, const T &high) {
  return value < low ? low : high < value ? high : value;
}
template <class T, class Less>
__device__ constexpr const T &clamp(const T &value, const T &low, const T &high, Less less) {
  return less(value, low) ? low : less(high, value) ? high : value;
}

#if __cplusplus < 201402L /* where a constexpr function can have no loop */
#define KILN_INTERNAL_CONSTEXPR
#else
#define KILN_INTERNAL_CONSTEXPR constexpr
#endif

template <class T> __device__ KILN_INTERNAL_CONSTEXPR void swap(T &a, T &b) {
  T held = static_cast<T &&>(a);
  a = static_cast<T &&>(b);
  b = static_cast<T &&>(held);
}
template <class T, size_t count> __device__ KILN_INTERNAL_CONSTEXPR void swap(T (&a)[count], T (&b)[count]) {
  for (size_t i = 0; i < count; i++) swap(a[i], b[i]);
}
template <class T> __device__ KILN_INTERNAL_CONSTEXPR T min(initializer_list<T> values) {
  const T *best = values.begin();
  for (const T &value : values) best = &std::min(*best, value);
  return *best;
}
template <class T> __device__ KILN_INTERNAL_CONSTEXPR T max(initializer_list<T> values) {
  const T *best = values.begin();
  for (const T &value : values) best = &std::max(*best, value);
  return *best;
}
template <class T, class Less>
__device__ KILN_INTERNAL_CONSTEXPR T min(initializer_list<T> values, Less less) {
  const T *best = values.begin();
  for (const T &value : values) best = &std::min(*best, value, less);
  return *best;
}
template <class T, class Less>
__device__ KILN_INTERNAL_CONSTEXPR T max(initializer_list<T> values, Less less) {
  const T *best = values.begin();
  for (const T &value : values) best = &std::max(*best, value, less);
  return *best;
}
} // namespace std
