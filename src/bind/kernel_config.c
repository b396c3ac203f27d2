#include "bind/kernel_config.h"

#include <string.h>

#include "bind/cuda.h"

typedef enum config_key { KEY_N, KEY_GRID, KEY_BLOCK, KEY_SHARED, KEY_STREAM, KEY_COUNT } config_key;
static const char *const key_names[KEY_COUNT] = {"n", "grid", "block", "shared", "stream"};

/* The value is on top of the stack. */
static lua_Integer read_count(lua_State *L, const char *kernel, const char *key, lua_Integer least,
                              lua_Integer most) {
  int is_integer = 0;
  lua_Integer value = lua_type(L, -1) == LUA_TNUMBER ? lua_tointegerx(L, -1, &is_integer) : 0;
  if (is_integer && value >= least && value <= most) return value;
  const char *got = lua_type(L, -1) == LUA_TNUMBER ? luaL_tolstring(L, -1, NULL) : luaL_typename(L, -1);
  if (is_integer && value > most)
    bind_raise(L, "%s: '%s' is %s, more than any device allows", kernel, key, got);
  bind_raise(L, "%s: '%s' must be a whole number of at least %I, got %s", kernel, key, least, got);
}

/* 1 to 3, or "x" to "z", under the value on top of the stack; else -1. */
static int read_axis(lua_State *L) {
  if (lua_isinteger(L, -2)) {
    lua_Integer position = lua_tointeger(L, -2);
    return position >= 1 && position <= 3 ? (int)position - 1 : -1;
  }
  const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
  return name[0] >= 'x' && name[0] <= 'z' && !name[1] ? name[0] - 'x' : -1;
}

static void read_extents(lua_State *L, const char *kernel, const char *key, uint32_t extents[3]) {
  if (!lua_istable(L, -1)) {
    extents[0] = (uint32_t)read_count(L, kernel, key, 1, UINT32_MAX);
    return;
  }
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    int axis = read_axis(L);
    if (axis < 0 || extents[axis]) bind_raise(L, "%s: '%s' must be a number or { x, y, z }", kernel, key);
    extents[axis] = (uint32_t)read_count(L, kernel, key, 1, UINT32_MAX);
  }
  if (!extents[0]) bind_raise(L, "%s: '%s' has no x extent", kernel, key);
}

static _Noreturn void refuse_key(lua_State *L, const char *kernel) {
  lua_pop(L, 1);
  if (lua_type(L, -1) != LUA_TSTRING)
    bind_raise(L, "%s: a launch has named keys, as in %s { grid = 1, block = 32 }(...)", kernel, kernel);
  int key = lua_gettop(L);
  bind_push_field(L, "kiln.util.suggest", "hint");
  lua_pushvalue(L, key);
  lua_createtable(L, KEY_COUNT, 0);
  for (int i = 0; i < KEY_COUNT; i++) {
    lua_pushstring(L, key_names[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_call(L, 2, 1);
  bind_raise(L, "%s: unknown launch key '%s'%s", kernel, lua_tostring(L, key), lua_tostring(L, -1));
}

static config_key read_key(lua_State *L, const char *kernel) {
  const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
  for (config_key key = 0; key < KEY_COUNT; key++) {
    if (name[0] == key_names[key][0] && strcmp(name, key_names[key]) == 0) return key;
  }
  refuse_key(L, kernel);
}

void kernel_read_config(lua_State *L, const char *kernel, kiln_launch_config *config) {
  if (lua_gettop(L) != 1 || !lua_istable(L, 1))
    bind_raise(L, "%s is a kernel, so its launch comes first: %s { n = count }(arguments)", kernel, kernel);
  bool has_n = false;
  *config = (kiln_launch_config){0};
  lua_pushnil(L);
  for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
    switch (read_key(L, kernel)) {
    case KEY_N: config->n = read_count(L, kernel, "n", 0, LUA_MAXINTEGER), has_n = true; break;
    case KEY_GRID: read_extents(L, kernel, "grid", config->grid); break;
    case KEY_BLOCK: read_extents(L, kernel, "block", config->block); break;
    case KEY_SHARED: config->shared = (size_t)read_count(L, kernel, "shared", 0, INT32_MAX); break;
    default: bind_stream_check(L, -1, kernel), lua_copy(L, -1, 2);
    }
  }
  if (has_n && config->grid[0]) bind_raise(L, "%s: give either 'n' or 'grid', not both", kernel);
  if (!has_n && !(config->grid[0] && config->block[0]))
    bind_raise(L, "%s: a launch needs 'n', or both 'grid' and 'block'", kernel);
}
