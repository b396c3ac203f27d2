/* The same extension for CUDA, in one file. */
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

template <class T> __global__ void add_kernel(const T *x, const T *y, T *z, int64_t count) {
  int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) z[i] = x[i] + y[i];
}

torch::Tensor add(const torch::Tensor &a, const torch::Tensor &b) {
  TORCH_CHECK(a.is_cuda() && b.is_cuda() && a.sizes() == b.sizes(), "expected CUDA tensors of one shape");
  const at::cuda::CUDAGuard guard(a.device());
  torch::Tensor left = a.contiguous(), right = b.contiguous(), sum = torch::empty_like(left);
  AT_DISPATCH_FLOATING_TYPES(a.scalar_type(), "add", [&] {
    add_kernel<<<(sum.numel() + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        left.data_ptr<scalar_t>(), right.data_ptr<scalar_t>(), sum.data_ptr<scalar_t>(), sum.numel());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return sum;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("add", &add);
}
