#include "bind/call/poll.h"

#include <fenv.h>

#include "bind/call/frame.h"

/* The bytes of stack below its call at which code may still be made to run Lua. */
enum { MAX_POLL_DEPTH = 512 << 10 };

atomic_bool call_poll_is_due;

static int tell_long_calls(lua_State *L) {
  bind_push_field(L, "kiln.c.long_calls", "poll");
  lua_call(L, 0, 0);
  return 0;
}

/* Lua may run only on the call's own thread, in its own process, and with room on its own stack. The code has
 * not asked for it, so no finalizer may call into a half-done change, and its floating-point state stays. */
void call_poll(void) {
  call *c = call_current();
  if (!c || c->parent || !fault_target()) return;
  if ((uintptr_t)c - (uintptr_t)__builtin_frame_address(0) > MAX_POLL_DEPTH) return;
  call_poll_is_due = false;
  if (c->failed) return;
  bool was_collecting = lua_gc(c->L, LUA_GCISRUNNING) == 1;
  fenv_t environment;
  fegetenv(&environment);
  fesetenv(FE_DFL_ENV);
  if (was_collecting) lua_gc(c->L, LUA_GCSTOP);
  call_run_lua(c, tell_long_calls, NULL, NULL, 0);
  if (was_collecting) lua_gc(c->L, LUA_GCRESTART);
  fesetenv(&environment);
}
