#include "bind/call/frame.h"

#include <errno.h>
#include <string.h>

#include "arch/trampoline.h"
#include "bind/call/cvalue.h"

const char callback_expired_text[] = "a callback was called after its life had ended; kiln.callback makes "
                                     "one that lasts while its result is kept";

call *call_current(void) {
  return (call *)fault_current;
}

static void *get_address(lua_State *L, int table, const char *field) {
  lua_getfield(L, table, field);
  void *address = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return address;
}

static bool takes_only_plain_data(const ctype *function) {
  for (int i = 0; i < function->member_count; i++) {
    const ctype *type = function->members[i].type, *data = type->kind == CTYPE_POINTER ? type->target : type;
    if (type->converter || data->has_pointers || data->kind == CTYPE_FUNCTION || data->role == ROLE_TENSOR)
      return false;
  }
  return true;
}

void call_set_route(bound_function *function, call_route route) {
  const ctype *result = function->type->target;
  function->route = (uint8_t)route;
  function->can_peek = function->state->can_peek && route == ROUTE_DIRECT && result->kind <= CTYPE_FLOAT &&
                       !marshal_is_indirect(result) && !function->type->converter;
}

void call_read_code(lua_State *L, int table, bound_function *function) {
  function->thunk = (call_thunk *)get_address(L, table, "thunk");
  function->address = get_address(L, table, "address");
  function->catcher = (void (*)(call_thunk *, slot *, void *))get_address(L, table, "catcher");
  function->is_checked = bind_get_boolean(L, table, "is_checked");
  function->takes_devices = bind_get_boolean(L, table, "takes_devices");
  call_set_route(function, function->type->is_variadic ? ROUTE_VARIADIC : ROUTE_DIRECT);
  function->only_borrows = function->can_peek && takes_only_plain_data(function->type);
}

static void push_types(const call *c) {
  if (c->function->types)
    lua_pushvalue(c->L, c->function->types);
  else
    lua_getiuservalue(c->L, 1, VALUE_TYPES);
}

bound_function *call_test_function(lua_State *L, const bind_state *state, int index) {
  lua_CFunction entry = lua_tocfunction(L, index);
  if (!entry || entry != state->function_entry) return NULL;
  lua_getupvalue(L, index, UPVALUE_FUNCTION);
  bound_function *function = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return function->type ? function : NULL;
}

bool call_run_lua(call *c, lua_CFunction function, void *first, void *second, int results) {
  lua_State *L = c->L;
  fault_guard *guard = fault_current;
  fault_current = NULL;
  c->state->last_errno = errno;
  bool ok = lua_checkstack(L, 8);
  if (ok) {
    lua_pushcfunction(L, function);
    lua_pushlightuserdata(L, first);
    lua_pushlightuserdata(L, second);
    push_types(c);
    c->state->callbacks_running++;
    ok = lua_pcall(L, 3, results, 0) == LUA_OK;
    c->state->callbacks_running--;
    if (!ok && !atomic_exchange(&c->failed, true)) c->error_index = lua_gettop(L);
  } else if (!atomic_exchange(&c->failed, true)) {
    strcpy(c->message, "not enough memory");
  }
  errno = c->state->last_errno;
  fault_current = guard;
  return ok;
}

/* It is a function of its own because nothing can be kept in a register across
 * FAULT_TRY. */
bool call_run_guarded(call *c, call_thunk *thunk, slot *slots) {
  fault_guard *outer = fault_current;
  if (!fault_thread_ready) fault_prepare_thread();
  if (!FAULT_TRY_CALL(&c->guard)) {
    fault_current = outer;
    return false;
  }
  fault_current = &c->guard;
  *fault_thread_errno = c->state->last_errno;
  if (c->function->catcher)
    c->function->catcher(thunk, slots, c->function->address);
  else
    thunk(slots, c->function->address);
  c->state->last_errno = *fault_thread_errno;
  fault_current = outer;
  return true;
}

/* The Lua layer knows how to find a line. */
void call_raise_fault(call *c) {
  lua_State *L = c->L;
  const fault_info *fault = &c->guard.fault;
  if (fault->has_address && trampoline_is_retired(fault->address))
    bind_raise(L, "%s: %s", c->function->name, callback_expired_text);
  luaL_checkstack(L, FAULT_TRACE_SIZE + 8, NULL);
  bind_push_field(L, "kiln.c.faults", "describe");
  push_types(c);
  lua_getiuservalue(L, -1, CTYPE_KEEP);
  lua_remove(L, -2);
  const char *cause = fault->cause ? fault->cause : c->message;
  if (fault->has_address && fault->address)
    lua_pushfstring(L, "%s: %s on address %p", c->function->name, cause, fault->address);
  else
    lua_pushfstring(L, "%s: %s", c->function->name, cause);
  for (int i = 0; i < FAULT_TRACE_SIZE; i++) lua_pushlightuserdata(L, fault->trace[i]);
  lua_call(L, FAULT_TRACE_SIZE + 2, 1);
  lua_error(L);
  __builtin_unreachable();
}

int64_t call_compute_length(call *c, void *stub, slot *slots) {
  if (!call_run_guarded(c, (call_thunk *)stub, slots)) call_raise_fault(c);
  return slots[-1].i;
}
