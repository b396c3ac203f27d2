/* Strided views over reference-counted storage. */
#ifndef KILN_TENSOR_TENSOR_H
#define KILN_TENSOR_TENSOR_H

#include <stdatomic.h>

#include "base/error.h"
#include "tensor/dtype.h"

enum { TENSOR_MAX_DIMS = 8 };

/* How tensors reach memory that is not the CPU's. Device pointers are never dereferenced. Work is ordered on
 * the device's current stream, and a copy to the CPU has finished when it returns. */
typedef struct tensor_backend {
  void *context;
  void *(*allocate)(void *context, int device, size_t bytes, error_info *error);
  void (*release)(void *context, int device, void *data);
  bool (*copy)(void *context, void *to, kiln_device to_device, const void *from, kiln_device from_device,
               size_t bytes, error_info *error);
} tensor_backend;

/* One host's account of the memory that its tensors hold, and its store of large blocks for reuse. It lasts
 * until it is closed and its last storage has gone. */
typedef struct tensor_heap tensor_heap;

typedef struct tensor_storage {
  atomic_int references;
  void *data;
  size_t bytes;
  kiln_device device;
  uint64_t version; /* counts writes, so that a saved tensor's change is noticed */
  bool revoked;     /* the host has taken its memory back */

  tensor_heap *heap; /* null unless `charge` bytes are counted there */
  size_t charge;
  const tensor_backend *backend; /* set when the data is a device's and ours to release */
  void (*release)(void *owner);  /* set when the data is someone else's and they want to be told */
  void *owner;
  bool paged; /* the data is a block of `charge` bytes from base/pages.h */
} tensor_storage;

/* A tensor never moves: `view` points into it. */
typedef struct tensor {
  kiln_tensor view;
  tensor_storage *storage; /* null once freed */
  int64_t numel;
  dtype_id dtype;
  bool contiguous;
  bool requires_grad;
  tensor_storage *retained; /* of a tensor that was freed while C might still be using its data */
  int64_t shape[TENSOR_MAX_DIMS], strides[TENSOR_MAX_DIMS];
} tensor;

static inline bool tensor_is_live(const tensor *t) {
  return t->storage && !t->storage->revoked;
}

static inline bool tensor_on_cpu(const tensor *t) {
  return t->view.device.device_type == KILN_CPU;
}

static inline bool device_equal(kiln_device a, kiln_device b) {
  return a.device_type == b.device_type && a.device_id == b.device_id;
}

static inline size_t tensor_bytes(const tensor *t) {
  return (size_t)t->numel * dtype_table[t->dtype].size;
}

/* Returns null when memory runs out. */
tensor_heap *tensor_heap_new(void);
void tensor_heap_close(tensor_heap *heap);
size_t tensor_heap_in_use(const tensor_heap *heap);

/* Storage below this size on the CPU is not counted in a heap. */
enum { TENSOR_COUNTED_BYTES = 1024 };

/* Both return storage with one reference, or null. CPU data is aligned to 64 bytes. `heap` may be null, and
 * so may `backend` for the CPU. tensor_storage_wrap does not call `release` when it fails. */
tensor_storage *tensor_storage_new(tensor_heap *heap, const tensor_backend *backend, kiln_device device,
                                   size_t bytes, error_info *error);
tensor_storage *tensor_storage_wrap(tensor_heap *heap, void *data, size_t bytes, kiln_device device,
                                    void (*release)(void *), void *owner);

/* Any thread may call these two, even after the heap has been closed. Releasing null does nothing. */
void tensor_storage_retain(tensor_storage *storage);
void tensor_storage_release(tensor_storage *storage);

/* Sets every field but the storage and the data. Null strides mean contiguous. Fails for a shape that is
 * negative, has too many dimensions, or is too large to address. */
bool tensor_describe(tensor *t, dtype_id dtype, kiln_device device, int ndim, const int64_t *shape,
                     const int64_t *strides, error_info *error);

/* Makes `view` another view of the same elements, with its own reference to the storage. */
void tensor_alias(tensor *view, const tensor *base);

/* These change a view in place; their arguments must be in range. */
void tensor_select(tensor *t, int axis, int64_t index);
void tensor_slice(tensor *t, int axis, int64_t start, int64_t stop, int64_t step);
void tensor_transpose(tensor *t, int first, int second);
void tensor_expand(tensor *t, int ndim, const int64_t *shape);

/* The shape that two tensors broadcast to. Returns its rank, or -1 when there is none. */
int tensor_broadcast_shape(const tensor *a, const tensor *b, int64_t shape[TENSOR_MAX_DIMS]);
bool tensor_broadcasts_to(const tensor *t, int ndim, const int64_t *shape);

/* The bytes that the elements lie in, as offsets from the data pointer: `low` is 0 or less. Returns false if
 * they overflow. */
bool tensor_span(const tensor *t, int64_t *low, int64_t *high);
bool tensor_may_overlap(const tensor *a, const tensor *b);

/* Writes a shape as "[2, 3]" and returns `text`. */
enum { TENSOR_SHAPE_TEXT = 24 * TENSOR_MAX_DIMS };
const char *tensor_shape_text(char text[TENSOR_SHAPE_TEXT], int ndim, const int64_t *shape);

#endif
