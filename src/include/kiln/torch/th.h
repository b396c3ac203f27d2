/* Kiln's version of TH, the C tensor library under PyTorch until 2018: what the extensions of that time call.
 *
 * Every TH tensor type is a kiln_tensor under TH's names for its fields, so a parameter of such a type takes
 * a tensor from Lua. The dtype and the device are checked when the data is reached. An error ends the call.
 */
#ifndef KILN_TORCH_TH_H
#define KILN_TORCH_TH_H

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kiln/reference.h>

/* It is const since TH's callers do not say what they only read. Kiln then finds out. */
typedef const struct kiln_th_tensor {
  void *kiln_data;
  kiln_device kiln_device_of;
  int32_t nDimension;
  kiln_dtype kiln_dtype_of;
  int64_t *size, *stride;
  uint64_t kiln_unused;
} THTensor;

#ifdef __cplusplus
#include <kiln/tensor.hpp>
#define THError(...) ::kiln::fail(__VA_ARGS__)
#else
#define THError(...) (kiln_fail(__VA_ARGS__), kiln_abandon())
#endif
#define THArgCheck(condition, number, ...) ((condition) ? (void)0 : THError(__VA_ARGS__))
#define THAssertMsg(condition, ...) THArgCheck(condition, 0, __VA_ARGS__)
#define THAssert(condition) THArgCheck(condition, 0, "assertion '%s' failed", #condition)
#define THMin(a, b) ((a) < (b) ? (a) : (b))
#define THMax(a, b) ((a) > (b) ? (a) : (b))
#define THInf DBL_MAX

static inline void *kiln_internal_th_check(void *result) {
  if (!result) THError("%s", kiln_reference_error());
  return result;
}

static inline kiln_reference *kiln_internal_th_hold(THTensor *t) {
  if (!t) THError("the tensor is null");
  return (kiln_reference *)kiln_internal_th_check(kiln_reference_argument((const kiln_tensor *)t));
}

/* An argument belongs to Lua, so only a tensor that was made here has a count to change. */
static inline void kiln_internal_th_retain(THTensor *t) {
  kiln_reference *held = kiln_internal_th_hold(t);
  if ((THTensor *)held != t) kiln_reference_release(held);
}

static inline void kiln_internal_th_free(THTensor *t) {
  kiln_reference *held = t ? kiln_internal_th_hold(t) : NULL;
  if ((THTensor *)held == t) kiln_reference_release(held);
  kiln_reference_release(held);
}

static inline void *kiln_internal_th_data(THTensor *t, kiln_dtype dtype, int device, const char *type) {
  if (!t) THError("expected a %s, got null", type);
  if (!kiln_dtype_equal(t->kiln_dtype_of, dtype))
    THError("expected a %s, got a tensor of another dtype", type);
  if (t->kiln_device_of.device_type != device) THError("expected a %s, got a tensor on another device", type);
  return t->kiln_data;
}

static inline int kiln_internal_th_axis(THTensor *t, int axis) {
  if (axis < 0 || axis >= t->nDimension) THError("dimension %d is out of range for %d", axis, t->nDimension);
  return axis;
}

static inline int kiln_internal_th_is_contiguous(THTensor *t) {
  int64_t count = 1;
  for (int axis = t->nDimension - 1; axis >= 0; axis--) {
    if (t->size[axis] != 1 && t->stride[axis] != count) return kiln_numel((const kiln_tensor *)t) == 0;
    count *= t->size[axis];
  }
  return 1;
}

static inline int kiln_internal_th_has_shape(THTensor *t, int ndim, const int64_t *shape) {
  return t->nDimension == ndim && memcmp(t->size, shape, ndim * sizeof *shape) == 0;
}

static inline void *kiln_internal_th_element(THTensor *t, int ndim, int64_t i, int64_t j, int64_t k,
                                             int64_t l) {
  int64_t indices[] = {i, j, k, l}, offset = 0;
  if (t->nDimension != ndim) THError("expected a tensor of %d dimensions, got %d", ndim, t->nDimension);
  for (int axis = 0; axis < ndim; axis++) {
    if (indices[axis] < 0 || indices[axis] >= t->size[axis]) THError("an index is out of range");
    offset += indices[axis] * t->stride[axis];
  }
  return (char *)t->kiln_data + offset * (t->kiln_dtype_of.bits / 8);
}

