/* Making, checking and describing C values. */
#include "bind/call/cvalue.h"

#include <string.h>

#include "bind/call/marshal_private.h"
#include "bind/tensor/object.h"
#include "fault/fault.h"

static const char metatable_key;

cvalue *value_test(lua_State *L, const bind_state *state, int index) {
  if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) return NULL;
  bool matches = lua_topointer(L, -1) == state->value_metatable;
  lua_pop(L, 1);
  if (!matches) return NULL;
  cvalue *value = lua_touserdata(L, index);
  value->address = (void *)((uintptr_t)value->address + (value->root->moved - value->moved));
  value->moved = value->root->moved;
  return value;
}

const char *value_push_type_name(lua_State *L, const cvalue *value) {
  const char *name = value->target ? value->target->name : "void",
             *qualifier = value->is_const ? "const " : "";
  if (value->is_pointer) return lua_pushfstring(L, "%s%s%s*", qualifier, name, strchr(name, '*') ? "" : " ");
  if (value->count == 1 && value->target && value->target->kind == CTYPE_RECORD)
    return lua_pushfstring(L, "%s%s", qualifier, name);
  if (value->count < 0) return lua_pushfstring(L, "%s%s[]", qualifier, name);
  return lua_pushfstring(L, "%s%s[%I]", qualifier, name, (lua_Integer)value->count);
}

static cvalue *check_self(lua_State *L) {
  cvalue *value = value_test(L, lua_touserdata(L, lua_upvalueindex(1)), 1);
  luaL_argexpected(L, value, 1, "C value");
  return value;
}

static int value_tostring(lua_State *L) {
  const cvalue *value = check_self(L);
  const char *name = value_push_type_name(L, value);
  if (value->root->is_closed || !value->address)
    lua_pushfstring(L, "%s: %s", name, value->root->is_closed ? "closed" : "null");
  else
    lua_pushfstring(L, "%s: %p", name, value->address);
  return 1;
}

static int value_equal(lua_State *L) {
  const bind_state *state = lua_touserdata(L, lua_upvalueindex(1));
  const cvalue *a = value_test(L, state, 1), *b = value_test(L, state, 2);
  lua_pushboolean(L, a && b && a->address == b->address);
  return 1;
}

static int value_length(lua_State *L) {
  const cvalue *value = check_self(L);
  if (value->count < 0) bind_raise(L, "the length of %s is not known", value_push_type_name(L, value));
  lua_pushinteger(L, value->count);
  return 1;
}

static void push_metatable(lua_State *L, bind_state *state) {
  static const luaL_Reg methods[] = {{"__index", value_index},
                                     {"__newindex", value_assign},
                                     {"__close", value_close},
                                     {"__tostring", value_tostring},
                                     {"__eq", value_equal},
                                     {"__len", value_length},
                                     {NULL, NULL}};
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &metatable_key) != LUA_TNIL) return;
  lua_pop(L, 1);
  lua_newtable(L);
  lua_pushlightuserdata(L, state);
  luaL_setfuncs(L, methods, 1);
  lua_pushliteral(L, "kiln.value");
  lua_setfield(L, -2, "__metatable");
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &metatable_key);
  state->value_metatable = lua_topointer(L, -1);
}

cvalue *value_push(marshal *m) {
  lua_State *L = m->L;
  luaL_checkstack(L, 6, NULL);
  cvalue *value = lua_newuserdatauv(L, sizeof *value, VALUE_USER_VALUES);
  *value = (cvalue){.count = EXTENT_UNKNOWN, .root = value, .is_pointer = true};
  push_metatable(L, m->state);
  lua_setmetatable(L, -2);
  if (m->owner) lua_pushvalue(L, m->owner), lua_setiuservalue(L, -2, VALUE_TYPES);
  return value;
}

cvalue *value_push_pointer(marshal *m, const ctype *pointer, void *address) {
  cvalue *value = value_push(m);
  value->address = address;
  value->target = pointer->target->kind == CTYPE_VOID ? NULL : pointer->target;
  value->is_const = pointer->is_const;
  return value;
}

void *value_push_memory(lua_State *L, size_t size, size_t align) {
  char *memory = lua_newuserdatauv(L, size + align, 0);
  return memset(memory + -(uintptr_t)memory % align, 0, size);
}

void *value_push_guarded(marshal *m, size_t size, size_t align, size_t spare, guard *placed) {
  char *first =
      (char *)lua_newuserdatauv(m->L, GUARD_BYTES + align + size + GUARD_ROOM + spare, 0) + GUARD_BYTES;
  char *memory = memset(first + -(uintptr_t)first % align, 0, size);
  guard_place(placed, memory, size, m->state->guards_placed++);
  return memory;
}

