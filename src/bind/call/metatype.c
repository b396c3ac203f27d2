/* kiln.core.metatype: a script's metatable for every value of a struct type. All C values share one real
 * metatable. Once a script gives an operator, its entry there becomes a dispatcher, which looks for the
 * operands' metatypes and else does what the entry did before. */
#include "bind/call/metatype.h"

enum { SELF = 1, KEY, NEW_VALUE };

/* The registry has the metatypes under this address, each under key_of its type. */
static const char metatypes_key;

static lua_Integer key_of(const ctype *type) {
  return (lua_Integer)(type->layout ? type->layout : type->identity);
}

/* Pushes metatype[event] and returns true, or else leaves the stack alone. */
static bool push_handler(lua_State *L, const cvalue *value, const char *event) {
  if (!value || !value->target || value->is_array) return false;
  if (value->target->kind != CTYPE_RECORD && value->target->kind != CTYPE_OPAQUE) return false;
  int top = lua_gettop(L);
  bool is_found = lua_rawgetp(L, LUA_REGISTRYINDEX, &metatypes_key) == LUA_TTABLE &&
                  lua_rawgeti(L, -1, key_of(value->target)) == LUA_TTABLE &&
                  lua_getfield(L, -1, event) != LUA_TNIL;
  if (is_found) lua_copy(L, -1, top + 1);
  lua_settop(L, top + is_found);
  return is_found;
}

/* A number is an element's index, unless the value is a record whose metatype has a function to ask. */
static bool push_key_handler(lua_State *L, const cvalue *value, const char *event) {
  int key = lua_type(L, KEY);
  if ((key == LUA_TNUMBER && value->is_pointer) || !push_handler(L, value, event)) return false;
  bool is_field = key == LUA_TSTRING && ctype_find_member(value->target, lua_tostring(L, KEY));
  if (!is_field && (key != LUA_TNUMBER || lua_isfunction(L, -1))) return true;
  lua_pop(L, 1);
  return false;
}

bool metatype_index(lua_State *L, const cvalue *value) {
  if (!push_key_handler(L, value, "__index")) return false;
  if (lua_isfunction(L, -1)) {
    lua_pushvalue(L, SELF);
    lua_pushvalue(L, KEY);
    lua_call(L, 2, 1);
    return true;
  }
  lua_pushvalue(L, KEY);
  if (lua_gettable(L, -2) != LUA_TNIL) return true;
  if (value->target->kind == CTYPE_OPAQUE)
    bind_raise(L, "%s: it has no method '%s'", value->target->name, luaL_tolstring(L, KEY, NULL));
  lua_pop(L, 2);
  return false;
}

bool metatype_assign(lua_State *L, const cvalue *value) {
  if (!push_key_handler(L, value, "__newindex")) return false;
  bool is_function = lua_isfunction(L, -1);
  if (is_function) lua_pushvalue(L, SELF);
  lua_pushvalue(L, KEY);
  lua_pushvalue(L, NEW_VALUE);
  if (is_function)
    lua_call(L, 3, 0);
  else
    lua_settable(L, -3);
  return true;
}

/* Which operands choose the metamethod, and when C's own meaning for pointers comes first. */
typedef enum event_kind { FIRST, EITHER, SUM, DIFFERENCE, ORDER, EQUALITY } event_kind;

typedef struct event {
  const char *name;
  event_kind kind;
} event;

static const event EVENTS[] = {
    {"__add", SUM},     {"__sub", DIFFERENCE}, {"__mul", EITHER},    {"__div", EITHER}, {"__mod", EITHER},
    {"__pow", EITHER},  {"__idiv", EITHER},    {"__band", EITHER},   {"__bor", EITHER}, {"__bxor", EITHER},
    {"__shl", EITHER},  {"__shr", EITHER},     {"__concat", EITHER}, {"__lt", ORDER},   {"__le", ORDER},
    {"__eq", EQUALITY}, {"__unm", FIRST},      {"__bnot", FIRST},    {"__len", FIRST},  {"__call", FIRST},
    {"__close", FIRST}, {"__tostring", FIRST}, {"__pairs", FIRST}};

