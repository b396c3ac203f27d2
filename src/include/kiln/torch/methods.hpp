/* The longer methods of at::Tensor. */
#ifndef KILN_TORCH_METHODS_HPP
#define KILN_TORCH_METHODS_HPP

#include <kiln/torch/tensor.hpp>

namespace kiln::aten {

/* A shape, or a list of axes, that is being put together. */
struct Extents {
  int64_t items[KILN_MAX_DIMS];
  int count = 0;

  Extents() {}
  explicit Extents(Shape given) {
    for (int64_t item : given) add(item);
  }
  void add(int64_t item) {
    if (count == KILN_MAX_DIMS) fail("a tensor has at most %d dimensions", KILN_MAX_DIMS);
    items[count++] = item;
  }
  at::IntArrayRef list() const {
    return Shape(items, count);
  }
};

inline bool records_gradients() {
  int was_paused = kiln_node_pause(true);
  return kiln_node_pause(was_paused), !was_paused;
}

/* Two functions of kiln/internal/node.h, which throw. The first gives the node's place, or 0. */
inline int begin_node(kiln_reference *const *inputs, size_t count) {
  int place = 0;
  if (kiln_node_begin(inputs, (int)count, &place) != KILN_OK) fail("%s", kiln_reference_error());
  return place;
}
inline void end_node(const kiln_node &node) {
  if (kiln_node_end(&node) != KILN_OK) fail("%s", kiln_reference_error());
}

/* The axes from the outermost in memory to the innermost. */
inline Extents order_of(at::MemoryFormat format, int ndim) {
  bool has_channels_last =
      format == at::MemoryFormat::ChannelsLast || format == at::MemoryFormat::ChannelsLast3d;
  if (has_channels_last && ndim != (format == at::MemoryFormat::ChannelsLast ? 4 : 5))
    fail("a tensor of %d dimensions cannot have this channels-last format", ndim);
  Extents order;
  for (int axis = 0; axis < ndim; axis++) order.add(has_channels_last && axis ? axis + 1 : axis);
  if (has_channels_last) order.items[ndim - 1] = 1;
  return order;
}

inline Extents order_of(const at::Tensor &t) {
  Extents order;
  for (int axis = 0; axis < t.dim(); axis++) {
    order.add(axis);
    for (int64_t *at = order.items + axis; at > order.items && t.stride(at[-1]) < t.stride(*at); at--)
      std::swap(at[-1], *at);
  }
  return order;
}

KILN_INTERNAL_APART Tensor in_order(const Tensor &memory, Shape shape, const Extents &order) {
  int64_t strides[KILN_MAX_DIMS], step = 1;
  for (int place = order.count - 1; place >= 0; place--) {
    strides[order.items[place]] = step;
    step *= shape[order.items[place]];
  }
  return memory.as_strided(shape, Shape(strides, order.count));
}

KILN_INTERNAL_APART at::Tensor make(Shape shape, at::TensorOptions options) {
  Tensor made =
      Tensor::empty(shape, dtype_of(options.dtype().toScalarType()), options.device().kiln_device());
  at::MemoryFormat format = options.kiln_format();
  return format <= at::MemoryFormat::Preserve ? made : in_order(made, shape, order_of(format, made.ndim()));
}

/* Whether an axis stays on one element, so that the strides do not put the axes in an order. */
inline bool repeats(const at::Tensor &t) {
  for (int axis = 0; axis < t.dim(); axis++) {
    if (t.stride(axis) == 0 && t.size(axis) > 1) return true;
  }
  return false;
}

/* Kernels count on a result having its axes in the order of its input's, such as a transposed one. */
KILN_INTERNAL_APART at::Tensor make_like(const at::Tensor &like, at::TensorOptions changes) {
  at::Tensor made = make(like.sizes(), like.options().merge_in(changes));
  bool keeps_layout = changes.kiln_format() == at::MemoryFormat::Preserve && !like.is_contiguous();
  if (!keeps_layout || repeats(like)) return made;
  if (like.is_non_overlapping_and_dense()) return made.as_strided(like.sizes(), like.strides());
  return in_order(made.kiln_tensor, like.sizes(), order_of(like));
}

/* The same for an elementwise result, which follows the first operand that was not broadcast. */
KILN_INTERNAL_APART at::Tensor arrange(const at::Tensor &result, List<const at::Tensor *> operands) {
  for (const at::Tensor *t : operands) {
    if (!t || !t->is_same_size(result) || repeats(*t)) continue;
    if (t->is_contiguous()) break;
    at::Tensor arranged = make_like(*t, result.options());
    return arranged.is_contiguous() ? result : arranged.copy_(result);
  }
  return result;
}

/* A tensor with no dimensions matters only if it is of a higher category, and so in turn does a number. */
inline at::ScalarType result_type(const at::TensorOrScalar &a, const at::TensorOrScalar &b) {
  auto weight = [](const at::TensorOrScalar &x) { return x.tensor ? 1 + (x.tensor->dim() > 0) : 0; };
  auto type = [](const at::TensorOrScalar &x) {
    if (x.tensor) return x.tensor->scalar_type();
    return x.number.isFloatingPoint() ? at::kFloat : x.number.type();
  };
  if (weight(a) == weight(b)) return at::promoteTypes(type(a), type(b));
  at::ScalarType major = type(weight(a) > weight(b) ? a : b), minor = type(weight(a) > weight(b) ? b : a);
  return at::kiln_category(minor) > at::kiln_category(major) ? at::promoteTypes(major, minor) : major;
}

/* Division that rounds toward zero, and division that rounds down. */

inline int64_t cut_quotient(int64_t a, int64_t b) {
  if (b == 0) fail("an integer is divided by zero");
  return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}
inline int64_t cut_remainder(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a - (uint64_t)cut_quotient(a, b) * (uint64_t)b);
}
inline double cut_remainder(double a, double b) {
  return __builtin_fmod(a, b);
}
template <class T> T floor_remainder(T a, T b) {
  T left = cut_remainder(a, b);
  return left != 0 && (left < 0) != (b < 0) ? left + b : left;
}
inline int64_t floor_quotient(int64_t a, int64_t b) {
  return cut_quotient(a, b) - (floor_remainder(a, b) != cut_remainder(a, b));
}
inline double floor_quotient(double a, double b) {
  double left = cut_remainder(a, b);
  return b == 0 ? a / b : __builtin_round((a - left) / b) - (floor_remainder(a, b) != left);
}

