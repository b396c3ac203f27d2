/* The device's half of the op in kernels.cc. */
#include "paddle/extension.h"

/* It has the name of the op. */
template <class T> __global__ void square(const T *x, const T *y, T *out, int64_t count) {
#ifdef PADDLE_WITH_CUDA
  CUDA_KERNEL_LOOP(i, count) out[i] = x[i] * y[i];
#endif
}

template <class T> static void launch(const paddle::Tensor &x, const paddle::Tensor &y, paddle::Tensor &out) {
  square<<<2, 2, 0, x.stream()>>>(x.data<T>(), y.data<T>(), out.mutable_data<T>(x.place()), x.numel());
}

paddle::Tensor multiply_on_device(const paddle::Tensor &x, const paddle::Tensor &y) {
  PD_CHECK(x.place() == paddle::DefaultGPUPlace());
  paddle::Tensor out(paddle::PlaceType::kGPU, x.shape());
  if (x.dtype() == paddle::DataType::BFLOAT16)
    launch<paddle::bfloat16>(x, y, out);
  else if (x.dtype() == paddle::DataType::COMPLEX64)
    launch<paddle::complex64>(x, y, out);
  else
    PD_DISPATCH_FLOATING_AND_HALF_TYPES(x.dtype(), "multiply", [&] { launch<data_t>(x, y, out); });
  return out;
}
