/* The metatable of C values: v[i], v.field, printing, comparing and closing. */
#ifndef KILN_BIND_CALL_VALUE_ACCESS_H
#define KILN_BIND_CALL_VALUE_ACCESS_H

#include "bind/core/state.h"

/* Makes it, and keeps it in the registry under the address of state->value_metatable. */
void value_make_metatable(lua_State *L, bind_state *state);

/* v[key] and v[key] = x, with every check. They expect the state as their upvalue. */
int value_index(lua_State *L);
int value_assign(lua_State *L);

/* close(value): runs its finalizer, once. A value with none is closed all the same. */
int value_close(lua_State *L);

#endif
