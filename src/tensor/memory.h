/* The memory under tensors: reference-counted, independent of any Lua state, and counted in a heap. */
#ifndef KILN_TENSOR_MEMORY_H
#define KILN_TENSOR_MEMORY_H

#include <stddef.h>

#include "base/error.h"

/* One host's account of the memory that its tensors hold, and its store of large blocks for reuse. It lasts
 * until it is closed and its last memory has gone. */
typedef struct tensor_heap tensor_heap;
typedef struct tensor_memory tensor_memory;

/* Returns null when memory runs out. */
tensor_heap *tensor_heap_new(void);
void tensor_heap_close(tensor_heap *heap);
size_t tensor_heap_in_use(const tensor_heap *heap);

/* These three return memory with one reference, or null. `heap` may be null.
 *
 * The first is the CPU's, aligned to 64 bytes, with room around it for guards (tensor/guard.h). */
tensor_memory *tensor_memory_new(tensor_heap *heap, size_t bytes, error_info *error);

/* Takes charge of a block of a device's memory. It calls `release` with its last reference, or when it fails.
 */
tensor_memory *tensor_memory_adopt(tensor_heap *heap, void *data, size_t bytes,
                                   void (*release)(void *owner, void *data), void *owner, error_info *error);

/* Stands for someone else's data. It calls `release`, if given, with its last reference, but not when it
 * fails. */
tensor_memory *tensor_memory_wrap(tensor_heap *heap, size_t bytes, void (*release)(void *), void *owner);

void *tensor_memory_data(const tensor_memory *memory);

/* How much of the CPU's or a device's memory it holds, or SIZE_MAX for someone else's data. */
size_t tensor_memory_size(const tensor_memory *memory);

/* Whether the data lasts as long as the memory does. It does not if it was wrapped with no `release`. */
bool tensor_memory_keeps_data(const tensor_memory *memory);

/* Any thread may call these two, even after the heap has been closed. Releasing null does nothing. */
tensor_memory *tensor_memory_retain(tensor_memory *memory);
void tensor_memory_release(tensor_memory *memory);

#endif
