// The kernels that cases.cpp launches.
#include <cooperative_groups.h>

extern "C" {

__constant__ int offsets[4];

__global__ void add(int *x, int amount) {
  x[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

__global__ void read_offsets(int *x) {
  x[threadIdx.x] = offsets[threadIdx.x];
}

__global__ void reverse(int *x) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

__global__ void swap_blocks(int *x) {
  int other = x[1 - blockIdx.x];
  cooperative_groups::this_grid().sync();
  x[blockIdx.x] = other;
}

__global__ void allocate(int *x, int bytes) {
  void *memory = malloc(bytes);
  *x = memory != nullptr;
  free(memory);
}

__global__ void sample(float *out, cudaTextureObject_t texture, float x, float y) {
  *out = tex2D<float>(texture, x, y);
}

__global__ void paint(cudaSurfaceObject_t surface) {
  surf2Dwrite(100.0f, surface, sizeof(float), 1);
}
}
