/* Page-locked memory. The driver waits for the device when it frees some, and queued work may still be using
 * it. So releasing calls no driver: the memory goes to a cache, and is handed out again once every stream has
 * been seen idle. */
#include <stdlib.h>

#include "cuda/memory.h"

/* With more than this in the cache and none that will do, an allocation waits and empties it. */
enum { MOST_CACHED = 256 << 20 };

typedef struct pinned_memory {
  cuda_device *device;
  void *data;
  size_t bytes;
  bool is_idle; /* in the cache, and no work can be using it */
  struct pinned_memory *next;
} pinned_memory;

bool cuda_is_pinned(cuda_runtime *runtime, const void *data) {
  mutex_lock(&runtime->pinned_lock);
  const pinned_memory *memory = runtime->pinned;
  while (memory && (uintptr_t)data - (uintptr_t)memory->data >= memory->bytes) memory = memory->next;
  mutex_unlock(&runtime->pinned_lock);
  return memory;
}

static void push(cuda_runtime *runtime, pinned_memory **list, pinned_memory *memory) {
  mutex_lock(&runtime->pinned_lock);
  memory->next = *list;
  *list = memory;
  mutex_unlock(&runtime->pinned_lock);
}

static pinned_memory *take_cache(cuda_runtime *runtime) {
  mutex_lock(&runtime->pinned_lock);
  pinned_memory *cache = runtime->pinned_cache;
  runtime->pinned_cache = NULL;
  mutex_unlock(&runtime->pinned_lock);
  return cache;
}

static void wait_and_free(cuda_runtime *runtime, pinned_memory *list) {
  cuda_scope scope;
  error_info ignored;
  const driver_api *driver = &runtime->driver;
  for (int i = 0; list && !driver->discard && i < runtime->device_count; i++)
    cuda_synchronize(&runtime->devices[i], &ignored);
  while (list) {
    pinned_memory *memory = list;
    list = memory->next;
    if (cuda_enter(&scope, memory->device, &ignored)) {
      driver_result result = driver->discard ? driver->discard((driver_address)memory->data)
                                             : driver->cuMemFreeHost(memory->data);
      cuda_leave(&scope, result, "", &ignored);
    }
    free(memory);
  }
}

void cuda_pinned_trim(cuda_runtime *runtime) {
  wait_and_free(runtime, take_cache(runtime));
}

static bool is_device_idle(cuda_device *device) {
  cuda_scope scope;
  error_info ignored;
  if (!device->context) return true;
  if (!cuda_enter(&scope, device, &ignored)) return false;
  const cuda_stream *stream = &device->streams;
  driver_result result = DRIVER_OK;
  for (; stream && result == DRIVER_OK; stream = stream->next)
    result = scope.driver->cuStreamQuery(stream->handle);
  if (result != DRIVER_OK && result != DRIVER_NOT_READY) cuda_log_failure(device->runtime);
  cuda_leave(&scope, DRIVER_OK, "", &ignored);
  return result == DRIVER_OK;
}

/* The cache is taken first, so that all of it was released before the devices were asked. */
static pinned_memory *take_cached(cuda_runtime *runtime, size_t bytes) {
  pinned_memory *cache = take_cache(runtime), *found = NULL;
  bool are_idle = cache != NULL;
  size_t cached = 0;
  for (int i = 0; are_idle && i < runtime->device_count; i++) are_idle = is_device_idle(&runtime->devices[i]);
  while (cache) {
    pinned_memory *memory = cache;
    cache = memory->next;
    cached += memory->bytes;
    memory->is_idle |= are_idle;
    if (!found && memory->is_idle && memory->bytes >= bytes && memory->bytes / 2 <= bytes)
      found = memory;
    else
      push(runtime, &runtime->pinned_cache, memory);
  }
  if (!found && cached > MOST_CACHED) cuda_pinned_trim(runtime);
  return found;
}

static pinned_memory *allocate(cuda_device *device, size_t bytes, error_info *error) {
  cuda_scope scope;
  void *data = NULL;
  if (!cuda_enter(&scope, device, error)) return NULL;
  pinned_memory *memory = malloc(sizeof *memory);
  driver_result result =
      memory ? scope.driver->cuMemHostAlloc(&data, bytes, HOST_PORTABLE) : DRIVER_OUT_OF_MEMORY;
  if (memory && result == DRIVER_OUT_OF_MEMORY) {
    cuda_pinned_trim(device->runtime);
    result = scope.driver->cuMemHostAlloc(&data, bytes, HOST_PORTABLE);
  }
  if (!cuda_leave(&scope, result, "cannot allocate page-locked memory", error) || !memory) {
    free(memory);
    return NULL;
  }
  *memory = (pinned_memory){.device = device, .data = data, .bytes = bytes};
  return memory;
}

void *cuda_pinned_allocate(cuda_device *device, size_t bytes, void **owner, error_info *error) {
  cuda_runtime *runtime = device->runtime;
  pinned_memory *memory = take_cached(runtime, bytes);
  if (!memory) memory = allocate(device, bytes ? bytes : 1, error);
  if (!memory) return NULL;
  memory->is_idle = false;
  push(runtime, &runtime->pinned, memory);
  cuda_retain(runtime);
  *owner = memory;
  return memory->data;
}

void cuda_pinned_release(void *owner) {
  pinned_memory *memory = owner;
  cuda_runtime *runtime = memory->device->runtime;
  mutex_lock(&runtime->pinned_lock);
  pinned_memory **link = &runtime->pinned;
  while (*link != memory) link = &(*link)->next;
  *link = memory->next;
  mutex_unlock(&runtime->pinned_lock);
  memory->next = NULL;
  if (runtime->caches_memory)
    push(runtime, &runtime->pinned_cache, memory);
  else
    wait_and_free(runtime, memory);
  cuda_release(runtime);
}
