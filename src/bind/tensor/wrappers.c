/* kiln.checker, kiln.by_device and kiln.differentiable. They are in C because they run on every call of every
 * wrapped op. */
#include "bind/tensor/arguments.h"
#include "bind/tensor/copy.h"
#include "bind/tensor/device.h"
#include "bind/tensor/methods.h"

/* Its user values are the function's name, the first argument checked, and the named extents. */
typedef struct checker {
  bool has_device;
  kiln_device device;
} checker;

enum { CHECKER_NAME = 1, CHECKER_FIRST, CHECKER_EXTENTS, CHECKER_USER_VALUES = CHECKER_EXTENTS };
enum { SELF = 1, ARGUMENT, VALUE, SHAPE, DTYPES };

static _Noreturn void refuse(lua_State *L, const char *problem) {
  lua_getiuservalue(L, SELF, CHECKER_NAME);
  bind_raise(L, "%s: argument '%s': %s", lua_tostring(L, -1), lua_tostring(L, ARGUMENT), problem);
}

/* Pushes the items of a list, or the one value, joined for a message. A bound extent shows its value. */
static const char *push_joined(lua_State *L, int list, const char *last_separator) {
  if (!lua_istable(L, list)) return luaL_tolstring(L, list, NULL);
  lua_Integer count = (lua_Integer)lua_rawlen(L, list);
  bool has_extents = lua_getiuservalue(L, SELF, CHECKER_EXTENTS) == LUA_TTABLE;
  int extents = lua_gettop(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_pushliteral(L, "");
  for (lua_Integer i = 1; i <= count; i++) {
    lua_rawgeti(L, list, i);
    const char *item = luaL_tolstring(L, -1, NULL);
    lua_pushvalue(L, -2);
    bool bound = has_extents && lua_rawget(L, extents) == LUA_TNUMBER;
    const char *separator = i == count ? last_separator : ", ";
    lua_pushfstring(L, bound ? "%s%s%s=%I" : "%s%s%s", lua_tostring(L, extents + 1), i == 1 ? "" : separator,
                    item, lua_tointeger(L, -1));
    lua_replace(L, extents + 1);
    lua_settop(L, extents + 1);
  }
  return lua_tostring(L, -1);
}

static void check_dtype(lua_State *L, const bind_tensors *tensors, const tensor *t) {
  const void *name = tensors->dtype_names[t->dtype];
  int type = lua_type(L, DTYPES);
  if (type == LUA_TNIL || (type == LUA_TSTRING && lua_topointer(L, DTYPES) == name)) return;
  for (int i = 1; type == LUA_TTABLE && lua_rawgeti(L, DTYPES, i) != LUA_TNIL; i++) {
    if (lua_topointer(L, -1) == name) return;
    if (i % 4 == 0) lua_settop(L, DTYPES);
  }
  refuse(L, lua_pushfstring(L, "expected dtype %s, got %s", push_joined(L, DTYPES, " or "),
                            dtype_table[t->dtype].name));
}

static void push_extents(lua_State *L) {
  if (lua_getiuservalue(L, SELF, CHECKER_EXTENTS) == LUA_TTABLE) return;
  lua_pop(L, 1);
  lua_createtable(L, 0, 4);
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, SELF, CHECKER_EXTENTS);
}

/* Compares an extent with the number or name on top of the stack, which it pops. A new name is bound. */
static bool match_extent(lua_State *L, int extents, int64_t extent) {
  int wanted = lua_gettop(L);
  if (lua_type(L, wanted) == LUA_TSTRING) {
    lua_pushvalue(L, wanted);
    if (lua_rawget(L, extents) == LUA_TNIL) {
      lua_pop(L, 1);
      lua_pushinteger(L, extent);
      lua_rawset(L, extents);
      return true;
    }
  }
  int whole;
  bool matches = lua_tointegerx(L, -1, &whole) == extent && whole;
  lua_settop(L, wanted - 1);
  return matches;
}

static void check_shape(lua_State *L, const tensor *t) {
  if (!lua_istable(L, SHAPE))
    refuse(L, lua_pushfstring(L, "the shape to check must be a list, got %s",
                              tensor_push_description(L, SHAPE)));
  lua_settop(L, DTYPES);
  push_extents(L);
  int extents = lua_gettop(L);
  bool matches = lua_rawlen(L, SHAPE) == (lua_Unsigned)t->view.ndim;
  for (int axis = 0; axis < t->view.ndim && matches; axis++) {
    lua_rawgeti(L, SHAPE, axis + 1);
    matches = match_extent(L, extents, t->shape[axis]);
  }
  if (matches) return;
  const char *wanted = push_joined(L, SHAPE, ", ");
  refuse(L, lua_pushfstring(L, "expected shape [%s], got %s", wanted,
                            tensor_push_shape_text(L, t->view.ndim, t->shape)));
}

