#include "bind/cxx/closing.h"

#include "bind/cxx/loans.h"

/* Ends what the root at `index` keeps. Those objects that were waiting only for that join the queue. */
static void release_kept(lua_State *L, int index, int queue) {
  if (lua_getiuservalue(L, index, OBJECT_KEPT) == LUA_TNIL) return;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    object *kept = lua_rawequal(L, -1, -2) ? object_test(L, -1) : NULL;
    if (!kept || --kept->keepers) continue;
    if (kept->is_disowned) object_mark_closed(kept); /* its last keeper has most likely deleted it */
    if (!kept->is_closed || kept->loans) continue;
    if (lua_isnil(L, queue)) lua_newtable(L), lua_replace(L, queue);
    lua_pushvalue(L, -1);
    lua_rawseti(L, queue, (lua_Integer)lua_rawlen(L, queue) + 1);
  }
  lua_pushnil(L);
  lua_setiuservalue(L, index, OBJECT_KEPT);
}

/* Destroys the instance of the root at index 1, and then any that had to outlast it. */
static int destroy_in_order(lua_State *L) {
  enum { NEXT = 1, QUEUE };
  lua_settop(L, NEXT);
  lua_pushnil(L);
  for (lua_Integer done = 0;; lua_replace(L, NEXT), lua_settop(L, QUEUE)) {
    object *self = lua_touserdata(L, NEXT);
    void *holder = self->holder;
    self->holder = NULL;
    if (holder && !bind_state_of(L)->is_closed) object_run(L, self->type->name, self->destroy, holder);
    release_kept(L, NEXT, QUEUE);
    if (lua_isnil(L, QUEUE) || lua_rawgeti(L, QUEUE, ++done) == LUA_TNIL) return 0;
  }
}

/* Its keepers are garbage too, and their destructors may use it, so it waits for them. If they wait for it in
 * turn, its module's waiting room or the next collection ends that. */
static int object_gc(lua_State *L) {
  object *self = object_test(L, 1);
  if (!self) return 0;
  if (self->root != self) return destroy_in_order(L); /* it has no instance, but may keep some */
  object_mark_closed(self);
  if (!self->keepers || self->has_waited) return destroy_in_order(L);
  self->has_waited = true;
  lua_getmetatable(L, 1);
  lua_setmetatable(L, 1);
  if (luaL_getmetafield(L, 1, "waiting_room") == LUA_TNIL) return 0;
  lua_pushvalue(L, 1);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  return 0;
}

/* A waiting room is made after its module's code and before its objects, so it is finalized between them.
 * That is the last chance for those that wait for each other: a closing state has no next collection. */
static int waiting_room_gc(lua_State *L) {
  for (lua_pushnil(L); lua_next(L, 1); lua_settop(L, 2)) {
    lua_pushcfunction(L, destroy_in_order);
    lua_pushvalue(L, 2);
    lua_pcall(L, 1, 0, 0); /* one destructor's fault must not stop the others */
  }
  return 0;
}

/* While C++ may still use its instance, that stays. */
static int object_close(lua_State *L) {
  object *self = object_test(L, 1);
  if (!self) return 0;
  if (self->uses) bind_raise(L, "the %s cannot be closed, since a call is still using it", self->type->name);
  if (self->loans) loans_sweep(L);
  object_mark_closed(self);
  return self->root != self || self->loans || self->keepers ? 0 : destroy_in_order(L);
}

void object_count_use(lua_State *L, int count, int change) {
  for (int i = 1; i <= count; i++) {
    const object *self = object_test(L, i);
    if (self) self->root->uses += change;
  }
}

const char *object_why_not_deletable(lua_State *L, const object *self) {
  if (self->loans) loans_sweep(L);
  if (object_is_closed(self)) return "it has been closed";
  if (self->is_disowned || self->root != self) return "Lua does not own it";
  if (self->holder != self->address) return "it is shared, or was not made by `new` alone";
  if (self->loans) return "C++ has a share in it";
  return self->uses ? "a call is still using it" : NULL;
}

/* For the Lua layer. */

/* complete(metatable, casts by the id of each base) */
static int lua_cxx_complete(lua_State *L) {
  lua_settop(L, 2);
  lua_rawsetp(L, 1, &object_class_key);
  luaL_setfuncs(L, (const luaL_Reg[]){{"__gc", object_gc}, {"__close", object_close}, {NULL, NULL}}, 0);
  return 1;
}

/* view(object) -> its fields, as a C value */
static int lua_cxx_view(lua_State *L) {
  const object *self = object_test(L, 1);
  if (!self) return 0;
  if (object_is_closed(self)) bind_raise(L, "the %s has been closed", self->root->type->name);
  object_push_view(L, 1);
  return 1;
}

/* inspect(value) -> an object's address, its metatable, and whether it is const and whether closed */
static int lua_cxx_inspect(lua_State *L) {
  const object *self = object_test(L, 1);
  if (!self) return 0;
  lua_pushlightuserdata(L, self->address);
  lua_getmetatable(L, 1);
  lua_pushboolean(L, self->is_const);
  lua_pushboolean(L, object_is_closed(self));
  return 4;
}

/* waiting_room() -> what a class's metatable has under that name */
static int lua_cxx_waiting_room(lua_State *L) {
  lua_newtable(L);
  lua_createtable(L, 0, 2);
  lua_pushliteral(L, "k");
  lua_setfield(L, -2, "__mode");
  lua_pushcfunction(L, waiting_room_gc);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  return 1;
}

/* disown(object) -> why Lua cannot give it up, or nothing once it has */
static int lua_cxx_disown(lua_State *L) {
  object *self = object_test(L, 1);
  const char *obstacle = self ? object_why_not_deletable(L, self) : "it is no object of a C++ class";
  lua_pushstring(L, obstacle);
  if (!self || obstacle) return 1;
  self->holder = NULL;
  self->is_disowned = true;
  return 0;
}

void object_add_functions(lua_State *L) {
  static const luaL_Reg functions[] = {{"complete", lua_cxx_complete},         {"view", lua_cxx_view},
                                       {"inspect", lua_cxx_inspect},           {"disown", lua_cxx_disown},
                                       {"waiting_room", lua_cxx_waiting_room}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
