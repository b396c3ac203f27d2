/* The state of a Lua state, the private `require`, and small helpers that every binding uses. */
#include "bind/core/state.h"

#include <stdlib.h>
#include <string.h>

#include "bind/core/embedded.h"

enum { MEMORY_PER_BYTECODE_BYTE = 4 };

const char bind_state_key = 0;

static int compare_name(const void *name, const void *file) {
  return strcmp(name, ((const embedded_file *)file)->name);
}

const char *embedded_find(const embedded_table *table, const char *name, size_t *size) {
  const embedded_file *file = bsearch(name, table->files, table->count, sizeof *file, compare_name);
  *size = file ? file->size : 0;
  return file ? table->bytes + file->offset : NULL;
}

bind_state *bind_state_of(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &bind_state_key);
  bind_state *state = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return state;
}

static void push_state_value(lua_State *L, int which) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &bind_state_key);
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
  size_t size;
  const char *chunk = embedded_find(&embedded_modules, module, &size);
  if (!chunk) {
    lua_pushcfunction(L, find_binding(L, module));
    return;
  }
  excuse_from_collection(L, size * MEMORY_PER_BYTECODE_BYTE);
  if (luaL_loadbufferx(L, chunk, size, module, "b") != LUA_OK) lua_error(L);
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

void bind_open(lua_State *L, const char *module) {
  bind_require(L, module);
  lua_pop(L, 1);
}

void bind_push_field(lua_State *L, const char *module, const char *name) {
  bind_require(L, module);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
}

bool bind_is_same_value(lua_State *L, int a, int b) {
  if (lua_type(L, a) != LUA_TNUMBER || lua_type(L, b) != LUA_TNUMBER) return lua_rawequal(L, a, b);
  if (lua_isinteger(L, a) || lua_isinteger(L, b))
    return lua_isinteger(L, a) == lua_isinteger(L, b) && lua_rawequal(L, a, b);
  union {
    lua_Number number;
    uint64_t bits;
  } left = {lua_tonumber(L, a)}, right = {lua_tonumber(L, b)};
  return left.bits == right.bits;
}

bool bind_is_own_source(const char *source) {
  return strncmp(source, "=[kiln] ", strlen("=[kiln] ")) == 0;
}

bool bind_is_in_own_lua(lua_State *L) {
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame) && lua_getinfo(L, "S", &frame); level++) {
    if (*frame.what != 'C') return bind_is_own_source(frame.source);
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

int bind_push_outcome(lua_State *L, bool ok, const error_info *error) {
  if (!ok) return bind_push_failure(L, error->message);
  lua_pushboolean(L, true);
  return 1;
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

void bind_new_weak_table(lua_State *L, const char *mode) {
  lua_newtable(L);
  lua_createtable(L, 0, 1);
  lua_pushstring(L, mode);
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
}

void bind_push_weak_table(lua_State *L, const void *key, const char *mode) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, key) != LUA_TNIL) return;
  lua_pop(L, 1);
  bind_new_weak_table(L, mode);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, key);
}

void bind_parallel_for(const bind_state *state, int64_t n, int64_t grain, pool_body *body, void *user) {
  if (n <= 0) return;
  if (state->options.parallel_for)
    state->options.parallel_for(state->options.user, n, grain < 1 ? 1 : grain, body, user);
  else
    pool_run(state->pool, n, grain, body, user);
}
