/* Lua values to C are one recursive walk over a type: a table for a pointer is copied, and its fields may be
 * pointers again. */
#include "bind/call/marshal_to_c.h"

#include <stdlib.h>
#include <string.h>

#include "bind/call/callback.h"
#include "bind/call/cvalue.h"
#include "bind/call/effects.h"
#include "bind/call/frame.h"
#include "bind/call/length.h"
#include "bind/call/marshal_peek.h"
#include "bind/core/list.h"
#include "bind/core/signs.h"
#include "bind/tensor/device.h"
#include "bind/tensor/object.h"

/* It writes in place, and may leave `to` half done when it raises. */
static void write_value(marshal *m, int index, const ctype *type, void *to);

static size_t check_size(marshal *m, const ctype *type, size_t count) {
  size_t size;
  if (__builtin_mul_overflow(type->size, count, &size) || size > PTRDIFF_MAX / 2)
    marshal_fail(m, type, "it is too large");
  return size;
}

void *marshal_allocate(marshal *m, const ctype *type, size_t count) {
  void *memory = value_push_memory(m->L, check_size(m, type, count), type->align);
  marshal_pin(m);
  return memory;
}

int64_t marshal_check_list(marshal *m, int index, const ctype *type) {
  const char *flaw = bind_list_flaw(m->L, index);
  if (flaw) marshal_fail(m, type, "expected a sequence, but %s", flaw);
  return (int64_t)lua_rawlen(m->L, index);
}

/* Numbers, records and arrays. */

static int64_t read_integer(marshal *m, int index, const ctype *type, int64_t min, int64_t max) {
  lua_State *L = m->L;
  if (type->kind == CTYPE_BOOL && lua_isboolean(L, index)) return lua_toboolean(L, index);
  const char *expected = type->kind == CTYPE_BOOL ? "a boolean" : "an integer";
  const uint64_t *wide = lua_type(L, index) == LUA_TNUMBER ? NULL : signs_test_wide(L, index);
  if (lua_type(L, index) != LUA_TNUMBER && !wide) value_expected(m, type, expected, index);
  int is_integer;
  lua_Integer integer = lua_tointegerx(L, index, &is_integer);
  if (is_integer && integer >= min && integer <= max) return integer;
  double number = wide ? (double)*wide : lua_tonumber(L, index);
  if (!is_integer && !(number >= 0x1p63 || number < -0x1p63)) value_expected(m, type, expected, index);
  bool is_uint64 = max == INT64_MAX && !type->is_signed;
  if (is_uint64 && wide) return (int64_t)*wide;
  if (is_uint64 && number > 0 && number < 0x1p64) return (int64_t)(uint64_t)number;
  const char *text = luaL_tolstring(L, index, NULL);
  if (is_uint64) marshal_fail(m, type, "%s does not fit in 64 bits", text);
  marshal_fail(m, type, "%s is out of range (%I to %I)", text, (lua_Integer)min, (lua_Integer)max);
}

static void write_float(marshal *m, int index, const ctype *type, void *to) {
  const uint64_t *wide = lua_type(m->L, index) == LUA_TNUMBER ? NULL : signs_test_wide(m->L, index);
  if (lua_type(m->L, index) != LUA_TNUMBER && !wide) value_expected(m, type, "a number", index);
  double number = wide ? (double)*wide : lua_tonumber(m->L, index);
  if (type->dtype == DTYPE_NONE)
    memcpy(to, &(long double){number}, sizeof(long double));
  else if (type->dtype == DTYPE_FLOAT64)
    memcpy(to, &number, sizeof number);
  else if (type->dtype == DTYPE_FLOAT32)
    memcpy(to, &(float){(float)number}, sizeof(float));
  else {
    dtype_element element;
    dtype_convert(&element, type->dtype, &number, DTYPE_FLOAT64, 1);
    memcpy(to, &element, type->size);
  }
}

void marshal_write_bits(marshal *m, int index, const cmember *field, char *record) {
  int64_t min, max;
  ctype_range(field->bit_size, field->type->is_signed, &min, &max);
  uint64_t bits = (uint64_t)read_integer(m, index, field->type, min, max);
  for (int i = 0, at = field->bit_offset; i < field->bit_size; i++, at++) {
    char *byte = record + field->offset + at / 8;
    *byte = (char)((*byte & ~(1 << at % 8)) | (int)(bits >> i & 1) << at % 8);
  }
}

