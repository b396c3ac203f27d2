#include "host/objects.h"

#include <stdlib.h>
#include <string.h>

#include "bind/cuda/cuda.h"
#include "bind/tensor/object.h"
#include "host/arguments.h"
#include "tensor/dlpack.h"

/* Objects. */

/* Fills in `value` as soon as there is something to release. */
static void make_object(lua_State *L, kiln_host *host, int index, kiln_value *value) {
  kiln_object *object = lua_newuserdatauv(L, sizeof *object, 0);
  *object = (kiln_object){.host = host, .value = LUA_NOREF};
  object->self = luaL_ref(L, LUA_REGISTRYINDEX);
  *value = (kiln_value){.kind = KILN_VALUE_OBJECT, .as.object = object};
  lua_pushvalue(L, index);
  if (host->state->can_peek) object->copy = peek_top(L);
  object->value = luaL_ref(L, LUA_REGISTRYINDEX);
  object->function = call_test_function(L, host->state, index);
  if (lua_isfunction(L, index)) object->flags |= KILN_OBJECT_FUNCTION;
  if (bind_is_kernel(L, index)) object->flags |= KILN_OBJECT_KERNEL;
}

uint32_t kiln_object_flags(const kiln_object *object) {
  if (!object) return 0;
  return object->flags | (object->function && object->function->only_borrows ? KILN_OBJECT_ONLY_BORROWS : 0);
}

void kiln_release(kiln_object *object) {
  if (!object) return;
  _Atomic(kiln_object *) *released = &object->host->released;
  object->next_released = *released;
  while (!atomic_compare_exchange_weak(released, &object->next_released, object)) continue;
}

void host_forget_released(kiln_host *host) {
  for (kiln_object *object = atomic_exchange(&host->released, NULL), *next; object; object = next) {
    next = object->next_released;
    luaL_unref(host->L, LUA_REGISTRYINDEX, object->value);
    luaL_unref(host->L, LUA_REGISTRYINDEX, object->self);
  }
}

typedef struct chunk {
  kiln_host *host;
  const char *code, *name;
  kiln_value made;
} chunk;

static int compile(lua_State *L) {
  chunk *job = lua_touserdata(L, 1);
  if (!job->code || !job->name) bind_raise(L, "kiln_compile: the code or its name is null");
  const char *name = lua_pushfstring(L, "=%s", job->name);
  if (luaL_loadbufferx(L, job->code, strlen(job->code), name, "t") != LUA_OK) return lua_error(L);
  make_object(L, job->host, lua_gettop(L), &job->made);
  job->host->state->signs = &job->host->signs;
  return 0;
}

kiln_object *kiln_compile(kiln_host *host, const char *code, const char *name) {
  chunk job = {.host = host, .code = code, .name = name};
  if (host_run(host, NULL, compile, &job, 0, 0) == KILN_OK) return job.made.as.object;
  kiln_discard(&job.made);
  return NULL;
}

/* Results. */

/* The tables that enclose the value being read. */
typedef struct enclosure {
  const struct enclosure *outer;
  const void *table;
  int depth;
} enclosure;

static void *allocate(lua_State *L, size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) bind_raise(L, "not enough memory");
  return memory;
}

static kiln_value *make_items(lua_State *L, kiln_value *value, int kind, size_t count) {
  *value = (kiln_value){.kind = kind, .size = count, .as.items = allocate(L, count, sizeof *value)};
  return value->as.items;
}

static bool is_module(lua_State *L, int table) {
  bind_push_field(L, "kiln.load.module", "record_of");
  lua_pushvalue(L, table);
  lua_call(L, 1, 1);
  bool found = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return found;
}

/* A copy would lose what a table with a metatable or a function does, and would never end if it held itself.
 */
static bool is_plain_data(lua_State *L, int table, const enclosure *outer) {
  int top = lua_gettop(L);
  bool is_plain = !lua_getmetatable(L, table) && (!outer || outer->depth < HOST_MAX_DEPTH);
  for (const enclosure *at = outer; at; at = at->outer) is_plain &= at->table != lua_topointer(L, table);
  for (lua_pushnil(L); is_plain && lua_next(L, table); lua_pop(L, 1)) is_plain = !lua_isfunction(L, -1);
  lua_settop(L, top);
  return is_plain && !is_module(L, table);
}

