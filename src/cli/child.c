/* The process that --watch runs. Unlike Kiln's other children it shares the terminal. */
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bind/scratch.h"
#include "cli/cli.h"

static int start_child(lua_State *L) {
  const char *program = bind_check_text(L, 1);
  pid_t child;
  int problem = posix_spawn(&child, program, NULL, NULL, bind_push_strings(L, 2), environ);
  if (problem) bind_raise(L, "cannot start %s: %s", program, strerror(problem));
  lua_pushinteger(L, child);
  return 1;
}

static int child_status(lua_State *L) {
  int status = 0;
  if (waitpid((pid_t)luaL_checkinteger(L, 1), &status, WNOHANG) == 0) return 0;
  lua_pushinteger(L, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
  return 1;
}

static int stop_child(lua_State *L) {
  pid_t child = (pid_t)luaL_checkinteger(L, 1);
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
  return 0;
}

static int end_with_parent(lua_State *L) {
  (void)L;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  return 0;
}

static int set_environment(lua_State *L) {
  const char *name = bind_check_text(L, 1);
  lua_isnoneornil(L, 2) ? unsetenv(name) : setenv(name, bind_check_text(L, 2), 1);
  return 0;
}

void child_open(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"start_child", start_child},         {"child_status", child_status},       {"stop_child", stop_child},
      {"end_with_parent", end_with_parent}, {"set_environment", set_environment}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