static const cmember *member_for_key(marshal *m, const ctype *type, int table, int key) {
  lua_State *L = m->L;
  if (lua_isinteger(L, key)) {
    lua_Integer position = lua_tointeger(L, key);
    if (position < 1 || position > type->member_count)
      marshal_fail(m, type, "it has %d fields, but was given a value at position %I%s", type->member_count,
                   position, position == 0 ? " (Lua's lists count from 1)" : "");
    const cmember *placed = &type->members[position - 1];
    lua_pushstring(L, placed->name);
    if (lua_rawget(L, table) != LUA_TNIL)
      marshal_fail(m, type, "field '%s' is given both by name and at position %I", placed->name, position);
    lua_pop(L, 1);
    return placed;
  }
  const cmember *member =
      lua_type(L, key) == LUA_TSTRING ? ctype_find_member(type, lua_tostring(L, key)) : NULL;
  if (!member) marshal_fail(m, type, "it has no field %s", value_push_unknown_field(L, type, key));
  return member;
}

static void write_fields(marshal *m, int table, const ctype *type, char *to) {
  lua_State *L = m->L;
  marshal_step step = {.outer = m->step};
  memset(to, 0, type->size);
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    int value = lua_gettop(L);
    const cmember *member = member_for_key(m, type, table, value - 1);
    const cmember *rival = marshal_find_rival(L, table, type, member); /* the table's order would decide */
    if (rival)
      marshal_fail(m, type, "fields '%s' and '%s' share their bytes; give one", rival->name, member->name);
    step.name = member->name;
    m->step = &step;
    if (member->bit_size)
      marshal_write_bits(m, value, member, to);
    else
      write_value(m, value, member->type, to + member->offset);
    m->step = step.outer;
  }
}

/* Writes as many of the first items as are plain numbers of 4 or 8 bytes, and returns how many that is. */
static int64_t write_numbers(marshal *m, int index, const ctype *element, char *to, int64_t count) {
  enum { BATCH = 32 };
  lua_State *L = m->L;
  if (!m->state->can_peek || (element->size != 4 && element->size != 8) || !lua_checkstack(L, BATCH))
    return 0;
  int top = lua_gettop(L), depth;
  int64_t done = 0;
  for (slot number = {0}; done < count; done++, to += element->size) {
    if (done % BATCH == 0) lua_settop(L, top);
    lua_rawgeti(L, index, done + 1);
    const peek_value *stack = peek_arguments(L, &depth);
    if (!peek_number(&stack[depth - 1], element, &number)) break;
    if (element->size == 4)
      memcpy(to, &number, 4); /* little-endian */
    else
      memcpy(to, &number, 8);
  }
  lua_settop(L, top);
  return done;
}

static void write_items(marshal *m, int index, const ctype *element, char *to, int64_t count) {
  lua_State *L = m->L;
  marshal_step step = {.outer = m->step};
  m->step = &step;
  for (step.item = write_numbers(m, index, element, to, count) + 1; step.item <= count;
       step.item++, lua_pop(L, 1)) {
    lua_rawgeti(L, index, step.item);
    write_value(m, lua_gettop(L), element, to + (size_t)(step.item - 1) * element->size);
  }
  m->step = step.outer;
}

/* Copies a record or an array from a C value, whose pointers may need what that value has pinned. */
static bool copy_value(marshal *m, int index, const ctype *type, void *to) {
  const cvalue *value = value_test(m->L, m->state, index);
  bool is_array = type->kind == CTYPE_ARRAY;
  if (!value || !value->target || !ctype_matches(value->target, is_array ? type->target : type)) return false;
  if (is_array ? value->count != type->count : !value->target->layout) return false;
  memmove(to, value_check_memory(m, value), type->size);
  value_borrow_pins(m, index, type, to);
  m->stores_tensors |= value->root->stores_tensors;
  if (m->effects && value->root->stores_tensors && type->has_pointers) effects_add_stored(m, index);
  return true;
}

