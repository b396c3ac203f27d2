#include "bind/cxx/keeping.h"

/* In a call's pins: the objects that it points at and that are no arguments. */
static const char unlisted_key;

void keeping_push_table(lua_State *L, int index) {
  if (lua_getiuservalue(L, index, OBJECT_KEPT) != LUA_TNIL) return;
  lua_newtable(L);
  lua_copy(L, -1, -2);
  lua_setiuservalue(L, index, OBJECT_KEPT);
}

void keeping_add_value(lua_State *L, int index) {
  keeping_push_table(L, index);
  lua_insert(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

void keeping_add_object(lua_State *L, int keeper, int index) {
  object *root = object_test(L, index)->root;
  object_push_root(L, index);
  bool is_new = lua_rawget(L, -2) != LUA_TUSERDATA && root != lua_touserdata(L, keeper);
  lua_pop(L, 1);
  if (!is_new) return;
  object_push_root(L, index);
  lua_pushvalue(L, -1);
  lua_rawset(L, -3);
  root->keepers++;
}

void keeping_note_unlisted(marshal *m, int index) {
  lua_State *L = m->L;
  marshal_make_pins(m);
  if (lua_rawgetp(L, m->pins, &unlisted_key) == LUA_TNIL) {
    lua_newtable(L);
    lua_copy(L, -1, -2);
    lua_rawsetp(L, m->pins, &unlisted_key);
  }
  lua_pushvalue(L, index);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

static bool is_inside(lua_State *L, int index, const void *address) {
  const object *self = object_test(L, index);
  return self && (uintptr_t)address - (uintptr_t)self->address < self->type->size;
}

/* Which argument a result at this address most likely refers into, or 0. */
static int find_owner(marshal *m, const void *address) {
  int first = 0;
  for (int i = 1; i <= m->argument_count; i++) {
    if (is_inside(m->L, i, address)) return i;
    if (!first && object_test(m->L, i)) first = i;
  }
  return first;
}

void keeping_attach(marshal *m, object *self, const void *address) {
  lua_State *L = m->L;
  int index = lua_gettop(L), owner = find_owner(m, address);
  for (int i = 1; i <= m->argument_count; i++) {
    if (i == owner || lua_type(L, i) != LUA_TUSERDATA) continue;
    if (object_test(L, i) && !is_inside(L, owner, address)) { /* it may refer into this one instead */
      keeping_push_table(L, index);
      if (object_test(L, i)->root != object_test(L, owner)->root) keeping_add_object(L, index, i);
      lua_pop(L, 1);
    } else if (!object_test(L, i)) {
      lua_pushvalue(L, i);
      keeping_add_value(L, index);
    }
  }
  if (m->argument_count && lua_istable(L, m->pins)) { /* temporaries that were made from tables */
    lua_pushvalue(L, m->pins);
    keeping_add_value(L, index);
  }
  if (!owner) return;
  self->root = object_test(L, owner)->root;
  object_push_root(L, owner);
  lua_setiuservalue(L, index, OBJECT_ROOT);
}

/* Whether the root on top of the stack is of the class, or keeps an object that is. */
static bool leads_to_class(lua_State *L, const ctype *class) {
  int top = lua_gettop(L);
  bool found = object_test(L, top)->type->identity == class->identity;
  if (lua_getiuservalue(L, top, OBJECT_KEPT) == LUA_TTABLE) {
    for (lua_pushnil(L); !found && lua_next(L, top + 1); lua_pop(L, 1)) {
      const object *kept = object_test(L, -1);
      found = kept && kept->type->identity == class->identity;
    }
  }
  lua_settop(L, top);
  return found;
}

/* The result at `index` keeps the root on top of the stack, unless that would make `a = a:next()` a chain. */
static void keep_source(lua_State *L, int index) {
  if (leads_to_class(L, object_test(L, index)->type)) return;
  keeping_push_table(L, index);
  keeping_add_object(L, index, lua_gettop(L) - 1);
  lua_pop(L, 1);
}

void keeping_add_sources(marshal *m, const object *self) {
  lua_State *L = m->L;
  int index = lua_gettop(L);
  for (int i = 1; i <= m->argument_count; i++, lua_settop(L, index)) {
    if (!object_test(L, i)) continue;
    object_push_root(L, i);
    keep_source(L, index);
    if (object_test(L, -1)->type->identity != self->type->identity) continue;
    if (lua_getiuservalue(L, -1, OBJECT_KEPT) != LUA_TTABLE) continue;
    for (lua_pushnil(L); lua_next(L, index + 2); lua_pop(L, 1)) {
      if (object_test(L, -1) && lua_rawequal(L, -1, -2)) keep_source(L, index);
    }
  }
}

static void keep_unlisted(marshal *m, int keeper) {
  lua_State *L = m->L;
  int kept = lua_gettop(L);
  if (lua_istable(L, m->pins) && lua_rawgetp(L, m->pins, &unlisted_key) == LUA_TTABLE) {
    for (lua_pushnil(L); lua_next(L, kept + 1); lua_pop(L, 1)) {
      lua_copy(L, kept, -1);
      keeping_add_object(L, keeper, kept + 2);
    }
  }
  lua_settop(L, kept);
}

/* `kept` has a byte for each parameter: 'a' to keep all that it is ever given, 'l' the latest, '-' none. */
static void keep_listed(marshal *m, int keeper, const void *instance, const char *kept,
                        const ctype *function) {
  lua_State *L = m->L;
  keeping_push_table(L, keeper);
  for (int i = 0; kept[i]; i++) {
    if (kept[i] == '-' || lua_isnil(L, i + 1)) continue;
    if (object_test(L, i + 1)) {
      keeping_add_object(L, keeper, i + 1);
      continue;
    }
    if (kept[i] == 'a')
      lua_pushvalue(L, i + 1);
    else
      lua_pushfstring(L, "%s %d %p", m->function, i, instance);
    lua_pushvalue(L, i + 1);
    lua_rawset(L, -3);
  }
  keep_unlisted(m, keeper);
  lua_pushfstring(L, "pins %p %p", function, instance);
  lua_pushvalue(L, m->pins);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

void keeping_attach_result(marshal *m, int result) {
  lua_State *L = m->L;
  int top = lua_gettop(L);
  luaL_checkstack(L, 12, NULL);
  cvalue *value = value_test(L, m->state, result);
  bool is_loose = value && value->is_pointer && value->root == value && !value->source;
  int owner = is_loose ? find_owner(m, value->address) : 0;
  if (owner) {
    object_push_view(L, owner);
    lua_pushvalue(L, result);
    value_attach(L, value, top + 1);
  }
  lua_settop(L, top);
}

void keeping_add_arguments(marshal *m, const ctype *function, int result) {
  lua_State *L = m->L;
  int top = lua_gettop(L), keeper = object_has_detail(m, function, "is_constructor") ? result : 1;
  if (!object_test(L, keeper)) return;
  object_push_detail(m, function, "kept");
  object_push_root(L, keeper);
  keep_listed(m, top + 2, object_test(L, keeper)->address, lua_tostring(L, top + 1), function);
  lua_settop(L, top);
}

void keeping_add_copies(marshal *m, const ctype *function, const void *wire) {
  lua_State *L = m->L;
  enum { COPIES = 1, ROOT, KEPT, KEY, EARLIER };
  int top = lua_gettop(L);
  object *copies = object_push(m, function->members[0].type->target); /* which no script ever sees */
  copies->holder = ((void *const *)wire)[0];
  copies->destroy = (call_thunk *)((void *const *)wire)[1];
  if (object_test(L, 1)) {
    object_push_root(L, 1);
    keeping_push_table(L, top + ROOT);
    keeping_add_object(L, top + ROOT, top + COPIES);
    lua_pushfstring(L, "copies %p %p", function, object_test(L, 1)->address);
    lua_pushvalue(L, top + KEY);
    if (lua_rawget(L, top + KEPT) != LUA_TNIL) {
      object_test(L, top + EARLIER)->keepers--;
      lua_pushnil(L);
      lua_rawset(L, top + KEPT);
    }
    lua_settop(L, top + KEY);
    lua_pushvalue(L, top + COPIES);
    lua_rawset(L, top + KEPT);
  }
  lua_settop(L, top);
}
