/* Paddle's functions on tensors, and its operators, through Kiln's own arithmetic. Each is in `paddle` and in
 * `paddle::experimental`. As in Paddle, a number takes the dtype of the tensor beside it. */
#ifndef KILN_PADDLE_FUNCTIONS_HPP
#define KILN_PADDLE_FUNCTIONS_HPP

#include <tuple>

#include <kiln/paddle/tensor.hpp>

namespace kiln::pd {

using paddle::DataType, paddle::IntArray, paddle::Place, paddle::Scalar;

KILN_INTERNAL_APART paddle::Tensor run(const char *name, const paddle::Tensor &x, Operand first = {},
                                       Operand second = {}) {
  Operand operands[] = {x.kiln_tensor(), first, second};
  size_t count = second.kind != KILN_OPERAND_NIL ? 3 : first.kind != KILN_OPERAND_NIL ? 2 : 1;
  return apply(name, List<Operand>(operands, count));
}

KILN_INTERNAL_APART paddle::Tensor run_with(const char *name, const paddle::Tensor &x, Operand axis,
                                            const char *option, bool value) {
  return run(name, x, axis, Operand::table({Operand::field(option, value)}));
}

/* With no copy if it has that dtype already. */
KILN_INTERNAL_APART paddle::Tensor as(const paddle::Tensor &x, DataType type) {
  return x.dtype() == type ? x : x.cast(type);
}

inline int rank_of(const paddle::Tensor &x) {
  return x.kiln_tensor().ndim();
}
inline bool is_whole(const paddle::Tensor &x) {
  return is_integer(x.kiln_tensor().dtype());
}

/* Paddle's reshapes are views too. */
KILN_INTERNAL_APART paddle::Tensor view(const paddle::Tensor &x, const IntArray &shape) {
  return x.kiln_tensor().reshape(shape.GetData());
}

/* Which of `count` axes a list names. */
KILN_INTERNAL_APART unsigned axis_bits(const IntArray &axes, int count) {
  unsigned bits = 0;
  for (int64_t axis : axes.GetData()) bits |= 1u << Tensor::place_of(axis, count ? count : 1);
  return bits;
}

/* No axes mean all. */
KILN_INTERNAL_APART paddle::Tensor reduce(const char *name, const paddle::Tensor &x, const IntArray &axes,
                                          bool keepdim) {
  unsigned bits = axis_bits(axes, rank_of(x));
  if (!bits || !rank_of(x)) return run_with(name, x, {}, "keepdim", keepdim);
  bool is_narrow = x.dtype() == DataType::FLOAT16 || x.dtype() == DataType::BFLOAT16;
  paddle::Tensor result = is_narrow && axes.size() > 1 ? x.cast(DataType::FLOAT32) : x; /* to round once */
  for (int axis = rank_of(x) - 1; axis >= 0; axis--) {
    if (bits >> axis & 1) result = run_with(name, result, axis, "keepdim", keepdim);
  }
  return result.dtype() == DataType::FLOAT32 ? as(result, x.dtype()) : result;
}

KILN_INTERNAL_APART paddle::Tensor join(const char *name, const std::vector<paddle::Tensor> &parts,
                                        int64_t axis) {
  std::vector<Tensor> tensors;
  for (const paddle::Tensor &part : parts) tensors.push_back(part.kiln_tensor());
  return apply(name, {List<Tensor>(tensors), axis});
}

/* Kiln has no operations on bits and no division of integers, so a loop on the CPU does those. */
KILN_INTERNAL_APART paddle::Tensor on_integers(const char *name, const paddle::Tensor &x,
                                               const paddle::Tensor &y, int64_t (*step)(int64_t, int64_t)) {
  if (x.dtype() != y.dtype() || !(is_whole(x) || x.dtype() == DataType::BOOL))
    fail("%s: expected integers of one dtype, got %s and %s", name, name_of(x.dtype()), name_of(y.dtype()));
  Tensor like = apply("eq", {x.kiln_tensor(), y.kiln_tensor()}); /* for the broadcast shape */
  Tensor left = Tensor::empty(like.shape(), Dtype::Int64).copy(x.kiln_tensor());
  Tensor right = Tensor::empty_like(left).copy(y.kiln_tensor());
  int64_t *a = left.data<int64_t>(), *b = right.data<int64_t>();
  for (int64_t i = 0; i < left.numel(); i++) a[i] = step(a[i], b[i]);
  return left.to(x.kiln_tensor().dtype(), like.device());
}

} // namespace kiln::pd

