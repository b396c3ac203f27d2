/* The table of element types, and promotion between them. */
#include "tensor/dtype.h"

#include <string.h>

const dtype_info dtype_table[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {"bool", 1, {KILN_CODE_BOOL, 8, 1}},
    [DTYPE_INT8] = {"int8", 1, {KILN_CODE_INT, 8, 1}},
    [DTYPE_INT16] = {"int16", 2, {KILN_CODE_INT, 16, 1}},
    [DTYPE_INT32] = {"int32", 4, {KILN_CODE_INT, 32, 1}},
    [DTYPE_INT64] = {"int64", 8, {KILN_CODE_INT, 64, 1}},
    [DTYPE_UINT8] = {"uint8", 1, {KILN_CODE_UINT, 8, 1}},
    [DTYPE_UINT16] = {"uint16", 2, {KILN_CODE_UINT, 16, 1}},
    [DTYPE_UINT32] = {"uint32", 4, {KILN_CODE_UINT, 32, 1}},
    [DTYPE_UINT64] = {"uint64", 8, {KILN_CODE_UINT, 64, 1}},
    [DTYPE_FLOAT16] = {"float16", 2, {KILN_CODE_FLOAT, 16, 1}},
    [DTYPE_BFLOAT16] = {"bfloat16", 2, {KILN_CODE_BFLOAT, 16, 1}},
    [DTYPE_FLOAT32] = {"float32", 4, {KILN_CODE_FLOAT, 32, 1}},
    [DTYPE_FLOAT64] = {"float64", 8, {KILN_CODE_FLOAT, 64, 1}},
    [DTYPE_COMPLEX64] = {"complex64", 8, {KILN_CODE_COMPLEX, 64, 1}},
    [DTYPE_COMPLEX128] = {"complex128", 16, {KILN_CODE_COMPLEX, 128, 1}},
};

dtype_id dtype_from_name(const char *name) {
  for (int dtype = DTYPE_COUNT - 1; dtype >= 0; dtype--) {
    if (dtype_table[dtype].name[0] == name[0] && strcmp(dtype_table[dtype].name, name) == 0) return dtype;
  }
  return DTYPE_NONE;
}

dtype_id dtype_from_dlpack(kiln_dtype dlpack) {
  for (int dtype = 0; dtype < DTYPE_COUNT && dlpack.lanes == 1; dtype++) {
    if (kiln_dtype_equal(dtype_table[dtype].dlpack, dlpack)) return dtype;
  }
  return DTYPE_NONE;
}

/* The size of the narrowest float that holds the type's values, or comes nearest to it. */
static size_t float_size(dtype_id dtype) {
  size_t size = dtype_table[dtype_part(dtype)].size;
  return dtype_kind_of(dtype) == KIND_INTEGER && size < 8 ? 2 * size : size;
}

dtype_id dtype_promote(dtype_id a, dtype_id b) {
  dtype_id low = a < b ? a : b, high = a < b ? b : a;
  if (low == high || low == DTYPE_BOOL) return high;
  if (dtype_kind_of(high) == KIND_INTEGER) {
    if (dtype_is_unsigned(low) == dtype_is_unsigned(high)) return high;
    if (high == DTYPE_UINT64) return DTYPE_FLOAT64;
    dtype_id wider = DTYPE_INT16 + (high - DTYPE_UINT8);
    return low > wider ? low : wider;
  }
  size_t size = float_size(low) > float_size(high) ? float_size(low) : float_size(high);
  if (dtype_kind_of(high) == KIND_COMPLEX) return size == 8 ? DTYPE_COMPLEX128 : DTYPE_COMPLEX64;
  if (size == 8) return DTYPE_FLOAT64;
  return size == 4 || low == DTYPE_FLOAT16 ? DTYPE_FLOAT32 : high;
}