cvalue *value_push_object(marshal *m, const ctype *type) {
  bool is_array = type->kind == CTYPE_ARRAY;
  cvalue *value = value_push(m);
  value->address = value_push_guarded(m, type->size, type->align, 0, &value->guard);
  lua_setiuservalue(m->L, -2, VALUE_MEMORY);
  value->target = is_array ? type->target : type;
  value->count = !is_array ? 1 : type->count < 0 ? 0 : type->count;
  value->is_pointer = false;
  value->owns_memory = true;
  return value;
}

void value_attach(lua_State *L, cvalue *part, int whole) {
  const cvalue *value = lua_touserdata(L, whole);
  part->root = value->root;
  part->moved = value->root->moved;
  if (value->root == value)
    lua_pushvalue(L, whole);
  else
    lua_getiuservalue(L, whole, VALUE_ROOT);
  lua_setiuservalue(L, -2, VALUE_ROOT);
}

void value_push_base(marshal *m, int index) {
  lua_State *L = m->L;
  const cvalue *value = lua_touserdata(L, index);
  cvalue *root = value->root;
  if (root == value)
    lua_pushvalue(L, index);
  else
    lua_getiuservalue(L, index, VALUE_ROOT);
  int holder = lua_gettop(L);
  if (!root->source || lua_getiuservalue(L, holder, VALUE_MEMORY) == LUA_TNIL) {
    lua_settop(L, holder);
    if (!root->viewed) {
      kiln_tensor nothing = {.data = value->address,
                             .device = KILN_DEVICE_CPU,
                             .ndim = 1,
                             .dtype = KILN_UINT8,
                             .shape = &(int64_t){0}};
      root->viewed = bind_tensor_wrap(L, m->state, &nothing, NULL, NULL, holder);
      root->viewed->storage->guard = root->guard;
      lua_setiuservalue(L, holder, VALUE_VIEWED);
    }
    lua_getiuservalue(L, holder, VALUE_VIEWED);
  }
  lua_remove(L, holder);
}

void value_mark_closed(cvalue *root) {
  root->is_closed = true;
  if (root->viewed) tensor_storage_close(root->viewed->storage);
}

size_t value_bytes(const cvalue *value) {
  return (size_t)value->count * (value->target ? value->target->size : 1);
}

void value_check_open(marshal *m, const cvalue *value) {
  if (value->root->is_outdated)
    marshal_fail(m, NULL,
                 "the global was read before a reload that removed it or changed its type; read it again");
  if (value->root->is_closed)
    marshal_fail(m, NULL, "the %s has been closed", value_push_type_name(m->L, value));
  if (value->root->source && !tensor_is_live(value->root->source))
    marshal_fail(m, NULL, "the tensor that the pointer came from has been freed");
}

char *value_check_memory(marshal *m, const cvalue *value) {
  value_check_open(m, value);
  if (value->root->source && !tensor_on_cpu(value->root->source))
    marshal_fail(m, NULL, "the pointer is to a device's memory");
  if (!value->address) marshal_fail(m, NULL, "the pointer is null");
  return value->address;
}

/* Moves `size` bytes, or with a null `to` measures a string of at most that many. */
static size_t touch_guarded(marshal *m, void *to, const void *from, size_t size) {
  fault_guard guard, *outer = fault_current;
  fault_current = &guard;
  if (FAULT_TRY(&guard)) {
    size_t done = to ? (memmove(to, from, size), size) : strnlen(from, size);
    atomic_signal_fence(memory_order_seq_cst);
    fault_current = outer;
    return done;
  }
  fault_current = outer;
  marshal_fail(m, NULL, "%s at %p", guard.fault.cause, guard.fault.address);
}

void value_push_string(marshal *m, const char *address, int64_t limit) {
  lua_pushlstring(m->L, address, touch_guarded(m, NULL, address, limit < 0 ? PTRDIFF_MAX : (size_t)limit));
}

void value_move(marshal *m, void *to, const void *from, size_t size) {
  touch_guarded(m, to, from, size);
}

const char *value_push_unknown_field(lua_State *L, const ctype *record, int key) {
  luaL_checkstack(L, 6, NULL);
  const char *name = luaL_tolstring(L, key, NULL);
  bind_push_field(L, "kiln.util.suggest", "hint");
  lua_pushstring(L, name);
  lua_newtable(L);
  for (int i = 0; i < record->member_count; i++) {
    lua_pushstring(L, record->members[i].name);
    lua_rawseti(L, -2, i + 1);
  }
  lua_call(L, 2, 1);
  return lua_pushfstring(L, "'%s'%s", name, lua_tostring(L, -1));
}

void value_refuse(marshal *m, const ctype *type, const ctype *wanted, const char *expected, int index) {
  const cvalue *value = value_test(m->L, m->state, index);
  if (value && value->target && value->target->identity == wanted->identity &&
      value->target->layout != wanted->layout)
    marshal_fail(m, type,
                 "the value's %s has another layout; it is from another module or from before a reload",
                 value->target->name);
  marshal_expected(m, type, expected, index);
}
