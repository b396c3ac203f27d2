/* The process that --watch runs. Unlike Kiln's other children it shares the terminal. */
#include "bind/core/scratch.h"
#include "cli/cli.h"
#include "os/process.h"
#include "os/terminal.h"

static int start_child(lua_State *L) {
  const char *program = bind_check_text(L, 1);
  int child;
  error_info error;
  if (!terminal_start_child(&child, program, bind_push_strings(L, 2), &error))
    bind_raise(L, "%s", error.message);
  lua_pushinteger(L, child);
  return 1;
}

static int child_status(lua_State *L) {
  int status;
  if (!terminal_child_has_ended((int)luaL_checkinteger(L, 1), &status)) return 0;
  lua_pushinteger(L, status);
  return 1;
}

static int stop_child(lua_State *L) {
  terminal_kill_child((int)luaL_checkinteger(L, 1));
  return 0;
}

static int end_with_parent(lua_State *L) {
  (void)L;
  terminal_end_with_parent();
  return 0;
}

static int set_environment(lua_State *L) {
  const char *name = bind_check_text(L, 1);
  process_set_variable(name, lua_isnoneornil(L, 2) ? NULL : bind_check_text(L, 2));
  return 0;
}

void child_open(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"start_child", start_child},         {"child_status", child_status},       {"stop_child", stop_child},
      {"end_with_parent", end_with_parent}, {"set_environment", set_environment}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
