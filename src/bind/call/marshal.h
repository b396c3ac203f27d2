/* Lua values to C values and back, with every check. C functions, kernels, fields and globals all come
 * through here. Temporary copies are userdata, so an error leaks nothing. marshal_arguments and marshal_store
 * each leave one value on the Lua stack, which must live for as long as the C values are used. */
#ifndef KILN_BIND_CALL_MARSHAL_H
#define KILN_BIND_CALL_MARSHAL_H

#include "bind/call/ctype.h"

/* An argument in its own C representation, at the slot's first byte; an integer is widened to all eight. A
 * record stays elsewhere, with `p` pointing at it. */
typedef union slot {
  int64_t i;
  float f;
  double d;
  void *p;
} slot;

/* Whether a value of the type is passed by a pointer in its slot. */
static inline bool marshal_is_indirect(const ctype *type) {
  return type->kind == CTYPE_RECORD || type->size > sizeof(slot);
}

/* Whether the type is a Lua float: half-precision records count. */
static inline bool marshal_is_number(const ctype *type) {
  bool is_half = type->kind == CTYPE_RECORD && type->size == 2 && dtype_kind_of(type->dtype) == KIND_FLOAT;
  return type->kind == CTYPE_FLOAT || is_half;
}

/* Set the first five fields and zero the rest. */
typedef struct marshal {
  lua_State *L;
  bind_state *state;
  const char *function; /* starts each error message */
  int owner;            /* stack or upvalue index of the ctype_push userdata that the types are from */
  bool for_kernel;      /* pointers must be to CUDA memory, not the CPU's */

  bool saw_device; /* for a kernel: whether a tensor was passed, and the device that all of them are on */
  int device;

  struct call *call;       /* the C call being prepared, if it is one */
  struct effects *effects; /* of the call or launch being prepared, unless it is only being checked */
  bool stores_tensors;     /* the C values hold a tensor's address, and will outlast this */
  const struct tensor *with_gradient; /* a stored tensor that requires gradients, or has lost them */
  const struct marshal_step *step;    /* where in the arguments we are */
  int pins;                           /* stack index of a table of what the C values point into, or of nil */
  int argument_count; /* once a call has returned: its arguments, which its results may point into */
} marshal;

/* Fills one slot for each of the function type's parameters from the `count` Lua values at `first`, and
 * checks the count and every KILN_LEN. Raises on any mismatch. */
void marshal_arguments(marshal *m, const ctype *function, int first, int count, slot *slots);

/* Stores the Lua value at `index` as a `type` at `to`. Raises on a mismatch, with `to` unchanged. */
void marshal_store(marshal *m, int index, const ctype *type, void *to);

/* Pushes a copy of the `type` at `from`: a number, boolean, string, pointer value or record value. */
void marshal_push(marshal *m, const ctype *type, const void *from);

#endif
