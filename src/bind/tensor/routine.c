/* What kiln.tensor.maths builds its methods from. That module is the only caller, and has checked the
 * shapes and dtypes. */
#include "bind/tensor/arguments.h"
#include "bind/tensor/device.h"
#include "bind/tensor/graph.h"
#include "bind/tensor/methods.h"

/* run(a, b, axis, routine, shape, dtype, caller): the result of a routine of tensor/compute.h, outside any
 * gradient graph. With nothing in `a`, it is zeros. */
static int run(lua_State *L) {
  bind_state *state = tensor_state(L);
  const char *caller = luaL_checkstring(L, 7);
  tensor_work work = {.routine = (tensor_routine)luaL_checkoption(L, 4, NULL, tensor_routine_names),
                      .a = bind_tensor_check(L, state, 1, caller),
                      .b = bind_tensor_test(L, state, 2),
                      .axis = (int)lua_tointeger(L, 3)};
  int64_t shape[TENSOR_MAX_DIMS];
  int ndim = tensor_check_shape(L, 5, shape, caller);
  kiln_device device = work.a->view.device;
  const device_operations *operations = device_use(L, state, device);
  if (!operations->run) bind_raise(L, "%s: not defined on %s", caller, device_push_name(L, state, device));
  work.out = bind_tensor_new(L, state, tensor_opt_dtype(L, 6, work.a->dtype, caller), device, ndim, shape);
  lua_replace(L, 4);
  tensor_require_live(L, work.a, caller);
  if (work.b) tensor_require_live(L, work.b, caller);
  if (work.a->numel == 0 || work.routine == ROUTINE_SCATTER_ADD)
    device_fill(L, state, (device_operand){work.out, 4}, &(dtype_element){.pair = {0, 0}}, caller);
  if (work.a->numel && work.out->numel) operations->run(L, state, &work, caller);
  lua_settop(L, 4);
  return 1;
}

/* record(rule, result, ...): gives a new result its place in the gradient graph, and returns it. */
static int record(lua_State *L) {
  int last = lua_gettop(L);
  bool is_tracked = false;
  lua_pushvalue(L, 2);
  for (int index = 3; index <= last; index++) {
    const tensor *t = bind_tensor_test(L, tensor_state(L), index);
    is_tracked |= t && t->requires_grad;
  }
  if (is_tracked) tensor_record(L, luaL_checkstring(L, 1), 3, last - 2);
  for (int index = 3; index <= last; index++) {
    const tensor *t = bind_tensor_test(L, tensor_state(L), index);
    if (t) tensor_inherit_loss(L, t);
  }
  return 1;
}

/* restride(t, detail, rule, shape, strides): a view from the same first element, which the rule is told of
 * with `detail`. */
static int restride(lua_State *L) {
  const char *rule = luaL_checkstring(L, 3);
  const tensor *t = bind_tensor_check(L, tensor_state(L), 1, rule);
  error_info error;
  int64_t shape[TENSOR_MAX_DIMS], strides[TENSOR_MAX_DIMS];
  int ndim = tensor_check_shape(L, 4, shape, rule);
  tensor_check_shape(L, 5, strides, rule);
  tensor *view = bind_tensor_alias(L, tensor_state(L), 1, rule);
  if (!tensor_describe(view, t->dtype, t->view.device, ndim, shape, strides, &error))
    bind_raise(L, "%s: %s", rule, error.message);
  if (t->requires_grad) tensor_record(L, rule, 1, 2);
  return 1;
}

/* promote(a, b): the name of the dtype that holds the values of two others. */
static int promote(lua_State *L) {
  dtype_id a = tensor_opt_dtype(L, 1, DTYPE_BOOL, "promote"), b = tensor_opt_dtype(L, 2, a, "promote");
  lua_pushstring(L, dtype_table[dtype_promote(a, b)].name);
  return 1;
}

const luaL_Reg tensor_routine_functions[] = {
    {"run", run}, {"record", record}, {"restride", restride}, {"promote", promote}, {NULL, NULL}};
