/* Sampling, ball query and gathering on the device. Clouds come as planes, [batch, 3, n]. */
#include "../common/cloud/device.cuh"

constexpr int SAMPLE_THREADS = 1024;

struct pick {
  kiln_scalar gap;
  int index;

  /* A thread meets its points in index order, so a tie keeps the earlier. */
  __device__ __forceinline__ void consider(kiln_scalar other_gap, int other_index) {
    if (other_gap > gap) gap = other_gap, index = other_index;
  }

  __device__ __forceinline__ void reduce_over_warp() {
#pragma unroll
    for (int offset = WARP / 2; offset > 0; offset /= 2) {
      kiln_scalar other_gap = __shfl_xor_sync(WHOLE_WARP, gap, offset);
      int other_index = __shfl_xor_sync(WHOLE_WARP, index, offset);
      if (other_gap > gap || (other_gap == gap && other_index < index)) gap = other_gap, index = other_index;
    }
  }
};

/* Gives every thread the block's best index, with one barrier: each warp repeats the last step for itself,
 * and rounds alternate between two buffers, so that a fast warp cannot overwrite what a slow one still reads.
 */
static __device__ __forceinline__ int best_of_block(pick best, int64_t round) {
  __shared__ kiln_scalar gaps[2][SAMPLE_THREADS / WARP];
  __shared__ int indices[2][SAMPLE_THREADS / WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  best.reduce_over_warp();
  if (blockDim.x == WARP) return best.index;
  if (lane == 0) gaps[round & 1][warp] = best.gap, indices[round & 1][warp] = best.index;
  __syncthreads();
  if (lane < blockDim.x / WARP) best = {gaps[round & 1][lane], indices[round & 1][lane]};
  best.reduce_over_warp();
  return best.index;
}

static __device__ __forceinline__ kiln_scalar first_gap(kiln_scalar x, kiln_scalar y, kiln_scalar z) {
  return isfinite(x) && isfinite(y) && isfinite(z) ? infinity<kiln_scalar>() : -1;
}

/* A block of whole warps for each cloud. Each thread keeps its first points and their gaps in registers; only
 * those beyond use `gaps`. */
__global__ void __launch_bounds__(SAMPLE_THREADS)
    furthest_points_cuda(const kiln_scalar *__restrict__ planes KILN_LEN(batch * n * 3),
                         kiln_scalar *__restrict__ gaps KILN_LEN(batch * n),
                         int64_t *__restrict__ picks KILN_LEN(batch * m), int64_t batch, int n, int64_t m) {
  constexpr int HELD = 32 / sizeof(kiln_scalar);
  const int threads = blockDim.x;
  const kiln_scalar *xs = planes + int64_t(blockIdx.x) * n * 3, *ys = xs + n, *zs = ys + n;
  gaps += int64_t(blockIdx.x) * n;
  kiln_scalar x[HELD], y[HELD], z[HELD], gap[HELD];
  pick best = {-1, 0};
#pragma unroll
  for (int slot = 0; slot < HELD; slot++) {
    const int i = slot * threads + threadIdx.x;
    const int at = min(i, n - 1);
    x[slot] = xs[at], y[slot] = ys[at], z[slot] = zs[at];
    gap[slot] = i < n ? first_gap(x[slot], y[slot], z[slot]) : -1;
    best.consider(gap[slot], i);
  }
  for (unsigned i = HELD * threads + threadIdx.x; i < n; i += threads) {
    gaps[i] = first_gap(xs[i], ys[i], zs[i]);
    best.consider(gaps[i], int(i));
  }

  for (int64_t round = 0; round < m; round++) {
    const int64_t chosen = best_of_block(best, round);
    if (threadIdx.x == 0) picks[blockIdx.x * m + round] = chosen;
    const kiln_scalar at_x = xs[chosen], at_y = ys[chosen], at_z = zs[chosen];
    best = {-1, 0};
#pragma unroll
    for (int slot = 0; slot < HELD; slot++) {
      gap[slot] = fmin(gap[slot], squared_length(x[slot] - at_x, y[slot] - at_y, z[slot] - at_z));
      best.consider(gap[slot], slot * threads + threadIdx.x);
    }
#pragma unroll 2
    for (unsigned i = HELD * threads + threadIdx.x; i < n; i += threads) {
      kiln_scalar distance = squared_length(xs[i] - at_x, ys[i] - at_y, zs[i] - at_z);
      kiln_scalar held = gaps[i];
      if (distance < held) gaps[i] = held = distance;
      best.consider(held, int(i));
    }
  }
}

/* A block of whole warps for each matrix. */
__global__ void __launch_bounds__(SAMPLE_THREADS)
    furthest_rows_cuda(const kiln_scalar *__restrict__ distances KILN_LEN(batch * n * n),
                       kiln_scalar *__restrict__ gaps KILN_LEN(batch * n),
                       int64_t *__restrict__ picks KILN_LEN(batch * m), int64_t batch, int n, int64_t m) {
  distances += int64_t(blockIdx.x) * n * n;
  gaps += int64_t(blockIdx.x) * n;
  int64_t chosen = 0;
  for (int64_t round = 0; round < m; round++) {
    if (threadIdx.x == 0) picks[blockIdx.x * m + round] = chosen;
    pick best = {-infinity<kiln_scalar>(), 0};
    for (int64_t i = threadIdx.x; i < n; i += blockDim.x) {
      kiln_scalar held = round ? gaps[i] : infinity<kiln_scalar>(), distance = distances[chosen * n + i];
      gaps[i] = held = distance < held ? distance : held;
      best.consider(held, int(i));
    }
    chosen = best_of_block(best, round);
  }
}

/* A warp for each centre. A ballot ranks each step's hits, so they land in index order, and the scan stops
 * once the row is full. */
__global__ void ball_points_cuda(const kiln_scalar *__restrict__ planes KILN_LEN(batch * n * 3),
                                 const kiln_scalar *__restrict__ centres KILN_LEN(batch * m * 3),
                                 int64_t *__restrict__ indices KILN_LEN(batch * m * count), int64_t batch,
                                 int64_t n, int64_t m, int64_t count, double radius) {
  const int64_t centre = global_thread() / WARP;
  const int lane = threadIdx.x % WARP;
  if (centre >= batch * m) return;
  const kiln_scalar x = centres[centre * 3], y = centres[centre * 3 + 1], z = centres[centre * 3 + 2];
  const kiln_scalar limit = square(kiln_scalar(radius));
  const kiln_scalar *xs = planes + centre / m * n * 3, *ys = xs + n, *zs = ys + n;
  indices += centre * count;
  int64_t found = 0, first = 0;
  for (int64_t base = 0; base < n && found < count; base += WARP) {
    const int64_t i = base + lane;
    kiln_scalar distance = infinity<kiln_scalar>();
    if (i < n) distance = squared_length(xs[i] - x, ys[i] - y, zs[i] - z);
    const bool inside = distance < limit || distance == 0;
    const unsigned hits = __ballot_sync(WHOLE_WARP, inside);
    const int64_t place = found + lanes_before(hits);
    if (inside && place < count) indices[place] = i;
    if (found == 0 && hits) first = base + __ffs(hits) - 1;
    found += __popc(hits);
  }
  for (int64_t j = found + lane; j < count; j += WARP) indices[j] = first;
}

/* In both gathering kernels a thread takes one index, which it reuses for every gridDim.y-th channel; clouds
 * lie along z. Neighbouring threads touch neighbouring outputs. */
__global__ void gather_cuda(const kiln_scalar *__restrict__ features KILN_LEN(batch * channels * n),
                            const int64_t *__restrict__ indices KILN_LEN(batch * count),
                            kiln_scalar *__restrict__ out KILN_LEN(batch * channels * count), int64_t batch,
                            int64_t channels, int64_t n, int64_t count) {
  const int64_t i = global_thread();
  for (int64_t b = blockIdx.z; i < count && b < batch; b += gridDim.z) {
    const int64_t index = indices[b * count + i];
#pragma unroll 4
    for (int64_t row = b * channels + blockIdx.y; row < (b + 1) * channels; row += gridDim.y)
      out[row * count + i] = features[row * n + index];
  }
}

/* Adds to grad_features. */
__global__ void gather_grad_cuda(const kiln_scalar *__restrict__ grad KILN_LEN(batch * channels * count),
                                 const int64_t *__restrict__ indices KILN_LEN(batch * count),
                                 kiln_scalar *grad_features KILN_LEN(batch * channels * n), int64_t batch,
                                 int64_t channels, int64_t n, int64_t count) {
  const int64_t i = global_thread();
  for (int64_t b = blockIdx.z; i < count && b < batch; b += gridDim.z) {
    const int64_t index = indices[b * count + i];
    for (int64_t row = b * channels + blockIdx.y; row < (b + 1) * channels; row += gridDim.y)
      atomicAdd(grad_features + row * n + index, grad[row * count + i]);
  }
}
