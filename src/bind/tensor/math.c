/* Arithmetic and reductions. The result's shape and dtype are settled here for every device. */
#include "bind/tensor/arguments.h"
#include "bind/tensor/copy.h"
#include "bind/tensor/device.h"
#include "bind/tensor/element.h"
#include "bind/tensor/graph.h"
#include "bind/tensor/methods.h"

static const struct {
  const char *caller, *rule;
} operations[TENSOR_OPERATION_COUNT] = {
    [TENSOR_ADD] = {"tensor +", "add"},
    [TENSOR_SUBTRACT] = {"tensor -", "subtract"},
    [TENSOR_MULTIPLY] = {"tensor *", "multiply"},
    [TENSOR_DIVIDE] = {"tensor /", "divide"},
    [TENSOR_MIN] = {"min", "min"},
    [TENSOR_MAX] = {"max", "max"},
    [TENSOR_SAME] = {"same", NULL},
    [TENSOR_NEGATE] = {"tensor -", "negate"},
    [TENSOR_CONJUGATE] = {"conjugate", NULL},
    [TENSOR_MASK] = {"mask", NULL},
};

/* A Lua value takes the tensor's dtype, unless it is of a higher kind. */
static dtype_id promote_with_value(lua_State *L, dtype_id dtype, int index, const char *caller) {
  dtype_kind kind = dtype_kind_of(dtype);
  if (lua_isinteger(L, index)) return kind >= KIND_INTEGER ? dtype : DTYPE_INT64;
  if (lua_type(L, index) == LUA_TNUMBER) return kind >= KIND_FLOAT ? dtype : DTYPE_FLOAT64;
  if (lua_istable(L, index) && kind == KIND_COMPLEX) return dtype;
  bind_raise(L, "%s: expected a tensor or a number, got %s", caller, tensor_push_description(L, index));
}

static dtype_id result_dtype(lua_State *L, tensor_operation operation, const tensor *a, const tensor *b) {
  const char *caller = operations[operation].caller;
  dtype_id dtype = a && b ? dtype_promote(a->dtype, b->dtype)
                          : promote_with_value(L, (a ? a : b)->dtype, a ? 2 : 1, caller);
  if (operation == TENSOR_DIVIDE && dtype_kind_of(dtype) < KIND_FLOAT) dtype = DTYPE_FLOAT64;
  if (!tensor_supports(operation, dtype))
    bind_raise(L, "%s: not defined for %s", caller, dtype_table[dtype].name);
  return dtype;
}

static int check_broadcast(lua_State *L, const tensor *a, const tensor *b, int64_t *shape,
                           const char *caller) {
  int ndim = tensor_broadcast_shape(a, b, shape);
  if (ndim < 0)
    bind_raise(L, "%s: shapes %s and %s do not broadcast", caller,
               tensor_push_shape_text(L, a->view.ndim, a->shape),
               tensor_push_shape_text(L, b->view.ndim, b->shape));
  return ndim;
}

static int apply(lua_State *L, tensor_operation operation) {
  bind_state *state = tensor_state(L);
  const char *caller = operations[operation].caller;
  lua_settop(L, 2);
  const tensor *a = bind_tensor_test(L, state, 1), *b = bind_tensor_test(L, state, 2);
  if (!a && !b) bind_raise(L, "%s: expected a tensor, got %s", caller, tensor_push_description(L, 1));
  const tensor *first = a ? a : b, *last = b ? b : a;
  if (!device_equal(first->view.device, last->view.device))
    bind_raise(L, "%s: the tensors are on different devices, %s and %s", caller,
               device_push_name(L, state, first->view.device), device_push_name(L, state, last->view.device));
  int64_t shape[TENSOR_MAX_DIMS];
  int ndim = check_broadcast(L, first, last, shape, caller);
  dtype_id dtype = result_dtype(L, operation, a, b);
  device_arithmetic work = {.operation = operation, .a = a, .b = b, .number.pair = {0, 0}};
  if (!a || !b) tensor_check_element(L, a ? 2 : 1, dtype, &work.number, caller);
  work.out = bind_tensor_new(L, state, dtype, first->view.device, ndim, shape);
  tensor_require_live(L, first, caller);
  tensor_require_live(L, last, caller);
  if (work.out->numel) device_use(L, state, first->view.device)->apply(L, state, &work);
  if ((first->requires_grad || last->requires_grad) && operations[operation].rule)
    tensor_record(L, operations[operation].rule, 1, 2);
  tensor_inherit_loss(L, first);
  tensor_inherit_loss(L, last);
  return 1;
}

