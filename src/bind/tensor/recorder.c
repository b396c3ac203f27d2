#include "bind/tensor/recorder.h"

#include <stdarg.h>

#include "tensor/dtype.h"

static const char recorder_key; /* in the registry */

static void switch_recording(bind_state *state, bool is_on) {
  state->is_recording = is_on;
  state->quick_value_metatable = is_on ? NULL : state->value_metatable;
}

void recorder_set(lua_State *L, bind_state *state) {
  bool is_on = !lua_isnil(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &recorder_key);
  switch_recording(state, is_on);
}

int recorder_push(lua_State *L) {
  return lua_rawgetp(L, LUA_REGISTRYINDEX, &recorder_key);
}

static void push_method(lua_State *L, const char *event) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  recorder_push(L);
  lua_getfield(L, -1, event);
  lua_insert(L, -2);
}

/* Calls the method at stack index `method`. Whether a step fails may depend on data, so what follows a
 * failure cannot be replayed. */
static void call_paused(lua_State *L, bind_state *state, int method, int results) {
  switch_recording(state, false);
  state->is_in_step = true;
  int status = lua_pcall(L, lua_gettop(L) - method, results, 0);
  state->is_in_step = false;
  switch_recording(state, true);
  if (status == LUA_OK) return;
  push_method(L, "spoil");
  lua_pushvalue(L, -3);
  lua_call(L, 2, 0);
  lua_error(L);
}

void recorder_tell(lua_State *L, bind_state *state, const char *event, const char *format, ...) {
  int method = lua_gettop(L) + 1;
  push_method(L, event);
  va_list arguments;
  va_start(arguments, format);
  for (; *format; format++) {
    if (*format == 's') lua_pushstring(L, va_arg(arguments, const char *));
    if (*format == 'i') lua_pushinteger(L, va_arg(arguments, int64_t));
    if (*format == 'e') lua_pushlstring(L, va_arg(arguments, const char *), sizeof(dtype_element));
    if (*format != 'v') continue;
    int index = va_arg(arguments, int);
    if (index)
      lua_pushvalue(L, index);
    else
      lua_pushnil(L);
  }
  va_end(arguments);
  call_paused(L, state, method, 0);
}

int recorder_call(lua_State *L, bind_state *state, const char *event, const char *name) {
  lua_Debug running;
  lua_getstack(L, 0, &running);
  push_method(L, "open");
  lua_getinfo(L, "f", &running);
  lua_call(L, 2, 1);
  if (!lua_isnil(L, -1)) {
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
  }
  lua_pop(L, 1);
  push_method(L, event);
  lua_pushstring(L, name);
  lua_getinfo(L, "f", &running);
  lua_rotate(L, 1, 4);
  call_paused(L, state, 1, LUA_MULTRET);
  return lua_gettop(L);
}

void recorder_read_grad(lua_State *L, int index) {
  push_method(L, "read_grad");
  lua_pushvalue(L, index);
  lua_call(L, 2, 0);
}

void recorder_fail(lua_State *L, const char *name, const char *why) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  if (recorder_push(L) == LUA_TNIL) bind_raise(L, "graph: %s %s, which cannot be replayed", name, why);
  push_method(L, "refuse");
  lua_pushstring(L, name);
  lua_pushstring(L, why);
  lua_call(L, 3, 0);
  __builtin_unreachable();
}
