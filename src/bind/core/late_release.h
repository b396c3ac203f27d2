/* Unloads code later than a plain __gc would: only when no Lua finalizer can call it any more.
 *
 * A script's finalizer may call C, as kiln.gc(p, m.free) does. When the value and its module become garbage
 * together, Lua finalizes the newer of them first. That can be the code, for instance a second tier that
 * arrived after the value was made, and the script's finalizer would then call into unmapped memory.
 *
 * So Lua is given only a handle, behind which is a late_release. When the handle becomes garbage, the
 * late_release starts to wait. It runs once a later collection finds that no finalizer can reach the handle
 * or has stored it, or when the state closes. Those that wait run newest first, so a module is unloaded
 * before the modules that it imports. */
#ifndef KILN_BIND_CORE_LATE_RELEASE_H
#define KILN_BIND_CORE_LATE_RELEASE_H

#include "bind/core/state.h"

/* The first member of a struct that owns loaded code. */
typedef struct late_release {
  void (*release)(struct late_release *self); /* called once, after which it is null */
  struct late_release *next;                  /* among those that wait */
  bool is_waiting;
} late_release;

/* Pushes a handle of this type, and returns the zeroed struct of `size` bytes behind it. */
void *late_release_push(lua_State *L, size_t size, const char *type, const luaL_Reg *methods);

/* The struct behind the handle at `index`. */
void *late_release_check(lua_State *L, int index, const char *type);

/* For a state that is closing: runs all those that wait, unless the state keeps its code. */
void late_release_run_all(bind_state *state);

#endif
