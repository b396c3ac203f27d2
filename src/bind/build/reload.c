/* kiln.core.reload: what replacing code needs to know about the C that is running, and about its pointers. */
#include <string.h>

#include "arch/reporting_stub.h"
#include "bind/call/frame.h"

/* Where a C pointer leads once its function has gone or has another signature. */
typedef struct stale_target {
  reporting_stub end;
  bind_state *state;
  char message[];
} stale_target;

static bind_state *state_of(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

static void report_call(reporting_stub *end) {
  const stale_target *self = (stale_target *)end;
  if (call_current())
    kiln_fail("%s", self->message);
  else
    self->state->stale_call = self->message;
}

static int stale_target_gc(lua_State *L) {
  stale_target *self = lua_touserdata(L, 1);
  reporting_stub_close(&self->end);
  atomic_compare_exchange_strong(&self->state->stale_call, &(const char *){self->message}, NULL);
  return 0;
}

/* stale_target(message, result_size) -> what keeps it alive, and its address */
static int reload_stale_target(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", stale_target_gc}, {NULL, NULL}};
  const char *message = bind_check_text(L, 1);
  size_t size = strlen(message) + 1, result_size = (size_t)luaL_checkinteger(L, 2);
  stale_target *self = bind_new_object(L, sizeof *self + size, 0, "kiln.stale_target", methods);
  *self = (stale_target){.end = {.report = report_call, .result_size = result_size}, .state = state_of(L)};
  memcpy(self->message, message, size);
  if (!reporting_stub_open(&self->end)) bind_raise(L, "not enough memory");
  lua_pushlightuserdata(L, trampoline_code(self->end.entry));
  return 2;
}

/* news() -> whether a background build has finished; and the message of a stale pointer that has been called,
 * since the last time, from outside any Lua call */
static int reload_news(lua_State *L) {
  bind_state *state = state_of(L);
  lua_pushboolean(L, state->builds_finished);
  lua_pushstring(L, state->stale_call ? atomic_exchange(&state->stale_call, NULL) : NULL);
  return 2;
}

/* is_under_c() -> whether loaded C is waiting, further up this thread's stack, for Lua to return */
static int reload_is_under_c(lua_State *L) {
  lua_pushboolean(L, state_of(L)->callbacks_running || call_current());
  return 1;
}

/* shield(f) -> as pcall. Loaded C may have reached Lua through one of the host's own functions; this makes
 * that count as a callback, so that the types which the C caller is using are kept. */
static int reload_shield(lua_State *L) {
  bind_state *state = state_of(L);
  fault_guard *guard = fault_current;
  fault_current = NULL;
  state->callbacks_running += guard != NULL;
  bool ok = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0) == LUA_OK;
  state->callbacks_running -= guard != NULL;
  fault_current = guard;
  lua_pushboolean(L, ok);
  lua_insert(L, 1);
  return lua_gettop(L);
}

int bind_open_reload(lua_State *L) {
  static const luaL_Reg functions[] = {{"stale_target", reload_stale_target},
                                       {"news", reload_news},
                                       {"is_under_c", reload_is_under_c},
                                       {"shield", reload_shield},
                                       {NULL, NULL}};
  luaL_newlibtable(L, functions);
  lua_pushlightuserdata(L, bind_state_of(L));
  luaL_setfuncs(L, functions, 1);
  return 1;
}
