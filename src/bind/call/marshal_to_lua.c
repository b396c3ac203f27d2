#include "bind/call/marshal_to_lua.h"

#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/core/signs.h"
#include "bind/tensor/object.h"
#include "bind/tensor/recorder.h"

static void push_integer(marshal *m, const ctype *type, uint64_t bits, int width) {
  uint64_t sign = (uint64_t)1 << (width - 1);
  int64_t integer = (int64_t)(type->is_signed ? (bits ^ sign) - sign : bits);
  if (type->kind == CTYPE_BOOL) return lua_pushboolean(m->L, bits != 0);
  lua_pushinteger(m->L, integer);
  signs_note(m->state, integer, !type->is_signed);
}

void marshal_push_bits(marshal *m, const cmember *field, const char *record) {
  uint64_t bits = 0;
  for (int i = 0, at = field->bit_offset; i < field->bit_size; i++, at++)
    bits |= (uint64_t)(record[field->offset + (size_t)at / 8] >> at % 8 & 1) << i;
  push_integer(m, field->type, bits, field->bit_size);
}

static double read_float(const ctype *type, const void *from) {
  union {
    dtype_element element;
    long double extended;
  } copy;
  double number;
  memcpy(&copy, from, type->size);
  if (type->dtype == DTYPE_NONE) return (double)copy.extended;
  dtype_convert(&number, DTYPE_FLOAT64, &copy, type->dtype, 1);
  return number;
}

/* A pointer into an argument, on top of the stack, keeps that alive and ends when it does. */
static void attach_to_owner(marshal *m, cvalue *value) {
  lua_State *L = m->L;
  if (!value_push_owner(m, value->address)) return;
  if (value_test(L, m->state, -1)) {
    lua_insert(L, -2);
    value_attach(L, value, lua_gettop(L) - 1);
    lua_remove(L, -2);
    return;
  }
  value->source = bind_tensor_test(L, m->state, -1);
  lua_setiuservalue(L, -2, VALUE_MEMORY);
}

static void push_pointer(marshal *m, const ctype *type, const void *from) {
  void *address;
  memcpy(&address, from, sizeof address);
  if (!address)
    lua_pushnil(m->L);
  else if (type->is_const && type->target->role == ROLE_CHAR)
    value_push_string(m, address, EXTENT_UNKNOWN);
  else
    attach_to_owner(m, value_push_pointer(m, type, address));
}

void marshal_push(marshal *m, const ctype *type, const void *from) {
  uint64_t bits = 0;
  if (type->converter) {
    luaL_checkstack(m->L, 12, NULL);
    type->converter->push(m, type, from);
  } else if (type->kind == CTYPE_BOOL || type->kind == CTYPE_INT) {
    memcpy(&bits, from, type->size);
    push_integer(m, type, bits, (int)type->size * 8);
  } else if (marshal_is_number(type)) {
    lua_pushnumber(m->L, read_float(type, from));
  } else if (type->kind == CTYPE_POINTER) {
    push_pointer(m, type, from);
  } else if (type->kind == CTYPE_RECORD || type->kind == CTYPE_ARRAY) {
    memcpy(value_push_object(m, type)->address, from, type->size);
    value_keep_owners(m, type);
  } else {
    marshal_fail(m, type, "no Lua value can stand for this type");
  }
}

/* With the key on top of the stack, which it pops. */
static void write_back_part(marshal *m, int table, const ctype *type, const char *now, const char *before) {
  lua_State *L = m->L;
  lua_pushvalue(L, -1);
  if (lua_rawget(L, table) == LUA_TTABLE && type->kind != CTYPE_POINTER) {
    marshal_write_back(m, lua_gettop(L), type, now, before);
    lua_pop(L, 2);
    return;
  }
  lua_pop(L, 1);
  marshal_push(m, type, now);
  lua_rawset(L, table);
}