namespace paddle::experimental {

/* Factories. */

KILN_INTERNAL_APART Tensor empty(const IntArray &shape, DataType type = DataType::FLOAT32,
                                 const Place &place = CPUPlace()) {
  return kiln::Tensor::empty(shape.GetData(), kiln::pd::dtype_of(type), place.kiln_device());
}
KILN_INTERNAL_APART Tensor empty_like(const Tensor &x, DataType type = DataType::UNDEFINED,
                                      const Place &place = {}) {
  return empty(x.dims(), type == DataType::UNDEFINED ? x.dtype() : type,
               place == Place() ? x.place() : place);
}
KILN_INTERNAL_APART Tensor fill_(const Tensor &x, const Scalar &value) {
  return x.kiln_tensor().fill(value.kiln_operand(x.kiln_tensor().dtype())), x;
}
inline Tensor full(const IntArray &shape, const Scalar &value, DataType type = DataType::FLOAT32,
                   const Place &place = CPUPlace()) {
  return fill_(empty(shape, type, place), value);
}
inline Tensor full_like(const Tensor &x, const Scalar &value, DataType type = DataType::UNDEFINED,
                        const Place &place = {}) {
  return fill_(empty_like(x, type, place), value);
}
inline Tensor fill(const Tensor &x, const Scalar &value) {
  return full_like(x, value);
}

#define KILN_INTERNAL_FACTORY(name, value)                                                                   \
  inline Tensor name(const IntArray &shape, DataType type = DataType::FLOAT32,                               \
                     const Place &place = CPUPlace()) {                                                      \
    return full(shape, value, type, place);                                                                  \
  }                                                                                                          \
  inline Tensor name##_like(const Tensor &x, DataType type = DataType::UNDEFINED, const Place &place = {}) { \
    return full_like(x, value, type, place);                                                                 \
  }
KILN_INTERNAL_FACTORY(zeros, 0)
KILN_INTERNAL_FACTORY(ones, 1)
#undef KILN_INTERNAL_FACTORY

inline Tensor cast(const Tensor &x, DataType type) {
  return x.cast(type);
}
inline Tensor assign(const Tensor &x) {
  return x.copy_to(x.place());
}
inline Tensor copy_to(const Tensor &x, const Place &place, bool blocking) {
  return x.copy_to(place, blocking);
}

/* Element by element. */

KILN_INTERNAL_APART Tensor kiln_number(const Scalar &value, const Tensor &like) {
  return full({}, value, like.dtype(), like.place());
}

/* clang-format off */
#define KILN_INTERNAL_UNARY(name) inline Tensor name(const Tensor &x) { return kiln::pd::run(#name, x); }
KILN_INTERNAL_UNARY(abs) KILN_INTERNAL_UNARY(sign) KILN_INTERNAL_UNARY(floor) KILN_INTERNAL_UNARY(ceil)
KILN_INTERNAL_UNARY(exp) KILN_INTERNAL_UNARY(log) KILN_INTERNAL_UNARY(sqrt) KILN_INTERNAL_UNARY(rsqrt)
KILN_INTERNAL_UNARY(sin) KILN_INTERNAL_UNARY(cos) KILN_INTERNAL_UNARY(tanh) KILN_INTERNAL_UNARY(sigmoid)
KILN_INTERNAL_UNARY(erf)
#undef KILN_INTERNAL_UNARY

#define KILN_INTERNAL_BINARY(name, kilns) \
  inline Tensor name(const Tensor &x, const Tensor &y) { return kiln::pd::run(kilns, x, y.kiln_tensor()); }
