/* A C function pointer is called as a bound function is, through the thunk that the glue has for its type. */
#ifndef KILN_BIND_CALL_FUNCTION_POINTER_H
#define KILN_BIND_CALL_FUNCTION_POINTER_H

#include "bind/call/frame.h"

/* How to call the value at stack index 1, with every field set but `address`. It raises if that cannot be
 * called. The answer is kept as its type's `caller`. */
const bound_function *function_pointer_prepare(lua_State *L, bind_state *state);

#endif
