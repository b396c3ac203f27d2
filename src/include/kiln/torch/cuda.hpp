/* Kiln's version of ATen/cuda and c10/cuda: streams, guards and checks, over the CUDA runtime. */
#ifndef KILN_TORCH_CUDA_HPP
#define KILN_TORCH_CUDA_HPP

#include <cuda_runtime_api.h>

#include <kiln/stream.h>
#include <kiln/torch/aten.hpp>

namespace kiln::aten {

inline const bool follows_device = (get_cuda_device = kiln_internal_get_device);

inline void check_cuda(int status, const char *file, int line) {
  if (status) fail("CUDA error at %s:%d: %s", file, line, cudaGetErrorString((cudaError_t)status));
}

} // namespace kiln::aten

#define C10_CUDA_CHECK(call) ::kiln::aten::check_cuda(call, __FILE__, __LINE__)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define AT_CUDA_CHECK C10_CUDA_CHECK

namespace c10::cuda {

using CUDAGuard = DeviceGuard;
using OptionalCUDAGuard = DeviceGuard;

inline DeviceIndex device_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : (cudaGetLastError(), 0);
}
inline DeviceIndex current_device() {
  int index;
  return C10_CUDA_CHECK(cudaGetDevice(&index)), index;
}
inline void set_device(int index) {
  C10_CUDA_CHECK(cudaSetDevice(index));
}
inline cudaError_t MaybeSetDevice(int index) {
  return cudaSetDevice(index);
}
inline void device_synchronize() {
  C10_CUDA_CHECK(cudaDeviceSynchronize());
}

/* A device's current stream, which scripts choose. */
class CUDAStream {
public:
  explicit CUDAStream(int device) : device_(device < 0 ? current_device() : device) {
    CUDAGuard guard(device);
    stream_ = kiln_current_stream();
  }
  cudaStream_t stream() const {
    return stream_;
  }
  operator cudaStream_t() const {
    return stream();
  }
  DeviceIndex device_index() const {
    return device_;
  }
  Device device() const {
    return {kCUDA, device_};
  }
  void synchronize() const {
    CUDAGuard guard(device_);
    C10_CUDA_CHECK(cudaStreamSynchronize(stream()));
  }

private:
  int device_;
  cudaStream_t stream_;
};

inline CUDAStream getCurrentCUDAStream(int device = -1) {
  return CUDAStream(device);
}
inline CUDAStream getDefaultCUDAStream(int device = -1) {
  return CUDAStream(device);
}

} // namespace c10::cuda

namespace at::cuda {

using namespace c10::cuda;

namespace detail {

using at::native::canUse32BitIndexMath;

template <class T, class Index> TensorInfo<T, Index> getTensorInfo(const Tensor &tensor) {
  TensorInfo<T, Index> info = {tensor.data_ptr<std::remove_const_t<T>>(), {}, {}, (int)tensor.dim()};
  static_assert(sizeof info.sizes == KILN_MAX_DIMS * sizeof(Index));
  for (int axis = 0; axis < info.dims; axis++)
    info.sizes[axis] = (Index)tensor.size(axis), info.strides[axis] = (Index)tensor.stride(axis);
  return info;
}

} // namespace detail

inline bool is_available() {
  return device_count() > 0;
}
inline int64_t getNumGPUs() {
  return device_count();
}
inline int warp_size() {
  return C10_WARP_SIZE;
}

inline cudaDeviceProp *getDeviceProperties(int device) {
  static const std::vector<cudaDeviceProp> all = [] {
    std::vector<cudaDeviceProp> found(device_count());
    for (size_t i = 0; i < found.size(); i++) C10_CUDA_CHECK(cudaGetDeviceProperties(&found[i], (int)i));
    return found;
  }();
  return const_cast<cudaDeviceProp *>(
      &ArrayRef<cudaDeviceProp>(all).at(device < 0 ? current_device() : device));
}
inline cudaDeviceProp *getCurrentDeviceProperties() {
  return getDeviceProperties(-1);
}

} // namespace at::cuda

namespace torch::cuda {
using namespace at::cuda;
inline void synchronize() {
  device_synchronize();
}
} // namespace torch::cuda

#endif