static int tensor_add(lua_State *L) {
  return apply(L, TENSOR_ADD);
}

static int tensor_subtract(lua_State *L) {
  return apply(L, TENSOR_SUBTRACT);
}

static int tensor_multiply(lua_State *L) {
  return apply(L, TENSOR_MULTIPLY);
}

static int tensor_divide(lua_State *L) {
  return apply(L, TENSOR_DIVIDE);
}

/* Lua passes the operand of a unary minus twice. */
static int tensor_negate(lua_State *L) {
  return apply(L, TENSOR_NEGATE);
}

static int same(lua_State *L) {
  return apply(L, TENSOR_SAME);
}

static int mask(lua_State *L) {
  return apply(L, TENSOR_MASK);
}

static int conjugate(lua_State *L) {
  lua_settop(L, 1);
  if (dtype_kind_of(bind_tensor_check(L, tensor_state(L), 1, "conjugate")->dtype) != KIND_COMPLEX) return 1;
  lua_pushvalue(L, 1);
  return apply(L, TENSOR_CONJUGATE);
}

/* Splits the shape around the axis at index 2, or takes it whole, and gives the shape that is left. */
static tensor_axes split_axes(lua_State *L, const tensor *t, int *ndim, int64_t *shape, const char *caller) {
  tensor_axes axes = {1, t->numel, 1};
  *ndim = 0;
  if (lua_isnil(L, 2)) return axes;
  int reduced = tensor_check_axis(L, t, 2, caller);
  axes.length = t->shape[reduced];
  for (int axis = 0; axis < t->view.ndim; axis++) {
    if (axis == reduced) continue;
    *(axis < reduced ? &axes.outer : &axes.inner) *= t->shape[axis];
    shape[(*ndim)++] = t->shape[axis];
  }
  return axes;
}

/* Reduces the tensor at index 1, which is not empty, into the one at index 3. */
static void run_reduction(lua_State *L, bind_state *state, tensor_operation operation, const tensor *out,
                          tensor_axes axes, const char *caller) {
  tensor *in = bind_tensor_check(L, state, 1, caller), *copy = NULL;
  if (in->contiguous)
    lua_pushvalue(L, 1);
  else
    in = copy = bind_tensor_convert(L, state, 1, in->dtype, in->view.device, caller);
  device_use(L, state, in->view.device)
      ->reduce(L, state, operation, (device_operand){out, 3}, (device_operand){in, 4}, axes, caller);
  if (copy) bind_tensor_release(copy);
  lua_pop(L, 1);
}

/* Pushes the reduction of `t` at index 3, and returns how many elements went into each of its own. */
static int64_t push_reduction(lua_State *L, const tensor *t, tensor_operation operation, dtype_id dtype,
                              const char *caller) {
  bind_state *state = tensor_state(L);
  lua_settop(L, 2);
  int ndim;
  int64_t shape[TENSOR_MAX_DIMS];
  tensor_axes axes = split_axes(L, t, &ndim, shape, caller);
  if (!tensor_supports(operation, dtype))
    bind_raise(L, "%s: not defined for %s", caller, dtype_table[dtype].name);
  if (operation != TENSOR_ADD && axes.length == 0)
    bind_raise(L, "%s: no elements to choose from in shape %s", caller,
               tensor_push_shape_text(L, t->view.ndim, t->shape));
  const tensor *out = bind_tensor_new(L, state, dtype, t->view.device, ndim, shape);
  if (t->numel)
    run_reduction(L, state, operation, out, axes, caller);
  else
    device_fill(L, state, (device_operand){out, 3}, &(dtype_element){.pair = {0, 0}}, caller);
  return axes.length;
}