static void check_device(lua_State *L, checker *self, const tensor *t) {
  if (!self->has_device) {
    *self = (checker){true, t->view.device};
    lua_pushvalue(L, ARGUMENT);
    lua_setiuservalue(L, SELF, CHECKER_FIRST);
  } else if (!device_equal(self->device, t->view.device)) {
    lua_getiuservalue(L, SELF, CHECKER_FIRST);
    const char *first = lua_tostring(L, -1);
    refuse(L, lua_pushfstring(L, "expected device %s, like '%s', got %s",
                              device_push_name(L, tensor_state(L), self->device), first,
                              device_push_name(L, tensor_state(L), t->view.device)));
  }
}

static int checker_call(lua_State *L) {
  bind_state *state = tensor_state(L);
  lua_settop(L, DTYPES);
  if (lua_type(L, ARGUMENT) != LUA_TSTRING)
    bind_raise(L, "kiln.checker: a check starts with the argument's name");
  const tensor *t = bind_tensor_test(L, state, VALUE);
  if (!t) refuse(L, lua_pushfstring(L, "expected a tensor, got %s", tensor_push_description(L, VALUE)));
  if (!tensor_is_live(t)) refuse(L, tensor_fate(t));
  check_dtype(L, state->tensors, t);
  if (!lua_isnil(L, SHAPE)) check_shape(L, t);
  check_device(L, lua_touserdata(L, SELF), t);
  tensor_push_contiguous(L, state, VALUE, "contiguous");
  return 1;
}

static int checker_index(lua_State *L) {
  push_extents(L);
  lua_pushvalue(L, 2);
  if (lua_rawget(L, -2) != LUA_TNIL) return 1;
  lua_getiuservalue(L, SELF, CHECKER_NAME);
  const char *name = lua_tostring(L, -1);
  bind_raise(L, "%s: no checked shape has an extent named %s", name, tensor_push_description(L, 2));
}

static int new_checker(lua_State *L) {
  if (lua_type(L, 1) != LUA_TSTRING)
    bind_raise(L, "kiln.checker: expected the function's name, got %s", tensor_push_description(L, 1));
  checker *self = lua_newuserdatauv(L, sizeof *self, CHECKER_USER_VALUES);
  self->has_device = false;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, CHECKER_NAME);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_setmetatable(L, -2);
  return 1;
}

/* Returns kiln.checker. */
static int make_checker(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__call", checker_call}, {"__index", checker_index}, {NULL, NULL}};
  lua_newtable(L);
  lua_pushvalue(L, lua_upvalueindex(1));
  luaL_setfuncs(L, metamethods, 1);
  lua_pushliteral(L, "kiln.checker");
  lua_setfield(L, -2, "__metatable");
  lua_pushcclosure(L, new_checker, 1);
  return 1;
}

#define NATIVE lua_upvalueindex(2)
#define FUNCTION_NAME lua_upvalueindex(3)
#define LAUNCH_KERNEL lua_upvalueindex(4)

/* The first tensor among the arguments from `first`, alone or at the head of a list. */
static const tensor *first_tensor(lua_State *L, int first, int count) {
  const bind_state *state = tensor_state(L);
  for (int index = first; index <= count; index++) {
    const tensor *t = bind_tensor_test(L, state, index);
    if (!t && lua_istable(L, index)) {
      lua_rawgeti(L, index, 1);
      t = bind_tensor_test(L, state, -1);
      lua_pop(L, 1);
    }
    if (t) return t;
  }
  bind_raise(L, "%s: no argument%s is a tensor, so there is no device to run on",
             lua_tostring(L, FUNCTION_NAME), first > 1 ? " after the launch" : "");
}

static int run_by_device(lua_State *L) {
  int count = lua_gettop(L);
  if (bind_tensor_test(L, tensor_state(L), 1))
    bind_raise(L, "%s: expected a launch, such as the number of threads, before the arguments; got a tensor",
               lua_tostring(L, FUNCTION_NAME));
  if (tensor_on_cpu(first_tensor(L, 2, count))) {
    lua_pushvalue(L, FUNCTION_NAME);
    lua_gettable(L, NATIVE);
    lua_replace(L, 1);
    lua_call(L, count - 1, LUA_MULTRET);
  } else {
    lua_pushvalue(L, LAUNCH_KERNEL);
    lua_insert(L, 1);
    lua_call(L, count, LUA_MULTRET);
  }
  return lua_gettop(L);
}

/* The first tensor's element count is the launch, and the last argument. */
static int run_elementwise(lua_State *L) {
  int count = lua_gettop(L);
  const tensor *t = first_tensor(L, 1, count);
  lua_Integer numel = t->numel;
  bool on_cpu = tensor_on_cpu(t);
  lua_pushvalue(L, on_cpu ? FUNCTION_NAME : LAUNCH_KERNEL);
  if (on_cpu)
    lua_gettable(L, NATIVE);
  else
    lua_pushinteger(L, numel);
  int before = on_cpu ? 1 : 2;
  lua_rotate(L, 1, before);
  lua_pushinteger(L, numel);
  lua_call(L, count + before, LUA_MULTRET);
  return lua_gettop(L);
}

