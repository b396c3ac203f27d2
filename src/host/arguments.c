#include "host/arguments.h"

#include <limits.h>

#include "bind/tensor/object.h"
#include "host/objects.h"
#include "tensor/dlpack.h"
#include "tensor/notes.h"

static _Noreturn void refuse(lua_State *L, const host_arguments *arguments, int position,
                             const char *problem) {
  bind_raise(L, "%sargument %d%s", arguments->caller, position, problem);
}

/* An earlier result goes back as the tensor that it is, with its gradient's history and its own memory. */
static bool push_old_result(lua_State *L, const bind_state *state, const kiln_tensor *view) {
  if (!lua_istable(L, OLD_RESULTS)) return false;
  for (lua_pushnil(L); lua_next(L, OLD_RESULTS); lua_pop(L, 1)) {
    const tensor *t = bind_tensor_test(L, state, -1);
    if (!t || &t->view != view || !tensor_is_live(t)) continue;
    lua_remove(L, -2);
    return true;
  }
  return false;
}

/* What the stack holds of each tensor, from FIRST_TENSOR on. */
enum { HELD_KEEPER, HELD_STORAGE, HELD_VALUE, HELD_COUNT };

void host_reserve_written(lua_State *L, kiln_host *host, int count) {
  if (!buffer_reserve(&host->written, (size_t)count * sizeof(kiln_value *)))
    bind_raise(L, "not enough memory");
}

/* The function may free the tensor on top of the stack, whose storage is needed afterwards. */
static void hold(lua_State *L, host_arguments *arguments, const kiln_value *value) {
  tensor *t = lua_touserdata(L, -1);
  t->has_fixed_shape = true;
  host_reserve_written(L, arguments->host, arguments->tensors + 1);
  lua_getiuservalue(L, -1, TENSOR_KEEPER);
  lua_pushlightuserdata(L, t->storage);
  lua_pushlightuserdata(L, (void *)value);
  lua_rotate(L, FIRST_TENSOR + HELD_COUNT * arguments->tensors++, HELD_COUNT);
}

static void push_lent(lua_State *L, host_arguments *arguments, const kiln_value *value) {
  kiln_tensor memory = dlpack_view(value->as.tensor);
  tensor *t = bind_tensor_wrap(L, arguments->host->state, &memory, NULL, NULL, 0);
  t->is_read_only = value->kind == KILN_VALUE_READ_ONLY_TENSOR;
  hold(L, arguments, value);
}

static void push_given(lua_State *L, host_arguments *arguments, const kiln_value *value, int position) {
  kiln_host *host = arguments->host;
  arguments->taken++;
  kiln_status status = value->kind == KILN_VALUE_DLPACK
                           ? kiln_push_dlpack(host, L, value->as.dlpack)
                           : kiln_push_dlpack_versioned(host, L, value->as.versioned);
  if (status != KILN_OK) refuse(L, arguments, position, lua_pushfstring(L, ": %s", host->error));
  hold(L, arguments, value);
  if (value->kind == KILN_VALUE_WATCHED) ((tensor *)lua_touserdata(L, -1))->storage->watchers = 1;
}

/* Lua has no such integer, and its bits would mean another to any parameter but a uint64_t. */
static void push_unsigned(lua_State *L, int64_t bits) {
  double number = (double)(uint64_t)bits;
  if (bits >= 0)
    lua_pushinteger(L, bits);
  else if (number < 0x1p64 && (uint64_t)number == (uint64_t)bits)
    lua_pushnumber(L, number);
  else
    signs_push_wide(L, (uint64_t)bits);
}

static bool is_table(const kiln_value *value) {
  return value->kind == KILN_VALUE_LIST || value->kind == KILN_VALUE_MAP;
}

static bool is_given(const kiln_value *value) {
  return value->kind == KILN_VALUE_DLPACK || value->kind == KILN_VALUE_DLPACK_VERSIONED ||
         value->kind == KILN_VALUE_WATCHED;
}

static void push_value(lua_State *L, host_arguments *arguments, const kiln_value *value, int position,
                       int depth);