static int reduce(lua_State *L, tensor_operation operation, const char *caller) {
  const tensor *t = tensor_check_self(L, 1, caller);
  dtype_id dtype = t->dtype;
  if (operation == TENSOR_ADD && dtype_kind_of(dtype) <= KIND_INTEGER)
    dtype = dtype_is_unsigned(dtype) ? DTYPE_UINT64 : DTYPE_INT64;
  push_reduction(L, t, operation, dtype, caller);
  if (t->requires_grad) tensor_record(L, caller, 1, 2);
  tensor_inherit_loss(L, t);
  return 1;
}

/* The sum stays in double precision until it has been divided, so a mean that fits never overflows on the way
 * in a narrower dtype. */
static int tensor_mean(lua_State *L) {
  const tensor *t = tensor_check_self(L, 1, "mean");
  dtype_id wide = dtype_promote(t->dtype, DTYPE_FLOAT64);
  lua_pushinteger(L, push_reduction(L, t, TENSOR_ADD, wide, "mean"));
  lua_arith(L, LUA_OPDIV);
  if (dtype_kind_of(t->dtype) >= KIND_FLOAT && t->dtype != wide)
    bind_tensor_convert(L, tensor_state(L), -1, t->dtype, t->view.device, "mean");
  if (t->requires_grad) tensor_record(L, "mean", 1, 2);
  tensor_inherit_loss(L, t);
  return 1;
}

static int tensor_sum(lua_State *L) {
  return reduce(L, TENSOR_ADD, "sum");
}

static int tensor_min(lua_State *L) {
  return reduce(L, TENSOR_MIN, "min");
}

static int tensor_max(lua_State *L) {
  return reduce(L, TENSOR_MAX, "max");
}

/* allclose(a, b, rtol, atol, equal_nan), for tensors on the CPU. */
static int allclose(lua_State *L) {
  const char *caller = "kiln.allclose";
  tensor a = *bind_tensor_check(L, tensor_state(L), 1, caller),
         b = *bind_tensor_check(L, tensor_state(L), 2, caller);
  tensor_tolerance tolerance = {luaL_checknumber(L, 3), luaL_checknumber(L, 4), lua_toboolean(L, 5)};
  tensor both;
  error_info error;
  int64_t shape[TENSOR_MAX_DIMS];
  int ndim = check_broadcast(L, &a, &b, shape, caller);
  if (!tensor_describe(&both, DTYPE_BOOL, KILN_DEVICE_CPU, ndim, shape, NULL, &error))
    bind_raise(L, "%s: %s", caller, error.message);
  if ((a.numel == 0) != (b.numel == 0)) { /* broadcasting would leave nothing to compare */
    lua_pushboolean(L, false);
    return 1;
  }
  tensor_expand(&a, ndim, shape);
  tensor_expand(&b, ndim, shape);
  lua_pushboolean(L, tensor_allclose(&a, &b, tolerance));
  return 1;
}

const luaL_Reg tensor_math_methods[] = {
    {"sum", tensor_sum}, {"mean", tensor_mean}, {"min", tensor_min}, {"max", tensor_max}, {NULL, NULL}};

const luaL_Reg tensor_math_metamethods[] = {{"__add", tensor_add},      {"__sub", tensor_subtract},
                                            {"__mul", tensor_multiply}, {"__div", tensor_divide},
                                            {"__unm", tensor_negate},   {NULL, NULL}};

const luaL_Reg tensor_math_functions[] = {
    {"same", same}, {"mask", mask}, {"conjugate", conjugate}, {"allclose", allclose}, {NULL, NULL}};
