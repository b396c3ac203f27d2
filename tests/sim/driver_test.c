// The rules of the Driver API: contexts, handles, ranges and limits, several host threads, and unloading.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "sim/harness.h"

#define COUNT_THREADS "red.global.add.u32 [%data], 1;"

TEST(needs_initialising_and_a_context) {
  int count;
  CUdeviceptr data;
  CUcontext context;
  assert_int_equal(dlclose(simulator), 0);
  assert_null(dlopen(SIMULATOR_PATH, RTLD_NOW | RTLD_NOLOAD));
  simulator = dlopen(SIMULATOR_PATH, RTLD_NOW);
  EXPECT(CUDA_ERROR_NOT_INITIALIZED, SIM(cuDeviceGetCount)(&count));
  setenv("KILN_SIM_DEVICES", "many", 1);
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuInit)(0));
  expect_report("KILN_SIM_DEVICES");
  setenv("KILN_SIM_DEVICES", "3", 1);
  OK(SIM(cuInit)(0));
  OK(SIM(cuDeviceGetCount)(&count));
  assert_int_equal(count, 3);
  EXPECT(CUDA_ERROR_INVALID_DEVICE, SIM(cuDevicePrimaryCtxRetain)(&context, 3));
  OK(SIM(cuDevicePrimaryCtxRetain)(&context, 2));
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, SIM(cuMemAlloc_v2)(&data, 4));
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, SIM(cuCtxPopCurrent_v2)(NULL));
  OK(SIM(cuCtxPushCurrent_v2)(context));
  data = device_zeros(4);
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, SIM(cuCtxDestroy_v2)(context));
  OK(SIM(cuDevicePrimaryCtxRelease_v2)(2));
  EXPECT(CUDA_ERROR_CONTEXT_IS_DESTROYED, SIM(cuCtxSynchronize)());
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, SIM(cuDevicePrimaryCtxRelease_v2)(2));
  OK(SIM(cuDevicePrimaryCtxRetain)(&context, 2));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemFree_v2)(data));
}

TEST(checks_ranges_and_host_pointers) {
  char host[32] = {0};
  size_t before, after;
  CUdeviceptr other;
  OK(SIM(cuMemGetInfo_v2)(&before, NULL));
  CUdeviceptr data = device_zeros(16);
  OK(SIM(cuMemGetInfo_v2)(&after, NULL));
  assert_int_equal(before - after, 16);
  assert_true(data % 256 == 0 && data >> 57 != 0);
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemAlloc_v2)(&other, 0));
  EXPECT(CUDA_ERROR_OUT_OF_MEMORY, SIM(cuMemAlloc_v2)(&other, SIZE_MAX));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemcpyHtoD_v2)(data + 8, host, 9));
  expect_report("at offset 8, past the end of an allocation of 16 bytes");
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemcpyDtoH_v2)(host, (uintptr_t)host, 4));
  expect_report("a host pointer");
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemcpyDtoH_v2)((void *)(uintptr_t)data, data, 4));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemsetD32_v2)(data + 2, 0, 1));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemsetD32_v2)(data, 0, SIZE_MAX / 4 + 2));
  OK(SIM(cuMemsetD16_v2)(data + 2, 0xabcd, 5));
  OK(SIM(cuMemcpyDtoH_v2)(host, data, 16));
  assert_memory_equal(host, "\0\0\xcd\xab\xcd\xab\xcd\xab\xcd\xab\xcd\xab\0\0\0\0", 16);
  OK(SIM(cuMemcpyDtoD_v2)(data, data + 8, 8));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemcpyDtoD_v2)(data + 7, data, 8));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemcpyDtoD_v2)(data, data + 7, 8));
  expect_report("overlap");
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemFree_v2)(data + 4));
  OK(SIM(cuMemFree_v2)(data));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemFree_v2)(data));
  expect_report("freed");
}

