/* KILN_LEN expressions over `int64_t n` and `uint64_t k`, compiled and then run on the edges of both. */
#include <stdlib.h>

#include "bind/call/length.h"
#include "bind/core/state.h"

enum { MAX_STEPS = 1 << 16 };

static const char compile[] = "local lengths, types = ...\n"
                              "local n, k = types.int('long', 8, true), types.int('size_t', 8, false)\n"
                              "local parameters = { { name = 'n', type = n }, { name = 'k', type = k } }\n"
                              "return function(text) return lengths.compile(text, parameters) or {} end";

static kiln_host *host;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  lua_State *L = kiln_lua_state(host = kiln_open(NULL));
  if (luaL_loadstring(L, compile) != LUA_OK) abort();
  bind_require(L, "kiln.ctypes.length");
  bind_require(L, "kiln.ctypes");
  lua_call(L, 2, 1);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const int64_t edges[] = {0, 1, -1, 63, INT64_MAX, INT64_MIN};
  static int64_t steps[MAX_STEPS];
  lua_State *L = kiln_lua_state(host);
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  lua_call(L, 1, 1);
  cmember parameter = {.length_steps = steps, .length_size = (int)lua_rawlen(L, -1)};
  for (int i = 0; i < parameter.length_size && i < MAX_STEPS; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i + 1);
    if (!lua_isinteger(L, -1)) abort();
    steps[i] = lua_tointeger(L, -1);
  }
  lua_pop(L, 1);
  size_t count = parameter.length_size <= MAX_STEPS ? sizeof edges / sizeof *edges : 0;
  for (size_t i = 0; i < count * count; i++)
    length_evaluate(&parameter, (slot[]){{.i = edges[i / count]}, {.i = edges[i % count]}}, &(int64_t){0});
  return 0;
}
