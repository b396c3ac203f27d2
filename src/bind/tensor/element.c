/* Elements as Lua values. A value that a dtype cannot hold is refused, never wrapped or cut. */
#include <string.h>

#include "bind/core/list.h"
#include "bind/tensor/methods.h"

static void push_pair(lua_State *L, kiln_complex128 value) {
  lua_createtable(L, 2, 0);
  lua_pushnumber(L, value.re);
  lua_rawseti(L, -2, 1);
  lua_pushnumber(L, value.im);
  lua_rawseti(L, -2, 2);
}

static void push_element(lua_State *L, dtype_id dtype, const void *element) {
  dtype_element wide;
  if (dtype == DTYPE_FLOAT32) {
    lua_pushnumber(L, *(const float *)element);
  } else if (dtype == DTYPE_BOOL) {
    lua_pushboolean(L, *(const uint8_t *)element);
  } else if (dtype_kind_of(dtype) == KIND_INTEGER) {
    dtype_convert(&wide, DTYPE_INT64, element, dtype, 1);
    lua_pushinteger(L, wide.integer);
  } else if (dtype_kind_of(dtype) == KIND_FLOAT) {
    dtype_convert(&wide, DTYPE_FLOAT64, element, dtype, 1);
    lua_pushnumber(L, wide.real);
  } else {
    dtype_convert(&wide, DTYPE_COMPLEX128, element, dtype, 1);
    push_pair(L, wide.pair);
  }
}

static const struct {
  int64_t low, high;
  const char *expected;
} integer_ranges[] = {
    [DTYPE_BOOL] = {0, 1, "a boolean, 0 or 1"},
    [DTYPE_INT8] = {INT8_MIN, INT8_MAX, "an integer from -128 to 127"},
    [DTYPE_INT16] = {INT16_MIN, INT16_MAX, "an integer from -32768 to 32767"},
    [DTYPE_INT32] = {INT32_MIN, INT32_MAX, "an integer from -2147483648 to 2147483647"},
    [DTYPE_INT64] = {INT64_MIN, INT64_MAX, "an integer"},
    [DTYPE_UINT8] = {0, UINT8_MAX, "an integer from 0 to 255"},
    [DTYPE_UINT16] = {0, UINT16_MAX, "an integer from 0 to 65535"},
    [DTYPE_UINT32] = {0, UINT32_MAX, "an integer from 0 to 4294967295"},
    [DTYPE_UINT64] = {INT64_MIN, INT64_MAX, "an integer"}, /* bit for bit */
};

static const char *store_integer(lua_State *L, int index, dtype_id dtype, void *element) {
  int type = lua_type(L, index), whole = type == LUA_TBOOLEAN && dtype == DTYPE_BOOL;
  int64_t value = type == LUA_TNUMBER ? lua_tointegerx(L, index, &whole) : lua_toboolean(L, index);
  if (!whole || value < integer_ranges[dtype].low || value > integer_ranges[dtype].high)
    return integer_ranges[dtype].expected;
  dtype_convert(element, dtype, &value, DTYPE_INT64, 1);
  return NULL;
}

static const char *store_pair(lua_State *L, int index, dtype_id dtype, void *element) {
  index = lua_absindex(L, index);
  if (!lua_istable(L, index) || lua_rawlen(L, index) != 2) return "a number or { re, im }";
  if (bind_list_flaw(L, index)) {
    lua_pop(L, 1);
    return "a number or { re, im }, with no other keys";
  }
  int re = lua_rawgeti(L, index, 1), im = lua_rawgeti(L, index, 2);
  kiln_complex128 value = {lua_tonumber(L, -2), lua_tonumber(L, -1)};
  lua_pop(L, 2);
  if (re != LUA_TNUMBER || im != LUA_TNUMBER) return "a number or { re, im }";
  dtype_convert(element, dtype, &value, DTYPE_COMPLEX128, 1);
  return NULL;
}

const char *tensor_store_element(lua_State *L, int index, dtype_id dtype, void *element) {
  if (dtype_kind_of(dtype) <= KIND_INTEGER) return store_integer(L, index, dtype, element);
  if (lua_type(L, index) != LUA_TNUMBER)
    return dtype_kind_of(dtype) == KIND_COMPLEX ? store_pair(L, index, dtype, element) : "a number";
  double value = lua_tonumber(L, index);
  if (dtype == DTYPE_FLOAT32)
    *(float *)element = (float)value;
  else
    dtype_convert(element, dtype, &value, DTYPE_FLOAT64, 1);
  return NULL;
}

void tensor_check_element(lua_State *L, int index, dtype_id dtype, void *element, const char *caller) {
  const char *expected = tensor_store_element(L, index, dtype, element);
  if (expected)
    bind_raise(L, "%s: expected %s for %s, got %s", caller, expected, dtype_table[dtype].name,
               tensor_push_description(L, index));
}

static char *element_at(const tensor *t, int64_t offset) {
  return (char *)t->view.data + offset * (int64_t)dtype_table[t->dtype].size;
}

static int read_element(lua_State *L, bind_state *state, const tensor *t, int64_t offset,
                        const char *caller) {
  dtype_element copy;
  const void *element = element_at(t, offset);
  if (!tensor_on_cpu(t)) {
    tensor_transfer(L, state, &copy, KILN_DEVICE_CPU, element, t->view.device, dtype_table[t->dtype].size,
                    caller);
    element = &copy;
  }
  push_element(L, t->dtype, element);
  return 1;
}

