/* kiln.core.profile: starts and stops the simulator's counting of this thread's launches. */
#include <stdlib.h>

#include "bind/cuda/cuda.h"

static const driver_api *simulator_of(lua_State *L) {
  const driver_api *driver = &bind_cuda_runtime(L, bind_state_of(L))->driver;
  if (!driver->start_profile || !driver->stop_profile) bind_raise(L, "only the simulator takes profiles");
  return driver;
}

/* start() -> false if a profile is being taken already */
static int lua_profile_start(lua_State *L) {
  lua_pushboolean(L, simulator_of(L)->start_profile());
  return 1;
}

static int bytes_gc(lua_State *L) {
  void **bytes = lua_touserdata(L, 1);
  free(*bytes);
  *bytes = NULL;
  return 0;
}

/* stop() -> the counts, as src/sim/machine/profile.c lays them out */
static int lua_profile_stop(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", bytes_gc}, {NULL, NULL}};
  const driver_api *driver = simulator_of(L);
  void **bytes = bind_new_object(L, sizeof *bytes, 0, "kiln.cuda.profile_bytes", methods);
  size_t size;
  *bytes = driver->stop_profile(&size);
  if (!*bytes) bind_raise(L, "not enough memory");
  lua_pushlstring(L, *bytes, size);
  return 1;
}

/* handle(module) -> the number by which the counts name a module; nil if it has been unloaded */
static int lua_profile_handle(lua_State *L) {
  const bind_module *module = luaL_checkudata(L, 1, "kiln.cuda.module");
  if (!module->device) return 0;
  lua_pushinteger(L, (lua_Integer)(uintptr_t)module->handle);
  return 1;
}

int bind_open_profile(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"start", lua_profile_start}, {"stop", lua_profile_stop}, {"handle", lua_profile_handle}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
