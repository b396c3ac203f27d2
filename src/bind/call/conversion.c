/* kiln.core.conversion: what lua/kiln/c/state/convert.lua needs to copy a C value into a newer layout. */
#include "bind/call/cvalue.h"

static marshal begin(lua_State *L) {
  return (marshal){.L = L, .state = bind_state_of(L), .function = "kiln.new"};
}

/* Pushes the description of one of the types in the graph at `graph`. */
static void push_description(lua_State *L, int graph, const ctype *type) {
  const ctype *types = lua_touserdata(L, graph);
  lua_getiuservalue(L, graph, CTYPE_DESCRIPTIONS);
  lua_rawgeti(L, -1, type - types + 1);
  lua_remove(L, -2);
}

/* earlier(graph, value, count?) -> nothing, unless the value holds another layout of the graph's type or of
 * its elements. Then: the description of each layout, and a copy of the value's bytes, as far as they are
 * wanted. A count replaces an array's bound. */
static int conversion_earlier(lua_State *L) {
  marshal m = begin(L);
  const ctype *type = lua_touserdata(L, 1), *unit = type->kind == CTYPE_ARRAY ? type->target : type;
  const cvalue *old = value_test(L, m.state, 2);
  if (!old || !old->target || !old->target->layout || !unit->layout || unit->kind == CTYPE_POINTER) return 0;
  if (old->target->identity != unit->identity || old->target->layout == unit->layout) return 0;
  int64_t count = unit == type ? 1 : type->count;
  if (!lua_isnoneornil(L, 3)) {
    if (ctype_flexible_member(unit)) return 0; /* the count is its tail's, which is not converted */
    count = lua_tointeger(L, 3);
  }
  if (old->count >= 0 && old->count < count) count = old->count;
  if (count < 0) return 0;
  const char *address = value_check_memory(&m, old);
  lua_settop(L, 2);
  lua_getiuservalue(L, 2, VALUE_TYPES);
  push_description(L, 3, old->target);
  push_description(L, 1, unit);
  size_t size = (size_t)count * old->target->size;
  luaL_Buffer bytes;
  value_move(&m, luaL_buffinitsize(L, &bytes, size), address, size);
  luaL_pushresultsize(&bytes, size);
  return 3;
}

/* address(value) -> an integer */
static int conversion_address(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)(uintptr_t)value_test(L, bind_state_of(L), 1)->address);
  return 1;
}

/* share_pin(value, place, old value, old place): what the old pointer keeps alive, its copy does too */
static int conversion_share_pin(lua_State *L) {
  cvalue *value = value_test(L, bind_state_of(L), 1), *old = value_test(L, bind_state_of(L), 3);
  value->stores_tensors |= old->root->stores_tensors;
  int pins = value_push_pins(L, 1);
  if (lua_rawgetp(L, value_push_pins(L, 3), (void *)(uintptr_t)lua_tointeger(L, 4)) == LUA_TNIL)
    lua_pushvalue(L, 3); /* C has stored it, and it may lead into the old value or its code */
  lua_rawsetp(L, pins, (void *)(uintptr_t)lua_tointeger(L, 2));
  return 0;
}

int bind_open_conversion(lua_State *L) {
  static const luaL_Reg functions[] = {{"earlier", conversion_earlier},
                                       {"address", conversion_address},
                                       {"share_pin", conversion_share_pin},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
