/* The constructors. Values are made on the CPU and then moved, so a seed gives the same ones on any device.
 */
#include "bind/core/list.h"
#include "bind/tensor/methods.h"

typedef struct reader {
  lua_State *L;
  const char *caller;
  const tensor *t;
  char *next;
  int64_t path[TENSOR_MAX_DIMS]; /* the Lua indices that lead to the value being read */
} reader;

static const char *push_path(const reader *r, int depth) {
  lua_pushliteral(r->L, "values");
  for (int axis = 0; axis < depth; axis++) {
    lua_pushfstring(r->L, "[%I]", (lua_Integer)r->path[axis]);
    lua_concat(r->L, 2);
  }
  return lua_tostring(r->L, -1);
}

/* Reads the value on top of the stack, and pops it. */
static void read_nested(reader *r, int axis) {
  lua_State *L = r->L;
  const tensor *t = r->t;
  int top = lua_gettop(L);
  if (axis == t->view.ndim) {
    const char *expected = tensor_store_element(L, top, t->dtype, r->next);
    if (expected)
      bind_raise(L, "%s: %s: expected %s for %s, got %s", r->caller, push_path(r, axis), expected,
                 dtype_table[t->dtype].name, tensor_push_description(L, top));
    r->next += dtype_table[t->dtype].size;
  } else if (lua_istable(L, top) && bind_list_flaw(L, top)) {
    bind_raise(L, "%s: expected a list at %s, but %s", r->caller, push_path(r, axis),
               lua_tostring(L, top + 1));
  } else if (!lua_istable(L, top) || (int64_t)lua_rawlen(L, top) != t->shape[axis]) {
    bind_raise(L, "%s: the table is ragged: %s should be a list of %I, got %s", r->caller, push_path(r, axis),
               (lua_Integer)t->shape[axis],
               lua_istable(L, top) ? lua_pushfstring(L, "%I", (lua_Integer)lua_rawlen(L, top))
                                   : tensor_push_description(L, top));
  } else {
    for (r->path[axis] = 1; r->path[axis] <= t->shape[axis]; r->path[axis]++) {
      lua_rawgeti(L, top, r->path[axis]);
      read_nested(r, axis + 1);
    }
  }
  lua_pop(L, 1);
}

/* Follows the first entries. With a complex dtype, an innermost table inside another is { re, im }. */
static int measure_nested(lua_State *L, int index, dtype_id dtype, int64_t *shape, const char *caller) {
  int ndim = 0;
  for (lua_pushvalue(L, index); lua_istable(L, -1) && ndim < TENSOR_MAX_DIMS + 2; lua_remove(L, -2)) {
    shape[ndim++] = (int64_t)lua_rawlen(L, -1);
    lua_rawgeti(L, -1, 1);
  }
  lua_pop(L, 1);
  if (dtype_kind_of(dtype) == KIND_COMPLEX && ndim > 1 && shape[ndim - 1] > 0) ndim--;
  if (ndim > TENSOR_MAX_DIMS)
    bind_raise(L, "%s: a tensor has at most %d dimensions", caller, TENSOR_MAX_DIMS);
  return ndim;
}

tensor *tensor_from_lua(lua_State *L, bind_state *state, int index, dtype_id dtype, const char *caller) {
  int64_t shape[TENSOR_MAX_DIMS + 2];
  luaL_checkstack(L, LUA_MINSTACK + TENSOR_MAX_DIMS, NULL);
  int ndim = measure_nested(L, index, dtype, shape, caller);
  tensor *t = bind_tensor_new(L, state, dtype, KILN_DEVICE_CPU, ndim, shape);
  lua_pushvalue(L, index);
  read_nested(&(reader){L, caller, t, t->view.data, {0}}, 0);
  return t;
}

typedef struct request {
  bind_state *state;
  const char *caller;
  dtype_id dtype;
  kiln_device device;
} request;

/* Every constructor takes a dtype and a device after its first argument, which `first` shows. */
static request read_request(lua_State *L, const char *caller, const char *first, const tensor *like) {
  bind_state *state = tensor_state(L);
  request r = {state, caller, like ? like->dtype : DTYPE_FLOAT32,
               like ? like->view.device : state->tensors->default_device};
  if (lua_gettop(L) == 1) return r;
  if (!lua_isnoneornil(L, 2) && (lua_type(L, 2) != LUA_TSTRING || tensor_names_device(L, 2)))
    bind_raise(L, "%s: expected (%s, dtype, device), but argument 2 is %s", caller, first,
               tensor_push_description(L, 2));
  tensor_check_count(L, 3, caller);
  r.dtype = tensor_opt_dtype(L, 2, r.dtype, caller);
  r.device = tensor_opt_device(L, state, 3, r.device, caller);
  lua_settop(L, 1);
  return r;
}

static int move_to_device(lua_State *L, request r, tensor *made) {
  if (r.device.device_type == KILN_CPU) return 1;
  bind_tensor_convert(L, r.state, -1, r.dtype, r.device, r.caller);
  bind_tensor_release(made);
  return 1;
}

static tensor *push_shaped(lua_State *L, request r, kiln_device device) {
  int64_t shape[TENSOR_MAX_DIMS];
  int ndim = tensor_check_shape(L, 1, shape, r.caller);
  return bind_tensor_new(L, r.state, r.dtype, device, ndim, shape);
}

