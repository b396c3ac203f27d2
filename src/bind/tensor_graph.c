/* What the gradient graph, which is written in Lua, needs from tensors. Nothing enters that Lua unless a
 * tensor requires gradients. */
#include "bind/tensor_private.h"

/* Tensors count as arguments of a differentiable function inside this many tables. */
enum { ARGUMENT_DEPTH = 3 };

void tensor_record(lua_State *L, const char *rule, int first, int count) {
  luaL_checkstack(L, count + 2, NULL);
  bind_push_field(L, "kiln.autograd.rules", rule);
  lua_pushvalue(L, -2);
  for (int i = 0; i < count; i++) lua_pushvalue(L, first + i);
  lua_call(L, count + 1, 0);
}

static bool holds_gradient(lua_State *L, const bind_state *state, int index, int depth) {
  const tensor *t = bind_tensor_test(L, state, index);
  if (t) return t->requires_grad && tensor_is_live(t);
  if (depth == ARGUMENT_DEPTH || !lua_istable(L, index)) return false;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    if (!holds_gradient(L, state, lua_gettop(L), depth + 1)) continue;
    lua_pop(L, 2);
    return true;
  }
  return false;
}

static int finish_call(lua_State *L, int status, lua_KContext context) {
  (void)status;
  (void)context;
  return lua_gettop(L);
}

#define FORWARD lua_upvalueindex(2)
#define IDLE_METATABLES lua_upvalueindex(3)
#define RECORDING_CALL lua_upvalueindex(4)

static int call_differentiable(lua_State *L) {
  const bind_state *state = tensor_state(L);
  int count = lua_gettop(L);
  bool records = false;
  for (int index = 1; index <= count && !records; index++) records = holds_gradient(L, state, index, 0);
  lua_pushvalue(L, records ? RECORDING_CALL : FORWARD);
  if (!records) {
    lua_newtable(L);
    lua_geti(L, IDLE_METATABLES, count);
    lua_setmetatable(L, -2);
  }
  lua_rotate(L, 1, records ? 1 : 2);
  lua_callk(L, records ? count : count + 1, LUA_MULTRET, 0, finish_call);
  return lua_gettop(L);
}

/* differentiable(forward, metatables, record): a function that calls `record` if an argument requires
 * gradients, and otherwise `forward` with a new context that has metatables[argument count]. */
static int differentiable(lua_State *L) {
  lua_settop(L, 3);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_pushcclosure(L, call_differentiable, 4);
  return 1;
}

/* history(t): what set_history gave it, and its version. */
static int history(lua_State *L) {
  const tensor *t = bind_tensor_check(L, tensor_state(L), 1, "gradient");
  lua_getiuservalue(L, 1, TENSOR_HISTORY);
  lua_pushinteger(L, (lua_Integer)t->storage->version);
  return 2;
}

/* set_history(t, history, requires_grad) */
static int set_history(lua_State *L) {
  bind_tensor_check(L, tensor_state(L), 1, "gradient")->requires_grad = lua_toboolean(L, 3);
  lua_settop(L, 2);
  lua_setiuservalue(L, 1, TENSOR_HISTORY);
  return 0;
}

/* tracked(value): whether it is a tensor that requires gradients. */
static int tracked(lua_State *L) {
  const tensor *t = bind_tensor_test(L, tensor_state(L), 1);
  lua_pushboolean(L, t && t->requires_grad);
  return 1;
}

/* version(t): how often its storage has been written. */
static int version(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)bind_tensor_check(L, tensor_state(L), 1, "gradient")->storage->version);
  return 1;
}

const luaL_Reg tensor_graph_functions[] = {{"differentiable", differentiable},
                                           {"history", history},
                                           {"set_history", set_history},
                                           {"tracked", tracked},
                                           {"version", version},
                                           {NULL, NULL}};
