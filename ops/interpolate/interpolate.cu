/* Three nearest neighbours and three-point interpolation on the device. In every kernel a thread takes one
 * query, and clouds lie along the grid's z. */
#include "../common/cloud/device.cuh"
#include "../common/packs.cuh"

constexpr int TILE = 512;

/* Points arrive in index order, so a newcomer goes after its equals. */
static __device__ __forceinline__ void consider(kiln_scalar distance, int index, kiln_scalar (&best)[3],
                                                int (&nearest)[3]) {
  if (!(distance < best[2])) return;
  best[2] = distance, nearest[2] = index;
#pragma unroll
  for (int rank = 1; rank >= 0; rank--) {
    if (!(distance < best[rank])) break;
    best[rank + 1] = best[rank], nearest[rank + 1] = nearest[rank];
    best[rank] = distance, nearest[rank] = index;
  }
}

/* The block stages the known points through shared memory, where each read is a broadcast of one axis of
 * several points. */
__global__ void three_nearest_cuda(const kiln_scalar *__restrict__ queries KILN_LEN(batch * n * 3),
                                   const kiln_scalar *__restrict__ known KILN_LEN(batch * m * 3),
                                   int64_t *__restrict__ indices KILN_LEN(batch * n * 3),
                                   kiln_scalar *__restrict__ distances KILN_LEN(batch * n * 3), int64_t batch,
                                   int64_t n, int m) {
  __shared__ __align__(16) kiln_scalar tile[3][TILE];
  const int64_t i = global_thread();
  for (int64_t b = blockIdx.z; n > 0 && b < batch; b += gridDim.z) {
    kiln_scalar query[3];
    warp_read_rows(queries + b * n * 3, n, i, query);
    kiln_scalar best[3] = {infinity<kiln_scalar>(), infinity<kiln_scalar>(), infinity<kiln_scalar>()};
    int nearest[3] = {0, 0, 0};
    for (int64_t base = 0; base < m; base += TILE) {
      const int count = int(m - base < TILE ? m - base : TILE);
      __syncthreads();
      for (int j = threadIdx.x; j < whole_warps(count); j += blockDim.x) {
        kiln_scalar point[3];
        warp_read_rows(known + b * m * 3, m, base + j, point);
        for (int axis = 0; axis < 3; axis++) tile[axis][j] = j < count ? point[axis] : NAN;
      }
      __syncthreads();
      for (int j = 0; j < count; j += PACK_SIZE) {
        const Pack x = *(Pack *)&tile[0][j], y = *(Pack *)&tile[1][j], z = *(Pack *)&tile[2][j];
#pragma unroll
        for (int k = 0; k < PACK_SIZE; k++)
          consider(squared_length(x.at[k] - query[0], y.at[k] - query[1], z.at[k] - query[2]),
                   int(base) + j + k, best, nearest);
      }
    }
    const int64_t wide_nearest[3] = {nearest[0], nearest[1], nearest[2]};
    warp_write_rows(indices + b * n * 3, n, i, wide_nearest);
    warp_write_rows(distances + b * n * 3, n, i, best);
  }
}

/* This and its gradient keep a query's indices and weights in registers for every gridDim.y-th channel. */
__global__ void interpolate_cuda(const kiln_scalar *__restrict__ features KILN_LEN(batch * channels * m),
                                 const int64_t *__restrict__ indices KILN_LEN(batch * n * 3),
                                 const kiln_scalar *__restrict__ weights KILN_LEN(batch * n * 3),
                                 kiln_scalar *__restrict__ out KILN_LEN(batch * channels * n), int64_t batch,
                                 int64_t channels, int64_t m, int64_t n) {
  const int64_t i = global_thread();
  for (int64_t b = blockIdx.z; b < batch; b += gridDim.z) {
    int64_t at[3];
    warp_read_rows(indices + b * n * 3, n, i, at);
    kiln_scalar weight[3];
    warp_read_rows(weights + b * n * 3, n, i, weight);
    for (int64_t row = b * channels + blockIdx.y; i < n && row < (b + 1) * channels; row += gridDim.y) {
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
  for (int64_t b = blockIdx.z; b < batch; b += gridDim.z) {
    int64_t at[3];
    warp_read_rows(indices + b * n * 3, n, i, at);
    kiln_scalar weight[3];
    warp_read_rows(weights + b * n * 3, n, i, weight);
    for (int64_t row = b * channels + blockIdx.y; i < n && row < (b + 1) * channels; row += gridDim.y) {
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
  for (int64_t b = blockIdx.z; b < batch; b += gridDim.z) {
    int64_t at[3];
    warp_read_rows(indices + b * n * 3, n, i, at);
    kiln_scalar sums[3] = {0, 0, 0};
    for (int64_t row = b * channels; i < n && row < (b + 1) * channels; row++) {
      const kiln_scalar incoming = grad[row * n + i];
#pragma unroll
      for (int j = 0; j < 3; j++) sums[j] += unfused_product(incoming, features[row * m + at[j]]);
    }
    warp_write_rows(grad_weights + b * n * 3, n, i, sums);
  }
}
