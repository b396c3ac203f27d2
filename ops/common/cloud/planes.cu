/* Turns [batch, n, dim] into [batch, dim, n] on the device, so that a warp which scans a cloud reads
 * contiguous memory. */
#include "device.cuh"

constexpr int PLANE_TILE = 128;

/* A block of PLANE_TILE threads takes that many points of one cloud, WARP axes at a time. They pass through
 * shared memory, so that both sides coalesce. */
__global__ void to_planes_cuda(const kiln_scalar *__restrict__ points KILN_LEN(batch * n * dim),
                               kiln_scalar *__restrict__ planes KILN_LEN(batch * dim * n), int64_t batch,
                               int64_t n, int64_t dim) {
  constexpr int BANKS = 128 / sizeof(kiln_scalar);
  __shared__ kiln_scalar tile[PLANE_TILE * (WARP + 1)];
  const int64_t tiles = (n + PLANE_TILE - 1) / PLANE_TILE;
  const int64_t cloud = blockIdx.x / tiles, first = blockIdx.x % tiles * PLANE_TILE;
  const int count = int(n - first < PLANE_TILE ? n - first : PLANE_TILE), own = threadIdx.x;
  points += (cloud * n + first) * dim;
  planes += cloud * dim * n + first;
  for (int64_t axis = 0; axis < dim; axis += WARP) {
    const int axes = int(dim - axis < WARP ? dim - axis : WARP);
    /* After this many points a column would come round to the same bank, so the tile skips one there. */
    const int period = BANKS / min(axes & -axes, BANKS);
    for (int at = own; at < count * axes; at += PLANE_TILE)
      tile[at + at / axes / period] = points[at / axes * dim + axis + at % axes];
    __syncthreads();
    for (int k = 0; own < count && k < axes; k++)
      planes[(axis + k) * n + own] = tile[own * axes + k + own / period];
    __syncthreads();
  }
}