KILN_INTERNAL_BINARY(add, "__add") KILN_INTERNAL_BINARY(subtract, "__sub") KILN_INTERNAL_BINARY(multiply, "__mul")
KILN_INTERNAL_BINARY(maximum, "kiln.maximum") KILN_INTERNAL_BINARY(minimum, "kiln.minimum")
KILN_INTERNAL_BINARY(equal, "eq") KILN_INTERNAL_BINARY(not_equal, "ne") KILN_INTERNAL_BINARY(elementwise_pow, "pow")
KILN_INTERNAL_BINARY(less_than, "lt") KILN_INTERNAL_BINARY(less_equal, "le")
KILN_INTERNAL_BINARY(greater_than, "gt") KILN_INTERNAL_BINARY(greater_equal, "ge")
KILN_INTERNAL_BINARY(masked_select, "masked_select")
#undef KILN_INTERNAL_BINARY

#define KILN_INTERNAL_LOGIC(name, sign, of_truths)                                                           \
  inline Tensor logical_##name(const Tensor &x, const Tensor &y) {                                           \
    return of_truths(kiln::pd::as(x, DataType::BOOL), kiln::pd::as(y, DataType::BOOL));                      \
  }                                                                                                          \
  inline Tensor bitwise_##name(const Tensor &x, const Tensor &y) {                                           \
    if (x.dtype() == DataType::BOOL && y.dtype() == DataType::BOOL) return of_truths(x, y);                  \
    return kiln::pd::on_integers("bitwise_" #name, x, y, [](int64_t a, int64_t b) { return a sign b; });     \
  }
KILN_INTERNAL_LOGIC(and, &, multiply) KILN_INTERNAL_LOGIC(or, |, add) KILN_INTERNAL_LOGIC(xor, ^, not_equal)
#undef KILN_INTERNAL_LOGIC
    /* clang-format on */

    inline Tensor logical_not(const Tensor &x) {
  return equal(x, kiln_number(0, x));
}
inline Tensor bitwise_not(const Tensor &x) {
  return bitwise_xor(x, kiln_number(x.dtype() == DataType::UINT8 ? 255 : -1, x));
}

/* The quotient of integers is cut toward zero. */
KILN_INTERNAL_APART Tensor divide(const Tensor &x, const Tensor &y) {
  if (!kiln::pd::is_whole(x) || !kiln::pd::is_whole(y)) return kiln::pd::run("__div", x, y.kiln_tensor());
  if (x.dtype() == DataType::UINT64) kiln::fail("divide does not take uint64");
  return kiln::pd::on_integers("divide", x, y, [](int64_t a, int64_t b) {
    if (b == 0) kiln::fail("divide: an integer is divided by zero");
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
  });
}

inline Tensor pow(const Tensor &x, const Scalar &exponent) {
  return elementwise_pow(x, kiln_number(exponent, x));
}
inline Tensor square(const Tensor &x) {
  return multiply(x, x);
}
inline Tensor reciprocal(const Tensor &x) {
  return kiln::apply("__div", {1, x.kiln_tensor()});
}
inline Tensor relu(const Tensor &x) {
  return maximum(x, kiln_number(0, x));
}
inline Tensor silu(const Tensor &x) {
  return multiply(x, sigmoid(x));
}
inline Tensor isnan(const Tensor &x) {
  return not_equal(x, x);
}
inline Tensor clip(const Tensor &x, const Scalar &low, const Scalar &high) {
  return minimum(maximum(x, kiln_number(low, x)), kiln_number(high, x));
}
inline Tensor scale(const Tensor &x, const Scalar &factor = 1, const Scalar &bias = 0,
                    bool is_bias_last = true) {
  Tensor times = kiln_number(factor, x), plus = kiln_number(bias, x);
  return is_bias_last ? add(multiply(x, times), plus) : multiply(add(x, plus), times);
}
inline Tensor where(const Tensor &condition, const Tensor &x, const Tensor &y) {
  return kiln::pd::run("kiln.where", condition, x.kiln_tensor(), y.kiln_tensor());
}

/* Shapes. */

/* An extent of 0 is that of the same axis of x. */
KILN_INTERNAL_APART Tensor reshape(const Tensor &x, IntArray shape) {
  for (int axis = 0; axis < shape.size(); axis++) {
    if (shape[axis] == 0 && axis < kiln::pd::rank_of(x) && x.numel()) shape[axis] = x.dims()[axis];
  }
  return kiln::pd::view(x, shape);
}

