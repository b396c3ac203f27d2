/* More metamethods of C values: pointer arithmetic, order, and pairs. Each has the state as its upvalue. */
#ifndef KILN_BIND_CALL_VALUE_OPERATORS_H
#define KILN_BIND_CALL_VALUE_OPERATORS_H

#include <lauxlib.h>

extern const luaL_Reg value_operators[];

#endif
