/* kiln.core.entry: functions that must know which Lua file called them. `return kiln.op {...}` is a tail
 * call, after which a Lua callee could no longer see the caller; a C one still can. */
#include <string.h>

#include "bind/core/state.h"

static int finish(lua_State *L, int status, lua_KContext context) {
  (void)status, (void)context;
  return lua_gettop(L);
}

static int enter(lua_State *L) {
  lua_Debug caller;
  bool found = false;
  for (int level = 1; !found && lua_getstack(L, level, &caller); level++) /* past pcall and the like */
    found = lua_getinfo(L, "Sl", &caller) && strcmp(caller.what, "C") != 0;
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushlstring(L, found ? caller.source : "=?", found ? caller.srclen : 2);
  lua_pushstring(L, found ? caller.short_src : "?");
  lua_pushinteger(L, found ? caller.currentline : 0);
  lua_rotate(L, 1, 4);
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, finish);
  return lua_gettop(L);
}

/* wrap(f) -> a function that calls f(source, chunk name, line, ...) */
static int entry_wrap(lua_State *L) {
  lua_settop(L, 1);
  lua_pushcclosure(L, enter, 1);
  return 1;
}

int bind_open_entry(lua_State *L) {
  static const luaL_Reg functions[] = {{"wrap", entry_wrap}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
