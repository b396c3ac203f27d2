/* C values to Lua: results, fields, and what C changed in a record that was made from a table. */
#ifndef KILN_BIND_CALL_MARSHAL_TO_LUA_H
#define KILN_BIND_CALL_MARSHAL_TO_LUA_H

#include "bind/call/marshal.h"

/* Pushes a copy of the `type` at `from`: a number, boolean, string, pointer value or record value. */
void marshal_push(marshal *m, const ctype *type, const void *from);
void marshal_push_bits(marshal *m, const cmember *field, const char *record);

/* Brings the table at `index` up to date with what C changed in the record that was made from it. */
void marshal_write_back(marshal *m, int index, const ctype *type, const char *now, const char *before);

/* The same for the argument of an array parameter. Returns false if that was not a table. */
bool marshal_write_back_array(marshal *m, int argument, const ctype *element, char *items);

#endif
