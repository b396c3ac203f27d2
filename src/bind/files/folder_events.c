/* kiln.core.folder_events: the state's one source of notices that files have changed. */
#include "os/folder_events.h"
#include "bind/core/state.h"

static folder_events *events_of(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

/* add(folder, only_itself) -> its number, or nil */
static int lua_events_add(lua_State *L) {
  int folder = folder_events_add(events_of(L), bind_check_text(L, 1), lua_toboolean(L, 2));
  lua_pushinteger(L, folder);
  return folder >= 0;
}

static int lua_events_remove(lua_State *L) {
  folder_events_remove(events_of(L), (int)luaL_checkinteger(L, 1));
  return 0;
}

/* next() -> a folder_event's fields in order, or nothing */
static int lua_events_next(lua_State *L) {
  folder_event event;
  if (!folder_events_next(events_of(L), &event)) return 0;
  lua_pushinteger(L, event.folder);
  lua_pushstring(L, event.name);
  lua_pushboolean(L, event.is_complete);
  lua_pushboolean(L, event.is_folder);
  return 4;
}

static int lua_events_close(lua_State *L) {
  folder_events_close(events_of(L));
  return 0;
}

static int events_gc(lua_State *L) {
  folder_events_close(lua_touserdata(L, 1));
  return 0;
}

int bind_open_folder_events(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", events_gc}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"add", lua_events_add},
                                       {"remove", lua_events_remove},
                                       {"next", lua_events_next},
                                       {"close", lua_events_close},
                                       {NULL, NULL}};
  luaL_newlibtable(L, functions);
  bind_new_object(L, sizeof(folder_events), 0, "kiln.folder_events", methods);
  luaL_setfuncs(L, functions, 1);
  bind_set_integer(L, "LOST", FOLDER_EVENTS_LOST);
  bind_set_integer(L, "FORKED", FOLDER_EVENTS_FORKED);
  return 1;
}
