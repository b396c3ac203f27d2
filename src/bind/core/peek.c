#include "bind/core/peek.h"

enum { PROBE_COUNT = 6, PROBE_INTEGER = -123456789, PROBE_USER_VALUES = 2 };

/* Follows a pointer only once the fields before it have behaved as expected. */
static bool top_moves(lua_State *L) {
  const peek_state *state = (const peek_state *)L;
  uintptr_t before = (uintptr_t)state->top;
  lua_pushnil(L);
  uintptr_t after = (uintptr_t)state->top;
  lua_pop(L, 1);
  return after - before == sizeof(peek_value);
}

static bool values_match(lua_State *L) {
  int count;
  const peek_value *values = peek_arguments(L, &count);
  if (count != PROBE_COUNT) return false;
  lua_getmetatable(L, 5);
  if (values[5].tag != PEEK_SHORT_STRING || values[5].userdata != lua_topointer(L, 6)) return false;
  if (peek_text(&values[5]) != lua_tostring(L, 6)) return false;
  return values[0].tag == PEEK_INTEGER && values[0].integer == PROBE_INTEGER && values[1].tag == PEEK_FLOAT &&
         values[1].number == 0.5 && values[2].tag == PEEK_FALSE && values[3].tag == PEEK_TRUE &&
         values[4].tag == PEEK_USERDATA &&
         peek_memory(values[4].userdata, PROBE_USER_VALUES) == lua_touserdata(L, 5) &&
         values[4].userdata->metatable == lua_topointer(L, -1);
}

static bool upvalues_match(lua_State *L) {
  int count;
  const peek_value *upvalues = peek_upvalues(peek_arguments(L, &count));
  return upvalues[0].tag == PEEK_TRUE && upvalues[1].integer == PROBE_INTEGER;
}

static int probe(lua_State *L) {
  lua_pushboolean(L, lua_version(L) == 504 && top_moves(L) && values_match(L) && upvalues_match(L));
  return 1;
}

bool peek_works(lua_State *L) {
  lua_pushboolean(L, true);
  lua_pushinteger(L, PROBE_INTEGER);
  lua_pushcclosure(L, probe, 2);
  lua_pushinteger(L, PROBE_INTEGER);
  lua_pushnumber(L, 0.5);
  lua_pushboolean(L, false);
  lua_pushboolean(L, true);
  lua_newuserdatauv(L, 1, PROBE_USER_VALUES);
  lua_newtable(L);
  lua_setmetatable(L, -2);
  lua_pushliteral(L, "n");
  lua_call(L, PROBE_COUNT, 1);
  bool works = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return works;
}
