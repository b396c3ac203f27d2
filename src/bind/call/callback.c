#include "bind/call/callback.h"

#include "arch/trampoline.h"
#include "bind/call/callback_text.h"
#include "bind/call/frame.h"
#include "bind/call/marshal_private.h"
#include "bind/call/runtime.h"
#include "os/clock.h"

typedef struct callback {
  trampoline *entry;
  bind_state *state;
  const ctype *type;
  uint64_t serial;       /* of the call that its kept results are for */
  struct callback *next; /* made for the same call */
} callback;

enum {
  CALLBACK_FUNCTION = 1,
  CALLBACK_TYPES,
  CALLBACK_RESULT_PINS,
  CALLBACK_USER_VALUES = CALLBACK_RESULT_PINS
};

static const char living_key; /* in the registry: each callback's userdata, weakly, by address */

const char callback_expired_text[] = "a callback was called after its life had ended; kiln.callback makes "
                                     "one that lasts while its result is kept";

/* Once a call has failed, its callbacks give C zeros, and C may wait for ever for something else. It gets
 * this many of them, or this long, in which to finish and clean up. Then its frames are abandoned. */
enum { MOST_SKIPPED = 1 << 26, PATIENCE_SECONDS = 10, SKIPS_BETWEEN_CLOCKS = 64 };

static void skip(call *c) {
  if (!c || c->parent) return;
  if (c->skipped++ == 0) c->first_skipped_at = clock_nanoseconds();
  if (c->skipped > SKIPS_BETWEEN_CLOCKS && c->skipped % SKIPS_BETWEEN_CLOCKS) return;
  if (c->skipped >= MOST_SKIPPED ||
      (clock_nanoseconds() - c->first_skipped_at) / 1000000000 >= PATIENCE_SECONDS)
    runtime_abandon(c, NULL, "it did not return after a callback had failed");
}

static int64_t call_expired(void) {
  kiln_fail("%s", callback_expired_text);
  skip(call_current());
  return 0;
}

static void release(callback *self) {
  if (self->entry) trampoline_free(self->entry, (void *)call_expired);
  self->entry = NULL;
}

static int callback_gc(lua_State *L) {
  release(lua_touserdata(L, 1));
  return 0;
}

void callback_expire(callback *first) {
  for (; first; first = first->next) release(first);
}

static void push_living(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &living_key) != LUA_TNIL) return;
  lua_newtable(L);
  lua_createtable(L, 0, 1);
  lua_pushliteral(L, "v");
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
  lua_copy(L, -1, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &living_key);
}

void *callback_push(marshal *m, int index, const ctype *function) {
  static const luaL_Reg methods[] = {{"__gc", callback_gc}, {NULL, NULL}};
  lua_State *L = m->L;
  void *stub = function->stub ? ctype_stub(L, m->owner, function->stub) : NULL;
  if (!stub) marshal_fail(m, NULL, "a Lua function cannot stand for %s", function->name);
  callback *self = bind_new_object(L, sizeof *self, CALLBACK_USER_VALUES, "kiln.callback", methods);
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, CALLBACK_FUNCTION);
  lua_pushvalue(L, m->owner);
  lua_setiuservalue(L, -2, CALLBACK_TYPES);
  push_living(L);
  lua_pushvalue(L, -2);
  lua_rawsetp(L, -2, self);
  lua_pop(L, 1);
  *self = (callback){m->call ? trampoline_new_brief() : trampoline_new(NULL), m->state, function, 0, NULL};
  if (!self->entry) bind_raise(L, "not enough memory");
  trampoline_make_callback(self->entry, stub, self);
  if (m->call) self->next = m->call->callbacks, m->call->callbacks = self;
  return trampoline_code(self->entry);
}

typedef struct invocation {
  call *within;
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
  callback *self = lua_touserdata(L, 1);
  static atomic_ullong last_serial;
  const invocation *called = lua_touserdata(L, 2);
  slot *slots = called->slots;
  uint64_t serial =
      called->within->serial ? called->within->serial : (called->within->serial = ++last_serial);
  const ctype *type = self->type;
  luaL_checkstack(L, type->member_count + 8, NULL);
  push_living(L);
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

void callback_run(slot *slots) {
  callback *self = trampoline_entered()->user;
  if (!self) return;
  call *current = call_current();
  if (!current || current->parent || current->state != self->state)
    self->state->callback_refused = true;
  else if (current->failed)
    skip(current);
  else
    call_run_lua(current, run_protected, self, &(invocation){current, slots}, 0);
}