static void write_array(marshal *m, int index, const ctype *type, char *to) {
  lua_State *L = m->L;
  if (copy_value(m, index, type, to)) return;
  bool is_text = lua_type(L, index) == LUA_TSTRING && ctype_is_byte(type->target);
  if (!is_text && !lua_istable(L, index)) value_expected(m, type, "a sequence", index);
  lua_Integer count = is_text ? (lua_Integer)lua_rawlen(L, index) : marshal_check_list(m, index, type);
  lua_Integer room = type->count - (is_text && type->target->role == ROLE_CHAR); /* for the NUL */
  if (count > 0 && count > room) marshal_fail(m, type, "%I elements do not fit", count);
  memset(to, 0, type->size);
  if (is_text)
    memcpy(to, lua_tostring(L, index), (size_t)count);
  else
    write_items(m, index, type->target, to, count);
}

static void write_record(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  if (type->lanes == 1 && dtype_kind_of(type->dtype) >= KIND_FLOAT && lua_type(L, index) == LUA_TNUMBER)
    write_float(m, index, type, to);
  else if (lua_istable(L, index))
    write_fields(m, index, type, to);
  else if (!copy_value(m, index, type, to))
    value_refuse(m, type, type, "a table of fields or a value of that type", index);
}

/* Pointers: tensors, C values, strings, tables and functions. */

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

static const char *push_device_words(marshal *m, kiln_device device) {
  return device.device_type == KILN_CPU ? "the cpu" : device_push_name(m->L, m->state, device);
}

/* A call's device is that of its first tensor that is not on the CPU. */
static void note_device(marshal *m, kiln_device device) {
  if (device.device_type == KILN_CPU || m->saw_device) return;
  m->saw_device = true;
  m->device = device;
}

static void check_device(marshal *m, const ctype *type, kiln_device device) {
  if (m->call && m->call->function->takes_devices) {
    note_device(m, device);
    return;
  }
  kiln_device wanted = m->for_kernel ? m->device : KILN_DEVICE_CPU;
  if (device.device_type != wanted.device_type)
    marshal_fail(m, type, "expected a %s tensor, got one on %s", device_use(m->L, m->state, wanted)->name,
                 push_device_words(m, device));
  if (!m->for_kernel) return;
  if (m->saw_device && !device_equal(wanted, device))
    marshal_fail(m, type, "expected a tensor on %s like the others, got one on %s",
                 push_device_words(m, wanted), push_device_words(m, device));
  m->saw_device = true;
  m->device = device;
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
  if (t->is_read_only && !type->is_const)
    marshal_fail(m, type, "the tensor is read-only, and the pointer is not const; pass a copy");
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
  } else {
    note_device(m, t->view.device);
  }
  note_tensor(m, type, t);
  if (is_view) {
    *extent = 1;
    return &t->view;
  }
  *extent = is_untyped(target) ? (int64_t)tensor_bytes(t) : t->numel / target->lanes;
  return t->view.data;
}

static bool is_finalizer_of(const bound_function *function, const cvalue *value) {
  const void *finalizer = value->root->finalizer;
  return finalizer && (finalizer == function || finalizer == function->variadic) &&
         value->address == value->root->address;
}

static void *from_value(marshal *m, int index, const ctype *type, cvalue *value, int64_t *extent) {
  const ctype *target = type->target;
  value_check_open(m, value);
  if (value->target && !is_untyped(target) && !ctype_matches(value->target, target)) refuse(m, index, type);
  if (value->is_const && !type->is_const)
    marshal_fail(m, type, "C may write through it, but the pointer is to const");
  tensor *source = value->root->source;
  if (m->for_kernel && source) check_device(m, type, source->view.device);
  if (source && m->call && m->call->function->takes_devices) note_device(m, source->view.device);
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
  if (m->call && m->step && m->step->argument && is_finalizer_of(m->call->function, value))
    m->call->closed = value->root;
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
  char *copy = value_push_guarded(m, check_size(m, type->target, count), type->target->align, spare, &placed);
  marshal_pin(m);
  if (m->effects && !type->is_const) effects_add(m, (use){ACCESS_WRITE, .copy = placed});
  return copy;
}

