/* Lua values to C: numbers, records, arrays and argument lists. */
#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/call/effects.h"
#include "bind/call/frame.h"
#include "bind/call/length.h"
#include "bind/call/marshal_private.h"
#include "bind/core/list.h"
#include "bind/tensor/object.h"

static void add_path(luaL_Buffer *text, const marshal_step *step) {
  lua_State *L = text->L;
  if (!step) return;
  add_path(text, step->outer);
  luaL_addstring(text, step->outer ? ", " : ": ");
  if (step->argument)
    lua_pushfstring(L, step->name ? "argument %d '%s'" : "argument %d", step->argument, step->name);
  else if (step->name)
    lua_pushfstring(L, "field '%s'", step->name);
  else
    lua_pushfstring(L, "item %I", step->item);
  luaL_addvalue(text);
}

static const char *push_place(marshal *m) {
  luaL_Buffer text;
  luaL_checkstack(m->L, 8, NULL);
  luaL_buffinit(m->L, &text);
  luaL_addstring(&text, m->function);
  add_path(&text, m->step);
  luaL_pushresult(&text);
  return lua_tostring(m->L, -1);
}

void marshal_fail(marshal *m, const ctype *type, const char *format, ...) {
  const char *place = push_place(m);
  va_list arguments;
  va_start(arguments, format);
  const char *problem = lua_pushvfstring(m->L, format, arguments);
  va_end(arguments);
  if (type) bind_raise(m->L, "%s (%s): %s", place, type->name, problem);
  bind_raise(m->L, "%s: %s", place, problem);
}

void marshal_expected(marshal *m, const ctype *type, const char *expected, int index) {
  lua_State *L = m->L;
  const tensor *t = bind_tensor_test(L, m->state, index);
  const cvalue *value = value_test(L, m->state, index);
  const char *got = luaL_typename(L, index);
  if (t) got = lua_pushfstring(L, "a tensor of %s", dtype_table[t->dtype].name);
  if (value) got = value_push_type_name(L, value);
  if (!t && !value && lua_type(L, index) == LUA_TNUMBER) got = luaL_tolstring(L, index, NULL);
  marshal_fail(m, type, "expected %s, got %s", expected, got);
}

void marshal_make_pins(marshal *m) {
  if (!lua_isnil(m->L, m->pins)) return;
  lua_newtable(m->L);
  lua_replace(m->L, m->pins);
}

void marshal_pin(marshal *m) {
  marshal_make_pins(m);
  lua_rawseti(m->L, m->pins, (lua_Integer)lua_rawlen(m->L, m->pins) + 1);
}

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

void *marshal_allocate_guarded(marshal *m, const ctype *type, size_t count, size_t spare, guard *placed) {
  void *memory = value_push_guarded(m, check_size(m, type, count), type->align, spare, placed);
  marshal_pin(m);
  return memory;
}

int64_t marshal_check_list(marshal *m, int index, const ctype *type) {
  const char *flaw = bind_list_flaw(m->L, index);
  if (flaw) marshal_fail(m, type, "expected a sequence, but %s", flaw);
  return (int64_t)lua_rawlen(m->L, index);
}

static int64_t read_integer(marshal *m, int index, const ctype *type, int64_t min, int64_t max) {
  lua_State *L = m->L;
  if (type->kind == CTYPE_BOOL && lua_isboolean(L, index)) return lua_toboolean(L, index);
  const char *expected = type->kind == CTYPE_BOOL ? "a boolean" : "an integer";
  if (lua_type(L, index) != LUA_TNUMBER) marshal_expected(m, type, expected, index);
  int is_integer;
  lua_Integer integer = lua_tointegerx(L, index, &is_integer);
  if (is_integer && integer >= min && integer <= max) return integer;
  double number = lua_tonumber(L, index);
  if (!is_integer && !(number >= 0x1p63 || number < -0x1p63)) marshal_expected(m, type, expected, index);
  bool is_uint64 = max == INT64_MAX && !type->is_signed;
  if (is_uint64 && number > 0 && number < 0x1p64) return (int64_t)(uint64_t)number;
  const char *text = luaL_tolstring(L, index, NULL);
  if (is_uint64) marshal_fail(m, type, "%s does not fit in 64 bits", text);
  marshal_fail(m, type, "%s is out of range (%I to %I)", text, (lua_Integer)min, (lua_Integer)max);
}