/* by_device(native, name, launch_kernel, is_elementwise) */
static int by_device(lua_State *L) {
  lua_CFunction run = lua_toboolean(L, 4) ? run_elementwise : run_by_device;
  lua_settop(L, 3);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_pushcclosure(L, run, 4);
  return 1;
}

/* Tensors count as arguments of a differentiable function inside this many tables. */
enum { ARGUMENT_DEPTH = 3 };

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

/* A differentiable function. Most forwards set no field of their context, so one context is lent to call
 * after call, until one of them writes to it, fails or yields; from then on each call gets a new one. */
typedef struct wrapper {
  bind_state *state;
  int input_count; /* how many leading arguments must be tensors */
  int spare_count; /* the number of arguments that the spare context is for, or one of these: */
} wrapper;

enum { SPARE_UNMADE = -1, SPARE_TAKEN = -2 };

#define FORWARD lua_upvalueindex(2)
#define IDLE_METATABLES lua_upvalueindex(3)
#define RECORDING_CALL lua_upvalueindex(4)
#define NAME lua_upvalueindex(5)
#define INPUT_NAMES lua_upvalueindex(6)
#define SPARE_CONTEXT lua_upvalueindex(7)

static void check_input(lua_State *L, bind_state *state, int index) {
  const tensor *t = bind_tensor_test(L, state, index);
  if (!t || !tensor_is_live(t)) {
    const char *problem =
        t ? tensor_fate(t)
          : lua_pushfstring(L, "expected a tensor, got %s", tensor_push_description(L, index));
    lua_rawgeti(L, INPUT_NAMES, index);
    bind_raise(L, "%s: argument '%s': %s", lua_tostring(L, NAME), lua_tostring(L, -1), problem);
  }
  if (t->contiguous) return;
  tensor_push_contiguous(L, state, index, lua_tostring(L, NAME));
  lua_replace(L, index);
}

static int finish_call(lua_State *L, int status, lua_KContext context) {
  (void)status;
  (void)context;
  return lua_gettop(L);
}

/* Calls the function that lies above the `count` arguments, with any `extra` values above it first. */
static int call_with_arguments(lua_State *L, int count, int extra) {
  lua_rotate(L, 1, 1 + extra);
  lua_callk(L, count + extra, LUA_MULTRET, 0, finish_call);
  return lua_gettop(L);
}

static void push_idle_context(lua_State *L, int count) {
  lua_newtable(L);
  lua_geti(L, IDLE_METATABLES, count);
  lua_setmetatable(L, -2);
}

static int call_with_spare(lua_State *L, wrapper *self, int count) {
  self->spare_count = SPARE_TAKEN;
  lua_pushvalue(L, SPARE_CONTEXT);
  int results = call_with_arguments(L, count, 1);
  if (results > LUA_MINSTACK - 2) luaL_checkstack(L, 2, NULL);
  lua_pushnil(L);
  if (!lua_next(L, SPARE_CONTEXT)) {
    self->spare_count = count;
    return results;
  }
  lua_copy(L, FORWARD, SPARE_CONTEXT); /* any value will do that lets the fields go */
  lua_pop(L, 2);
  return results;
}

static int call_differentiable(lua_State *L) {
  wrapper *self = lua_touserdata(L, lua_upvalueindex(1));
  int count = lua_gettop(L);
  for (int index = 1; index <= self->input_count; index++) check_input(L, self->state, index);
  for (int index = 1; index <= count; index++) {
    if (!holds_gradient(L, self->state, index, 0)) continue;
    lua_pushvalue(L, RECORDING_CALL);
    return call_with_arguments(L, count, 0);
  }
  if (self->spare_count == SPARE_UNMADE) {
    push_idle_context(L, count);
    lua_replace(L, SPARE_CONTEXT);
    self->spare_count = count;
  }
  lua_pushvalue(L, FORWARD);
  if (self->spare_count == count) return call_with_spare(L, self, count);
  push_idle_context(L, count);
  return call_with_arguments(L, count, 1);
}

/* differentiable(forward, metatables, record, name, input_names): a function that checks its inputs, and then
 * calls `record` if an argument requires gradients, or else `forward` with an empty context that has
 * metatables[argument count]. */
static int differentiable(lua_State *L) {
  lua_settop(L, 6);
  *(wrapper *)lua_newuserdatauv(L, sizeof(wrapper), 0) =
      (wrapper){tensor_state(L), (int)lua_rawlen(L, 5), SPARE_UNMADE};
  lua_insert(L, 1);
  lua_pushcclosure(L, call_differentiable, 7);
  return 1;
}

const luaL_Reg tensor_wrapper_functions[] = {{"make_checker", make_checker},
                                             {"by_device", by_device},
                                             {"differentiable", differentiable},
                                             {NULL, NULL}};
