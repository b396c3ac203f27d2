/* Lua tables as lists. Whatever reads items 1 to n of a script's table checks it here first, so that nothing
 * in it is left out without a word. */
#ifndef KILN_BIND_CORE_LIST_H
#define KILN_BIND_CORE_LIST_H

#include "bind/core/lua_api.h"

/* Returns null if the table at `index` has the keys from 1 to its length and no others, but for the `n` of
 * table.pack. Otherwise it pushes and returns what is wrong, such as "it has the key 0". The caller must
 * still refuse a nil item, since a hole can hide one other key. It needs two free places on the stack. */
const char *bind_list_flaw(lua_State *L, int index);

#endif
