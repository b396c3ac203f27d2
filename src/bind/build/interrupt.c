/* kiln.core.interrupt: tells src/fault/interrupt.h, and the state, where loaded code is. */
#include "fault/interrupt.h"
#include "bind/core/state.h"

static int range_release(lua_State *L) {
  interrupt_range **range = lua_touserdata(L, 1);
  interrupt_remove_range(*range);
  *range = NULL;
  return 0;
}

/* range(base, size) -> an object to keep with the code. Being newer, it is finalized before the code is. */
static int lua_interrupt_range(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", range_release}, {NULL, NULL}};
  size_t size = (size_t)luaL_checkinteger(L, 2);
  interrupt_range **range = bind_new_object(L, sizeof(void *), 0, "kiln.code_range", methods);
  bind_state *state = bind_state_of(L);
  uintptr_t base = (uintptr_t)lua_touserdata(L, 1);
  if (!state->code_end || base < state->code_start) state->code_start = base;
  if (base + size > state->code_end) state->code_end = base + size;
  *range = interrupt_add_range(state, lua_touserdata(L, 1), size);
  if (!*range) bind_raise(L, "not enough memory");
  return 1;
}

int bind_open_interrupt(lua_State *L) {
  static const luaL_Reg functions[] = {{"range", lua_interrupt_range}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
