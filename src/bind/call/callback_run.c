#include "bind/call/callback_run.h"

#include <errno.h>

#include "bind/call/callback.h"
#include "bind/call/callback_text.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/marshal_to_lua.h"
#include "bind/tensor/recorder.h"
#include "os/thread.h"

typedef struct invocation {
  callback *self;
  uint64_t *serial; /* of the call that it runs within, or its own; 0 until one is given */
  slot *slots;
} invocation;

static void push_argument(marshal *m, const ctype *function, int i, slot *slots) {
  const ctype *type = function->members[i].type;
  bool is_text = type->kind == CTYPE_POINTER && type->is_const && type->target->role == ROLE_CHAR;
  if (is_text && slots[i].p)
    callback_push_text(m, function, i, slots);
  else
    marshal_push(m, type, marshal_is_indirect(type) ? slots[i].p : &slots[i]);
}

static int run_protected(lua_State *L) {
  static atomic_ullong last_serial;
  const invocation *called = lua_touserdata(L, 1);
  callback *self = called->self;
  slot *slots = called->slots;
  recorder_refuse_in_step(L, self->state, "a native call", "runs a Lua callback");
  if (!*called->serial) *called->serial = ++last_serial;
  uint64_t serial = *called->serial;
  const ctype *type = self->type;
  luaL_checkstack(L, type->member_count + 8, NULL);
  callback_push_living(L);
  if (lua_rawgetp(L, -1, self) == LUA_TNIL)
    bind_raise(L, "a callback was called after it had been collected");
  int userdata = lua_gettop(L);
  lua_getiuservalue(L, userdata, CALLBACK_TYPES);
  marshal m = {.L = L, .state = self->state, .function = "a callback's argument", .owner = lua_gettop(L)};
  lua_getiuservalue(L, userdata, CALLBACK_FUNCTION);
  for (int i = 0; i < type->member_count; i++) push_argument(&m, type, i, slots);
  lua_call(L, type->member_count, 1);
  if (type->target->kind == CTYPE_VOID || (type->target->role == ROLE_STATUS && lua_isnil(L, -1))) return 0;
  m.function = "a callback's result";
  marshal_store(&m, -1, type->target, marshal_is_indirect(type->target) ? slots[-1].p : &slots[-1]);
  if (lua_isnil(L, -1)) return 0;
  if (lua_getiuservalue(L, userdata, CALLBACK_RESULT_PINS) == LUA_TNIL || self->serial != serial) {
    lua_newtable(L); /* what results point into lasts until the callback serves another call */
    lua_copy(L, -1, -2);
    lua_setiuservalue(L, userdata, CALLBACK_RESULT_PINS);
  }
  self->serial = serial;
  lua_pushvalue(L, m.pins);
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
  return 0;
}

/* Only the host's own thread is known not to be racing with Lua. */
static void run_outside_call(callback *self, slot *slots) {
  bind_state *state = self->state;
  if (state->host_thread != thread_identity()) {
    state->callback_refused = true;
    return;
  }
  int scripts_errno = state->last_errno;
  state->last_errno = errno;
  state->run_callback(state->host, run_protected, &(invocation){self, &(uint64_t){0}, slots});
  errno = state->last_errno;
  state->last_errno = scripts_errno;
}

void callback_run(slot *slots) {
  callback *self = trampoline_entered()->user;
  if (!self) return;
  call *current = call_current();
  if (current && current->parent)
    self->state->callback_refused = true;
  else if (!current || current->state != self->state)
    run_outside_call(self, slots);
  else if (current->failed)
    callback_skip(current);
  else
    call_run_lua(current, run_protected, &(invocation){self, &current->serial, slots}, NULL, 0);
}