/* A number that an integer type cannot hold wraps when it meets a tensor of that type. */
inline at::Scalar wrapped(const at::Scalar &number, at::ScalarType type) {
  switch (type) {
  case at::kByte: return (uint8_t)number.toLong();
  case at::kChar: return (int8_t)number.toLong();
  case at::kShort: return (int16_t)number.toLong();
  case at::kInt: return (int32_t)number.toLong();
  default: return number;
  }
}

/* An operand of one of Kiln's operations, in a dtype. One with no dimensions follows the other's device. */
struct Converted {
  at::Tensor held;
  Operand operand;

  Converted(const at::TensorOrScalar &given, at::ScalarType type, const at::Tensor *other) {
    if (!given.tensor) {
      operand = wrapped(given.number, type).kiln_operand(type);
      return;
    }
    bool follows = other && given.tensor->dim() == 0 && given.tensor->is_cpu();
    held = given.tensor->to(follows ? other->device() : given.tensor->device(), type);
    operand = held.kiln_tensor;
  }
};

} // namespace kiln::aten

namespace at {

/* Layouts. */

KILN_INTERNAL_APART bool Tensor::is_contiguous(MemoryFormat format) const {
  if (format <= MemoryFormat::Preserve) return is_contiguous();
  return dim() == (format == MemoryFormat::ChannelsLast ? 4 : 5) &&
         permute(kiln::aten::order_of(format, dim()).list()).is_contiguous();
}

KILN_INTERNAL_APART bool Tensor::is_non_overlapping_and_dense() const {
  return permute(kiln::aten::order_of(*this).list()).is_contiguous();
}

inline MemoryFormat Tensor::suggest_memory_format() const {
  MemoryFormat format = dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  return !is_contiguous() && is_contiguous(format) ? format : MemoryFormat::Contiguous;
}

/* On the CPU it runs no operation, so that a parallel loop can use it. */
KILN_INTERNAL_APART Scalar Tensor::item() const {
  if (numel() != 1) kiln::fail("item: the tensor has %lld elements, not one", (long long)numel());
  Tensor near = cpu();
  const void *data = near.data_ptr();
  switch (scalar_type()) {
  case kBool: return *(const bool *)data;
  case kByte: return *(const uint8_t *)data;
  case kInt: return *(const int32_t *)data;
  case kLong: return *(const int64_t *)data;
  case kFloat: return *(const float *)data;
  case kDouble: return *(const double *)data;
  default: return near.to(isIntegralType(scalar_type()) ? kLong : kDouble).item();
  }
}

/* Views. */

KILN_INTERNAL_APART Tensor Tensor::view(IntArrayRef sizes) const {
  Tensor made = kiln_tensor.try_view(sizes);
  if (!made.defined()) kiln::fail("view: the tensor's strides do not allow this shape; use reshape");
  return made;
}

KILN_INTERNAL_APART Tensor Tensor::view(ScalarType type) const {
  kiln::aten::Extents shape(sizes()), steps(strides());
  int64_t from = element_size(), to = elementSize(type), last = dim() - 1;
  for (int axis = 0; axis <= last && from != to; axis++) {
    int64_t &scaled = axis < last ? steps.items[axis] : shape.items[axis];
    if (scaled * from % to || stride(last) != 1)
      kiln::fail("view: the tensor's layout does not allow this dtype");
    scaled = scaled * from / to;
  }
  if (from != to && last < 0) kiln::fail("view: a tensor with no dimensions cannot change its size");
  return kiln_tensor.view_as(kiln::aten::dtype_of(type), shape.list(), steps.list());
}

KILN_INTERNAL_APART Tensor Tensor::reshape(IntArrayRef sizes) const {
  return kiln_tensor.reshape(sizes);
}

KILN_INTERNAL_APART Tensor Tensor::flatten(int64_t first, int64_t last) const {
  first = maybe_wrap_dim(first, dim()), last = maybe_wrap_dim(last, dim());
  if (first > last) kiln::fail("flatten: the first axis comes after the last");
  kiln::aten::Extents shape;
  for (int axis = 0; axis < dim(); axis++) {
    if (axis > first && axis <= last)
      shape.items[first] *= size(axis);
    else
      shape.add(size(axis));
  }
  return dim() ? reshape(shape.list()) : reshape(1);
}

KILN_INTERNAL_APART Tensor Tensor::select(int64_t axis, int64_t index) const {
  return kiln_tensor.select(axis, index < 0 && index >= -size(axis) ? index + size(axis) : index);
}

KILN_INTERNAL_APART Tensor Tensor::slice(int64_t axis, optional<int64_t> start, optional<int64_t> stop,
                                         int64_t step) const {
  auto bound = [length = size(axis)](int64_t index) {
    return index < 0 ? std::max<int64_t>(index + length, 0) : std::min(index, length);
  };
  int64_t first = bound(start.value_or(0));
  return kiln_tensor.slice(axis, first, std::max(first, bound(stop.value_or(size(axis)))), step);
}

KILN_INTERNAL_APART Tensor Tensor::narrow(int64_t axis, int64_t start, int64_t length) const {
  if (start < 0) start += size(axis);
  return kiln_tensor.slice(axis, start, start + length);
}

KILN_INTERNAL_APART Tensor Tensor::transpose(int64_t first, int64_t second) const {
  first = maybe_wrap_dim(first, dim()), second = maybe_wrap_dim(second, dim());
  return dim() ? Tensor(kiln_tensor.transpose(first, second)) : detach();
}

inline Tensor Tensor::t() const {
  return dim() < 2 ? *this : with_rank(2, "t").transpose(0, 1);
}

KILN_INTERNAL_APART Tensor Tensor::permute(IntArrayRef axes) const {
  return kiln_tensor.permute(axes);
}

KILN_INTERNAL_APART Tensor Tensor::squeeze(optional<int64_t> only) const {
  Tensor result = *this;
  for (int64_t axis = dim() - 1; axis >= 0; axis--) {
    if ((!only || maybe_wrap_dim(*only, dim()) == axis) && size(axis) == 1) result = result.select(axis, 0);
  }
  return result.detach();
}

KILN_INTERNAL_APART Tensor Tensor::unsqueeze(int64_t axis) const {
  return kiln_tensor.unsqueeze(axis);
}

KILN_INTERNAL_APART Tensor Tensor::expand(IntArrayRef sizes) const {
  return kiln_tensor.expand(sizes);
}

/* These are templates only so that a source which does not use them does not compile std::vector's parts. */

template <class Unused> std::vector<Tensor> Tensor::split(int64_t length, int64_t axis) const {
  if (length < 1 && size(axis)) kiln::fail("split: the length must be positive");
  std::vector<std::conditional_t<true, Tensor, Unused>> parts;
  for (int64_t start = 0; start < size(axis) || parts.empty(); start += length)
    parts.push_back(slice(axis, start, start + length));
  return parts;
}

template <class Unused>
std::vector<Tensor> Tensor::split_with_sizes(IntArrayRef lengths, int64_t axis) const {
  std::vector<std::conditional_t<true, Tensor, Unused>> parts;
  int64_t start = 0;
  for (int64_t length : lengths) parts.push_back(narrow(axis, start, length)), start += length;
  if (start != size(axis)) kiln::fail("split: the lengths do not add up to the size of the axis");
  return parts;
}

template <class Unused> std::vector<Tensor> Tensor::chunk(int64_t count, int64_t axis) const {
  if (count < 1) kiln::fail("chunk: the count must be positive");
  if (size(axis) == 0) return std::vector<std::conditional_t<true, Tensor, Unused>>(count, *this);
  return split<Unused>((size(axis) + count - 1) / count, axis);
}

template <class Unused> std::vector<Tensor> Tensor::unbind(int64_t axis) const {
  std::vector<std::conditional_t<true, Tensor, Unused>> parts;
  for (int64_t index = 0; index < size(axis); index++) parts.push_back(select(axis, index));
  return parts;
}

/* It keeps its first elements, and its memory if that is enough, as after it has been made smaller. */
KILN_INTERNAL_APART Tensor &Tensor::resize_(IntArrayRef wanted) const {
  if (wanted == sizes()) return self();
  kiln_reference *held = kiln_tensor.get();
  if (auto within = kiln_reference_view(held, held->view.dtype, wanted.size(), wanted.data(), nullptr, 0))
    return set_(kiln::Tensor::adopt(within));
  Tensor larger = new_empty(wanted);
  larger.view(-1).narrow(0, 0, numel()).copy_(reshape(numel()));
  return set_(larger);
}

/* Copies. */

KILN_INTERNAL_APART Tensor Tensor::clone(MemoryFormat format) const {
  return kiln::aten::make_like(*this, format).copy_(*this);
}

/* Extensions often make an argument contiguous just before they apply a torch::autograd::Function. */
KILN_INTERNAL_APART Tensor Tensor::rearranged(MemoryFormat format) const {
  Tensor copy = clone(format);
  kiln_reference *source = kiln_tensor.get(), **made = reinterpret_cast<kiln_reference **>(&copy);
  uint8_t mark = 0;
  int place = requires_grad() ? kiln::aten::begin_node(&source, 1) : 0;
  if (place) kiln::aten::end_node({place, 1, 0, "contiguous", nullptr, made, &mark, nullptr});
  return copy;
}

KILN_INTERNAL_APART Tensor Tensor::to(TensorOptions changes, bool, bool copy) const {
  if (is_cuda() && changes.device() == Device(kCUDA)) changes = changes.device(device());
  TensorOptions wanted = options().merge_in(changes);
  bool has_layout = changes.kiln_format() == MemoryFormat::Preserve || is_contiguous(changes.kiln_format());
  if (!copy && has_layout && wanted.dtype() == dtype() && wanted.device() == device()) return *this;
  return kiln::aten::make_like(*this, changes).copy_(*this);
}

inline Tensor Tensor::new_empty(IntArrayRef sizes, TensorOptions changes) const {
  return kiln::aten::make(sizes, options().merge_in(changes));
}

KILN_INTERNAL_APART Tensor Tensor::repeat(IntArrayRef counts) const {
  if ((int64_t)counts.size() < dim()) kiln::fail("repeat: it needs a count for each axis");
  Tensor result = *this;
  while (result.dim() < (int64_t)counts.size()) result = result.unsqueeze(0);
  for (int axis = 0; axis < result.dim(); axis++) {
    kiln::aten::Extents shape(result.sizes());
    int64_t length = shape.items[axis];
    shape.items[axis] *= counts[axis];
    Tensor longer = new_empty(shape.list());
    kiln::aten::Extents split, steps;
    for (int other = 0; other < result.dim(); other++) {
      if (other == axis) split.add(counts[axis]), steps.add(longer.stride(axis) * length);
      split.add(result.size(other)), steps.add(longer.stride(other));
    }
    longer.as_strided(split.list(), steps.list()).copy_(result.unsqueeze(axis));
    result = longer;
  }
  return result;
}

KILN_INTERNAL_APART Tensor Tensor::flip(IntArrayRef axes) const {
  if (axes.empty() || dim() == 0) return clone();
  Tensor result = *this;
  for (int64_t axis : axes) {
    Tensor indices = kiln::apply("kiln.arange", {size(axis), kiln::Dtype::Int64, kiln_tensor.device()});
    result = result.index_select(axis, combine("__sub", size(axis) - 1, indices));
  }
  return laid_out(result);
}

/* Writing. */

/* A float that a small integer type cannot hold wraps, where Kiln's own conversion would clamp it. */
KILN_INTERNAL_APART Tensor &Tensor::copy_(const Tensor &source, bool) const {
  if (source.is_floating_point() && isIntegralType(scalar_type()) && element_size() < 4)
    return copy_(source.to(kLong));
  bool is_plain = is_cpu() && source.is_cpu() && is_contiguous() && source.is_contiguous();
  if (!is_plain || dtype() != source.dtype() || !is_same_size(source))
    kiln_tensor.copy(source.kiln_tensor);
  else if (numel())
    memmove(kiln_tensor.written_data(), source.data_ptr(), nbytes());
  return self();
}

KILN_INTERNAL_APART Tensor &Tensor::fill_(Other value) const {
  if (value.tensor) return copy_(value.tensor->with_rank(0, "fill_"));
  return kiln_tensor.fill(value.number.kiln_operand(scalar_type())), self();
}

KILN_INTERNAL_APART Tensor &Tensor::zero_() const {
  return kiln_tensor.zero(), self();
}

KILN_INTERNAL_APART Tensor &Tensor::uniform_(double low, double high) const {
  Tensor drawn = kiln::apply("kiln.rand", {kiln_tensor.shape(), kiln_tensor.dtype(), kiln_tensor.device()});
  return copy_(low == 0 && high == 1 ? drawn : drawn.mul(high - low).add(low));
}

KILN_INTERNAL_APART Tensor &Tensor::normal_(double mean, double deviation) const {
  Tensor drawn = kiln::apply("kiln.randn", {kiln_tensor.shape(), kiln_tensor.dtype(), kiln_tensor.device()});
  return copy_(mean == 0 && deviation == 1 ? drawn : drawn.mul(deviation).add(mean));
}

KILN_INTERNAL_APART Tensor &Tensor::store(const Tensor &result) const {
  if (kiln_category(result.scalar_type()) > kiln_category(scalar_type()))
    kiln::fail("a result of type %s cannot be stored as %s", toString(result.scalar_type()),
               toString(scalar_type()));
  return copy_(result);
}

/* Arithmetic. */

KILN_INTERNAL_APART Tensor Tensor::run(const char *name, kiln::Operand first, kiln::Operand second) const {
  kiln::Operand operands[] = {kiln_tensor, first, second};
  size_t count = 1 + (first.kind != KILN_OPERAND_NIL) + (second.kind != KILN_OPERAND_NIL);
  return kiln::apply(name, kiln::List<kiln::Operand>(operands, count));
}

inline Tensor Tensor::laid_out(const Tensor &result) const {
  return kiln::aten::arrange(result, {this});
}

KILN_INTERNAL_APART Tensor Tensor::each(const char *name, kiln::Operand other) const {
  return laid_out(run(name, other));
}

/* Gives a result that was computed in wider floats the dtype of this tensor with the other two. */
KILN_INTERNAL_APART Tensor Tensor::narrowed(const Tensor &result, const Tensor &a, const Tensor &b) const {
  ScalarType type = promoteTypes(kiln::aten::result_type(*this, a), kiln::aten::result_type(*this, b));
  return isReducedFloatingType(type) ? result.to(type) : result;
}

KILN_INTERNAL_APART Tensor Tensor::run_with(const char *name, kiln::Operand axis, const char *option,
                                            bool value) const {
  return kiln::apply(name, {kiln_tensor, axis, kiln::Operand::table({kiln::Operand::field(option, value)})});
}

/* Beside a number, 16-bit floats are widened, since the number may not fit them. */
KILN_INTERNAL_APART Tensor Tensor::combine(const char *name, Other a, Other b, Result result) {
  ScalarType type = kiln::aten::result_type(a, b);
  if (result == INEXACT && isIntegralType(type, true)) type = kFloat;
  bool has_number = !a.tensor || !b.tensor || !a.tensor->dim() || !b.tensor->dim();
  ScalarType working = has_number && result != TRUTH && isReducedFloatingType(type) ? kFloat : type;
  kiln::aten::Converted left(a, working, b.tensor), right(b, working, a.tensor);
  Tensor made = kiln::apply(name, {left.operand, right.operand});
  return kiln::aten::arrange(result == TRUTH ? made : made.to(type), {a.tensor, b.tensor});
}

KILN_INTERNAL_APART Tensor Tensor::choose(const Tensor &condition, Other a, Other b) {
  ScalarType type = kiln::aten::result_type(a, b);
  kiln::aten::Converted left(a, type, &condition), right(b, type, &condition);
  Tensor made = kiln::apply("kiln.where", {condition.to(kBool).kiln_tensor, left.operand, right.operand});
  return kiln::aten::arrange(made.to(type), {&condition, a.tensor, b.tensor});
}

KILN_INTERNAL_APART Tensor Tensor::on_host(const char *name, Other other, double (*real)(double, double),
                                           int64_t (*whole)(int64_t, int64_t)) const {
  ScalarType type = kiln::aten::result_type(*this, other.tensor || whole ? other : Other(false));
  if (!whole && isIntegralType(type, true)) type = kFloat;
  if (isComplexType(type) || (isFloatingType(type) && !real))
    kiln::fail("%s is not implemented for '%s'", name, toString(type));
  ScalarType wide = isFloatingType(type) ? kDouble : kLong;
  Tensor given = other.tensor ? *other.tensor : kiln::aten::make({}, type).fill_(other.number);
  Tensor shaped = ne(given); /* which checks that they broadcast */
  auto flat = [&](const Tensor &t) { return kiln::aten::make(shaped.sizes(), wide).copy_(t.to(type)); };
  Tensor left = flat(*this), right = flat(given);
  auto map = [&, count = left.numel()](auto *to, auto function) {
    auto from = static_cast<decltype(to)>(right.data_ptr());
    for (int64_t i = 0; i < count; i++) to[i] = function(to[i], from[i]);
  };
  wide == kDouble ? map(left.data_ptr<double>(), real) : map(left.data_ptr<int64_t>(), whole);
  return kiln::aten::arrange(left.to(shaped.device(), type), {this, other.tensor});
}

KILN_INTERNAL_APART Tensor Tensor::fmod(Other other) const {
  return on_host("fmod", other, kiln::aten::cut_remainder, kiln::aten::cut_remainder);
}

KILN_INTERNAL_APART Tensor Tensor::remainder(Other other) const {
  return on_host("remainder", other, kiln::aten::floor_remainder, kiln::aten::floor_remainder);
}

KILN_INTERNAL_APART Tensor Tensor::floor_divide(Other other) const {
  return on_host("floor_divide", other, kiln::aten::floor_quotient, kiln::aten::floor_quotient);
}

KILN_INTERNAL_APART Tensor Tensor::div(Other other, optional<string_view> rounding) const {
  if (!rounding) return div(other);
  if (*rounding == "floor") return floor_divide(other);
  if (*rounding != "trunc") kiln::fail("div: the rounding must be \"floor\" or \"trunc\"");
  if (!isIntegralType(kiln::aten::result_type(*this, other))) return div(other).trunc();
  return on_host("div", other, nullptr, kiln::aten::cut_quotient);
}

KILN_INTERNAL_APART Tensor Tensor::add(Other other, Scalar factor) const {
  if (factor.toDouble() == 1) return combine("__add", *this, other);
  ScalarType type = kiln::aten::result_type(*this, other);
  ScalarType wide = isReducedFloatingType(type) ? kFloat : type;
  Tensor term = other.tensor ? other.tensor->to(wide) : new_full({}, other.number, wide);
  return to(wide).add(term.mul(factor)).to(type);
}

KILN_INTERNAL_APART Tensor Tensor::sub(Other other, Scalar factor) const {
  return factor.toDouble() == 1 ? combine("__sub", *this, other) : add(other, -factor);
}

/* Unlike other numbers, a bound never wraps. `side` is 1 for an upper one, and -1 for a lower one. */
KILN_INTERNAL_APART TensorOrScalar Tensor::bound(Other given, int side) const {
  if (given.tensor || given.number.isFloatingPoint()) return given;
  int64_t wanted = given.number.toLong();
  if (kiln::aten::wrapped(wanted, scalar_type()).toLong() == wanted) return given;
  if ((wanted > 0) != (side > 0)) kiln::fail("clamp: the bound does not fit %s", toString(scalar_type()));
  return *this;
}

KILN_INTERNAL_APART Tensor Tensor::clamp(optional<Scalar> low, optional<Scalar> high) const {
  if (!low && !high) kiln::fail("clamp: expected a lower bound, an upper bound or both");
  Tensor raised = low ? clamp_min(*low) : *this;
  return high ? raised.clamp_max(*high) : raised;
}

/* Along axes. */

KILN_INTERNAL_APART Tensor Tensor::reduce(const char *name, IntArrayRef axes, bool keepdim) const {
  if (axes.empty() || dim() == 0) return run_with(name, {}, "keepdim", keepdim);
  unsigned chosen = 0;
  for (int64_t axis : axes) chosen |= 1u << maybe_wrap_dim(axis, dim());
  if ((size_t)__builtin_popcount(chosen) != axes.size()) kiln::fail("%s: an axis is given twice", name);
  Tensor result = axes.size() > 1 && isReducedFloatingType(scalar_type()) ? to(kFloat) : *this;
  for (int axis = dim() - 1; axis >= 0; axis--) {
    if (chosen >> axis & 1) result = result.run_with(name, axis, "keepdim", keepdim);
  }
  return result.is_floating_point() ? result.to(scalar_type()) : result;
}

KILN_INTERNAL_APART Tensor Tensor::sum(IntArrayRef axes, bool keepdim, optional<ScalarType> type) const {
  Tensor total = (type ? to(*type) : *this).reduce("sum", axes, keepdim);
  return total.to(type.value_or(isIntegralType(scalar_type(), true) ? kLong : scalar_type()));
}

KILN_INTERNAL_APART Tensor Tensor::mean(IntArrayRef axes, bool keepdim) const {
  if (isIntegralType(scalar_type(), true))
    kiln::fail("mean: expected floats, got %s", toString(scalar_type()));
  return reduce("mean", axes, keepdim);
}

KILN_INTERNAL_APART Tensor Tensor::var(IntArrayRef axes, bool unbiased, bool keepdim) const {
  Tensor wide = to(promoteTypes(scalar_type(), kFloat));
  Tensor total = wide.sub(wide.mean(axes, true)).square().sum(axes, keepdim);
  return total.div(total.numel() ? numel() / total.numel() - unbiased : 1).to(scalar_type());
}

KILN_INTERNAL_APART Tensor Tensor::norm(Scalar power, IntArrayRef axes, bool keepdim) const {
  double p = power.toDouble();
  if (p == 0) return ne(0).sum(axes, keepdim).to(scalar_type());
  if (__builtin_isinf(p)) return abs().reduce(p > 0 ? "max" : "min", axes, keepdim);
  return abs().to(promoteTypes(scalar_type(), kFloat)).pow(p).sum(axes, keepdim).pow(1 / p).to(scalar_type());
}

inline Tensor Tensor::argsort(int64_t axis, bool descending) const {
  return laid_out(run_with("argsort", axis, "descending", descending));
}

/* Each step doubles the run of elements that a product covers. Doubles keep such a run from overflowing. */
KILN_INTERNAL_APART Tensor Tensor::cumprod(int64_t axis) const {
  ScalarType type = isIntegralType(scalar_type(), true) ? kLong : scalar_type();
  Tensor result = new_empty(sizes(), is_floating_point() ? kDouble : type).copy_(*this);
  for (int64_t step = 1; dim() && step < size(axis); step *= 2)
    result.slice(axis, step) *= result.slice(axis, 0, -step);
  return result.to(type);
}

KILN_INTERNAL_APART Tensor Tensor::prod(optional<int64_t> axis, bool keepdim) const {
  if (!axis || dim() == 0) return flatten().prod(0);
  if (size(*axis) == 0) return sum(*axis, keepdim).fill_(1);
  Tensor last = cumprod(*axis).narrow(*axis, -1, 1).clone(MemoryFormat::Contiguous);
  return keepdim ? last : last.squeeze(axis);
}

/* Products. */

KILN_INTERNAL_APART Tensor Tensor::matmul(const Tensor &other) const {
  if (dtype() != other.dtype())
    kiln::fail("matmul: the dtypes %s and %s differ", toString(scalar_type()), toString(other.scalar_type()));
  return run("matmul", other.kiln_tensor);
}

/* With a beta of 0 this tensor is not read, so it may be unset. */
KILN_INTERNAL_APART Tensor Tensor::accumulate(const Tensor &product, Scalar beta, Scalar alpha) const {
  Tensor scaled = alpha.toDouble() == 1 ? product : product.mul(alpha);
  if (widened().dtype() != product.dtype()) kiln::fail("the dtypes of a product and its addend differ");
  return (beta.toDouble() == 0 ? scaled : scaled.add(expand_as(product), beta)).to(dtype());
}

} // namespace at

#endif
