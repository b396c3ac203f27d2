#include "bind/install.h"

#include "bind/call/runtime.h"
#include "bind/core/lifecycle.h"
#include "bind/cuda/cuda_tensor.h"

void bind_configure(lua_State *L, const kiln_options *options) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &bind_state_key);
  bind_state *state = lua_touserdata(L, -1);
  const char *cache_dir = lua_pushstring(L, options->cache_dir);
  lua_setiuservalue(L, -2, STATE_CACHE_DIR);
  lua_pop(L, 1);
  state->options = *options;
  state->options.cache_dir = cache_dir;
  if (options->capture_faults && !state->captures_faults) fault_install(runtime_report_end);
  if (!options->capture_faults && state->captures_faults) fault_uninstall();
  state->captures_faults = options->capture_faults;
}

/* Lua makes the metatable of its large string buffers when it first needs one. If memory runs out just then,
 * it keeps the half-made table, and every such buffer fails from then on. So a whole one is made here. */
static void prepare_string_buffers(lua_State *L) {
  lua_pushnil(L);
  lua_setfield(L, LUA_REGISTRYINDEX, "_UBOX*");
  luaL_Buffer large;
  luaL_buffinitsize(L, &large, LUAL_BUFFERSIZE + 1);
  luaL_pushresult(&large);
  lua_pop(L, 1);
}

bind_state *bind_install(lua_State *L, const kiln_options *options) {
  bind_state *state = bind_state_of(L);
  if (state) return state;
  prepare_string_buffers(L);
  state = bind_new_state(L);
  device_register(L, state, &cuda_operations);
  if (options) bind_configure(L, options);
  return state;
}
