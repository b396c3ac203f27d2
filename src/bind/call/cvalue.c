#include "bind/call/cvalue.h"

#include <string.h>

#include "bind/tensor/object.h"
#include "bind/tensor/recorder.h"
#include "fault/fault.h"

static cvalue *find_value(lua_State *L, const bind_state *state, int index) {
  if (state->can_peek && index > 0 && state->value_metatable) {
    int count;
    const peek_value *values = peek_arguments(L, &count);
    return index <= count ? value_peek_as(state->value_metatable, &values[index - 1]) : NULL;
  }
  if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) return NULL;
  bool matches = lua_topointer(L, -1) == state->value_metatable;
  lua_pop(L, 1);
  return matches ? lua_touserdata(L, index) : NULL;
}

cvalue *value_test(lua_State *L, const bind_state *state, int index) {
  cvalue *value = find_value(L, state, index);
  if (!value) return NULL;
  value->address = (void *)((uintptr_t)value->address + (value->root->moved - value->moved));
  value->moved = value->root->moved;
  return value;
}

cvalue *value_check(marshal *m, int index) {
  cvalue *value = value_test(m->L, m->state, index);
  if (!value) value_expected(m, NULL, "a pointer or a C value", index);
  value_check_open(m, value);
  return value;
}

const char *value_push_type_name(lua_State *L, const cvalue *value) {
  const char *name = value->target ? value->target->name : "void",
             *qualifier = value->is_const ? "const " : "";
  if (value->is_pointer) return lua_pushfstring(L, "%s%s%s*", qualifier, name, strchr(name, '*') ? "" : " ");
  if (value_is_record(value)) return lua_pushfstring(L, "%s%s", qualifier, name);
  if (value->count < 0) return lua_pushfstring(L, "%s%s[]", qualifier, name);
  return lua_pushfstring(L, "%s%s[%I]", qualifier, name, (lua_Integer)value->count);
}

cvalue *value_push(marshal *m) {
  lua_State *L = m->L;
  luaL_checkstack(L, 6, NULL);
  recorder_refuse(L, m->state, m->function, "uses a C value or variable from Lua");
  if (!m->state->value_metatable) bind_open(L, "kiln.core.value");
  cvalue *value = lua_newuserdatauv(L, sizeof *value, VALUE_USER_VALUES);
  *value = (cvalue){.count = EXTENT_UNKNOWN, .root = value, .is_pointer = true};
  lua_rawgetp(L, LUA_REGISTRYINDEX, &m->state->value_metatable);
  lua_setmetatable(L, -2);
  if (m->owner) {
    lua_pushvalue(L, m->owner);
    lua_setiuservalue(L, -2, VALUE_TYPES);
  }
  return value;
}

void value_push_watched(lua_State *L) {
  if (luaL_getsubtable(L, LUA_REGISTRYINDEX, "kiln.watched_pointers")) return;
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "k");
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
}

