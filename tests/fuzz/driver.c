/* Runs the Lua target that --target=NAME names, in a state with Kiln's private modules. The pairs of Lua
 * lines that follow each other are libFuzzer's coverage. driver.lua says what a finding is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/core/state.h"

/* An input may take this many of Lua's instructions, whatever the machine's load. */
enum { BASE_STEPS = 2000000, STEPS_PER_BYTE = 4000, STEPS_PER_HOOK = 1000 };

/* Null without libFuzzer. */
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);

__attribute__((section("__libfuzzer_extra_counters"), used)) static uint8_t counters[1 << 15];
static uintptr_t previous_line;
static int64_t steps_left;
static kiln_host *host;

static _Noreturn int report(lua_State *L) {
  luaL_traceback(L, L, luaL_tolstring(L, -1, NULL), 0);
  fprintf(stderr, "finding: %s\n", lua_tostring(L, -1));
  abort();
}

__attribute__((no_sanitize("address", "undefined"))) static void hook(lua_State *L, lua_Debug *event) {
  if (event->event == LUA_HOOKLINE) {
    lua_getinfo(L, "S", event);
    uintptr_t line = ((uintptr_t)event->source + (uintptr_t)event->currentline) * 0x9e3779b97f4a7c15u >> 40;
    counters[(line ^ previous_line) % sizeof counters]++;
    previous_line = line >> 1;
  } else if ((steps_left -= STEPS_PER_HOOK) < 0) {
    lua_pushliteral(L, "too many steps for an input of this size");
    report(L);
  }
}

static int private_require(lua_State *L) {
  bind_require(L, luaL_checkstring(L, 1));
  return 1;
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  if (*argc < 2 || strncmp((*argv)[1], "--target=", 9) != 0 || !(host = kiln_open(NULL))) {
    fprintf(stderr, "usage: fuzz-lua --target=NAME ...\n");
    exit(2);
  }
  lua_State *L = kiln_lua_state(host);
  if (luaL_loadfile(L, KILN_SOURCE_DIR "/tests/fuzz/driver.lua") != LUA_OK) report(L);
  lua_pushfstring(L, KILN_SOURCE_DIR "/tests/fuzz/%s_target.lua", (*argv)[1] + 9);
  lua_pushcfunction(L, private_require);
  lua_pushcfunction(L, report);
  if (lua_pcall(L, 3, 1, 0) != LUA_OK) report(L);
  lua_sethook(L, hook, LUA_MASKCOUNT | (LLVMFuzzerMutate ? LUA_MASKLINE : 0), STEPS_PER_HOOK);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  lua_State *L = kiln_lua_state(host);
  previous_line = 0;
  steps_left = BASE_STEPS + STEPS_PER_BYTE * (int64_t)size;
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  if (lua_pcall(L, 1, 0, 0) != LUA_OK) report(L);
  return 0;
}