static void push_table(lua_State *L, host_arguments *arguments, const kiln_value *value, int position,
                       int depth) {
  bool is_map = value->kind == KILN_VALUE_MAP;
  if (depth == HOST_MAX_DEPTH) refuse(L, arguments, position, " nests too deeply");
  if (value->size && !value->as.items) refuse(L, arguments, position, " has null items");
  if (value->size > INT_MAX) refuse(L, arguments, position, " has too many items");
  if (is_map && value->size % 2) refuse(L, arguments, position, " has a key with no value");
  lua_createtable(L, is_map ? 0 : (int)value->size, is_map ? (int)value->size / 2 : 0);
  for (size_t i = 0; i < value->size; i++) {
    push_value(L, arguments, &value->as.items[i], position, depth + 1);
    if (!is_map)
      lua_rawseti(L, -2, (lua_Integer)i + 1);
    else if (i % 2)
      lua_rawset(L, -3);
  }
}

static void push_value(lua_State *L, host_arguments *arguments, const kiln_value *value, int position,
                       int depth) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  if (host_push_plain(L, value)) return;
  switch (value->kind) {
  case KILN_VALUE_UNSIGNED: push_unsigned(L, value->as.integer); break;
  case KILN_VALUE_STRING:
    if (!value->as.string) refuse(L, arguments, position, " is a null string");
    lua_pushlstring(L, value->as.string, value->size);
    break;
  case KILN_VALUE_TENSOR:
  case KILN_VALUE_READ_ONLY_TENSOR:
    if (!value->as.tensor) refuse(L, arguments, position, " is a null tensor");
    if (value->kind != KILN_VALUE_TENSOR || !push_old_result(L, arguments->host->state, value->as.tensor))
      push_lent(L, arguments, value);
    break;
  case KILN_VALUE_DLPACK:
  case KILN_VALUE_WATCHED:
  case KILN_VALUE_DLPACK_VERSIONED: push_given(L, arguments, value, position); break;
  case KILN_VALUE_OBJECT:
    if (!value->as.object || value->as.object->host != arguments->host)
      refuse(L, arguments, position, " is not one of this host's objects");
    host_push_object(L, value->as.object);
    break;
  case KILN_VALUE_LIST:
  case KILN_VALUE_MAP: push_table(L, arguments, value, position, depth); break;
  default: refuse(L, arguments, position, lua_pushfstring(L, " has the unknown kind %d", (int)value->kind));
  }
}

int host_call_with_arguments(lua_State *L, host_arguments *arguments) {
  if (arguments->count < 0 || arguments->count > HOST_MAX_VALUES)
    bind_raise(L, "%sa count is negative, or there are more than %d arguments", arguments->caller,
               HOST_MAX_VALUES);
  if (arguments->count && !arguments->values)
    bind_raise(L, "%san array is null, but its count is not 0", arguments->caller);
  for (int i = 0; i < arguments->count; i++) push_value(L, arguments, &arguments->values[i], i + 1, 0);
  int status = lua_pcall(L, 2 + arguments->count, 0, 0);
  arguments->host->written.size = 0;
  for (int i = 0, held = FIRST_TENSOR; i < arguments->tensors; i++, held += HELD_COUNT) {
    tensor_storage *storage = lua_touserdata(L, held + HELD_STORAGE);
    const kiln_value *value = lua_touserdata(L, held + HELD_VALUE);
    host_note_if_written(arguments->host, storage, value);
    if (value->kind == KILN_VALUE_WATCHED && tensor_is_watched(storage)) storage->watchers--;
    if (!is_given(value)) host_revoke(storage);
  }
  return status == LUA_OK ? 0 : lua_error(L);
}

/* It meets the tensors in the order in which push_value does, and passes over the first `*taken`. */
static void drop(const kiln_value *values, size_t count, size_t *taken, int depth) {
  for (size_t i = 0; values && i < count; i++) {
    const kiln_value *value = &values[i];
    if (is_table(value) && depth <= HOST_MAX_DEPTH && value->size <= INT_MAX)
      drop(value->as.items, value->size, taken, depth + 1);
    if (!is_given(value)) continue;
    if (*taken)
      --*taken;
    else if (value->kind == KILN_VALUE_DLPACK)
      dlpack_release(value->as.dlpack);
    else
      dlpack_release_versioned(value->as.versioned);
  }
}

void host_drop_arguments(host_arguments *arguments) {
  if (arguments->count > 0) drop(arguments->values, (size_t)arguments->count, &arguments->taken, 0);
}
