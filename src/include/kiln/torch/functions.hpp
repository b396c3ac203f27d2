/* ATen's free functions: the factories, the operators, and a function for each method of at::Tensor. */
#ifndef KILN_TORCH_FUNCTIONS_HPP
#define KILN_TORCH_FUNCTIONS_HPP

#include <kiln/torch/indexing.hpp>

namespace kiln::aten {

/* A value with no dtype of its own gives bool, int64 or float32. */
inline at::TensorOptions for_value(const at::Scalar &value, at::TensorOptions options) {
  return at::TensorOptions(value.isFloatingPoint() ? at::kFloat : value.type()).merge_in(options);
}

inline at::TensorOptions with_format(at::TensorOptions options, std::optional<at::MemoryFormat> format) {
  return format ? options.memory_format(*format) : options;
}

/* A tensor of one dimension with no elements is passed over, whatever the others' shape. */
KILN_INTERNAL_APART at::Tensor join(at::TensorList tensors, int64_t axis, bool adds_axis) {
  if (tensors.empty()) fail("cat: expected one or more tensors");
  auto part = [&](const at::Tensor &t) { return adds_axis ? t.unsqueeze(axis) : t; };
  auto counts = [&](const at::Tensor &t) { return adds_axis || t.dim() != 1 || t.numel(); };
  at::ScalarType type = tensors[0].scalar_type();
  at::MemoryFormat format = tensors[0].suggest_memory_format();
  at::Tensor first;
  int64_t length = 0;
  for (const at::Tensor &t : tensors) {
    type = at::promoteTypes(type, t.scalar_type());
    if (t.device() != tensors[0].device()) fail("cat: the tensors are on different devices");
    if (adds_axis || t.suggest_memory_format() != format) format = at::MemoryFormat::Contiguous;
    if (counts(t) && !first.defined()) first = part(t);
    if (counts(t)) length += part(t).size(axis);
  }
  if (!first.defined()) return tensors[0].to(type, false, true);
  Extents shape(first.sizes());
  shape.items[at::maybe_wrap_dim(axis, first.dim())] = length;
  at::Tensor result = first.new_empty(shape.list(), at::dtype(type).memory_format(format));
  length = 0;
  for (const at::Tensor &t : tensors) {
    if (!counts(t)) continue;
    at::Tensor source = part(t), place = result.narrow(axis, length, source.size(axis));
    if (!place.is_same_size(source))
      fail("cat: the tensors' shapes differ in another axis than %d", (int)axis);
    place.copy_(source);
    length += source.size(axis);
  }
  return result;
}

} // namespace kiln::aten

namespace at {

/* Factories. */

#define KILN_INTERNAL_FACTORY(name, filling)                                                                 \
  inline Tensor name(IntArrayRef sizes, TensorOptions options = {}, optional<MemoryFormat> format = {}) {    \
    return kiln::aten::make(sizes, kiln::aten::with_format(options, format)) filling;                        \
  }                                                                                                          \
  inline Tensor name##_like(const Tensor &like, TensorOptions changes = {},                                  \
                            optional<MemoryFormat> format = {}) {                                            \
    return kiln::aten::make_like(like, kiln::aten::with_format(changes, format)) filling;                    \
  }
KILN_INTERNAL_FACTORY(empty, )
KILN_INTERNAL_FACTORY(zeros, .zero_())
KILN_INTERNAL_FACTORY(ones, .fill_(1))
KILN_INTERNAL_FACTORY(rand, .uniform_())
KILN_INTERNAL_FACTORY(randn, .normal_())
#undef KILN_INTERNAL_FACTORY

inline Tensor full(IntArrayRef sizes, Scalar value, TensorOptions options = {}) {
  return empty(sizes, kiln::aten::for_value(value, options)).fill_(value);
}
inline Tensor full_like(const Tensor &like, Scalar value, TensorOptions changes = {}) {
  return empty_like(like, changes).fill_(value);
}
inline Tensor scalar_tensor(Scalar value, TensorOptions options = {}) {
  return empty({}, options).fill_(value);
}

