/* kiln.core.demangle: the C++ library's own demangler. */
#include <stdlib.h>

#include "bind/core/scratch.h"
#include "os/library.h"

typedef char *demangler(const char *mangled, char *room, size_t *room_size, int *status);

static int push_text(lua_State *L) {
  lua_pushstring(L, lua_touserdata(L, 1));
  return 1;
}

/* demangle(the C++ library's name, a symbol or a type's mangled name) -> its C++, or nil if it is neither */
static int lua_demangle(lua_State *L) {
  const char *mangled = bind_check_text(L, 2);
  error_info error;
  void *library = library_open(bind_check_text(L, 1), &error);
  if (!library) bind_raise(L, "%s", error.message);
  library_keep(library);
  demangler *demangle = (demangler *)library_symbol(library, "__cxa_demangle");
  library_close(library);
  int status;
  char *text = demangle ? demangle(mangled, NULL, NULL, &status) : NULL;
  lua_pushcfunction(L, push_text);
  lua_pushlightuserdata(L, text);
  bool is_pushed = lua_pcall(L, 1, 1, 0) == LUA_OK;
  free(text);
  return is_pushed ? 1 : lua_error(L);
}

int bind_open_demangle(lua_State *L) {
  lua_pushcfunction(L, lua_demangle);
  return 1;
}
