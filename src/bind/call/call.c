/* The call path: the short cut of marshal_peek.h where it can serve, else the whole of marshal.h. */
#include "bind/call/frame.h"

#include "arch/trampoline.h"
#include "bind/call/access_check.h"
#include "bind/call/callback.h"
#include "bind/call/cvalue.h"
#include "bind/call/effects.h"
#include "bind/call/marshal_peek.h"
#include "bind/call/marshal_private.h"
#include "bind/tensor/object.h"

enum { FUNCTION = 1, TYPES = 2 }; /* upvalues */

call *call_current(void) {
  return (call *)fault_current;
}

bound_function *call_test_function(lua_State *L, int index) {
  lua_CFunction entry = lua_tocfunction(L, index);
  if (entry != call_entry && entry != call_entry_peeking) return NULL;
  lua_getupvalue(L, index, FUNCTION);
  bound_function *function = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return function->type ? function : NULL;
}

void call_note_value(call *c, cvalue *value) {
  if (value->root->finalizer == c->function && value->address == value->root->address)
    c->closed = value->root;
}

bool call_run_lua(call *c, lua_CFunction function, void *first, void *second, int results) {
  lua_State *L = c->L;
  fault_guard *guard = fault_current;
  fault_current = NULL;
  bool ok = lua_checkstack(L, 8);
  if (ok) {
    lua_pushcfunction(L, function);
    lua_pushlightuserdata(L, first);
    lua_pushlightuserdata(L, second);
    lua_pushvalue(L, lua_upvalueindex(TYPES));
    c->state->callbacks_running++;
    ok = lua_pcall(L, 3, results, 0) == LUA_OK;
    c->state->callbacks_running--;
    if (!ok && !atomic_exchange(&c->failed, true)) c->error_index = lua_gettop(L);
  }
  fault_current = guard;
  if (!ok) kiln_fail("not enough memory");
  return ok;
}

static ALWAYS_INLINE void begin(call *c, lua_State *L, const bound_function *function) {
  c->parent = NULL;
  c->state = function->state;
  c->function = function;
  c->L = L;
  atomic_init(&c->failed, false);
  c->outputs = c->error_index = 0;
  c->device = NO_DEVICE;
  c->watches = NULL;
  c->serial = 0;
  c->skipped = 0;
  c->marshal = NULL;
}

/* Returns false after a fault. It is a function of its own because nothing can be kept in a register across
 * FAULT_TRY. */
static bool run_guarded(call *c, call_thunk *thunk, slot *slots) {
  fault_guard *outer = fault_current;
  if (!fault_thread_ready) fault_prepare_thread();
  if (!FAULT_TRY_CALL(&c->guard)) {
    fault_current = outer;
    return false;
  }
  fault_current = &c->guard;
  if (c->function->catcher)
    c->function->catcher(thunk, slots, c->function->address);
  else
    thunk(slots, c->function->address);
  fault_current = outer;
  return true;
}