KILN_INTERNAL_APART Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {}) {
  int64_t reach = 1;
  for (size_t axis = 0; axis < sizes.size(); axis++) reach += (sizes[axis] - 1) * strides.at(axis);
  return empty(multiply_integers(sizes) ? reach : 0, options).as_strided(sizes, strides);
}

KILN_INTERNAL_APART Tensor arange(Scalar start, Scalar stop, Scalar step, TensorOptions options = {}) {
  bool is_whole = !start.isFloatingPoint() && !stop.isFloatingPoint() && !step.isFloatingPoint();
  double count = ::ceil((stop.toDouble() - start.toDouble()) / step.toDouble());
  if (!(count >= 0 && count < 1e18)) kiln::fail("arange: the step does not lead from the start to the end");
  Tensor steps = kiln::apply("kiln.arange",
                             {(int64_t)count, is_whole ? kiln::Dtype::Int64 : kiln::Dtype::Float64, "cpu"});
  return steps.mul(step).add(start).to(TensorOptions(is_whole ? kLong : kFloat).merge_in(options));
}
inline Tensor arange(Scalar start, Scalar stop, TensorOptions options = {}) {
  return arange(start, stop, 1, options);
}
inline Tensor arange(Scalar stop, TensorOptions options = {}) {
  return arange(0, stop, 1, options);
}

KILN_INTERNAL_APART Tensor linspace(Scalar start, Scalar stop, int64_t count, TensorOptions options = {}) {
  Tensor fractions = arange(count, kDouble).div(count > 1 ? count - 1 : 1);
  return fractions.mul(stop.toDouble() - start.toDouble())
      .add(start)
      .to(TensorOptions(kFloat).merge_in(options));
}

KILN_INTERNAL_APART Tensor eye(int64_t rows, int64_t columns, TensorOptions options = {}) {
  Tensor made = zeros({rows, columns}, options);
  return made.as_strided(std::min(rows, columns), columns + 1).fill_(1), made;
}
inline Tensor eye(int64_t size, TensorOptions options = {}) {
  return eye(size, size, options);
}

KILN_INTERNAL_APART Tensor randint(int64_t low, int64_t high, IntArrayRef sizes, TensorOptions options = {}) {
  Tensor drawn = kiln::apply("kiln.randint", {low, high, kiln::Shape(sizes), "int64", "cpu"});
  return drawn.to(options);
}
inline Tensor randint(int64_t high, IntArrayRef sizes, TensorOptions options = {}) {
  return randint(0, high, sizes, options);
}
inline Tensor randperm(int64_t count, TensorOptions options = {}) {
  return rand(count, kDouble).argsort().to(options);
}

/* Without replacement the items race, each for an exponential time whose rate is its weight. With it, each
 * draw is a search among the running sums. */
KILN_INTERNAL_APART Tensor multinomial(const Tensor &weights, int64_t count, bool replacement = false) {
  TORCH_CHECK(weights.dim() == 1 || weights.dim() == 2, "multinomial: expected weights of 1 or 2 dimensions");
  TORCH_CHECK(weights.is_floating_point(), "multinomial: expected floats, got ", weights.scalar_type());
  TORCH_CHECK(count > 0 && (replacement || count <= weights.size(-1)), "multinomial: cannot draw ", count,
              " of ", weights.size(-1), " items");
  Tensor rates = weights.to(kCPU, kDouble), totals = rates.sum(-1, true);
  TORCH_CHECK(rates.ge(0).all().item<bool>() && totals.gt(0).mul(totals.lt(HUGE_VAL)).all().item<bool>(),
              "multinomial: the weights must be finite and not negative, and their sum positive");
  if (!replacement) {
    Tensor speeds = rates.div(rand(rates.sizes(), kDouble).log().neg());
    return speeds.argsort(-1, true).slice(-1, 0, count).contiguous().to(weights.device());
  }
  int64_t items = rates.size(-1);
  Tensor ends = rates.cumsum(-1).reshape({-1, items}).contiguous();
  Tensor fractions = rand({ends.size(0), count}, kDouble), drawn = empty(fractions.sizes(), kLong);
  const double *all_ends = ends.data_ptr<double>(), *fraction = fractions.data_ptr<double>();
  int64_t *out = drawn.data_ptr<int64_t>();
  for (int64_t draw = 0; draw < drawn.numel(); draw++) {
    const double *row = all_ends + draw / count * items, place = fraction[draw] * row[items - 1];
    int64_t low = 0, high = items - 1;
    while (low < high) {
      int64_t middle = (low + high) / 2;
      if (row[middle] > place)
        high = middle;
      else
        low = middle + 1;
    }
    out[draw] = low;
  }
  return (weights.dim() == 1 ? drawn[0] : drawn).to(weights.device());
}

