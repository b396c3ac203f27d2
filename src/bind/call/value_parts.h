/* A record or an array inside a value is a value of its own, a *part*. Each value remembers the parts that it
 * has given out, so that `e.p.x` in a loop makes no garbage. They are the user values of one userdata, the
 * value's VALUE_PARTS: first a slot for each field that is a part, then one for each element. */
#ifndef KILN_BIND_CALL_VALUE_PARTS_H
#define KILN_BIND_CALL_VALUE_PARTS_H

#include "bind/call/ctype.h"

/* Offers the value at `whole` the part on top of the stack, which is its field or else its element. */
void value_remember_part(lua_State *L, int whole, const cmember *field, lua_Integer element);

/* For the value at `index`, which is becoming a root: no other value remembers it, and it remembers none. */
void value_forget_parts(lua_State *L, int index);

#endif
