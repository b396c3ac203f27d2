/* The methods that look at a tensor's shape, or make another view of its storage. */
#include "bind/tensor/arguments.h"
#include "bind/tensor/copy.h"
#include "bind/tensor/graph.h"
#include "bind/tensor/methods.h"

static int tensor_size(lua_State *L) {
  const tensor *t = tensor_check_self(L, 1, "size");
  if (lua_isnoneornil(L, 2))
    tensor_push_by_axis(L, tensor_state(L), t->view.ndim, t->shape);
  else
    lua_pushinteger(L, t->shape[tensor_check_axis(L, t, 2, "size")]);
  return 1;
}

static int tensor_numel(lua_State *L) {
  lua_pushinteger(L, tensor_check_self(L, 0, "numel")->numel);
  return 1;
}

static int tensor_is_contiguous(lua_State *L) {
  lua_pushboolean(L, tensor_check_self(L, 0, "is_contiguous")->contiguous);
  return 1;
}

static int tensor_detach(lua_State *L) {
  tensor_check_self(L, 0, "detach");
  tensor_mark_detached(bind_tensor_alias(L, tensor_state(L), 1, "detach"));
  return 1;
}

/* A shape is a list, or the remaining arguments. */
static int check_new_shape(lua_State *L, int64_t shape[TENSOR_MAX_DIMS]) {
  int ndim = lua_gettop(L) - 1;
  if (ndim <= 1) return tensor_check_shape(L, 2, shape, "reshape");
  if (ndim > TENSOR_MAX_DIMS)
    bind_raise(L, "reshape: a tensor has at most %d dimensions, not %d", TENSOR_MAX_DIMS, ndim);
  for (int axis = 0; axis < ndim; axis++)
    shape[axis] = tensor_check_integer(L, axis + 2, "reshape", "an extent");
  return ndim;
}

/* Works out an extent given as -1, and says whether the shape then holds `numel` elements. */
static bool complete_shape(int ndim, int64_t *shape, int64_t numel) {
  int64_t known = 1, *open = NULL;
  for (int axis = 0; axis < ndim; axis++) {
    if (shape[axis] == -1 && !open)
      open = &shape[axis];
    else if (shape[axis] < 0 || __builtin_mul_overflow(known, shape[axis], &known))
      return false;
  }
  if (!open) return known == numel;
  if (known == 0 || numel % known) return false;
  *open = numel / known;
  return true;
}

static int tensor_reshape(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *t = bind_tensor_check(L, state, 1, "reshape");
  error_info error;
  int64_t shape[TENSOR_MAX_DIMS];
  int ndim = check_new_shape(L, shape);
  if (!complete_shape(ndim, shape, t->numel))
    bind_raise(L, "reshape: cannot reshape %s (%I elements) to %s",
               tensor_push_shape_text(L, t->view.ndim, t->shape), (lua_Integer)t->numel,
               tensor_push_shape_text(L, ndim, shape));
  tensor_push_contiguous(L, state, 1, "reshape");
  int base = lua_gettop(L);
  tensor *view = bind_tensor_alias(L, state, base, "reshape");
  if (!tensor_describe(view, t->dtype, t->view.device, ndim, shape, NULL, &error))
    bind_raise(L, "reshape: %s", error.message);
  if (t->requires_grad) tensor_record(L, "reshape", base, 1);
  return 1;
}

static int tensor_transpose_method(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *t = tensor_check_self(L, 2, "transpose");
  lua_settop(L, 3);
  tensor *view = bind_tensor_alias(L, state, 1, "transpose");
  if (lua_isnil(L, 2) && lua_isnil(L, 3)) {
    for (int axis = 0; axis < t->view.ndim / 2; axis++) tensor_transpose(view, axis, t->view.ndim - 1 - axis);
  } else {
    int first = tensor_check_axis(L, t, 2, "transpose");
    tensor_transpose(view, first, tensor_check_axis(L, t, 3, "transpose"));
  }
  if (t->requires_grad) tensor_record(L, "transpose", 1, 3);
  return 1;
}

static int64_t opt_bound(lua_State *L, int index, int64_t fallback, const char *what) {
  return lua_isnil(L, index) ? fallback : tensor_check_integer(L, index, "slice", what);
}

static int tensor_slice_method(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *t = tensor_check_self(L, 4, "slice");
  lua_settop(L, 5);
  int axis = tensor_check_axis(L, t, 2, "slice");
  lua_Integer start = opt_bound(L, 3, 0, "the start"), stop = opt_bound(L, 4, t->shape[axis], "the stop");
  lua_Integer step = opt_bound(L, 5, 1, "the step");
  if (step < 1) bind_raise(L, "slice: the step must be at least 1, got %I", step);
  if (start < 0 || start > stop || stop > t->shape[axis])
    bind_raise(L, "slice: %I to %I is out of range for axis %d of shape %s%s", start, stop, axis,
               tensor_push_shape_text(L, t->view.ndim, t->shape),
               start < 0 || stop < 0 ? " (only axes count from the end)" : "");
  tensor_slice(bind_tensor_alias(L, state, 1, "slice"), axis, start, stop, step);
  if (t->requires_grad) tensor_record(L, "slice", 1, 5);
  return 1;
}

const luaL_Reg tensor_view_methods[] = {{"size", tensor_size},
                                        {"numel", tensor_numel},
                                        {"is_contiguous", tensor_is_contiguous},
                                        {"detach", tensor_detach},
                                        {"reshape", tensor_reshape},
                                        {"transpose", tensor_transpose_method},
                                        {"slice", tensor_slice_method},
                                        {NULL, NULL}};
