/* Keeping alive what C pointers point into. A table of pins maps the address of each pointer that Lua stored
 * to what it needs. The table is the root value's when Lua owns the memory, and else the type graph's. */
#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/call/marshal_private.h"
#include "bind/tensor/object.h"

typedef void pointer_visitor(marshal *m, int pins, const char *place, void *pointer);

/* `bytes` holds what is, or is about to be, at `place`. */
static void visit_pointers(marshal *m, int pins, const ctype *type, const char *place, const char *bytes,
                           pointer_visitor *visit) {
  if (!type->has_pointers) return;
  if (type->kind == CTYPE_POINTER) {
    void *pointer;
    memcpy(&pointer, bytes, sizeof pointer);
    visit(m, pins, place, pointer);
  }
  for (int64_t i = 0; type->kind == CTYPE_ARRAY && i < type->count; i++) {
    size_t offset = (size_t)i * type->target->size;
    visit_pointers(m, pins, type->target, place + offset, bytes + offset, visit);
  }
  for (int i = 0; type->kind == CTYPE_RECORD && i < type->member_count; i++) {
    const cmember *field = &type->members[i];
    visit_pointers(m, pins, field->type, place + field->offset, bytes + field->offset, visit);
  }
}

int value_push_pins(lua_State *L, int index) {
  const cvalue *value = lua_touserdata(L, index);
  luaL_checkstack(L, 8, NULL);
  if (value->root == value && value->owns_memory)
    lua_pushvalue(L, index);
  else
    lua_getiuservalue(L, index, value->root->owns_memory ? VALUE_ROOT : VALUE_TYPES);
  int which = value->root->owns_memory ? VALUE_PINS : CTYPE_PINS;
  if (lua_getiuservalue(L, -1, which) == LUA_TNIL) {
    lua_newtable(L);
    lua_copy(L, -1, -2);
    lua_setiuservalue(L, -3, which);
  }
  lua_remove(L, -2);
  return lua_gettop(L);
}

/* A pointer that was copied from another value needs what it needed there; any other, all of m->pins. */
static void keep_pointer(marshal *m, int pins, const char *place, void *pointer) {
  lua_State *L = m->L;
  if (!pointer || lua_isnil(L, m->pins))
    lua_pushnil(L);
  else if (lua_rawgetp(L, m->pins, pointer) == LUA_TNIL)
    lua_copy(L, m->pins, -1);
  lua_rawsetp(L, pins, place);
}

void value_keep_pins(marshal *m, int index, const ctype *type, const char *place, const char *bytes) {
  if (!type->has_pointers) return;
  cvalue *root = ((cvalue *)lua_touserdata(m->L, index))->root;
  root->stores_tensors |= m->stores_tensors && root->owns_memory;
  visit_pointers(m, value_push_pins(m->L, index), type, place, bytes, keep_pointer);
  lua_pop(m->L, 1);
}

static void borrow_pointer(marshal *m, int pins, const char *place, void *pointer) {
  lua_State *L = m->L;
  marshal_make_pins(m);
  if (lua_rawgetp(L, pins, place) == LUA_TNIL) lua_pushboolean(L, false), lua_remove(L, -2);
  lua_rawsetp(L, m->pins, pointer);
}

void value_borrow_pins(marshal *m, int index, const ctype *type, const char *copy) {
  if (!type->has_pointers) return;
  const cvalue *value = lua_touserdata(m->L, index);
  visit_pointers(m, value_push_pins(m->L, index), type, value->address, copy, borrow_pointer);
  lua_pop(m->L, 1);
}

static bool holds(const void *start, size_t size, const void *address) {
  return (uintptr_t)address - (uintptr_t)start <= size; /* one past the end is a valid pointer too */
}

static bool owns(marshal *m, int index, const void *address) {
  lua_State *L = m->L;
  const tensor *t = bind_tensor_test(L, m->state, index);
  const cvalue *value = value_test(L, m->state, index);
  if (t) return t->contiguous && holds(t->view.data, tensor_bytes(t), address);
  if (value) return value->root->count >= 0 && holds(value->root->address, value_bytes(value->root), address);
  if (lua_type(L, index) == LUA_TSTRING) return holds(lua_tostring(L, index), lua_rawlen(L, index), address);
  return lua_type(L, index) == LUA_TUSERDATA &&
         holds(lua_touserdata(L, index), lua_rawlen(L, index), address);
}

bool value_push_owner(marshal *m, const void *address) {
  lua_State *L = m->L;
  for (int i = 1; i <= m->argument_count; i++) {
    if (owns(m, i, address)) return lua_pushvalue(L, i), true;
  }
  for (size_t i = m->argument_count && lua_istable(L, m->pins) ? lua_rawlen(L, m->pins) : 0; i > 0; i--) {
    lua_rawgeti(L, m->pins, (lua_Integer)i);
    if (owns(m, lua_gettop(L), address)) return true;
    lua_pop(L, 1);
  }
  return false;
}

static void keep_owner(marshal *m, int pins, const char *place, void *pointer) {
  if (!pointer || !value_push_owner(m, pointer)) return;
  m->stores_tensors |= bind_tensor_test(m->L, m->state, -1) != NULL;
  lua_rawsetp(m->L, pins, place);
}

void value_keep_owners(marshal *m, const ctype *type) {
  if (!type->has_pointers || !m->argument_count) return;
  cvalue *value = lua_touserdata(m->L, -1);
  visit_pointers(m, value_push_pins(m->L, lua_gettop(m->L)), type, value->address, value->address,
                 keep_owner);
  value->stores_tensors = m->stores_tensors;
  lua_pop(m->L, 1);
}
