/* kiln.core.cuda_variable: __device__ and __constant__ variables. Lua gets copies of them, never views. Each
 * transfer first waits for the whole device, so it sees and disturbs no kernel halfway. */
#include <string.h>

#include "base/hash.h"
#include "bind/call/cvalue.h"
#include "bind/call/effects.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/marshal_to_lua.h"
#include "bind/cuda/cuda.h"
#include "bind/tensor/object.h"
#include "bind/tensor/recorder.h"
#include "cuda/launch.h"
#include "cuda/memory.h"

enum { MODULE = 1, SYMBOL, NAME, DESCRIPTION, VALUE };

typedef struct variable {
  marshal marshal;
  const ctype *type;
  cuda_device *device;
  kiln_device place;
  void *address;
} variable;

/* An array of numbers, as the tensor that stands for it. */
typedef struct array_form {
  dtype_id dtype;
  int ndim;
  int64_t shape[TENSOR_MAX_DIMS], numel;
} array_form;

static void *find_address(lua_State *L, int module_index, int symbol_index, size_t bytes) {
  const bind_module *module = bind_module_check(L, module_index);
  error_info error;
  recorder_refuse(L, bind_state_of(L), luaL_checkstring(L, symbol_index),
                  "uses a device's variable from Lua");
  void *address =
      cuda_module_variable(module->device, module->handle, luaL_checkstring(L, symbol_index), bytes, &error);
  if (!address) bind_cuda_raise(L, module->device->runtime, &error);
  return address;
}

static void transfer(lua_State *L, cuda_device *device, cuda_transfer what) {
  error_info error;
  if (!cuda_synchronize(device, &error) || !cuda_copy(device, device->current, what, true, &error))
    bind_cuda_raise(L, device->runtime, &error);
}

static variable check_variable(lua_State *L) {
  variable v = {.device = bind_module_check(L, MODULE)->device};
  v.place = kiln_make_device(KILN_CUDA, v.device->index);
  v.type = ctype_push(L, DESCRIPTION, 0);
  v.marshal = (marshal){.L = L,
                        .state = bind_state_of(L),
                        .function = luaL_checkstring(L, NAME),
                        .owner = lua_gettop(L),
                        .for_kernel = true,
                        .device.device_type = KILN_CUDA};
  v.address = find_address(L, MODULE, SYMBOL, v.type->size);
  return v;
}

static array_form array_form_of(const ctype *type) {
  array_form form = {.dtype = DTYPE_NONE, .numel = 1};
  if (type->kind != CTYPE_ARRAY) return form;
  for (; type->kind == CTYPE_ARRAY; type = type->target) {
    if (form.ndim == TENSOR_MAX_DIMS - 1) return form;
    form.shape[form.ndim++] = type->count;
  }
  if (type->lanes > 1) form.shape[form.ndim++] = type->lanes;
  for (int axis = 0; axis < form.ndim; axis++) form.numel *= form.shape[axis];
  form.dtype = type->dtype;
  return form;
}

/* read(module, symbol, name, description) -> value */
static int variable_read(lua_State *L) {
  variable v = check_variable(L);
  array_form form = array_form_of(v.type);
  void *copy = form.dtype == DTYPE_NONE
                   ? lua_newuserdatauv(L, v.type->size, 0)
                   : bind_tensor_new(L, v.marshal.state, form.dtype, KILN_DEVICE_CPU, form.ndim, form.shape)
                         ->view.data;
  transfer(L, v.device, (cuda_transfer){copy, v.address, KILN_DEVICE_CPU, v.place, v.type->size});
  if (form.dtype != DTYPE_NONE) return 1;
  if (v.type->kind == CTYPE_POINTER) /* it points into the device, where Lua must not follow */
    lua_pushlightuserdata(L, *(void **)copy);
  else
    marshal_push(&v.marshal, v.type, copy);
  return 1;
}

static void write_tensor(lua_State *L, const variable *v, const array_form *form, const tensor *t) {
  const char *name = v->marshal.function;
  if (!tensor_is_live(t)) bind_raise(L, "%s: the tensor has been freed", name);
  if (t->dtype != form->dtype)
    bind_raise(L, "%s (%s): expected a %s tensor, got %s", name, v->type->name, dtype_table[form->dtype].name,
               dtype_table[t->dtype].name);
  if (t->numel != form->numel)
    bind_raise(L, "%s (%s): expected %I elements, got %I", name, v->type->name, (lua_Integer)form->numel,
               (lua_Integer)t->numel);
  if (!t->contiguous) bind_raise(L, "%s (%s): the tensor is not contiguous", name, v->type->name);
  transfer(L, v->device, (cuda_transfer){v->address, t->view.data, v->place, t->view.device, v->type->size});
}