static void *from_table(marshal *m, int index, const ctype *type, int64_t *extent) {
  const ctype *target = type->target;
  if (marshal_is_one_record(m->L, index, target)) {
    char *record = allocate_copy(m, type, 1, target->size);
    write_value(m, index, target, record);
    memcpy(marshal_original_of(record, target), record, target->size);
    *extent = 1;
    return record;
  }
  if (!takes_sequence(type)) refuse(m, index, type);
  *extent = marshal_check_list(m, index, type);
  char *items = allocate_copy(m, type, (size_t)*extent + 1, 0); /* and a null or zero to end it */
  write_items(m, index, target, items, *extent);
  return items;
}

static bool is_array_to_write_back(marshal *m, int index, const cmember *parameter) {
  const ctype *type = parameter->type;
  return parameter->is_array && m->call && lua_istable(m->L, index) && type->target->size &&
         type->target->role != ROLE_TENSOR && !takes_sequence(type) &&
         !marshal_is_one_record(m->L, index, type->target);
}

/* The copy is kept twice, as a record's is, and the pins have its count under minus the argument's number. An
 * empty table is for a result, and gets the elements that the parameter's bound spells out. */
static void *from_array_table(marshal *m, int index, const cmember *parameter, int64_t *extent) {
  const ctype *type = parameter->type;
  const char *bound = parameter->length_text;
  int64_t given = marshal_check_list(m, index, type);
  *extent = !given && bound && !bound[strspn(bound, "0123456789")] ? strtoll(bound, NULL, 10) : given;
  size_t size = check_size(m, type->target, (size_t)*extent);
  char *items = allocate_copy(m, type, (size_t)*extent, size);
  write_items(m, index, type->target, items, given);
  memcpy(items + size + GUARD_ROOM, items, size);
  lua_pushinteger(m->L, *extent);
  lua_rawseti(m->L, m->pins, -m->step->argument);
  return items;
}

static void *from_function(marshal *m, int index, const ctype *type) {
  const bound_function *bound = call_test_function(m->L, m->state, index);
  if (!bound) {
    void *address = callback_push(m, index, type->target);
    marshal_pin(m);
    return address;
  }
  if (!ctype_matches(bound->type, type->target))
    marshal_fail(m, type, "'%s' is %s", bound->name, bound->type->name);
  return bound->address;
}

/* One of Kiln's objects that stands for a library's handle. Its __pointer, which is on top of the stack,
 * gives that handle and the tag of the struct that it points to. */
