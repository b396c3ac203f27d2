// conj on CUDA, with one thread per element.
#include "conj.h"

__global__ void conjugate_cuda(const kiln_scalar *x KILN_LEN(n), kiln_scalar *y KILN_LEN(n), int64_t n) {
  int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x;
  if (i < n) y[i] = conjugate_element(x[i]);
}
