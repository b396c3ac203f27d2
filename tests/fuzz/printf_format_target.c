/* The formats of printf and scanf. Whatever Kiln accepts for printf, glibc must read as the same arguments,
 * or the call would take them from the wrong places. */
#include <printf.h>
#include <stdlib.h>
#include <string.h>

#include "bind/call/printf_format.h"
#include "bind/core/state.h"

enum { MOST_ARGUMENTS = 6 };

typedef enum passing { AS_INTEGER, AS_DOUBLE, AS_LONG_DOUBLE, AS_POINTER } passing;

static kiln_host *host;
static unsigned char types[MOST_ARGUMENTS];

static passing kilns_passing(extra_type type) {
  if (type <= EXTRA_UINT64) return AS_INTEGER;
  if (type == EXTRA_DOUBLE) return AS_DOUBLE;
  return type == EXTRA_LONG_DOUBLE ? AS_LONG_DOUBLE : AS_POINTER;
}

static passing glibcs_passing(int type) {
  int base = type & ~PA_FLAG_MASK;
  if (base == PA_DOUBLE) return type & PA_FLAG_LONG_DOUBLE ? AS_LONG_DOUBLE : AS_DOUBLE;
  return base == PA_INT || base == PA_CHAR || base == PA_WCHAR ? AS_INTEGER : AS_POINTER;
}

static int read_format(lua_State *L) {
  enum { FIRST_ARGUMENT = 4 };
  marshal m = {.L = L, .state = bind_state_of(L), .function = "printf"};
  int first_scanned = lua_toboolean(L, 2) ? FIRST_ARGUMENT : 0;
  lua_settop(L, FIRST_ARGUMENT + MOST_ARGUMENTS);
  printf_format_read(&m, lua_touserdata(L, 1), first_scanned, (int)lua_tointeger(L, 3), types);
  return 0;
}

static bool accepts(char *format, bool is_scan, int count) {
  lua_State *L = kiln_lua_state(host);
  memset(types, EXTRA_NONE, sizeof types);
  lua_pushcfunction(L, read_format);
  lua_pushlightuserdata(L, format);
  lua_pushboolean(L, is_scan);
  lua_pushinteger(L, count);
  if (lua_pcall(L, 3, 0, 0) == LUA_OK) return true;
  lua_pop(L, 1);
  return false;
}

static void compare(const char *format, int count) {
  int expected[MOST_ARGUMENTS] = {0};
  if (parse_printf_format(format, MOST_ARGUMENTS, expected) != (size_t)count) abort();
  for (int i = 0; i < count; i++) {
    if (kilns_passing(types[i]) != glibcs_passing(expected[i])) abort();
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *format = strndup((const char *)data, size);
  if (!host) host = kiln_open(NULL);
  if (!format || !host) abort();
  for (int count = 0; count <= MOST_ARGUMENTS; count++) {
    accepts(format, true, count);
    if (accepts(format, false, count)) compare(format, count);
  }
  free(format);
  return 0;
}
