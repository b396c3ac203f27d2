/* The short cut beside value_access.h, for numbers and for parts that a value remembers. It never raises:
 * whatever it declines goes the long way. */
#ifndef KILN_BIND_CALL_VALUE_PEEK_H
#define KILN_BIND_CALL_VALUE_PEEK_H

#include "bind/core/state.h"

/* Puts it in the metatable of C values. */
void value_peek_install(lua_State *L, bind_state *state);

#endif
