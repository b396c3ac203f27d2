/* Counted references to tensors, for loaded code: what <kiln/tensor.hpp> stands on.
 *
 * A reference keeps its tensor's memory for as long as it is held, even after its module or its host has
 * gone. Memory that a host only lends, or that kiln.view looks at, cannot be kept: once that has gone,
 * kiln_reference_data fails. Every function that returns a reference gives the caller one count of it.
 *
 * A function that fails returns null or KILN_ERROR and leaves its reason in kiln_reference_error. It does not
 * fail the running call. Any thread may call any of them, except those marked "in a call": they need the
 * thread of a call from Lua, outside kiln_parallel_for. */
#ifndef KILN_REFERENCE_H
#define KILN_REFERENCE_H

#include <kiln/op.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { KILN_MAX_DIMS = 8 };

/* Only Kiln makes one, with more behind these fields, and only Kiln changes it. */
typedef struct kiln_reference {
  kiln_tensor view;
  int64_t numel;
  uint8_t is_contiguous;
  uint8_t requires_grad; /* the tensor did when it came from Lua; no gradient passes through loaded code */
} kiln_reference;

/* Why this thread's last function failed. */
const char *kiln_reference_error(void);

/* Both accept null. */
kiln_reference *kiln_reference_retain(kiln_reference *self);
void kiln_reference_release(kiln_reference *self);

/* Gives view.data, unless that memory has gone. */
kiln_status kiln_reference_data(const kiln_reference *self, void **data);

/* Fails for read-only memory. In a call, it also counts a write for the gradient graph's checks, which by
 * themselves see only the writes to the call's own arguments. */
kiln_status kiln_reference_begin_write(const kiln_reference *self);

/* A new contiguous tensor with unset elements. On another device than the CPU it must be made in a call, and
 * a device_id of -1 means the current one. */
kiln_reference *kiln_reference_new(kiln_dtype dtype, kiln_device device, int ndim, const int64_t *shape);

/* A tensor over the caller's memory, which must last as long as it does. Null strides mean contiguous. */
kiln_reference *kiln_reference_borrow(const kiln_tensor *memory);

/* The same, but `release(owner)` runs once, on any thread, when the last view goes or when this fails. A
 * module that uses it is never unloaded. */
kiln_reference *kiln_reference_adopt(const kiln_tensor *memory, void (*release)(void *owner), void *owner);

/* Another view of the same memory, which starts `offset` bytes from this one's data. It must lie within the
 * tensor that was first made or given. Null strides mean contiguous. */
kiln_reference *kiln_reference_view(const kiln_reference *self, kiln_dtype dtype, int ndim,
                                    const int64_t *shape, const int64_t *strides, int64_t offset);

/* Makes `self` a view of what `source` is a view of, for all who hold it; no other thread may be using it. If
 * it came from Lua, that tensor changes too, which needs a call and is refused for one in a gradient graph.
 */
kiln_status kiln_reference_assign(kiln_reference *self, const kiln_reference *source);

/* In a call: a reference to one of its `kiln_tensor *` arguments. Given a reference's own view, it retains
 * that reference. */
kiln_reference *kiln_reference_argument(const kiln_tensor *argument);

/* In a call: makes the tensor its next result, as kiln_output does. The caller keeps its own count. */
kiln_status kiln_reference_output(const kiln_reference *self);

/* For C, which cannot throw: leaves the running call at once, after kiln_fail. Outside a call it aborts. */
__attribute__((noreturn)) void kiln_abandon(void);

typedef enum kiln_operand_kind {
  KILN_OPERAND_NIL,
  KILN_OPERAND_BOOLEAN, /* in `integer` */
  KILN_OPERAND_INTEGER,
  KILN_OPERAND_REAL,
  KILN_OPERAND_TEXT,
  KILN_OPERAND_DTYPE,
  KILN_OPERAND_DEVICE,
  KILN_OPERAND_TENSOR,
  KILN_OPERAND_INTEGERS, /* these three have `count` items */
  KILN_OPERAND_TENSORS,
  KILN_OPERAND_TABLE
} kiln_operand_kind;

/* A value that goes to one of Kiln's operations, or comes back from one. */
typedef struct kiln_operand {
  kiln_operand_kind kind;
  int64_t count;
  const char *key; /* in a table: the item's name, or null for its next place */
  union {
    int64_t integer;
    double real;
    const char *text;
    kiln_dtype dtype;
    kiln_device device;
    kiln_reference *tensor;
    const int64_t *integers;
    kiln_reference *const *tensors;
    const struct kiln_operand *items;
  } as;
} kiln_operand;

/* In a call: applies an operation as a script would, outside any gradient graph. The name is a method of the
 * first operand ("sum"), an operator ("__add") or a function ("kiln.cat"). Its first `result_count` results
 * are stored: each is nil, a boolean, a number, or a tensor that the caller must release. */
kiln_status kiln_apply(const char *name, const kiln_operand *operands, int count, kiln_operand *results,
                       int result_count);

#ifdef __cplusplus
}
#endif

#endif
