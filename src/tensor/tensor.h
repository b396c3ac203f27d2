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

typedef struct tensor_storage {
  atomic_int references;
  void *data;
  size_t bytes;
  kiln_device device;
  uint64_t version; /* counts writes, so that a saved tensor's change is noticed */
  bool revoked;     /* the host has taken its memory back */
} tensor_storage;

/* A tensor never moves: `view` points into it. */
typedef struct tensor {
  kiln_tensor view;
  tensor_storage *storage; /* null once freed */
  int64_t numel;
  dtype_id dtype;
  bool contiguous;
  int64_t shape[TENSOR_MAX_DIMS], strides[TENSOR_MAX_DIMS];
} tensor;

static inline bool tensor_is_live(const tensor *t) {
  return t->storage && !t->storage->revoked;
}

#endif
