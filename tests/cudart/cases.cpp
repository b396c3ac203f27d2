// Host code for runtime_spec.lua, compiled against NVIDIA's headers. It registers kernels.cu as nvcc's code
// would. Each case_ function checks what NVIDIA's manual says of some calls, and fails with its line.
#include <cuda_runtime.h>
#include <kiln/op.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                                    \
  if (!(condition)) return kiln_fail("line %d: %s", __LINE__, #condition)
#define GIVES(call, status) EXPECT((call) == (status) && cudaGetLastError() == (status))
#define WORKS(call) GIVES(call, cudaSuccess)

extern "C" {
void **__cudaRegisterFatBinary(void *);
void __cudaRegisterFunction(void **, const void *, const char *, const char *);
void __cudaRegisterVar(void **, const void *, const char *, const char *);
}

// Only their addresses matter.
static char add, read_offsets, reverse, swap_blocks, allocate, sample, paint;
static int offsets[4];

template <class... Arguments>
static cudaError_t launch(const char &kernel, dim3 grid, dim3 block, cudaStream_t stream,
                          Arguments... arguments) {
  void *pointers[] = {&arguments...};
  return cudaLaunchKernel((const void *)&kernel, grid, block, pointers, 0, stream);
}

template <class T> static T fetch(const T *on_device) {
  T value = T();
  cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

struct Work {
  int *x, threads;
};

static void *add_on_thread(void *data) {
  Work *work = (Work *)data;
  launch(add, 1, work->threads, 0, work->x, 1);
  cudaDeviceSynchronize();
  return nullptr;
}

extern "C" {

void register_kernels(const char *image, size_t size) {
  static struct {
    int magic, version;
    void *image;
  } wrapper = {0x466243b1, 1, memcpy(calloc(size + 1, 1), image, size)};
  void **binary = __cudaRegisterFatBinary(&wrapper);
#define REGISTER(kernel) __cudaRegisterFunction(binary, &kernel, #kernel, #kernel)
  REGISTER(add), REGISTER(read_offsets), REGISTER(reverse), REGISTER(swap_blocks);
  REGISTER(allocate), REGISTER(sample), REGISTER(paint);
  __cudaRegisterVar(binary, offsets, "offsets", "offsets");
}

void add_one(int *x, int threads, cudaStream_t stream) {
  launch(add, 1, threads, stream, x, 1);
}

void add_or_exit(int *x, int threads) {
  if (launch(add, 1, threads, 0, x, 1) || cudaDeviceSynchronize()) exit(3);
}

void add_until_done(int *x, int threads) {
  while (fetch(x) < 1000) launch(add, 1, threads, 0, x, 1);
}

void add_on_threads(int *x, int count, int threads) {
  pthread_t started[8];
  Work work[8];
  for (int i = 0; i < count; i++) {
    work[i] = {x + i * threads, threads};
    pthread_create(&started[i], nullptr, add_on_thread, &work[i]);
  }
  for (int i = 0; i < count; i++) pthread_join(started[i], nullptr);
}

void race_with_own_stream(int *x, unsigned flags) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, flags);
  launch(add, 1, 1, 0, x, 1);
  launch(add, 1, 1, stream, x, 1);
  launch(add, 1, 1, 0, x, 1);
  cudaDeviceSynchronize();
  cudaStreamDestroy(stream);
}

void copy_to_wild_pointer(const int *x) {
  cudaMemcpy((void *)4096, x, sizeof *x, cudaMemcpyDeviceToHost);
}

void upload_graph(int *statuses) {
  statuses[0] = cudaGraphUpload(nullptr, nullptr);
  statuses[1] = cudaPeekAtLastError();
}

kiln_status case_graphs_from_a_capture(void) {
  cudaStream_t stream, branch;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  size_t nodes = 0;
  int *x, seen = -1;
  EXPECT(!cudaStreamCreate(&stream) && !cudaStreamCreate(&branch) && !cudaEventCreate(&event));
  EXPECT(!cudaMalloc(&x, sizeof *x) && !cudaMemset(x, 0, sizeof *x));
  WORKS(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  WORKS(launch(add, 1, 1, stream, x, 3));
  EXPECT(!cudaEventRecord(event, stream) && !cudaStreamWaitEvent(branch, event));
  WORKS(launch(add, 1, 1, branch, x, 4));
  EXPECT(!cudaEventRecord(event, branch) && !cudaStreamWaitEvent(stream, event));
  WORKS(cudaStreamEndCapture(stream, &graph));
  EXPECT(!cudaGraphGetNodes(graph, nullptr, &nodes) && nodes == 2);
  WORKS(cudaGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  EXPECT(!cudaGraphLaunch(executable, stream) && !cudaGraphLaunch(executable, stream));
  EXPECT(!cudaMemcpy(&seen, x, sizeof *x, cudaMemcpyDeviceToHost) && seen == 14);
  EXPECT(!cudaGraphExecDestroy(executable) && !cudaGraphDestroy(graph));

  WORKS(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  GIVES(cudaStreamSynchronize(stream), cudaErrorStreamCaptureUnsupported);
  GIVES(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  EXPECT(!cudaStreamDestroy(stream) && !cudaStreamDestroy(branch) && !cudaEventDestroy(event) &&
         !cudaFree(x));
  return KILN_OK;
}

int last_error(void) {
  return cudaGetLastError();
}

int device_of(const int *x) {
  int device = -1;
  cudaGetDevice(&device);
  return device;
}

void choose_device(int device) {
  cudaSetDevice(device);
}

kiln_status case_errors(void) {
  int *x;
  EXPECT(cudaMalloc(&x, (size_t)1 << 60) == cudaErrorMemoryAllocation);
  EXPECT(cudaDeviceSynchronize() == cudaSuccess && cudaPeekAtLastError() == cudaErrorMemoryAllocation);
  EXPECT(cudaGetLastError() == cudaErrorMemoryAllocation && cudaGetLastError() == cudaSuccess);
  EXPECT(!strcmp(cudaGetErrorName(cudaErrorInvalidValue), "cudaErrorInvalidValue"));
  EXPECT(!strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory"));
  EXPECT(!strcmp(cudaGetErrorName((cudaError_t)998), "unrecognized error code"));
  GIVES(cudaMalloc((void **)nullptr, 4), cudaErrorInvalidValue);
  GIVES(cudaSetDevice(99), cudaErrorInvalidDevice);
  GIVES(cudaMemcpy(&x, &x, 1, (cudaMemcpyKind)7), cudaErrorInvalidMemcpyDirection);
  GIVES(launch(add, 0, 1, 0, x, 1), cudaErrorInvalidConfiguration);
  GIVES(launch(add, 1, dim3(64, 32), 0, x, 1), cudaErrorInvalidConfiguration);
  GIVES(launch("no kernel"[0], 1, 1, 0, x, 1), cudaErrorInvalidDeviceFunction);
  GIVES(cudaFree(&x), cudaErrorInvalidValue);
  return KILN_OK;
}

kiln_status case_copies_and_fills(void) {
  int from[4] = {1, 2, 3, 4}, back[4] = {}, *x, *y, *nothing = from;
  WORKS(cudaMalloc(&nothing, 0));
  EXPECT(!nothing && cudaFree(nothing) == cudaSuccess);
  WORKS(cudaMalloc(&x, sizeof from));
  WORKS(cudaMallocAsync(&y, sizeof from, 0));
  WORKS(cudaMemcpy(x, from, sizeof from, cudaMemcpyHostToDevice));
  WORKS(launch(add, 2, 2, 0, x, 10));
  WORKS(cudaMemcpy(y, x, sizeof from, cudaMemcpyDefault));
  WORKS(cudaMemset(y + 3, 0x101, sizeof *y));
  WORKS(cudaMemcpy(from, y, sizeof from, cudaMemcpyDefault));
  WORKS(cudaMemcpy(back, from, sizeof from, cudaMemcpyHostToHost));
  EXPECT(back[0] == 11 && back[2] == 13 && back[3] == 0x01010101);
  GIVES(cudaMemcpy(back, x + 1, sizeof back, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  WORKS(cudaFreeAsync(y, 0));
  WORKS(cudaFree(x));
  return KILN_OK;
}

kiln_status case_pitched_memory(void) {
  char from[2][3][5], back[2][3][5] = {};
  for (size_t i = 0; i < sizeof from; i++) ((char *)from)[i] = (char)i;
  cudaMemcpy3DParms copy = {};
  WORKS(cudaMalloc3D(&copy.dstPtr, make_cudaExtent(5, 3, 2)));
  char *x = (char *)copy.dstPtr.ptr;
  size_t pitch = copy.dstPtr.pitch;
  EXPECT(pitch >= 5 && pitch % 32 == 0 && copy.dstPtr.ysize == 3);
  WORKS(cudaMemset3D(copy.dstPtr, 99, make_cudaExtent(5, 3, 2)));
  copy.srcPtr = make_cudaPitchedPtr(from, 5, 5, 3);
  copy.srcPos = make_cudaPos(1, 1, 0), copy.dstPos = make_cudaPos(2, 0, 0),
  copy.extent = make_cudaExtent(3, 2, 2);
  copy.kind = cudaMemcpyHostToDevice;
  WORKS(cudaMemcpy3D(&copy));
  WORKS(cudaMemset2D(x + 2 * pitch, pitch, 77, 1, 2));
  WORKS(cudaMemcpy2D(back, 5, x, pitch, 5, 6, cudaMemcpyDeviceToHost));
  for (int i = 0; i < 30; i++) {
    int z = i / 15, row = i / 5 % 3, column = i % 5;
    int expected = column >= 2 && row < 2 ? from[z][row + 1][column - 1] : i == 10 || i == 15 ? 77 : 99;
    EXPECT(back[z][row][column] == expected);
  }
  GIVES(cudaMemcpy2D(back, 4, x, pitch, 5, 1, cudaMemcpyDeviceToHost), cudaErrorInvalidPitchValue);
  WORKS(cudaFree(x));
  return KILN_OK;
}

kiln_status case_memory_that_both_reach(void) {
  alignas(4096) static int registered[1024];
  int *pinned, *managed, *device, *mapped;
  WORKS(cudaHostAlloc(&pinned, sizeof(int), cudaHostAllocMapped));
  WORKS(cudaMallocManaged(&managed, sizeof(int)));
  WORKS(cudaMalloc(&device, sizeof(int)));
  WORKS(cudaHostRegister(registered, sizeof registered, cudaHostRegisterMapped));
  GIVES(cudaHostRegister(registered, 4, 0), cudaErrorHostMemoryAlreadyRegistered);
  int *shared[] = {pinned, managed, registered};
  for (int *x : shared) {
    *x = 5, mapped = x;
    if (x != managed) WORKS(cudaHostGetDevicePointer(&mapped, x, 0));
    WORKS(launch(add, 1, 1, 0, mapped, 2));
    WORKS(cudaDeviceSynchronize());
    EXPECT(*x == 7);
  }
  const void *pointers[] = {&mapped, pinned, device, managed};
  cudaPointerAttributes found;
  for (int type = cudaMemoryTypeUnregistered; type <= cudaMemoryTypeManaged; type++) {
    WORKS(cudaPointerGetAttributes(&found, pointers[type]));
    EXPECT(found.type == type && found.devicePointer == (type ? pointers[type] : nullptr));
  }
  GIVES(cudaFreeHost(managed), cudaErrorInvalidValue);
  GIVES(cudaFree(pinned), cudaErrorInvalidValue);
  WORKS(cudaHostUnregister(registered));
  GIVES(cudaHostUnregister(registered), cudaErrorHostMemoryNotRegistered);
  EXPECT(!cudaFreeHost(pinned) && !cudaFree(managed) && !cudaFree(device));
  return KILN_OK;
}

kiln_status case_symbols(void) {
  int from[2] = {7, 8}, back = 0, *x, *address;
  size_t size;
  WORKS(cudaMalloc(&x, sizeof offsets));
  WORKS(cudaMemcpyToSymbol(offsets, from, sizeof from, sizeof(int)));
  WORKS(launch(read_offsets, 1, 4, 0, x));
  EXPECT(fetch(x) == 0 && fetch(x + 1) == 7 && fetch(x + 2) == 8);
  WORKS(cudaMemcpyFromSymbol(&back, offsets, sizeof back, 2 * sizeof(int)));
  WORKS(cudaGetSymbolAddress((void **)&address, offsets));
  WORKS(cudaGetSymbolSize(&size, offsets));
  EXPECT(back == 8 && fetch(address + 1) == 7 && size == sizeof offsets);
  GIVES(cudaMemcpyToSymbol(offsets, from, sizeof from, 3 * sizeof(int)), cudaErrorInvalidValue);
  GIVES(cudaMemcpyToSymbol(from, from, sizeof from), cudaErrorInvalidSymbol);
  GIVES(cudaMemcpyToSymbol(offsets, from, 4, 0, cudaMemcpyDeviceToHost), cudaErrorInvalidMemcpyDirection);
  WORKS(cudaFree(x));
  return KILN_OK;
}

kiln_status case_streams_and_events(void) {
  cudaStream_t first, second;
  cudaEvent_t start, end;
  int least, greatest, priority, *x, *seen;
  unsigned flags;
  float milliseconds = -1;
  WORKS(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  WORKS(cudaStreamCreateWithPriority(&first, cudaStreamNonBlocking, greatest));
  WORKS(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  EXPECT(!cudaStreamGetPriority(first, &priority) && priority == greatest && greatest < least);
  EXPECT(!cudaStreamGetFlags(first, &flags) && flags == cudaStreamNonBlocking);
  EXPECT(!cudaEventCreate(&start) && !cudaEventCreate(&end) && !cudaMalloc(&x, 4) &&
         !cudaMallocHost(&seen, 4));
  WORKS(cudaMemsetAsync(x, 0, sizeof *x, first));
  WORKS(launch(add, 1, 1, first, x, 3));
  WORKS(cudaEventRecord(start, first));
  WORKS(cudaStreamWaitEvent(second, start));
  WORKS(cudaMemcpyAsync(seen, x, sizeof *x, cudaMemcpyDeviceToHost, second));
  WORKS(cudaLaunchHostFunc(
      second, [](void *value) { *(int *)value *= 2; }, seen));
  WORKS(cudaStreamAddCallback(
      second, [](cudaStream_t, cudaError_t, void *value) { ++*(int *)value; }, seen, 0));
  WORKS(cudaEventRecord(end, second));
  WORKS(cudaEventSynchronize(end));
  EXPECT(*seen == 7 && !cudaEventQuery(end) && !cudaStreamQuery(second));
  EXPECT(!cudaEventElapsedTime(&milliseconds, start, end) && milliseconds >= 0);
  EXPECT(!cudaStreamDestroy(first) && !cudaStreamDestroy(second) && !cudaEventDestroy(start) &&
         !cudaEventDestroy(end));
  GIVES(cudaStreamDestroy(nullptr), cudaErrorInvalidResourceHandle);
  EXPECT(!cudaFree(x) && !cudaFreeHost(seen));
  return KILN_OK;
}

kiln_status case_properties_and_occupancy(void) {
  cudaDeviceProp properties;
  int count, shared, blocks, grid, block;
  size_t available, total;
  WORKS(cudaGetDeviceProperties(&properties, 0));
  EXPECT(!cudaGetDeviceCount(&count) && count >= 1 && !cudaMemGetInfo(&available, &total));
  EXPECT(*properties.name && properties.warpSize == 32 && properties.maxGridSize[1] == 65535);
  EXPECT(properties.totalGlobalMem == total && properties.sharedMemPerBlock == 48 << 10);
  WORKS(cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  EXPECT(properties.sharedMemPerBlockOptin == (size_t)shared);
  WORKS(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, &add, 256, 0));
  EXPECT(blocks == properties.maxThreadsPerMultiProcessor / 256);
  WORKS(cudaOccupancyMaxPotentialBlockSize(&grid, &block, &add));
  EXPECT(grid * block == properties.multiProcessorCount * properties.maxThreadsPerMultiProcessor);
  return KILN_OK;
}

kiln_status case_other_launches(void) {
  int from[2] = {1, 2}, *x;
  void *arguments[] = {&x};
  cudaFuncAttributes attributes;
  EXPECT(!cudaMalloc(&x, sizeof from) && !cudaMemcpy(x, from, sizeof from, cudaMemcpyHostToDevice));
  GIVES(cudaLaunchKernel(&reverse, 1, 2, arguments, 60000), cudaErrorInvalidValue);
  WORKS(cudaFuncSetAttribute(&reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
  WORKS(cudaFuncGetAttributes(&attributes, &reverse));
  EXPECT(attributes.maxDynamicSharedSizeBytes == 60000 && attributes.maxThreadsPerBlock == 1024);
  WORKS(cudaLaunchKernel(&reverse, 1, 2, arguments, 60000));
  EXPECT(fetch(x) == 2);
  WORKS(cudaLaunchCooperativeKernel(&swap_blocks, 2, 1, arguments));
  EXPECT(fetch(x) == 1);
  cudaLaunchAttribute cooperative = {cudaLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config = {2, 1, 0, 0, &cooperative, 1};
  WORKS(cudaLaunchKernelExC(&config, &swap_blocks, arguments));
  EXPECT(fetch(x) == 2 && !cudaFree(x));
  return KILN_OK;
}

kiln_status case_a_larger_heap(void) {
  int *x;
  size_t limit;
  WORKS(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  EXPECT(!cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize) && limit == 32 << 20 &&
         !cudaMalloc(&x, sizeof *x));
  EXPECT(!launch(allocate, 1, 1, 0, x, 12 << 20) && fetch(x) == 1);
  EXPECT(!launch(allocate, 1, 1, 0, x, 40 << 20) && fetch(x) == 0 && !cudaFree(x));
  return KILN_OK;
}

kiln_status case_textures_and_surfaces(void) {
  float texels[2][3] = {{0, 10, 20}, {30, 40, 50}}, *out;
  cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>(), found;
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaArray_t &array = resource.res.array.array;
  WORKS(cudaMallocArray(&array, &channels, 3, 2, cudaArraySurfaceLoadStore));
  EXPECT(!cudaGetChannelDesc(&found, array) && !memcmp(&found, &channels, sizeof found));
  WORKS(cudaMemcpy2DToArray(array, 0, 0, texels, sizeof *texels, sizeof *texels, 2, cudaMemcpyHostToDevice));
  cudaTextureDesc sampling = {{cudaAddressModeClamp, cudaAddressModeClamp}, cudaFilterModeLinear};
  cudaTextureObject_t texture, surface;
  EXPECT(!cudaCreateTextureObject(&texture, &resource, &sampling, nullptr) && !cudaMalloc(&out, sizeof *out));
  EXPECT(!launch(sample, 1, 1, 0, out, texture, 2.0f, 1.0f) && fetch(out) == 30); // amid 10, 20, 40 and 50
  EXPECT(!cudaCreateSurfaceObject(&surface, &resource) && !launch(paint, 1, 1, 0, surface));
  cudaMemcpy3DParms copy = {array, make_cudaPos(1, 1, 0)};
  copy.dstPtr = make_cudaPitchedPtr(texels, sizeof *texels, 3, 2);
  copy.extent = make_cudaExtent(2, 1, 1), copy.kind = cudaMemcpyDeviceToHost;
  WORKS(cudaMemcpy3D(&copy));
  EXPECT(texels[0][0] == 100 && texels[0][1] == 50 && texels[0][2] == 20);
  WORKS(
      cudaMemcpyFromArray(texels[1], array, 2 * sizeof(float), 0, 3 * sizeof(float), cudaMemcpyDeviceToHost));
  EXPECT(texels[1][0] == 20 && texels[1][1] == 30 && texels[1][2] == 100);
  EXPECT(!cudaDestroyTextureObject(texture) && !cudaDestroySurfaceObject(surface) && !cudaFreeArray(array));
  channels = cudaCreateChannelDesc(8, 8, 8, 0, cudaChannelFormatKindUnsigned);
  GIVES(cudaMallocArray(&array, &channels, 3, 2), cudaErrorInvalidChannelDescriptor);
  WORKS(cudaFree(out));
  return KILN_OK;
}
}
