// Kernels whose costs follow from NVIDIA's rules, for profile_spec.lua. A comment marks each line that it
// checks.
#include <cuda_pipeline.h>

template <int PADDING> __device__ void transpose(const float *from, float *to, int n) {
  __shared__ float tile[32][32 + PADDING];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = from[(blockIdx.y * 32 + y) * n + blockIdx.x * 32 + x]; // fills the tile
  __syncthreads();
  to[(blockIdx.x * 32 + y) * n + blockIdx.y * 32 + x] = tile[x][y]; // empties the tile
}

__global__ void unpadded(const float *from, float *to, int n) {
  transpose<0>(from, to, n);
}
__global__ void padded(const float *from, float *to, int n) {
  transpose<1>(from, to, n);
}

// Lane t clears element `first + t / group * stride` of `size` bytes, through a pointer that may be either's.
__global__ void clears(int *global, bool in_shared, int size, int first, int group, int stride) {
  __shared__ int4 shared[512];
  char *place = (in_shared ? (char *)shared : (char *)global) + (first + threadIdx.x / group * stride) * size;
  if (size == 1) asm volatile("st.b8 [%0], 0;" ::"l"(place));
  if (size == 4) asm volatile("st.b32 [%0], 0;" ::"l"(place));
  if (size == 8) asm volatile("st.b64 [%0], 0;" ::"l"(place));
  if (size == 16) asm volatile("st.v2.b64 [%0], {0, 0};" ::"l"(place));
}

__global__ void loads_tiles(int pitch) {
  __shared__ int4 rows[32 * 9];
  unsigned row = __cvta_generic_to_shared(rows + threadIdx.x * pitch);
  int4 tiles;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(tiles.x), "=r"(tiles.y), "=r"(tiles.z), "=r"(tiles.w)
               : "r"(row));
}

__global__ void copies(int4 *data) {
  extern __shared__ int4 staged[];
  __pipeline_memcpy_async(staged + threadIdx.x * 2, data + threadIdx.x, 16); // copies
  __pipeline_commit();
  __pipeline_wait_prior(0);
  atomicAdd(&data[64 + threadIdx.x].x, 1); // updates
}

__global__ void branches(int *data, int limit) {
  if (threadIdx.x < limit) atomicAdd(data, 1); // branches
}

__device__ __forceinline__ void mixes(float *data) {
  float kept[96];
#pragma unroll
  for (int i = 0; i < 96; i++) kept[i] = ((volatile float *)data)[i];
#pragma unroll
  for (int i = 0; i < 96; i++) ((volatile float *)data)[i] = kept[95 - i];
}

__global__ void roomy(float *data) {
  mixes(data);
}
__global__ void __launch_bounds__(1024, 2) cramped(float *data) {
  mixes(data);
}
