/* kiln.core.process: child processes. Closing or collecting one kills it, unless it is detached. */
#include "os/process.h"
#include "bind/core/scratch.h"

typedef struct lua_process {
  process child;
  bool detached;
} lua_process;

static int lua_process_release(lua_State *L) {
  lua_process *self = luaL_checkudata(L, 1, "kiln.process");
  process_release(&self->child, !self->detached);
  return 0;
}

/* child:wait(seconds) -> nothing while it runs; else its output, and its status if that can be known */
static int lua_process_wait(lua_State *L) {
  process *child = &((lua_process *)luaL_checkudata(L, 1, "kiln.process"))->child;
  if (!process_wait(child, luaL_checknumber(L, 2))) return 0;
  lua_pushlstring(L, child->output.data, child->output.size);
  if (child->status == PROCESS_STATUS_UNKNOWN) return 1;
  lua_pushinteger(L, child->status);
  return 2;
}

/* start(arguments, environment?, detached?) -> child, or nil and the reason */
static int lua_process_start(lua_State *L) {
  static const luaL_Reg methods[] = {{"wait", lua_process_wait},
                                     {"__close", lua_process_release},
                                     {"__gc", lua_process_release},
                                     {NULL, NULL}};
  lua_settop(L, 3);
  char **arguments = bind_push_strings(L, 1), **environment = bind_push_strings(L, 2);
  luaL_argcheck(L, arguments[0], 1, "no program");
  lua_process *self = bind_new_object(L, sizeof *self, 0, "kiln.process", methods);
  self->detached = lua_toboolean(L, 3);
  error_info error;
  if (!process_start(&self->child, arguments, environment, self->detached, &error))
    return bind_push_failure(L, error.message);
  return 1;
}

int bind_open_process(lua_State *L) {
  static const luaL_Reg functions[] = {{"start", lua_process_start}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
