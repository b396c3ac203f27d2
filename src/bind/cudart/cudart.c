/* kiln.core.cudart: the clients of Kiln's CUDA runtime, which cudart/cudart.h describes, and what ties the
 * runtime to the call from Lua that it serves. */
#include "cudart/cudart.h"

#include <stdio.h>
#include <stdlib.h>

#include "bind/call/effects.h"
#include "bind/call/runtime.h"
#include "bind/core/late_release.h"
#include "bind/cuda/cuda.h"
#include "os/libc_recovery.h"
#include "os/library.h"

static const char client_type[] = "kiln.cudart.client";

/* The registry has under these: the host_binding; each client's handle, weakly; and by its handle, weakly, a
 * table of what the client holds. That has its resolver, and as keys all that the resolver has given. */
static const char host_key, handles_key, held_key;
enum { HELD_RESOLVER = 1 };

enum { MAX_FRAMES = 12 }; /* more than the runtime's own calls nest */

typedef struct host_binding {
  cudart_host *host;
  bind_state *state;
  void (*end_program)(const char *message); /* set if the code is a whole program, which stops at a failure */
} host_binding;

typedef struct client_binding {
  late_release late;
  cudart_client *client;
} client_binding;

/* The hooks. Their binding is null once the host is closed. */

static void describe_caller(void *user, cudart_caller *caller) {
  const host_binding *binding = user;
  call *c = call_whole(call_current());
  bind_state *state = binding ? binding->state : NULL;
  *caller = (cudart_caller){.is_in_call = c && c->state == state};
  if (state) caller->current_device = bind_cuda_current(state);
  if (c && c->device.device_type == KILN_CUDA) caller->tensor_device = &c->device.device_id;
  caller->has_failed = c ? c->failed : state && state->stray_failure;
}

static void note_write(const void *address) {
  const call *c = call_current();
  if (c && !c->parent && c->marshal) effects_note_device_write(c->marshal, address);
}

static int raise_failure(lua_State *L) {
  const call *c = lua_touserdata(L, 1);
  bind_raise(L, "%s: %s", c->function->name, (const char *)lua_touserdata(L, 2));
}

static void fail_outside_call(const host_binding *binding, const char *message) {
  if (!binding || !message) return;
  if (binding->end_program) binding->end_program(message);
  runtime_fail_stray(binding->state, message);
}

/* The code gets its status and may clean up, unless the exit() in a CHECK macro would end the host. */
static void fail(void *user, const char *message) {
  const host_binding *binding = user;
  call *current = call_current();
  if (!current) {
    fail_outside_call(binding, message);
    return;
  }
  if (message && (current->parent || current->failed))
    kiln_fail("%s", message);
  else if (message)
    call_run_lua(current, raise_failure, current, (void *)message, 0);
  bool may_go_on =
      message && call_whole(current)->state->captures_faults && !(binding && binding->end_program);
  if (!may_go_on && fault_target()) runtime_abandon(current, NULL, "%s", "");
}

typedef struct caller_search {
  void *frames[MAX_FRAMES];
  int count;
  char *place;
  size_t size;
} caller_search;

static int run_search(lua_State *L) {
  const caller_search *search = lua_touserdata(L, 1);
  luaL_checkstack(L, search->count + 2, NULL);
  bind_push_field(L, "kiln.c.faults", "locate");
  lua_getiuservalue(L, 3, CTYPE_KEEP);
  for (int i = 0; i < search->count; i++) lua_pushlightuserdata(L, (char *)search->frames[i] - 1);
  lua_call(L, search->count + 1, 1);
  if (lua_isstring(L, -1)) snprintf(search->place, search->size, "%s", lua_tostring(L, -1));
  return 0;
}

static bool locate_caller(void *user, char *place, size_t size) {
  call *current = call_current();
  if (!user || !current || current->parent || current->failed) return false;
  caller_search search = {.place = place, .size = size};
  search.count = libc_backtrace(search.frames, MAX_FRAMES);
  *place = '\0';
  return call_run_lua(current, run_search, &search, NULL, 0) && *place;
}

