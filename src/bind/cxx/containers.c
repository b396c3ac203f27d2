#include "bind/cxx/containers.h"

#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/marshal_to_lua.h"
#include "bind/cxx/wire.h"
#include "bind/tensor/recorder.h"

static void write_string(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  if (lua_type(L, index) != LUA_TSTRING) value_expected(m, type, "a string", index);
  *(cxx_extent *)to = (cxx_extent){(void *)lua_tostring(L, index), (int64_t)lua_rawlen(L, index)};
  if (m->step && m->step->argument) return;
  lua_pushvalue(L, index);
  marshal_pin(m);
}

static void push_string(marshal *m, const ctype *type, const void *from) {
  const cxx_extent *wire = from;
  (void)type;
  lua_pushlstring(m->L, wire->data, (size_t)wire->count);
}

/* Lists and views. If C has their items' type, their one member is a pointer to it. */

static int64_t check_sequence(marshal *m, int index, const ctype *type) {
  if (!lua_istable(m->L, index)) value_expected(m, type, "a sequence", index);
  return marshal_check_list(m, index, type);
}

static void write_list(marshal *m, int index, const ctype *type, void *to) {
  cxx_extent *wire = to;
  int kind = lua_type(m->L, index);
  bool is_text = kind == LUA_TSTRING && ctype_is_byte(type->target);
  if (type->member_count && (kind == LUA_TUSERDATA || is_text || !type->is_const)) {
    wire->data = marshal_read_pointer(m, index, type->members[0].type, &wire->count);
    if (wire->count == EXTENT_UNKNOWN) marshal_fail(m, type, "the pointer's length is not known");
  } else {
    wire->count = check_sequence(m, index, type);
    wire->data = marshal_allocate(m, type->target, (size_t)wire->count);
    marshal_write_items(m, index, type->target, wire->data, wire->count);
  }
  if (type->count >= 0 && wire->count != type->count)
    marshal_fail(m, type, "expected %I elements, got %I", (lua_Integer)type->count, (lua_Integer)wire->count);
}

/* A table would be copied, and what C++ writes would be lost. */
static void write_view(marshal *m, int index, const ctype *type, void *to) {
  if (!type->is_const && lua_istable(m->L, index))
    marshal_fail(m, type, "expected a tensor, got table (it could be copied if the items were const)");
  write_list(m, index, type, to);
}

static void push_list(marshal *m, const ctype *type, const void *from) {
  const cxx_extent *wire = from;
  luaL_checkstack(m->L, 8, NULL);
  lua_createtable(m->L, wire->count < INT32_MAX ? (int)wire->count : 0, 0);
  for (int64_t i = 0; i < wire->count; i++) {
    marshal_push(m, type->target, (const char *)wire->data + (size_t)i * type->target->size);
    lua_rawseti(m->L, -2, i + 1);
  }
}

static void *write_new(marshal *m, int index, const ctype *type) {
  void *wire = marshal_allocate(m, type, 1);
  marshal_write(m, index, type, wire);
  return wire;
}

static void write_optional(marshal *m, int index, const ctype *type, void *to) {
  *(cxx_extent *)to = (cxx_extent){lua_isnil(m->L, index) ? NULL : write_new(m, index, type->target), 0};
}

static void push_optional(marshal *m, const ctype *type, const void *from) {
  const cxx_extent *wire = from;
  if (wire->data)
    marshal_push(m, type->target, wire->data);
  else
    lua_pushnil(m->L);
}

/* Tuples and maps. A map is a list of tuples of two. */

static void **allocate_tuple(marshal *m, const ctype *type, cxx_extent *wire) {
  static const ctype address = {.size = sizeof(void *), .align = sizeof(void *)};
  *wire = (cxx_extent){marshal_allocate(m, &address, (size_t)type->member_count), type->member_count};
  return wire->data;
}

static void write_tuple(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  if (!lua_istable(L, index)) value_expected(m, type, "a sequence", index);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    lua_Integer position = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    if (position < 1 || position > type->member_count)
      marshal_fail(m, type, "expected %d items, but got one at %s", type->member_count,
                   luaL_tolstring(L, -2, NULL));
  }
  void **items = allocate_tuple(m, type, to);
  marshal_step step = {.outer = m->step};
  m->step = &step;
  for (step.item = 1; step.item <= type->member_count; step.item++, lua_pop(L, 1)) {
    lua_rawgeti(L, index, step.item);
    items[step.item - 1] = write_new(m, lua_gettop(L), type->members[step.item - 1].type);
  }
  m->step = step.outer;
}

