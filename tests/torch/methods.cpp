/* Expressions that PyTorch and Kiln's version of its headers must agree on. expected.txt is what PyTorch
 * gives for this very file: record.py writes it. */
#include <torch/extension.h>

using namespace torch::indexing;
using torch::Tensor;

static std::string describe(const char *expression, const Tensor &t) {
  std::ostringstream out;
  out << expression << " => " << t.scalar_type() << " " << t.sizes() << " :";
  Tensor flat = t.to(torch::kCPU, torch::kDouble).contiguous();
  for (int64_t i = 0; i < flat.numel(); i++) out << " " << flat.data_ptr<double>()[i];
  return out.str();
}

static Tensor list(at::IntArrayRef integers) {
  return torch::tensor(integers.vec());
}

static Tensor list(bool truth) {
  return torch::full({}, truth);
}

static void attempt(std::vector<std::string> &lines, const char *expression,
                    std::function<Tensor()> compute) {
  try {
    lines.push_back(describe(expression, compute()));
  } catch (const std::exception &) {
    lines.push_back(std::string(expression) + " => error");
  }
}

#define CASE(...) attempt(lines, #__VA_ARGS__, [&]() -> Tensor { return __VA_ARGS__; })

/* clang-format off */
static std::vector<std::string> results(const std::string &place) {
  std::vector<std::string> lines;
  const torch::Device on(place);
  const Tensor x = torch::tensor({0.5, -1.25, 2.0, 3.5, -0.75, 1.5}).reshape({2, 3}).to(on);
  const Tensor n = torch::tensor({3, -1, 0, 2, 5, 2}).reshape({2, 3}).to(on);
  const Tensor cube = torch::arange(24, x.options()).view({2, 3, 4}), i = torch::tensor({2, 0}).to(on);
  const Tensor half = x.to(at::kHalf), bytes = n.abs().to(at::kByte), mask = x > 0, big = half * 200;
  const Tensor turned = cube.permute({2, 0, 1}), last = cube.unsqueeze(0).contiguous(at::MemoryFormat::ChannelsLast);

  /* Factories. */
  CASE(torch::zeros({2, 0}, n.options())); CASE(torch::ones(2)); CASE(torch::full({2}, 3)); CASE(torch::full({}, 1.5));
  CASE(torch::full({1}, -1, at::kByte)); CASE(torch::full_like(x, 2, at::kInt)); CASE(at::zeros({0, 0}, x.type()));
  CASE(torch::arange(1, 2, 0.3)); CASE(torch::arange(5, 0, -2)); CASE(torch::arange(3, 0)); CASE(torch::eye(2, 3));
  CASE(torch::linspace(-1, 1, 5)); CASE(n.new_full({2}, 7.9)); CASE(x.new_ones({1}, at::dtype(at::kBool)));
  CASE(std::get<0>(torch::randperm(5).sort())); CASE(torch::randint(3, 4, {2})); CASE(torch::rand({9}).lt(1).all());
  CASE(torch::multinomial(x.gt(2).to(at::kFloat)[1], 3, true)); CASE(torch::multinomial(x.abs().pow(90).to(at::kDouble), 4));
  CASE(torch::multinomial(x.to(at::kDouble).abs().pow(90), 3)); CASE(torch::multinomial(x, 1)); CASE(torch::multinomial(x * 0, 1));
  CASE(torch::multinomial(x.clamp_min(0), 40000, true).to(at::kDouble).mean(1).mul(5).round()); CASE(torch::multinomial(n.abs(), 1));
  CASE(torch::multinomial(x.clamp_min(0)[0].expand({9000, 3}), 1).to(at::kDouble).mean().mul(5).round());
  CASE(torch::from_blob(x.cpu().data_ptr(), {0}, at::kInt)); CASE(list(torch::empty_strided({2, 3}, {1, 4}).strides()));

  /* Promotion. */
  CASE(n * 0.5); CASE(n / 2); CASE(n + x); CASE(n.to(at::kInt) * n[0][0]); CASE(half * x); CASE(half * 1e-5 * 1e5);
  CASE(bytes + n.to(at::kChar)); CASE(bytes - 3); CASE(mask + mask); CASE(mask * 2); CASE(x * torch::full({}, 2.0, at::kDouble));
  CASE(n * torch::full({}, 0.5, at::kDouble)); CASE(half + x.to(at::kBFloat16)); CASE(2 / x); CASE(1 - n); CASE(-n);
  CASE(n.clone().add_(x)); CASE(half.clone().add_(x)); CASE(x[0].clone().add_(x)); CASE(n.exp()); CASE(n < 0.5);

  /* Element by element. */
  CASE(x.add(n, 2)); CASE(x.sub(1, 3)); CASE(x.pow(2)); CASE(n.pow(2)); CASE(n.abs().pow(0.5)); CASE(x.reciprocal());
  CASE(at::sigmoid(x)); CASE(x.abs().rsqrt()); CASE(x.abs().log2()); CASE(x.round()); CASE(x.trunc()); CASE(x.sign());
  CASE(x.clamp(0, 2)); CASE(n.clamp(c10::nullopt, 1.5)); CASE(at::max(x, n)); CASE(x.relu()); CASE(at::elu(x, 2));
  CASE(at::leaky_relu(x)); CASE(at::gelu(x)); CASE(at::silu(x)); CASE(x.lerp(x * 3, 0.25)); CASE(x.addcmul(x, x, 2));
  CASE(x.addcdiv(x, x + 9)); CASE(at::where(mask, n, x)); CASE(at::where(mask, 1, 0)); CASE(n.masked_fill(mask, 9));
  CASE((x / 0 * mask).isnan()); CASE(~mask | (n == 2)); CASE(n.logical_xor(x));
  CASE(list(x.equal(x + 0))); CASE(list(at::allclose(x, x + 1e-3))); CASE(x + cube);

  /* Along axes. */
  CASE(cube.sum({0, -1})); CASE(at::sum(cube, {1}, true)); CASE(bytes.sum()); CASE(mask.sum(0)); CASE(x.sum(at::kDouble));
  CASE(cube.mean({0, 2}, true)); CASE(n.mean()); CASE(x.var(1)); CASE(x.var(false)); CASE(x.norm()); CASE(x.norm(1, {0}));
  CASE(x.max()); CASE(std::get<0>(x.min(1, true))); CASE(std::get<1>(at::max(x, 0))); CASE(cube.amax({0, 1}));
  CASE(x.argmax()); CASE(mask.any(0)); CASE(mask.all()); CASE(bytes.cumsum(1)); CASE(x.softmax(-1)); CASE(x.log_softmax(0));
  CASE(std::get<0>(x.sort(1, true))); CASE(std::get<1>(n.sort(true, 1, false))); CASE(std::get<1>(x.topk(2, 1, false)));
  CASE(x.sum({0, 0})); CASE(x.sum(2));

  /* Products. */
  CASE(x.mm(x.t())); CASE(x.mv(x[0])); CASE(x[0].dot(x[1])); CASE(cube.bmm(cube.transpose(1, 2))); CASE(x.mm(n.t()));
  CASE(x.matmul(cube)); CASE(at::addmm(x[0], x.t(), x, 2, 3)); CASE(at::linear(x, x, i.to(at::kFloat))); CASE(x.mm(x[0]));
  CASE(torch::full({2, 2}, NAN, x.options()).addmm_(x, x.t(), 0, 1));

  /* Views and layouts. */
  CASE(cube.slice(2, -3, 99, 2)); CASE(cube.slice(1, 2, 1)); CASE(cube.narrow(2, -2, 1)); CASE(cube.narrow(0, 1, 2));
  CASE(cube[-1].select(1, 2)); CASE(cube[2]); CASE(cube.permute({2, 0, 1}).flatten(1)); CASE(x.t().view({-1}));
  CASE(x.t().reshape({-1})); CASE(x.view({4, -1})); CASE(x.view({1, 6, 1}).squeeze(-1)); CASE(x.unsqueeze(1).squeeze());
  CASE(x[0].expand({2, -1})); CASE(x.repeat({2, 1, 2})); CASE(cube.flip({0, 2})); CASE(x.view(at::kInt)[0][0]);
  CASE(cube.chunk(3, 2).back()); CASE(cube.split(2, 1)[1]); CASE(cube.split_with_sizes({1, 3}, 2)[0]); CASE(x.unbind(1)[2]);
  CASE(list(at::empty_like(x.t()).strides())); CASE(list(x.t().clone().strides())); CASE(list(x.t().to(at::kInt).strides()));
  CASE(list(at::zeros_like(cube.slice(2, 0, 2)).strides())); CASE(list(at::empty_like(x.t(), at::MemoryFormat::Contiguous).strides()));
  CASE(list(cube.unsqueeze(0).contiguous(at::MemoryFormat::ChannelsLast).strides()));
  CASE(list(cube.unsqueeze(0).permute({0, 3, 1, 2}).is_contiguous(at::MemoryFormat::ChannelsLast)));
  CASE(x.clone().resize_({2, 2})); CASE(x.clone().resize_({8}).narrow(0, 0, 6)); CASE(x.clone().unsqueeze_(0).transpose_(0, 2));
  CASE(at::cat({x, n}, 1)); CASE(at::cat({x.new_empty({0}), x})); CASE(at::cat({x, x.t()})); CASE(at::stack({x, x}, -1));

  /* By index. */
  CASE(x.index_select(1, i)); CASE(x.gather(1, i.view({2, 1}))); CASE(x.masked_select(mask)); CASE(n.nonzero()); CASE(n[0].nonzero());
  CASE(cube.index({1, Slice(None, None, 2), None, -1})); CASE(cube.index({"...", i})); CASE(cube.index({mask}));
  CASE(cube.index({Slice(), i, i})); CASE(cube.index({i / 2 > 0, Slice(), i[0]})); CASE(cube.index({i.clamp_max(1), Slice(), i}));
  CASE(cube.index({0, Slice(), i})); CASE(cube.index({Slice(), n.clamp_max(2)})); CASE(cube.index({i}));
  CASE(x.clone().index_put_({mask}, 0)); CASE(x.clone().index_put_({Slice(), i}, x.slice(1, 1))); CASE(x.clone().index_put_({0}, x[1]));
  CASE(x.scatter(1, i.view({2, 1}), 9)); CASE(n.scatter_add(0, n.abs().clamp_max(1), n)); CASE(x.index_add(1, i, x.slice(1, 1)));
  CASE(x.clone().index_fill_(1, i, 7)); CASE(x.scatter(0, i.view({1, 2}), 9));

  /* Writing. */
  CASE([&] { Tensor y = x.clone(); y[0] = 4; y[1] = n[0]; y.select(1, 0) *= 2; return y; }());
  CASE([&] { Tensor y = x.new_empty({0}); at::mul_out(y, x, n); return y; }());
  CASE([&] { Tensor y = x.clone(), z = y; y.resize_({3}); return z; }());
  CASE(torch::full({}, x[1][0].item<float>() + half[0][1].item().toInt() + bytes[0][0].item<int>()));
  CASE(torch::full({}, x.item<float>())); CASE(torch::full({}, (n[0][0] * 100).item<int8_t>()));

  /* An elementwise result has its operands' layout. */
  CASE(list((turned * 2).strides())); CASE(list(turned.exp().strides())); CASE(list((-turned).strides()));
  CASE(list((turned[0] + turned).strides())); CASE(list((turned > 3).strides()));
  CASE(list((turned.contiguous() + turned).strides())); CASE(list(turned.relu().strides()));
  CASE(list(turned.log1p().strides())); CASE(list((turned.add(turned, 2)).strides()));
  CASE(list(at::where(turned > 3, turned, 0).strides())); CASE(list(turned.masked_fill(turned > 3, 0).strides()));
  CASE(list(at::empty_like(turned.slice(0, 0, 2)).strides())); CASE(list(turned.slice(0, 0, 2).abs().strides()));
  CASE(list(x[0].expand({2, 3}).clone().strides())); CASE(list(at::cat({last, last}, 1).strides()));
  CASE(list(at::cat({last, last.contiguous()}).strides())); CASE(list(turned.cumprod(1).strides()));
  CASE(list(turned.softmax(1).strides())); CASE(list(turned.cumsum(1).strides())); CASE(list(turned.sum(1).strides()));
  CASE(list(at::gelu(turned).strides())); CASE(list(turned.flip({1}).strides())); CASE(list(turned.argsort().strides()));
  CASE(list(std::get<0>(turned.sort()).strides())); CASE(list(at::stack({last[0], last[0]}).strides()));

  /* Half is rounded once, and its steps do not overflow. */
  CASE(half.addcmul(big, big, 1e-3)); CASE(half.addcdiv(big, half / 1000, 1e-3)); CASE((big * 90).lerp(big * -90, 0.25));
  CASE((big * -90).add(big * 50, 2)); CASE(at::gelu(half * 3)); CASE(at::silu(half * 11)); CASE(at::elu(half / 1000));
  CASE(at::elu(x * 1e-6)); CASE(half[0].addmm(big.t(), big, 1, 1e-3));
  CASE(torch::tensor({1e-30, 1.0, 1e30, 1e30}).to(on).cumprod(0)); CASE(half.std(1)); CASE(half.softmax(1, at::kFloat));
  CASE(half.sum()); CASE(half == 0.5001);

  /* Integers, and division that rounds. */
  CASE(n.div(2, "floor")); CASE(n.div(-2, "trunc")); CASE(n.clone().div_(n[1], "floor")); CASE(n.floor_divide(n));
  CASE(n % -2); CASE(n.fmod(-2)); CASE(x % 0.75); CASE(at::fmod(x, n[1])); CASE(x.floor_divide(0.1));
  CASE(x.div(0.1, "trunc")); CASE(n.floor_divide(0.5)); CASE((n + (int64_t(1) << 60)).floor_divide(3) % 10); CASE(n & 6);
  CASE(n | bytes); CASE(~bytes); CASE(mask ^ true); CASE(x & 1); CASE((x * 100).to(at::kByte));
  CASE((x * 100).to(at::kChar)); CASE(x.to(at::kBool)); CASE(bytes + 300); CASE(bytes * -200); CASE(n.to(at::kChar) * 200);
  CASE(bytes < 258); CASE(bytes.any()); CASE(mask.cumsum(1)); CASE(mask.abs()); CASE(mask.max()); CASE(mask.clamp_min(0));
  CASE(bytes.clamp(-5, 2)); CASE(bytes.clamp_max(258)); CASE(n.to(at::kInt) * 2654435761);
  CASE(at::pow(2, torch::arange(40, x.options())).log2().floor().sum());
  CASE(torch::full({}, 1000.0, x.options().dtype(at::kDouble)).log10().floor()); CASE(n.expm1()); CASE((x / 4).acos());

  /* No dimensions, and memory that is kept. */
  CASE(x[0][0].index_select(0, i.slice(0, 1))); CASE(x[0][0].index_select(0, i)); CASE(x.index_select(1, i[0]));
  CASE(x[0][0].cumsum(0)); CASE(x[0][0].softmax(0)); CASE(x[0][0].flip({0})); CASE(x[0][0].transpose(0, -1));
  CASE(x[0][0].nonzero()); CASE(x[0][0].argmax(0)); CASE(x.clone().resize_({1}).resize_({6}));
  CASE(x.slice(1, 0, 0).sum(1)); CASE(x.slice(1, 0, 0).max()); CASE(x.clone().mul_(cube.view({4, 2, 3})));
  CASE([&] { Tensor y = cube.clone(); y.transpose(0, 2).slice(0, 1, 4, 2).mul_(-1); return y[1]; }());
  return lines;
}
/* clang-format on */

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("results", &results);
}