static inline THTensor *kiln_internal_th_new(kiln_dtype dtype, int device, int ndim, int64_t a, int64_t b,
                                             int64_t c, int64_t d) {
  int64_t shape[] = {a, b, c, d};
  return (THTensor *)kiln_internal_th_check(
      kiln_reference_new(dtype, kiln_make_device(device, -1), ndim, shape));
}

/* Applies a method that writes to `t`, with another tensor or else a number. */
static inline void kiln_internal_th_write(const char *method, THTensor *t, THTensor *other,
                                          kiln_operand value) {
  kiln_operand operands[2] = {value, value};
  operands[0].kind = KILN_OPERAND_TENSOR;
  operands[0].as.tensor = kiln_internal_th_hold(t);
  if (other) operands[1].kind = KILN_OPERAND_TENSOR, operands[1].as.tensor = kiln_internal_th_hold(other);
  kiln_status status = kiln_apply(method, operands, 2, NULL, 0);
  kiln_reference_release(operands[0].as.tensor);
  if (other) kiln_reference_release(operands[1].as.tensor);
  if (status != KILN_OK) THError("%s", kiln_reference_error());
}

static inline void kiln_internal_th_fill(THTensor *t, double real, int64_t integer) {
  kiln_operand value = {KILN_OPERAND_INTEGER, 0, NULL, {integer}};
  if (t->kiln_dtype_of.code == KILN_CODE_FLOAT) value.kind = KILN_OPERAND_REAL, value.as.real = real;
  kiln_internal_th_write("fill", t, NULL, value);
}

static inline void kiln_internal_th_assign(THTensor *t, THTensor *source) {
  kiln_operand nothing = {KILN_OPERAND_NIL, 0, NULL, {0}};
  kiln_internal_th_write("copy", t, source, nothing);
}

static inline THTensor *kiln_internal_th_clone(THTensor *t) {
  THTensor *clone = (THTensor *)kiln_internal_th_check(
      kiln_reference_new(t->kiln_dtype_of, t->kiln_device_of, t->nDimension, t->size));
  kiln_internal_th_assign(clone, t);
  return clone;
}

static inline THTensor *kiln_internal_th_contiguous(THTensor *t) {
  return kiln_internal_th_is_contiguous(t) ? (THTensor *)kiln_internal_th_hold(t) : kiln_internal_th_clone(t);
}

/* The first elements of a contiguous tensor, in this shape. */
static inline THTensor *kiln_internal_th_view(THTensor *t, int ndim, const int64_t *shape) {
  kiln_reference *held = kiln_internal_th_hold(t);
  kiln_reference *view = kiln_reference_view(held, t->kiln_dtype_of, ndim, shape, NULL, 0);
  kiln_reference_release(held);
  return (THTensor *)kiln_internal_th_check(view);
}

/* TH copies in order between any two shapes with as many elements. */
static inline void kiln_internal_th_copy(THTensor *t, THTensor *source) {
  if (kiln_numel((const kiln_tensor *)t) != kiln_numel((const kiln_tensor *)source))
    THError("copy: the tensors differ in their number of elements");
  THTensor *whole = kiln_internal_th_contiguous(source);
  THTensor *shaped = kiln_internal_th_view(whole, t->nDimension, t->size);
  kiln_internal_th_assign(t, shaped);
  kiln_internal_th_free(shaped);
  kiln_internal_th_free(whole);
}

/* The tensor keeps its first elements, and its memory if that is enough. */
static inline void kiln_internal_th_resize_to(THTensor *t, int ndim, const int64_t *shape) {
  if (kiln_internal_th_has_shape(t, ndim, shape)) return;
  THTensor *old = kiln_internal_th_contiguous(t);
  int64_t count = kiln_numel((const kiln_tensor *)old);
  kiln_reference *self = kiln_internal_th_hold(t);
  kiln_reference *resized =
      kiln_reference_view((kiln_reference *)old, t->kiln_dtype_of, ndim, shape, NULL, 0);
  if (!resized) {
    resized = kiln_reference_new(t->kiln_dtype_of, t->kiln_device_of, ndim, shape);
    THTensor *start = kiln_internal_th_view((THTensor *)kiln_internal_th_check(resized), 1, &count);
    kiln_internal_th_copy(start, old);
    kiln_internal_th_free(start);
  }
  kiln_status status = kiln_reference_assign(self, resized);
  kiln_reference_release(self);
  kiln_reference_release(resized);
  kiln_internal_th_free(old);
  if (status != KILN_OK) THError("%s", kiln_reference_error());
}

