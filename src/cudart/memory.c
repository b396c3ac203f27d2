/* Allocating memory of every kind, and asking about it. An allocation of no bytes is a null pointer. */
#include "cuda/memory.h"
#include "cudart/host.h"

enum { PITCH_ALIGNMENT = 512 };

/* Returns whether there is anything to allocate. */
static bool wants_bytes(cudart_call *call, void **pointer, size_t size) {
  if (!CUDART_REQUIRE(call, pointer != NULL)) return false;
  *pointer = NULL;
  return size > 0;
}

/* Memory that Kiln keeps for later tensors gives way, if the script is not running. */
static cudart_status allocate_on_device(cudart_call *call, driver_address *address, size_t size) {
  cudart_status status = call->driver->cuMemAlloc_v2(address, size);
  if (status != CUDART_NO_MEMORY || !call->caller.is_in_call) return status;
  error_info ignored;
  mutex_lock(&call->host->lock);
  cuda_pool_trim(call->device, &ignored);
  mutex_unlock(&call->host->lock);
  return call->driver->cuMemAlloc_v2(address, size);
}

cudart_status cudart_allocate(void **pointer, size_t size) {
  cudart_call call;
  driver_address address;
  if (cudart_enter(&call) && wants_bytes(&call, pointer, size) &&
      cudart_check(&call, allocate_on_device(&call, &address, size)))
    *pointer = (void *)address;
  return cudart_leave(&call);
}

/* A size that overflows becomes one that no device has. */
static size_t product(size_t a, size_t b) {
  size_t result;
  return __builtin_mul_overflow(a, b, &result) ? SIZE_MAX / 2 : result;
}

cudart_status cudart_allocate_2d(void **pointer, size_t *pitch, size_t width, size_t height) {
  size_t row = product(width / PITCH_ALIGNMENT + (width % PITCH_ALIGNMENT != 0), PITCH_ALIGNMENT);
  if (pitch) *pitch = row;
  return cudart_allocate(pitch ? pointer : NULL, product(row, height));
}

cudart_status cudart_allocate_3d(cudart_pitched *pitched, cudart_extent extent) {
  if (!pitched) return cudart_allocate(NULL, 0);
  *pitched = (cudart_pitched){.width = extent.width, .height = extent.height};
  return cudart_allocate_2d(&pitched->pointer, &pitched->pitch, extent.width,
                            product(extent.height, extent.depth));
}

cudart_status cudart_allocate_managed(void **pointer, size_t size, unsigned flags) {
  cudart_call call;
  driver_address address = 0;
  if (cudart_enter(&call) && wants_bytes(&call, pointer, size) &&
      cudart_check(&call, CUDART_DRIVER(&call, cuMemAllocManaged, &address, size, flags)))
    *pointer = (void *)address;
  return cudart_leave(&call);
}

/* A device without pools allocates at once, and frees after waiting for the stream. */
static bool has_pools(const cudart_call *call) {
  int answer = 0;
  if (!call->more->cuMemAllocAsync || !call->more->cuMemFreeAsync) return false;
  return call->driver->cuDeviceGetAttribute(&answer, DEVICE_HAS_POOLS, call->device->handle) == DRIVER_OK &&
         answer;
}

cudart_status cudart_allocate_async(void **pointer, size_t size, driver_stream stream) {
  cudart_call call;
  driver_address address;
  if (cudart_enter_stream(&call, stream) && wants_bytes(&call, pointer, size)) {
    call.status = has_pools(&call) ? call.more->cuMemAllocAsync(&address, size, call.stream)
                                   : allocate_on_device(&call, &address, size);
    if (call.status == CUDART_OK) *pointer = (void *)address;
  }
  return cudart_leave(&call);
}

