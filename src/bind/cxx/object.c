#include "bind/cxx/object.h"

const char object_class_key;

int object_push_detail(marshal *m, const ctype *type, const char *field) {
  lua_State *L = m->L;
  luaL_checkstack(L, 12, NULL);
  lua_getiuservalue(L, m->owner, CTYPE_DESCRIPTIONS);
  lua_rawgeti(L, -1, type - (const ctype *)lua_touserdata(L, m->owner) + 1);
  int kind = lua_getfield(L, -1, field);
  lua_replace(L, -3);
  lua_pop(L, 1);
  return kind;
}

void *object_detail_address(marshal *m, const ctype *type, const char *field) {
  object_push_detail(m, type, field);
  void *address = lua_touserdata(m->L, -1);
  lua_pop(m->L, 1);
  return address;
}

bool object_has_detail(marshal *m, const ctype *type, const char *field) {
  object_push_detail(m, type, field);
  bool has = lua_toboolean(m->L, -1);
  lua_pop(m->L, 1);
  return has;
}

void *object_run(lua_State *L, const char *name, call_thunk *operation, void *instance) {
  bound_function function = {.state = bind_state_of(L), .address = instance, .name = name};
  call c = {.state = function.state, .function = &function, .L = L, .device = KILN_DEVICE_CPU};
  slot slots[2] = {{0}};
  int last_errno = c.state->last_errno; /* a collection may come between any call and its kiln.errno() */
  lua_pushvalue(L, 1);
  function.types = lua_gettop(L);
  bool ok = call_run_guarded(&c, operation, slots + 1);
  c.state->last_errno = last_errno;
  if (c.error_index) {
    lua_pushvalue(L, c.error_index);
    lua_error(L);
  }
  if (!ok || c.failed)
    bind_raise(L, "%s: %s", name, !ok && c.guard.fault.cause ? c.guard.fault.cause : c.message);
  lua_settop(L, function.types - 1);
  return slots[0].p;
}

object *object_push(marshal *m, const ctype *class) {
  lua_State *L = m->L;
  luaL_checkstack(L, 12, NULL);
  object *self = lua_newuserdatauv(L, sizeof *self, OBJECT_USER_VALUES);
  *self = (object){.mark = &object_class_key, .type = class, .root = self};
  lua_pushvalue(L, m->owner);
  lua_setiuservalue(L, -2, OBJECT_TYPES);
  if (object_push_detail(m, class, "metatable") == LUA_TFUNCTION) lua_call(L, 0, 1);
  lua_setmetatable(L, -2);
  return self;
}

void object_push_root(lua_State *L, int index) {
  const object *self = lua_touserdata(L, index);
  if (self->root == self)
    lua_pushvalue(L, index);
  else
    lua_getiuservalue(L, index, OBJECT_ROOT);
}

cvalue *object_push_view(lua_State *L, int index) {
  object *self = lua_touserdata(L, index);
  luaL_checkstack(L, 8, NULL);
  if (lua_getiuservalue(L, index, OBJECT_VIEW) != LUA_TNIL) return self->view;
  int place = lua_gettop(L);
  if (self->root != self) {
    lua_getiuservalue(L, index, OBJECT_ROOT);
    object_push_view(L, lua_gettop(L));
  }
  lua_getiuservalue(L, index, OBJECT_TYPES);
  cvalue *view = value_push(&(marshal){.L = L, .state = bind_state_of(L), .owner = lua_gettop(L)});
  view->address = self->address;
  view->target = self->type;
  view->count = 1;
  view->is_pointer = false;
  view->is_const = self->is_const;
  view->is_closed = object_is_closed(self);
  if (self->root != self) value_attach(L, view, place + 2);
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, VALUE_MEMORY);
  lua_copy(L, -1, place);
  lua_setiuservalue(L, index, OBJECT_VIEW);
  lua_settop(L, place);
  return self->view = view;
}

void object_mark_closed(object *self) {
  self->is_closed = true;
  if (self->view && self->root == self) value_mark_closed(self->view);
}
