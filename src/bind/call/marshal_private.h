/* What the marshalling files share with each other and with C values. */
#ifndef KILN_BIND_CALL_MARSHAL_PRIVATE_H
#define KILN_BIND_CALL_MARSHAL_PRIVATE_H

#include "bind/call/marshal.h"
#include "tensor/guard.h"

/* One level of the path to a value, for error messages: an argument, a field, or an item of a sequence. */
typedef struct marshal_step {
  const struct marshal_step *outer;
  int argument;     /* from 1, or 0 */
  const char *name; /* the parameter's or the field's */
  lua_Integer item;
} marshal_step;

/* How many of its target type a pointer has room for (bytes, for void), when that is known. */
enum { EXTENT_UNKNOWN = -1 };

/* Raises "function: path (type): problem". A null type leaves its part out. */
_Noreturn void marshal_fail(marshal *m, const ctype *type, const char *format, ...);
_Noreturn void marshal_expected(marshal *m, const ctype *type, const char *expected, int index);

/* Pops a value, which then lives as long as the C values do. */
void marshal_pin(marshal *m);
void marshal_make_pins(marshal *m);
/* Zeroed, pinned, aligned memory for `count` of the type. */
void *marshal_allocate(marshal *m, const ctype *type, size_t count);
/* The same between guards, as value_push_guarded makes it. */
void *marshal_allocate_guarded(marshal *m, const ctype *type, size_t count, size_t spare, guard *placed);

/* A record that is made from a table is kept twice. This gives the one that C does not see, and so shows what
 * C changed in the other. */
static inline char *marshal_original_of(char *record, const ctype *type) {
  return record + type->size + GUARD_ROOM;
}

/* The table's length. Raises unless it is a list, with nothing else in it. */
int64_t marshal_check_list(marshal *m, int index, const ctype *type);

/* These write in place, and may leave `to` half done when they raise. */
void marshal_write(marshal *m, int index, const ctype *type, void *to);
void marshal_write_items(marshal *m, int index, const ctype *element, char *to, int64_t count);
void marshal_write_bits(marshal *m, int index, const cmember *field, char *record);

void *marshal_pointer(marshal *m, int index, const ctype *type, int64_t *extent);
/* Whether a table for a pointer to `target` is one record rather than a sequence. */
bool marshal_is_one_record(lua_State *L, int index, const ctype *target);

/* An earlier or later field that shares bytes with `member` and is in the table, or null. */
const cmember *marshal_find_rival(lua_State *L, int table, const ctype *record, const cmember *member);

void marshal_push_bits(lua_State *L, const cmember *field, const char *record);
/* Brings the table at `index` up to date with what C changed in the record that was made from it. */
void marshal_write_back(marshal *m, int index, const ctype *type, const char *now, const char *before);

#endif