TEST(kernels_use_only_memory_that_they_may) {
  CUfunction count = load_kernel("", COUNT_THREADS);
  uint32_t pageable = 0, *pinned;
  OK(SIM(cuMemAllocHost_v2)((void **)&pinned, 4));
  *pinned = 0;
  OK(launch(count, 2, 33, (uintptr_t)pinned));
  assert_int_equal(*pinned, 66);
  OK(SIM(cuMemFreeHost)(pinned));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, launch(count, 1, 1, (uintptr_t)&pageable));
  expect_report("a host pointer");
  CUdeviceptr freed = device_zeros(4);
  OK(SIM(cuMemFree_v2)(freed));
  CUdeviceptr mine = device_zeros(4);
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, launch(count, 1, 1, freed));
  expect_report("use after free");

  CUcontext first, second;
  OK(SIM(cuCtxGetCurrent)(&first));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuCtxCreate_v2)(&second, 3, 1));
  OK(SIM(cuCtxCreate_v2)(&second, 0, 1));
  CUdeviceptr theirs = device_zeros(4);
  OK(SIM(cuCtxSynchronize)());
  EXPECT(CUDA_ERROR_INVALID_HANDLE, launch(count, 1, 1, theirs));
  OK(SIM(cuCtxPopCurrent_v2)(NULL));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, launch(count, 1, 1, theirs));
  expect_report("another device");
  OK(SIM(cuCtxEnablePeerAccess)(second, 0));
  OK(launch(count, 1, 5, theirs));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemcpyPeer)(mine, second, theirs, first, 4));
  OK(SIM(cuMemcpyPeer)(mine, first, theirs, second, 4));
  assert_int_equal(device_word(mine, 0), 5);
}

TEST(checks_launches) {
  CUfunction count = load_kernel(".shared .b8 tile[1024];", "mov.u32 %r1, tile;" COUNT_THREADS);
  CUdeviceptr data = device_zeros(4);
  void *arguments[] = {&data};
  __typeof__(cuLaunchKernel) *run = SIM(cuLaunchKernel);
  static const unsigned refused[][7] = {{0, 1, 1, 1, 1, 1, 0},    {1, 65536, 1, 1, 1, 1, 0},
                                        {1, 1, 1, 1025, 1, 1, 0}, {1, 1, 1, 33, 32, 1, 0},
                                        {1, 1, 1, 1, 1, 65, 0},   {1, 1, 1, 1, 1, 1, 47 * 1024 + 1}};
  for (size_t i = 0; i < COUNT_OF(refused); i++) {
    const unsigned *s = refused[i];
    EXPECT(CUDA_ERROR_INVALID_VALUE,
           run(count, s[0], s[1], s[2], s[3], s[4], s[5], s[6], NULL, arguments, NULL));
  }
  EXPECT(CUDA_ERROR_INVALID_VALUE,
         SIM(cuFuncSetAttribute)(count, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 162 * 1024 + 1));
  OK(SIM(cuFuncSetAttribute)(count, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 162 * 1024));
  OK(run(count, 2, 3, 2, 3, 5, 7, 162 * 1024, NULL, arguments, NULL));
  size_t size = sizeof data;
  void *extra[] = {(void *)1, &data, (void *)2, &size, NULL};
  OK(run(count, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
  EXPECT(CUDA_ERROR_INVALID_VALUE, run(count, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, extra));
  EXPECT(CUDA_ERROR_INVALID_VALUE, run(count, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
  size = 4;
  EXPECT(CUDA_ERROR_INVALID_VALUE, run(count, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
  assert_int_equal(device_word(data, 0), 12 * 105 + 1);
  EXPECT(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
         SIM(cuLaunchCooperativeKernel)(count, 17, 1, 1, 1024, 1, 1, 0, NULL, arguments));
}

// The grid meets at the counter in the workspace that %envreg1 and %envreg2 point to, as cooperative groups
// does.
TEST(launches_cooperatively) {
  CUfunction meet =
      load_kernel("", "mov.u32 %r1, %envreg1; mov.u32 %r2, %envreg2; mov.b64 %d1, {%r2, %r1};"
                      "red.release.gpu.add.u32 [%d1+4], 1;"
                      "again: ld.acquire.gpu.u32 %r3, [%d1+4]; setp.lt.u32 %p1, %r3, 8192; @%p1 bra again;"
                      "red.global.max.u32 [%data], %r3;");
  CUdeviceptr data = device_zeros(4);
  int blocks;
  OK(SIM(cuOccupancyMaxActiveBlocksPerMultiprocessor)(&blocks, meet, 32, 0));
  assert_int_equal(blocks * LIMIT_MULTIPROCESSORS, 256);
  OK(SIM(cuLaunchCooperativeKernel)(meet, 256, 1, 1, 32, 1, 1, 0, NULL, (void *[]){&data}));
  assert_int_equal(device_word(data, 0), 8192);
}

TEST(refuses_stale_handles) {
  CUstream stream, next;
  CUevent start, end, untimed;
  CUmodule module;
  CUfunction function;
  float elapsed;
  OK(SIM(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
  OK(SIM(cuEventCreate)(&start, 0));
  OK(SIM(cuEventCreate)(&end, 0));
  OK(SIM(cuEventCreate)(&untimed, CU_EVENT_DISABLE_TIMING));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuEventCreate)(&untimed, CU_EVENT_INTERPROCESS));
  OK(SIM(cuEventRecord)(start, stream));
  OK(SIM(cuEventRecord)(untimed, stream));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, SIM(cuEventElapsedTime)(&elapsed, start, end));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, SIM(cuEventElapsedTime)(&elapsed, start, untimed));
  usleep(2000);
  OK(SIM(cuEventRecord)(end, NULL));
  OK(SIM(cuEventElapsedTime)(&elapsed, start, end));
  assert_true(elapsed >= 2);
  OK(SIM(cuStreamDestroy_v2)(stream));
  OK(SIM(cuStreamCreate)(&next, 0));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, SIM(cuStreamWaitEvent)(stream, end, 0));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, SIM(cuStreamSynchronize)((CUstream)start));
  OK(SIM(cuModuleLoadData)(&module, kernel_text("", "")));
  EXPECT(CUDA_ERROR_NOT_FOUND, SIM(cuModuleGetFunction)(&function, module, "other"));
  OK(SIM(cuModuleGetFunction)(&function, module, "k"));
  OK(SIM(cuModuleUnload)(module));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, launch(function, 1, 1, 0));
}

static void *interrupt_until_told(void *done) {
  while (!atomic_load((atomic_bool *)done)) {
    SIM(kiln_sim_interrupt)();
    usleep(3000);
  }
  return NULL;
}

TEST(interrupts_endless_kernels) {
  static const char *const bodies[] = {
      "again: bra again;", "again: bar.sync 0; bra again;",
      "again: ld.volatile.u32 %r1, [%data]; setp.eq.u32 %p1, %r1, 0; @%p1 bra again;"};
  CUdeviceptr data = device_zeros(4);
  for (size_t i = 0; i < COUNT_OF(bodies); i++) {
    CUfunction endless = load_kernel("", bodies[i]);
    atomic_bool done = false;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, interrupt_until_told, &done), 0);
    CUresult result = launch(endless, 1000, 64, data);
    done = true;
    pthread_join(thread, NULL);
    EXPECT(CUDA_ERROR_LAUNCH_TIMEOUT, result);
    expect_report("interrupted");
  }
  OK(launch(load_kernel("", COUNT_THREADS), 1, 7, data));
  assert_int_equal(device_word(data, 0), 7);
}

