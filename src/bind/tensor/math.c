/* Elementwise operations and reductions. The result's shape and dtype are settled here for every device. */
#include <string.h>

#include "bind/tensor/arguments.h"
#include "bind/tensor/copy.h"
#include "bind/tensor/device.h"
#include "bind/tensor/element.h"
#include "bind/tensor/graph.h"
#include "bind/tensor/methods.h"
#include "bind/tensor/recorder.h"

/* What messages call an operation, where that is not its name. */
static const char *const callers[TENSOR_OPERATION_COUNT] = {
    [TENSOR_ADD] = "tensor +",     [TENSOR_SUBTRACT] = "tensor -", [TENSOR_MULTIPLY] = "tensor *",
    [TENSOR_DIVIDE] = "tensor /",  [TENSOR_NEGATE] = "tensor -",   [TENSOR_POW] = "tensor ^",
    [TENSOR_WHERE] = "kiln.where", [TENSOR_MIN] = "kiln.minimum",  [TENSOR_MAX] = "kiln.maximum"};

/* A Lua value takes the tensors' dtype, unless it is of a higher kind. With no tensor, `dtype` is none. */
static dtype_id promote_with_value(lua_State *L, dtype_id dtype, int index, const char *caller) {
  dtype_kind kind = dtype == DTYPE_NONE ? KIND_BOOL : dtype_kind_of(dtype);
  if (lua_isinteger(L, index)) return kind >= KIND_INTEGER ? dtype : DTYPE_INT64;
  if (lua_type(L, index) == LUA_TNUMBER) return kind >= KIND_FLOAT ? dtype : DTYPE_FLOAT64;
  if (lua_istable(L, index) && kind == KIND_COMPLEX) return dtype;
  if (lua_isboolean(L, index) && kind == KIND_BOOL) return DTYPE_BOOL;
  bind_raise(L, "%s: expected a tensor or a number, got %s", caller, tensor_push_description(L, index));
}

/* The dtype that holds the operands from `first` on. */
static dtype_id common_dtype(lua_State *L, const device_arithmetic *work, int first, const char *caller) {
  int count = tensor_operation_table[work->operation].operands;
  dtype_id dtype = DTYPE_NONE;
  for (int i = first; i < count; i++) {
    const tensor *t = work->operands[i];
    if (t) dtype = dtype == DTYPE_NONE ? t->dtype : dtype_promote(dtype, t->dtype);
  }
  bool only_numbers = dtype == DTYPE_NONE;
  for (int i = first; i < count; i++) {
    if (!work->operands[i]) dtype = promote_with_value(L, dtype, i + 1, caller);
  }
  return only_numbers && dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT32 : dtype;
}