static int fill_with(lua_State *L, request r, int64_t value) {
  dtype_element element;
  dtype_convert(&element, r.dtype, &value, DTYPE_INT64, 1);
  tensor_fill(L, r.state, lua_gettop(L), &element, r.caller);
  return 1;
}

static int new_tensor(lua_State *L) {
  const tensor *source = bind_tensor_test(L, tensor_state(L), 1);
  request r = read_request(L, "kiln.tensor", "{ values }", source);
  if (!source) return move_to_device(L, r, tensor_from_lua(L, r.state, 1, r.dtype, r.caller));
  bind_tensor_convert(L, r.state, 1, r.dtype, r.device, r.caller);
  return 1;
}

static int new_empty(lua_State *L) {
  request r = read_request(L, "kiln.empty", "{ extents }", NULL);
  push_shaped(L, r, r.device);
  return 1;
}

static int new_constant(lua_State *L, const char *caller, int64_t value) {
  request r = read_request(L, caller, "{ extents }", NULL);
  push_shaped(L, r, r.device);
  return fill_with(L, r, value);
}

static int new_zeros(lua_State *L) {
  return new_constant(L, "kiln.zeros", 0);
}

static int new_ones(lua_State *L) {
  return new_constant(L, "kiln.ones", 1);
}

static request push_like(lua_State *L, const char *caller) {
  const tensor *like = bind_tensor_check(L, tensor_state(L), 1, caller);
  request r = read_request(L, caller, "tensor", like);
  bind_tensor_new(L, r.state, r.dtype, r.device, like->view.ndim, like->shape);
  return r;
}

/* Most ops make their output here, so its usual form goes the shortest way. */
static int new_empty_like(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *like = bind_tensor_check(L, state, 1, "kiln.empty_like");
  if (lua_gettop(L) == 1)
    bind_tensor_new(L, state, like->dtype, like->view.device, like->view.ndim, like->shape);
  else
    push_like(L, "kiln.empty_like");
  return 1;
}

static int new_zeros_like(lua_State *L) {
  return fill_with(L, push_like(L, "kiln.zeros_like"), 0);
}

static int new_random(lua_State *L, const char *caller, bool normal) {
  request r = read_request(L, caller, "{ extents }", NULL);
  if (dtype_kind_of(r.dtype) < KIND_FLOAT)
    bind_raise(L, "%s: expected a float or complex dtype, got %s", caller, dtype_table[r.dtype].name);
  tensor *t = push_shaped(L, r, KILN_DEVICE_CPU);
  tensor_fill_random(tensor_threads_of(r.state), t, &r.state->tensors->random, normal);
  return move_to_device(L, r, t);
}

static int new_rand(lua_State *L) {
  return new_random(L, "kiln.rand", false);
}

static int new_randn(lua_State *L) {
  return new_random(L, "kiln.randn", true);
}

static int new_arange(lua_State *L) {
  request r = read_request(L, "kiln.arange", "count", NULL);
  int64_t count = tensor_check_integer(L, 1, r.caller, "the count");
  if (count < 0) bind_raise(L, "%s: the count must not be negative, got %I", r.caller, (lua_Integer)count);
  dtype_element last;
  lua_pushinteger(L, count ? count - 1 : 0);
  tensor_check_element(L, -1, r.dtype, &last, r.caller);
  tensor *t = bind_tensor_new(L, r.state, r.dtype, KILN_DEVICE_CPU, 1, &count);
  tensor_fill_indices(t);
  return move_to_device(L, r, t);
}

static int seed(lua_State *L) {
  uint64_t value = (uint64_t)tensor_check_integer(L, 1, "kiln.seed", "the seed");
  tensor_state(L)->tensors->random = tensor_random_seed(value);
  return 0;
}

static int set_device(lua_State *L) {
  bind_state *state = tensor_state(L);
  bool is_number = lua_type(L, 1) == LUA_TNUMBER;
  if (lua_isnoneornil(L, 1)) bind_raise(L, "kiln.set_device: expected a device or its number, got nil");
  if (is_number)
    lua_pushfstring(L, "cuda:%I", (lua_Integer)tensor_check_integer(L, 1, "kiln.set_device", "the number"));
  kiln_device *chosen = &state->tensors->default_device, previous = *chosen;
  kiln_device device =
      tensor_opt_device(L, state, is_number ? lua_gettop(L) : 1, previous, "kiln.set_device");
  if (device.device_type == KILN_CUDA) {
    bind_tensor_release(
        bind_tensor_new(L, state, DTYPE_UINT8, device, 0, NULL)); /* raises if it is unusable */
    state->cuda_device = device.device_id;
  }
  if (!is_number || previous.device_type == KILN_CUDA) *chosen = device;
  tensor_push_device(L, previous);
  return 1;
}

const luaL_Reg tensor_create_functions[] = {{"tensor", new_tensor},
                                            {"empty", new_empty},
                                            {"zeros", new_zeros},
                                            {"ones", new_ones},
                                            {"rand", new_rand},
                                            {"empty_like", new_empty_like},
                                            {"zeros_like", new_zeros_like},
                                            {"randn", new_randn},
                                            {"arange", new_arange},
                                            {"set_device", set_device},
                                            {"seed", seed},
                                            {NULL, NULL}};
