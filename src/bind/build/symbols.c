/* kiln.core.symbols: hands descriptions of loaded code to a debugger and to the profiler. */
#include "bind/core/state.h"
#include "object/debugger.h"
#include "os/profiler.h"

static int push_outcome(lua_State *L, bool ok, const char *problem) {
  if (!ok) return bind_push_failure(L, problem);
  lua_pushboolean(L, true);
  return 1;
}

/* tell_debugger(elf_file) -> true */
static int symbols_tell_debugger(lua_State *L) {
  size_t size;
  const char *file = luaL_checklstring(L, 1, &size);
  return push_outcome(L, debugger_add_symbols(file, size), "not enough memory");
}

/* tell_profiler(lines) -> true */
static int symbols_tell_profiler(lua_State *L) {
  size_t size;
  const char *lines = luaL_checklstring(L, 1, &size);
  error_info error;
  return push_outcome(L, profiler_add_names(lines, size, &error), error.message);
}

/* adopt_code(address, size) -> true */
static int symbols_adopt_code(lua_State *L) {
  luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
  size_t size = (size_t)luaL_checkinteger(L, 2);
  error_info error;
  return push_outcome(L, profiler_adopt_code(lua_touserdata(L, 1), size, &error), error.message);
}

int bind_open_symbols(lua_State *L) {
  static const luaL_Reg functions[] = {{"tell_debugger", symbols_tell_debugger},
                                       {"tell_profiler", symbols_tell_profiler},
                                       {"adopt_code", symbols_adopt_code},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
