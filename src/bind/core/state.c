/* Kiln's Lua layer runs in a private environment with a `require` of its own, so scripts can neither load its
 * internals nor disturb it by changing globals. */
#include "bind/core/state.h"

#include <stdlib.h>
#include <string.h>

#include <lualib.h>

#include "bind/call/runtime.h"
#include "bind/core/embedded.h"
#include "bind/core/late_release.h"
#include "bind/core/peek.h"
#include "fault/fault.h"
#include "os/thread.h"

enum { MAX_THREADS = 1024, MEMORY_PER_BYTECODE_BYTE = 4 };
enum { STATE_LOADED = 1, STATE_ENVIRONMENT, STATE_CACHE_DIR, STATE_USER_VALUES = STATE_CACHE_DIR };

static const char state_key;

static int compare_name(const void *name, const void *file) {
  return strcmp(name, ((const embedded_file *)file)->name);
}

const embedded_file *embedded_find(const embedded_table *table, const char *name) {
  return bsearch(name, table->files, table->count, sizeof *table->files, compare_name);
}

bind_state *bind_state_of(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key);
  bind_state *state = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return state;
}

static void push_state_value(lua_State *L, int which) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key);
  lua_getiuservalue(L, -1, which);
  lua_remove(L, -2);
}

/* Kiln's own code never becomes garbage, so it should not hasten a collection. Every Lua 5.4 adds a step's
 * size to the collector's debt, whatever its sign. */
static void excuse_from_collection(lua_State *L, size_t bytes) {
  if (lua_gc(L, LUA_GCISRUNNING) == 1) lua_gc(L, LUA_GCSTEP, -(int)(bytes / 1024) - 1);
}

static lua_CFunction find_binding(lua_State *L, const char *module) {
  for (const luaL_Reg *opener = embedded_openers; opener->name; opener++) {
    if (strcmp(opener->name, module) == 0) return opener->func;
  }
  bind_raise(L, "Kiln has no internal module '%s'", module);
}

static void push_opener(lua_State *L, const char *module) {
  const embedded_file *chunk = embedded_find(&embedded_modules, module);
  if (!chunk) {
    lua_pushcfunction(L, find_binding(L, module));
    return;
  }
  excuse_from_collection(L, chunk->size * MEMORY_PER_BYTECODE_BYTE);
  if (luaL_loadbufferx(L, chunk->bytes, chunk->size, module, "b") != LUA_OK) lua_error(L);
  push_state_value(L, STATE_ENVIRONMENT);
  lua_setupvalue(L, -2, 1);
}

void bind_require(lua_State *L, const char *module) {
  luaL_checkstack(L, 5, NULL);
  push_state_value(L, STATE_LOADED);
  if (lua_getfield(L, -1, module) == LUA_TNIL) {
    lua_pop(L, 1);
    push_opener(L, module);
    lua_call(L, 0, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, module);
  }
  lua_remove(L, -2);
}

void bind_push_field(lua_State *L, const char *module, const char *name) {
  bind_require(L, module);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
}

bool bind_is_in_own_lua(lua_State *L) {
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame) && lua_getinfo(L, "S", &frame); level++) {
    if (*frame.what != 'C') return strncmp(frame.source, "=[kiln] ", strlen("=[kiln] ")) == 0;
  }
  return true;
}

void bind_raise(lua_State *L, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  lua_error(L);
  __builtin_unreachable();
}

int bind_push_failure(lua_State *L, const char *message) {
  lua_pushnil(L);
  lua_pushstring(L, message);
  return 2;
}

const char *bind_check_text(lua_State *L, int index) {
  size_t length;
  const char *text = luaL_checklstring(L, index, &length);
  if (strlen(text) != length) bind_raise(L, "'%s...' has a NUL byte inside", text);
  return text;
}

bool bind_get_boolean(lua_State *L, int table, const char *field) {
  lua_getfield(L, table, field);
  bool value = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return value;
}

void bind_set_boolean(lua_State *L, const char *field, bool value) {
  lua_pushboolean(L, value);
  lua_setfield(L, -2, field);
}

void bind_set_integer(lua_State *L, const char *field, lua_Integer value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, field);
}

void *bind_new_object(lua_State *L, size_t size, int user_values, const char *name, const luaL_Reg *methods) {
  void *object = memset(lua_newuserdatauv(L, size, user_values), 0, size);
  if (luaL_getmetatable(L, name) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_pushstring(L, name);
    lua_setfield(L, -2, "__name");
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1); /* registered only once it is whole, in case memory runs out above */
    lua_setfield(L, LUA_REGISTRYINDEX, name);
  }
  lua_setmetatable(L, -2);
  return object;
}

void bind_parallel_for(const bind_state *state, int64_t n, int64_t grain, pool_body *body, void *user) {
  if (n <= 0) return;
  if (state->options.parallel_for)
    state->options.parallel_for(state->options.user, n, grain < 1 ? 1 : grain, body, user);
  else
    pool_run(state->pool, n, grain, body, user);
}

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

static void capture_faults(bind_state *state, bool is_wanted) {
  if (is_wanted && !state->captures_faults) fault_install(runtime_report_end);
  if (!is_wanted && state->captures_faults) fault_uninstall();
  state->captures_faults = is_wanted;
}

void bind_forget_host(bind_state *state) {
  capture_faults(state, false);
  state->options = (kiln_options){.cache_dir = state->options.cache_dir};
  state->host = NULL;
}

static int state_gc(lua_State *L) {
  bind_state *state = lua_touserdata(L, 1);
  if (state->host) state->on_close(state->host);
  holder_release_waiting(state);
  state->is_closed = true;
  state->builds_finished = true; /* so that a call stops to look */
  bind_forget_host(state);
  pool_free(state->pool);
  state->pool = NULL;
  return 0;
}

void bind_configure(lua_State *L, const kiln_options *options) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key);
  bind_state *state = lua_touserdata(L, -1);
  const char *cache_dir = lua_pushstring(L, options->cache_dir);
  lua_setiuservalue(L, -2, STATE_CACHE_DIR);
  lua_pop(L, 1);
  state->options = *options;
  state->options.cache_dir = cache_dir;
  capture_faults(state, options->capture_faults);
}

bind_state *bind_install(lua_State *L, const kiln_options *options) {
  static const luaL_Reg methods[] = {{"__gc", state_gc}, {NULL, NULL}};
  bind_state *state = bind_state_of(L);
  if (state) return state;
  state = bind_new_object(L, sizeof *state, STATE_USER_VALUES, "kiln.state", methods);
  state->can_peek = peek_works(L);
  state->threads = choose_thread_count(L);
  state->pool = pool_new(state->threads);
  if (!state->pool) bind_raise(L, "not enough memory");
  lua_newtable(L);
  lua_setiuservalue(L, -2, STATE_LOADED);
  push_environment(L);
  lua_setiuservalue(L, -2, STATE_ENVIRONMENT);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &state_key);
  if (options) bind_configure(L, options);
  return state;
}