KILN_INTERNAL_APART Tensor flatten(const Tensor &x, int first = 1, int last = 1) {
  std::vector<int64_t> shape = x.shape();
  if (shape.empty()) return kiln::pd::view(x, {1});
  first = kiln::Tensor::place_of(first, shape.size()), last = kiln::Tensor::place_of(last, shape.size());
  if (first > last) kiln::fail("flatten: the first axis comes after the last");
  for (int axis = first + 1; axis <= last; axis++) shape[first] *= shape[axis];
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return kiln::pd::view(x, shape);
}

KILN_INTERNAL_APART Tensor squeeze(const Tensor &x, const IntArray &axes = {}) {
  unsigned bits = axes.size() ? kiln::pd::axis_bits(axes, kiln::pd::rank_of(x)) : ~0u;
  kiln::Tensor result = x.kiln_tensor();
  for (int axis = result.ndim() - 1; axis >= 0; axis--) {
    if (bits >> axis & 1 && result.size(axis) == 1) result = result.select(axis, 0);
  }
  return result;
}

KILN_INTERNAL_APART Tensor unsqueeze(const Tensor &x, const IntArray &axes) {
  kiln::Tensor result = x.kiln_tensor();
  for (int64_t axis : axes.GetData()) result = result.unsqueeze(axis);
  return result;
}

inline Tensor transpose(const Tensor &x, const IntArray &axes) {
  return x.kiln_tensor().permute(axes.GetData());
}
inline Tensor expand(const Tensor &x, const IntArray &shape) {
  return x.kiln_tensor().expand(shape.GetData());
}
inline Tensor concat(const std::vector<Tensor> &parts, const Scalar &axis = 0) {
  return kiln::pd::join("kiln.cat", parts, axis.to<int64_t>());
}
inline Tensor stack(const std::vector<Tensor> &parts, int axis = 0) {
  return kiln::pd::join("kiln.stack", parts, axis);
}

/* A length of -1 takes what the others leave. */
KILN_INTERNAL_APART std::vector<Tensor> split(const Tensor &x, const IntArray &lengths, const Scalar &along) {
  int64_t axis = along.to<int64_t>(), size = x.kiln_tensor().size(axis), rest = size, start = 0;
  for (int64_t length : lengths.GetData()) rest -= length == -1 ? 0 : length;
  std::vector<Tensor> parts;
  for (int64_t length : lengths.GetData()) {
    int64_t stop = start + (length == -1 ? rest : length);
    parts.push_back(x.kiln_tensor().slice(axis, start, stop).clone());
    start = stop;
  }
  if (start != size) kiln::fail("split: the lengths do not add up to the size of the axis");
  return parts;
}
inline std::vector<Tensor> split_with_num(const Tensor &x, int count, const Scalar &axis) {
  if (count < 1) kiln::fail("split: the count must be positive");
  return split(x, std::vector<int64_t>(count, x.kiln_tensor().size(axis.to<int64_t>()) / count), axis);
}

/* Bounds count from the end if they are negative, and are cut to the axis. */
KILN_INTERNAL_APART Tensor slice(const Tensor &x, const IntArray &axes, const IntArray &starts,
                                 const IntArray &stops, const IntArray & /* for static graphs */ = {},
                                 const IntArray &dropped = {}) {
  kiln::Tensor result = x.kiln_tensor();
  for (int i = 0; i < axes.size(); i++) {
    auto bound = [size = result.size(axes[i])](int64_t index) {
      return index < 0 ? std::max<int64_t>(index + size, 0) : std::min(index, size);
    };
    result = result.slice(axes[i], bound(starts[i]), std::max(bound(starts[i]), bound(stops[i])));
  }
  return dropped.size() ? squeeze(result.clone(), dropped) : Tensor(result.clone());
}

inline Tensor index_select(const Tensor &x, const Tensor &indices, int axis = 0) {
  return kiln::pd::run("index_select", x, axis, indices.kiln_tensor());
}

