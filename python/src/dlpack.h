/* The parts of DLPack 1 that the package uses, declared here so that it builds without that header. */
#ifndef KILN_PYTHON_DLPACK_H
#define KILN_PYTHON_DLPACK_H

#include <kiln/kiln.h>

enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1, DLPACK_CUDA_MANAGED = 13, MAX_DIMS = 8 };
enum { CODE_INT, CODE_UNSIGNED, CODE_FLOAT, CODE_COMPLEX = 5, CODE_BOOL };

typedef struct DLManagedTensor {
  kiln_tensor view;
  void *context;
  void (*deleter)(struct DLManagedTensor *self);
} dlpack_managed;

typedef struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  kiln_tensor view;
} dlpack_versioned;

/* DLPackExchangeAPI, which a type offers as __dlpack_c_exchange_api__. A failure sets Python's error. */
typedef struct dlpack_exchange {
  uint32_t major, minor;
  void *older, *allocate, *export_managed, *import_managed;
  int (*describe)(void *array, kiln_tensor *view);
  int (*current_stream)(int32_t device_type, int32_t device, void **stream);
} dlpack_exchange;

static inline size_t dlpack_bytes(const kiln_tensor *view) {
  size_t bytes = view->dtype.bits / 8;
  for (int axis = 0; axis < view->ndim; axis++) bytes *= (size_t)view->shape[axis];
  return bytes;
}

static inline bool dlpack_is_contiguous(const kiln_tensor *view) {
  uint64_t count = 1;
  for (int axis = view->ndim - 1; view->strides && axis >= 0; count *= (uint64_t)view->shape[axis--]) {
    if (view->shape[axis] != 1 && (uint64_t)view->strides[axis] != count) return false;
  }
  return true;
}

#endif