/* The dtype that the operands are read as. */
static dtype_id operand_dtype(lua_State *L, device_arithmetic *work, const char *caller) {
  const tensor_operation_info *info = &tensor_operation_table[work->operation];
  bool has_condition = work->operation == TENSOR_WHERE;
  if (has_condition && (!work->operands[0] || work->operands[0]->dtype != DTYPE_BOOL))
    bind_raise(L, "%s: the condition must be a bool tensor, such as t:ne(0)", caller);
  dtype_id dtype = common_dtype(L, work, has_condition, caller);
  if (dtype_kind_of(dtype) < KIND_FLOAT && info->result == RESULT_FLOAT)
    dtype = work->operation == TENSOR_DIVIDE ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
  if (info->result == RESULT_TRUTH && lua_isinteger(L, 2) && tensor_store_element(L, 2, dtype, work->numbers))
    dtype = DTYPE_INT64; /* any integer can be compared with, even one that the tensor could not hold */
  if (!tensor_supports(work->operation, dtype))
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

/* Finds the tensors among the operands. Returns one that has their device and their broadcast shape: one of
 * them, or `joint`. */
static const tensor *find_operands(lua_State *L, bind_state *state, device_arithmetic *work, tensor *joint,
                                   const char *caller) {
  const tensor *like = NULL;
  for (int i = 0; i < tensor_operation_table[work->operation].operands; i++) {
    const tensor *t = work->operands[i] = bind_tensor_test(L, state, i + 1);
    if (t && like) {
      if (!device_equal(like->view.device, t->view.device))
        bind_raise(L, "%s: the tensors are on different devices, %s and %s", caller,
                   device_push_name(L, state, like->view.device), device_push_name(L, state, t->view.device));
      if (tensor_broadcasts_to(t, like->view.ndim, like->shape)) continue;
      int64_t shape[TENSOR_MAX_DIMS] = {0};
      joint->view.ndim = check_broadcast(L, like, t, shape, caller);
      joint->view.device = t->view.device;
      memcpy(joint->shape, shape, sizeof shape);
      like = joint;
    } else if (t) {
      like = t;
    }
  }
  if (!like) bind_raise(L, "%s: expected a tensor, got %s", caller, tensor_push_description(L, 1));
  return like;
}

/* As in PyTorch, the commonest powers are plain products and roots. */
static void simplify_power(lua_State *L, device_arithmetic *work, const char *caller) {
  if (work->operands[1] || dtype_kind_of(work->dtype) == KIND_COMPLEX) return;
  lua_Number exponent = lua_tonumber(L, 2);
  if (exponent < 0 && dtype_kind_of(work->dtype) == KIND_INTEGER)
    bind_raise(L, "%s: integers have no negative powers; write the exponent as a float", caller);
  if (exponent == 2) work->operation = TENSOR_SQUARE;
  if (exponent == 3) work->operation = TENSOR_CUBE;
  if (exponent == 0.5) work->operation = TENSOR_SQRT;
  if (exponent == -0.5) work->operation = TENSOR_RSQRT;
}

static int apply(lua_State *L, tensor_operation operation) {
  bind_state *state = tensor_state(L);
  const tensor_operation_info *info = &tensor_operation_table[operation];
  const char *caller = callers[operation] ? callers[operation] : info->name;
  lua_settop(L, TENSOR_MAX_OPERANDS);
  tensor joint;
  device_arithmetic work = {.operation = operation};
  const tensor *like = find_operands(L, state, &work, &joint, caller);
  work.dtype = operand_dtype(L, &work, caller);
  for (int i = 0; i < info->operands; i++) {
    if (!work.operands[i]) tensor_check_element(L, i + 1, work.dtype, &work.numbers[i], caller);
  }
  if (operation == TENSOR_POW) simplify_power(L, &work, caller);
  dtype_id result = info->result == RESULT_TRUTH ? DTYPE_BOOL : work.dtype;
  work.out = bind_tensor_new(L, state, result, like->view.device, like->view.ndim, like->shape);
  bool is_tracked = false;
  for (int i = 0; i < info->operands; i++) {
    if (!work.operands[i]) continue;
    tensor_require_live(L, work.operands[i], caller);
    is_tracked |= work.operands[i]->requires_grad;
  }
  if (work.out->numel) device_use(L, state, like->view.device)->apply(L, state, &work);
  if (is_tracked && result != DTYPE_BOOL && operation != TENSOR_CONJUGATE)
    tensor_record(L, info->name, 1, info->operands);
  for (int i = 0; i < info->operands; i++) {
    if (work.operands[i]) tensor_inherit_loss(L, work.operands[i]);
  }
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

static int tensor_negate(lua_State *L) {
  return apply(L, TENSOR_NEGATE);
}

static int tensor_power(lua_State *L) {
  return apply(L, TENSOR_POW);
}

static int apply_named(lua_State *L) {
  tensor_operation operation = (tensor_operation)lua_tointeger(L, lua_upvalueindex(2));
  tensor_check_count(L, tensor_operation_table[operation].operands, tensor_operation_table[operation].name);
  return apply(L, operation);
}

/* elementwise(): a function for each operation, by its name. */
static int elementwise(lua_State *L) {
  lua_createtable(L, 0, TENSOR_OPERATION_COUNT);
  for (int operation = 0; operation < TENSOR_OPERATION_COUNT; operation++) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushinteger(L, operation);
    lua_pushcclosure(L, apply_named, 2);
    lua_setfield(L, -2, tensor_operation_table[operation].name);
  }
  return 1;
}

static int conjugate(lua_State *L) {
  lua_settop(L, 1);
  if (dtype_kind_of(bind_tensor_check(L, tensor_state(L), 1, "conjugate")->dtype) != KIND_COMPLEX) return 1;
  return apply(L, TENSOR_CONJUGATE);
}

/* Reads the arguments (axis, options) or (options). Leaves the axis or nil at index 2, on top of the stack.
 */
static bool check_keepdim(lua_State *L, const char *caller) {
  bool keepdim = false;
  if (lua_gettop(L) > 2 || lua_istable(L, 2)) {
    lua_settop(L, 3);
    bind_push_field(L, "kiln.tensor.arguments", "reduction");
    lua_pushstring(L, caller);
    lua_rotate(L, 2, 2);
    lua_call(L, 3, 2);
    keepdim = lua_toboolean(L, 3);
  }
  lua_settop(L, 2);
  return keepdim;
}

/* Splits the shape around the axis at index 2, or takes it whole, and gives the shape that is left. */
static tensor_axes split_axes(lua_State *L, const tensor *t, int *ndim, int64_t *shape, const char *caller) {
  bool keepdim = check_keepdim(L, caller), is_whole = lua_isnil(L, 2);
  if (t->view.ndim == 0 && lua_isinteger(L, 2) && lua_tointeger(L, 2) <= 0 && lua_tointeger(L, 2) >= -1) {
    is_whole = true; /* as in PyTorch, one element counts as an axis */
    lua_pushnil(L);
    lua_replace(L, 2);
  }
  int reduced = is_whole ? 0 : tensor_check_axis(L, t, 2, caller);
  tensor_axes axes = {1, 1, 1};
  *ndim = 0;
  for (int axis = 0; axis < t->view.ndim; axis++) {
    if (is_whole || axis == reduced) {
      axes.length *= t->shape[axis];
      if (keepdim) shape[(*ndim)++] = 1;
    } else {
      *(axis < reduced ? &axes.outer : &axes.inner) *= t->shape[axis];
      shape[(*ndim)++] = t->shape[axis];
    }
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
  const tensor *t = tensor_check_self(L, 2, caller);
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
  const tensor *t = tensor_check_self(L, 2, "mean");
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
  recorder_refuse(L, tensor_state(L), caller, RECORDER_READS_VALUES);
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

const luaL_Reg tensor_math_metamethods[] = {{"__add", tensor_add},
                                            {"__sub", tensor_subtract},
                                            {"__mul", tensor_multiply},
                                            {"__div", tensor_divide},
                                            {"__unm", tensor_negate},
                                            {"__pow", tensor_power},
                                            {NULL, NULL}};

const luaL_Reg tensor_math_functions[] = {
    {"elementwise", elementwise}, {"conjugate", conjugate}, {"allclose", allclose}, {NULL, NULL}};
