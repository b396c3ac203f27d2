#include "bind/call/value_operators.h"

#include "bind/call/cvalue.h"

static marshal begin(lua_State *L, const char *operation) {
  return (marshal){.L = L, .state = lua_touserdata(L, lua_upvalueindex(1)), .function = operation};
}

static cvalue *check_pointer(marshal *m, int index) {
  cvalue *value = value_test(m->L, m->state, index);
  if (!value || value_is_record(value)) value_expected(m, NULL, "a pointer or an array", index);
  value_check_open(m, value);
  return value;
}

static int64_t check_element_size(marshal *m, const cvalue *value) {
  if (!value->target || !value->target->size)
    marshal_fail(m, NULL, "the size of what %s points to is not known; use kiln.cast",
                 value_push_type_name(m->L, value));
  return (int64_t)value->target->size;
}

/* The result knows as much of its bounds as the pointer did, and may be one past the end, as in C. */
static int push_moved(marshal *m, int pointer, int distance, int direction) {
  lua_State *L = m->L;
  const cvalue *from = check_pointer(m, pointer);
  int64_t size = check_element_size(m, from), steps, bytes;
  int is_integer = false;
  lua_Integer given = lua_type(L, distance) == LUA_TNUMBER ? lua_tointegerx(L, distance, &is_integer) : 0;
  if (!is_integer) value_expected(m, NULL, "an integer", distance);
  if (!from->address) marshal_fail(m, NULL, "the pointer is null");
  if (__builtin_mul_overflow(given, direction, &steps) || __builtin_mul_overflow(steps, size, &bytes))
    marshal_fail(m, NULL, "%I elements are more than memory holds", given);
  int64_t least = -(int64_t)from->before / size;
  if (from->count >= 0 && (steps < least || steps > from->count))
    marshal_fail(m, NULL, "an offset of %I is out of range (%I to %I)", (lua_Integer)steps,
                 (lua_Integer)least, (lua_Integer)from->count);
  lua_getiuservalue(L, pointer, VALUE_TYPES);
  m->owner = lua_gettop(L);
  cvalue *moved = value_push(m);
  value_attach(L, moved, pointer);
  moved->address = (void *)((uintptr_t)from->address + (uintptr_t)bytes);
  moved->target = from->target;
  moved->is_const = from->is_const;
  if (from->count < 0) return 1;
  moved->count = from->count - steps;
  moved->before = from->before + (size_t)bytes;
  return 1;
}

static int value_add(lua_State *L) {
  marshal m = begin(L, "pointer + integer");
  int pointer = value_test(L, m.state, 1) ? 1 : 2;
  return push_moved(&m, pointer, 3 - pointer, 1);
}

static int value_subtract(lua_State *L) {
  marshal m = begin(L, "pointer - integer");
  if (!value_test(L, m.state, 2)) return push_moved(&m, 1, 2, -1);
  m.function = "pointer - pointer";
  const cvalue *a = check_pointer(&m, 1), *b = check_pointer(&m, 2);
  int64_t size = check_element_size(&m, a);
  if (!b->target || !ctype_matches(a->target, b->target))
    value_refuse(&m, NULL, a->target, lua_pushfstring(L, "a pointer to %s", a->target->name), 2);
  if (a->root->owns_memory && b->root->owns_memory && a->root->guard.start != b->root->guard.start)
    marshal_fail(&m, NULL, "they point into different values");
  int64_t bytes = (int64_t)((uintptr_t)a->address - (uintptr_t)b->address);
  if (bytes % size)
    marshal_fail(&m, NULL, "they are %I bytes apart, which is no whole number of %s", (lua_Integer)bytes,
                 a->target->name);
  lua_pushinteger(L, bytes / size);
  return 1;
}

static int compare(lua_State *L, bool may_be_equal) {
  marshal m = begin(L, "comparing pointers");
  uintptr_t a = (uintptr_t)check_pointer(&m, 1)->address, b = (uintptr_t)check_pointer(&m, 2)->address;
  lua_pushboolean(L, a < b || (may_be_equal && a == b));
  return 1;
}

static int value_less(lua_State *L) {
  return compare(L, false);
}

static int value_less_or_equal(lua_State *L) {
  return compare(L, true);
}

/* An iterator's upvalues, after the state. */
enum { WALKED = 2, POSITION };

static lua_Integer advance(lua_State *L) {
  lua_Integer position = lua_tointeger(L, lua_upvalueindex(POSITION));
  lua_pushinteger(L, position + 1);
  lua_replace(L, lua_upvalueindex(POSITION));
  return position;
}

/* Leaves the walked value alone on the stack. */
static const cvalue *begin_step(marshal *m) {
  lua_settop(m->L, 0);
  lua_pushvalue(m->L, lua_upvalueindex(WALKED));
  return value_check(m, 1);
}

/* With the value and a key on the stack, returns the key and what it names. */
static int return_entry(lua_State *L) {
  lua_pushvalue(L, 2);
  lua_pushvalue(L, 2);
  lua_gettable(L, 1);
  return 2;
}

static int next_element(lua_State *L) {
  marshal m = begin(L, "pairs");
  const cvalue *value = begin_step(&m);
  lua_Integer index = advance(L);
  if (index >= value->count) return 0;
  lua_pushinteger(L, index);
  return return_entry(L);
}

static int next_field(lua_State *L) {
  marshal m = begin(L, "pairs");
  const cvalue *value = begin_step(&m);
  const cmember *field;
  do {
    lua_Integer position = advance(L);
    if (position >= value->target->member_count) return 0;
    field = &value->target->members[position];
  } while (!field->name || field->type->kind == CTYPE_OPAQUE);
  lua_pushstring(L, field->name);
  if (field->type->kind != CTYPE_POINTER || !marshal_shares_bytes(value->target, field))
    return return_entry(L);
  /* A union may hold another of its members, so this is not followed as a string would be. */
  void *address;
  value_move(&m, &address, value_check_memory(&m, value) + field->offset, sizeof address);
  lua_getiuservalue(L, 1, VALUE_TYPES);
  m.owner = lua_gettop(L);
  lua_pushvalue(L, 2);
  if (!address) return 1;
  value_push_pointer(&m, field->type, address);
  return 2;
}

static int value_pairs(lua_State *L) {
  marshal m = begin(L, "pairs");
  const cvalue *value = value_check(&m, 1);
  bool has_fields = value->target && value->target->kind == CTYPE_RECORD && !value->is_array;
  if (!has_fields && (value->count < 0 || !value->target))
    marshal_fail(&m, NULL, "%s has no fields, and its length is not known", value_push_type_name(L, value));
  lua_pushlightuserdata(L, m.state);
  lua_pushvalue(L, 1);
  lua_pushinteger(L, 0);
  lua_pushcclosure(L, has_fields ? next_field : next_element, POSITION);
  return 1;
}

const luaL_Reg value_operators[] = {{"__add", value_add},     {"__sub", value_subtract},
                                    {"__lt", value_less},     {"__le", value_less_or_equal},
                                    {"__pairs", value_pairs}, {NULL, NULL}};