// Gives its argument back only if every round counted right.
static void *count_in_own_module(void *text) {
  CUcontext context;
  bool good = !SIM(cuDevicePrimaryCtxRetain)(&context, 0) && !SIM(cuCtxPushCurrent_v2)(context);
  for (int round = 0; good && round < 8; round++) {
    CUmodule module;
    CUfunction function;
    CUdeviceptr data;
    uint32_t total = 0;
    good = !SIM(cuModuleLoadData)(&module, text) && !SIM(cuModuleGetFunction)(&function, module, "k") &&
           !SIM(cuMemAlloc_v2)(&data, 4) && !SIM(cuMemsetD32_v2)(data, 0, 1) &&
           !launch(function, 400, 128, data) && !SIM(cuMemcpyDtoH_v2)(&total, data, 4) &&
           total == 400 * 128 && !SIM(cuMemFree_v2)(data) && !SIM(cuModuleUnload)(module);
  }
  return good && !SIM(cuDevicePrimaryCtxRelease_v2)(0) ? text : NULL;
}

TEST(serves_several_threads) {
  void *text = (void *)kernel_text("", COUNT_THREADS), *results[4];
  pthread_t threads[4];
  for (size_t i = 0; i < COUNT_OF(threads); i++)
    assert_int_equal(pthread_create(&threads[i], NULL, count_in_own_module, text), 0);
  for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], &results[i]);
  for (size_t i = 0; i < COUNT_OF(threads); i++) assert_ptr_equal(results[i], text);
}

int main(void) {
  const struct CMUnitTest tests[] = {SIM_TEST(needs_initialising_and_a_context),
                                     SIM_TEST(checks_ranges_and_host_pointers),
                                     SIM_TEST(kernels_use_only_memory_that_they_may),
                                     UNCHECKED_TEST(kernels_use_only_memory_that_they_may),
                                     SIM_TEST(checks_launches),
                                     SIM_TEST(launches_cooperatively),
                                     SIM_TEST(refuses_stale_handles),
                                     SIM_TEST(interrupts_endless_kernels),
                                     SIM_TEST(serves_several_threads)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