static int write_element(lua_State *L, bind_state *state, tensor *t, int64_t offset, int value,
                         const char *caller) {
  dtype_element copy;
  void *element = element_at(t, offset);
  bool is_in_place = tensor_on_cpu(t) && !t->is_read_only;
  tensor_check_element(L, value, t->dtype, is_in_place ? element : &copy, caller);
  bind_tensor_begin_write(L, t, caller);
  if (!is_in_place)
    tensor_transfer(L, state, element, t->view.device, &copy, KILN_DEVICE_CPU, dtype_table[t->dtype].size,
                    caller);
  return 0;
}

static int64_t check_row(lua_State *L, const tensor *t) {
  tensor_require_live(L, t, "indexing");
  if (t->view.ndim == 0) bind_raise(L, "indexing: the tensor has no dimensions; use t:item()");
  return tensor_check_position(L, t, 0, 2, "indexing");
}

/* Pushes row `row` of the tensor at index 1; the row's number is at index 2 too. */
static int push_row(lua_State *L, bind_state *state, const tensor *t, int64_t row) {
  if (t->view.ndim == 1) return read_element(L, state, t, row * t->strides[0], "indexing");
  tensor_select(bind_tensor_alias(L, state, 1, "indexing"), 0, row);
  if (t->requires_grad) tensor_record(L, "row", 1, 2);
  return 1;
}

int tensor_read_row(lua_State *L, bind_state *state, const tensor *t) {
  return push_row(L, state, t, check_row(L, t));
}

int tensor_write_row(lua_State *L, bind_state *state, tensor *t) {
  int64_t row = check_row(L, t);
  if (t->view.ndim == 1 && !lua_isuserdata(L, 3))
    return write_element(L, state, t, row * t->strides[0], 3, "assignment");
  tensor *view = bind_tensor_alias(L, state, 1, "assignment");
  tensor_select(view, 0, row);
  tensor_assign(L, state, lua_gettop(L), 3, "assignment");
  bind_tensor_release(view);
  return 0;
}

static int64_t check_offset(lua_State *L, const tensor *t, int count, const char *caller) {
  if (count != t->view.ndim)
    bind_raise(L, "%s: shape %s needs %d %s, got %d", caller,
               tensor_push_shape_text(L, t->view.ndim, t->shape), t->view.ndim,
               t->view.ndim == 1 ? "index" : "indices", count);
  int64_t offset = 0;
  for (int axis = 0; axis < count; axis++)
    offset += tensor_check_position(L, t, axis, axis + 2, caller) * t->strides[axis];
  return offset;
}

static int tensor_get(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *t = bind_tensor_check(L, state, 1, "get");
  return read_element(L, state, t, check_offset(L, t, lua_gettop(L) - 1, "get"), "get");
}

static int tensor_set(lua_State *L) {
  bind_state *state = tensor_state(L);
  tensor *t = bind_tensor_check(L, state, 1, "set");
  int value = lua_gettop(L);
  if (value < 2) bind_raise(L, "set: expected the indices and then a value");
  return write_element(L, state, t, check_offset(L, t, value - 2, "set"), value, "set");
}

static int tensor_item(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *t = tensor_check_self(L, 0, "item");
  if (t->numel != 1)
    bind_raise(L, "item: expected one element, got shape %s",
               tensor_push_shape_text(L, t->view.ndim, t->shape));
  return read_element(L, state, t, 0, "item");
}

static void push_nested(lua_State *L, const tensor *t, int axis, int64_t offset) {
  if (axis == t->view.ndim) {
    tensor_require_live(L, t, "totable");
    push_element(L, t->dtype, element_at(t, offset));
    return;
  }
  lua_createtable(L, (int)t->shape[axis], 0);
  for (int64_t i = 0; i < t->shape[axis]; i++) {
    push_nested(L, t, axis + 1, offset + i * t->strides[axis]);
    lua_rawseti(L, -2, i + 1);
  }
}

static int tensor_totable(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *t = tensor_check_self(L, 0, "totable");
  for (int64_t axis = 0, entries = 1; axis < t->view.ndim; axis++) {
    entries *= t->shape[axis];
    if (entries > INT32_MAX)
      bind_raise(L, "totable: shape %s is too large for a table",
                 tensor_push_shape_text(L, t->view.ndim, t->shape));
  }
  if (!tensor_on_cpu(t)) t = bind_tensor_convert(L, state, 1, t->dtype, KILN_DEVICE_CPU, "totable");
  push_nested(L, t, 0, 0);
  return 1;
}

static int next_row(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *t = bind_tensor_check(L, state, 1, "each");
  int64_t previous = tensor_check_integer(L, 2, "each", "an index");
  if (t->view.ndim == 0 || previous < -1 || previous >= t->shape[0] - 1) return 0;
  lua_settop(L, 1);
  lua_pushinteger(L, previous + 1);
  return 1 + push_row(L, state, t, previous + 1);
}

static int tensor_each(lua_State *L) {
  const tensor *t = tensor_check_self(L, 0, "each");
  if (t->view.ndim == 0) bind_raise(L, "each: the tensor has no dimensions; use t:item()");
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, next_row, 1);
  lua_pushvalue(L, 1);
  lua_pushinteger(L, -1);
  return 3;
}

const luaL_Reg tensor_element_methods[] = {{"get", tensor_get},   {"set", tensor_set},
                                           {"item", tensor_item}, {"totable", tensor_totable},
                                           {"each", tensor_each}, {NULL, NULL}};
