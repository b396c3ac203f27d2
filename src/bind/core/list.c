#include "bind/core/list.h"

#include <stdbool.h>
#include <string.h>

static const char *push_hole(lua_State *L, int index) {
  lua_Integer position = 1;
  for (; lua_rawgeti(L, index, position) != LUA_TNIL; position++) lua_pop(L, 1);
  return lua_pushfstring(L, "item %I is nil", position);
}

/* For the key and its value on top of the stack. Returns null for an `n` that agrees with the length. */
static const char *push_stray(lua_State *L, int index, lua_Integer length) {
  if (lua_isinteger(L, -2)) {
    lua_Integer key = lua_tointeger(L, -2);
    if (key > length) return push_hole(L, index);
    return lua_pushfstring(L, "it has the key %I (Lua's lists count from 1)", key);
  }
  if (lua_type(L, -2) != LUA_TSTRING) return lua_pushfstring(L, "it has a %s as a key", luaL_typename(L, -2));
  const char *name = lua_tostring(L, -2);
  if (strcmp(name, "n") == 0 && lua_isinteger(L, -1) && lua_tointeger(L, -1) >= length)
    return lua_tointeger(L, -1) == length ? NULL : push_hole(L, index);
  return lua_pushfstring(L, "it has the key '%s'", name);
}

static const char *find_flaw(lua_State *L, int index) {
  lua_Integer length = (lua_Integer)lua_rawlen(L, index), items = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    lua_Integer position = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    bool is_item = position >= 1 && position <= length;
    const char *flaw = is_item ? NULL : push_stray(L, index, length);
    if (flaw) return flaw;
    items += is_item;
  }
  if (items < length) return push_hole(L, index);
  if (luaL_getmetafield(L, index, "__len") != LUA_TNIL && luaL_len(L, index) != length)
    return lua_pushstring(L, "its items come from its metatable");
  return NULL;
}

static bool is_plain(lua_State *L, int index) {
  lua_Unsigned keys = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) keys++;
  if (keys != lua_rawlen(L, index)) return false;
  if (!lua_getmetatable(L, index)) return true;
  lua_pop(L, 1);
  return false;
}

const char *bind_list_flaw(lua_State *L, int index) {
  index = lua_absindex(L, index);
  if (is_plain(L, index)) return NULL;
  int top = lua_gettop(L);
  luaL_checkstack(L, 6, NULL);
  const char *flaw = find_flaw(L, index);
  if (flaw) lua_copy(L, -1, top + 1);
  lua_settop(L, top + (flaw != NULL));
  return flaw;
}
