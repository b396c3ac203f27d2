#include "bind/tensor/index.h"

#include "bind/tensor/arguments.h"
#include "bind/tensor/copy.h"
#include "bind/tensor/device.h"
#include "bind/tensor/element.h"
#include "bind/tensor/graph.h"
#include "bind/tensor/in_flight.h"
#include "bind/tensor/methods.h"
#include "bind/tensor/recorder.h"

static char *element_at(const tensor *t, int64_t offset) {
  return (char *)t->view.data + offset * (int64_t)dtype_table[t->dtype].size;
}

static int read_element(lua_State *L, bind_state *state, const tensor *t, int64_t offset,
                        const char *caller) {
  dtype_element copy;
  const void *element = element_at(t, offset);
  recorder_refuse(L, state, caller, RECORDER_READS_VALUES);
  if (!tensor_on_cpu(t)) {
    device_move_bytes(
        L, state,
        (device_transfer){&copy, element, KILN_DEVICE_CPU, t->view.device, dtype_table[t->dtype].size},
        caller);
    element = &copy;
  }
  in_flight_check_element(L, t, element, KILN_SIM_HOST_READS, caller);
  tensor_push_element(L, t->dtype, element);
  return 1;
}

/* The tensor is at stack index 1. To the recorder, the write is the filling of a view. */
static __attribute__((noinline, cold)) int record_element(lua_State *L, bind_state *state, int64_t offset,
                                                          int value, const char *caller) {
  tensor *view = bind_tensor_alias(L, state, 1, caller);
  dtype_element element;
  tensor_check_element(L, value, view->dtype, &element, caller);
  bind_tensor_begin_write(L, view, caller);
  view->view.data = element_at(view, offset);
  while (view->view.ndim > 0) tensor_select(view, 0, 0);
  device_fill(L, state, (device_operand){view, lua_gettop(L)}, &element, caller);
  bind_tensor_release(view);
  return 0;
}

static int write_element(lua_State *L, bind_state *state, tensor *t, int64_t offset, int value,
                         const char *caller) {
  if (recorder_is_on(L, state)) return record_element(L, state, offset, value, caller);
  dtype_element copy;
  void *element = element_at(t, offset);
  bool is_in_place = tensor_on_cpu(t) && !t->is_read_only;
  in_flight_check_element(L, t, element, KILN_SIM_HOST_WRITES, caller);
  tensor_check_element(L, value, t->dtype, is_in_place ? element : &copy, caller);
  bind_tensor_begin_write(L, t, caller);
  if (!is_in_place)
    device_move_bytes(
        L, state,
        (device_transfer){element, &copy, t->view.device, KILN_DEVICE_CPU, dtype_table[t->dtype].size},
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
    tensor_push_element(L, t->dtype, element_at(t, offset));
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
  recorder_refuse(L, state, "totable", RECORDER_READS_VALUES);
  for (int64_t axis = 0, entries = 1; axis < t->view.ndim; axis++) {
    entries *= t->shape[axis];
    if (entries > INT32_MAX)
      bind_raise(L, "totable: shape %s is too large for a table",
                 tensor_push_shape_text(L, t->view.ndim, t->shape));
  }
  if (!tensor_on_cpu(t)) t = bind_tensor_convert(L, state, 1, t->dtype, KILN_DEVICE_CPU, "totable");
  in_flight_check(L, t, KILN_SIM_HOST_READS, "totable");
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

const luaL_Reg tensor_index_methods[] = {{"get", tensor_get},   {"set", tensor_set},
                                         {"item", tensor_item}, {"totable", tensor_totable},
                                         {"each", tensor_each}, {NULL, NULL}};
