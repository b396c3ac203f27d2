/* How objects end: when they are collected, closed or given to C++, and never before those that may still use
 * them. Also what the Lua layer may ask of one. */
#ifndef KILN_BIND_CXX_CLOSING_H
#define KILN_BIND_CXX_CLOSING_H

#include "bind/cxx/object.h"

/* Counts a call, by 1 or -1, for the objects among its arguments: they cannot be closed under it. */
void object_count_use(lua_State *L, int count, int change);

/* Why C++ could not delete the object, or null. */
const char *object_why_not_deletable(lua_State *L, const object *self);

/* Adds the functions of kiln.core.cxx that are about objects, to the table on top of the stack. */
void object_add_functions(lua_State *L);

#endif