/* Counts a table's keys, and says whether they run from 1 to that count. */
static bool is_sequence(lua_State *L, int table, size_t *count) {
  lua_Integer greatest = 0;
  bool has_only_positions = true;
  for (*count = 0, lua_pushnil(L); lua_next(L, table); ++*count, lua_pop(L, 1)) {
    lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    has_only_positions &= key > 0;
    if (key > greatest) greatest = key;
  }
  return has_only_positions && (size_t)greatest == *count;
}

static void read_value(lua_State *L, kiln_host *host, int index, kiln_value *value, const enclosure *outer);

static void read_table(lua_State *L, kiln_host *host, int table, kiln_value *value, const enclosure *outer) {
  enclosure here = {outer, lua_topointer(L, table), outer ? outer->depth + 1 : 1};
  int top = lua_gettop(L);
  size_t count;
  if (is_sequence(L, table, &count)) {
    kiln_value *items = make_items(L, value, KILN_VALUE_LIST, count);
    for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
      lua_rawgeti(L, table, (lua_Integer)i + 1);
      read_value(L, host, top + 1, &items[i], &here);
    }
    return;
  }
  kiln_value *items = make_items(L, value, KILN_VALUE_MAP, 2 * count);
  lua_pushnil(L);
  for (size_t i = 0; i < count && lua_next(L, table); i++, lua_pop(L, 1)) {
    read_value(L, host, top + 1, &items[2 * i], &here);
    read_value(L, host, top + 2, &items[2 * i + 1], &here);
  }
  lua_settop(L, top);
}

static void read_value(lua_State *L, kiln_host *host, int index, kiln_value *value, const enclosure *outer) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  if (host_read_plain(L, index, value)) {
    bool is_unsigned =
        value->kind == KILN_VALUE_INTEGER && signs_is_unsigned(L, &host->signs, value->as.integer);
    if (is_unsigned) value->kind = KILN_VALUE_UNSIGNED;
    return;
  }
  const tensor *t = bind_tensor_test(L, host->state, index);
  const uint64_t *wide = t ? NULL : signs_test_wide(L, index);
  if (wide) {
    *value = (kiln_value){.kind = KILN_VALUE_UNSIGNED, .as.integer = (int64_t)*wide};
  } else if (t) {
    tensor_require_live(L, t, "a result");
    value->as.versioned = host_export_versioned(host, t);
    if (!value->as.versioned) bind_raise(L, "%s", host->error);
    value->kind = KILN_VALUE_DLPACK_VERSIONED;
  } else if (lua_type(L, index) == LUA_TSTRING) {
    size_t size = lua_rawlen(L, index);
    *value = kiln_bytes(memcpy(allocate(L, size + 1, 1), lua_tostring(L, index), size), size);
  } else if (lua_istable(L, index) && is_plain_data(L, index, outer)) {
    read_table(L, host, index, value, outer);
  } else {
    make_object(L, host, index, value);
  }
}

void host_make_result(lua_State *L, kiln_host *host, int first, kiln_value *result) {
  int count = lua_gettop(L) - first + 1;
  kiln_value *items = count > 1 ? make_items(L, result, KILN_VALUE_SEVERAL, (size_t)count) : result;
  for (int i = 0; i < count; i++) read_value(L, host, first + i, &items[i], NULL);
}

void kiln_discard(kiln_value *result) {
  if (!result) return;
  switch (result->kind) {
  case KILN_VALUE_STRING: free((char *)result->as.string); break;
  case KILN_VALUE_DLPACK_VERSIONED: dlpack_release_versioned(result->as.versioned); break;
  case KILN_VALUE_OBJECT: kiln_release(result->as.object); break;
  case KILN_VALUE_LIST:
  case KILN_VALUE_MAP:
  case KILN_VALUE_SEVERAL:
    for (size_t i = 0; i < result->size; i++) kiln_discard(&result->as.items[i]);
    free(result->as.items);
    break;
  default: break;
  }
  *result = (kiln_value){.kind = KILN_VALUE_NONE};
}
