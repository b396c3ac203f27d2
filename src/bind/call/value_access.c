#include "bind/call/value_access.h"

#include <string.h>

#include "bind/call/call.h"
#include "bind/call/cvalue.h"
#include "bind/call/effects.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/marshal_to_lua.h"
#include "bind/call/metatype.h"
#include "bind/call/value_operators.h"
#include "bind/call/value_parts.h"

enum { SELF = 1, KEY = 2, NEW_VALUE = 3 };

/* What a key names. */
typedef struct place {
  char *address; /* for a bit-field, the record's */
  const ctype *type;
  const cmember *field;
  bool is_const;
} place;

static cvalue *begin(lua_State *L, marshal *m) {
  *m = (marshal){.L = L, .state = lua_touserdata(L, lua_upvalueindex(1))};
  cvalue *value = value_test(L, m->state, SELF);
  luaL_argexpected(L, value, SELF, "C value");
  m->function = value->target ? value->target->name : "void *";
  lua_getiuservalue(L, SELF, VALUE_TYPES);
  m->owner = lua_gettop(L);
  return value;
}

static place find_element(marshal *m, const cvalue *value, char *address) {
  int is_integer;
  lua_Integer index = lua_tointegerx(m->L, KEY, &is_integer);
  if (!is_integer) value_expected(m, NULL, "an integer index", KEY);
  lua_Integer least = -(lua_Integer)(value->before / value->target->size);
  if (value->count >= 0 && least && (index < least || index >= value->count))
    marshal_fail(m, NULL, "index %I is out of range (%I to %I)", index, least, (lua_Integer)value->count - 1);
  if (value->count >= 0 && (index < least || index >= value->count))
    marshal_fail(m, NULL, "index %I is out of range for %I elements, counted from 0", index,
                 (lua_Integer)value->count);
  return (place){(char *)((uintptr_t)address + (size_t)index * value->target->size), value->target, NULL,
                 value->is_const};
}

static place find_place(marshal *m, const cvalue *value) {
  lua_State *L = m->L;
  char *address = value_check_memory(m, value);
  const ctype *target = value->target;
  if (!target || !target->size) marshal_fail(m, NULL, "what it points to is not known; use kiln.cast");
  if (lua_type(L, KEY) == LUA_TNUMBER) return find_element(m, value, address);
  if (target->kind != CTYPE_RECORD || lua_type(L, KEY) != LUA_TSTRING)
    value_expected(m, NULL, "an integer index", KEY);
  const cmember *field = ctype_find_member(target, lua_tostring(L, KEY));
  if (!field) marshal_fail(m, NULL, "it has no field %s", value_push_unknown_field(L, target, KEY));
  if (value->count == 0) marshal_fail(m, NULL, "it has no elements");
  return (place){address + (field->bit_size ? 0 : field->offset), field->type, field,
                 value->is_const || field->is_const};
}

/* A flexible array has the room that it was made with, or else reaches to the end of the memory. */
static int64_t count_flexible(const cvalue *whole, const place *at) {
  const cvalue *root = whole->root;
  size_t unit = at->type->target->size;
  if (root->has_tail && whole->address == root->address && ctype_matches(whole->target, root->target) &&
      at->field == ctype_flexible_member(whole->target))
    return (int64_t)(root->tail / unit);
  if (!root->owns_memory) return EXTENT_UNKNOWN;
  if (at->address < root->guard.start || at->address > root->guard.end) return 0;
  return (int64_t)((size_t)(root->guard.end - at->address) / unit);
}

/* A record or an array inside another stays a reference, so that `a.b.c = 1` changes a. */
static void push_part(marshal *m, const cvalue *whole, const place *at) {
  bool is_array = at->type->kind == CTYPE_ARRAY;
  cvalue *part = value_push(m);
  value_attach(m->L, part, SELF);
  part->address = at->address;
  part->target = is_array ? at->type->target : at->type;
  part->count = is_array ? at->type->count : 1;
  if (part->count <= 0 && at->field && part->target->size) part->count = count_flexible(whole, at);
  part->is_const = at->is_const;
  part->is_pointer = false;
  part->is_array = is_array;
  value_remember_part(m->L, SELF, at->field, lua_tointeger(m->L, KEY));
}

/* The bytes of a scalar or a bit-field, which are copied under a guard since C's pointers may be wild. */
typedef struct window {
  char bytes[sizeof(long double)];
  char *address;
  size_t size;
  cmember bits;
} window;

