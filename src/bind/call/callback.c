#include "bind/call/callback.h"

#include "bind/call/runtime.h"
#include "os/clock.h"

static const char living_key; /* in the registry */

/* Once a call has failed, its callbacks give C zeros, and C may wait for ever for something else. It gets
 * this many of them, or this long, in which to finish and clean up. Then its frames are abandoned. */
enum { MOST_SKIPPED = 1 << 26, PATIENCE_SECONDS = 10, SKIPS_BETWEEN_CLOCKS = 64 };

void callback_skip(call *c) {
  if (!c || c->parent) return;
  if (c->skipped++ == 0) c->first_skipped_at = clock_nanoseconds();
  if (c->skipped > SKIPS_BETWEEN_CLOCKS && c->skipped % SKIPS_BETWEEN_CLOCKS) return;
  if (c->skipped >= MOST_SKIPPED ||
      (clock_nanoseconds() - c->first_skipped_at) / 1000000000 >= PATIENCE_SECONDS)
    runtime_abandon(c, NULL, "it did not return after a callback had failed");
}

static _Thread_local bool has_missed_call;

bool callback_take_missed_call(void) {
  bool had = has_missed_call;
  has_missed_call = false;
  return had;
}

static int64_t call_expired(void) {
  if (!call_current()) has_missed_call = true;
  kiln_fail("%s", callback_expired_text);
  callback_skip(call_current());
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

void callback_push_living(lua_State *L) {
  bind_push_weak_table(L, &living_key, "v");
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
  callback_push_living(L);
  lua_pushvalue(L, -2);
  lua_rawsetp(L, -2, self);
  lua_pop(L, 1);
  *self = (callback){m->call ? trampoline_new_brief() : trampoline_new(NULL), m->state, function, 0, NULL};
  if (!self->entry) bind_raise(L, "not enough memory");
  trampoline_make_callback(self->entry, stub, self);
  if (m->call) {
    self->next = m->call->callbacks;
    m->call->callbacks = self;
  }
  return trampoline_code(self->entry);
}