static bool is_pointer(const cvalue *value) {
  return value && !value_is_record(value);
}

static bool is_for_c(lua_State *L, event_kind kind, const cvalue *a, const cvalue *b) {
  bool are_pointers = is_pointer(a) && is_pointer(b);
  bool is_step = is_pointer(a) && lua_type(L, 2) == LUA_TNUMBER;
  switch (kind) {
  case SUM: return is_step || (is_pointer(b) && lua_type(L, 1) == LUA_TNUMBER);
  case DIFFERENCE: return is_step || are_pointers;
  case ORDER: return are_pointers;
  case EQUALITY:
    return are_pointers || !a || !b || !a->target || !b->target || !ctype_matches(a->target, b->target);
  default: return false;
  }
}

enum { DISPATCH_STATE = 1, DISPATCH_EVENT, DISPATCH_BEFORE };

static int dispatch(lua_State *L) {
  const bind_state *state = lua_touserdata(L, lua_upvalueindex(DISPATCH_STATE));
  const event *e = lua_touserdata(L, lua_upvalueindex(DISPATCH_EVENT));
  const cvalue *a = value_test(L, state, 1), *b = e->kind == FIRST ? NULL : value_test(L, state, 2);
  luaL_argexpected(L, a || b, 1, "C value");
  if (is_for_c(L, e->kind, a, b) || !(push_handler(L, a, e->name) || push_handler(L, b, e->name)))
    lua_pushvalue(L, lua_upvalueindex(DISPATCH_BEFORE));
  /* Lua asks the second operand only if the first has no such metamethod. */
  if (lua_isnil(L, -1) && !b && e->kind != FIRST && luaL_getmetafield(L, 2, e->name) != LUA_TNIL)
    lua_remove(L, -2);
  if (lua_isnil(L, -1))
    bind_raise(L, "%s has no metatype with %s", value_push_type_name(L, a ? a : b), e->name);
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

static void add_dispatchers(lua_State *L, bind_state *state, int metatype) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &state->value_metatable);
  int shared = lua_gettop(L);
  for (const event *e = EVENTS; e < EVENTS + sizeof EVENTS / sizeof *EVENTS; e++, lua_settop(L, shared)) {
    if (lua_getfield(L, metatype, e->name) == LUA_TNIL) continue;
    lua_pushlightuserdata(L, state);
    lua_pushlightuserdata(L, (void *)e);
    lua_getfield(L, shared, e->name);
    if (lua_tocfunction(L, -1) == dispatch) continue;
    lua_pushcclosure(L, dispatch, DISPATCH_BEFORE);
    lua_setfield(L, shared, e->name);
  }
}

/* set(graph, metatable or nil) -> a key for `get` */
static int lua_metatype_set(lua_State *L) {
  const ctype *type = lua_touserdata(L, 1);
  if (type->kind != CTYPE_RECORD && type->kind != CTYPE_OPAQUE)
    bind_raise(L, "kiln.metatype: %s is not a struct or a union", type->name);
  lua_settop(L, 2);
  if (!lua_isnil(L, 2)) add_dispatchers(L, bind_state_of(L), 2);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &metatypes_key);
  lua_pushvalue(L, 2);
  lua_rawseti(L, -2, key_of(type));
  lua_pushinteger(L, key_of(type));
  return 1;
}

/* get(key) -> the metatable that the type has now, or nil */
static int lua_metatype_get(lua_State *L) {
  lua_Integer key = luaL_checkinteger(L, 1);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &metatypes_key);
  lua_rawgeti(L, -1, key);
  return 1;
}

/* finalizer(value) -> its metatype's __gc, if it has one */
static int lua_metatype_finalizer(lua_State *L) {
  return push_handler(L, value_test(L, bind_state_of(L), 1), "__gc");
}

int bind_open_metatype(lua_State *L) {
  static const luaL_Reg functions[] = {{"set", lua_metatype_set},
                                       {"get", lua_metatype_get},
                                       {"finalizer", lua_metatype_finalizer},
                                       {NULL, NULL}};
  bind_open(L, "kiln.core.value");
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &metatypes_key);
  luaL_newlib(L, functions);
  return 1;
}