/* A field keeps the key that it was given by; one that was not given follows the rest of the table. */
static void push_key(lua_State *L, int table, const cmember *field, lua_Integer position,
                     bool is_positional) {
  bool is_named = field && field->name;
  if (is_named) {
    lua_pushstring(L, field->name);
    bool has_name = lua_rawget(L, table) != LUA_TNIL,
         has_position = lua_rawgeti(L, table, position) != LUA_TNIL;
    lua_pop(L, 2);
    is_named = has_name || !(has_position || is_positional);
  }
  if (is_named)
    lua_pushstring(L, field->name);
  else
    lua_pushinteger(L, position);
}

/* An array's table must stay a list, so the elements before its last get values, a null pointer included. */
static void fill_holes(marshal *m, int table, const ctype *array, const char *now) {
  lua_State *L = m->L;
  bool is_inside = false;
  for (int64_t position = array->count; position >= 1; position--, lua_pop(L, 1)) {
    bool is_absent = lua_rawgeti(L, table, position) == LUA_TNIL;
    is_inside |= !is_absent;
    if (!is_absent || !is_inside) continue;
    if (array->target->kind == CTYPE_POINTER)
      value_push(m)->count = 0;
    else
      marshal_push(m, array->target, now + (size_t)(position - 1) * array->target->size);
    lua_rawseti(L, table, position);
  }
}

void marshal_write_back(marshal *m, int index, const ctype *type, const char *now, const char *before) {
  lua_State *L = m->L;
  recorder_refuse_in_step(L, m->state, m->function, "writes to a Lua table");
  luaL_checkstack(L, 8, NULL);
  bool is_array = type->kind == CTYPE_ARRAY, is_positional = lua_rawlen(L, index) > 0;
  for (int64_t i = 0; i < (is_array ? type->count : type->member_count); i++) {
    const cmember *field = is_array ? NULL : &type->members[i];
    const ctype *part = field ? field->type : type->target;
    size_t offset = field ? field->offset : (size_t)i * part->size;
    size_t size =
        field && field->bit_size ? (size_t)(field->bit_offset + field->bit_size + 7) / 8 : part->size;
    if (field && marshal_find_rival(L, index, type, field)) continue;
    push_key(L, index, field, i + 1, is_positional);
    lua_pushvalue(L, -1);
    int given = lua_rawget(L, index);
    lua_pop(L, 1);
    bool is_absent_number = given == LUA_TNIL && part->kind <= CTYPE_FLOAT;
    bool is_row = given == LUA_TTABLE && is_array && part->kind == CTYPE_ARRAY; /* which may lack numbers */
    if (!is_absent_number && !is_row && memcmp(now + offset, before + offset, size) == 0) {
      lua_pop(L, 1);
      continue;
    }
    if (field && field->bit_size) {
      marshal_push_bits(m, field, now);
      lua_rawset(L, index);
    } else {
      write_back_part(m, index, part, now + offset, before + offset);
    }
  }
  if (is_array && type->target->kind > CTYPE_FLOAT) fill_holes(m, index, type, now);
}

/* Gives the table a list for each row that it lacks. */
static void add_rows(lua_State *L, int table, const ctype *array) {
  luaL_checkstack(L, 4, NULL);
  for (int64_t position = 1; array->target->kind == CTYPE_ARRAY && position <= array->count; position++) {
    if (lua_rawgeti(L, table, position) == LUA_TNIL) {
      lua_newtable(L);
      lua_copy(L, -1, -2);
      lua_rawseti(L, table, position);
    }
    if (lua_istable(L, -1)) add_rows(L, lua_gettop(L), array->target);
    lua_pop(L, 1);
  }
}

bool marshal_write_back_array(marshal *m, int argument, const ctype *element, char *items) {
  bool was_copied = lua_rawgeti(m->L, m->pins, -argument) != LUA_TNIL;
  ctype array = {.kind = CTYPE_ARRAY, .target = element, .count = lua_tointeger(m->L, -1)};
  lua_pop(m->L, 1);
  if (!was_copied) return false;
  array.size = (size_t)array.count * element->size;
  add_rows(m->L, argument, &array);
  marshal_write_back(m, argument, &array, items, marshal_original_of(items, &array));
  return true;
}