typedef struct question {
  cudart_client *client;
  const char *name;
  bool is_kernel;
  int device;
  cudart_place *place;
} question;

static void push_held(lua_State *L, int handle) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &held_key);
  lua_pushvalue(L, handle);
  lua_rawget(L, -2);
  lua_remove(L, -2);
}

/* The module and the symbol are kept for as long as the client. `other` is where a resolver is to ask in
 * place of the client's, or 0; only that may give no answer. */
static bool ask_resolver(lua_State *L, const question *asked, int other) {
  int top = lua_gettop(L), held = top + 3;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &handles_key);
  if (lua_rawgetp(L, -1, asked->client) != LUA_TUSERDATA)
    bind_raise(L, "%s: its module has gone", asked->name);
  push_held(L, top + 2);
  if (lua_rawgeti(L, held, HELD_RESOLVER) == LUA_TNIL)
    bind_raise(L, "%s: its module has no CUDA sources", asked->name);
  if (other) lua_copy(L, other, -1);
  lua_pushstring(L, asked->name);
  lua_pushinteger(L, asked->device);
  lua_pushboolean(L, asked->is_kernel);
  lua_call(L, 3, 2);
  if (other && lua_isnil(L, -2)) {
    lua_settop(L, top);
    return false;
  }
  *asked->place = (cudart_place){bind_module_check(L, -2)->handle, bind_check_text(L, -1)};
  for (int i = 0; i < 2; i++) {
    lua_pushboolean(L, true);
    lua_rawset(L, held);
  }
  lua_settop(L, top);
  return true;
}

static int run_resolver(lua_State *L) {
  ask_resolver(L, lua_touserdata(L, 1), 0);
  return 0;
}

static bool resolve(cudart_client *client, const char *name, bool is_kernel, int device, cudart_place *place,
                    error_info *error) {
  call *current = call_current();
  if (!current || current->parent)
    return error_set(error, "its first use on cuda:%d must be under a call from Lua, on that thread", device);
  question asked = {client, name, is_kernel, device, place};
  return (!current->failed && call_run_lua(current, run_resolver, &asked, NULL, 0)) ||
         error_set(error, "it cannot be loaded");
}

/* The host. */

static int host_gc(lua_State *L) {
  host_binding *binding = lua_touserdata(L, 1);
  if (binding->host) cudart_close(binding->host);
  binding->host = NULL;
  free(atomic_exchange(&binding->state->stray_failure, NULL));
  return 0;
}

static host_binding *open_host(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", host_gc}, {NULL, NULL}};
  static const cudart_hooks hooks = {describe_caller, fail, resolve, locate_caller, note_write};
  bind_state *state = bind_state_of(L);
  cuda_runtime *runtime = bind_cuda_runtime(L, state);
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &host_key) == LUA_TNIL) {
    lua_pop(L, 1);
    host_binding *made = bind_new_object(L, sizeof *made, 0, "kiln.cudart.host", methods);
    made->state = state;
    made->host = cudart_open(runtime, &hooks, made);
    if (!made->host) bind_raise(L, "not enough memory");
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &host_key);
  }
  host_binding *binding = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (!binding->host) bind_raise(L, "%s", bind_cuda_closed_text);
  return binding;
}

/* Clients. */

static cudart_client *check_client(lua_State *L) {
  cudart_client *client = ((client_binding *)late_release_check(L, 1, client_type))->client;
  if (!client) bind_raise(L, "%s", bind_cuda_closed_text);
  return client;
}

/* client:address(name) -> what loaded code calls for it */
static int client_address(lua_State *L) {
  void *address = cudart_address(check_client(L), bind_check_text(L, 2));
  if (!address) bind_raise(L, "not enough memory");
  lua_pushlightuserdata(L, address);
  return 1;
}

/* client:register(address, name, is_kernel) */
static int client_register(lua_State *L) {
  luaL_checktype(L, 2, LUA_TLIGHTUSERDATA);
  if (!cudart_register(check_client(L), lua_touserdata(L, 2), bind_check_text(L, 3), lua_toboolean(L, 4)))
    bind_raise(L, "not enough memory");
  return 0;
}