/* The Lua layer knows how to find a line. */
static _Noreturn void raise_fault(call *c) {
  lua_State *L = c->L;
  const fault_info *fault = &c->guard.fault;
  if (fault->has_address && trampoline_is_retired(fault->address))
    bind_raise(L, "%s: %s", c->function->name, callback_expired_text);
  luaL_checkstack(L, FAULT_TRACE_SIZE + 8, NULL);
  bind_push_field(L, "kiln.c.faults", "describe");
  lua_getiuservalue(L, lua_upvalueindex(TYPES), CTYPE_KEEP);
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

static _Noreturn void raise_failure(call *c, int base, bool faulted, const slot *result) {
  lua_State *L = c->L;
  const char *name = c->function->name;
  bool was_refused = atomic_exchange(&c->state->callback_refused, false);
  for (int i = 1; i <= c->outputs; i++) bind_tensor_release(lua_touserdata(L, base + i));
  if (c->error_index) lua_pushvalue(L, c->error_index), lua_error(L);
  if (faulted) raise_fault(c);
  if (c->failed) bind_raise(L, "%s: %s", name, c->message);
  if (was_refused)
    bind_raise(L,
               "%s: a Lua callback was refused, because it was called from another thread or outside a call "
               "from Lua",
               name);
  bind_raise(L, "%s: failed with status %d", name, (int)result->i);
}

static ALWAYS_INLINE bool has_failed(call *c, const ctype *result_type, const slot *result) {
  return atomic_load_explicit(&c->failed, memory_order_relaxed) |
         atomic_load_explicit(&c->state->callback_refused, memory_order_relaxed) |
         (result_type->role == ROLE_STATUS && result->i != KILN_OK);
}

int64_t call_compute_length(call *c, void *stub, slot *slots) {
  if (!run_guarded(c, (call_thunk *)stub, slots)) raise_fault(c);
  return slots[-1].i;
}

static ALWAYS_INLINE bool has_value(const ctype *result_type) {
  return result_type->kind != CTYPE_VOID && result_type->role != ROLE_STATUS;
}

/* The function's own result goes before its outputs. */
static ALWAYS_INLINE int count_results(call *c, const ctype *result_type) {
  if (c->outputs && has_value(result_type)) lua_insert(c->L, -1 - c->outputs);
  return c->outputs + has_value(result_type);
}

static void write_back_tables(marshal *m, const ctype *type, const slot *slots) {
  for (int i = 0; i < type->member_count; i++) {
    const ctype *parameter = type->members[i].type;
    if (parameter->kind != CTYPE_POINTER || parameter->is_const ||
        !marshal_is_one_record(m->L, i + 1, parameter->target))
      continue;
    marshal_write_back(m, i + 1, parameter->target, slots[i].p,
                       marshal_original_of(slots[i].p, parameter->target));
  }
}

static __attribute__((noinline)) int call_checked(lua_State *L, const bound_function *function) {
  const ctype *type = function->type;
  if (!type) bind_raise(L, "%s", function->name);
  slot storage[CTYPE_MAX_PARAMETERS + 1], *slots = storage + 1;
  int count = lua_gettop(L);
  call c;
  begin(&c, L, function);
  c.callbacks = NULL, c.closed = NULL;
  lua_pushvalue(L, lua_upvalueindex(TYPES));
  effects e;
  effects_open(&e, type);
  marshal m = {
      .L = L, .state = c.state, .function = function->name, .owner = count + 1, .call = &c, .effects = &e};
  marshal_arguments(&m, type, 1, count, slots);
  if (e.count) effects_begin(&m);
  c.marshal = &m;
  if (m.saw_device) c.device = m.device;
  if (function->is_checked) c.watches = watch_push(&m, count);
  slots[-1].i = 0;
  if (marshal_is_indirect(type->target)) slots[-1].p = marshal_allocate(&m, type->target, 1);
  void *result = marshal_is_indirect(type->target) ? slots[-1].p : storage;

  int base = lua_gettop(L);
  bool faulted = !run_guarded(&c, function->thunk, slots);
  callback_expire(c.callbacks);
  if (c.closed) value_mark_closed(c.closed);
  if (e.count || c.outputs) effects_finish(&m, base + 1, c.outputs, faulted);
  if (faulted || has_failed(&c, type->target, storage)) raise_failure(&c, base, faulted, storage);
  luaL_checkstack(L, 8, NULL);
  m.call = NULL;
  m.effects = NULL;
  m.argument_count = count;
  if (!lua_isnil(L, m.pins)) write_back_tables(&m, type, slots);
  if (has_value(type->target)) marshal_push(&m, type->target, result);
  return count_results(&c, type->target);
}

static const watch *watch_peeked(const peek_value *values, int count, watch *list) {
  watch *next = list;
  for (int i = 0; i < count; i++) {
    if (values[i].tag == PEEK_USERDATA)
      *next++ = (watch){peek_memory(values[i].userdata, TENSOR_USER_VALUES), i};
  }
  next->source = NULL;
  return list;
}

static ALWAYS_INLINE bool has_broken_guard(const peeked_writes *writes) {
  if (writes->end == writes->tensors) return false;
  guard_bits damage = {0};
  for (tensor *const *t = writes->tensors; t < writes->end; t++) {
    const tensor_storage *storage = (*t)->storage; /* a callback may have freed it */
    if (storage) damage |= guard_damage(&storage->guard);
  }
  return guard_any(damage);
}

/* The long way, for a call that took the short cut and then made outputs or broke a guard. */
static __attribute__((noinline)) void finish_peeked(call *c, int count, bool faulted) {
  use uses[MARSHAL_MAX_PEEKED];
  effects e;
  effects_open(&e, c->function->type);
  e.uses = uses;
  for (int i = 0; i < count; i++) {
    const ctype *type = e.function->members[i].type;
    if (type->kind == CTYPE_POINTER && (!type->is_const || type->target->role == ROLE_TENSOR))
      uses[e.count++] = (use){ACCESS_WRITE, .tensor = lua_touserdata(c->L, i + 1), .argument = i + 1};
  }
  marshal m = {.L = c->L, .state = c->state, .function = c->function->name, .effects = &e};
  effects_finish(&m, count + 1, c->outputs, faulted);
}

static __attribute__((noinline, cold)) void collect_builds(lua_State *L, const bind_state *state) {
  if (state->is_closed) bind_raise(L, "C code cannot be called any more: Kiln has been closed");
  bind_push_field(L, "kiln.build.background", "collect");
  lua_call(L, 0, 0);
}

static ALWAYS_INLINE void adopt_builds(lua_State *L, const bind_state *state) {
  if (atomic_load_explicit(&state->builds_finished, memory_order_relaxed)) collect_builds(L, state);
}

int call_entry(lua_State *L) {
  const bound_function *function = lua_touserdata(L, lua_upvalueindex(FUNCTION));
  adopt_builds(L, function->state);
  return call_checked(L, function);
}

int call_entry_peeking(lua_State *L) {
  int count;
  const peek_value *upvalues = peek_upvalues(peek_arguments(L, &count));
  const bound_function *function = peek_memory(upvalues[FUNCTION - 1].userdata, FUNCTION_USER_VALUES);
  adopt_builds(L, function->state);
  slot storage[MARSHAL_MAX_PEEKED + 1], *result = storage;
  if (!function->can_peek) return call_checked(L, function);
  const peek_value *values = peek_arguments(L, &count); /* adopting a build may have moved the stack */
  peeked_writes writes;
  writes.end = writes.tensors;
  if (!marshal_peek(L, function->state, function->type, values, count, storage + 1, NULL, &writes))
    return call_checked(L, function);

  const ctype *result_type = function->type->target;
  call c;
  begin(&c, L, function);
  watch watches[MARSHAL_MAX_PEEKED + 1];
  if (function->is_checked) c.watches = watch_peeked(values, count, watches);
  result->i = 0;
  bool faulted = !run_guarded(&c, function->thunk, storage + 1);
  if (c.outputs || has_broken_guard(&writes)) finish_peeked(&c, count, faulted);
  if (faulted || has_failed(&c, result_type, result)) raise_failure(&c, count, faulted, result);
  if (result_type->kind == CTYPE_FLOAT)
    lua_pushnumber(L, result_type->size == sizeof(float) ? result->f : result->d);
  else if (result_type->kind == CTYPE_BOOL)
    lua_pushboolean(L, result->i != 0);
  else if (has_value(result_type))
    lua_pushinteger(L, result->i);
  return count_results(&c, result_type);
}