static inline void kiln_internal_th_resize(THTensor *t, int ndim, int64_t a, int64_t b, int64_t c, int64_t d,
                                           int64_t e) {
  int64_t shape[] = {a, b, c, d, e};
  kiln_internal_th_resize_to(t, ndim, shape);
}

/* clang-format off */
/* The functions of one tensor type. On CUDA each takes a state first, which STATE() declares. */
#define KILN_INTERNAL_TH_TYPE(Name, real, dtype, device, STATE, ONLY_STATE)                                  \
  typedef THTensor Name;                                                                                     \
  static inline real *Name##_data(STATE() THTensor *t) {                                                     \
    return (real *)kiln_internal_th_data(t, dtype, device, #Name); }                                         \
  static inline int Name##_nDimension(STATE() THTensor *t) { return t->nDimension; }                         \
  static inline int64_t Name##_size(STATE() THTensor *t, int axis) {                                         \
    return t->size[kiln_internal_th_axis(t, axis)]; }                                                        \
  static inline int64_t Name##_stride(STATE() THTensor *t, int axis) {                                       \
    return t->stride[kiln_internal_th_axis(t, axis)]; }                                                      \
  static inline ptrdiff_t Name##_nElement(STATE() THTensor *t) { return kiln_numel((const kiln_tensor *)t); } \
  static inline int Name##_isContiguous(STATE() THTensor *t) { return kiln_internal_th_is_contiguous(t); }   \
  static inline int Name##_isSameSizeAs(STATE() THTensor *t, THTensor *other) {                              \
    return kiln_internal_th_has_shape(t, other->nDimension, other->size); }                                  \
  static inline THTensor *Name##_new(ONLY_STATE) { return kiln_internal_th_new(dtype, device, 1, 0, 0, 0, 0); } \
  static inline THTensor *Name##_newWithSize1d(STATE() int64_t a) {                                          \
    return kiln_internal_th_new(dtype, device, 1, a, 0, 0, 0); }                                             \
  static inline THTensor *Name##_newWithSize2d(STATE() int64_t a, int64_t b) {                               \
    return kiln_internal_th_new(dtype, device, 2, a, b, 0, 0); }                                             \
  static inline THTensor *Name##_newWithSize3d(STATE() int64_t a, int64_t b, int64_t c) {                    \
    return kiln_internal_th_new(dtype, device, 3, a, b, c, 0); }                                             \
  static inline THTensor *Name##_newWithSize4d(STATE() int64_t a, int64_t b, int64_t c, int64_t d) {         \
    return kiln_internal_th_new(dtype, device, 4, a, b, c, d); }                                             \
  static inline THTensor *Name##_newClone(STATE() THTensor *t) { return kiln_internal_th_clone(t); }         \
  static inline THTensor *Name##_newContiguous(STATE() THTensor *t) { return kiln_internal_th_contiguous(t); } \
  static inline void Name##_retain(STATE() THTensor *t) { kiln_internal_th_retain(t); }                      \
  static inline void Name##_free(STATE() THTensor *t) { kiln_internal_th_free(t); }                          \
  static inline void Name##_resize1d(STATE() THTensor *t, int64_t a) {                                       \
    kiln_internal_th_resize(t, 1, a, 0, 0, 0, 0); }                                                          \
  static inline void Name##_resize2d(STATE() THTensor *t, int64_t a, int64_t b) {                            \
    kiln_internal_th_resize(t, 2, a, b, 0, 0, 0); }                                                          \
  static inline void Name##_resize3d(STATE() THTensor *t, int64_t a, int64_t b, int64_t c) {                 \
    kiln_internal_th_resize(t, 3, a, b, c, 0, 0); }                                                          \
  static inline void Name##_resize4d(STATE() THTensor *t, int64_t a, int64_t b, int64_t c, int64_t d) {      \
    kiln_internal_th_resize(t, 4, a, b, c, d, 0); }                                                          \
  static inline void Name##_resize5d(STATE() THTensor *t, int64_t a, int64_t b, int64_t c, int64_t d, int64_t e) { \
    kiln_internal_th_resize(t, 5, a, b, c, d, e); }                                                          \
  static inline void Name##_resizeAs(STATE() THTensor *t, THTensor *like) {                                  \
    kiln_internal_th_resize_to(t, like->nDimension, like->size); }                                           \
  static inline void Name##_fill(STATE() THTensor *t, real value) {                                          \
    kiln_internal_th_fill(t, (double)value, (dtype).code == KILN_CODE_FLOAT ? 0 : (int64_t)value); }         \
  static inline void Name##_zero(STATE() THTensor *t) { kiln_internal_th_fill(t, 0, 0); }                    \
  static inline void Name##_copy(STATE() THTensor *t, THTensor *from) { kiln_internal_th_copy(t, from); }    \
  static inline void Name##_copyFloat(STATE() THTensor *t, THTensor *from) { kiln_internal_th_copy(t, from); } \
  static inline void Name##_copyDouble(STATE() THTensor *t, THTensor *from) { kiln_internal_th_copy(t, from); } \
  static inline void Name##_copyInt(STATE() THTensor *t, THTensor *from) { kiln_internal_th_copy(t, from); } \
  static inline void Name##_copyLong(STATE() THTensor *t, THTensor *from) { kiln_internal_th_copy(t, from); } \
  static inline void Name##_copyByte(STATE() THTensor *t, THTensor *from) { kiln_internal_th_copy(t, from); }