/* write(module, symbol, name, description, value) */
static int variable_write(lua_State *L) {
  lua_settop(L, VALUE);
  variable v = check_variable(L);
  array_form form = array_form_of(v.type);
  const tensor *t = bind_tensor_test(L, v.marshal.state, VALUE);
  if (t && form.dtype != DTYPE_NONE) {
    if (t->requires_grad || tensor_loss(t)) v.marshal.with_gradient = t;
    effects_check_untracked(&v.marshal);
    write_tensor(L, &v, &form, t);
    return 0;
  }
  void *copy = memset(lua_newuserdatauv(L, v.type->size, 0), 0, v.type->size);
  marshal_store(&v.marshal, VALUE, v.type, copy);
  effects_check_untracked(&v.marshal);
  if (v.marshal.saw_device && v.marshal.device.device_id != v.device->index)
    bind_raise(L, "%s: the tensor is on cuda:%d, but the variable is on cuda:%d", v.marshal.function,
               v.marshal.device.device_id, v.device->index);
  transfer(L, v.device, (cuda_transfer){v.address, copy, v.place, KILN_DEVICE_CPU, v.type->size});
  return 0;
}

/* move(module, symbol, from_module, from_symbol, bytes) -> the old address and the new, on one device */
static int variable_move(lua_State *L) {
  cuda_device *device = bind_module_check(L, 1)->device;
  kiln_device place = kiln_make_device(KILN_CUDA, device->index);
  size_t bytes = (size_t)luaL_checkinteger(L, 5);
  void *to = find_address(L, 1, 2, bytes), *from = find_address(L, 3, 4, bytes);
  transfer(L, device, (cuda_transfer){to, from, place, place, bytes});
  lua_pushinteger(L, (lua_Integer)(uintptr_t)from);
  lua_pushinteger(L, (lua_Integer)(uintptr_t)to);
  return 2;
}

/* A variable that has moved. */
typedef struct variable_shift {
  uint64_t from, to, bytes;
} variable_shift;

/* The end of a variable belongs to it, unless another one starts there. */
static uint64_t shifted(uint64_t address, const char *shifts, size_t count) {
  uint64_t result = address;
  for (size_t i = 0; i < count; i++) {
    variable_shift shift;
    memcpy(&shift, shifts + i * sizeof shift, sizeof shift);
    uint64_t offset = address - shift.from;
    if (offset < shift.bytes) return shift.to + offset;
    if (offset == shift.bytes) result = shift.to + offset;
  }
  return result;
}

/* relocate(module, symbol, bytes, shifts): makes the variable's pointers follow the variables that have
 * moved, which `shifts` lists as packed variable_shifts */
static int variable_relocate(lua_State *L) {
  cuda_device *device = bind_module_check(L, MODULE)->device;
  kiln_device place = kiln_make_device(KILN_CUDA, device->index);
  size_t bytes = (size_t)luaL_checkinteger(L, 3), length;
  const char *shifts = luaL_checklstring(L, 4, &length);
  void *address = find_address(L, MODULE, SYMBOL, bytes);
  uint64_t *words = lua_newuserdatauv(L, bytes, 0);
  transfer(L, device, (cuda_transfer){words, address, KILN_DEVICE_CPU, place, bytes});
  bool has_changed = false;
  for (size_t i = 0; i < bytes / sizeof *words; i++) {
    uint64_t word = shifted(words[i], shifts, length / sizeof(variable_shift));
    has_changed |= word != words[i];
    words[i] = word;
  }
  if (has_changed) transfer(L, device, (cuda_transfer){address, words, place, KILN_DEVICE_CPU, bytes});
  return 0;
}

/* fingerprint(copy) -> a hash of the bytes of an array or a struct from `read`; nil once it has been freed */
static int variable_fingerprint(lua_State *L) {
  const tensor *t = bind_tensor_test(L, bind_state_of(L), 1);
  const cvalue *value = value_test(L, bind_state_of(L), 1);
  if (t && tensor_is_live(t))
    lua_pushinteger(L, (lua_Integer)hash_number(t->view.data, tensor_bytes(t)));
  else if (value && !value->root->is_closed)
    lua_pushinteger(L, (lua_Integer)hash_number(value->address, value_bytes(value)));
  else
    lua_pushnil(L);
  return 1;
}

/* bytes(module, symbol, count) -> the variable's bytes, as a string */
static int variable_bytes(lua_State *L) {
  cuda_device *device = bind_module_check(L, MODULE)->device;
  kiln_device place = kiln_make_device(KILN_CUDA, device->index);
  size_t bytes = (size_t)luaL_checkinteger(L, 3);
  void *from = find_address(L, MODULE, SYMBOL, bytes), *copy = lua_newuserdatauv(L, bytes, 0);
  transfer(L, device, (cuda_transfer){copy, from, KILN_DEVICE_CPU, place, bytes});
  lua_pushlstring(L, copy, bytes);
  return 1;
}

/* address(module, symbol) -> where the variable is on its device */
static int variable_address(lua_State *L) {
  lua_pushlightuserdata(L, find_address(L, MODULE, SYMBOL, 0));
  return 1;
}

int bind_open_cuda_variable(lua_State *L) {
  static const luaL_Reg functions[] = {{"read", variable_read},
                                       {"write", variable_write},
                                       {"move", variable_move},
                                       {"relocate", variable_relocate},
                                       {"fingerprint", variable_fingerprint},
                                       {"bytes", variable_bytes},
                                       {"address", variable_address},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
