/* Kiln's Lua layer runs in a private environment with a `require` of its own, so scripts can neither load its
 * internals nor disturb it by changing globals. */
#include "bind/core/lifecycle.h"

#include <stdlib.h>

#include <lualib.h>

#include "bind/core/late_release.h"
#include "bind/core/peek.h"
#include "fault/fault.h"
#include "os/thread.h"

enum { MAX_THREADS = 1024 };

static int private_require(lua_State *L) {
  bind_require(L, luaL_checkstring(L, 1));
  return 1;
}

/* Copies what the table on top has and the one under it lacks, and pops it. */
static void fill_in(lua_State *L) {
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    lua_pushvalue(L, -2);
    bool is_missing = lua_rawget(L, -5) == LUA_TNIL;
    lua_pop(L, 1);
    if (!is_missing) continue;
    lua_pushvalue(L, -2);
    lua_pushvalue(L, -2);
    lua_rawset(L, -6);
  }
  lua_pop(L, 1);
}

/* luaopen_base writes to whatever table the registry calls the globals, so a new one stands in meanwhile. */
static void push_base_library(lua_State *L) {
  lua_pushglobaltable(L);
  lua_createtable(L, 0, 48);
  lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
  lua_pushcfunction(L, luaopen_base);
  int status = lua_pcall(L, 0, 1, 0);
  lua_insert(L, -2);
  lua_rawseti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
  if (status != LUA_OK) lua_error(L);
}

/* Opening `string` again would replace the metatable that the host's strings have. */
static void push_string_library(lua_State *L) {
  lua_pushliteral(L, "");
  if (luaL_getmetafield(L, -1, "__index") == LUA_TNIL) {
    lua_pushcfunction(L, luaopen_string);
    lua_call(L, 0, 1);
  }
  lua_remove(L, -2);
}

/* A host may have left libraries out, or cut them down as a sandbox, so Kiln opens its own. */
static void push_environment(lua_State *L) {
  static const luaL_Reg libraries[] = {{"table", luaopen_table}, {"math", luaopen_math},
                                       {"os", luaopen_os},       {"debug", luaopen_debug},
                                       {"utf8", luaopen_utf8},   {"coroutine", luaopen_coroutine}};
  luaL_checkstack(L, 8, NULL);
  push_base_library(L);
  lua_pushglobaltable(L);
  lua_setfield(L, -2, LUA_GNAME);
  for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
    lua_pushcfunction(L, libraries[i].func);
    lua_call(L, 0, 1);
    lua_setfield(L, -2, libraries[i].name);
  }
  push_string_library(L);
  lua_setfield(L, -2, "string");
  lua_pushcfunction(L, private_require);
  lua_setfield(L, -2, "require");
  lua_pushglobaltable(L);
  fill_in(L);
}

static int choose_thread_count(lua_State *L) {
  const char *setting = getenv("KILN_NUM_THREADS");
  if (!setting || !*setting) return thread_processor_count();
  char *end;
  long threads = strtol(setting, &end, 10);
  if (*end || threads < 1 || threads > MAX_THREADS)
    bind_raise(L, "KILN_NUM_THREADS must be a whole number from 1 to %d, not '%s'", MAX_THREADS, setting);
  return (int)threads;
}

void bind_forget_host(bind_state *state) {
  if (state->captures_faults) fault_uninstall();
  state->captures_faults = false;
  state->options = (kiln_options){.cache_dir = state->options.cache_dir};
  state->host = NULL;
  state->host_thread = 0;
}

static int state_gc(lua_State *L) {
  bind_state *state = lua_touserdata(L, 1);
  if (state->host) state->on_close(state->host);
  late_release_run_all(state);
  state->is_closed = true;
  state->builds_finished = true; /* so that a call stops to look */
  bind_forget_host(state);
  pool_free(state->pool);
  state->pool = NULL;
  return 0;
}

bind_state *bind_new_state(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", state_gc}, {NULL, NULL}};
  bind_state *state = bind_new_object(L, sizeof *state, STATE_USER_VALUES, "kiln.state", methods);
  state->can_peek = peek_works(L);
  state->threads = choose_thread_count(L);
  state->pool = pool_new(state->threads);
  if (!state->pool) bind_raise(L, "not enough memory");
  lua_newtable(L);
  lua_setiuservalue(L, -2, STATE_LOADED);
  push_environment(L);
  lua_setiuservalue(L, -2, STATE_ENVIRONMENT);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &bind_state_key);
  return state;
}
