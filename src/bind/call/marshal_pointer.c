/* Lua values to C pointers: tensors, C values, strings, tables and functions. */
#include <string.h>

#include "bind/call/callback.h"
#include "bind/call/cvalue.h"
#include "bind/call/effects.h"
#include "bind/call/frame.h"
#include "bind/call/marshal_private.h"
#include "bind/tensor/object.h"

static bool is_untyped(const ctype *target) {
  return target->kind == CTYPE_VOID;
}

static bool is_in_argument(const marshal *m) {
  const marshal_step *step = m->step;
  while (step && step->outer) step = step->outer;
  return step && step->argument;
}

static bool takes_string(const ctype *type) {
  return type->is_const && (is_untyped(type->target) || ctype_is_byte(type->target));
}

/* A table becomes a copy, so C must not be expected to write through the pointer. A single record is the
 * exception, since it is copied back, and so are lists of strings and tensors, which C seldom marks const. */
static bool takes_sequence(const ctype *type) {
  const ctype *target = type->target;
  if (!target->size || target->role == ROLE_TENSOR) return false;
  return type->is_const ||
         (target->kind == CTYPE_POINTER && (target->is_const || target->target->role == ROLE_TENSOR));
}

static const char *push_tensor_words(lua_State *L, const ctype *target) {
  if (target->role == ROLE_TENSOR || target->dtype == DTYPE_NONE) return "a tensor";
  const char *name = dtype_table[target->dtype].name;
  return lua_pushfstring(L, "%s %s tensor", name[0] == 'i' ? "an" : "a", name);
}

static _Noreturn void refuse(marshal *m, int index, const ctype *type) {
  lua_State *L = m->L;
  const ctype *target = type->target;
  const char *expected = "a pointer of that type";
  if (target->kind == CTYPE_FUNCTION)
    expected = "a function";
  else if (target->role == ROLE_CHAR && type->is_const && !m->for_kernel)
    expected = "a string";
  else if (target->kind == CTYPE_RECORD && !target->role && !m->for_kernel && target->lanes != 1)
    expected = "a table of fields or a pointer of that type";
  else if (target->role == ROLE_TENSOR || target->dtype != DTYPE_NONE || is_untyped(target))
    expected = push_tensor_words(L, target);
  else if (takes_sequence(type) && !m->for_kernel)
    expected = "a sequence";
  if (lua_isnil(L, index))
    marshal_fail(m, type, "expected %s, got nil (a null pointer is kiln.null)", expected);
  if (!m->for_kernel && !type->is_const && (lua_istable(L, index) || lua_type(L, index) == LUA_TSTRING))
    marshal_fail(m, type, "expected %s, got %s (it could be copied if the pointer were const)", expected,
                 luaL_typename(L, index));
  value_refuse(m, type, target, expected, index);
}

static void check_device(marshal *m, const ctype *type, kiln_device device) {
  if (!m->for_kernel) {
    if (device.device_type != KILN_CPU)
      marshal_fail(m, type, "expected a cpu tensor, got one on cuda:%d", device.device_id);
    return;
  }
  if (device.device_type != KILN_CUDA) marshal_fail(m, type, "expected a cuda tensor, got one on the cpu");
  if (m->saw_device && m->device != device.device_id)
    marshal_fail(m, type, "expected a tensor on cuda:%d like the others, got one on cuda:%d", m->device,
                 device.device_id);
  m->saw_device = true;
  m->device = device.device_id;
}

static void check_elements(marshal *m, int index, const ctype *type, const tensor *t) {
  const ctype *target = type->target;
  bool is_text = target->role == ROLE_CHAR && (t->dtype == DTYPE_INT8 || t->dtype == DTYPE_UINT8);
  if (target->dtype == DTYPE_NONE) refuse(m, index, type);
  if (t->dtype != target->dtype && !is_text)
    marshal_fail(m, type, "expected %s, got %s", push_tensor_words(m->L, target), dtype_table[t->dtype].name);
  if (t->numel % target->lanes)
    marshal_fail(m, type, "expected a multiple of %I elements, got %I", (lua_Integer)target->lanes,
                 (lua_Integer)t->numel);
  if (t->numel && (uintptr_t)t->view.data % target->align)
    marshal_fail(m, type, "the tensor's data is not aligned to %d bytes", (int)target->align);
}

/* A kiln_tensor's const does not reach its data. */
static access_kind access_through(const marshal *m, const ctype *type) {
  if (!type->is_const) return ACCESS_WRITE;
  return type->target->role == ROLE_TENSOR && !m->for_kernel ? ACCESS_UNKNOWN : ACCESS_READ;
}

/* An address that is stored may be written through at any time, so storing it counts as a write too. */
static void note_tensor(marshal *m, const ctype *type, tensor *t) {
  if (m->effects) {
    effects_add(m, (use){access_through(m, type), .tensor = t});
  } else if (!is_in_argument(m)) {
    if (t->requires_grad || tensor_loss(t)) m->with_gradient = t;
    t->storage->version += !type->is_const;
  }
}

static void *from_tensor(marshal *m, int index, const ctype *type, tensor *t, int64_t *extent) {
  const ctype *target = type->target;
  if (!tensor_is_live(t))
    marshal_fail(m, type, t->storage ? "the host has revoked the tensor" : "the tensor has been freed");
  bool is_view = target->role == ROLE_TENSOR && !m->for_kernel;
  if (!is_view) {
    if (!is_untyped(target)) check_elements(m, index, type, t);
    check_device(m, type, t->view.device);
    if (!t->contiguous) marshal_fail(m, type, "the tensor is not contiguous; pass t:contiguous()");
  } else if (!tensor_on_cpu(t) && !m->saw_device) {
    m->saw_device = true;
    m->device = t->view.device.device_id;
  }
  note_tensor(m, type, t);
  *extent = is_view ? 1 : is_untyped(target) ? (int64_t)tensor_bytes(t) : t->numel / target->lanes;
  return is_view ? &t->view : t->view.data;
}

