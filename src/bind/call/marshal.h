/* A conversion between Lua values and C values, while it is in progress. C functions, kernels, fields and
 * globals all go through one: marshal_to_c.h and marshal_to_lua.h are its two directions. It knows where in
 * the arguments it is, for error messages, and it *pins* the Lua values that the C values point into.
 * Temporary copies are pinned userdata, so an error leaks nothing. */
#ifndef KILN_BIND_CALL_MARSHAL_H
#define KILN_BIND_CALL_MARSHAL_H

#include "bind/call/ctype.h"
#include "tensor/guard.h"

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

/* One level of the path to a value, for error messages: an argument, a field, or an item of a sequence. */
typedef struct marshal_step {
  const struct marshal_step *outer;
  int argument;     /* from 1, or 0 */
  const char *name; /* the parameter's or the field's */
  lua_Integer item;
} marshal_step;

/* Set the first five fields, and for a kernel the type of `device`. Zero the rest. */
typedef struct marshal {
  lua_State *L;
  bind_state *state;
  const char *function; /* starts each error message */
  int owner;            /* stack or upvalue index of the ctype_push userdata that the types are from */
  bool for_kernel;      /* pointers must be to a device of the type in `device`, and not to the CPU */

  kiln_device
      device; /* once `saw_device`, that of a kernel's tensors, or of a call's first that is not the CPU's */
  bool saw_device;

  struct call *call;       /* the C call being prepared, if it is one */
  struct effects *effects; /* of the call or launch being prepared, unless it is only being checked */
  bool stores_tensors;     /* the C values hold a tensor's address, and will outlast this */
  const struct tensor *with_gradient; /* a stored tensor that requires gradients, or has lost them */
  const marshal_step *step;           /* where in the arguments we are */
  int pins;                           /* stack index of a table of what the C values point into, or of nil */
  int argument_count; /* once a call has returned: its arguments, which its results may point into */
} marshal;

/* How many of its target type a pointer has room for (bytes, for void), when that is known. */
enum { EXTENT_UNKNOWN = -1 };

/* Raises "function: path (type): problem". A null type leaves its part out. */
_Noreturn void marshal_fail(marshal *m, const ctype *type, const char *format, ...);
/* Pushes and returns "function: path". */
const char *marshal_push_place(marshal *m);

/* Pops a value, which then lives as long as the C values do. */
void marshal_pin(marshal *m);
void marshal_make_pins(marshal *m);

/* A record that is made from a table is kept twice. This gives the one that C does not see, and so shows what
 * C changed in the other. */
static inline char *marshal_original_of(char *record, const ctype *type) {
  return record + type->size + GUARD_ROOM;
}

bool marshal_shares_bytes(const ctype *record, const cmember *member);

/* An earlier or later field that shares bytes with `member` and is in the table, or null. */
const cmember *marshal_find_rival(lua_State *L, int table, const ctype *record, const cmember *member);

#endif
