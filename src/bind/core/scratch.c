#include "bind/core/scratch.h"

static int scratch_release(lua_State *L) {
  buffer_free(lua_touserdata(L, 1));
  return 0;
}

buffer *bind_push_scratch(lua_State *L) {
  static const luaL_Reg methods[] = {{"__close", scratch_release}, {"__gc", scratch_release}, {NULL, NULL}};
  buffer *bytes = bind_new_object(L, sizeof *bytes, 0, "kiln.scratch", methods);
  lua_toclose(L, -1);
  return bytes;
}

char **bind_push_strings(lua_State *L, int index) {
  index = lua_absindex(L, index);
  size_t count = lua_istable(L, index) ? lua_rawlen(L, index) : 0;
  char **strings = lua_newuserdatauv(L, (count + 1) * sizeof *strings, 0);
  for (size_t i = 0; i < count; i++) {
    if (lua_rawgeti(L, index, (lua_Integer)i + 1) != LUA_TSTRING)
      bind_raise(L, "expected a list of strings, but item %d is a %s", (int)i + 1, luaL_typename(L, -1));
    strings[i] = (char *)bind_check_text(L, -1);
    lua_pop(L, 1);
  }
  strings[count] = NULL;
  return strings;
}
