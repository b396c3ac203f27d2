/* Storage, and the heap that counts and recycles it. Small data shares one allocation with its header. Large
 * blocks go back to the heap, because fresh pages cost more than most operations on them. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/pages.h"
#include "tensor/tensor.h"

enum { PAGED_BYTES = 32 << 10, SPARE_BLOCKS = 1024, SPARE_BYTES = 256 << 20, LEAST_DEVICE_CHARGE = 512 };

typedef struct block {
  void *data;
  size_t size;
} block;

struct tensor_heap {
  atomic_size_t references, in_use;
  pthread_mutex_t lock; /* guards the rest */
  bool closed;
  size_t peak, spare_bytes;
  int spare_count;
  block spare[SPARE_BLOCKS]; /* oldest first */
};

tensor_heap *tensor_heap_new(void) {
  tensor_heap *heap = malloc(sizeof *heap);
  if (!heap) return NULL;
  memset(heap, 0, offsetof(tensor_heap, spare));
  atomic_init(&heap->references, 1);
  pthread_mutex_init(&heap->lock, NULL);
  return heap;
}

size_t tensor_heap_in_use(const tensor_heap *heap) {
  return heap ? atomic_load_explicit(&heap->in_use, memory_order_relaxed) : 0;
}

static void heap_release(tensor_heap *heap) {
  if (atomic_fetch_sub(&heap->references, 1) != 1) return;
  pthread_mutex_destroy(&heap->lock);
  free(heap);
}

static void *remove_spare(tensor_heap *heap, int index) {
  block found = heap->spare[index];
  heap->spare_count--;
  heap->spare_bytes -= found.size;
  memmove(heap->spare + index, heap->spare + index + 1, (size_t)(heap->spare_count - index) * sizeof(block));
  return found.data;
}

static void trim_spares(tensor_heap *heap, size_t limit) {
  while (heap->spare_bytes > limit || heap->spare_count == SPARE_BLOCKS) {
    size_t size = heap->spare[0].size;
    pages_free(remove_spare(heap, 0), size);
  }
}

void tensor_heap_close(tensor_heap *heap) {
  if (!heap) return;
  pthread_mutex_lock(&heap->lock);
  heap->closed = true;
  trim_spares(heap, 0);
  pthread_mutex_unlock(&heap->lock);
  heap_release(heap);
}

/* Eight sizes to each doubling, so that similar requests share blocks. */
static size_t block_size(size_t bytes) {
  size_t step = ((size_t)1 << (63 - __builtin_clzll(bytes))) / 8;
  return (bytes + step - 1) & ~(step - 1);
}

/* Spares of other sizes make way for a new block, so that they add little to the most ever in use. */
static void *take_block(tensor_heap *heap, size_t size) {
  if (!heap) return pages_allocate(size);
  void *data = NULL;
  pthread_mutex_lock(&heap->lock);
  for (int index = heap->spare_count - 1; index >= 0 && !data; index--) {
    if (heap->spare[index].size == size) data = remove_spare(heap, index);
  }
  size_t wanted = tensor_heap_in_use(heap) + size, peak = wanted > heap->peak ? wanted : heap->peak;
  if (!data) {
    trim_spares(heap, peak + peak / 4 - wanted);
    data = pages_allocate(size);
  }
  if (!data) {
    trim_spares(heap, 0);
    data = pages_allocate(size);
  }
  if (data) heap->peak = peak;
  pthread_mutex_unlock(&heap->lock);
  return data;
}

static void return_block(tensor_heap *heap, void *data, size_t size) {
  if (!heap) {
    pages_free(data, size);
    return;
  }
  pthread_mutex_lock(&heap->lock);
  heap->spare[heap->spare_count++] = (block){data, size};
  heap->spare_bytes += size;
  trim_spares(heap, heap->closed ? 0 : SPARE_BYTES + tensor_heap_in_use(heap));
  pthread_mutex_unlock(&heap->lock);
}

static tensor_storage *new_header(size_t extra, size_t bytes, kiln_device device) {
  tensor_storage *storage = malloc(sizeof *storage + extra);
  if (storage) *storage = (tensor_storage){.references = 1, .bytes = bytes, .device = device};
  return storage;
}

static void charge(tensor_storage *storage, tensor_heap *heap, size_t bytes) {
  storage->charge = bytes;
  storage->heap = heap;
  if (!heap) return;
  atomic_fetch_add(&heap->references, 1);
  atomic_fetch_add(&heap->in_use, bytes);
}

static tensor_storage *new_on_cpu(tensor_heap *heap, size_t bytes) {
  bool paged = bytes >= PAGED_BYTES;
  tensor_storage *storage = new_header(paged ? 0 : bytes + PAGES_ALIGNMENT, bytes, KILN_DEVICE_CPU);
  if (!storage) return NULL;
  storage->paged = paged;
  if (paged) {
    bytes = block_size(bytes);
    storage->data = take_block(heap, bytes);
  } else {
    storage->data = (char *)(storage + 1) + -(uintptr_t)(storage + 1) % PAGES_ALIGNMENT;
  }
  if (!storage->data) {
    free(storage);
    return NULL;
  }
  if (bytes >= TENSOR_COUNTED_BYTES) charge(storage, heap, bytes);
  return storage;
}

tensor_storage *tensor_storage_new(tensor_heap *heap, const tensor_backend *backend, kiln_device device,
                                   size_t bytes, error_info *error) {
  tensor_storage *storage =
      device.device_type == KILN_CPU ? new_on_cpu(heap, bytes) : new_header(0, bytes, device);
  if (!storage) error_set(error, "not enough memory for a tensor of %zu bytes", bytes);
  if (!storage || device.device_type == KILN_CPU) return storage;
  storage->data = backend->allocate(backend->context, device.device_id, bytes ? bytes : 1, error);
  if (!storage->data) {
    free(storage);
    return NULL;
  }
  storage->backend = backend;
  charge(storage, heap, bytes > LEAST_DEVICE_CHARGE ? bytes : LEAST_DEVICE_CHARGE);
  return storage;
}

tensor_storage *tensor_storage_wrap(tensor_heap *heap, void *data, size_t bytes, kiln_device device,
                                    void (*release)(void *), void *owner) {
  tensor_storage *storage = new_header(0, bytes, device);
  if (!storage) return NULL;
  storage->data = data;
  storage->release = release;
  storage->owner = owner;
  if (release) charge(storage, heap, bytes);
  return storage;
}

void tensor_storage_retain(tensor_storage *storage) {
  atomic_fetch_add_explicit(&storage->references, 1, memory_order_relaxed);
}

void tensor_storage_release(tensor_storage *storage) {
  if (!storage) return;
  /* The only holder has nobody to race with, and skips the locked instruction. */
  if (atomic_load(&storage->references) != 1 && atomic_fetch_sub(&storage->references, 1) != 1) return;
  tensor_heap *heap = storage->heap;
  if (heap) atomic_fetch_sub(&heap->in_use, storage->charge);
  if (storage->paged) return_block(heap, storage->data, storage->charge);
  if (storage->backend)
    storage->backend->release(storage->backend->context, storage->device.device_id, storage->data);
  if (storage->release) storage->release(storage->owner);
  if (heap) heap_release(heap);
  free(storage);
}
