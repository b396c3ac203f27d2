/* Before a replay: whether all that the recorded function read is still as it was. kiln/graph/guards.lua
 * lists the guards. Each has a value, a holder and a key, at three places in a row of PLAN_GUARDS. */
#include "bind/replay/replay.h"

lua_Integer replay_device_setting(const bind_state *state) {
  kiln_device fallback = state->tensors->default_device;
  uint64_t setting = (uint64_t)fallback.device_type << 8 | (uint64_t)fallback.device_id;
  for (int i = 0; i < MAX_DEVICE_KINDS; i++)
    setting = setting * 31 + (uint64_t)state->device_kinds[i].current;
  return (lua_Integer)setting;
}

/* Pushes the count of a table's entries if each is in the snapshot at the top of the stack, or else nil. */
static void push_count_if_same(lua_State *L, int holder) {
  int snapshot = lua_gettop(L), key = snapshot + 1;
  lua_Integer count = 0;
  for (lua_pushnil(L); lua_next(L, holder); lua_settop(L, key), count++) {
    lua_pushvalue(L, key);
    lua_rawget(L, snapshot);
    if (bind_is_same_value(L, key + 1, key + 2)) continue;
    lua_pushnil(L);
    return;
  }
  lua_pushinteger(L, count);
}

/* Pushes whether the tensor requires gradients, or nil if it is no longer at the address on the stack. */
static void push_tensor_state(lua_State *L, int holder) {
  const tensor *t = lua_touserdata(L, holder);
  if (tensor_is_live(t) && (uintptr_t)t->view.data == (uintptr_t)lua_tointeger(L, -1))
    lua_pushboolean(L, t->requires_grad);
  else
    lua_pushnil(L);
}

/* The holder is at that stack index, and the key is above it, on top. */
static void push_present_value(const replay *r, guard_kind kind, int holder) {
  lua_State *L = r->L;
  switch (kind) {
  case GUARD_upvalue: lua_getupvalue(L, holder, (int)lua_tointeger(L, -1)); break;
  case GUARD_field: lua_rawget(L, holder); break;
  case GUARD_constant: lua_gettable(L, holder); break;
  case GUARD_length: lua_pushinteger(L, (lua_Integer)lua_rawlen(L, holder)); break;
  case GUARD_metatable:
    if (!lua_getmetatable(L, holder)) lua_pushnil(L);
    break;
  case GUARD_table: push_count_if_same(L, holder); break;
  case GUARD_tensor: push_tensor_state(L, holder); break;
  case GUARD_device: lua_pushinteger(L, replay_device_setting(r->state)); break;
  }
}

void replay_check_guards(const replay *r) {
  lua_State *L = r->L;
  lua_rawgeti(L, r->plan, PLAN_GUARDS);
  int list = lua_gettop(L);
  for (int i = 0; i < r->graph->guard_count; i++, lua_settop(L, list)) {
    for (int place = 1; place <= 3; place++) lua_rawgeti(L, list, 3 * (lua_Integer)i + place);
    push_present_value(r, r->graph->guards[i], list + 2);
    if (bind_is_same_value(L, list + 1, -1)) continue;
    lua_pushinteger(L, i + 1);
    replay_raise(r, "guard", 1);
  }
  lua_pop(L, 1);
}