static void *from_value(marshal *m, int index, const ctype *type, cvalue *value, int64_t *extent) {
  const ctype *target = type->target;
  value_check_open(m, value);
  if (value->target && !is_untyped(target) && !ctype_matches(value->target, target)) refuse(m, index, type);
  if (value->is_const && !type->is_const)
    marshal_fail(m, type, "C may write through it, but the pointer is to const");
  tensor *source = value->root->source;
  if (m->for_kernel && source) check_device(m, type, source->view.device);
  if (m->for_kernel && (uintptr_t)value->address % target->align)
    marshal_fail(m, type, "the pointer is not aligned to %d bytes", (int)target->align);
  if (m->for_kernel && value->root->owns_memory)
    marshal_fail(m, type, "a kernel cannot reach the CPU's memory");
  if (source)
    note_tensor(m, type, source);
  else if (m->effects)
    effects_add(m, (use){type->is_const ? ACCESS_READ : ACCESS_WRITE, .value = value});
  m->stores_tensors |= value->root->stores_tensors;
  if (m->effects && value->root->stores_tensors) effects_add_stored(m, index);
  size_t unit = is_untyped(target) ? 1 : target->size;
  if (value->count >= 0 && unit) *extent = (int64_t)(value_bytes(value) / unit);
  if (m->call && m->step && m->step->argument) call_note_value(m->call, value);
  return value->address;
}

bool marshal_is_one_record(lua_State *L, int index, const ctype *target) {
  if (target->kind != CTYPE_RECORD || target->role == ROLE_TENSOR || !lua_istable(L, index)) return false;
  int first = lua_rawgeti(L, index, 1);
  lua_pop(L, 1);
  return first == LUA_TNIL || (first != LUA_TTABLE && first != LUA_TUSERDATA && target->lanes != 1);
}

static char *allocate_copy(marshal *m, const ctype *type, size_t count, size_t spare) {
  guard placed;
  char *copy = marshal_allocate_guarded(m, type->target, count, spare, &placed);
  if (m->effects && !type->is_const) effects_add(m, (use){ACCESS_WRITE, .copy = placed});
  return copy;
}

static void *from_table(marshal *m, int index, const ctype *type, int64_t *extent) {
  const ctype *target = type->target;
  if (marshal_is_one_record(m->L, index, target)) {
    char *record = allocate_copy(m, type, 1, target->size);
    marshal_write(m, index, target, record);
    memcpy(marshal_original_of(record, target), record, target->size);
    *extent = 1;
    return record;
  }
  if (!takes_sequence(type)) refuse(m, index, type);
  *extent = marshal_check_list(m, index, type);
  char *items = allocate_copy(m, type, (size_t)*extent + 1, 0); /* and a null or zero to end it */
  marshal_write_items(m, index, target, items, *extent);
  return items;
}

static void *from_function(marshal *m, int index, const ctype *type) {
  const bound_function *bound = call_test_function(m->L, index);
  if (!bound) {
    void *address = callback_push(m, index, type->target);
    marshal_pin(m);
    return address;
  }
  if (!ctype_matches(bound->type, type->target))
    marshal_fail(m, type, "'%s' is %s", bound->name, bound->type->name);
  return bound->address;
}

static void *convert(marshal *m, int index, const ctype *type, int64_t *extent) {
  lua_State *L = m->L;
  tensor *t = bind_tensor_test(L, m->state, index);
  if (t) return from_tensor(m, index, type, t, extent);
  cvalue *value = value_test(L, m->state, index);
  if (value) return from_value(m, index, type, value, extent);
  int kind = m->for_kernel ? LUA_TNONE : lua_type(L, index);
  if (kind == LUA_TTABLE) return from_table(m, index, type, extent);
  if (kind == LUA_TFUNCTION && type->target->kind == CTYPE_FUNCTION) return from_function(m, index, type);
  if (kind == LUA_TLIGHTUSERDATA) return lua_touserdata(L, index);
  if (kind != LUA_TSTRING || !takes_string(type)) refuse(m, index, type);
  *extent = (int64_t)lua_rawlen(L, index);
  return (void *)lua_tostring(L, index);
}

static void keep_stored_tensor(marshal *m, int index, const ctype *type) {
  const cvalue *value = value_test(m->L, m->state, index);
  tensor *t = value ? value->root->source : bind_tensor_test(m->L, m->state, index), *alias = t;
  if (!t) return;
  if (!value) { /* t:free() must not take the memory */
    alias = bind_tensor_alias(m->L, m->state, index, m->function);
    marshal_pin(m);
  }
  effects_pin_stored(m, t, alias, access_through(m, type));
}

void *marshal_pointer(marshal *m, int index, const ctype *type, int64_t *extent) {
  *extent = EXTENT_UNKNOWN;
  void *address = convert(m, index, type, extent);
  if (!m->step || !m->step->argument) { /* an argument itself is already on the stack */
    lua_pushvalue(m->L, index);
    marshal_pin(m);
  }
  if (!m->call && !m->for_kernel) keep_stored_tensor(m, index, type);
  return address;
}