void container_push_all(marshal *m, const ctype *type, const void *wire) {
  if (type->converter != &container_tuple) return marshal_push(m, type, wire);
  void *const *items = ((const cxx_extent *)wire)->data;
  luaL_checkstack(m->L, type->member_count + 8, NULL);
  for (int i = 0; i < type->member_count; i++) marshal_push(m, type->members[i].type, items[i]);
}

static void push_tuple(marshal *m, const ctype *type, const void *from) {
  lua_createtable(m->L, type->member_count, 0);
  container_push_all(m, type, from);
  for (int i = type->member_count; i >= 1; i--) lua_rawseti(m->L, -i - 1, i);
}

static void write_map(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  const ctype *pair = type->target;
  if (!lua_istable(L, index)) value_expected(m, type, "a table", index);
  int64_t room = 0, count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) room++;
  cxx_extent *pairs = marshal_allocate(m, pair, (size_t)room);
  marshal_step step = {.outer = m->step};
  m->step = &step;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 2)) {
    if (count == room) marshal_fail(m, type, "the table grew while it was being read");
    int value = lua_gettop(L);
    step.name = luaL_tolstring(L, value - 1, NULL);
    void **items = allocate_tuple(m, pair, &pairs[count++]);
    items[0] = write_new(m, value - 1, pair->members[0].type);
    items[1] = write_new(m, value, pair->members[1].type);
  }
  m->step = step.outer;
  *(cxx_extent *)to = (cxx_extent){pairs, count};
}

static void push_map(marshal *m, const ctype *type, const void *from) {
  const cxx_extent *wire = from, *pairs = wire->data;
  lua_newtable(m->L);
  for (int64_t i = 0; i < wire->count; i++) {
    container_push_all(m, type->target, &pairs[i]);
    lua_rawset(m->L, -3);
  }
}

static void write_number(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  cxx_number *wire = to;
  if (lua_isinteger(L, index))
    *wire = (cxx_number){.integer = lua_tointeger(L, index), .kind = CXX_INTEGER};
  else if (lua_type(L, index) == LUA_TNUMBER)
    *wire = (cxx_number){.real = lua_tonumber(L, index), .kind = CXX_REAL};
  else if (lua_isboolean(L, index))
    *wire = (cxx_number){.integer = lua_toboolean(L, index), .kind = CXX_BOOLEAN};
  else
    value_expected(m, type, "a number", index);
}

static void push_number(marshal *m, const ctype *type, const void *from) {
  const cxx_number *wire = from;
  (void)type;
  if (wire->kind == CXX_INTEGER)
    lua_pushinteger(m->L, wire->integer);
  else if (wire->kind == CXX_REAL)
    lua_pushnumber(m->L, wire->real);
  else
    lua_pushboolean(m->L, wire->integer != 0);
}

/* References that a function may write through. One to a number has a member, the pointer to it. */

static void write_in_out(marshal *m, int index, const ctype *type, void *to) {
  bool is_memory = lua_type(m->L, index) == LUA_TUSERDATA;
  int64_t extent = 1;
  if (!type->member_count && is_memory && type->target->converter == &container_list)
    marshal_fail(m, type,
                 "expected a sequence, since C++ may change it (a tensor could be copied if it were const)");
  if (!type->member_count) return marshal_write(m, index, type->target, to);
  *(void **)to = is_memory ? marshal_read_pointer(m, index, type->members[0].type, &extent)
                           : write_new(m, index, type->target);
  if (!extent) marshal_fail(m, type, "it has no elements");
}

static void refill(lua_State *L, int table) {
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    lua_pushvalue(L, -2);
    lua_pushnil(L);
    lua_rawset(L, table);
  }
  for (lua_pushnil(L); lua_next(L, -2); lua_rawset(L, table)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  lua_pop(L, 1);
}

void container_give_back(marshal *m, int argument, const ctype *type, const void *wire) {
  lua_State *L = m->L;
  if (type->member_count && lua_type(L, argument) == LUA_TUSERDATA) return;
  recorder_refuse_in_step(L, m->state, m->function, "writes to a Lua value");
  marshal_push(m, type->target, wire);
  if (lua_istable(L, argument) && lua_istable(L, -1)) refill(L, argument);
}

const ctype_converter container_string = {.write = write_string, .push = push_string};
const ctype_converter container_list = {.write = write_list, .push = push_list};
const ctype_converter container_view = {.write = write_view, .push = push_list};
const ctype_converter container_optional = {.write = write_optional, .push = push_optional};
const ctype_converter container_tuple = {.write = write_tuple, .push = push_tuple};
const ctype_converter container_map = {.write = write_map, .push = push_map};
const ctype_converter container_number = {.write = write_number, .push = push_number};
const ctype_converter container_in_out = {.write = write_in_out};
