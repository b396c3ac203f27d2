/* A small PyTorch extension for the CPU. Kiln and PyTorch both build this very file. */
#include <torch/extension.h>

torch::Tensor add(const torch::Tensor &a, const torch::Tensor &b) {
  TORCH_CHECK(a.sizes() == b.sizes(), "the shapes differ: ", a.sizes(), " and ", b.sizes());
  torch::Tensor left = a.contiguous(), right = b.contiguous(), sum = torch::empty_like(left);
  AT_DISPATCH_FLOATING_TYPES(a.scalar_type(), "add", [&] {
    const scalar_t *x = left.data_ptr<scalar_t>(), *y = right.data_ptr<scalar_t>();
    scalar_t *z = sum.data_ptr<scalar_t>();
    for (int64_t i = 0, count = sum.numel(); i < count; i++) z[i] = x[i] + y[i];
  });
  return sum;
}

/* It makes no tensor, so it shows the cost of the call alone. */
int64_t count(const torch::Tensor &a, const torch::Tensor &b) {
  return a.numel() + b.numel();
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("add", &add);
  m.def("count", &count);
}
