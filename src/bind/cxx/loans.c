#include "bind/cxx/loans.h"

#include <stdlib.h>

static const char loans_key; /* in the registry */

typedef struct loan {
  cxx_loan *shared;
  object *lent;
  kiln_reference *tensor; /* or else a call's count of this */
} loan;

static void end_share(loan *self) {
  if (self->shared && atomic_fetch_sub(&self->shared->holders, 1) == 1) free(self->shared);
  self->shared = NULL;
  kiln_reference_release(self->tensor);
  self->tensor = NULL;
}

static int loan_gc(lua_State *L) {
  end_share(lua_touserdata(L, 1));
  return 0;
}

void loans_sweep(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &loans_key);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    loan *self = lua_touserdata(L, -2);
    if (self->shared && self->shared->holders > 1) continue;
    if (self->lent) self->lent->loans--;
    lua_pushvalue(L, -2);
    lua_pushnil(L);
    lua_rawset(L, -5);
  }
  lua_pop(L, 1);
}

/* Finalizes a table that nothing refers to, and has it finalized again in the next collection. */
static int sweep_each_collection(lua_State *L) {
  loans_sweep(L);
  lua_getmetatable(L, 1);
  lua_setmetatable(L, 1);
  return 0;
}

static void push_loans(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &loans_key) != LUA_TNIL) return;
  lua_newtable(L);
  lua_copy(L, -1, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &loans_key);
  lua_newtable(L);
  lua_newtable(L);
  lua_pushcfunction(L, sweep_each_collection);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
}

static bool has_call_failed(void) {
  const call *c = call_current();
  return c && !c->parent && c->failed;
}

static loan *push_loan(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", loan_gc}, {NULL, NULL}};
  return bind_new_object(L, sizeof(loan), 0, "kiln.loan", methods);
}

static cxx_loan *push_share(lua_State *L, cxx_loan *shared) {
  loan *self = push_loan(L);
  self->shared = shared ? shared : calloc(1, sizeof *shared);
  if (!self->shared) bind_raise(L, "not enough memory");
  self->shared->holders++;
  return self->shared;
}

cxx_loan *loans_lend(marshal *m, void *address, object *lent) {
  lua_State *L = m->L;
  cxx_loan *shared = push_share(L, NULL);
  marshal_pin(m);
  shared->address = address;
  shared->has_failed = has_call_failed;
  push_loans(L);
  push_share(L, shared);
  loan *self = lua_touserdata(L, -1);
  lua_pushvalue(L, -3);
  lua_rawset(L, -3);
  if ((self->lent = lent)) lent->loans++;
  lua_pop(L, 2);
  return shared;
}

kiln_reference *loans_lend_tensor(marshal *m, int index) {
  loan *self = push_loan(m->L);
  marshal_pin(m);
  return self->tensor = reference_from_lua(m, index);
}

void loans_end_shares(marshal *m) {
  lua_State *L = m->L;
  for (size_t i = lua_istable(L, m->pins) ? lua_rawlen(L, m->pins) : 0; i > 0; i--, lua_pop(L, 1)) {
    lua_rawgeti(L, m->pins, (lua_Integer)i);
    loan *self = luaL_testudata(L, -1, "kiln.loan");
    if (self) end_share(self);
  }
}
