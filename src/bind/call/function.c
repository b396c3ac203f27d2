/* kiln.core.call: making bound functions, pointing them at new code, and choosing between dtypes. */
#include "bind/call/access_check.h"
#include "bind/call/frame.h"
#include "bind/call/runtime.h"
#include "bind/tensor/object.h"

static bool has_plain_result(const ctype *function) {
  return function->target->kind <= CTYPE_FLOAT && !marshal_is_indirect(function->target);
}

static void *get_address(lua_State *L, int table, const char *field) {
  lua_getfield(L, table, field);
  void *address = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return address;
}

/* While C is suspended under a callback, the code and types being replaced may be the ones that it is using.
 */
static void retire_types(lua_State *L, const bind_state *state, int closure, int userdata) {
  if (state->callbacks_running) {
    lua_createtable(L, 2, 0);
    lua_getiuservalue(L, userdata, FUNCTION_RETIRED);
    lua_rawseti(L, -2, 1);
    lua_getupvalue(L, closure, 2);
    lua_rawseti(L, -2, 2);
  } else {
    lua_pushnil(L);
  }
  lua_setiuservalue(L, userdata, FUNCTION_RETIRED);
}

/* bind(held or nil, name, type, keep, { thunk, address, catcher, is_checked })
 * -> the function. A held one is changed in place. With no type, a call raises `name`. */
static int lua_call_bind(lua_State *L) {
  enum { CLOSURE = 1, NAME, TYPE, KEEP, CODE, USERDATA };
  lua_settop(L, CODE);
  if (lua_isnil(L, CLOSURE)) {
    lua_newuserdatauv(L, sizeof(bound_function), FUNCTION_USER_VALUES);
    lua_pushnil(L);
    lua_pushcclosure(L, bind_state_of(L)->can_peek ? call_entry_peeking : call_entry, 2);
    lua_replace(L, CLOSURE);
  }
  lua_getupvalue(L, CLOSURE, 1);
  bound_function function = {.state = bind_state_of(L), .name = luaL_checkstring(L, NAME)};
  retire_types(L, function.state, CLOSURE, USERDATA);
  if (lua_isnil(L, TYPE)) {
    lua_pushnil(L);
  } else {
    function.type = ctype_push(L, TYPE, KEEP);
    function.thunk = (call_thunk *)get_address(L, CODE, "thunk");
    function.address = get_address(L, CODE, "address");
    function.catcher = (void (*)(call_thunk *, slot *, void *))get_address(L, CODE, "catcher");
    function.is_checked = bind_get_boolean(L, CODE, "is_checked");
    function.can_peek = has_plain_result(function.type);
  }
  lua_setupvalue(L, CLOSURE, 2);
  lua_pushvalue(L, NAME);
  lua_setiuservalue(L, USERDATA, FUNCTION_NAME);
  *(bound_function *)lua_touserdata(L, USERDATA) = function;
  lua_settop(L, CLOSURE);
  return 1;
}

enum { DISPATCH_STATE = 1, DISPATCH_CHOSEN, DISPATCH_POSITIONS, DISPATCH_CHOOSE };

/* The first tensor at `index`, or in the sequence there. */
static const tensor *find_tensor(lua_State *L, const bind_state *state, int index) {
  if (!lua_istable(L, index)) return bind_tensor_test(L, state, index);
  lua_rawgeti(L, index, 1);
  const tensor *t = bind_tensor_test(L, state, -1);
  lua_pop(L, 1);
  return t;
}

static int dispatch(lua_State *L) {
  const bind_state *state = lua_touserdata(L, lua_upvalueindex(DISPATCH_STATE));
  int count = lua_gettop(L);
  const tensor *t = NULL;
  for (const char *position = lua_tostring(L, lua_upvalueindex(DISPATCH_POSITIONS)); !t && *position;
       position++)
    t = *position <= count ? find_tensor(L, state, *position) : NULL;
  for (int i = 1; !t && i <= count; i++) t = find_tensor(L, state, i);
  lua_Integer key = t ? t->dtype + 1 : 0;
  if (lua_rawgeti(L, lua_upvalueindex(DISPATCH_CHOSEN), key) == LUA_TNIL) {
    lua_copy(L, lua_upvalueindex(DISPATCH_CHOOSE), -1);
    lua_pushstring(L, t ? dtype_table[t->dtype].name : NULL);
    lua_call(L, 1, 1);
    lua_pushvalue(L, -1);
    lua_rawseti(L, lua_upvalueindex(DISPATCH_CHOSEN), key);
  }
  lua_insert(L, 1);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L);
}

/* dispatcher(held or nil, positions, choose) -> a function that calls choose(dtype)'s result. The dtype is
 * that of the first tensor at one of the positions, a byte each; else of the first tensor; else nil. */
static int lua_call_dispatcher(lua_State *L) {
  lua_settop(L, 3);
  lua_pushlightuserdata(L, bind_state_of(L));
  lua_newtable(L);
  lua_pushvalue(L, 2);
  lua_pushvalue(L, 3);
  if (lua_isnil(L, 1)) {
    lua_pushcclosure(L, dispatch, DISPATCH_CHOOSE);
    return 1;
  }
  for (int upvalue = DISPATCH_CHOOSE; upvalue >= 1; upvalue--) lua_setupvalue(L, 1, upvalue);
  lua_settop(L, 1);
  return 1;
}

int bind_open_call(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"bind", lua_call_bind}, {"dispatcher", lua_call_dispatcher}, {NULL, NULL}};
  bind_state *state = bind_state_of(L);
  luaL_newlib(L, functions);
  runtime_push_symbols(L, state);
  lua_setfield(L, -2, "runtime");
  watch_push_symbols(L);
  lua_setfield(L, -2, "checks");
  return 1;
}
