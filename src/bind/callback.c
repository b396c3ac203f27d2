#include "bind/callback.h"

#include <string.h>

#include "bind/call.h"
#include "bind/marshal_private.h"
#include "bind/value.h"
#include "cc/trampoline.h"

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

static int64_t call_expired(void) {
  kiln_fail("a callback was called after its life had ended; kiln.callback makes one that lasts");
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
  *self = (callback){trampoline_new(NULL), m->state, function, 0, NULL};
  if (!self->entry) bind_raise(L, "not enough memory");
  trampoline_make_callback(self->entry, stub, self);
  if (m->call) self->next = m->call->callbacks, m->call->callbacks = self;
  return trampoline_code(self->entry);
}

typedef struct invocation {
  call *within;
  slot *slots;
} invocation;

static bool is_length(const cmember *parameter) {
  static const char *const endings[] = {"len", "Len", "length", "Length"};
  size_t size = parameter->type->kind == CTYPE_INT && parameter->name ? strlen(parameter->name) : 0;
  for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
    if (size >= strlen(endings[i]) && strcmp(parameter->name + size - strlen(endings[i]), endings[i]) == 0)
      return true;
  }
  return false;
}

/* Text that is followed by its length, as parsers pass it, need not end with a NUL. */
static void push_argument(marshal *m, const ctype *function, int i, slot *slots) {
  const ctype *type = function->members[i].type;
  bool is_text =
      type->kind == CTYPE_POINTER && type->is_const && type->target->role == ROLE_CHAR && slots[i].p;
  if (is_text && i + 1 < function->member_count && is_length(&function->members[i + 1]))
    value_push_string(m, slots[i].p, slots[i + 1].i);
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
  else if (!current->failed)
    call_run_lua(current, run_protected, self, &(invocation){current, slots}, 0);
}
