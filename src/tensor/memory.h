/* The memory under tensors: reference-counted, independent of any Lua state, and counted in a heap. */
#ifndef KILN_TENSOR_MEMORY_H
#define KILN_TENSOR_MEMORY_H

#include <kiln/op.h>

#include "base/error.h"

/* One host's account of the memory that its tensors hold, and its store of large blocks for reuse. It lasts
 * until it is closed and its last memory has gone. */
typedef struct tensor_heap tensor_heap;
typedef struct tensor_memory tensor_memory;
struct tensor_backend;

/* Returns null when memory runs out. */
tensor_heap *tensor_heap_new(void);
void tensor_heap_close(tensor_heap *heap);
size_t tensor_heap_in_use(const tensor_heap *heap);

/* Both return memory with one reference, or null. CPU data is aligned to 64 bytes, with room around it for
 * guards (tensor/guard.h). `heap` may be null, and so may `backend` for the CPU. tensor_memory_wrap stands
 * for someone else's data: it calls `release`, if given, with its last reference, but not when it fails. */
tensor_memory *tensor_memory_new(tensor_heap *heap, const struct tensor_backend *backend, kiln_device device,
                                 size_t bytes, error_info *error);
tensor_memory *tensor_memory_wrap(tensor_heap *heap, size_t bytes, void (*release)(void *), void *owner);

void *tensor_memory_data(const tensor_memory *memory);

/* Any thread may call these two, even after the heap has been closed. Releasing null does nothing. */
tensor_memory *tensor_memory_retain(tensor_memory *memory);
void tensor_memory_release(tensor_memory *memory);

#endif
