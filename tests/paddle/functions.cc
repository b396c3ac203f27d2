/* Expressions that Paddle and Kiln's version of its headers must agree on. expected.txt is what Paddle gives
 * for this very file: record.py writes it. */
#include <functional>
#include <memory>
#include <sstream>

#include <paddle/extension.h>
#include <paddle/phi/core/dense_tensor.h>

using paddle::DataType;
using paddle::Tensor;
namespace p = paddle::experimental;

static void attempt(std::ostream &out, const char *expression, std::function<Tensor()> compute) {
  out << expression << " =>";
  try {
    Tensor t = compute();
    Tensor flat = t.cast(DataType::FLOAT64).copy_to(paddle::CPUPlace(), true);
    out << " " << t.dtype() << " [";
    for (int64_t extent : t.shape()) out << " " << extent;
    out << " ] :";
    for (int64_t i = 0; i < flat.numel(); i++) out << " " << flat.data<double>()[i];
  } catch (const std::exception &) {
    out << " error";
  }
  out << "\n";
}

template <class T>
static Tensor make(const Tensor &beside, std::vector<int64_t> shape, std::vector<T> values) {
  Tensor made = paddle::empty(shape, phi::CppTypeToDataType<T>::Type());
  std::copy(values.begin(), values.end(), made.data<T>());
  return made.copy_to(beside.place(), true);
}

static Tensor allocate(const paddle::Place &place) {
  phi::DenseTensor dense;
  dense.Resize({2, 1});
  dense.AllocateFrom(paddle::GetAllocator(place), DataType::INT16,
                     dense.numel() * phi::SizeOf(DataType::INT16));
  return Tensor(std::make_shared<phi::DenseTensor>(dense));
}

#define CASE(...) attempt(out, #__VA_ARGS__, [&]() -> Tensor { return __VA_ARGS__; });

/* Returns the lines as bytes. */
/* clang-format off */
static std::vector<Tensor> results(const Tensor &on) {
  std::ostringstream out;
  const Tensor x = make<float>(on, {2, 3}, {0.5, -1.25, 2, 3.5, -0.75, 1.5}), y = make<float>(on, {3}, {2, -1.25, 4});
  const Tensor n = make<int>(on, {2, 3}, {7, -7, 0, 2, 5, -3}), m = make<int>(on, {3}, {2, 2, -2});
  const Tensor picks = make<int64_t>(on, {2}, {1, 0}), mask = x > p::zeros_like(x);

  CASE(p::full({2}, 2.75, DataType::INT32)) CASE(p::full({}, 3)) CASE(p::full({1}, true, DataType::BOOL))
  CASE(p::ones({0, 2})) CASE(p::zeros_like(n)) CASE(p::ones_like(n, DataType::FLOAT64)) CASE(p::full_like(x, -1))
  CASE(x.cast(DataType::INT64)) CASE(p::cast(n, DataType::BOOL)) CASE(p::assign(x)) CASE(x.slice(1, 2))
  CASE(x + y) CASE(x - y) CASE(x * y) CASE(x / y) CASE(-x) CASE(2 - x) CASE(x * 3) CASE(1 / x) CASE(x / 2)
  CASE(n + m) CASE(n / m) CASE(n / 2) CASE(n * 2) CASE(n / (m - m)) CASE(x + picks.cast(DataType::FLOAT32))
  CASE(x < y) CASE(x <= y) CASE(x == y) CASE(x != y) CASE(x >= y) CASE(n & m) CASE(n | m) CASE(n ^ m) CASE(~n)
  CASE(~mask) CASE(mask ^ (x < y)) CASE(p::logical_and(n, m)) CASE(p::logical_or(mask, x < y)) CASE(p::logical_not(n))
  CASE(p::abs(n)) CASE(p::sign(x)) CASE(x.floor()) CASE(p::ceil(x)) CASE(x.exp()) CASE(x.abs().log())
  CASE(p::sqrt(x.abs())) CASE(p::rsqrt(x.abs())) CASE(p::sin(x)) CASE(p::cos(x)) CASE(p::tanh(x)) CASE(p::erf(x))
  CASE(p::sigmoid(x)) CASE(p::silu(x)) CASE(p::relu(x)) CASE(p::square(x)) CASE(p::reciprocal(x)) CASE(p::pow(x, 3))
  CASE(p::isnan(p::sqrt(x))) CASE(p::clip(x, -1, 2)) CASE(p::scale(x, 2, 1, true)) CASE(p::scale(x, 2, 1, false))
  CASE(p::maximum(x, y)) CASE(x.minimum(y)) CASE(p::where(mask, x, x * 10)) CASE(p::masked_select(x, mask))
  CASE(p::reshape(x, {0, 1, -1})) CASE(p::reshape(x, {4})) CASE(p::flatten(p::stack({x, x}, 1), 1, 2))
  CASE(p::unsqueeze(x, {0, -1})) CASE(p::squeeze(p::unsqueeze(x, {0, 2}), {0})) CASE(p::transpose(x, {1, 0}))
  CASE(p::expand(y, {2, -1})) CASE(p::concat({x, x * 2}, -1)) CASE(p::split(x, {1, -1}, 1)[1]) CASE(p::flip(x, {1}))
  CASE(p::split_with_num(x, 2, 0)[1]) CASE(p::split_with_num(x, 2, 1)[0]) CASE(p::slice(x, {1}, {-2}, {9}, {1}, {}))
  CASE(p::slice(x, {0}, {1}, {2}, {1}, {0})) CASE(p::gather(x, picks, 1)) CASE(p::gather(x, p::reshape(picks, {2, 1})))
  CASE(p::gather(x, p::max(picks))) CASE(p::gather(x, picks + 5)) CASE(p::index_select(x, picks, 0))
  CASE(p::sum(x)) CASE(p::sum(n, {0})) CASE(p::sum(mask, {-1}, DataType::UNDEFINED, true)) CASE(p::sum(x, {0, 1}))
  CASE(p::sum(x, {1}, DataType::FLOAT64)) CASE(p::mean(x, {1})) CASE(p::max(n, {1}, true)) CASE(p::min(x, {}, true))
  CASE(p::all(mask, {0})) CASE(p::any(mask)) CASE(p::argmax(x, 1, true, false)) CASE(p::argmin(x, 0, false, true))
  CASE(p::cumsum(n, 1)) CASE(p::cumsum(x, 1, false, true, false)) CASE(p::cumsum(x, -1, true, true, true))
  CASE(std::get<0>(p::argsort(x, 1, true))) CASE(std::get<1>(p::argsort(x))) CASE(std::get<1>(p::topk(x, 2)))
  CASE(p::softmax(x, 0)) CASE(p::log_softmax(x)) CASE(p::matmul(x, y)) CASE(p::matmul(x, x, true, false))
  CASE(p::matmul(x, x, false, true)) CASE(p::matmul(x, x)) CASE(p::full_like(allocate(on.place()), 4))

  std::string text = out.str();
  return {make<uint8_t>(paddle::ones({1}), {(int64_t)text.size()}, {text.begin(), text.end()})};
}
/* clang-format on */

PD_BUILD_OP(results).Inputs({"On"}).Outputs({"Text"}).SetKernelFn(PD_KERNEL(results));
