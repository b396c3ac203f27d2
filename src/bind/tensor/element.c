#include "bind/tensor/element.h"

#include "bind/core/list.h"
#include "bind/core/signs.h"
#include "bind/tensor/recorder.h"

static void push_pair(lua_State *L, kiln_complex128 value) {
  lua_createtable(L, 2, 0);
  lua_pushnumber(L, value.re);
  lua_rawseti(L, -2, 1);
  lua_pushnumber(L, value.im);
  lua_rawseti(L, -2, 2);
}

void tensor_push_element(lua_State *L, dtype_id dtype, const void *element) {
  dtype_element wide;
  if (dtype == DTYPE_FLOAT32) {
    lua_pushnumber(L, *(const float *)element);
  } else if (dtype == DTYPE_BOOL) {
    lua_pushboolean(L, *(const uint8_t *)element);
  } else if (dtype_kind_of(dtype) == KIND_INTEGER) {
    dtype_convert(&wide, DTYPE_INT64, element, dtype, 1);
    lua_pushinteger(L, wide.integer);
    if (dtype == DTYPE_UINT64) signs_note(bind_state_of(L), wide.integer, true);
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
  if (recorder_is_on(L, state)) recorder_tell(L, state, "constant", "sv", caller, lua_gettop(L));
  return t;
}