/* The indices are one number, a list, or a column. */
KILN_INTERNAL_APART Tensor gather(const Tensor &x, const Tensor &indices, const Scalar &axis = 0) {
  int rank = kiln::pd::rank_of(indices);
  if (rank > 2 || (rank == 2 && indices.dims()[1] != 1)) kiln::fail("gather: the indices must be a list");
  Tensor result = index_select(x, kiln::pd::view(indices, {indices.numel()}), axis.to<int>());
  return rank ? result : squeeze(result, {axis.to<int>()});
}

/* Along axes. */

/* Booleans and int32 are summed as int64, and any other dtype stays. */
KILN_INTERNAL_APART Tensor sum(const Tensor &x, const IntArray &axes = {},
                               DataType type = DataType::UNDEFINED, bool keepdim = false) {
  bool widens = x.dtype() == DataType::BOOL || x.dtype() == DataType::INT32;
  if (type == DataType::UNDEFINED) type = widens ? DataType::INT64 : x.dtype();
  return kiln::pd::as(kiln::pd::reduce("sum", kiln::pd::as(x, type), axes, keepdim), type);
}

#define KILN_INTERNAL_REDUCTION(name, type)                                                                  \
  inline Tensor name(const Tensor &x, const IntArray &axes = {}, bool keepdim = false) {                     \
    return kiln::pd::as(kiln::pd::reduce(#name, kiln::pd::as(x, type), axes, keepdim), type);                \
  }
KILN_INTERNAL_REDUCTION(mean, x.dtype())
KILN_INTERNAL_REDUCTION(max, x.dtype())
KILN_INTERNAL_REDUCTION(min, x.dtype())
KILN_INTERNAL_REDUCTION(all, DataType::BOOL)
KILN_INTERNAL_REDUCTION(any, DataType::BOOL)
#undef KILN_INTERNAL_REDUCTION

/* Older releases give the dtype as a number, which is 2 for int32. */
#define KILN_INTERNAL_POSITION(name)                                                                         \
  inline Tensor name(const Tensor &x, const Scalar &axis, bool keepdim = false, bool flattens = false,       \
                     DataType type = DataType::INT64) {                                                      \
    kiln::Operand along = flattens ? kiln::Operand() : kiln::Operand(axis.to<int>());                        \
    return kiln::pd::as(kiln::pd::run_with(#name, x, along, "keepdim", keepdim), type);                      \
  }                                                                                                          \
  inline Tensor name(const Tensor &x, const Scalar &axis, bool keepdim, bool flattens, int type) {           \
    return name(x, axis, keepdim, flattens, type == 2 ? DataType::INT32 : DataType::INT64);                  \
  }
KILN_INTERNAL_POSITION(argmax)
KILN_INTERNAL_POSITION(argmin)
#undef KILN_INTERNAL_POSITION

KILN_INTERNAL_APART Tensor flip(const Tensor &x, const IntArray &axes) {
  Tensor result = assign(x);
  for (int64_t axis : axes.GetData()) {
    int64_t size = x.kiln_tensor().size(axis);
    kiln::Tensor steps = kiln::apply("kiln.arange", {size, kiln::Dtype::Int64, x.kiln_tensor().device()});
    result = index_select(result, size - 1 - steps, axis);
  }
  return result;
}

KILN_INTERNAL_APART Tensor cumsum(const Tensor &x, const Scalar &along = -1, bool flattens = false,
                                  bool is_exclusive = false, bool is_reversed = false) {
  Tensor terms = flattens ? kiln::pd::view(x, {x.numel()}) : x;
  int axis = flattens ? 0 : along.to<int>();
  if (is_reversed) return flip(cumsum(flip(terms, {axis}), axis, false, is_exclusive), {axis});
  Tensor totals = kiln::pd::as(kiln::pd::run("cumsum", terms, axis), x.dtype());
  if (!is_exclusive || !x.numel()) return totals;
  int64_t size = totals.kiln_tensor().size(axis);
  Tensor shifted = zeros_like(totals);
  shifted.kiln_tensor().slice(axis, 1, size).copy(totals.kiln_tensor().slice(axis, 0, size - 1));
  return shifted;
}

/* The values in order, and their positions. It is always stable. */
KILN_INTERNAL_APART std::tuple<Tensor, Tensor> argsort(const Tensor &x, int axis = -1,
                                                       bool descending = false, bool /* stable */ = false) {
  using kiln::Operand;
  kiln::Tensor positions;
  kiln::Tensor values =
      kiln::apply("sort", {x.kiln_tensor(), axis, Operand::table({Operand::field("descending", descending)})},
                  &positions);
  return {values, positions};
}

KILN_INTERNAL_APART std::tuple<Tensor, Tensor> topk(const Tensor &x, const Scalar &count = 1, int axis = -1,
                                                    bool largest = true, bool /* sorted */ = true) {
  using kiln::Operand;
  kiln::Tensor positions;
  kiln::Tensor values = kiln::apply(
      "topk",
      {x.kiln_tensor(), count.to<int64_t>(), axis, Operand::table({Operand::field("largest", largest)})},
      &positions);
  return {values, positions};
}

inline Tensor softmax(const Tensor &x, int axis = -1) {
  return kiln::pd::run("softmax", x, axis);
}
inline Tensor log_softmax(const Tensor &x, int axis = -1) {
  return kiln::pd::run("log_softmax", x, axis);
}

KILN_INTERNAL_APART Tensor matmul(const Tensor &x, const Tensor &y, bool transposes_x = false,
                                  bool transposes_y = false) {
  auto side = [](const kiln::Tensor &t, bool turns) {
    return turns && t.ndim() > 1 ? t.transpose(-1, -2) : t;
  };
  return kiln::apply("matmul", {side(x.kiln_tensor(), transposes_x), side(y.kiln_tensor(), transposes_y)});
}

} // namespace paddle::experimental

namespace paddle {

using namespace experimental;

/* clang-format off */
#define KILN_INTERNAL_OPERATOR(sign, name) \
  inline Tensor operator sign(const Tensor &x, const Tensor &y) { return experimental::name(x, y); }
#define KILN_INTERNAL_ARITHMETIC(sign, name)                                                                 \
  KILN_INTERNAL_OPERATOR(sign, name)                                                                         \
  inline Tensor operator sign(const Tensor &x, const Scalar &y) { return x sign kiln_number(y, x); }         \
  inline Tensor operator sign(const Scalar &x, const Tensor &y) { return kiln_number(x, y) sign y; }
KILN_INTERNAL_ARITHMETIC(+, add) KILN_INTERNAL_ARITHMETIC(-, subtract)
KILN_INTERNAL_ARITHMETIC(*, multiply) KILN_INTERNAL_ARITHMETIC(/, divide)
KILN_INTERNAL_OPERATOR(<, less_than) KILN_INTERNAL_OPERATOR(<=, less_equal) KILN_INTERNAL_OPERATOR(==, equal)
KILN_INTERNAL_OPERATOR(>, greater_than) KILN_INTERNAL_OPERATOR(>=, greater_equal) KILN_INTERNAL_OPERATOR(!=, not_equal)
KILN_INTERNAL_OPERATOR(&, bitwise_and) KILN_INTERNAL_OPERATOR(|, bitwise_or) KILN_INTERNAL_OPERATOR(^, bitwise_xor)
#undef KILN_INTERNAL_ARITHMETIC
#undef KILN_INTERNAL_OPERATOR

inline Tensor operator-(const Tensor &x) { return -x.kiln_tensor(); }
inline Tensor operator~(const Tensor &x) { return bitwise_not(x); }

inline Tensor Tensor::abs() const { return experimental::abs(*this); }
inline Tensor Tensor::exp() const { return experimental::exp(*this); }
inline Tensor Tensor::log() const { return experimental::log(*this); }
inline Tensor Tensor::floor() const { return experimental::floor(*this); }
inline Tensor Tensor::pow(const Scalar &exponent) const { return experimental::pow(*this, exponent); }
inline Tensor Tensor::maximum(const Tensor &other) const { return experimental::maximum(*this, other); }
inline Tensor Tensor::minimum(const Tensor &other) const { return experimental::minimum(*this, other); }
inline Tensor Tensor::sum(const IntArray &axes, DataType type, bool keepdim) const {
  return experimental::sum(*this, axes, type, keepdim);
}
/* clang-format on */

} // namespace paddle

#endif
