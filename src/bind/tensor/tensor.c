/* kiln.core.tensor, and the metatable of tensors. One table maps each name to its method, or to the number of
 * its field. */
#include "bind/tensor/arguments.h"
#include "bind/tensor/device.h"
#include "bind/tensor/index.h"
#include "bind/tensor/methods.h"
#include "bind/tensor/recorder.h"

#define NAMES lua_upvalueindex(2)

typedef enum field {
  SHAPE,
  STRIDES,
  NDIM,
  DTYPE,
  DEVICE,
  READ_ONLY,
  WRITES,
  REQUIRES_GRAD,
  GRAD,
  FIELD_COUNT
} field;

static const char *const field_names[FIELD_COUNT] = {
    "shape", "strides", "ndim", "dtype", "device", "read_only", "writes", "requires_grad", "grad"};

/* Calls a function of a private module with the `count` arguments that we were given. */
static int forward_to(lua_State *L, const char *module, const char *name, int count) {
  lua_settop(L, count);
  bind_push_field(L, module, name);
  lua_insert(L, 1);
  lua_call(L, count, 1);
  return 1;
}

static int push_field(lua_State *L, const tensor *t, field which) {
  tensor_require_live(L, t, field_names[which]);
  switch (which) {
  case SHAPE: tensor_push_by_axis(L, tensor_state(L), t->view.ndim, t->shape); break;
  case STRIDES: tensor_push_by_axis(L, tensor_state(L), t->view.ndim, t->strides); break;
  case NDIM: lua_pushinteger(L, t->view.ndim); break;
  case DTYPE: lua_pushstring(L, dtype_table[t->dtype].name); break;
  case DEVICE:
    if (tensor_on_cpu(t))
      lua_pushliteral(L, "cpu");
    else
      device_push_name(L, tensor_state(L), t->view.device);
    break;
  case READ_ONLY: lua_pushboolean(L, t->is_read_only); break;
  case WRITES: lua_pushinteger(L, (lua_Integer)t->storage->version); break;
  case REQUIRES_GRAD: lua_pushboolean(L, t->requires_grad); break;
  default:
    if (recorder_is_on(L, tensor_state(L))) recorder_read_grad(L, 1);
    if (lua_getiuservalue(L, 1, TENSOR_HISTORY) == LUA_TTABLE) lua_getfield(L, -1, "grad");
  }
  return 1;
}

/* The methods that are written in Lua join the others when a name is first missed. Pushes what the name at
 * index 2 then means, and returns its type. */
static int find_late_method(lua_State *L) {
  bind_push_field(L, "kiln.tensor.maths", "methods");
  for (lua_pushnil(L); lua_next(L, -2);) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, NAMES);
  }
  lua_pushvalue(L, 2);
  return lua_rawget(L, NAMES);
}

/* For the unknown name at index 2. */
static const char *push_hint(lua_State *L) {
  bind_push_field(L, "kiln.tensor.spelling", "hint");
  lua_pushvalue(L, 2);
  lua_pushvalue(L, NAMES);
  lua_call(L, 2, 1);
  return lua_tostring(L, -1);
}

/* Scripts cannot reach the metatable, so the first argument of __index is a tensor. */
static int tensor_index(lua_State *L) {
  lua_pushvalue(L, 2);
  int type = lua_rawget(L, NAMES);
  if (type == LUA_TFUNCTION) return 1;
  const tensor *t = lua_touserdata(L, 1);
  if (type == LUA_TNUMBER) return push_field(L, t, (field)lua_tointeger(L, -1));
  if (lua_type(L, 2) != LUA_TSTRING) return tensor_read_row(L, tensor_state(L), t);
  if (find_late_method(L) == LUA_TFUNCTION) return 1;
  bind_raise(L, "a tensor has no field or method '%s'%s", lua_tostring(L, 2), push_hint(L));
}

static int set_read_only(lua_State *L, tensor *t) {
  if (!lua_isboolean(L, 3)) bind_raise(L, "read_only: expected a boolean, got %s", luaL_typename(L, 3));
  if (t->is_read_only && !lua_toboolean(L, 3)) bind_raise(L, "read_only: cannot be turned off; use a clone");
  t->is_read_only = lua_toboolean(L, 3);
  return 0;
}

static int tensor_newindex(lua_State *L) {
  bind_state *state = tensor_state(L);
  tensor *t = bind_tensor_check(L, state, 1, "assignment");
  if (lua_type(L, 2) != LUA_TSTRING) return tensor_write_row(L, state, t);
  lua_pushvalue(L, 2);
  int type = lua_rawget(L, NAMES);
  field which = type == LUA_TNUMBER ? (field)lua_tointeger(L, -1) : FIELD_COUNT;
  if (which == READ_ONLY) return set_read_only(L, t);
  if (which != REQUIRES_GRAD && which != GRAD)
    bind_raise(L, "a tensor's '%s' cannot be set%s", lua_tostring(L, 2),
               type == LUA_TNIL ? push_hint(L) : "");
  lua_remove(L, 2);
  return forward_to(L, "kiln.autograd.graph", which == GRAD ? "set_grad" : "set_requires_grad", 2);
}

