/* The element types, as one table. */
#ifndef KILN_TENSOR_DTYPE_H
#define KILN_TENSOR_DTYPE_H

#include <kiln/op.h>

typedef enum dtype_id {
  DTYPE_NONE = -1,
  DTYPE_BOOL,
  DTYPE_INT8,
  DTYPE_INT16,
  DTYPE_INT32,
  DTYPE_INT64,
  DTYPE_UINT8,
  DTYPE_UINT16,
  DTYPE_UINT32,
  DTYPE_UINT64,
  DTYPE_FLOAT16,
  DTYPE_BFLOAT16,
  DTYPE_FLOAT32,
  DTYPE_FLOAT64,
  DTYPE_COMPLEX64,
  DTYPE_COMPLEX128,
  DTYPE_COUNT
} dtype_id;

typedef struct dtype_info {
  const char *name;
  size_t size;
  kiln_dtype dlpack;
} dtype_info;

extern const dtype_info dtype_table[DTYPE_COUNT];

/* Both return DTYPE_NONE for a type that Kiln lacks. */
dtype_id dtype_from_name(const char *name);
dtype_id dtype_from_dlpack(kiln_dtype dlpack);

#endif
