/* The element types, as one table. */
#ifndef KILN_TENSOR_DTYPE_H
#define KILN_TENSOR_DTYPE_H

#include <stdbool.h>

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

/* In the order of promotion. */
typedef enum dtype_kind { KIND_BOOL, KIND_INTEGER, KIND_FLOAT, KIND_COMPLEX } dtype_kind;

static inline dtype_kind dtype_kind_of(dtype_id dtype) {
  if (dtype >= DTYPE_COMPLEX64) return KIND_COMPLEX;
  if (dtype >= DTYPE_FLOAT16) return KIND_FLOAT;
  return dtype == DTYPE_BOOL ? KIND_BOOL : KIND_INTEGER;
}

static inline bool dtype_is_unsigned(dtype_id dtype) {
  return dtype >= DTYPE_UINT8 && dtype <= DTYPE_UINT64;
}

/* The type of a complex type's parts; any other type itself. */
static inline dtype_id dtype_part(dtype_id dtype) {
  return dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : dtype == DTYPE_COMPLEX128 ? DTYPE_FLOAT64 : dtype;
}

/* The smallest type that holds the values of both, as in NumPy. */
dtype_id dtype_promote(dtype_id a, dtype_id b);

/* Room for one element of any type. */
typedef union dtype_element {
  int64_t integer;
  double real;
  kiln_complex128 pair;
} dtype_element;

/* Converts adjacent elements. Integers wrap to a narrower integer; a float is cut toward zero and clamped to
 * an integer's range, with NaN as 0; floats round to nearest; a complex value gives its real part. */
void dtype_convert(void *to, dtype_id to_dtype, const void *from, dtype_id from_dtype, int64_t count);

#endif
