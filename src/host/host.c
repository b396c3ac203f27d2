/* Opening and closing a host, and the entry for stock Lua. */
#include <stdlib.h>

#include <lualib.h>

#include "bind/state.h"

struct kiln_host {
  lua_State *L;
  bool owns_state;
};

int luaopen_kiln(lua_State *L) {
  bind_install(L, NULL);
  bind_require(L, "kiln");
  return 1;
}

static int set_up(lua_State *L) {
  const kiln_host *host = lua_touserdata(L, 1);
  if (host->owns_state) luaL_openlibs(L);
  bind_install(L, lua_touserdata(L, 2));
  luaL_requiref(L, "kiln", luaopen_kiln, false);
  return 0;
}

kiln_host *kiln_open(const kiln_options *options) {
  kiln_host *host = calloc(1, sizeof *host);
  if (!host) return NULL;
  host->owns_state = !options || !options->lua;
  host->L = host->owns_state ? luaL_newstate() : options->lua;
  if (host->L) {
    lua_pushcfunction(host->L, set_up);
    lua_pushlightuserdata(host->L, host);
    lua_pushlightuserdata(host->L, (void *)options);
    if (lua_pcall(host->L, 2, 0, 0) == LUA_OK) return host;
    lua_pop(host->L, 1);
  }
  kiln_close(host);
  return NULL;
}

void kiln_close(kiln_host *host) {
  if (host && host->owns_state && host->L) lua_close(host->L);
  free(host);
}

lua_State *kiln_lua_state(kiln_host *host) {
  return host->L;
}
