/* Lua values to C, with every check. marshal_arguments and marshal_store each leave the pins on the Lua
 * stack, where they must stay for as long as the C values are used. */
#ifndef KILN_BIND_CALL_MARSHAL_TO_C_H
#define KILN_BIND_CALL_MARSHAL_TO_C_H

#include "bind/call/marshal.h"

/* Fills one slot for each of the function type's parameters from the `count` Lua values at `first`, and
 * checks the count and every KILN_LEN. Raises on any mismatch. */
void marshal_arguments(marshal *m, const ctype *function, int first, int count, slot *slots);

/* Stores the Lua value at `index` as a `type` at `to`. Raises on a mismatch, with `to` unchanged. */
void marshal_store(marshal *m, int index, const ctype *type, void *to);
void marshal_write_bits(marshal *m, int index, const cmember *field, char *record);

/* For converters, in the midst of either: any value, the items of a sequence, and a pointer with the count of
 * what it has room for. */
void marshal_write(marshal *m, int index, const ctype *type, void *to);
void marshal_write_items(marshal *m, int index, const ctype *element, void *to, int64_t count);
void *marshal_read_pointer(marshal *m, int index, const ctype *type, int64_t *extent);

/* The length of the table at `index`, which must be a plain list. */
int64_t marshal_check_list(marshal *m, int index, const ctype *type);

/* Zeroed, pinned, aligned memory for `count` of the type. */
void *marshal_allocate(marshal *m, const ctype *type, size_t count);

/* Whether a table for a pointer to `target` is one record rather than a sequence. */
bool marshal_is_one_record(lua_State *L, int index, const ctype *target);

#endif
