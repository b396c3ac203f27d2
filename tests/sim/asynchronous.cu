// Kernels that use cp.async, mbarriers and grid barriers, rightly and wrongly, and some with bugs that
// hardware hides. The spec expects a report to name the line marked with the kernel's name.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_awbarrier_primitives.h>

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
#define T ((int)threadIdx.x)

// Each of these kernels has 64 threads. It gets the numbers from 0 to 255, and room for 64 results.
#define KERNEL(name) __global__ void name(int *in, int *out)
#define COPY(to, from)                                                                                       \
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"((unsigned)__cvta_generic_to_shared(to)),     \
               "l"(from)                                                                                     \
               : "memory")
#define COMMIT() asm volatile("cp.async.commit_group;" ::: "memory")
#define WAIT(kept) asm volatile("cp.async.wait_group " #kept ";" ::: "memory")
#define WAIT_ALL() asm volatile("cp.async.wait_all;" ::: "memory")

// The correct ones give out[t] = the sum of in[64 * i + 63 - t].
KERNEL(double_buffered) {
  __shared__ int tile[2][64];
  int sum = 0;
  COPY(&tile[0][T], in + T);
  COMMIT();
  for (int i = 0; i < 4; i++) {
    if (i < 3) COPY(&tile[(i + 1) % 2][T], in + 64 * (i + 1) + T);
    COMMIT();
    WAIT(1);
    __syncthreads();
    sum += tile[i % 2][63 - T];
    __syncthreads();
  }
  out[T] = sum;
}

KERNEL(with_groups) {
  __shared__ int tile[256];
  cg::memcpy_async(cg::this_thread_block(), tile, in, sizeof tile);
  cg::wait(cg::this_thread_block());
  out[T] = tile[63 - T] + tile[127 - T] + tile[191 - T] + tile[255 - T];
}

KERNEL(with_barrier) {
  __shared__ int tile[64];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (T == 0) init(&barrier, 64);
  __syncthreads();
  int sum = 0;
  for (int i = 0; i < 4; i++) {
    cuda::memcpy_async(&tile[T], in + 64 * i + T, sizeof(int), barrier);
    barrier.arrive_and_wait();
    sum += tile[63 - T];
    barrier.arrive_and_wait();
  }
  out[T] = sum;
}

