#include "bind/tensor/arguments.h"

#include <string.h>

#include "bind/core/list.h"
#include "bind/tensor/device.h"
#include "bind/tensor/recorder.h"

const char *tensor_push_shape_text(lua_State *L, int ndim, const int64_t *shape) {
  char text[TENSOR_SHAPE_TEXT];
  return lua_pushstring(L, tensor_shape_text(text, ndim, shape));
}

void tensor_push_integers(lua_State *L, int count, const int64_t *values) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_pushinteger(L, values[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

/* A nil would drop out of a list such as { shape[1], shape[0] }, and the shape would lose an axis. */
static int refuse_axis(lua_State *L) {
  if (!lua_isinteger(L, 2) || lua_tointeger(L, 2) > 0) return 0;
  lua_Integer key = lua_tointeger(L, 2);
  bind_raise(L,
             "a shape is a Lua list, which counts from 1, so it has no item %I; for axis %I, use t:size(%I)",
             key, key, key);
}

void tensor_push_shape_metatable(lua_State *L) {
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, refuse_axis);
  lua_setfield(L, -2, "__index");
}

void tensor_push_by_axis(lua_State *L, const bind_state *state, int ndim, const int64_t *values) {
  tensor_push_integers(L, ndim, values);
  lua_rawgeti(L, LUA_REGISTRYINDEX, state->tensors->shape_metatable);
  lua_setmetatable(L, -2);
}

void tensor_check_count(lua_State *L, int most, const char *caller) {
  for (int index = most + 1; index <= lua_gettop(L); index++) {
    if (!lua_isnil(L, index)) bind_raise(L, "%s: too many arguments", caller);
  }
}

tensor *tensor_check_self(lua_State *L, int most, const char *caller) {
  tensor *t = bind_tensor_check(L, tensor_state(L), 1, caller);
  tensor_check_count(L, 1 + most, caller);
  return t;
}

int64_t tensor_check_integer(lua_State *L, int index, const char *caller, const char *what) {
  int whole = 0;
  lua_Integer value = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &whole) : 0;
  if (!whole)
    bind_raise(L, "%s: %s must be an integer, got %s", caller, what, tensor_push_description(L, index));
  return value;
}

int tensor_check_axis(lua_State *L, const tensor *t, int index, const char *caller) {
  int64_t axis = tensor_check_integer(L, index, caller, "the axis");
  if (axis < -t->view.ndim || axis >= t->view.ndim)
    bind_raise(L, "%s: axis %I is out of range for shape %s (axes count from 0)", caller, (lua_Integer)axis,
               tensor_push_shape_text(L, t->view.ndim, t->shape));
  return (int)(axis < 0 ? axis + t->view.ndim : axis);
}

int64_t tensor_check_position(lua_State *L, const tensor *t, int axis, int index, const char *caller) {
  int64_t position = tensor_check_integer(L, index, caller, "an index");
  if (position < 0 || position >= t->shape[axis])
    bind_raise(L, "%s: index %I is out of range for axis %d of shape %s (%s)", caller, (lua_Integer)position,
               axis, tensor_push_shape_text(L, t->view.ndim, t->shape),
               position < 0 ? "only axes count from the end" : "tensors count from 0");
  return position;
}

int tensor_check_shape(lua_State *L, int index, int64_t shape[TENSOR_MAX_DIMS], const char *caller) {
  if (lua_type(L, index) == LUA_TNUMBER) {
    shape[0] = tensor_check_integer(L, index, caller, "an extent");
    return 1;
  }
  if (!lua_istable(L, index))
    bind_raise(L, "%s: the shape must be a list of integers, got %s", caller,
               tensor_push_description(L, index));
  const char *flaw = bind_list_flaw(L, index);
  if (flaw) bind_raise(L, "%s: the shape must be a list of integers, but %s", caller, flaw);
  lua_Integer ndim = (lua_Integer)lua_rawlen(L, index);
  if (ndim > TENSOR_MAX_DIMS)
    bind_raise(L, "%s: a tensor has at most %d dimensions, not %I", caller, TENSOR_MAX_DIMS, ndim);
  for (int axis = 0; axis < ndim; axis++) {
    lua_rawgeti(L, index, axis + 1);
    shape[axis] = tensor_check_integer(L, -1, caller, "an extent");
    lua_pop(L, 1);
  }
  return (int)ndim;
}

/* A string argument, or "" for one with a NUL inside and for any other value. */
static const char *name_at(lua_State *L, int index) {
  size_t length;
  if (lua_type(L, index) != LUA_TSTRING) return "";
  const char *name = lua_tolstring(L, index, &length);
  return strlen(name) == length ? name : "";
}

dtype_id tensor_opt_dtype(lua_State *L, int index, dtype_id fallback, const char *caller) {
  if (lua_isnoneornil(L, index)) return fallback;
  dtype_id dtype = dtype_from_name(name_at(L, index));
  if (dtype != DTYPE_NONE) return dtype;
  luaL_Buffer names;
  const char *given = tensor_push_description(L, index);
  luaL_buffinit(L, &names);
  for (int known = 0; known < DTYPE_COUNT; known++) {
    luaL_addstring(&names, known ? ", " : "");
    luaL_addstring(&names, dtype_table[known].name);
  }
  luaL_pushresult(&names);
  bind_raise(L, "%s: unknown dtype %s; the dtypes are %s", caller, given, lua_tostring(L, -1));
}

bool tensor_names_device(lua_State *L, const bind_state *state, int index) {
  return device_resembles_name(state, name_at(L, index));
}

/* The name of a kind alone means its current device. */
static bool leaves_out_number(const char *device) {
  return *device && strcmp(device, "cpu") != 0 && !strchr(device, ':');
}

kiln_device tensor_opt_device(lua_State *L, bind_state *state, int index, kiln_device fallback,
                              const char *caller) {
  kiln_device device = fallback;
  if (recorder_is_on(L, state) && leaves_out_number(name_at(L, index)))
    recorder_tell(L, state, "use_device_setting", "");
  if (lua_isnoneornil(L, index) || device_read_name(L, state, name_at(L, index), &device)) return device;
  const char *given = tensor_push_description(L, index);
  bind_raise(L, "%s: unknown device %s; expected %s", caller, given, device_push_forms(L, state));
}
