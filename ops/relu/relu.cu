// relu on CUDA, with one thread per element.
#include <kiln/op.h>

__global__ void relu_forward_cuda(const kiln_scalar *x KILN_LEN(n), kiln_scalar *y KILN_LEN(n), int64_t n) {
  int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x;
  if (i >= n) return;
  kiln_acc value = kiln_get(x[i]);
  y[i] = kiln_put(value > 0 ? value : 0);
}

__global__ void relu_backward_cuda(const kiln_scalar *y KILN_LEN(n), const kiln_scalar *dy KILN_LEN(n),
                                   kiln_scalar *dx KILN_LEN(n), int64_t n) {
  int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x;
  if (i < n) dx[i] = kiln_put(kiln_get(y[i]) > 0 ? kiln_get(dy[i]) : 0);
}
