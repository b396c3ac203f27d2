/* The constructors. Values are made on the CPU and then moved, so a seed gives the same ones on any device.
 */
#include "bind/tensor/arguments.h"
#include "bind/tensor/copy.h"
#include "bind/tensor/device.h"
#include "bind/tensor/element.h"
#include "bind/tensor/methods.h"
#include "bind/tensor/recorder.h"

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
  if (recorder_is_on(L, state) && !like && lua_isnoneornil(L, 3))
    recorder_tell(L, state, "use_device_setting", "");
  if (lua_gettop(L) == 1) return r;
  if (!lua_isnoneornil(L, 2) && (lua_type(L, 2) != LUA_TSTRING || tensor_names_device(L, state, 2)))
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

/* `made` is on top of the stack. */
static int fill_with(lua_State *L, request r, const tensor *made, int64_t value) {
  dtype_element element;
  dtype_convert(&element, r.dtype, &value, DTYPE_INT64, 1);
  device_fill(L, r.state, (device_operand){made, lua_gettop(L)}, &element, r.caller);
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
  return fill_with(L, r, push_shaped(L, r, r.device), value);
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
  request r = push_like(L, "kiln.zeros_like");
  return fill_with(L, r, lua_touserdata(L, -1), 0);
}

static int new_random(lua_State *L, const char *caller, bool normal) {
  request r = read_request(L, caller, "{ extents }", NULL);
  if (dtype_kind_of(r.dtype) < KIND_FLOAT)
    bind_raise(L, "%s: expected a float or complex dtype, got %s", caller, dtype_table[r.dtype].name);
  tensor *t = push_shaped(L, r, KILN_DEVICE_CPU);
  tensor_fill_random(cpu_threads(r.state), t, &r.state->tensors->random, normal);
  if (recorder_is_on(L, r.state))
    recorder_tell(L, r.state, "draw", "ssvi", "random", caller, lua_gettop(L), (int64_t)normal);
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
  if (recorder_is_on(L, r.state)) recorder_tell(L, r.state, "constant", "sv", r.caller, lua_gettop(L));
  return move_to_device(L, r, t);
}

/* full(shape, dtype, device, value) */
static int new_full(lua_State *L) {
  const char *caller = "kiln.full";
  dtype_element element;
  lua_settop(L, 4);
  tensor_check_element(L, 4, tensor_opt_dtype(L, 2, DTYPE_FLOAT32, caller), &element, caller);
  lua_settop(L, 3);
  request r = read_request(L, caller, "{ extents }, value", NULL);
  const tensor *t = push_shaped(L, r, r.device);
  device_fill(L, r.state, (device_operand){t, lua_gettop(L)}, &element, caller);
  return 1;
}

/* randint(shape, dtype, device, low, high) */
static int new_randint(lua_State *L) {
  const char *caller = "kiln.randint";
  lua_Integer low = tensor_check_integer(L, 4, caller, "low"),
              high = tensor_check_integer(L, 5, caller, "high");
  if (low >= high) bind_raise(L, "%s: low must be less than high, got %I and %I", caller, low, high);
  lua_settop(L, 3);
  request r = read_request(L, caller, "low, high, { extents }", NULL);
  dtype_element element;
  lua_pushinteger(L, low);
  lua_pushinteger(L, high - 1);
  for (int index = 2; index <= 3; index++) tensor_check_element(L, index, r.dtype, &element, caller);
  tensor *t = push_shaped(L, r, KILN_DEVICE_CPU);
  tensor_fill_integers(t, &r.state->tensors->random, low, high);
  if (recorder_is_on(L, r.state))
    recorder_tell(L, r.state, "draw", "ssvii", "integers", caller, lua_gettop(L), (int64_t)low,
                  (int64_t)high);
  return move_to_device(L, r, t);
}

static int seed(lua_State *L) {
  uint64_t value = (uint64_t)tensor_check_integer(L, 1, "kiln.seed", "the seed");
  tensor_state(L)->tensors->random = tensor_random_seed(value);
  if (recorder_is_on(L, tensor_state(L)))
    recorder_tell(L, tensor_state(L), "draw", "ssvi", "seed", "kiln.seed", 0, (int64_t)value);
  return 0;
}

/* set_device(device) -> the previous default. A number changes which device a kind's name means: the
 * default's kind, or while that is the CPU, the first that was registered. */
static int set_device(lua_State *L) {
  const char *caller = "kiln.set_device";
  bind_state *state = tensor_state(L);
  kiln_device previous = state->tensors->default_device;
  bool is_number = lua_type(L, 1) == LUA_TNUMBER, was_cpu = previous.device_type == KILN_CPU;
  if (lua_isnoneornil(L, 1)) bind_raise(L, "%s: expected a device or its number, got nil", caller);
  if (is_number) {
    const device_kind *kind = was_cpu ? state->device_kinds : device_find(state, previous.device_type);
    lua_pushfstring(L, "%s:%I", kind->operations->name,
                    (lua_Integer)tensor_check_integer(L, 1, caller, "the number"));
    lua_replace(L, 1);
  }
  kiln_device device = tensor_opt_device(L, state, 1, previous, caller);
  if (device.device_type != KILN_CPU) {
    bind_tensor_release(
        bind_tensor_new(L, state, DTYPE_UINT8, device, 0, NULL)); /* raises if it is unusable */
    device_find(state, device.device_type)->current = device.device_id;
  }
  if (!is_number || !was_cpu) state->tensors->default_device = device;
  device_push_name(L, state, previous);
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
                                            {"full", new_full},
                                            {"randint", new_randint},
                                            {NULL, NULL}};
