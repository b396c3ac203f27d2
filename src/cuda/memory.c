/* Copies, page-locked memory and streams. pool.c has the allocator. */
#include "cuda/memory.h"

#include <stdlib.h>
#include <string.h>

bool cuda_stream_follow(cuda_device *device, driver_stream stream, cuda_device *other_device,
                        driver_stream other, error_info *error) {
  static const char what[] = "cannot order two streams";
  cuda_scope outer, inner;
  driver_event event;
  if (!cuda_enter(&outer, other_device, error)) return false;
  const driver_api *driver = outer.driver;
  driver_result result = driver->cuEventCreate(&event, EVENT_UNTIMED);
  if (result != DRIVER_OK) return cuda_leave(&outer, result, what, error);
  result = driver->cuEventRecord(event, other);
  bool ok = result == DRIVER_OK && cuda_enter(&inner, device, error) &&
            cuda_leave(&inner, driver->cuStreamWaitEvent(stream, event, 0), what, error);
  driver->cuEventDestroy_v2(event);
  return cuda_leave(&outer, result, what, error) && ok;
}

bool cuda_stream_open(cuda_device *device, cuda_stream *stream, error_info *error) {
  cuda_scope scope;
  if (!cuda_enter(&scope, device, error)) return false;
  /* A blocking stream keeps order with the null stream, so reading a result never overtakes its kernel. */
  driver_result result = scope.driver->cuStreamCreate(&stream->handle, STREAM_BLOCKING);
  if (!cuda_leave(&scope, result, "cannot create a stream", error)) return false;
  stream->next = device->streams.next;
  device->streams.next = stream;
  if (cuda_stream_follow(device, stream->handle, device, device->streams.handle, error)) return true;
  error_info ignored;
  cuda_stream_close(device, stream, &ignored);
  return false;
}

bool cuda_stream_close(cuda_device *device, cuda_stream *stream, error_info *error) {
  cuda_stream *before = &device->streams;
  while (before->next != stream) before = before->next;
  before->next = stream->next;
  if (device->current == stream) device->current = &device->streams;
  cuda_scope scope;
  if (!cuda_enter(&scope, device, error)) return false;
  driver_result result = scope.driver->cuStreamSynchronize(stream->handle);
  scope.driver->cuStreamDestroy_v2(stream->handle);
  return cuda_leave(&scope, result, "closing a stream", error);
}

static driver_result enqueue_copy(const cuda_scope *scope, driver_stream stream, cuda_transfer t) {
  const driver_api *driver = scope->driver;
  driver_address to = (driver_address)t.to, from = (driver_address)t.from;
  if (t.from_device.device_type == KILN_CPU) return driver->cuMemcpyHtoDAsync_v2(to, t.from, t.bytes, stream);
  if (t.to_device.device_type == KILN_CPU) return driver->cuMemcpyDtoHAsync_v2(t.to, from, t.bytes, stream);
  cuda_device *source = &scope->device->runtime->devices[t.from_device.device_id];
  if (source == scope->device || !driver->cuMemcpyPeerAsync)
    return driver->cuMemcpyDtoDAsync_v2(to, from, t.bytes, stream);
  return driver->cuMemcpyPeerAsync(to, scope->device->context, from, source->context, t.bytes, stream);
}

bool cuda_copy(cuda_device *device, driver_stream stream, cuda_transfer transfer, bool wait,
               error_info *error) {
  cuda_device *source = device;
  if (transfer.from_device.device_type == KILN_CUDA)
    source = cuda_find_device(device->runtime, transfer.from_device.device_id, error);
  if (!source) return false;
  if (transfer.bytes == 0) return true;
  /* Between devices the copy follows the source's work, and the source's later work follows the copy. */
  driver_stream source_stream = source->current->handle;
  if (source != device && !cuda_stream_follow(device, stream, source, source_stream, error)) return false;
  cuda_scope scope;
  if (!cuda_enter(&scope, device, error)) return false;
  driver_result result = enqueue_copy(&scope, stream, transfer);
  if (wait && result == DRIVER_OK) result = scope.driver->cuStreamSynchronize(stream);
  if (!cuda_leave(&scope, result, "copy", error)) return false;
  return source == device || cuda_stream_follow(source, source_stream, device, stream, error);
}

typedef struct pinned_memory {
  cuda_device *device;
  void *data;
} pinned_memory;

void *cuda_pinned_allocate(cuda_device *device, size_t bytes, void **owner, error_info *error) {
  cuda_scope scope;
  void *data = NULL;
  if (!cuda_enter(&scope, device, error)) return NULL;
  pinned_memory *memory = malloc(sizeof *memory);
  driver_result result =
      memory ? scope.driver->cuMemHostAlloc(&data, bytes ? bytes : 1, HOST_PORTABLE) : DRIVER_OUT_OF_MEMORY;
  if (!cuda_leave(&scope, result, "cannot allocate page-locked memory", error) || !memory) {
    free(memory);
    return NULL;
  }
  *memory = (pinned_memory){device, data};
  *owner = memory;
  cuda_retain(device->runtime);
  return data;
}

void cuda_pinned_release(void *owner) {
  pinned_memory *memory = owner;
  cuda_runtime *runtime = memory->device->runtime;
  cuda_scope scope;
  error_info ignored;
  for (int i = 0; i < runtime->device_count; i++) /* a copy may still be using it */
    cuda_synchronize(&runtime->devices[i], &ignored);
  if (cuda_enter(&scope, memory->device, &ignored))
    cuda_leave(&scope, scope.driver->cuMemFreeHost(memory->data), "", &ignored);
  free(memory);
  cuda_release(runtime);
}

static void *backend_allocate(void *context, int index, size_t bytes, error_info *error) {
  cuda_device *device = cuda_find_device(context, index, error);
  return device ? cuda_pool_allocate(device, bytes, error) : NULL;
}

static void backend_release(void *context, int index, void *data) {
  cuda_runtime *runtime = context;
  cuda_pool_release(&runtime->devices[index], data);
}

/* It waits whenever the CPU is one end, because the caller is then free to read or change that memory. */
static bool backend_copy(void *context, void *to, kiln_device to_device, const void *from,
                         kiln_device from_device, size_t bytes, error_info *error) {
  bool to_cpu = to_device.device_type == KILN_CPU, from_cpu = from_device.device_type == KILN_CPU;
  if (to_cpu && from_cpu) {
    if (bytes) memmove(to, from, bytes);
    return true;
  }
  cuda_device *device = cuda_find_device(context, (to_cpu ? from_device : to_device).device_id, error);
  cuda_transfer transfer = {to, from, to_device, from_device, bytes};
  return device && cuda_copy(device, device->current->handle, transfer, to_cpu || from_cpu, error);
}

tensor_backend cuda_memory_backend(cuda_runtime *runtime) {
  return (tensor_backend){
      .context = runtime, .allocate = backend_allocate, .release = backend_release, .copy = backend_copy};
}
