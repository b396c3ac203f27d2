/* at::Tensor: PyTorch's methods over a kiln::Tensor.
 *
 * Views are made here, and Kiln's own operations do the arithmetic. Their operands are first converted to the
 * dtype that PyTorch would give, since Kiln promotes as NumPy does. A method that is only declared here is in
 * methods.hpp. Of all its methods, only `contiguous` passes a gradient on. */
#ifndef KILN_TORCH_TENSOR_HPP
#define KILN_TORCH_TENSOR_HPP

#include <kiln/internal/node.h>
#include <kiln/torch/options.hpp>

/* Each of these is a function, a method, and a method that works in place. */
#define KILN_INTERNAL_FLOAT_FUNCTIONS(EACH)                                                                  \
  EACH(exp) EACH(log) EACH(sqrt) EACH(rsqrt) EACH(sin) EACH(cos) EACH(tanh) EACH(sigmoid) EACH(erf)
#define KILN_INTERNAL_HOST_FUNCTIONS(EACH)                                                                   \
  EACH(log2) EACH(log10) EACH(log1p) EACH(expm1) EACH(tan) EACH(asin) EACH(acos) EACH(atan)
#define KILN_INTERNAL_PLAIN_FUNCTIONS(EACH) EACH(abs) EACH(sign) EACH(floor) EACH(ceil) EACH(round)
#define KILN_INTERNAL_COMPARISONS(EACH)                                                                      \
  EACH(lt, <) EACH(le, <=) EACH(gt, >) EACH(ge, >=) EACH(eq, ==) EACH(ne, !=)

namespace at {

class Tensor;
using TensorList = ArrayRef<Tensor>;

namespace indexing {
class TensorIndex;
}

/* A tensor or a number, as an operand. */
struct TensorOrScalar {
  const Tensor *tensor = nullptr;
  Scalar number;

  TensorOrScalar(const Tensor &given) : tensor(&given) {}
  template <class T, typename kiln::internal::when<std::is_convertible_v<T, Scalar>>::type = 0>
  TensorOrScalar(T given) : number(given) {}
};

/* Its many short methods read best as a list. */
/* clang-format off */
class Tensor {
  using Other = const TensorOrScalar &;
  using Indices = std::initializer_list<indexing::TensorIndex>;
  using Pair = std::tuple<Tensor, Tensor>;

public:
  kiln::Tensor kiln_tensor;

  Tensor() = default;
  Tensor(const Tensor &) = default;
  Tensor(Tensor &&) = default;
  Tensor(kiln::Tensor tensor) : kiln_tensor(static_cast<kiln::Tensor &&>(tensor)) {}
  Tensor &operator=(const Tensor &) & = default;
  Tensor &operator=(Tensor &&) & = default;

  /* Assigning to a temporary, as in `x[0] = y`, writes its elements. */
  Tensor &operator=(const Tensor &source) && { return copy_(source); }
  Tensor &operator=(const Scalar &value) && { return fill_(value); }

  /* Looking at one. */

  bool defined() const { return kiln_tensor.defined(); }
  void reset() { kiln_tensor = kiln::Tensor(); }
  bool is_same(const Tensor &other) const { return kiln_tensor.get() == other.kiln_tensor.get(); }
  int64_t dim() const { return kiln_tensor.ndim(); }
  int64_t ndimension() const { return dim(); }
  int64_t numel() const { return defined() ? kiln_tensor.numel() : 0; }
  int64_t size(int64_t axis) const { return kiln_tensor.size(axis); }
  int64_t stride(int64_t axis) const { return kiln_tensor.stride(axis); }
  IntArrayRef sizes() const { return kiln_tensor.shape(); }
  IntArrayRef sym_sizes() const { return sizes(); }
  int64_t sym_size(int64_t axis) const { return size(axis); }
  IntArrayRef strides() const { return kiln_tensor.strides(); }
  bool is_same_size(const Tensor &other) const { return sizes() == other.sizes(); }
  int64_t element_size() const { return kiln::size_of(kiln_tensor.dtype()); }
  size_t itemsize() const { return element_size(); }
  size_t nbytes() const { return numel() * element_size(); }
  ScalarType scalar_type() const { return kiln_scalar_type(kiln_tensor.dtype()); }
  caffe2::TypeMeta dtype() const { return scalar_type(); }
  Type type() const { return {device(), scalar_type()}; }
  Device device() const { return Device(kiln_tensor.device()); }
  int64_t get_device() const { return device().index(); }
  Layout layout() const { return kStrided; }
  TensorOptions options() const { return TensorOptions(device()).dtype(scalar_type()); }
  bool is_cuda() const { return defined() && kiln_tensor.device().is_cuda(); }
  bool is_cpu() const { return defined() && kiln_tensor.device().is_cpu(); }
  bool is_sparse() const { return false; }
  bool is_floating_point() const { return isFloatingType(scalar_type()); }
  bool is_complex() const { return isComplexType(scalar_type()); }
  bool requires_grad() const { return defined() && kiln_tensor.requires_grad(); }
  bool is_contiguous() const { return kiln_tensor.is_contiguous(); }
  bool is_contiguous(MemoryFormat format) const;
  bool is_non_overlapping_and_dense() const;
  MemoryFormat suggest_memory_format() const;