/* The memory must outlive the tensor, unless a deleter is given charge of it. */
inline Tensor from_blob(void *data, IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {}) {
  kiln::Dtype dtype = kiln::aten::dtype_of(options.dtype().toScalarType());
  return kiln::Tensor::borrow(data, sizes, dtype, options.device().kiln_device(), strides);
}
inline Tensor from_blob(void *data, IntArrayRef sizes, TensorOptions options = {}) {
  return from_blob(data, sizes, IntArrayRef(), options);
}
template <class Deleter, class = decltype(std::declval<Deleter &>()((void *)nullptr))>
Tensor from_blob(void *data, IntArrayRef sizes, IntArrayRef strides, Deleter deleter,
                 TensorOptions options = {}) {
  struct Owner {
    Deleter deleter;
    void *data;
  };
  auto release = [](void *given) {
    Owner *owner = static_cast<Owner *>(given);
    owner->deleter(owner->data);
    delete owner;
  };
  kiln::Dtype dtype = kiln::aten::dtype_of(options.dtype().toScalarType());
  kiln::Device device = options.device().kiln_device();
  return kiln::Tensor::own(data, sizes, dtype, device, strides, release, new Owner{deleter, data});
}
template <class Deleter, class = decltype(std::declval<Deleter &>()((void *)nullptr))>
Tensor from_blob(void *data, IntArrayRef sizes, Deleter deleter, TensorOptions options = {}) {
  return from_blob(data, sizes, IntArrayRef(), deleter, options);
}

/* Joining, and functions that are not methods. */

inline Tensor cat(TensorList tensors, int64_t axis = 0) {
  return kiln::aten::join(tensors, axis, false);
}
inline Tensor stack(TensorList tensors, int64_t axis = 0) {
  return kiln::aten::join(tensors, axis, true);
}
inline Tensor where(const Tensor &condition, const TensorOrScalar &a, const TensorOrScalar &b) {
  return Tensor::choose(condition, a, b);
}
inline Tensor pow(const Scalar &base, const Tensor &exponent) {
  return Tensor::combine("__pow", base, exponent);
}
inline Tensor elu(const Tensor &x, Scalar alpha = 1) {
  return where(x.gt(0), x, x.to(kDouble).exp().sub(1).mul(alpha).to(x.dtype()));
}
inline Tensor leaky_relu(const Tensor &x, Scalar slope = 0.01) {
  return where(x.gt(0), x, x.mul(slope));
}
inline Tensor &elu_(const Tensor &x, Scalar alpha = 1) {
  return x.store(elu(x, alpha));
}
inline Tensor &leaky_relu_(const Tensor &x, Scalar slope = 0.01) {
  return x.store(leaky_relu(x, slope));
}
inline Tensor silu(const Tensor &x) {
  return x.mul(x.widened().sigmoid()).to(x.dtype());
}
inline Tensor gelu(const Tensor &x) {
  return x.mul(x.widened().mul(sqrt(0.5)).erf().add(1).mul(0.5)).to(x.dtype());
}
inline Tensor linear(const Tensor &x, const Tensor &weight, const optional<Tensor> &bias = {}) {
  return bias && bias->defined() ? x.matmul(weight.t()).add(*bias) : x.matmul(weight.t());
}
inline bool allclose(const Tensor &a, const Tensor &b, double rtol = 1e-5, double atol = 1e-8) {
  Tensor gap = a.sub(b).abs();
  return gap.le(b.abs().mul(rtol).add(atol))
      .logical_and(gap.isfinite())
      .logical_or(a.eq(b))
      .all()
      .item()
      .toBool();
}
inline ScalarType result_type(const TensorOrScalar &a, const TensorOrScalar &b) {
  return kiln::aten::result_type(a, b);
}

