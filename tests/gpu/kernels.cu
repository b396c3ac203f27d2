// Kernels whose results compare.lua takes from the simulator and from a GPU. Each has COUNT threads, reads
// from 8 * COUNT random numbers in [0, 1), and writes up to 8 results for each thread.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

constexpr int BLOCK = 128, COUNT = 4 * BLOCK;
constexpr unsigned WHOLE_WARP = 0xffffffff;

__device__ int own_place() {
  return (blockIdx.x * BLOCK + threadIdx.x) * 8;
}

template <class... Values> __device__ void put(double *out, Values... values) {
  out += own_place();
  ((*out++ = (double)values), ...);
}

// Small whole numbers, whose products and sums are exact in any order.
__device__ int whole(float value) {
  return (int)(value * 16) - 8;
}

__global__ void rounding(const float *in, double *out) {
  float a = in[own_place()] * 100 - 50, b = in[own_place() + 1] + 1e-3F;
  put(out, __fadd_rd(a, b), __fmul_ru(a, b), __fdiv_rn(a, b), __fsqrt_rz(b), __fmaf_rn(a, b, a),
      __double2float_rd(__ddiv_rn(a, b)), __float2int_rn(a), __fmul_rn(b, 1e-40F));
}

__global__ void integers(const float *in, double *out) {
  unsigned a = __float_as_uint(in[own_place()]) * 2654435761U, b = __float_as_uint(in[own_place() + 1]);
  put(out, __umulhi(a, b), __brev(a), __clz(a >> b % 32), __byte_perm(a, b, b & 0x7777),
      __funnelshift_l(a, b, a), (int)a / (int)(b % 99 + 1), __dp4a((int)a, (int)b, 7), __vaddus4(a, b));
}

__global__ void halves(const float *in, double *out) {
  float a = in[own_place()] * 9 - 4, b = in[own_place() + 1];
  __half x = a, y = b;
  put(out, (float)__hfma(x, y, x), (float)__hadd_rn(x, y), (float)__hmul_rn(x, y),
      (float)__float2half_rz(a * 1e-6F), (float)__float2half(a * 3e4F), (float)__float2bfloat16(a),
      (float)__hmul_rn(__nv_bfloat16(a), __nv_bfloat16(b)));
}

__global__ void approximations(const float *in, double *out) {
  float a = in[own_place()] + 0.5F;
  put(out, __sinf(a), __expf(a), __logf(a + 1), rsqrtf(a), tanhf(a), powf(a, 2.5F), erf((double)a),
      __fdividef(1, a));
}

__global__ void warps(const float *in, double *out) {
  int a = whole(in[own_place()]);
  put(out, __shfl_sync(WHOLE_WARP, a, a + 8), __shfl_up_sync(WHOLE_WARP, a, 3, 8),
      __shfl_down_sync(WHOLE_WARP, a, 5), __shfl_xor_sync(WHOLE_WARP, a, 9, 16),
      __ballot_sync(WHOLE_WARP, a > 0), __match_any_sync(WHOLE_WARP, a), __syncthreads_count(a & 1));
}

__global__ void atomics(const float *in, double *out) {
  __shared__ int sum, most;
  if (threadIdx.x == 0) sum = 0, most = -99;
  __syncthreads();
  int a = whole(in[own_place()]);
  atomicAdd(&sum, a), atomicMax(&most, a * (int)threadIdx.x), atomicAdd(out + (a + 8) * 8 + 7, 1.0);
  __syncthreads();
  put(out, sum, most);
}

