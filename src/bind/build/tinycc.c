/* kiln.core.tinycc: TinyCC. A job is a table: options, include_dirs, system_dirs, units, reads_all,
 * is_replaceable, lowest, highest, read(path), complete(path), resolve(name), recall(key) and keep(key,
 * record). Each function returns its result or nil, then the messages, then whether a limit was passed. An
 * error in a callback is raised once TinyCC has returned.
 */
#include <string.h>

#include "base/hash.h"
#include "base/path.h"
#include "bind/call/poll.h"
#include "bind/core/embedded.h"
#include "bind/core/late_release.h"
#include "bind/core/scratch.h"
#include "tinycc/tinycc.h"

enum { JOB = 1, KEPT = 3, FAILURE = 4 }; /* stack slots */

/* Calls job[name](argument, bytes), and keeps a string result alive. */
static int call_back(lua_State *L) {
  lua_getfield(L, 1, lua_touserdata(L, 3));
  lua_pushstring(L, lua_touserdata(L, 4));
  lua_pushlstring(L, lua_touserdata(L, 5), (size_t)lua_tointeger(L, 6));
  lua_call(L, 2, 1);
  if (lua_type(L, -1) == LUA_TSTRING) {
    lua_pushvalue(L, -1);
    lua_rawseti(L, 2, (lua_Integer)lua_rawlen(L, 2) + 1);
  }
  return 1;
}

static void push_result_with_bytes(lua_State *L, const char *name, const char *argument, const void *bytes,
                                   size_t size) {
  lua_pushcfunction(L, call_back);
  lua_pushvalue(L, JOB);
  lua_pushvalue(L, KEPT);
  lua_pushlightuserdata(L, (void *)name);
  lua_pushlightuserdata(L, (void *)argument);
  lua_pushlightuserdata(L, (void *)bytes);
  lua_pushinteger(L, (lua_Integer)size);
  if (lua_pcall(L, 6, 1, 0) == LUA_OK) return;
  lua_replace(L, FAILURE);
  lua_pushnil(L);
}

static void push_callback_result(lua_State *L, const char *name, const char *argument) {
  push_result_with_bytes(L, name, argument, NULL, 0);
}

/* Returns the callback's result if that is a string. */
static const char *call_with_key(lua_State *L, const char *name, uint64_t key, const void *bytes,
                                 size_t size) {
  char digits[HASH_TEXT_SIZE + 1] = "";
  hash_text(&key, sizeof key, digits);
  push_result_with_bytes(L, name, digits, bytes, size);
  const char *result = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  lua_pop(L, 1);
  return result;
}

static const void *recall_record(void *user, uint64_t key) {
  return call_with_key(user, "recall", key, NULL, 0);
}

static void keep_record(void *user, uint64_t key, const void *record, size_t size) {
  call_with_key(user, "keep", key, record, size);
}

static const char *read_file(void *user, const char *path, size_t *size) {
  lua_State *L = user;
  const char *bytes = path_is_embedded(path) ? embedded_find(&embedded_files, path, size) : NULL;
  bool may_stand_in = strncmp(path, PATH_EMBEDDED "include/", strlen(PATH_EMBEDDED "include/")) == 0;
  if (bytes || (path_is_embedded(path) && !may_stand_in)) return bytes; /* see source/frameworks.lua */
  push_callback_result(L, "read", path);
  bytes = lua_type(L, -1) == LUA_TSTRING ? lua_tolstring(L, -1, size) : NULL;
  lua_pop(L, 1);
  return bytes;
}

static const char *complete_path(void *user, const char *path) {
  lua_State *L = user;
  push_callback_result(L, "complete", path);
  const char *whole = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  lua_pop(L, 1);
  return whole;
}

static void *resolve_symbol(void *user, const char *name) {
  lua_State *L = user;
  push_callback_result(L, "resolve", name);
  void *address = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return address;
}

static char **push_list_field(lua_State *L, const char *name) {
  lua_getfield(L, JOB, name);
  return bind_push_strings(L, -1);
}

static tinycc_job read_job(lua_State *L) {
  luaL_checktype(L, JOB, LUA_TTABLE);
  lua_settop(L, 2);
  luaL_checkstack(L, 32, NULL);
  lua_newtable(L);
  lua_pushnil(L);
  tinycc_job job = {.user = L, .read = read_file, .complete = complete_path, .resolve = resolve_symbol};
  lua_getfield(L, JOB, "options");
  job.options = luaL_checkstring(L, -1);
  if (lua_getfield(L, JOB, "recall") != LUA_TNIL) job.recall = recall_record, job.keep = keep_record;
  job.reads_all = bind_get_boolean(L, JOB, "reads_all");
  job.is_replaceable = bind_get_boolean(L, JOB, "is_replaceable");
  if (job.is_replaceable && bind_state_of(L)->runs_scripts)
    job.poll_is_due = &call_poll_is_due, job.poll = call_poll;
  lua_getfield(L, JOB, "lowest");
  lua_getfield(L, JOB, "highest");
  job.lowest = (uintptr_t)lua_tointeger(L, -2);
  job.highest = (uintptr_t)lua_tointeger(L, -1);
  job.include_dirs = push_list_field(L, "include_dirs");
  job.system_dirs = push_list_field(L, "system_dirs");
  job.units = push_list_field(L, "units");
  return job;
}