/* at::sum(x, 0) is x.sum(0), and at::sum_out(y, x, 0) puts that in y. Braces need an overload of their own.
 */
#define KILN_INTERNAL_FUNCTION(name)                                                                         \
  template <class T, class... Rest, typename kiln::internal::when<std::is_same_v<T, Tensor>>::type = 0>      \
  auto name(const T &self, const Rest &...rest)->decltype(self.name(rest...)) {                              \
    return self.name(rest...);                                                                               \
  }
#define KILN_INTERNAL_WITH_OUT(name)                                                                         \
  KILN_INTERNAL_FUNCTION(name)                                                                               \
  template <class T, class... Rest> Tensor &name##_out(const T &out, const T &self, const Rest &...rest) {   \
    T result = self.name(rest...);                                                                           \
    return out.resize_as_(result).store(result);                                                             \
  }
#define KILN_INTERNAL_WITH_LIST(name)                                                                        \
  KILN_INTERNAL_WITH_OUT(name)                                                                               \
  template <class T, class... Rest>                                                                          \
  auto name(const T &self, std::initializer_list<int64_t> list, const Rest &...rest)                         \
      ->decltype(self.name(IntArrayRef(list), rest...)) {                                                    \
    return self.name(IntArrayRef(list), rest...);                                                            \
  }
#define KILN_INTERNAL_COMPARISON(name, sign) KILN_INTERNAL_WITH_OUT(name)
/* clang-format off */
#define KILN_INTERNAL_PLAIN_METHODS(EACH)                                                                    \
  EACH(neg) EACH(square) EACH(reciprocal) EACH(relu) EACH(trunc) EACH(logical_not)                           \
  EACH(floor_divide) EACH(remainder) EACH(fmod)                                                              \
  EACH(add) EACH(sub) EACH(mul) EACH(div) EACH(true_divide) EACH(pow) EACH(minimum) EACH(maximum)            \
  EACH(clamp) EACH(clamp_min) EACH(clamp_max) EACH(logical_and) EACH(logical_or) EACH(logical_xor)           \
  EACH(addcmul) EACH(addcdiv) EACH(lerp) EACH(cumsum) EACH(matmul) EACH(mm) EACH(mv) EACH(dot) EACH(bmm)     \
  EACH(addmm) EACH(addmv) EACH(baddbmm) EACH(index_select) EACH(gather) EACH(masked_select) EACH(nonzero)
#define KILN_INTERNAL_OTHER_METHODS(EACH)                                                                    \
  EACH(numel) EACH(size) EACH(stride) EACH(is_floating_point) EACH(is_complex) EACH(isnan) EACH(isinf)       \
  EACH(isfinite) EACH(detach) EACH(clone) EACH(flatten) EACH(select) EACH(slice) EACH(narrow) EACH(t)        \
  EACH(transpose) EACH(squeeze) EACH(unsqueeze) EACH(split) EACH(chunk) EACH(unbind) EACH(masked_fill)       \
  EACH(max) EACH(min) EACH(argmax) EACH(argmin) EACH(argsort) EACH(sort) EACH(topk) EACH(softmax)            \
  EACH(log_softmax) EACH(norm) EACH(equal) EACH(scatter) EACH(scatter_add) EACH(index_add) EACH(zero_)       \
  EACH(cumprod) EACH(prod) EACH(fill_) EACH(relu_) EACH(sigmoid_) EACH(tanh_) EACH(clamp_)
#define KILN_INTERNAL_LIST_METHODS(EACH)                                                                     \
  EACH(sum) EACH(mean) EACH(var) EACH(amax) EACH(amin) EACH(any) EACH(all) EACH(reshape) EACH(permute) EACH(flip)
