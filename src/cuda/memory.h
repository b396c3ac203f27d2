/* Device memory, page-locked memory, and copies. */
#ifndef KILN_CUDA_MEMORY_H
#define KILN_CUDA_MEMORY_H

#include "cuda/runtime.h"

/* The caching allocator. A block holds a reference to the runtime, and any thread may give it back. */
void *cuda_pool_allocate(cuda_device *device, size_t bytes, error_info *error);
void cuda_pool_release(cuda_device *device, void *data);

/* Settles which streams may be using each block that has been released since the last call. */
void cuda_pool_sort_released(cuda_device *device);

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
 * it may return while memory from cuda_pinned_allocate is still being read or written. */
bool cuda_copy(cuda_device *device, cuda_stream *stream, cuda_transfer transfer, bool wait,
               error_info *error);

/* Queues the setting of `count` elements to a value of `size` bytes, which is a power of 2 up to 16. */
bool cuda_fill(cuda_device *device, cuda_stream *stream, void *data, size_t count, const void *value,
               size_t size, error_info *error);

/* Page-locked host memory. `*owner` is what cuda_pinned_release takes, from any thread. */
void *cuda_pinned_allocate(cuda_device *device, size_t bytes, void **owner, error_info *error);
void cuda_pinned_release(void *owner);
bool cuda_is_pinned(cuda_runtime *runtime, const void *data);

/* Gives the released page-locked memory back to the driver. If there is any, it waits for every device. */
void cuda_pinned_trim(cuda_runtime *runtime);

#endif
