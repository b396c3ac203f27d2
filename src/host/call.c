/* kiln_call: the host's values become Lua's, so the function is called just as a script would call it. The
 * results stay in a table in the registry, which keeps what they point to until the next call has returned.
 */
#include "bind/call/cvalue.h"
#include "bind/tensor/object.h"
#include "host/host.h"
#include "tensor/dlpack.h"

static const char results_key; /* in the registry */

enum { MAX_VALUES = 1000 };
enum { REQUEST = 1, OLD_RESULTS, FIRST_LOAN }; /* on the stack */

typedef struct request {
  kiln_host *host;
  const char *module, *name;
  const kiln_value *arguments;
  int argument_count;
  kiln_value *results;
  int result_count;
  int taken; /* so many arguments have been handed to Lua, which deletes their DLPack tensors */
} request;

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

/* Leaves the tensor's keeper and storage among the loans, since the function may free the tensor itself. */
static void push_lent(lua_State *L, bind_state *state, const kiln_tensor *view) {
  kiln_tensor memory = dlpack_view(view);
  const tensor *t = bind_tensor_wrap(L, state, &memory, NULL, NULL, 0);
  lua_getiuservalue(L, -1, TENSOR_KEEPER);
  lua_pushlightuserdata(L, t->storage);
  lua_rotate(L, FIRST_LOAN, 2);
}

static void push_argument(lua_State *L, const request *r, const kiln_value *value, int position) {
  bind_state *state = r->host->state;
  kiln_status status = KILN_OK;
  switch (value->kind) {
  case KILN_VALUE_NIL: lua_pushnil(L); break;
  case KILN_VALUE_BOOLEAN: lua_pushboolean(L, value->as.integer != 0); break;
  case KILN_VALUE_INTEGER: lua_pushinteger(L, value->as.integer); break;
  case KILN_VALUE_NUMBER: lua_pushnumber(L, value->as.number); break;
  case KILN_VALUE_POINTER: lua_pushlightuserdata(L, value->as.pointer); break;
  case KILN_VALUE_STRING:
    if (!value->as.string) bind_raise(L, "kiln_call: argument %d is a null string", position);
    lua_pushlstring(L, value->as.string, value->size);
    break;
  case KILN_VALUE_TENSOR:
    if (!value->as.tensor) bind_raise(L, "kiln_call: argument %d is a null tensor", position);
    if (!push_old_result(L, state, value->as.tensor)) push_lent(L, state, value->as.tensor);
    break;
  case KILN_VALUE_DLPACK: status = kiln_push_dlpack(r->host, L, value->as.dlpack); break;
  case KILN_VALUE_DLPACK_VERSIONED:
    status = kiln_push_dlpack_versioned(r->host, L, value->as.versioned);
    break;
  default: bind_raise(L, "kiln_call: argument %d has the unknown kind %d", position, (int)value->kind);
  }
  if (status != KILN_OK) bind_raise(L, "kiln_call: argument %d: %s", position, r->host->error);
}

static kiln_value to_value(lua_State *L, const bind_state *state, int index, int position) {
  if (lua_isnil(L, index)) return (kiln_value){.kind = KILN_VALUE_NIL};
  if (lua_isboolean(L, index)) return kiln_boolean(lua_toboolean(L, index));
  if (lua_isinteger(L, index)) return kiln_integer(lua_tointeger(L, index));
  if (lua_type(L, index) == LUA_TNUMBER) return kiln_number(lua_tonumber(L, index));
  if (lua_isstring(L, index)) return kiln_bytes(lua_tostring(L, index), lua_rawlen(L, index));
  if (lua_islightuserdata(L, index)) return kiln_pointer(lua_touserdata(L, index));
  const tensor *t = bind_tensor_test(L, state, index);
  if (t) tensor_require_live(L, t, "kiln_call");
  if (t) return kiln_lend(&t->view);
  const cvalue *value = value_test(L, state, index);
  if (!value)
    bind_raise(L, "kiln_call: result %d is a %s, which no kiln_value can hold", position,
               luaL_typename(L, index));
  if (value->root->is_closed) bind_raise(L, "kiln_call: result %d has been closed", position);
  return kiln_pointer(value->address);
}