KILN_INTERNAL_FLOAT_FUNCTIONS(KILN_INTERNAL_WITH_OUT)
KILN_INTERNAL_HOST_FUNCTIONS(KILN_INTERNAL_WITH_OUT)
KILN_INTERNAL_PLAIN_FUNCTIONS(KILN_INTERNAL_WITH_OUT)
KILN_INTERNAL_COMPARISONS(KILN_INTERNAL_COMPARISON)
KILN_INTERNAL_PLAIN_METHODS(KILN_INTERNAL_WITH_OUT)
KILN_INTERNAL_OTHER_METHODS(KILN_INTERNAL_FUNCTION)
KILN_INTERNAL_LIST_METHODS(KILN_INTERNAL_WITH_LIST)
/* clang-format on */
#undef KILN_INTERNAL_COMPARISON

/* Operators. */

#define KILN_INTERNAL_OPERATOR(sign, name, result)                                                           \
  inline Tensor operator sign(const Tensor &a, const TensorOrScalar &b) {                                    \
    return Tensor::combine(name, a, b, Tensor::result);                                                      \
  }                                                                                                          \
  inline Tensor operator sign(const Scalar &a, const Tensor &b) {                                            \
    return Tensor::combine(name, a, b, Tensor::result);                                                      \
  }
#define KILN_INTERNAL_COMPARISON(name, sign) KILN_INTERNAL_OPERATOR(sign, #name, TRUTH)
KILN_INTERNAL_OPERATOR(+, "__add", COMMON)
KILN_INTERNAL_OPERATOR(-, "__sub", COMMON)
KILN_INTERNAL_OPERATOR(*, "__mul", COMMON)
KILN_INTERNAL_OPERATOR(/, "__div", INEXACT)
KILN_INTERNAL_COMPARISONS(KILN_INTERNAL_COMPARISON)
#undef KILN_INTERNAL_COMPARISON
#undef KILN_INTERNAL_OPERATOR

inline Tensor operator%(const Tensor &a, const TensorOrScalar &b) {
  return a.remainder(b);
}

/* Masks stay on their device. */
#define KILN_INTERNAL_BITWISE(sign, logical)                                                                 \
  inline Tensor operator sign(const Tensor &a, const TensorOrScalar &b) {                                    \
    if (kiln::aten::result_type(a, b) == kBool) return a.logical(b.tensor ? b : a.new_full({}, b.number));   \
    return a.on_host(#sign, b, nullptr, [](int64_t x, int64_t y) { return x sign y; });                      \
  }
KILN_INTERNAL_BITWISE(&, logical_and)
KILN_INTERNAL_BITWISE(|, logical_or)
KILN_INTERNAL_BITWISE(^, logical_xor)
#undef KILN_INTERNAL_BITWISE
inline Tensor operator~(const Tensor &a) {
  return a.dtype() == kBool ? a.logical_not() : a ^ -1;
}

/* As nested lists. */
template <class Stream, typename kiln::internal::when<std::is_base_of_v<std::ostream, Stream>>::type = 0>
Stream &operator<<(Stream &out, const Tensor &t) {
  if (!t.defined()) return out << "[undefined]", out;
  if (t.dim() == 0) return out << t.item(), out;
  Tensor near = t.cpu();
  out << '[';
  for (int64_t i = 0; i < t.size(0); i++) out << (i ? ", " : ""), out << near[i];
  return out << ']', out;
}

} // namespace at

namespace torch {

/* Unlike the other factories, this one is not in `at`, where it chooses other dtypes. */
template <class T> Tensor tensor(ArrayRef<T> values, TensorOptions options = {}) {
  Tensor lent =
      kiln::Tensor::borrow(const_cast<T *>(values.data()), {(int64_t)values.size()}, kiln::DtypeOf<T>::value);
  return lent.to(kiln::aten::for_value(T(), options), false, true);
}
template <class T> Tensor tensor(std::initializer_list<T> values, TensorOptions options = {}) {
  return tensor(ArrayRef<T>(values), options);
}
template <class T> Tensor tensor(const std::vector<T> &values, TensorOptions options = {}) {
  return tensor(ArrayRef<T>(values), options);
}
inline Tensor tensor(Scalar value, TensorOptions options = {}) {
  return full({}, value, options);
}

} // namespace torch

#endif
