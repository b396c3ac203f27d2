#include "bind/tensor/copy.h"

#include "bind/tensor/arguments.h"
#include "bind/tensor/device.h"
#include "bind/tensor/element.h"
#include "bind/tensor/graph.h"
#include "bind/tensor/methods.h"
#include "bind/tensor/recorder.h"

static void copy_elements(lua_State *L, bind_state *state, int to, int from, const char *caller);

static void copy_through(lua_State *L, bind_state *state, int to, int from, dtype_id dtype,
                         kiln_device device, const char *caller) {
  tensor *staging = bind_tensor_convert(L, state, from, dtype, device, caller);
  copy_elements(L, state, to, lua_gettop(L), caller);
  bind_tensor_release(staging);
  lua_pop(L, 1);
}

/* The source broadcasts to the target and does not overlap it. */
static void copy_elements(lua_State *L, bind_state *state, int to, int from, const char *caller) {
  const tensor *target = lua_touserdata(L, to), *source = lua_touserdata(L, from);
  tensor_require_live(L, target, caller);
  tensor_require_live(L, source, caller);
  if (target->numel == 0) return;
  kiln_device to_device = target->view.device, from_device = source->view.device;
  if (device_equal(to_device, from_device)) {
    device_use(L, state, to_device)
        ->copy(L, state, (device_operand){target, to}, (device_operand){source, from}, caller);
    return;
  }
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  bool has_cpu_end = tensor_on_cpu(target) || tensor_on_cpu(source);
  if (!has_cpu_end &&
      to_device.device_type != from_device.device_type) { /* neither kind of device knows the other */
    copy_through(L, state, to, from, source->dtype, KILN_DEVICE_CPU, caller);
  } else if (device_can_transfer(target, source)) {
    device_move_bytes(L, state, device_transfer_of(target, source), caller);
    if (recorder_is_on(L, state)) recorder_tell(L, state, "transfer", "svv", caller, to, from);
  } else if (!source->contiguous || (tensor_on_cpu(source) && source->dtype != target->dtype)) {
    copy_through(L, state, to, from, tensor_on_cpu(source) ? target->dtype : source->dtype, from_device,
                 caller);
  } else {
    copy_through(L, state, to, from, source->dtype, to_device, caller);
  }
}

tensor *bind_tensor_convert(lua_State *L, bind_state *state, int index, dtype_id dtype, kiln_device device,
                            const char *caller) {
  index = lua_absindex(L, index);
  const tensor *source = bind_tensor_check(L, state, index, caller);
  tensor *copy = bind_tensor_new(L, state, dtype, device, source->view.ndim, source->shape);
  copy_elements(L, state, lua_gettop(L), index, caller);
  return copy;
}

static void assign_tensor(lua_State *L, bind_state *state, int to, int from, const char *caller) {
  const tensor *source = bind_tensor_check(L, state, from, caller), *target = lua_touserdata(L, to);
  if (!tensor_broadcasts_to(source, target->view.ndim, target->shape))
    bind_raise(L, "%s: cannot broadcast shape %s to %s", caller,
               tensor_push_shape_text(L, source->view.ndim, source->shape),
               tensor_push_shape_text(L, target->view.ndim, target->shape));
  if (tensor_repeats(target))
    bind_raise(L, "%s: several of the target's elements share one address; write to a clone of it", caller);
  if (source->requires_grad) {
    lua_pushstring(L, caller);
    tensor_record(L, "refuse_copy", 0, 0);
    lua_pop(L, 1);
  }
  bind_tensor_begin_overwrite(L, state, target, source, caller);
  if (tensor_may_overlap(target, source))
    copy_through(L, state, to, from, source->dtype, source->view.device, caller);
  else
    copy_elements(L, state, to, from, caller);
}

static void assign_element(lua_State *L, bind_state *state, int to, int value, const char *caller) {
  dtype_element element;
  const tensor *target = lua_touserdata(L, to);
  tensor_check_element(L, value, target->dtype, &element, caller);
  bind_tensor_begin_overwrite(L, state, target, NULL, caller);
  device_fill(L, state, (device_operand){target, to}, &element, caller);
}

void tensor_assign(lua_State *L, bind_state *state, int to, int value, const char *caller) {
  const tensor *target = lua_touserdata(L, to);
  dtype_element element;
  if (lua_isuserdata(L, value)) {
    assign_tensor(L, state, to, value, caller);
  } else if (lua_istable(L, value) && tensor_store_element(L, value, target->dtype, &element)) {
    tensor_from_lua(L, state, value, target->dtype, caller);
    assign_tensor(L, state, to, lua_gettop(L), caller);
  } else if (lua_istable(L, value) && target->view.ndim && target->shape[target->view.ndim - 1] == 2) {
    bind_raise(L,
               "%s: { a, b } could be one complex element or a row of two; write { { re, im }, { re, im } } "
               "or use fill",
               caller);
  } else {
    assign_element(L, state, to, value, caller);
  }
}

static int tensor_fill_method(lua_State *L) {
  tensor_check_self(L, 1, "fill");
  assign_element(L, tensor_state(L), 1, 2, "fill");
  lua_settop(L, 1);
  return 1;
}

static int tensor_copy_method(lua_State *L) {
  tensor_check_self(L, 1, "copy");
  tensor_assign(L, tensor_state(L), 1, 2, "copy");
  lua_settop(L, 1);
  return 1;
}

static void push_recorded_copy(lua_State *L, bind_state *state, int index, dtype_id dtype, kiln_device device,
                               const char *caller) {
  const tensor *source = lua_touserdata(L, index);
  bind_tensor_convert(L, state, index, dtype, device, caller);
  if (source->requires_grad) tensor_record(L, "convert", index, 1);
  tensor_inherit_loss(L, source);
}

void tensor_push_contiguous(lua_State *L, bind_state *state, int index, const char *caller) {
  const tensor *t = lua_touserdata(L, index);
  if (t->contiguous)
    lua_pushvalue(L, index);
  else
    push_recorded_copy(L, state, index, t->dtype, t->view.device, caller);
}

static int tensor_contiguous(lua_State *L) {
  bind_state *state = tensor_state(L);
  tensor_check_self(L, 0, "contiguous");
  tensor_push_contiguous(L, state, 1, "contiguous");
  return 1;
}

static int tensor_clone(lua_State *L) {
  const tensor *t = tensor_check_self(L, 0, "clone");
  push_recorded_copy(L, tensor_state(L), 1, t->dtype, t->view.device, "clone");
  return 1;
}

static int tensor_to(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *t = tensor_check_self(L, 2, "to");
  if (lua_isnoneornil(L, 2) && lua_isnoneornil(L, 3)) bind_raise(L, "to: expected a dtype or a device");
  bool device_first = tensor_names_device(L, state, 2);
  dtype_id dtype = tensor_opt_dtype(L, device_first ? 3 : 2, t->dtype, "to");
  kiln_device device = tensor_opt_device(L, state, device_first ? 2 : 3, t->view.device, "to");
  if (dtype == t->dtype && device_equal(device, t->view.device))
    lua_settop(L, 1);
  else
    push_recorded_copy(L, state, 1, dtype, device, "to");
  return 1;
}

const luaL_Reg tensor_copy_methods[] = {{"fill", tensor_fill_method},
                                        {"copy", tensor_copy_method},
                                        {"contiguous", tensor_contiguous},
                                        {"clone", tensor_clone},
                                        {"to", tensor_to},
                                        {NULL, NULL}};
