/* Calls of variadic functions. Each extra argument gets a type, from the printf format if there is one and
 * else from its Lua value. The call is then checked as one of a function with those parameters. */
#ifndef KILN_BIND_CALL_VARIADIC_H
#define KILN_BIND_CALL_VARIADIC_H

#include "bind/call/frame.h"

/* Calls with the first `count` values on the stack, and returns the count of results. */
typedef int call_path(lua_State *L, const bound_function *function, int count);

/* The same for a variadic function, by way of the path for those with fixed parameters. */
int variadic_call(lua_State *L, const bound_function *function, int count, call_path *call_fixed);

#endif
