/* The algorithms over ranges that one thread can run: those of <algorithm> and <numeric>, and Thrust's with
 * thrust::seq. NVRTC can compile neither library. The prelude puts the names that a source uses into std:: or
 * thrust::, so that no other can clash with one of the source's own. */
#pragma once
#include <kiln_algorithm.h>

#define KILN_SEQUENTIAL __device__ constexpr

namespace kiln_sequences {
template <class T> T copy_of(T);
template <class T> T &some();
template <class Iterator> using value_of = decltype(copy_of(*some<Iterator>()));

struct is_less {
  template <class A, class B> KILN_SEQUENTIAL bool operator()(const A &a, const B &b) const {
    return a < b;
  }
};
struct is_equal {
  template <class A, class B> KILN_SEQUENTIAL bool operator()(const A &a, const B &b) const {
    return a == b;
  }
};
struct sum {
  template <class A, class B> KILN_SEQUENTIAL auto operator()(const A &a, const B &b) const {
    return a + b;
  }
};
struct product {
  template <class A, class B> KILN_SEQUENTIAL auto operator()(const A &a, const B &b) const {
    return a * b;
  }
};

/* Searching */

template <class In, class Test> KILN_SEQUENTIAL In find_if(In at, In end, Test test) {
  while (at != end && !test(*at)) ++at;
  return at;
}
template <class In, class Test> KILN_SEQUENTIAL In find_if_not(In at, In end, Test test) {
  while (at != end && test(*at)) ++at;
  return at;
}
template <class In, class T> KILN_SEQUENTIAL In find(In at, In end, const T &value) {
  while (at != end && !(*at == value)) ++at;
  return at;
}
template <class In, class Test> KILN_SEQUENTIAL bool all_of(In at, In end, Test test) {
  return kiln_sequences::find_if_not(at, end, test) == end;
}
template <class In, class Test> KILN_SEQUENTIAL bool any_of(In at, In end, Test test) {
  return kiln_sequences::find_if(at, end, test) != end;
}
template <class In, class Test> KILN_SEQUENTIAL bool none_of(In at, In end, Test test) {
  return kiln_sequences::find_if(at, end, test) == end;
}
template <class In, class T> KILN_SEQUENTIAL ptrdiff_t count(In at, In end, const T &value) {
  ptrdiff_t found = 0;
  for (; at != end; ++at) found += *at == value ? 1 : 0;
  return found;
}
template <class In, class Test> KILN_SEQUENTIAL ptrdiff_t count_if(In at, In end, Test test) {
  ptrdiff_t found = 0;
  for (; at != end; ++at) found += test(*at) ? 1 : 0;
  return found;
}
template <class In, class Other, class Same = is_equal>
KILN_SEQUENTIAL bool equal(In at, In end, Other other, Same same = {}) {
  for (; at != end; ++at, ++other) {
    if (!same(*at, *other)) return false;
  }
  return true;
}
template <class In, class Less = is_less> KILN_SEQUENTIAL In min_element(In at, In end, Less less = {}) {
  In best = at;
  for (; at != end; ++at) best = less(*at, *best) ? at : best;
  return best;
}
template <class In, class Less = is_less> KILN_SEQUENTIAL In max_element(In at, In end, Less less = {}) {
  In best = at;
  for (; at != end; ++at) best = less(*best, *at) ? at : best;
  return best;
}
template <class In, class T, class Less = is_less>
KILN_SEQUENTIAL In lower_bound(In at, In end, const T &value, Less less = {}) {
  while (at != end) {
    In middle = at + (end - at) / 2;
    if (less(*middle, value))
      at = middle + 1;
    else
      end = middle;
  }
  return at;
}
template <class In, class T, class Less = is_less>
KILN_SEQUENTIAL In upper_bound(In at, In end, const T &value, Less less = {}) {
  while (at != end) {
    In middle = at + (end - at) / 2;
    if (less(value, *middle))
      end = middle;
    else
      at = middle + 1;
  }
  return at;
}
template <class In, class T, class Less = is_less>
KILN_SEQUENTIAL bool binary_search(In at, In end, const T &value, Less less = {}) {
  at = kiln_sequences::lower_bound(at, end, value, less);
  return at != end && !less(value, *at);
}
template <class In, class Less = is_less> KILN_SEQUENTIAL bool is_sorted(In at, In end, Less less = {}) {
  for (; end - at > 1; ++at) {
    if (less(at[1], at[0])) return false;
  }
  return true;
}

/* Writing */

template <class In, class Visit> KILN_SEQUENTIAL Visit for_each(In at, In end, Visit visit) {
  for (; at != end; ++at) visit(*at);
  return visit;
}
template <class In, class Out> KILN_SEQUENTIAL Out copy(In at, In end, Out out) {
  for (; at != end; ++at, ++out) *out = *at;
  return out;
}
template <class In, class Size, class Out> KILN_SEQUENTIAL Out copy_n(In at, Size count, Out out) {
  return count > 0 ? kiln_sequences::copy(at, at + count, out) : out;
}
template <class In, class Out, class Test> KILN_SEQUENTIAL Out copy_if(In at, In end, Out out, Test test) {
  for (; at != end; ++at) {
    if (test(*at)) *out++ = *at;
  }
  return out;
}
template <class Out, class T> KILN_SEQUENTIAL void fill(Out at, Out end, const T &value) {
  for (; at != end; ++at) *at = value;
}
template <class Out, class Size, class T> KILN_SEQUENTIAL Out fill_n(Out at, Size count, const T &value) {
  for (; count > 0; --count, ++at) *at = value;
  return at;
}
template <class Out, class T> KILN_SEQUENTIAL void iota(Out at, Out end, T value) {
  for (; at != end; ++at, ++value) *at = value;
}
template <class Out, class T = value_of<Out>>
KILN_SEQUENTIAL void sequence(Out at, Out end, T first = 0, T step = 1) {
  for (ptrdiff_t i = 0; i < end - at; i++) at[i] = first + step * static_cast<T>(i);
}
template <class In, class Out, class Map> KILN_SEQUENTIAL Out transform(In at, In end, Out out, Map map) {
  for (; at != end; ++at, ++out) *out = map(*at);
  return out;
}
template <class In, class Other, class Out, class Map>
KILN_SEQUENTIAL Out transform(In at, In end, Other other, Out out, Map map) {
  for (; at != end; ++at, ++other, ++out) *out = map(*at, *other);
  return out;
}
template <class In, class Test> KILN_SEQUENTIAL In remove_if(In at, In end, Test test) {
  In out = at;
  for (; at != end; ++at) {
    if (!test(*at)) *out++ = *at;
  }
  return out;
}
template <class In, class Same = is_equal> KILN_SEQUENTIAL In unique(In at, In end, Same same = {}) {
  if (at == end) return end;
  In last = at;
  while (++at != end) {
    if (!same(*last, *at)) *++last = *at;
  }
  return ++last;
}
template <class In> KILN_SEQUENTIAL void iter_swap(In a, In b) {
  value_of<In> held = *a;
  *a = *b;
  *b = held;
}
template <class In> KILN_SEQUENTIAL void reverse(In at, In end) {
  for (; end - at > 1; ++at) kiln_sequences::iter_swap(at, --end);
}

/* Sorting. Every sort is stable, as Thrust's sequential ones are. It is a merge sort in place, which needs
 * neither memory nor recursion and takes O(n log^2 n) steps. */

template <class Keys, class Less> struct keys_alone {
  Keys keys;
  Less less;
  KILN_SEQUENTIAL void exchange(ptrdiff_t a, ptrdiff_t b) {
    kiln_sequences::iter_swap(keys + a, keys + b);
  }
};
template <class Keys, class Values, class Less> struct keys_with_values {
  Keys keys;
  Values values;
  Less less;
  KILN_SEQUENTIAL void exchange(ptrdiff_t a, ptrdiff_t b) {
    kiln_sequences::iter_swap(keys + a, keys + b);
    kiln_sequences::iter_swap(values + a, values + b);
  }
};
struct runs {
  ptrdiff_t first, middle, end;
};
template <class Items> KILN_SEQUENTIAL void turn_round(Items &items, ptrdiff_t at, ptrdiff_t end) {
  for (; end - at > 1; at++) items.exchange(at, --end);
}
/* Cuts the longer run in half, and rotates the two inner pieces past each other. That leaves two smaller
 * merges, of which the shorter is done first, so fewer wait than a length has bits. */
template <class Items> KILN_SEQUENTIAL void merge_runs(Items &items, runs now) {
  runs waiting[48] = {};
  auto keys = items.keys;
  for (int count = 0;;) {
    while (now.first == now.middle || now.middle == now.end ||
           !items.less(keys[now.middle], keys[now.middle - 1])) {
      if (count == 0) return;
      now = waiting[--count];
    }
    ptrdiff_t left = (now.first + now.middle) / 2, right = (now.middle + now.end) / 2;
    if (now.middle - now.first >= now.end - now.middle)
      right = kiln_sequences::lower_bound(keys + now.middle, keys + now.end, keys[left], items.less) - keys;
    else
      left = kiln_sequences::upper_bound(keys + now.first, keys + now.middle, keys[right], items.less) - keys;
    turn_round(items, left, now.middle);
    turn_round(items, now.middle, right);
    turn_round(items, left, right);
    ptrdiff_t joint = left + (right - now.middle);
    runs before = {now.first, left, joint}, after = {joint, right, now.end};
    bool is_before_shorter = joint - now.first < now.end - joint;
    waiting[count++] = is_before_shorter ? after : before;
    now = is_before_shorter ? before : after;
  }
}
template <class Items> KILN_SEQUENTIAL void sort_items(Items items, ptrdiff_t count) {
  const ptrdiff_t short_run = 16;
  for (ptrdiff_t next = 1; next < count; next++) {
    for (ptrdiff_t at = next; at % short_run && items.less(items.keys[at], items.keys[at - 1]); at--)
      items.exchange(at, at - 1);
  }
  for (ptrdiff_t run = short_run; run < count; run *= 2) {
    for (ptrdiff_t at = 0; at + run < count; at += 2 * run)
      merge_runs(items, {at, at + run, at + 2 * run < count ? at + 2 * run : count});
  }
}
template <class In, class Less = is_less> KILN_SEQUENTIAL void sort(In at, In end, Less less = {}) {
  sort_items(keys_alone<In, Less>{at, less}, end - at);
}
template <class In, class Less = is_less> KILN_SEQUENTIAL void stable_sort(In at, In end, Less less = {}) {
  kiln_sequences::sort(at, end, less);
}
template <class In, class Values, class Less = is_less>
KILN_SEQUENTIAL void sort_by_key(In at, In end, Values values, Less less = {}) {
  sort_items(keys_with_values<In, Values, Less>{at, values, less}, end - at);
}
template <class In, class Values, class Less = is_less>
KILN_SEQUENTIAL void stable_sort_by_key(In at, In end, Values values, Less less = {}) {
  kiln_sequences::sort_by_key(at, end, values, less);
}

/* Arithmetic */

template <class In, class T, class Join = sum>
KILN_SEQUENTIAL T accumulate(In at, In end, T total, Join join = {}) {
  for (; at != end; ++at) total = join(total, *at);
  return total;
}
template <class In, class T = value_of<In>, class Join = sum>
KILN_SEQUENTIAL T reduce(In at, In end, T total = T(), Join join = {}) {
  return kiln_sequences::accumulate(at, end, total, join);
}
template <class In, class Other, class T, class Join = sum, class Map = product>
KILN_SEQUENTIAL T inner_product(In at, In end, Other other, T total, Join join = {}, Map map = {}) {
  for (; at != end; ++at, ++other) total = join(total, map(*at, *other));
  return total;
}
template <class In, class Out, class Join = sum>
KILN_SEQUENTIAL Out inclusive_scan(In at, In end, Out out, Join join = {}) {
  if (at == end) return out;
  value_of<In> total = *at;
  for (*out = total; ++at != end;) *++out = total = join(total, *at);
  return ++out;
}
template <class In, class Out, class Join = sum>
KILN_SEQUENTIAL Out partial_sum(In at, In end, Out out, Join join = {}) {
  return kiln_sequences::inclusive_scan(at, end, out, join);
}
template <class In, class Out, class T = value_of<In>, class Join = sum>
KILN_SEQUENTIAL Out exclusive_scan(In at, In end, Out out, T total = T(), Join join = {}) {
  for (; at != end; ++at, ++out) {
    T before = total;
    total = join(total, *at);
    *out = before;
  }
  return out;
}
template <class A, class B> KILN_SEQUENTIAL auto gcd(A a, B b) {
  decltype(copy_of(true ? a : b)) larger = a < 0 ? -a : a, smaller = b < 0 ? -b : b;
  while (smaller != 0) std::swap(larger %= smaller, smaller);
  return larger;
}
template <class A, class B> KILN_SEQUENTIAL auto lcm(A a, B b) {
  using Common = decltype(gcd(a, b));
  return a == 0 || b == 0 ? Common(0) : Common(Common(a < 0 ? -a : a) / gcd(a, b) * Common(b < 0 ? -b : b));
}
template <class In> KILN_SEQUENTIAL ptrdiff_t distance(In at, In end) {
  return end - at;
}
template <class T> KILN_SEQUENTIAL T *raw_pointer_cast(T *pointer) {
  return pointer;
}

/* What Thrust has in another form. Each of its algorithms takes a policy first, and in device code every
 * policy means this thread alone. */
namespace of_thrust {
template <class In, class Visit> KILN_SEQUENTIAL In for_each(In at, In end, Visit visit) {
  kiln_sequences::for_each(at, end, visit);
  return end;
}
template <class In, class Map, class T, class Join>
KILN_SEQUENTIAL T transform_reduce(In at, In end, Map map, T total, Join join) {
  for (; at != end; ++at) total = join(total, map(*at));
  return total;
}
} // namespace of_thrust
} // namespace kiln_sequences

struct kiln_thrust_policy {};