static void watch_pointer(lua_State *L) {
  value_push_watched(L);
  lua_pushvalue(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

cvalue *value_push_pointer(marshal *m, const ctype *pointer, void *address) {
  cvalue *value = value_push(m);
  if ((uintptr_t)address >= m->state->code_start && (uintptr_t)address < m->state->code_end)
    watch_pointer(m->L);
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
  /* A typedef may ask more of an array than its elements do, so that vector instructions can load it. */
  size_t vector = size >= 32 ? 32 : 16;
  if (align < vector) align = vector;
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
  value->count = 1;
  if (is_array) value->count = type->count < 0 ? 0 : type->count;
  value->is_pointer = false;
  value->is_array = is_array;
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
  int root_index = lua_gettop(L);
  if (!root->source || lua_getiuservalue(L, root_index, VALUE_MEMORY) == LUA_TNIL) {
    lua_settop(L, root_index);
    if (!root->viewed) {
      kiln_tensor nothing = {.data = value->address,
                             .device = KILN_DEVICE_CPU,
                             .ndim = 1,
                             .dtype = KILN_UINT8,
                             .shape = &(int64_t){0}};
      root->viewed = bind_tensor_wrap(L, m->state, &nothing, NULL, NULL, root_index);
      root->viewed->storage->guard = root->guard;
      lua_setiuservalue(L, root_index, VALUE_VIEWED);
    }
    lua_getiuservalue(L, root_index, VALUE_VIEWED);
  }
  lua_remove(L, root_index);
}

void value_mark_closed(cvalue *root) {
  root->is_closed = true;
  if (root->viewed) tensor_storage_close(root->viewed->storage);
}

size_t value_bytes(const cvalue *value) {
  return (size_t)value->count * (value->target ? value->target->size : 1) + value->tail;
}

void value_check_open(marshal *m, const cvalue *value) {
  if (value->root->is_outdated && value->root->is_pointer)
    marshal_fail(m, NULL, "the pointer leads into a variable that a reload has since moved; get it again");
  if (value->root->is_outdated)
    marshal_fail(m, NULL,
                 "the global was read before a reload that removed it or changed its type; read it again");
  if (value->root->is_closed || (value->root->stream && !value->root->stream->closef))
    marshal_fail(m, NULL, "the %s has been closed", value_push_type_name(m->L, value));
  if (value->root->source && !tensor_is_live(value->root->source))
    marshal_fail(m, NULL, "the tensor that the pointer came from has been freed");
}

char *value_check_memory(marshal *m, const cvalue *value) {
  recorder_refuse(m->L, m->state, m->function, "uses a C value or variable from Lua");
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

void value_expected(marshal *m, const ctype *type, const char *expected, int index) {
  lua_State *L = m->L;
  const tensor *t = bind_tensor_test(L, m->state, index);
  const cvalue *value = value_test(L, m->state, index);
  const char *got = luaL_typename(L, index);
  if (t) got = lua_pushfstring(L, "a tensor of %s", dtype_table[t->dtype].name);
  if (value) got = value_push_type_name(L, value);
  if (!t && !value && lua_type(L, index) == LUA_TNUMBER) got = luaL_tolstring(L, index, NULL);
  marshal_fail(m, type, "expected %s, got %s", expected, got);
}

void value_refuse(marshal *m, const ctype *type, const ctype *wanted, const char *expected, int index) {
  const cvalue *value = value_test(m->L, m->state, index);
  if (value && value->target && value->target->identity == wanted->identity &&
      value->target->layout != wanted->layout)
    marshal_fail(m, type,
                 "the value's %s has another layout; it is from another module or from before a reload",
                 value->target->name);
  value_expected(m, type, expected, index);
}

/* Pins keep alive what C pointers point into. A table of pins maps the address of each pointer that Lua
 * stored to what it needs. The table is the root value's when Lua owns the memory, and else the type graph's.
 */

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

/* With a graph and its new table of pins on top. C's memory may outlive the graph, so the table joins the
 * list `pins` of the code that the graph keeps, if that has one. */
static void enlist_pins(lua_State *L) {
  int pins = lua_gettop(L);
  if (lua_getiuservalue(L, pins - 1, CTYPE_KEEP) == LUA_TTABLE && lua_getfield(L, -1, "pins") == LUA_TTABLE) {
    lua_pushvalue(L, pins);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
  }
  lua_settop(L, pins);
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
    if (!value->root->owns_memory) enlist_pins(L);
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
  lua_pushnil(m->L);
  lua_rawseti(m->L, -2, PINS_SUMMARY);
  lua_pop(m->L, 1);
}

static void borrow_pointer(marshal *m, int pins, const char *place, void *pointer) {
  lua_State *L = m->L;
  marshal_make_pins(m);
  if (lua_rawgetp(L, pins, place) == LUA_TNIL) { /* it needs nothing, which is not the same as unknown */
    lua_pop(L, 1);
    lua_pushboolean(L, false);
  }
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
    if (!owns(m, i, address)) continue;
    lua_pushvalue(L, i);
    return true;
  }
  if (!m->argument_count || !lua_istable(L, m->pins)) return false;
  for (size_t i = lua_rawlen(L, m->pins); i > 0; i--) {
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