/* Takes the request, the function and its arguments. */
static int call_and_keep_results(lua_State *L) {
  const request *r = lua_touserdata(L, REQUEST);
  lua_call(L, r->argument_count, LUA_MULTRET);
  int count = lua_gettop(L) - REQUEST;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  for (int i = 0; i < r->result_count; i++)
    r->results[i] = i < count ? to_value(L, r->host->state, REQUEST + 1 + i, i + 1)
                              : (kiln_value){.kind = KILN_VALUE_NONE};
  lua_pushnil(L);
  for (int i = 0; i < r->result_count && i < count; i++) {
    if (r->results[i].kind < KILN_VALUE_STRING) continue; /* it points to nothing */
    if (lua_isnil(L, -1)) lua_createtable(L, count, 0);
    lua_pushvalue(L, REQUEST + 1 + i);
    lua_rawseti(L, -2, i + 1);
  }
  lua_rawsetp(L, LUA_REGISTRYINDEX, &results_key);
  return 0;
}

static int call(lua_State *L) {
  request *r = lua_touserdata(L, REQUEST);
  if (r->argument_count < 0 || r->argument_count > MAX_VALUES || r->result_count < 0)
    bind_raise(L, "kiln_call: a count is negative, or there are more than %d arguments", MAX_VALUES);
  if ((r->argument_count && !r->arguments) || (r->result_count && !r->results))
    bind_raise(L, "kiln_call: an array is null, but its count is not 0");
  luaL_checkstack(L, 3 * r->argument_count + LUA_MINSTACK, NULL);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &results_key);
  lua_pushcfunction(L, call_and_keep_results);
  lua_pushvalue(L, REQUEST);
  bind_push_field(L, "kiln.host", "find_callable");
  lua_pushstring(L, r->module);
  lua_pushstring(L, r->name);
  lua_call(L, 2, 1);
  while (r->taken < r->argument_count) {
    int i = r->taken++;
    push_argument(L, r, &r->arguments[i], i + 1);
  }
  int passed = 2 + r->argument_count, last_loan = lua_gettop(L) - passed - 1;
  int status = lua_pcall(L, passed, 0, 0);
  for (int loan = FIRST_LOAN; loan < last_loan; loan += 2) host_revoke(lua_touserdata(L, loan + 1));
  return status == LUA_OK ? 0 : lua_error(L);
}

kiln_status kiln_call(kiln_host *host, const char *module, const char *name, const kiln_value *arguments,
                      int argument_count, kiln_value *results, int result_count) {
  request r = {host, module, name, arguments, argument_count, results, result_count, 0};
  if (host_run(host, NULL, call, &r, 0, 0) == KILN_OK) return KILN_OK;
  for (int i = r.taken; arguments && i < argument_count; i++) {
    if (arguments[i].kind == KILN_VALUE_DLPACK) dlpack_release(arguments[i].as.dlpack);
    if (arguments[i].kind == KILN_VALUE_DLPACK_VERSIONED) dlpack_release_versioned(arguments[i].as.versioned);
  }
  for (int i = 0; results && i < result_count; i++) results[i] = (kiln_value){.kind = KILN_VALUE_NONE};
  return KILN_ERROR;
}

typedef struct result_lookup {
  int index;
  const tensor *found;
} result_lookup;

static int look_up(lua_State *L) {
  result_lookup *job = lua_touserdata(L, 1);
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &results_key) == LUA_TTABLE)
    lua_rawgeti(L, -1, (lua_Integer)job->index + 1);
  job->found = bind_tensor_test(L, bind_state_of(L), -1);
  if (!job->found)
    bind_raise(L, "kiln_result_to_dlpack: results[%d] of the latest kiln_call is not a tensor", job->index);
  tensor_require_live(L, job->found, "kiln_result_to_dlpack");
  return 0;
}

static const tensor *find_result(kiln_host *host, int index) {
  result_lookup job = {.index = index};
  return host_run(host, NULL, look_up, &job, 0, 0) == KILN_OK ? job.found : NULL;
}

struct DLManagedTensor *kiln_result_to_dlpack(kiln_host *host, int index) {
  return host_export(host, find_result(host, index));
}

struct DLManagedTensorVersioned *kiln_result_to_dlpack_versioned(kiln_host *host, int index) {
  return host_export_versioned(host, find_result(host, index));
}
