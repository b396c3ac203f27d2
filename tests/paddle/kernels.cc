/* An op for both devices. The macro must be there before any header, since Paddle's build passes it as a
 * flag. */
#ifdef PADDLE_WITH_CUDA
#define HAS_DEVICE
#endif

#include "paddle/extension.h"

paddle::Tensor multiply_on_device(const paddle::Tensor &x, const paddle::Tensor &y);

static paddle::Tensor multiply(const paddle::Tensor &x, const paddle::Tensor &y) {
#ifdef HAS_DEVICE
  PADDLE_ENFORCE_GPU_SUCCESS(cudaStreamSynchronize(x.stream()));
  if (x.is_gpu()) return multiply_on_device(x, y);
#endif
  PD_CHECK(x.is_cpu(), "it was built without CUDA");
  return x * y;
}

std::vector<paddle::Tensor> forward(const paddle::Tensor &x) {
  return {multiply(x, x)};
}
std::vector<paddle::Tensor> backward(const paddle::Tensor &x, const paddle::Tensor &dy) {
  return {multiply(x, dy) * 2};
}

PD_BUILD_OP(square).Inputs({"X"}).Outputs({"Y"}).SetKernelFn(PD_KERNEL(forward));
PD_BUILD_GRAD_OP(square)
    .Inputs({"X", paddle::Grad("Y")})
    .Outputs({paddle::Grad("X")})
    .SetKernelFn(PD_KERNEL(backward));

std::vector<paddle::Tensor> stream_of(const paddle::Tensor &x) {
  return {paddle::full({}, (int64_t)x.stream(), paddle::DataType::INT64)};
}

PD_BUILD_OP(stream).Inputs({"X"}).Outputs({"Address"}).SetKernelFn(PD_KERNEL(stream_of));