/* Gives the job's messages to a scratch buffer before anything can raise. */
static void settle(lua_State *L, tinycc_job *job, buffer *messages) {
  *messages = job->messages;
  if (lua_isnil(L, FAILURE)) return;
  lua_pushvalue(L, FAILURE);
  lua_error(L);
}

/* With the result on top. */
static int push_outcome(lua_State *L, const tinycc_job *job, bool ok) {
  if (!ok) lua_pushnil(L);
  lua_pushlstring(L, job->messages.data, job->messages.size);
  lua_pushboolean(L, job->past_limit);
  return 3;
}

/* preprocess(job) -> text */
static int lua_tinycc_preprocess(lua_State *L) {
  tinycc_job job = read_job(L);
  buffer *messages = bind_push_scratch(L), *output = bind_push_scratch(L);
  bool ok = tinycc_preprocess(&job, output);
  settle(L, &job, messages);
  lua_pushlstring(L, output->data, ok ? output->size : 0);
  return push_outcome(L, &job, ok);
}

/* make_object(job, path) -> true */
static int lua_tinycc_make_object(lua_State *L) {
  tinycc_job job = read_job(L);
  const char *path = bind_check_text(L, 2);
  buffer *messages = bind_push_scratch(L);
  bool ok = tinycc_make_object(&job, path);
  settle(L, &job, messages);
  lua_pushboolean(L, true);
  return push_outcome(L, &job, ok);
}

typedef struct loaded_code {
  late_release late;
  tinycc_code code;
} loaded_code;

static void release_code(late_release *self) {
  tinycc_release(&((loaded_code *)self)->code);
}

/* handle:release_room(), once no successor will need it */
static int handle_release_room(lua_State *L) {
  tinycc_release_room(&((loaded_code *)late_release_check(L, 1, "kiln.tinycc_code"))->code);
  return 0;
}

static void set_contents(lua_State *L, tinycc_code *code) {
  lua_pushlstring(L, code->references.data, code->references.size);
  lua_setfield(L, -2, "references");
  buffer_free(&code->references);
  lua_pushlstring(L, code->objects.data, code->objects.size);
  lua_setfield(L, -2, "objects");
  buffer_free(&code->objects);
  lua_pushlstring(L, code->data, code->data_size);
  lua_setfield(L, -2, "initial_data");
  if (!code->room_size) return;
  lua_pushlightuserdata(L, (char *)code->memory + code->size);
  lua_setfield(L, -2, "room");
  bind_set_integer(L, "room_size", (lua_Integer)code->room_size);
}

/* link(job, names) -> { handle = what keeps the code alive, base =, size =, symbols = addresses by name }.
 * It also has `objects` and `references`, packed as tinycc_code has them, and `initial_data`. A replaceable
 * program has `room` and `room_size`. */
static int lua_tinycc_link(lua_State *L) {
  static const luaL_Reg methods[] = {{"release_room", handle_release_room}, {NULL, NULL}};
  tinycc_job job = read_job(L);
  char **names = bind_push_strings(L, 2);
  void **addresses = lua_newuserdatauv(L, lua_rawlen(L, -1), 0);
  buffer *messages = bind_push_scratch(L);
  lua_createtable(L, 0, 4);
  loaded_code *held = late_release_push(L, sizeof *held, "kiln.tinycc_code", methods);
  held->late.release = release_code;
  tinycc_code *code = &held->code;
  lua_setfield(L, -2, "handle");
  bool ok = tinycc_link(&job, code, names, addresses);
  settle(L, &job, messages);
  lua_pushlightuserdata(L, code->memory);
  lua_setfield(L, -2, "base");
  bind_set_integer(L, "size", (lua_Integer)code->size);
  if (ok) set_contents(L, code);
  lua_newtable(L);
  for (size_t i = 0; ok && names[i]; i++) {
    if (!addresses[i]) continue;
    lua_pushlightuserdata(L, addresses[i]);
    lua_setfield(L, -2, names[i]);
  }
  lua_setfield(L, -2, "symbols");
  return push_outcome(L, &job, ok);
}

int bind_open_tinycc(lua_State *L) {
  static const luaL_Reg functions[] = {{"preprocess", lua_tinycc_preprocess},
                                       {"make_object", lua_tinycc_make_object},
                                       {"link", lua_tinycc_link},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
