/* Three nearest neighbours and three-point interpolation on the device. In every kernel a thread takes one
 * query, and clouds lie along the grid's z. */
#include "../common/cloud/device.cuh"

constexpr int TILE = 512;

/* The block stages the known points through shared memory, where each read is a broadcast; padding them to
 * four makes it one wide load. */
__global__ void three_nearest_cuda(const kiln_scalar *__restrict__ queries KILN_LEN(batch * n * 3),
                                   const kiln_scalar *__restrict__ known KILN_LEN(batch * m * 3),
                                   int64_t *__restrict__ indices KILN_LEN(batch * n * 3),
                                   kiln_scalar *__restrict__ distances KILN_LEN(batch * n * 3), int64_t batch,
                                   int64_t n, int m) {
  __shared__ __align__(16) kiln_scalar tile[TILE][4];
  const int64_t i = global_thread();
  for (int64_t b = blockIdx.z; n > 0 && b < batch; b += gridDim.z) {
    const int64_t at = (b * n + (i < n ? i : 0)) * 3;
    const kiln_scalar x = queries[at], y = queries[at + 1], z = queries[at + 2];
    kiln_scalar best[3] = {infinity<kiln_scalar>(), infinity<kiln_scalar>(), infinity<kiln_scalar>()};
    int nearest[3] = {0, 0, 0};
    for (int64_t base = 0; base < m; base += TILE) {
      const int count = int(m - base < TILE ? m - base : TILE);
      __syncthreads();
      for (int j = threadIdx.x; j < count * 3; j += blockDim.x)
        tile[j / 3][j % 3] = known[(b * m + base) * 3 + j];
      __syncthreads();
#pragma unroll 4
      for (int j = 0; j < count; j++) {
        const kiln_scalar distance = squared_length(tile[j][0] - x, tile[j][1] - y, tile[j][2] - z);
        if (!(distance < best[2])) continue;
        best[2] = distance, nearest[2] = int(base) + j;
#pragma unroll
        for (int rank = 1; rank >= 0; rank--) {
          if (!(distance < best[rank])) break;
          best[rank + 1] = best[rank], nearest[rank + 1] = nearest[rank];
          best[rank] = distance, nearest[rank] = int(base) + j;
        }
      }
    }
#pragma unroll
    for (int rank = 0; rank < 3; rank++)
      if (i < n) indices[at + rank] = nearest[rank], distances[at + rank] = best[rank];
  }
}

/* This and its gradient keep a query's indices and weights in registers for every gridDim.y-th channel. */
__global__ void interpolate_cuda(const kiln_scalar *__restrict__ features KILN_LEN(batch * channels * m),
                                 const int64_t *__restrict__ indices KILN_LEN(batch * n * 3),
                                 const kiln_scalar *__restrict__ weights KILN_LEN(batch * n * 3),
                                 kiln_scalar *__restrict__ out KILN_LEN(batch * channels * n), int64_t batch,
                                 int64_t channels, int64_t m, int64_t n) {
  const int64_t i = global_thread();
  for (int64_t b = blockIdx.z; i < n && b < batch; b += gridDim.z) {
    const int64_t tap = (b * n + i) * 3, at[3] = {indices[tap], indices[tap + 1], indices[tap + 2]};
    const kiln_scalar weight[3] = {weights[tap], weights[tap + 1], weights[tap + 2]};
    for (int64_t row = b * channels + blockIdx.y; row < (b + 1) * channels; row += gridDim.y) {
      const kiln_scalar *values = features + row * m;
      out[row * n + i] = unfused_product(weight[0], values[at[0]]) +
                         unfused_product(weight[1], values[at[1]]) +
                         unfused_product(weight[2], values[at[2]]);
    }
  }
}

/* Adds to grad_features. */
__global__ void interpolate_grad_cuda(const kiln_scalar *__restrict__ grad KILN_LEN(batch * channels * n),
                                      const int64_t *__restrict__ indices KILN_LEN(batch * n * 3),
                                      const kiln_scalar *__restrict__ weights KILN_LEN(batch * n * 3),
                                      kiln_scalar *grad_features KILN_LEN(batch * channels * m),
                                      int64_t batch, int64_t channels, int64_t m, int64_t n) {
  const int64_t i = global_thread();
  for (int64_t b = blockIdx.z; i < n && b < batch; b += gridDim.z) {
    const int64_t tap = (b * n + i) * 3, at[3] = {indices[tap], indices[tap + 1], indices[tap + 2]};
    const kiln_scalar weight[3] = {weights[tap], weights[tap + 1], weights[tap + 2]};
    for (int64_t row = b * channels + blockIdx.y; row < (b + 1) * channels; row += gridDim.y) {
      const kiln_scalar incoming = grad[row * n + i];
#pragma unroll
      for (int j = 0; j < 3; j++) atomicAdd(grad_features + row * m + at[j], weight[j] * incoming);
    }
  }
}

/* A thread sums over all channels, so the grid's y is 1. */
__global__ void
interpolate_weight_grad_cuda(const kiln_scalar *__restrict__ grad KILN_LEN(batch * channels * n),
                             const int64_t *__restrict__ indices KILN_LEN(batch * n * 3),
                             const kiln_scalar *__restrict__ features KILN_LEN(batch * channels * m),
                             kiln_scalar *__restrict__ grad_weights KILN_LEN(batch * n * 3), int64_t batch,
                             int64_t channels, int64_t m, int64_t n) {
  const int64_t i = global_thread();
  for (int64_t b = blockIdx.z; i < n && b < batch; b += gridDim.z) {
    const int64_t tap = (b * n + i) * 3, at[3] = {indices[tap], indices[tap + 1], indices[tap + 2]};
    kiln_scalar sums[3] = {0, 0, 0};
    for (int64_t row = b * channels; row < (b + 1) * channels; row++) {
      const kiln_scalar incoming = grad[row * n + i];
#pragma unroll
      for (int j = 0; j < 3; j++) sums[j] += unfused_product(incoming, features[row * m + at[j]]);
    }
#pragma unroll
    for (int j = 0; j < 3; j++) grad_weights[tap + j] = sums[j];
  }
}
