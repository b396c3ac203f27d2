/* The way into the call path for C function pointers. */
#ifndef KILN_BIND_CALL_CALL_H
#define KILN_BIND_CALL_CALL_H

#include <lua.h>

/* The __call of C values. */
int call_pointer(lua_State *L);

#endif