static void *from_handle(marshal *m, int index, const ctype *type) {
  lua_State *L = m->L;
  lua_pushvalue(L, index);
  lua_call(L, 1, 2);
  void *handle = lua_touserdata(L, -2);
  bool fits = is_untyped(type->target) || strstr(type->target->name, lua_tostring(L, -1));
  lua_pop(L, 2);
  if (!fits) refuse(m, index, type);
  return handle;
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
  if (kind == LUA_TUSERDATA && luaL_getmetafield(L, index, "__pointer")) return from_handle(m, index, type);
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

static void *read_pointer(marshal *m, int index, const ctype *type, int64_t *extent) {
  *extent = EXTENT_UNKNOWN;
  void *address = convert(m, index, type, extent);
  if (!m->step || !m->step->argument) { /* an argument itself is already on the stack */
    lua_pushvalue(m->L, index);
    marshal_pin(m);
  }
  if (!m->call && !m->for_kernel) keep_stored_tensor(m, index, type);
  return address;
}

/* Any value, and argument lists. */

static void write_value(marshal *m, int index, const ctype *type, void *to) {
  luaL_checkstack(m->L, 8, "a value nests too deeply");
  if (type->converter) return type->converter->write(m, index, type, to);
  int64_t integer, extent;
  switch (type->kind) {
  case CTYPE_BOOL:
  case CTYPE_INT:
    integer = read_integer(m, index, type, type->min, type->max);
    memcpy(to, &integer, type->size); /* little-endian */
    break;
  case CTYPE_FLOAT: write_float(m, index, type, to); break;
  case CTYPE_POINTER: memcpy(to, &(void *){read_pointer(m, index, type, &extent)}, sizeof(void *)); break;
  case CTYPE_ARRAY: write_array(m, index, type, to); break;
  case CTYPE_RECORD: write_record(m, index, type, to); break;
  default: marshal_fail(m, type, "no Lua value can stand for this type");
  }
}

void marshal_write(marshal *m, int index, const ctype *type, void *to) {
  write_value(m, index, type, to);
}

void marshal_write_items(marshal *m, int index, const ctype *element, void *to, int64_t count) {
  write_items(m, index, element, to, count);
}

void *marshal_read_pointer(marshal *m, int index, const ctype *type, int64_t *extent) {
  return read_pointer(m, index, type, extent);
}

static void push_pins(marshal *m) {
  luaL_checkstack(m->L, 12, NULL);
  lua_pushnil(m->L);
  m->pins = lua_gettop(m->L);
}

void marshal_store(marshal *m, int index, const ctype *type, void *to) {
  index = lua_absindex(m->L, index);
  push_pins(m);
  if (type->kind != CTYPE_RECORD && type->kind != CTYPE_ARRAY) {
    write_value(m, index, type, to);
    return;
  }
  void *draft = value_push_memory(m->L, type->size, type->align);
  write_value(m, index, type, draft);
  memcpy(to, draft, type->size);
  lua_pop(m->L, 1);
}

static int64_t read_argument(marshal *m, int index, const cmember *parameter, slot *to) {
  const ctype *type = parameter->type;
  int64_t extent = EXTENT_UNKNOWN;
  if (is_array_to_write_back(m, index, parameter)) {
    to->p = from_array_table(m, index, parameter, &extent);
  } else if (type->kind == CTYPE_POINTER) {
    to->p = read_pointer(m, index, type, &extent);
  } else if (type->kind == CTYPE_INT || type->kind == CTYPE_BOOL) {
    to->i = read_integer(m, index, type, type->min, type->max);
  } else if (marshal_is_indirect(type)) {
    to->p = marshal_allocate(m, type, 1);
    write_value(m, index, type, to->p);
  } else {
    to->i = 0;
    write_value(m, index, type, to);
  }
  return extent;
}

static void check_length(marshal *m, const cmember *parameter, slot *slots, int64_t extent) {
  int64_t length = 0;
  if (!parameter->length_steps && !parameter->length_stub) return; /* it names what the glue cannot see */
  if (!parameter->length_steps)
    length = call_compute_length(m->call, ctype_stub(m->L, m->owner, parameter->length_stub), slots);
  else if (!length_evaluate(parameter, slots, &length))
    bind_raise(m->L, "%s needs '%s' elements, which overflows or divides by zero", marshal_push_place(m),
               parameter->length_text);
  if (length < 0)
    bind_raise(m->L, "%s needs '%s' elements, but that is %I", marshal_push_place(m), parameter->length_text,
               (lua_Integer)length);
  if (extent == EXTENT_UNKNOWN || extent >= length) return;
  const char *unit = parameter->type->target->kind == CTYPE_VOID ? "byte" : "element";
  const char *place = marshal_push_place(m), *plural = extent == 1 ? "" : "s";
  if (parameter->length_text[strspn(parameter->length_text, "0123456789")] == '\0')
    bind_raise(m->L, "%s has %I %s%s, but needs %I", place, (lua_Integer)extent, unit, plural,
               (lua_Integer)length);
  bind_raise(m->L, "%s has %I %s%s, but '%s' is %I", place, (lua_Integer)extent, unit, plural,
             parameter->length_text, (lua_Integer)length);
}

void marshal_arguments(marshal *m, const ctype *function, int first, int count, slot *slots) {
  int expected = function->member_count;
  if (count != expected)
    marshal_fail(m, NULL, "expected %d argument%s, got %d", expected, expected == 1 ? "" : "s", count);
  if (count > CTYPE_MAX_PARAMETERS)
    marshal_fail(m, NULL, "it has more than %d parameters", CTYPE_MAX_PARAMETERS);
  int64_t extents[CTYPE_MAX_PARAMETERS];
  marshal_step step = {0};
  push_pins(m);
  m->step = &step;
  for (int i = 0; i < count; i++) {
    step.argument = i + 1;
    step.name = function->members[i].name;
    extents[i] = read_argument(m, first + i, &function->members[i], &slots[i]);
  }
  for (int i = 0; i < count; i++) {
    step.argument = i + 1;
    step.name = function->members[i].name;
    if (function->members[i].length_text) check_length(m, &function->members[i], slots, extents[i]);
  }
  m->step = NULL;
}
