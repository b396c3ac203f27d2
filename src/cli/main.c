/* The kiln command: opens a host and hands the arguments to kiln.cli.main. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include <lualib.h>

#include "bind/jobs.h"
#include "cli/cli.h"

static void log_to_stderr(void *user, const char *message) {
  (void)user;
  fprintf(stderr, "kiln: %s\n", message);
}

/* A closed stream's number would go to the next file opened, and output meant for it into that file. */
static void fill_closed_streams(void) {
  for (int stream = 0; stream <= 2; stream++) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return;
  }
}

static int run(lua_State *L) {
  char **arguments = lua_touserdata(L, 1);
  luaL_openlibs(L);
  bind_install(L, &(kiln_options){.size = sizeof(kiln_options), .log = log_to_stderr, .capture_faults = 1});
  const char *handed_over = getenv(JOBS_VARIABLE);
  if (handed_over) {
    bind_push_field(L, "kiln.c.background", "run_handed_over");
    lua_pushstring(L, handed_over);
    unsetenv(JOBS_VARIABLE);
    lua_call(L, 1, 1);
    return 1;
  }
  jobs_outlive_process(L);
  bind_require(L, "kiln.cli.native");
  control_c_open(L);
  editor_open(L);
  child_open(L);
  bind_push_field(L, "kiln.cli.main", "run");
  lua_newtable(L);
  for (int i = 0; arguments[i]; i++) {
    lua_pushstring(L, arguments[i]);
    lua_rawseti(L, -2, i);
  }
  lua_call(L, 1, 1);
  return 1;
}

int main(int count, char **arguments) {
  (void)count;
  fill_closed_streams();
  lua_State *L = luaL_newstate();
  if (!L) {
    log_to_stderr(NULL, "not enough memory");
    return EXIT_FAILURE;
  }
  allocator_install(L);
  lua_pushcfunction(L, run);
  lua_pushlightuserdata(L, arguments);
  int status = EXIT_FAILURE;
  if (lua_pcall(L, 1, 1, 0) == LUA_OK)
    status = (int)lua_tointeger(L, -1);
  else
    log_to_stderr(NULL, lua_tostring(L, -1));
  control_c_close();
  lua_close(L);
  return status;
}
