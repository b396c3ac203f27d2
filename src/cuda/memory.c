/* Copies and page-locked memory. pool.c has the allocator. */
#include "cuda/memory.h"

#include <stdlib.h>
#include <string.h>

#include "cuda/stream.h"

typedef struct pinned_memory {
  cuda_device *device;
  void *data;
  size_t bytes;
  struct pinned_memory *next;
} pinned_memory;

static bool is_pinned(cuda_runtime *runtime, const void *data) {
  mutex_lock(&runtime->pinned_lock);
  const pinned_memory *memory = runtime->pinned;
  while (memory && (uintptr_t)data - (uintptr_t)memory->data >= memory->bytes) memory = memory->next;
  mutex_unlock(&runtime->pinned_lock);
  return memory;
}

/* The driver may go on using any CPU memory after it returns, and only Kiln's page-locked memory is sure to
 * outlive that. */
static bool may_finish_later(cuda_runtime *runtime, cuda_transfer t) {
  if (t.from_device.device_type == KILN_CPU) return is_pinned(runtime, t.from);
  return t.to_device.device_type != KILN_CPU || is_pinned(runtime, t.to);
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
  if (!cuda_enter_stream(&scope, device, stream, error)) return false;
  driver_result result = enqueue_copy(&scope, stream, transfer);
  if (result == DRIVER_OK && (wait || !may_finish_later(device->runtime, transfer)))
    result = scope.driver->cuStreamSynchronize(stream);
  if (!cuda_leave(&scope, result, "copy", error)) return false;
  return source == device || cuda_stream_follow(source, source_stream, device, stream, error);
}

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
  cuda_runtime *runtime = device->runtime;
  mutex_lock(&runtime->pinned_lock);
  *memory = (pinned_memory){device, data, bytes, runtime->pinned};
  *owner = runtime->pinned = memory;
  mutex_unlock(&runtime->pinned_lock);
  cuda_retain(runtime);
  return data;
}

void cuda_pinned_release(void *owner) {
  pinned_memory *memory = owner;
  cuda_runtime *runtime = memory->device->runtime;
  cuda_scope scope;
  error_info ignored;
  mutex_lock(&runtime->pinned_lock);
  pinned_memory **link = &runtime->pinned;
  while (*link != memory) link = &(*link)->next;
  *link = memory->next;
  mutex_unlock(&runtime->pinned_lock);
  for (int i = 0; i < runtime->device_count; i++) /* a copy may still be using it */
    cuda_synchronize(&runtime->devices[i], &ignored);
  if (cuda_enter(&scope, memory->device, &ignored))
    cuda_leave(&scope, scope.driver->cuMemFreeHost(memory->data), "", &ignored);
  free(memory);
  cuda_release(runtime);
}
