// relu on CUDA. Memory is fastest 16 bytes at a time, so a thread takes a pack of that size.
#include <kiln/op.h>

constexpr int PACK_SIZE = 16 / sizeof(kiln_scalar);

struct __align__(16) Pack {
  kiln_scalar at[PACK_SIZE];
};

__device__ inline kiln_scalar gated(kiln_scalar gate, kiln_scalar value) {
  return kiln_get(gate) > 0 ? value : kiln_put(0);
}

// Both directions pass a value where its gate is positive. Elements after the last whole pack go one by one,
// and so do all those of a view that does not start at a multiple of 16 bytes.
__device__ inline void gate_all(const kiln_scalar *gates, const kiln_scalar *values, kiln_scalar *results,
                                int64_t n) {
  int64_t thread = blockIdx.x * (int64_t)blockDim.x + threadIdx.x, threads = gridDim.x * (int64_t)blockDim.x;
  bool aligned = ((size_t)gates | (size_t)values | (size_t)results) % sizeof(Pack) == 0;
  int64_t packs = aligned ? n / PACK_SIZE : 0;
  for (int64_t i = thread; i < packs; i += threads) {
    Pack gate = ((const Pack *)gates)[i], pack = ((const Pack *)values)[i];
    for (int k = 0; k < PACK_SIZE; k++) pack.at[k] = gated(gate.at[k], pack.at[k]);
    ((Pack *)results)[i] = pack;
  }
  for (int64_t i = packs * PACK_SIZE + thread; i < n; i += threads) results[i] = gated(gates[i], values[i]);
}

__global__ void relu_forward_cuda(const kiln_scalar *x KILN_LEN(n), kiln_scalar *y KILN_LEN(n), int64_t n) {
  gate_all(x, x, y, n);
}

__global__ void relu_backward_cuda(const kiln_scalar *y KILN_LEN(n), const kiln_scalar *dy KILN_LEN(n),
                                   kiln_scalar *dx KILN_LEN(n), int64_t n) {
  gate_all(y, dy, dx, n);
}