static void open_window(window *w, const place *at) {
  *w = (window){.address = at->address, .size = at->type->size};
  if (!at->field || !at->field->bit_size) return;
  w->bits = *at->field;
  w->bits.offset = 0;
  w->address += at->field->offset;
  w->size = (size_t)(w->bits.bit_offset + w->bits.bit_size + 7) / 8;
}

static bool is_aggregate(const ctype *type) {
  return (type->kind == CTYPE_RECORD || type->kind == CTYPE_ARRAY) && !marshal_is_number(type);
}

int value_index(lua_State *L) {
  marshal m;
  const cvalue *value = begin(L, &m);
  if (metatype_index(L, value)) return 1;
  place at = find_place(&m, value);
  if (is_aggregate(at.type)) {
    push_part(&m, value, &at);
    return 1;
  }
  window w;
  open_window(&w, &at);
  value_move(&m, w.bytes, w.address, w.size);
  if (w.bits.bit_size)
    marshal_push_bits(&m, &w.bits, w.bytes);
  else
    marshal_push(&m, at.type, w.bytes);
  if (at.type->kind == CTYPE_POINTER) effects_note_loaded(&m, value);
  return 1;
}

int value_assign(lua_State *L) {
  marshal m;
  const cvalue *value = begin(L, &m);
  if (metatype_assign(L, value)) return 0;
  place at = find_place(&m, value);
  marshal_step step = {.name = at.field ? at.field->name : NULL, .item = lua_tointeger(L, KEY)};
  m.step = &step;
  if (at.is_const) marshal_fail(&m, at.type, "it is const");
  const tensor *shared = value->root->source ? value->root->source : value->root->viewed;
  if (shared && shared->storage) shared->storage->version++;
  window w;
  open_window(&w, &at);
  if (w.bits.bit_size) {
    value_move(&m, w.bytes, w.address, w.size);
    marshal_write_bits(&m, NEW_VALUE, &w.bits, w.bytes);
    value_move(&m, w.address, w.bytes, w.size);
    return 0;
  }
  void *draft = is_aggregate(at.type) ? value_push_memory(L, w.size, at.type->align) : w.bytes;
  marshal_store(&m, NEW_VALUE, at.type, draft);
  if (m.with_gradient && !value->root->owns_memory) effects_check_untracked(&m);
  value_keep_pins(&m, SELF, at.type, at.address, draft);
  value_move(&m, w.address, draft, w.size);
  return 0;
}

int value_close(lua_State *L) {
  cvalue *value = value_test(L, bind_state_of(L), SELF);
  luaL_argexpected(L, value, SELF, "C value");
  if (value->root != value) {
    lua_getiuservalue(L, SELF, VALUE_ROOT);
    lua_replace(L, SELF);
    value = value->root;
  }
  if (value->is_closed || !value->address) return 0;
  int status = LUA_OK;
  bool has_finalizer = lua_getiuservalue(L, SELF, VALUE_FINALIZER) == LUA_TTABLE;
  if (!has_finalizer && !value->is_pointer && !value->owns_memory) return 0; /* a global is the module's */
  if (has_finalizer && lua_rawgeti(L, -1, 1) != LUA_TNIL) {
    lua_pushnil(L);
    lua_rawseti(L, -3, 1);
    lua_pushvalue(L, SELF);
    status = lua_pcall(L, 1, 0, 0);
  }
  value_mark_closed(value);
  return status == LUA_OK ? 0 : lua_error(L);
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

void value_make_metatable(lua_State *L, bind_state *state) {
  static const luaL_Reg methods[] = {{"__index", value_index}, {"__newindex", value_assign},
                                     {"__close", value_close}, {"__tostring", value_tostring},
                                     {"__eq", value_equal},    {"__len", value_length},
                                     {"__call", call_pointer}, {NULL, NULL}};
  /* With the room to spare, looking for a metamethod seldom meets another key first. */
  lua_createtable(L, 0, 128);
  lua_pushlightuserdata(L, state);
  luaL_setfuncs(L, methods, 1);
  lua_pushlightuserdata(L, state);
  luaL_setfuncs(L, value_operators, 1);
  lua_pushliteral(L, "kiln.value");
  lua_setfield(L, -2, "__metatable");
  const void *metatable = lua_topointer(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &state->value_metatable);
  state->value_metatable = metatable;
  if (!state->is_recording) state->quick_value_metatable = metatable;
}
