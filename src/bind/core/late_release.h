/* Holders keep code in memory. Lua finalizes newer objects first, but a finalizer of any age may call code,
 * such as a second tier that arrived after it was set, and may keep that code for later. So Lua is given only
 * a handle, and a holder lets go once a later collection finds that not even a finalizer can reach the
 * handle, or when Kiln's state goes. Holders still let go newest first, so importers go before their imports.
 */
#ifndef KILN_BIND_CORE_LATE_RELEASE_H
#define KILN_BIND_CORE_LATE_RELEASE_H

#include "bind/core/state.h"

/* The first member of what holds the code. */
typedef struct holder {
  void (*release)(struct holder *self); /* called once, after which it is null */
  struct holder *next;                  /* among those that wait */
  bool is_waiting;
} holder;

/* Pushes a handle of this type, and returns its zeroed holder of `size` bytes. */
void *holder_push(lua_State *L, size_t size, const char *type, const luaL_Reg *methods);

/* The holder of the handle at `index`. */
void *holder_check(lua_State *L, int index, const char *type);

/* For a state that is going: releases all those that wait, unless it keeps its code. */
void holder_release_waiting(bind_state *state);

#endif
