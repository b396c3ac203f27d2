/* A PyTorch extension for CUDA. Its elements, accessors and macros must mean the same to both halves. */
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/detail/IndexUtils.cuh>
#include <c10/cuda/CUDAGuard.h>
#include <functional>
#include <torch/extension.h>

#define BODY(...) __VA_ARGS__
struct Halve : std::unary_function<float, float> {
  __device__ result_type operator()(argument_type x) const BODY({ return x / 2; })
};

/* CUDA has a function of this name for host code too. */
template <class T> T rsqrt(T x);
template <> float rsqrt(float x) {
  return 1 / sqrtf(x);
}

#if TORCH_VERSION_MAJOR >= 2
template <class T> using Rows = torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits>;
#endif

template <class T> __global__ void column_kernel(const Rows<T> rows, T *sums, T *lowest) {
  CUDA_KERNEL_LOOP(i, rows.size(0) * rows.size(1)) {
    at::acc_type<T, true> value = rows[i / rows.size(1)][i % rows.size(1)];
    gpuAtomicAdd(&sums[i % rows.size(1)], T(Halve()(value)) * 2);
    if (i == 0) *lowest = std::numeric_limits<T>::lowest();
  }
}

/* Its operator has the same name. */
__global__ void negate(at::Half *x) {
  __half own = *x;
  *x = __hneg(own);
}

static std::tuple<at::Tensor, at::Tensor> column_sums(const at::Tensor &x) {
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  at::Tensor sums = x.new_zeros({x.size(1)}), lowest = at::empty({}, at::dtype(x.dtype()).device(at::kCUDA));
  AT_DISPATCH_FLOATING_TYPES_AND(at::kHalf, x.scalar_type(), "column_sums", [&] {
    column_kernel<scalar_t>
        <<<1, at::cuda::getCurrentDeviceProperties()->warpSize, 0, at::cuda::getCurrentCUDAStream()>>>(
            x.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(), sums.data_ptr<scalar_t>(),
            lowest.data_ptr<scalar_t>());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return {sums, lowest};
}

/* It writes to `x` in each of the runtime's ways but the last, which reads it. */
static void transfer(at::Tensor x, int64_t way) {
  at::Tensor other = at::ones_like(x);
  void *own = x.data_ptr(), *others = other.data_ptr();
  size_t size = x.nbytes();
  if (way == 1) cudaMemsetAsync(own, 0, size);
  if (way == 2) cudaMemcpy(own, others, size, cudaMemcpyDeviceToDevice);
  if (way == 3) cudaMemcpy2D(own, size, others, size, size, 1, cudaMemcpyDeviceToDevice);
  if (way == 4) cudaMemcpyPeer(own, 0, others, 0, size);
  if (way == 5) cudaMemcpy(others, own, size, cudaMemcpyDeviceToDevice);
}

__global__ void flatten_kernel(const at::cuda::detail::TensorInfo<float, int> from, float *to) {
  to[threadIdx.x] = from.data[at::cuda::detail::IndexToOffset<float, int, -1>::get(threadIdx.x, from)];
}

static at::Tensor flatten(at::Tensor x) {
  at::Tensor flat = x.new_empty({x.numel()});
  flatten_kernel<<<1, x.numel()>>>(at::cuda::detail::getTensorInfo<float, int>(x), flat.data_ptr<float>());
  return flat;
}

TORCH_LIBRARY(demo, m) {
  m.def("flatten", ::flatten);
  m.def("transfer", transfer);
  m.def("file", [] { return std::string(__FILE__); });
  m.def("column_sums(Tensor x) -> (Tensor, Tensor)");
  m.def("stream() -> int", [] { return (int64_t)at::cuda::getCurrentCUDAStream().stream(); });
  m.def("negate(Tensor(a!) x, int threads=1) -> ()");
}
TORCH_LIBRARY_IMPL(demo, CUDA, m) {
  m.impl("column_sums", column_sums);
  m.impl("negate", [](at::Tensor &x, int64_t threads) {
    negate<<<1, threads>>>(x.data_ptr<at::Half>());
    AT_CUDA_CHECK(cudaGetLastError());
  });
}
TORCH_LIBRARY_IMPL(demo, CPU, m) {
  m.impl("column_sums", [](at::Tensor x) { return std::make_tuple(x.sum(0), at::Tensor()); });
}