/* client:set_resolver(function(name, device, is_kernel) -> a module of kiln.core.cuda, and the symbol) */
static int client_set_resolver(lua_State *L) {
  check_client(L);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  push_held(L, 1);
  lua_pushvalue(L, 2);
  lua_rawseti(L, -2, HELD_RESOLVER);
  return 0;
}

/* client:resolve_all(device or nil, a resolver or nil) */
static int client_resolve_all(lua_State *L) {
  const cuda_device *device = bind_cuda_device(L, 2);
  cudart_place place;
  question asked = {.client = check_client(L), .device = device->index, .place = &place};
  const void *address;
  error_info error;
  size_t position = 0;
  while ((asked.name =
              cudart_next_unresolved(asked.client, asked.device, &address, &asked.is_kernel, &position))) {
    if (ask_resolver(L, &asked, lua_isnoneornil(L, 3) ? 0 : 3) &&
        !cudart_set_place(asked.client, address, asked.device, place, &error))
      bind_cuda_raise(L, device->runtime, &error);
  }
  return 0;
}

/* client:forget_places() */
static int client_forget_places(lua_State *L) {
  cudart_forget_places(check_client(L));
  return 0;
}

static void release_client(late_release *self) {
  cudart_client_close(((client_binding *)self)->client);
  ((client_binding *)self)->client = NULL;
}

/* client(lends_context) -> a client, which must be kept for as long as its code is loaded */
static int lua_cudart_client(lua_State *L) {
  static const luaL_Reg methods[] = {{"address", client_address},
                                     {"register", client_register},
                                     {"set_resolver", client_set_resolver},
                                     {"resolve_all", client_resolve_all},
                                     {"forget_places", client_forget_places},
                                     {NULL, NULL}};
  bool lends_context = lua_toboolean(L, 1);
  cudart_host *host = open_host(L)->host;
  client_binding *self = late_release_push(L, sizeof *self, client_type, methods);
  self->client = cudart_client_open(host, lends_context);
  if (!self->client) bind_raise(L, "not enough memory");
  self->late.release = release_client;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &handles_key);
  lua_pushvalue(L, -2);
  lua_rawsetp(L, -2, self->client);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &held_key);
  lua_pushvalue(L, -3);
  lua_newtable(L);
  lua_rawset(L, -3);
  lua_pop(L, 2);
  return 1;
}

/* has(name) -> whether the runtime has that call */
static int lua_cudart_has(lua_State *L) {
  lua_pushboolean(L, cudart_has(bind_check_text(L, 1)));
  return 1;
}

/* is_simulated() -> whether the driver is the simulator. It does not start the driver. */
static int lua_cudart_is_simulated(lua_State *L) {
  error_info ignored;
  const cuda_runtime *runtime = bind_cuda_runtime(L, bind_state_of(L));
  void *driver = *runtime->path ? library_open(runtime->path, &ignored) : NULL;
  lua_pushboolean(L, driver && library_symbol(driver, "kiln_sim_report"));
  if (!driver) return 1;
  library_keep(driver);
  library_close(driver);
  return 1;
}

/* serve_program(address): the code is a whole program. A failure stops it at once: under a call from Lua by
 * failing that, and elsewhere by calling `void function(const char *message)` at the address. */
static int lua_cudart_serve_program(lua_State *L) {
  luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
  open_host(L)->end_program = (void (*)(const char *))lua_touserdata(L, 1);
  return 0;
}

static void register_weak_table(lua_State *L, const void *key, const char *mode) {
  bind_new_weak_table(L, mode);
  lua_rawsetp(L, LUA_REGISTRYINDEX, key);
}

int bind_open_cudart(lua_State *L) {
  static const luaL_Reg functions[] = {{"client", lua_cudart_client},
                                       {"has", lua_cudart_has},
                                       {"is_simulated", lua_cudart_is_simulated},
                                       {"serve_program", lua_cudart_serve_program},
                                       {NULL, NULL}};
  register_weak_table(L, &handles_key, "v");
  register_weak_table(L, &held_key, "k");
  luaL_newlib(L, functions);
  return 1;
}
