/* Opening and closing a host, running Lua on its behalf, and the entry for stock Lua. */
#include "host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/core/lifecycle.h"
#include "bind/install.h"
#include "fault/fault.h"
#include "os/thread.h"

static _Thread_local char open_error[160];

int luaopen_kiln(lua_State *L) {
  host_check_caller(L, __builtin_return_address(0));
  luaL_checkversion(L);
  bind_install(L, NULL);
  bind_require(L, "kiln");
  return 1;
}

kiln_status host_fail(kiln_host *host, const char *message) {
  host->error_text.size = 0;
  bool is_kept = buffer_append(&host->error_text, message, strlen(message) + 1);
  host->error = is_kept ? host->error_text.data : "not enough memory";
  return KILN_ERROR;
}

static int describe(lua_State *L) {
  if (lua_isstring(L, 1) || luaL_getmetafield(L, 1, "__tostring") != LUA_TNIL) luaL_tolstring(L, 1, NULL);
  return 1;
}

kiln_status host_fail_with_error(kiln_host *host, lua_State *L) {
  if (lua_type(L, -1) != LUA_TSTRING) {
    lua_pushcfunction(L, describe);
    lua_insert(L, -2);
    host_call(host, L, 1, 1);
  }
  host_fail(host, lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "an error that is not a string");
  lua_pop(L, 1);
  return KILN_ERROR;
}

kiln_status host_run(kiln_host *host, lua_State *L, lua_CFunction function, void *argument, int index,
                     int results) {
  if (!host) return KILN_ERROR;
  if (!host->L) return host_fail(host, "the host's Lua state has been closed");
  if (host->state) host_enter(host);
  L = L ? L : host->L;
  if (!lua_checkstack(L, 4)) return host_fail(host, "not enough memory");
  bool has_value = index && (index <= LUA_REGISTRYINDEX || abs(index) <= lua_gettop(L));
  index = has_value ? lua_absindex(L, index) : 0;
  lua_pushcfunction(L, function);
  lua_pushlightuserdata(L, argument);
  if (has_value) lua_pushvalue(L, index);
  return host_call(host, L, 1 + has_value, results) == LUA_OK ? KILN_OK : host_fail_with_error(host, L);
}

typedef struct opening {
  kiln_host *host;
  kiln_options options;
} opening;

static void forget_state(kiln_host *host) {
  host->L = NULL;
  host->state = NULL;
}

static int set_up(lua_State *L) {
  const opening *job = lua_touserdata(L, 1);
  luaL_checkversion(L);
  if (job->host->owns_state) luaL_openlibs(L);
  bind_state *state = bind_install(L, NULL);
  if (state->host) bind_raise(L, "the Lua state already has a host");
  job->host->state = state;
  state->host = job->host;
  state->on_close = forget_state;
  state->run_callback = host_run_callback;
  state->host_thread = thread_identity();
  bind_configure(L, &job->options);
  bind_push_field(L, "kiln.host", "attach");
  lua_pushstring(L, job->options.cache_dir);
  lua_pushboolean(L, job->options.prebuilt_only);
  lua_pushboolean(L, job->host->owns_state);
  lua_call(L, 3, 0);
  luaL_requiref(L, "kiln", luaopen_kiln, false);
  return 0;
}

/* A newer host's options are accepted as long as it uses none that this library lacks. */
static const char *copy_options(kiln_options *copy, const kiln_options *options) {
  if (options->size < offsetof(kiln_options, lua) + sizeof(void *))
    return "set kiln_options.size to sizeof(kiln_options)";
  for (size_t i = sizeof *options; i < options->size; i++) {
    if (((const char *)options)[i]) return "kiln_options sets a field that this version of Kiln lacks";
  }
  memcpy(copy, options, options->size < sizeof *options ? options->size : sizeof *options);
  return NULL;
}

static lua_State *main_thread(lua_State *L) {
  if (!lua_checkstack(L, 1)) return NULL;
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *main = lua_tothread(L, -1);
  lua_pop(L, 1);
  return main;
}

static kiln_host *fail_to_open(kiln_host *host, const char *message) {
  snprintf(open_error, sizeof open_error, "%s", message);
  kiln_close(host);
  return NULL;
}

kiln_host *kiln_open(const kiln_options *options) {
  opening job = {0};
  const char *problem = host_refuse_lua();
  if (!problem && options) problem = copy_options(&job.options, options);
  if (problem) return fail_to_open(NULL, problem);
  kiln_host *host = job.host = calloc(1, sizeof *host);
  if (!host) return fail_to_open(NULL, "not enough memory");
  host->error = "";
  host->owns_state = !job.options.lua;
  host->L = host->owns_state ? luaL_newstate() : main_thread(job.options.lua);
  if (!host->L) return fail_to_open(host, "not enough memory");
  return host_run(host, NULL, set_up, &job, 0, 0) == KILN_OK ? host : fail_to_open(host, host->error);
}

static int detach(lua_State *L) {
  bind_push_field(L, "kiln.host", "detach");
  lua_call(L, 0, 0);
  return 0;
}

void kiln_close(kiln_host *host) {
  if (!host) return;
  if (host->L && host->owns_state) {
    lua_close(host->L);
  } else if (host->state) {
    host_run(host, NULL, detach, NULL, 0, 0);
    host->state->signs = NULL;
    bind_forget_host(host->state);
  }
  buffer *texts[] = {&host->error_text,
                     &host->callback_error,
                     &host->console_output,
                     &host->console_prompt,
                     &host->completion,
                     &host->choices,
                     &host->written,
                     &host->signs.of_signed.items,
                     &host->signs.of_unsigned.items};
  for (size_t i = 0; i < sizeof texts / sizeof(buffer *); i++) buffer_free(texts[i]);
  free(host);
}

const char *kiln_last_error(const kiln_host *host) {
  return host ? host->error : open_error;
}

lua_State *kiln_lua_state(kiln_host *host) {
  if (host && host->state) host->state->host_thread = thread_identity();
  return host ? host->L : NULL;
}