KERNEL(with_pipeline) {
  __shared__ int tile[2][64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state);
  int sum = 0;
  for (int used = 0, fetched = 0; used < 4; used++) {
    for (; fetched < 4 && fetched < used + 2; fetched++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&tile[fetched % 2][T], in + 64 * fetched + T, sizeof(int), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += tile[used % 2][63 - T];
    pipeline.consumer_release();
  }
  out[T] = sum;
}

// The second warp only produces, and only the barriers order it with the first.
KERNEL(with_a_producer) {
  __shared__ int tile[64];
  __shared__ cuda::barrier<cuda::thread_scope_block> filled, emptied;
  if (T == 0) init(&filled, 64), init(&emptied, 64);
  __syncthreads();
  int low = 0, high = 0;
  for (int i = 0; i < 4; i++) {
    if (T >= 32) {
      tile[T] = in[64 * i + T], tile[T - 32] = in[64 * i + T - 32];
      (void)filled.arrive();
      emptied.arrive_and_wait();
    } else {
      filled.arrive_and_wait();
      low += tile[63 - T], high += tile[31 - T];
      (void)emptied.arrive();
    }
  }
  if (T < 32) out[T] = low, out[T + 32] = high;
}

// One thread takes a barrier for five through two phases.
KERNEL(counts_arrivals) {
  __shared__ __mbarrier_t barrier;
  if (T) return;
  __mbarrier_init(&barrier, 5);
  __mbarrier_token_t token;
  asm volatile("mbarrier.arrive.noComplete.b64 %0, [%1], 2;" : "=l"(token) : "l"(&barrier) : "memory");
  out[0] = __mbarrier_token_pending_count(token);
  asm volatile("mbarrier.arrive_drop.noComplete.b64 %0, [%1], 2;" : "=l"(token) : "l"(&barrier) : "memory");
  out[1] = __mbarrier_token_pending_count(token);
  out[2] = __mbarrier_test_wait(&barrier, token);
  __mbarrier_arrive_and_drop(&barrier);
  out[3] = __mbarrier_test_wait(&barrier, token);
  token = __mbarrier_arrive(&barrier);
  out[4] = __mbarrier_test_wait(&barrier, token);
  asm volatile("cp.async.mbarrier.arrive.b64 [%0];" ::"l"(&barrier) : "memory");
  out[5] = __mbarrier_test_wait(&barrier, token);
  asm volatile("cp.async.mbarrier.arrive.noinc.b64 [%0];" ::"l"(&barrier) : "memory");
  out[6] = __mbarrier_test_wait(&barrier, token);
  __mbarrier_inval(&barrier);
}

KERNEL(no_wait) {
  __shared__ int tile[64];
  COPY(tile + T, in + T);
  __syncthreads();
  out[T] = tile[T]; // no_wait
}

KERNEL(no_commit) {
  __shared__ int tile[64];
  COPY(tile + T, in + T);
  WAIT(0);
  out[T] = tile[T]; // no_commit
}

KERNEL(waits_for_too_few) {
  __shared__ int tile[128];
  COPY(tile + T, in + T);
  COMMIT();
  COPY(tile + 64 + T, in + T);
  COMMIT();
  WAIT(1);
  out[T] = tile[T];
  out[T] += tile[64 + T]; // waits_for_too_few
}

KERNEL(barrier_before_wait) {
  __shared__ int tile[64];
  COPY(tile + T, in + T);
  __syncthreads();
  WAIT_ALL();
  out[T] = tile[T ^ 1]; // barrier_before_wait
}

KERNEL(overwrites_destination) {
  __shared__ int tile[64];
  COPY(tile + T, in + T);
  tile[T] = -1; // overwrites_destination
  WAIT_ALL();
  out[T] = tile[T];
}

KERNEL(changes_source) {
  __shared__ int tile[64];
  COPY(tile + T, in + T); // changes_source
  in[T] = -1;
  WAIT_ALL();
  out[T] = tile[T];
}

KERNEL(arrives_without_waiting) {
  __shared__ int tile[64];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (T == 0) init(&barrier, 64);
  __syncthreads();
  cuda::memcpy_async(&tile[T], in + T, sizeof(int), barrier);
  (void)barrier.arrive();
  out[T] = tile[T]; // arrives_without_waiting
}

KERNEL(writes_after_arriving) {
  __shared__ int tile[64];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (T == 0) init(&barrier, 64);
  tile[T] = 0;
  __syncthreads();
  auto token = barrier.arrive();
  tile[T] = T + 1;
  barrier.wait(cuda::std::move(token));
  out[T] = tile[63 - T]; // writes_after_arriving
}

KERNEL(uninitialised_mbarrier) {
  __shared__ __mbarrier_t barrier;
  __mbarrier_arrive(&barrier); // uninitialised_mbarrier
}

KERNEL(too_few_arrive) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (T == 0) init(&barrier, 65);
  __syncthreads();
  barrier.arrive_and_wait(); // too_few_arrive
}

// Each round, every block takes its neighbour's value.
KERNEL(rotates) {
  for (int round = 0; round < 3; round++) {
    int value = in[(blockIdx.x + 1) % gridDim.x];
    cg::this_grid().sync(); // rotates
    if (T == 0) in[blockIdx.x] = value;
    cg::this_grid().sync();
  }
}

// Each turn finds the largest number not yet taken, and reads it with no barrier before the next turn's
// writes.
KERNEL(takes_the_largest) {
  __shared__ int best[64];
  int mine = in[T * 37 % 64];
  for (int turn = 0; turn < 8; turn++) {
    best[T] = mine;
    __syncthreads();
    for (int half = 32; half; half /= 2) {
      if (T < half) best[T] = max(best[T], best[T + half]);
      __syncthreads();
    }
    int largest = best[0]; // takes_the_largest
    if (mine == largest) mine = -1;
    if (T == 63) out[turn] = largest;
  }
}

KERNEL(strays) {
  __shared__ volatile int tile[64];
  tile[T] = in[T];
  __syncthreads();
  int next = tile[T + 1]; // strays
  out[T] = T < in[63] ? next : -1;
}

KERNEL(uses_a_stray) {
  __shared__ int tile[64];
  tile[T] = in[T];
  __syncthreads();
  out[T] = tile[T + 1]; // uses_a_stray
}

KERNEL(has_two_bugs) {
  __shared__ int tile[64];
  if (T < 32) tile[T] = 1;
  __syncthreads();
  in[0] += tile[T]; // has_two_bugs
  out[T] = T;
}

KERNEL(put) {
  out[T] = 5; // put
}

KERNEL(take) {
  out[T] = in[T]; // take
}
