// A header with a kernel, a launcher and the macros that real projects write them with.
#pragma once

#ifdef __CUDACC__
#define BOTH __host__ __device__
#else
#define BOTH
#endif

#define CONFIGURATION(grid, block) <<<grid, block>>>
#define LAUNCH(kernel, ...) kernel<<<1, 1>>>(__VA_ARGS__)
#define MAKE_KERNEL(name, value) \
  __global__ void name##_kernel(int *out) { *out = value; }
#define DISPATCH(is_double, ...) \
  [&] { \
    if (is_double) { \
      using scalar_t = double; \
      return __VA_ARGS__(); \
    } \
    using scalar_t = float; \
    return __VA_ARGS__(); \
  }()

template <class T> __global__ void size_kernel(int *out) {
  *out = sizeof(T);
}

template <class T> void launch_size(int *out) {
  size_kernel<T><<<1, 1>>>(out);
}

BOTH inline int side() {
#ifdef __CUDA_ARCH__
  return 1;
#else
  return 2;
#endif
}
