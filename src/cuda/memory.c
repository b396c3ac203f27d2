/* Copies and fills. pool.c and pinned.c have the allocators. */
#include "cuda/memory.h"

#include <string.h>

#include "cuda/reuse.h"
#include "cuda/stream.h"

/* How many elements of a wide value are set word by word, which is slow, before copies take over. */
enum { FIRST_RUN = 1024 };

/* The driver may go on using any CPU memory after it returns, and only Kiln's page-locked memory is sure to
 * outlive that. */
static bool may_finish_later(cuda_runtime *runtime, cuda_transfer t) {
  if (t.from_device.device_type == KILN_CPU) return cuda_is_pinned(runtime, t.from);
  return t.to_device.device_type != KILN_CPU || cuda_is_pinned(runtime, t.to);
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

/* Without this the driver takes a copy between devices through the host, which works all the same. So a
 * refusal does not matter, and neither does hearing that other code has enabled it already. */
static void enable_peer(cuda_device *device, const cuda_device *peer) {
  const driver_api *driver = &device->runtime->driver;
  cuda_scope scope;
  error_info ignored;
  int is_possible = 0;
  if (device->peers_tried >> peer->index & 1 || !driver->cuDeviceCanAccessPeer ||
      !driver->cuCtxEnablePeerAccess)
    return;
  device->peers_tried |= 1u << peer->index;
  if (driver->cuDeviceCanAccessPeer(&is_possible, device->handle, peer->handle) != DRIVER_OK || !is_possible)
    return;
  if (!cuda_enter(&scope, device, &ignored)) return;
  driver->cuCtxEnablePeerAccess(peer->context, 0);
  cuda_leave(&scope, DRIVER_OK, "", &ignored);
}

/* Between devices the copy follows the source's work, and the source's later work follows the copy. */
static bool begin_peer_copy(cuda_device *device, const cuda_stream *stream, cuda_device *source,
                            error_info *error) {
  cuda_reuse_note_work(source, source->current);
  if (!cuda_stream_follow(device, stream->handle, source, source->current->handle, error)) return false;
  enable_peer(device, source);
  enable_peer(source, device);
  return true;
}

/* Only the target can be a lent block that needs a wait: whatever wrote the source has waited. */
static bool note_copy(cuda_device *device, cuda_stream *stream, cuda_transfer transfer, error_info *error) {
  cuda_reuse_note_work(device, stream);
  if (transfer.from_device.device_type == KILN_CPU) return cuda_reuse_reach_all(device, stream, error);
  return cuda_reuse_reach(device, stream, (driver_address)transfer.to, error);
}

bool cuda_copy(cuda_device *device, cuda_stream *stream, cuda_transfer transfer, bool wait,
               error_info *error) {
  cuda_device *source = device;
  if (transfer.from_device.device_type == KILN_CUDA)
    source = cuda_find_device(device->runtime, transfer.from_device.device_id, error);
  if (!source) return false;
  if (transfer.bytes == 0) return true;
  if (source != device && !begin_peer_copy(device, stream, source, error)) return false;
  cuda_scope scope;
  if (!note_copy(device, stream, transfer, error) ||
      !cuda_enter_stream(&scope, device, stream->handle, error))
    return false;
  driver_result result = enqueue_copy(&scope, stream->handle, transfer);
  if (result == DRIVER_OK && (wait || !may_finish_later(device->runtime, transfer)))
    result = scope.driver->cuStreamSynchronize(stream->handle);
  if (!cuda_leave(&scope, result, "copy", error)) return false;
  return source == device ||
         cuda_stream_follow(source, source->current->handle, device, stream->handle, error);
}

/* The driver sets at most 4 bytes at a time. So the words of the first elements are set one after another,
 * and that run is doubled until it fills the memory. */
static driver_result fill_wide(const driver_api *driver, driver_stream stream, driver_address data,
                               size_t bytes, const uint32_t *words, size_t size) {
  size_t done = driver->cuMemsetD2D32Async ? FIRST_RUN * size : size;
  if (done > bytes) done = bytes;
  driver_result result = DRIVER_OK;
  for (size_t i = 0; result == DRIVER_OK && i < size / 4; i++) {
    if (done <= size)
      result = driver->cuMemsetD32Async(data + 4 * i, words[i], 1, stream);
    else
      result = driver->cuMemsetD2D32Async(data + 4 * i, size, words[i], 1, done / size, stream);
  }
  for (; result == DRIVER_OK && done < bytes; done *= 2)
    result =
        driver->cuMemcpyDtoDAsync_v2(data + done, data, done < bytes - done ? done : bytes - done, stream);
  return result;
}

static driver_result enqueue_fill(const driver_api *driver, driver_stream stream, driver_address data,
                                  size_t bytes, const void *value, size_t size) {
  union {
    uint8_t byte;
    uint16_t half;
    uint32_t words[4];
  } pattern;
  memcpy(&pattern, value, size);
  while (size > 4 && memcmp(value, (const char *)value + size / 2, size / 2) == 0) size /= 2;
  switch (size) {
  case 1: return driver->cuMemsetD8Async(data, pattern.byte, bytes, stream);
  case 2: return driver->cuMemsetD16Async(data, pattern.half, bytes / 2, stream);
  case 4: return driver->cuMemsetD32Async(data, pattern.words[0], bytes / 4, stream);
  default: return fill_wide(driver, stream, data, bytes, pattern.words, size);
  }
}

bool cuda_fill(cuda_device *device, cuda_stream *stream, void *data, size_t count, const void *value,
               size_t size, error_info *error) {
  cuda_scope scope;
  driver_address address = (driver_address)data,
                 as_address = 0; /* the value may be one, for a later kernel */
  if (count == 0) return true;
  if (size == sizeof as_address) memcpy(&as_address, value, size);
  cuda_reuse_note_work(device, stream);
  return cuda_reuse_reach(device, stream, address, error) &&
         cuda_reuse_reach(device, stream, as_address, error) &&
         cuda_enter_stream(&scope, device, stream->handle, error) &&
         cuda_leave(&scope, enqueue_fill(scope.driver, stream->handle, address, count * size, value, size),
                    "fill", error);
}