  /* Its elements. */

  void *data_ptr() const { return kiln_tensor.raw_data(); }
  void *mutable_data_ptr() const { return data_ptr(); }
  const void *const_data_ptr() const { return data_ptr(); }
  template <class T> T *data_ptr() const { return kiln_tensor.data<T>(); }
  template <class T> T *mutable_data_ptr() const { return data_ptr<T>(); }
  template <class T> const T *const_data_ptr() const { return data_ptr<T>(); }
  template <class T> T *data() const { return data_ptr<T>(); }
  Scalar item() const;
  template <class T> T item() const {
    if constexpr (std::is_arithmetic_v<T>)
      return item().to<T>();
    else
      return kiln_tensor.item<T>();
  }

  template <class T, size_t N> TensorAccessor<T, N> accessor() const & {
    return {data_in<T>(N), sizes().data(), strides().data()};
  }
  template <class T, size_t N> void accessor() && = delete; /* it would outlive the sizes */
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
  GenericPackedTensorAccessor<T, N, Traits, Index> generic_packed_accessor() const {
    if (sizeof(Index) < 8 && numel() > INT_MAX) kiln::fail("the tensor is too large for a 32-bit accessor");
    return {data_in<T>(N), sizes().data(), strides().data()};
  }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
  auto packed_accessor() const { return generic_packed_accessor<T, N, Traits, Index>(); }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  auto packed_accessor32() const { return generic_packed_accessor<T, N, Traits, int32_t>(); }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  auto packed_accessor64() const { return generic_packed_accessor<T, N, Traits, int64_t>(); }

  /* Views. */