cudart_status cudart_free_async(void *pointer, driver_stream stream) {
  cudart_call call;
  if (!cudart_enter_stream(&call, stream) || !pointer) return cudart_leave(&call);
  if (has_pools(&call))
    call.status = call.more->cuMemFreeAsync((uintptr_t)pointer, call.stream);
  else if (cudart_check(&call, call.driver->cuStreamSynchronize(call.stream)))
    call.status = call.driver->cuMemFree_v2((uintptr_t)pointer);
  return cudart_leave(&call);
}

/* Programs rely on cudaFree to wait for the device. */
cudart_status cudart_free(void *pointer) {
  cudart_call call;
  if (cudart_enter(&call) && pointer && cudart_check(&call, call.driver->cuCtxSynchronize()))
    call.status = call.driver->cuMemFree_v2((uintptr_t)pointer);
  return cudart_leave(&call);
}

cudart_status cudart_allocate_host_with_flags(void **pointer, size_t size, unsigned flags) {
  cudart_call call;
  if (cudart_enter(&call) && wants_bytes(&call, pointer, size))
    call.status = call.driver->cuMemHostAlloc(pointer, size, flags);
  return cudart_leave(&call);
}

cudart_status cudart_allocate_host(void **pointer, size_t size) {
  return cudart_allocate_host_with_flags(pointer, size, 0);
}

cudart_status cudart_free_host(void *pointer) {
  cudart_call call;
  if (cudart_enter(&call) && pointer && cudart_check(&call, call.driver->cuCtxSynchronize()))
    call.status = call.driver->cuMemFreeHost(pointer);
  return cudart_leave(&call);
}

cudart_status cudart_register_host(void *pointer, size_t size, unsigned flags) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = CUDART_DRIVER(&call, cuMemHostRegister_v2, pointer, size, flags);
  return cudart_leave(&call);
}

cudart_status cudart_unregister_host(void *pointer) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = CUDART_DRIVER(&call, cuMemHostUnregister, pointer);
  return cudart_leave(&call);
}

bool cudart_inspect(cudart_call *call, const void *pointer, cudart_pointer_attributes *attributes) {
  cudart_pointer_attributes found = {0};
  unsigned is_managed = 0;
  driver_enum wanted[] = {POINTER_TYPE, POINTER_DEVICE, POINTER_ON_DEVICE, POINTER_ON_HOST,
                          POINTER_IS_MANAGED};
  void *answers[] = {&found.type, &found.device, (void *)&found.device_pointer, (void *)&found.host_pointer,
                     &is_managed};
  unsigned count = sizeof wanted / sizeof *wanted;
  if (!cudart_check(call,
                    CUDART_DRIVER(call, cuPointerGetAttributes, count, wanted, answers, (uintptr_t)pointer)))
    return false;
  if (is_managed) found.type = MEMORY_MANAGED;
  if (found.type == MEMORY_UNREGISTERED)
    found = (cudart_pointer_attributes){.device = -2, .host_pointer = (void *)pointer};
  *attributes = found;
  return true;
}

cudart_status cudart_describe_pointer(cudart_pointer_attributes *attributes, const void *pointer) {
  cudart_call call;
  if (cudart_enter(&call) && CUDART_REQUIRE(&call, attributes != NULL))
    cudart_inspect(&call, pointer, attributes);
  return cudart_leave(&call);
}

cudart_status cudart_host_device_pointer(void **on_device, void *on_host, unsigned flags) {
  cudart_call call;
  cudart_pointer_attributes found;
  if (cudart_enter(&call) && cudart_inspect(&call, on_host, &found) &&
      CUDART_REQUIRE(&call, on_device && !flags && found.host_pointer && found.device_pointer))
    *on_device = found.device_pointer;
  return cudart_leave(&call);
}

cudart_status cudart_memory_info(size_t *available, size_t *total) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = call.driver->cuMemGetInfo_v2(available, total);
  return cudart_leave(&call);
}

/* For advice that changes no result. CUDA 12 and 13 give such calls other arguments under the same names. */
cudart_status cudart_take_hint(void) {
  return CUDART_OK;
}
