/* The metatable of C values: v[i], v.field, printing, comparing and closing. */
#ifndef KILN_BIND_CALL_VALUE_ACCESS_H
#define KILN_BIND_CALL_VALUE_ACCESS_H

#include "bind/core/state.h"

/* Makes it, and keeps it in the registry under the address of state->value_metatable. */
void value_make_metatable(lua_State *L, bind_state *state);

/* close(value): runs its finalizer, once. A value with none is closed all the same. */
int value_close(lua_State *L);

#endif