static int tensor_length(lua_State *L) {
  const tensor *t = bind_tensor_check(L, tensor_state(L), 1, "length");
  if (t->view.ndim == 0) bind_raise(L, "length: the tensor has no dimensions");
  lua_pushinteger(L, t->shape[0]);
  return 1;
}

static int tensor_tostring(lua_State *L) {
  const tensor *t = bind_tensor_test(L, tensor_state(L), 1);
  if (t && !tensor_is_live(t)) {
    lua_pushstring(L, t->storage && t->storage->memory ? "tensor(revoked)" : "tensor(freed)");
    return 1;
  }
  recorder_refuse(L, tensor_state(L), "tostring", RECORDER_READS_VALUES);
  return forward_to(L, "kiln.tensor.format", "format", 1);
}

static int tensor_backward(lua_State *L) {
  tensor_check_self(L, 1, "backward");
  forward_to(L, "kiln.autograd.backward", "backward", 2);
  return 0;
}

static void add_functions(lua_State *L, bind_state *state, const luaL_Reg *functions) {
  lua_pushlightuserdata(L, state);
  luaL_setfuncs(L, functions, 1);
}

static void push_names(lua_State *L, bind_state *state) {
  static const luaL_Reg methods[] = {{"free", tensor_free}, {"backward", tensor_backward}, {NULL, NULL}};
  lua_createtable(L, 0, 128); /* sparse, so that few names collide */
  add_functions(L, state, methods);
  add_functions(L, state, tensor_index_methods);
  add_functions(L, state, tensor_view_methods);
  add_functions(L, state, tensor_copy_methods);
  add_functions(L, state, tensor_math_methods);
  for (int which = 0; which < FIELD_COUNT; which++) {
    lua_pushinteger(L, which);
    lua_setfield(L, -2, field_names[which]);
  }
}

static int refuse_operator(lua_State *L) {
  bind_raise(L, "%s", lua_tostring(L, lua_upvalueindex(1)));
}

/* Lua's own messages for these suggest that a tensor has no arithmetic at all, or is the wrong argument. */
static void add_refusals(lua_State *L) {
  static const char *const order =
      "tensors have no order; compare numbers, from t:item() or t[i], or use t:lt(u)";
  const char *const refusals[][2] = {{"__mod", "tensors have + - * / ^ but not %"},
                                     {"__idiv", "tensors have + - * / ^ but not //"},
                                     {"__pairs", "pairs: loop over a tensor with t:each()"},
                                     {"__lt", order},
                                     {"__le", order}};
  for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
    lua_pushstring(L, refusals[i][1]);
    lua_pushcclosure(L, refuse_operator, 1);
    lua_setfield(L, -2, refusals[i][0]);
  }
}

static void push_metatable(lua_State *L, bind_state *state) {
  static const luaL_Reg metamethods[] = {{"__index", tensor_index},       {"__newindex", tensor_newindex},
                                         {"__len", tensor_length},        {"__close", tensor_free},
                                         {"__tostring", tensor_tostring}, {NULL, NULL}};
  lua_createtable(L, 0, 32);
  lua_pushlightuserdata(L, state);
  push_names(L, state);
  luaL_setfuncs(L, metamethods, 2);
  add_functions(L, state, tensor_math_metamethods);
  add_refusals(L);
  lua_pushliteral(L, "kiln.tensor");
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "__name");
  lua_setfield(L, -2, "__metatable");
}

static int is_tensor(lua_State *L) {
  lua_pushboolean(L, bind_tensor_test(L, tensor_state(L), 1) != NULL);
  return 1;
}

/* wait(device): returns once it has finished its work */
static int wait_for_device(lua_State *L) {
  bind_state *state = tensor_state(L);
  kiln_device device = tensor_opt_device(L, state, 1, KILN_DEVICE_CPU, "wait");
  const device_operations *operations = device_use(L, state, device);
  if (operations->wait) operations->wait(L, state, device.device_id);
  return 0;
}

/* recorder(): that of the graph that is being recorded, or nil */
static int find_recorder(lua_State *L) {
  if (recorder_is_on(L, tensor_state(L)))
    recorder_push(L);
  else
    lua_pushnil(L);
  return 1;
}

int bind_open_tensor(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"is_tensor", is_tensor}, {"wait", wait_for_device}, {"recorder", find_recorder}, {NULL, NULL}};
  bind_state *state = bind_state_of(L);
  if (!state->tensors) {
    push_metatable(L, state);
    tensor_push_shape_metatable(L);
    tensor_install(L, state);
  }
  lua_newtable(L);
  add_functions(L, state, functions);
  add_functions(L, state, tensor_create_functions);
  add_functions(L, state, tensor_math_functions);
  add_functions(L, state, tensor_routine_functions);
  add_functions(L, state, tensor_graph_functions);
  add_functions(L, state, tensor_wrapper_functions);
  return 1;
}
