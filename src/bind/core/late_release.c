/* Lua clears a weak key only once no finalizer can reach it, which is the very test that is needed. So for
 * each late_release the registry has, under its address, a table whose one weak key is the handle. */
#include "bind/core/late_release.h"

static bool has_handle(lua_State *L, const late_release *self) {
  int top = lua_gettop(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, self);
  lua_pushnil(L);
  bool found = lua_next(L, -2);
  lua_settop(L, top);
  return found;
}

static void release_at(late_release **link) {
  late_release *self = *link;
  *link = self->next;
  self->release(self);
  self->release = NULL;
}

void late_release_run_all(bind_state *state) {
  for (late_release *self = state->first_waiting; self; self = self->next) {
    if (!state->keeps_code) self->release(self);
    self->release = NULL;
  }
  state->first_waiting = NULL;
}

/* Releases those that wait and have lost their handles, up to and including `last`. */
static void release_abandoned(lua_State *L, bind_state *state, const late_release *last) {
  late_release *kept = NULL, *end = last->next;
  for (late_release **link = &state->first_waiting; *link && *link != end;) {
    if (has_handle(L, *link)) {
      kept = *link;
      link = &kept->next;
    } else {
      release_at(link);
    }
  }
  if (state->last_waiting == last) state->last_waiting = kept;
}

/* The first call puts it among those that wait, and later ones look for its handle. Setting the metatable
 * again asks Lua for another call, and allocates nothing. */
static int late_release_gc(lua_State *L) {
  late_release *self = lua_touserdata(L, 1);
  bind_state *state = bind_state_of(L);
  if (self->release && self->is_waiting) {
    release_abandoned(L, state, self);
  } else if (self->release) {
    if (state->first_waiting)
      state->last_waiting->next = self;
    else
      state->first_waiting = self;
    state->last_waiting = self;
    self->is_waiting = true;
    if (state->is_closed) late_release_run_all(state);
  }
  if (self->release) {
    lua_getmetatable(L, 1);
    lua_setmetatable(L, 1);
  } else {
    lua_pushnil(L);
    lua_rawsetp(L, LUA_REGISTRYINDEX, self);
  }
  return 0;
}

void *late_release_push(lua_State *L, size_t size, const char *type, const luaL_Reg *methods) {
  static const luaL_Reg finalizer[] = {{"__gc", late_release_gc}, {NULL, NULL}};
  late_release **handle = bind_new_object(L, sizeof(void *), 1, type, methods);
  *handle = bind_new_object(L, size, 0, "kiln.late_release", finalizer);
  lua_setiuservalue(L, -2, 1);
  bind_new_weak_table(L, "k");
  lua_pushvalue(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_rawsetp(L, LUA_REGISTRYINDEX, *handle);
  return *handle;
}

void *late_release_check(lua_State *L, int index, const char *type) {
  return *(late_release **)luaL_checkudata(L, index, type);
}
