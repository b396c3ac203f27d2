/* Device memory, copies, and the streams that both are ordered on. */
#ifndef KILN_CUDA_MEMORY_H
#define KILN_CUDA_MEMORY_H

#include "cuda/runtime.h"

tensor_backend cuda_memory_backend(cuda_runtime *runtime);

/* The caching allocator. A block holds a reference to the runtime, and any thread may give it back. */
void *cuda_pool_allocate(cuda_device *device, size_t bytes, error_info *error);
void cuda_pool_release(cuda_device *device, void *data);

/* Waits for the device, then returns every cached block to the driver. */
bool cuda_pool_trim(cuda_device *device, error_info *error);
void cuda_pool_usage(cuda_device *device, size_t *in_use, size_t *cached);
void cuda_pool_free(cuda_device *device);

/* A copy with at least one end on a device. */
typedef struct cuda_transfer {
  void *to;
  const void *from;
  kiln_device to_device, from_device;
  size_t bytes;
} cuda_transfer;

/* Copies on a stream of `device`, which is the target's unless that is the CPU. Unless it is told to `wait`,
 * it may return while page-locked memory is still being read or written. */
bool cuda_copy(cuda_device *device, driver_stream stream, cuda_transfer transfer, bool wait,
               error_info *error);

/* Page-locked host memory. `*owner` is what cuda_pinned_release takes, from any thread. */
void *cuda_pinned_allocate(cuda_device *device, size_t bytes, void **owner, error_info *error);
void cuda_pinned_release(void *owner);

/* Adds a stream to the device. It starts after the default stream's work so far. */
bool cuda_stream_open(cuda_device *device, cuda_stream *stream, error_info *error);

/* Waits for the stream and removes it, even if the wait reports a fault. */
bool cuda_stream_close(cuda_device *device, cuda_stream *stream, error_info *error);

/* Makes later work on `stream` wait for the work so far on `other`, a stream of `other_device`. */
bool cuda_stream_follow(cuda_device *device, driver_stream stream, cuda_device *other_device,
                        driver_stream other, error_info *error);

#endif
