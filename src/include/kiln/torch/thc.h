/* Kiln's version of THC, which was TH for CUDA. Its state holds nothing. C++ extensions went on including it
 * until 2021, for a few helpers beside ATen. */
#ifndef KILN_TORCH_THC_H
#define KILN_TORCH_THC_H

#include <kiln/stream.h>
#include <kiln/torch/th.h>

typedef struct THCState THCState;

#ifdef __cplusplus
#include <kiln/torch/cuda.hpp>

#define THCudaCheck(call) C10_CUDA_CHECK(call)

inline void *THCudaMalloc(THCState *, size_t bytes) {
  void *data;
  return C10_CUDA_CHECK(cudaMalloc(&data, bytes)), data;
}
inline void THCudaFree(THCState *, void *data) {
  C10_CUDA_CHECK(cudaFree(data));
}
#else
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
typedef struct CUstream_st *cudaStream_t;
#endif

/* Extensions declare it, and PyTorch's loader defined it. */
THCState *state __attribute__((weak));

#define THCudaCheck(call)                                                                                    \
  do {                                                                                                       \
    cudaError_t kiln_error = (call);                                                                         \
    if (kiln_error != cudaSuccess) THError("CUDA error: %s", cudaGetErrorString(kiln_error));                \
  } while (0)
#endif

#define THCState_getCurrentStream(state) kiln_current_stream()

#define KILN_INTERNAL_THC_STATE() THCState *kiln_state __attribute__((unused)),
#define KILN_INTERNAL_THC_TYPE(Name, Host, real, dtype)                                                      \
  KILN_INTERNAL_TH_TYPE(Name, real, dtype, KILN_CUDA, KILN_INTERNAL_THC_STATE,                               \
                        THCState *kiln_state __attribute__((unused)))                                        \
  static inline int Name##_getDevice(KILN_INTERNAL_THC_STATE() THTensor *t) {                                \
    return t->kiln_device_of.device_id;                                                                      \
  }                                                                                                          \
  static inline void Host##_copyCuda(KILN_INTERNAL_THC_STATE() THTensor *t, THTensor *from) {                \
    kiln_internal_th_copy(t, from);                                                                          \
  }

KILN_INTERNAL_THC_TYPE(THCudaByteTensor, THByteTensor, uint8_t, KILN_UINT8)
KILN_INTERNAL_THC_TYPE(THCudaIntTensor, THIntTensor, int32_t, KILN_INT32)
KILN_INTERNAL_THC_TYPE(THCudaLongTensor, THLongTensor, int64_t, KILN_INT64)
KILN_INTERNAL_THC_TYPE(THCudaTensor, THFloatTensor, float, KILN_FLOAT32)
KILN_INTERNAL_THC_TYPE(THCudaDoubleTensor, THDoubleTensor, double, KILN_FLOAT64)

#endif