#define KILN_INTERNAL_TH_ELEMENTS(Name, real, suffix, ndim, j, k, l, ...)                                    \
  static inline real Name##_get##suffix(THTensor *t, __VA_ARGS__) {                                          \
    return Name##_data(t), *(real *)kiln_internal_th_element(t, ndim, i, j, k, l); }                         \
  static inline void Name##_set##suffix(THTensor *t, __VA_ARGS__, real value) {                              \
    Name##_data(t), *(real *)kiln_internal_th_element(t, ndim, i, j, k, l) = value; }

#define KILN_INTERNAL_TH_NO_STATE()
#define KILN_INTERNAL_TH_CPU_TYPE(Name, real, dtype)                                                         \
  KILN_INTERNAL_TH_TYPE(Name, real, dtype, KILN_CPU, KILN_INTERNAL_TH_NO_STATE, void)                        \
  KILN_INTERNAL_TH_ELEMENTS(Name, real, 1d, 1, 0, 0, 0, int64_t i)                                           \
  KILN_INTERNAL_TH_ELEMENTS(Name, real, 2d, 2, j, 0, 0, int64_t i, int64_t j)                                \
  KILN_INTERNAL_TH_ELEMENTS(Name, real, 3d, 3, j, k, 0, int64_t i, int64_t j, int64_t k)                     \
  KILN_INTERNAL_TH_ELEMENTS(Name, real, 4d, 4, j, k, l, int64_t i, int64_t j, int64_t k, int64_t l)
/* clang-format on */

KILN_INTERNAL_TH_CPU_TYPE(THByteTensor, uint8_t, KILN_UINT8)
KILN_INTERNAL_TH_CPU_TYPE(THCharTensor, int8_t, KILN_INT8)
KILN_INTERNAL_TH_CPU_TYPE(THShortTensor, int16_t, KILN_INT16)
KILN_INTERNAL_TH_CPU_TYPE(THIntTensor, int32_t, KILN_INT32)
KILN_INTERNAL_TH_CPU_TYPE(THLongTensor, int64_t, KILN_INT64)
KILN_INTERNAL_TH_CPU_TYPE(THFloatTensor, float, KILN_FLOAT32)
KILN_INTERNAL_TH_CPU_TYPE(THDoubleTensor, double, KILN_FLOAT64)

#endif
