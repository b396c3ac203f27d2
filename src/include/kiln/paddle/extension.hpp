/* Kiln's version of paddle/extension.h, which the other headers under paddle/ stand for too. Here are its
 * device contexts and allocators; the files that it includes have the rest.
 *
 * These headers are written from Paddle's documented behaviour, and need nothing of it. What they lack is a
 * compile error. */
#ifndef KILN_PADDLE_EXTENSION_HPP
#define KILN_PADDLE_EXTENSION_HPP

#if __cplusplus < 201703L
#error "Kiln's version of Paddle's headers needs C++17, as Paddle does"
#endif

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

/* The other standard headers that the sources need: see lua/kiln/source/frameworks.lua. */
#if __has_include(<kiln/internal/implied.hpp>)
#include <kiln/internal/implied.hpp>
#endif

/* The name is in a macro so that Kiln does not look for CUDA on behalf of a module that has none. */
#ifdef PADDLE_WITH_CUDA
#define KILN_INTERNAL_CUDA_RUNTIME <cuda_runtime.h>
#include KILN_INTERNAL_CUDA_RUNTIME
#endif

#include <kiln/framework_helpers.h>
#include <kiln/paddle/functions.hpp>
#include <kiln/paddle/ops.hpp>
#include <kiln/scalar_limits.hpp>

#ifndef HOSTDEVICE
#define HOSTDEVICE KILN_HOST_DEVICE
#endif
#define PADDLE_API

namespace phi {

/* It stands for its place. Every device's work goes to the stream that scripts have made current. */
struct DeviceContext {
  Place place;

  const Place &GetPlace() const {
    return place;
  }
  gpuStream_t stream() const {
    return is_gpu_place(place) ? kiln_current_stream() : nullptr;
  }
};
using CPUContext = DeviceContext;
using GPUContext = DeviceContext;
using Allocator = DeviceContext;

struct DeviceContextPool {
  static DeviceContextPool &Instance() {
    static DeviceContextPool pool;
    return pool;
  }
  template <AllocationType = AllocationType::UNDEFINED> DeviceContext *Get(const Place &place) {
    int index = place.kiln_device().is_cuda() ? 1 + place.device : 0;
    if (index < 0 || index > MAX_DEVICES) kiln::fail("there is no CUDA device %d", place.device);
    return &contexts_[index];
  }

private:
  enum { MAX_DEVICES = 64 };
  DeviceContext contexts_[1 + MAX_DEVICES] = {{CPUPlace()}};

  DeviceContextPool() {
    for (int index = 0; index < MAX_DEVICES; index++) contexts_[1 + index].place = GPUPlace(index);
  }
};

/* Enough of it to make a tensor from an allocator. */
struct DenseTensor {
  paddle::Tensor kiln_handle;

  DenseTensor &Resize(const DDim &dims) {
    return kiln_handle.reshape(dims.GetData()), *this;
  }
  int64_t numel() const {
    return kiln_handle.numel();
  }
  void *AllocateFrom(Allocator *allocator, DataType type, size_t bytes = 0) {
    if (bytes > numel() * SizeOf(type)) kiln::fail("AllocateFrom: the size is more than the shape needs");
    kiln_handle = paddle::empty(kiln_handle.dims(), type, allocator->place);
    return kiln_handle.data();
  }
};

} // namespace phi

namespace paddle {

inline phi::Allocator *GetAllocator(const Place &place) {
  return phi::DeviceContextPool::Instance().Get(place);
}

namespace experimental {
using phi::DeviceContextPool;
}

} // namespace paddle

#endif