__global__ void asynchronous_copies(const float *in, double *out) {
  __shared__ __align__(16) float tile[BLOCK][4];
  __pipeline_memcpy_async(tile[threadIdx.x], in + own_place(), 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  put(out, tile[BLOCK - 1 - threadIdx.x][0], tile[threadIdx.x ^ 37][3]);
}

__global__ void cooperative(const float *in, double *out) {
  put(out, in[own_place()]);
  cooperative_groups::this_grid().sync();
  out[own_place() + 1] = out[(own_place() + 8 * BLOCK) % (8 * COUNT)];
}

// The results are each lane's share of the product, so this compares where a fragment's elements lie too.
__global__ void wmma_fragments(const float *in, double *out) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) __half factors[2][256];
  for (int i = threadIdx.x; i < 512; i += BLOCK) factors[i / 256][i % 256] = whole(in[blockIdx.x * 512 + i]);
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, __half, row_major> a;
  fragment<matrix_b, 16, 16, 16, __half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> sum;
  load_matrix_sync(a, factors[0], 16), load_matrix_sync(b, factors[1], 16), fill_fragment(sum, 1);
  mma_sync(sum, a, b, sum);
  for (int i = 0; i < 8; i++) out[own_place() + i] = sum.x[i];
}

#if __CUDA_ARCH__ >= 800
__global__ void mma_and_ldmatrix(const float *in, double *out) {
  __shared__ __align__(16) __half rows[BLOCK][8];
  for (int i = 0; i < 8; i++) rows[threadIdx.x][i] = whole(in[own_place() + i]);
  __syncthreads();
  unsigned a[4], address = (unsigned)__cvta_generic_to_shared(rows[threadIdx.x]);
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
               : "r"(address)
               : "memory");
  float real[4] = {};
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%7, %4}, "
      "{%0, %1, %2, %3};"
      : "+f"(real[0]), "+f"(real[1]), "+f"(real[2]), "+f"(real[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
  int bytes[4] = {};
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%6, %5}, "
      "{%0, %1, %2, %3};"
      : "+r"(bytes[0]), "+r"(bytes[1]), "+r"(bytes[2]), "+r"(bytes[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
  put(out, real[0], real[1], real[2], real[3], bytes[0], bytes[1], bytes[2], bytes[3]);
}
#endif

// Launchers, which go through Kiln's runtime. They return its last error.

__global__ void fetch(cudaTextureObject_t texture, const float *in, double *out) {
  put(out, tex2D<float>(texture, in[own_place()] * 3 - 1, in[own_place() + 1] * 3 - 1));
}

int textures(const float *in, double *out) {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource = {};
  resource.resType = cudaResourceTypeArray;
  cudaMallocArray(&resource.res.array.array, &format, 16, 16);
  cudaMemcpy2DToArray(resource.res.array.array, 0, 0, in, 64, 64, 16, cudaMemcpyDeviceToDevice);
  cudaTextureDesc sampling = {};
  sampling.addressMode[0] = cudaAddressModeWrap, sampling.addressMode[1] = cudaAddressModeMirror;
  sampling.filterMode = cudaFilterModeLinear, sampling.normalizedCoords = 1;
  cudaTextureObject_t texture = 0;
  cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
  fetch<<<COUNT / BLOCK, BLOCK>>>(texture, in, out);
  cudaDeviceSynchronize();
  cudaDestroyTextureObject(texture);
  cudaFreeArray(resource.res.array.array);
  return cudaGetLastError();
}

__constant__ float factor;

template <int SHIFT> __global__ void scale(const float *in, double *out) {
  put(out, __fmul_rn(in[own_place() + SHIFT], factor));
}

int streams(const float *in, double *out) {
  cudaStream_t first, second;
  cudaEvent_t copied;
  float *copy, three = 3;
  cudaMemcpyToSymbol(factor, &three, sizeof three);
  cudaStreamCreate(&first), cudaStreamCreate(&second), cudaEventCreate(&copied);
  cudaMalloc(&copy, 8 * COUNT * sizeof *copy);
  cudaMemcpyAsync(copy, in, 8 * COUNT * sizeof *copy, cudaMemcpyDeviceToDevice, first);
  cudaEventRecord(copied, first), cudaStreamWaitEvent(second, copied);
  scale<5><<<COUNT / BLOCK, BLOCK, 0, second>>>(copy, out);
  cudaStreamSynchronize(second);
  cudaFree(copy), cudaEventDestroy(copied), cudaStreamDestroy(first), cudaStreamDestroy(second);
  return cudaGetLastError();
}
