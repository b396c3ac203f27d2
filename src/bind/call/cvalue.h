/* C values in Lua: pointers, and records, arrays and boxes in memory that Lua owns. All are references to
 * some elements of one type, and each keeps its memory, its types and its module's code alive. */
#ifndef KILN_BIND_CALL_CVALUE_H
#define KILN_BIND_CALL_CVALUE_H

#include "bind/call/marshal.h"
#include "bind/core/peek.h"
#include "tensor/tensor.h"

/* See value_parts.h. */
typedef struct part_cache {
  uint16_t slots;
  uint16_t last_element, highest_element; /* of those asked for */
  uint8_t passes;                         /* how often the index has gone back */
  bool was_asked;                         /* for a field */
} part_cache;

typedef struct cvalue {
  void *address;
  const ctype *target; /* null for an untyped pointer */
  int64_t count;       /* elements there (bytes, if untyped), or -1 when that is unknown */
  struct cvalue *root; /* the value that this is a part or a cast of, or itself */
  uintptr_t moved;     /* how far the root, a global, had been moved when `address` was last right */
  part_cache parts;
  bool is_const;
  bool is_pointer; /* rather than a record, an array or a box */
  bool is_array;   /* which tells an array of one record from a record */
  bool has_tail;   /* it is a record that was made with room for its flexible array */
  size_t tail;     /* that room, in bytes */
  size_t before;   /* when `count` is known: the bytes that it may step back over */

  /* Of a root: */
  bool owns_memory, is_closed;
  bool stores_tensors;       /* a tensor's address has been stored in it, or in a value that it points to */
  bool is_outdated;          /* it was a global, or led into one, which a reload has left behind */
  guard guard;               /* around the memory that it owns */
  tensor *source;            /* for kiln.ptr */
  tensor *viewed;            /* the tensor whose storage every kiln.view of it shares */
  const void *finalizer;     /* the bound function that closes it, if one does */
  const luaL_Stream *stream; /* the Lua file that it was cast from */
} cvalue;

enum {
  VALUE_PARTS = 1,
  VALUE_TYPES,
  VALUE_ROOT,
  VALUE_MEMORY,
  VALUE_PINS,
  VALUE_VIEWED,
  VALUE_FINALIZER,
  VALUE_USER_VALUES = VALUE_FINALIZER
};

/* Whether it is one struct or union, rather than a pointer to one or an array of them. */
static inline bool value_is_record(const cvalue *value) {
  return !value->is_pointer && !value->is_array && value->target->kind == CTYPE_RECORD;
}

static inline cvalue *value_peek_as(const void *metatable, const peek_value *value) {
  bool is_value = value->tag == PEEK_USERDATA && value->userdata->metatable == metatable;
  return is_value ? peek_memory(value->userdata, VALUE_USER_VALUES) : NULL;
}

/* The value at `index`, with its address up to date, or null for anything else. */
cvalue *value_test(lua_State *L, const bind_state *state, int index);
/* The same, but it raises for anything else, and for a closed value. */
cvalue *value_check(marshal *m, int index);

/* Pushes a root with no address, which keeps m->owner unless that is 0. */
cvalue *value_push(marshal *m);
cvalue *value_push_pointer(marshal *m, const ctype *pointer, void *address);
/* Pushes a table whose weak keys are the pointers that may lead into some module's variables. */
void value_push_watched(lua_State *L);
/* Pushes zeroed memory for one `type`; an array gives a value of its elements. */
cvalue *value_push_object(marshal *m, const ctype *type);
/* Pushes a userdata that holds zeroed, aligned memory. */
void *value_push_memory(lua_State *L, size_t size, size_t align);
/* The same between guards, which are followed by `spare` bytes more, at GUARD_ROOM past the end. */
void *value_push_guarded(marshal *m, size_t size, size_t align, size_t spare, guard *placed);

/* Makes the value on top of the stack a part of the one at `whole`. */
void value_attach(lua_State *L, cvalue *part, int whole);

/* Pushes the tensor whose storage the views of the value at `index` share, so that they end when its memory
 * does. */
void value_push_base(marshal *m, int index);

/* Ends a root, and every view of its memory. */
void value_mark_closed(cvalue *root);

/* Pushes the table of pins for the memory of the value at `index`, and returns its place on the stack. */
int value_push_pins(lua_State *L, int index);
/* Its key for what bind/call/effects.c has found in it, which any change removes. */
enum { PINS_SUMMARY = 0 };
/* After `bytes` were made from Lua values, to go at `place` in the value at `index`: keeps what they point
 * into. */
void value_keep_pins(marshal *m, int index, const ctype *type, const char *place, const char *bytes);
/* After the value at `index` was copied to `copy`: adds what its pointers need to m->pins. */
void value_borrow_pins(marshal *m, int index, const ctype *type, const char *copy);
/* Pushes the argument of a finished call, or the temporary, that holds the address; or returns false. */
bool value_push_owner(marshal *m, const void *address);
/* Makes the new record on top of the stack keep the arguments that its pointers point into. */
void value_keep_owners(marshal *m, const ctype *type);

/* Of a value whose count is known. */
size_t value_bytes(const cvalue *value);

/* These raise for a closed value; the second also unless the CPU can read at its address. */
void value_check_open(marshal *m, const cvalue *value);
char *value_check_memory(marshal *m, const cvalue *value);

/* Pushes the text at `address`, up to a NUL or `limit` bytes (-1 for none). A wild address raises if faults
 * are being captured. */
void value_push_string(marshal *m, const char *address, int64_t limit);
/* memmove, raising in the same way. */
void value_move(marshal *m, void *to, const void *from, size_t size);

/* For error messages. The second gives the quoted key at `key`, and the nearest field. */
const char *value_push_type_name(lua_State *L, const cvalue *value);
const char *value_push_unknown_field(lua_State *L, const ctype *record, int key);
/* Raises "expected ..., got ...", about the Lua value at `index`. */
_Noreturn void value_expected(marshal *m, const ctype *type, const char *expected, int index);
/* Like value_expected, but says so when the value is of another version of the `wanted` type. */
_Noreturn void value_refuse(marshal *m, const ctype *type, const ctype *wanted, const char *expected,
                            int index);

#endif