static void write_float(marshal *m, int index, const ctype *type, void *to) {
  if (lua_type(m->L, index) != LUA_TNUMBER) marshal_expected(m, type, "a number", index);
  double number = lua_tonumber(m->L, index);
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

static bool overlap(const cmember *a, const cmember *b) {
  size_t a_start = a->offset * 8 + (size_t)a->bit_offset, b_start = b->offset * 8 + (size_t)b->bit_offset;
  size_t a_bits = a->bit_size ? (size_t)a->bit_size : a->type->size * 8;
  size_t b_bits = b->bit_size ? (size_t)b->bit_size : b->type->size * 8;
  return a_start < b_start + b_bits && b_start < a_start + a_bits;
}

const cmember *marshal_find_rival(lua_State *L, int table, const ctype *record, const cmember *member) {
  for (int i = 0; record->has_overlap && i < record->member_count; i++) {
    const cmember *other = &record->members[i];
    if (other == member || !other->name || !overlap(other, member)) continue;
    lua_pushstring(L, other->name);
    bool is_named = lua_rawget(L, table) != LUA_TNIL, is_placed = lua_rawgeti(L, table, i + 1) != LUA_TNIL;
    lua_pop(L, 2);
    if (is_named || is_placed) return other;
  }
  return NULL;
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
      marshal_write(m, value, member->type, to + member->offset);
    m->step = step.outer;
  }
}

void marshal_write_items(marshal *m, int index, const ctype *element, char *to, int64_t count) {
  lua_State *L = m->L;
  marshal_step step = {.outer = m->step};
  m->step = &step;
  for (step.item = 1; step.item <= count; step.item++, lua_pop(L, 1)) {
    lua_rawgeti(L, index, step.item);
    marshal_write(m, lua_gettop(L), element, to + (size_t)(step.item - 1) * element->size);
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
  if (!is_text && !lua_istable(L, index)) marshal_expected(m, type, "a sequence", index);
  lua_Integer count = is_text ? (lua_Integer)lua_rawlen(L, index) : marshal_check_list(m, index, type);
  lua_Integer room = type->count - (is_text && type->target->role == ROLE_CHAR); /* for the NUL */
  if (count > 0 && count > room) marshal_fail(m, type, "%I elements do not fit", count);
  memset(to, 0, type->size);
  if (is_text)
    memcpy(to, lua_tostring(L, index), (size_t)count);
  else
    marshal_write_items(m, index, type->target, to, count);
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

void marshal_write(marshal *m, int index, const ctype *type, void *to) {
  luaL_checkstack(m->L, 8, "a value nests too deeply");
  int64_t integer, extent;
  switch (type->kind) {
  case CTYPE_BOOL:
  case CTYPE_INT:
    integer = read_integer(m, index, type, type->min, type->max);
    memcpy(to, &integer, type->size); /* little-endian */
    break;
  case CTYPE_FLOAT: write_float(m, index, type, to); break;
  case CTYPE_POINTER: memcpy(to, &(void *){marshal_pointer(m, index, type, &extent)}, sizeof(void *)); break;
  case CTYPE_ARRAY: write_array(m, index, type, to); break;
  case CTYPE_RECORD: write_record(m, index, type, to); break;
  default: marshal_fail(m, type, "no Lua value can stand for this type");
  }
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
    marshal_write(m, index, type, to);
    return;
  }
  void *draft = value_push_memory(m->L, type->size, type->align);
  marshal_write(m, index, type, draft);
  memcpy(to, draft, type->size);
  lua_pop(m->L, 1);
}

static int64_t read_argument(marshal *m, int index, const ctype *type, slot *to) {
  int64_t extent = EXTENT_UNKNOWN;
  if (type->kind == CTYPE_POINTER) {
    to->p = marshal_pointer(m, index, type, &extent);
  } else if (type->kind == CTYPE_INT || type->kind == CTYPE_BOOL) {
    to->i = read_integer(m, index, type, type->min, type->max);
  } else if (marshal_is_indirect(type)) {
    to->p = marshal_allocate(m, type, 1);
    marshal_write(m, index, type, to->p);
  } else {
    to->i = 0;
    marshal_write(m, index, type, to);
  }
  return extent;
}

static void check_length(marshal *m, const cmember *parameter, slot *slots, int64_t extent) {
  int64_t length = 0;
  if (!parameter->length_steps)
    length = call_compute_length(m->call, ctype_stub(m->L, m->owner, parameter->length_stub), slots);
  else if (!length_evaluate(parameter, slots, &length))
    bind_raise(m->L, "%s needs '%s' elements, which overflows or divides by zero", push_place(m),
               parameter->length_text);
  if (length < 0)
    bind_raise(m->L, "%s needs '%s' elements, but that is %I", push_place(m), parameter->length_text,
               (lua_Integer)length);
  if (extent == EXTENT_UNKNOWN || extent >= length) return;
  const char *unit = parameter->type->target->kind == CTYPE_VOID ? "byte" : "element";
  const char *place = push_place(m), *plural = extent == 1 ? "" : "s";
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
    step.argument = i + 1, step.name = function->members[i].name;
    extents[i] = read_argument(m, first + i, function->members[i].type, &slots[i]);
  }
  for (int i = 0; i < count; i++) {
    step.argument = i + 1, step.name = function->members[i].name;
    if (function->members[i].length_text) check_length(m, &function->members[i], slots, extents[i]);
  }
  m->step = NULL;
}
