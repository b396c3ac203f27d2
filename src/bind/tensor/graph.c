#include "bind/tensor/graph.h"

#include "bind/tensor/methods.h"

void tensor_record(lua_State *L, const char *rule, int first, int count) {
  luaL_checkstack(L, count + 2, NULL);
  bind_push_field(L, "kiln.autograd.rules", rule);
  lua_pushvalue(L, -2);
  for (int i = 0; i < count; i++) lua_pushvalue(L, first + i);
  lua_call(L, count + 1, 0);
}

bool bind_tensor_is_followed(lua_State *L, const bind_state *state, const tensor *t) {
  if (state->without_gradients == L) return false;
  luaL_checkstack(L, 4, NULL);
  bind_push_field(L, "kiln.autograd.graph", "follows");
  lua_pushlightuserdata(L, t ? t->storage : NULL);
  lua_call(L, 1, 1);
  bool is_followed = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return is_followed;
}

static void note_loss(lua_State *L, const tensor *t, const char *loss) {
  if (!loss || !tensor_is_live(t) || t->requires_grad || dtype_kind_of(t->dtype) < KIND_FLOAT) return;
  if (!tensor_note_loss(t->storage, tensor_range_of(t), loss)) bind_raise(L, "not enough memory");
}

void tensor_pass_loss(lua_State *L, const tensor *operand) {
  if (tensor_loss(operand) && bind_tensor_is_followed(L, bind_state_of(L), NULL))
    note_loss(L, lua_touserdata(L, -1), tensor_loss(operand));
}

void bind_tensor_begin_write(lua_State *L, const tensor *t, const char *caller) {
  if (t->is_read_only)
    bind_raise(L, "%s: the tensor is a view of read-only memory; write to a clone", caller);
  t->storage->version++;
}

/* Pushes the loss that a copy of the tensor has, or nil. */
static const char *push_loss_of_copy(lua_State *L, const bind_state *state, const tensor *source,
                                     const char *caller) {
  if (source && source->requires_grad && bind_tensor_is_followed(L, state, source))
    return lua_pushfstring(
        L,
        "no gradient passes through %s, whose source requires gradients; if none is wanted, "
        "copy source:detach()",
        caller);
  bool inherits = source && tensor_loss(source) && bind_tensor_is_followed(L, state, NULL);
  return lua_pushstring(L, inherits ? tensor_loss(source) : NULL);
}

void bind_tensor_begin_overwrite(lua_State *L, const bind_state *state, const tensor *target,
                                 const tensor *source, const char *caller) {
  const char *loss = push_loss_of_copy(L, state, source, caller);
  tensor_require_live(L, target, caller);
  if (source) tensor_require_live(L, source, caller);
  bind_tensor_begin_write(L, target, caller);
  tensor_forget_loss(target);
  note_loss(L, target, loss);
  lua_pop(L, 1);
}

/* history(t): what set_history gave it, and its version. */
static int history(lua_State *L) {
  const tensor *t = bind_tensor_check(L, tensor_state(L), 1, "gradient");
  lua_getiuservalue(L, 1, TENSOR_HISTORY);
  lua_pushinteger(L, (lua_Integer)t->storage->version);
  return 2;
}

/* set_history(t, history, requires_grad) */
static int set_history(lua_State *L) {
  tensor *t = bind_tensor_check(L, tensor_state(L), 1, "gradient");
  if (t->requires_grad) tensor_mark_detached(t);
  t->requires_grad = lua_toboolean(L, 3);
  lua_settop(L, 2);
  lua_setiuservalue(L, 1, TENSOR_HISTORY);
  return 0;
}

/* tracked(value): whether it is a tensor that requires gradients. */
static int tracked(lua_State *L) {
  const tensor *t = bind_tensor_test(L, tensor_state(L), 1);
  lua_pushboolean(L, t && t->requires_grad);
  return 1;
}

/* version(t): how often its storage has been written. */
static int version(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)bind_tensor_check(L, tensor_state(L), 1, "gradient")->storage->version);
  return 1;
}

/* watch(t): its version. Until unwatch(t, version), native calls take care that it changes if they write. */
static int watch(lua_State *L) {
  tensor_storage *storage = bind_tensor_check(L, tensor_state(L), 1, "gradient")->storage;
  storage->watchers = tensor_is_watched(storage) ? storage->watchers + 1 : 1;
  storage->watched_at = storage->version;
  return version(L);
}

static int unwatch(lua_State *L) {
  const tensor *t = bind_tensor_test(L, tensor_state(L), 1);
  if (t && t->storage && tensor_is_watched(t->storage) &&
      t->storage->version == (uint64_t)lua_tointeger(L, 2))
    t->storage->watchers--;
  return 0;
}

/* writer(t, version): words for the native call that has written to it since it had that version, or nil. */
static int writer(lua_State *L) {
  const tensor *t = bind_tensor_check(L, tensor_state(L), 1, "gradient");
  lua_pushstring(L, tensor_writer_since(t->storage, (uint64_t)luaL_checkinteger(L, 2)));
  return 1;
}

/* loss(value): why no gradient can pass through it though one should, or nil. */
static int loss(lua_State *L) {
  const tensor *t = bind_tensor_test(L, tensor_state(L), 1);
  lua_pushstring(L, t ? tensor_loss(t) : NULL);
  return 1;
}

/* set_loss(t, text) */
static int set_loss(lua_State *L) {
  note_loss(L, bind_tensor_check(L, tensor_state(L), 1, "gradient"), luaL_checkstring(L, 2));
  return 0;
}

/* set_without_gradients(thread or nil): lets that thread's native calls take their short cut. The registry
 * keeps the thread, so that no other gets its address. */
static int set_without_gradients(lua_State *L) {
  bind_state *state = tensor_state(L);
  const lua_State *thread = lua_tothread(L, 1);
  state->without_gradients = NULL;
  if (!thread) lua_pushboolean(L, false);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &state->without_gradients);
  state->without_gradients = thread;
  return 0;
}

/* storage(t): a value that all the views of one storage share, or nil for a freed tensor. */
static int storage(lua_State *L) {
  const tensor *t = bind_tensor_test(L, tensor_state(L), 1);
  if (t && tensor_is_live(t))
    lua_pushlightuserdata(L, t->storage);
  else
    lua_pushnil(L);
  return 1;
}

const luaL_Reg tensor_graph_functions[] = {
    {"history", history},   {"set_history", set_history},
    {"tracked", tracked},   {"version", version},
    {"watch", watch},       {"unwatch", unwatch},
    {"writer", writer},     {"loss", loss},
    {"set_loss", set_loss}, {"set_without_gradients", set_without_gradients},
    {"storage", storage},   {NULL, NULL}};