  Tensor detach() const { return kiln_tensor.as_strided(sizes(), strides()); }
  Tensor data() const { return detach(); }
  Tensor as_strided(IntArrayRef sizes, IntArrayRef strides) const { return kiln_tensor.as_strided(sizes, strides); }
  Tensor view(IntArrayRef sizes) const;
  Tensor view(ScalarType type) const;
  Tensor reshape(IntArrayRef sizes) const;
  Tensor view_as(const Tensor &other) const { return view(other.sizes()); }
  Tensor reshape_as(const Tensor &other) const { return reshape(other.sizes()); }
  Tensor flatten(int64_t first = 0, int64_t last = -1) const;
  Tensor select(int64_t axis, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor operator[](const Tensor &index) const { return select(0, index.item<int64_t>()); }
  Tensor slice(int64_t axis = 0, optional<int64_t> start = {}, optional<int64_t> stop = {},
                      int64_t step = 1) const;
  Tensor narrow(int64_t axis, int64_t start, int64_t length) const;
  Tensor transpose(int64_t first, int64_t second) const;
  Tensor t() const;
  Tensor permute(IntArrayRef axes) const;
  Tensor squeeze(optional<int64_t> axis = {}) const;
  Tensor unsqueeze(int64_t axis) const;
  Tensor expand(IntArrayRef sizes) const;
  Tensor expand_as(const Tensor &other) const { return expand(other.sizes()); }
  template <class = void> std::vector<Tensor> split(int64_t length, int64_t axis = 0) const;
  template <class = void> std::vector<Tensor> split_with_sizes(IntArrayRef lengths, int64_t axis = 0) const;
  template <class = void> std::vector<Tensor> chunk(int64_t count, int64_t axis = 0) const;
  template <class = void> std::vector<Tensor> unbind(int64_t axis = 0) const;

  /* Changing what it is a view of. */

  Tensor &set_(const Tensor &source) const { return kiln_tensor.assign(source.kiln_tensor), self(); }
  Tensor &resize_(IntArrayRef sizes) const;
  Tensor &resize_as_(const Tensor &other) const { return resize_(other.sizes()); }
  Tensor &squeeze_(optional<int64_t> axis = {}) const { return set_(squeeze(axis)); }
  Tensor &unsqueeze_(int64_t axis) const { return set_(unsqueeze(axis)); }
  Tensor &transpose_(int64_t first, int64_t second) const { return set_(transpose(first, second)); }
  Tensor &t_() const { return set_(t()); }

  /* Copies, and new tensors with its options. */

  Tensor contiguous() const { return is_contiguous() ? *this : rearranged(MemoryFormat::Contiguous); }
  Tensor contiguous(MemoryFormat format) const { return is_contiguous(format) ? *this : rearranged(format); }
  Tensor clone(MemoryFormat format = MemoryFormat::Preserve) const;
  Tensor to(TensorOptions options, bool non_blocking = false, bool copy = false) const;
  Tensor to(Device device, caffe2::TypeMeta type, bool = false, bool copy = false) const {
    return to(TensorOptions(device).dtype(type), false, copy);
  }
  Tensor to(const Tensor &like, bool = false, bool copy = false) const { return to(like.options(), false, copy); }
  template <size_t length> Tensor to(const char (&device)[length]) const { return to(Device(device)); }
  Tensor toType(TensorOptions options) const { return to(options); }
  Tensor type_as(const Tensor &like) const { return to(like); }
  Tensor cpu() const { return to(kCPU); }
  Tensor cuda() const { return to(kCUDA); }
  Tensor new_empty(IntArrayRef sizes, TensorOptions changes = {}) const;
  Tensor new_full(IntArrayRef sizes, Scalar value, TensorOptions changes = {}) const {
    return new_empty(sizes, changes).fill_(value);
  }
  Tensor new_zeros(IntArrayRef sizes, TensorOptions changes = {}) const { return new_empty(sizes, changes).zero_(); }
  Tensor new_ones(IntArrayRef sizes, TensorOptions changes = {}) const { return new_full(sizes, 1, changes); }
  Tensor repeat(IntArrayRef counts) const;
  Tensor flip(IntArrayRef axes) const;

  /* Writing. */

  Tensor &copy_(const Tensor &source, bool non_blocking = false) const;
  Tensor &fill_(Other value) const;
  Tensor &zero_() const;
  Tensor &uniform_(double low = 0, double high = 1) const;
  Tensor &normal_(double mean = 0, double deviation = 1) const;

  /* Element by element. */

#define KILN_INTERNAL_IN_PLACE(name)                                                                         \
  template <class... Rest> Tensor &name##_(const Rest &...rest) const { return store(name(rest...)); }
#define KILN_INTERNAL_UNARY(name, expression)                                                                \
  Tensor name() const { return expression; }                                                                 \
  KILN_INTERNAL_IN_PLACE(name)
#define KILN_INTERNAL_BINARY(name, expression)                                                               \
  Tensor name(Other other) const { return expression; }                                                      \
  KILN_INTERNAL_IN_PLACE(name)
#define KILN_INTERNAL_OF_FLOATS(name) KILN_INTERNAL_UNARY(name, inexact().each(#name))
#define KILN_INTERNAL_OF_ANY(name) KILN_INTERNAL_UNARY(name, each(#name))
#define KILN_INTERNAL_ON_HOST(name)                                                                          \
  KILN_INTERNAL_UNARY(name, on_host(#name, 0, [](double x, double) { return __builtin_##name(x); }, nullptr))
#define KILN_INTERNAL_COMPARISON(name, sign) KILN_INTERNAL_BINARY(name, combine(#name, *this, other, TRUTH))
  KILN_INTERNAL_FLOAT_FUNCTIONS(KILN_INTERNAL_OF_FLOATS)
  KILN_INTERNAL_PLAIN_FUNCTIONS(KILN_INTERNAL_OF_ANY)
  KILN_INTERNAL_COMPARISONS(KILN_INTERNAL_COMPARISON)
  KILN_INTERNAL_UNARY(neg, each("__unm", kiln_tensor))
  KILN_INTERNAL_UNARY(square, mul(*this))
  KILN_INTERNAL_UNARY(reciprocal, combine("__div", 1, *this, INEXACT))
  KILN_INTERNAL_UNARY(relu, clamp_min(0))
  KILN_INTERNAL_HOST_FUNCTIONS(KILN_INTERNAL_ON_HOST)
  KILN_INTERNAL_UNARY(trunc, abs().floor().mul(sign()))
  KILN_INTERNAL_UNARY(logical_not, eq(0))
  KILN_INTERNAL_UNARY(isnan, ne(*this))
  KILN_INTERNAL_UNARY(isinf, inexact().abs().eq(INFINITY))
  KILN_INTERNAL_UNARY(isfinite, inexact().abs().lt(INFINITY))
  KILN_INTERNAL_BINARY(mul, combine("__mul", *this, other))
  KILN_INTERNAL_BINARY(div, combine("__div", *this, other, INEXACT))
  KILN_INTERNAL_BINARY(true_divide, div(other))
  KILN_INTERNAL_BINARY(pow, combine("pow", *this, other))
  KILN_INTERNAL_BINARY(minimum, combine("kiln.minimum", *this, other))
  KILN_INTERNAL_BINARY(maximum, combine("kiln.maximum", *this, other))
  KILN_INTERNAL_BINARY(clamp_min, maximum(bound(other, -1)))
  KILN_INTERNAL_BINARY(clamp_max, minimum(bound(other, 1)))
  KILN_INTERNAL_BINARY(logical_and, to(kBool).mul(truths(other)))
  KILN_INTERNAL_BINARY(logical_or, to(kBool).add(truths(other)))
  KILN_INTERNAL_BINARY(logical_xor, to(kBool).ne(truths(other)))
  Tensor div(Other other, optional<string_view> rounding) const;
  Tensor floor_divide(Other other) const;
  Tensor remainder(Other other) const;
  Tensor fmod(Other other) const;
  Tensor add(Other other, Scalar factor = 1) const;
  Tensor sub(Other other, Scalar factor = 1) const;
  Tensor clamp(optional<Scalar> low, optional<Scalar> high = {}) const;
  Tensor addcmul(const Tensor &a, const Tensor &b, Scalar factor = 1) const {
    return narrowed(add(a.widened().mul(b), factor), a, b);
  }
  Tensor addcdiv(const Tensor &a, const Tensor &b, Scalar factor = 1) const {
    return narrowed(add(a.widened().div(b), factor), a, b);
  }
  Tensor lerp(const Tensor &end, Other weight) const {
    return narrowed(add(end.widened().sub(*this).mul(weight)), end, end);
  }
  Tensor where(const Tensor &condition, Other other) const { return choose(condition, *this, other); }
  Tensor masked_fill(const Tensor &mask, Other value) const {
    return choose(mask, new_empty({}).fill_(value), *this).contiguous();
  }
  KILN_INTERNAL_IN_PLACE(floor_divide)
  KILN_INTERNAL_IN_PLACE(remainder)
  KILN_INTERNAL_IN_PLACE(fmod)
  KILN_INTERNAL_IN_PLACE(add)
  KILN_INTERNAL_IN_PLACE(sub)
  KILN_INTERNAL_IN_PLACE(clamp)
  KILN_INTERNAL_IN_PLACE(addcmul)
  KILN_INTERNAL_IN_PLACE(addcdiv)
  KILN_INTERNAL_IN_PLACE(lerp)
  KILN_INTERNAL_IN_PLACE(masked_fill)
  Tensor operator-() const { return neg(); }
  Tensor &operator+=(Other other) const { return store(add(other)); }
  Tensor &operator-=(Other other) const { return store(sub(other)); }
  Tensor &operator*=(Other other) const { return store(mul(other)); }
  Tensor &operator/=(Other other) const { return store(div(other)); }

  /* Along axes. An empty list of axes means all of them. */

  Tensor sum(IntArrayRef axes = {}, bool keepdim = false, optional<ScalarType> type = {}) const;
  Tensor sum(ScalarType type) const { return sum({}, false, type); }
  Tensor mean(IntArrayRef axes = {}, bool keepdim = false) const;
  Tensor var(IntArrayRef axes = {}, bool unbiased = true, bool keepdim = false) const;
  Tensor var(int axis) const { return var(IntArrayRef(axis)); }
  Tensor var(bool unbiased) const { return var({}, unbiased); }
  template <class... Rest> Tensor std(const Rest &...rest) const { return widened().var(rest...).sqrt().to(dtype()); }
  Tensor norm(Scalar power = 2, IntArrayRef axes = {}, bool keepdim = false) const;
  Tensor amax(IntArrayRef axes = {}, bool keepdim = false) const { return reduce("max", axes, keepdim); }
  Tensor amin(IntArrayRef axes = {}, bool keepdim = false) const { return reduce("min", axes, keepdim); }
  Tensor any(IntArrayRef axes = {}, bool keepdim = false) const { return as_mask(reduce("any", axes, keepdim)); }
  Tensor all(IntArrayRef axes = {}, bool keepdim = false) const { return as_mask(reduce("all", axes, keepdim)); }
  Tensor max() const { return amax(); }
  Tensor min() const { return amin(); }
  Tensor max(const Tensor &other) const { return maximum(other); }
  Tensor min(const Tensor &other) const { return minimum(other); }
  template <class P = Pair> P max(int64_t axis, bool keepdim = false) const {
    return P(amax(axis, keepdim), argmax(axis, keepdim));
  }
  template <class P = Pair> P min(int64_t axis, bool keepdim = false) const {
    return P(amin(axis, keepdim), argmin(axis, keepdim));
  }
  Tensor argmax(optional<int64_t> axis = {}, bool keepdim = false) const {
    return run_with("argmax", axis ? *axis : kiln::Operand(), "keepdim", keepdim);
  }
  Tensor argmin(optional<int64_t> axis = {}, bool keepdim = false) const {
    return run_with("argmin", axis ? *axis : kiln::Operand(), "keepdim", keepdim);
  }
  Tensor argsort(int64_t axis = -1, bool descending = false) const;
  template <class P = Pair> P sort(int64_t axis = -1, bool descending = false) const {
    Tensor order = argsort(axis, descending);
    return P(laid_out(gather(axis, order)), order);
  }
  /* Every sort is stable. */
  template <class P = Pair> P sort(optional<bool>, int64_t axis, bool descending) const { return sort<P>(axis, descending); }
  template <class P = Pair> P topk(int64_t count, int64_t axis = -1, bool largest = true, bool = true) const {
    kiln::Tensor order;
    kiln::Operand option = kiln::Operand::field("largest", largest);
    Tensor values = kiln::apply("topk", {kiln_tensor, count, axis, kiln::Operand::table({option})}, &order);
    return P(values, Tensor(order));
  }
  Tensor cumsum(int64_t axis) const { return run("cumsum", axis); }
  Tensor cumsum(int64_t axis, ScalarType type) const { return to(type).cumsum(axis).to(type); }
  Tensor cumprod(int64_t axis) const;
  Tensor prod(optional<int64_t> axis = {}, bool keepdim = false) const;
  Tensor softmax(int64_t axis) const { return run("softmax", axis); }
  Tensor softmax(int64_t axis, ScalarType type) const { return to(type).softmax(axis); }
  Tensor log_softmax(int64_t axis) const { return run("log_softmax", axis); }
  Tensor log_softmax(int64_t axis, ScalarType type) const { return to(type).log_softmax(axis); }
  bool equal(const Tensor &other) const { return is_same_size(other) && eq(other).all().item().toBool(); }

  /* Products. */

  Tensor matmul(const Tensor &other) const;
  Tensor mm(const Tensor &other) const { return with_rank(2, "mm").matmul(other.with_rank(2, "mm")); }
  Tensor mv(const Tensor &other) const { return with_rank(2, "mv").matmul(other.with_rank(1, "mv")); }
  Tensor dot(const Tensor &other) const { return with_rank(1, "dot").matmul(other.with_rank(1, "dot")); }
  Tensor bmm(const Tensor &other) const { return with_rank(3, "bmm").matmul(other.with_rank(3, "bmm")); }
  Tensor addmm(const Tensor &a, const Tensor &b, Scalar beta = 1, Scalar alpha = 1) const {
    return accumulate(a.widened().mm(b.widened()), beta, alpha);
  }
  Tensor addmv(const Tensor &a, const Tensor &b, Scalar beta = 1, Scalar alpha = 1) const {
    return accumulate(a.widened().mv(b.widened()), beta, alpha);
  }
  Tensor baddbmm(const Tensor &a, const Tensor &b, Scalar beta = 1, Scalar alpha = 1) const {
    return accumulate(a.widened().bmm(b.widened()), beta, alpha);
  }
  KILN_INTERNAL_IN_PLACE(addmm)
  KILN_INTERNAL_IN_PLACE(addmv)
  KILN_INTERNAL_IN_PLACE(baddbmm)

  /* By index. Those that write go through the CPU. */

  Tensor index_select(int64_t axis, const Tensor &indices) const;
  Tensor gather(int64_t axis, const Tensor &indices, bool /* sparse_grad */ = false) const {
    return run("gather", axis, indices.kiln_tensor);
  }
  Tensor masked_select(const Tensor &mask) const { return run("masked_select", mask.to(kBool).kiln_tensor); }
  Tensor nonzero() const;
  Tensor index(Indices indices) const;
  Tensor &index_put_(Indices indices, Other values) const;
  Tensor &scatter_(int64_t axis, const Tensor &indices, Other values) const {
    return spread(axis, indices, values, false);
  }
  Tensor &scatter_add_(int64_t axis, const Tensor &indices, const Tensor &values) const {
    return spread(axis, indices, values, true);
  }
  Tensor &index_add_(int64_t axis, const Tensor &indices, const Tensor &values) const {
    return spread(axis, indices.along(axis, values.sizes()), values, true);
  }
  Tensor &index_copy_(int64_t axis, const Tensor &indices, const Tensor &values) const {
    return spread(axis, indices.along(axis, values.sizes()), values, false);
  }
  Tensor &index_fill_(int64_t axis, const Tensor &indices, Other value) const {
    return spread(axis, indices.along(axis, sizes()), value, false);
  }
  Tensor scatter(int64_t axis, const Tensor &indices, Other values) const {
    return clone().scatter_(axis, indices, values);
  }
  Tensor scatter_add(int64_t axis, const Tensor &indices, const Tensor &values) const {
    return clone().scatter_add_(axis, indices, values);
  }
  Tensor index_add(int64_t axis, const Tensor &indices, const Tensor &values) const {
    return clone().index_add_(axis, indices, values);
  }

#undef KILN_INTERNAL_IN_PLACE
#undef KILN_INTERNAL_UNARY
#undef KILN_INTERNAL_BINARY
#undef KILN_INTERNAL_OF_FLOATS
#undef KILN_INTERNAL_OF_ANY
#undef KILN_INTERNAL_ON_HOST
#undef KILN_INTERNAL_COMPARISON

  /* The rest is for Kiln's own headers. */

  /* What an operation gives: its operands' common dtype, a float of at least that, or bool. */
  enum Result { COMMON, INEXACT, TRUTH };
  static Tensor combine(const char *name, Other a, Other b, Result result = COMMON);
  static Tensor choose(const Tensor &condition, Other a, Other b);
  Tensor &store(const Tensor &result) const;
  /* A function that takes several steps computes 16-bit floats as float, and rounds once. */
  Tensor widened() const { return isReducedFloatingType(scalar_type()) ? to(kFloat) : *this; }
  /* For what Kiln has no operation for. With no function for integers they become floats, and with none for
   * floats those are refused. */
  Tensor on_host(const char *name, Other other, double (*real)(double, double), int64_t (*whole)(int64_t, int64_t)) const;

private:
  Tensor &self() const { return const_cast<Tensor &>(*this); }
  Tensor inexact() const { return isIntegralType(scalar_type(), true) ? to(kFloat) : *this; }
  Tensor as_mask(const Tensor &result) const { return dtype() == kByte ? result.to(kByte) : result; }
  static Tensor truths(Other other) { return combine("ne", other, 0, TRUTH); }
  Tensor run(const char *name, kiln::Operand first = {}, kiln::Operand second = {}) const;
  TensorOrScalar bound(Other given, int side) const;
  Tensor laid_out(const Tensor &result) const;
  Tensor rearranged(MemoryFormat format) const;
  Tensor each(const char *name, kiln::Operand other = {}) const;
  Tensor narrowed(const Tensor &result, const Tensor &a, const Tensor &b) const;
  Tensor run_with(const char *name, kiln::Operand axis, const char *option, bool value) const;
  Tensor reduce(const char *name, IntArrayRef axes, bool keepdim) const;
  Tensor accumulate(const Tensor &product, Scalar beta, Scalar alpha) const;
  Tensor along(int64_t axis, IntArrayRef sizes) const;
  Tensor &spread(int64_t axis, const Tensor &indices, Other values, bool adds) const;

  const Tensor &with_rank(int64_t rank, const char *caller) const {
    if (dim() != rank) kiln::fail("%s: expected a tensor of %d dimensions, got one of %d", caller, (int)rank, (int)dim());
    return *this;
  }
  template <class T> T *data_in(size_t rank) const { return with_rank(rank, "accessor").template data_ptr<T>(); }
};
/* clang-format on */

using TensorBase = Tensor;

} // namespace at

#endif
