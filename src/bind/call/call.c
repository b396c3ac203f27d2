/* kiln.core.call: C functions as Lua functions. A call takes the short cut of marshal_peek.h where that can
 * serve, and else goes through every check. A function can be pointed at new code while scripts hold it. */
#include "bind/call/call.h"

#include <stdlib.h>
#include <string.h>

#include "bind/call/access_check.h"
#include "bind/call/callback.h"
#include "bind/call/callback_run.h"
#include "bind/call/cvalue.h"
#include "bind/call/effects.h"
#include "bind/call/frame.h"
#include "bind/call/function_pointer.h"
#include "bind/call/marshal_peek.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/marshal_to_lua.h"
#include "bind/call/reference.h"
#include "bind/call/runtime.h"
#include "bind/call/stand_ins.h"
#include "bind/call/variadic.h"
#include "bind/core/signs.h"
#include "bind/tensor/recorder.h"

static ALWAYS_INLINE void begin(call *c, lua_State *L, const bound_function *function) {
  memset(&c->parent, 0, offsetof(call, state) - offsetof(call, parent));
  c->state = function->state;
  c->function = function;
  c->L = L;
  c->device.device_type = KILN_CPU;
}

static _Noreturn void raise_stray_failure(call *c) {
  luaL_checkstack(c->L, 4, NULL);
  lua_pushfstring(c->L, "%s: %s", c->function->name, c->state->stray_failure);
  free(atomic_exchange(&c->state->stray_failure, NULL));
  lua_error(c->L);
  __builtin_unreachable();
}

static _Noreturn void raise_failure(call *c, int base, bool faulted, const slot *result) {
  lua_State *L = c->L;
  const char *name = c->function->name;
  bool was_refused = atomic_exchange(&c->state->callback_refused, false);
  for (int i = 1; i <= c->outputs; i++) bind_tensor_release(lua_touserdata(L, base + i));
  if (c->state->stray_failure) raise_stray_failure(c);
  if (c->error_index) {
    lua_pushvalue(L, c->error_index);
    lua_error(L);
  }
  if (faulted) call_raise_fault(c);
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

static ALWAYS_INLINE bool has_value(const ctype *result_type) {
  return result_type->kind != CTYPE_VOID && result_type->role != ROLE_STATUS;
}

/* The function's own result, on top of the stack, goes before its outputs. */
static ALWAYS_INLINE int count_results(call *c) {
  if (c->outputs) lua_insert(c->L, -1 - c->outputs);
  return c->outputs + 1;
}

static void write_back_tables(marshal *m, const ctype *type, const slot *slots) {
  for (int i = 0; i < type->member_count; i++) {
    const ctype *parameter = type->members[i].type;
    if (parameter->kind != CTYPE_POINTER || parameter->is_const) continue;
    if (type->members[i].is_array && marshal_write_back_array(m, i + 1, parameter->target, slots[i].p))
      continue;
    if (!marshal_is_one_record(m->L, i + 1, parameter->target)) continue;
    marshal_write_back(m, i + 1, parameter->target, slots[i].p,
                       marshal_original_of(slots[i].p, parameter->target));
  }
}

/* For a function with no type: another stands in for it, or else its name is the error. */
static int call_stand_in(lua_State *L, const bound_function *function, int count) {
  if (!lua_isfunction(L, lua_upvalueindex(UPVALUE_TYPES))) bind_raise(L, "%s", function->name);
  lua_pushvalue(L, lua_upvalueindex(UPVALUE_TYPES));
  lua_insert(L, 1);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L);
}

static int call_checked(lua_State *L, const bound_function *function, int count);

/* The watcher may wait for the second tier, which then takes the function's place. */
static int call_watched(lua_State *L, int count) {
  bound_function *function = lua_touserdata(L, lua_upvalueindex(UPVALUE_FUNCTION));
  if (--function->watched_calls == 0) call_set_route(function, ROUTE_DIRECT);
  luaL_checkstack(L, count + LUA_MINSTACK, NULL);
  bind_push_field(L, "kiln.c.long_calls", "before");
  lua_getiuservalue(L, lua_upvalueindex(UPVALUE_FUNCTION), FUNCTION_WATCHER);
  lua_pushstring(L, function->name);
  for (int i = 1; i <= count; i++) lua_pushvalue(L, i);
  lua_call(L, count + 2, 0);
  bound_function unwatched = *function;
  if (unwatched.route == ROUTE_WATCHED) unwatched.route = ROUTE_DIRECT;
  int results = call_checked(L, &unwatched, count);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  bind_push_field(L, "kiln.c.long_calls", "after");
  lua_call(L, 0, 0);
  return results;
}

static __attribute__((noinline)) int call_checked(lua_State *L, const bound_function *function, int count) {
  const ctype *type = function->type;
  if (function->route != ROUTE_DIRECT) {
    if (function->route == ROUTE_STAND_IN) return call_stand_in(L, function, count);
    if (function->route == ROUTE_WATCHED) return call_watched(L, count);
    return variadic_call(L, function, count, call_checked);
  }
  const ctype_converter *converter = type->converter;
  if (converter) count = converter->complete_arguments(L, type, count);
  slot storage[CTYPE_MAX_PARAMETERS + 1], *slots = storage + 1;
  call c;
  begin(&c, L, function);
  c.callbacks = NULL;
  c.closed = NULL;
  int owner = function->types;
  if (owner < 0) { /* a reload under the call would replace the upvalue */
    lua_pushvalue(L, owner);
    owner = count + 1;
  }
  effects e;
  effects_open(&e, type);
  marshal m = {
      .L = L, .state = c.state, .function = function->name, .owner = owner, .call = &c, .effects = &e};
  marshal_arguments(&m, type, 1, count, slots);
  if (e.count) effects_begin(&m);
  c.marshal = &m;
  if (m.saw_device) c.device = m.device;
  if (function->is_checked) c.checked_tensors = access_check_pin_tensors(&m, count);
  slots[-1].i = 0;
  if (marshal_is_indirect(type->target)) slots[-1].p = marshal_allocate(&m, type->target, 1);
  void *result = marshal_is_indirect(type->target) ? slots[-1].p : storage;

  int base = lua_gettop(L);
  if (converter) converter->watch(&m, count, true);
  bool faulted = !call_run_guarded(&c, function->thunk, slots);
  if (converter) converter->watch(&m, count, false);
  callback_expire(c.callbacks);
  if (c.closed) value_mark_closed(c.closed);
  if (c.kept) effects_finish_kept(&c);
  if (e.count || c.outputs) effects_finish(&m, base + 1, c.outputs, faulted);
  if (faulted || has_failed(&c, type->target, storage)) raise_failure(&c, base, faulted, storage);
  luaL_checkstack(L, 8, NULL);
  m.call = NULL;
  m.effects = NULL;
  m.argument_count = count;
  if (!lua_isnil(L, m.pins)) write_back_tables(&m, type, slots);
  if (converter) return converter->collect_results(&m, type, result, base, c.outputs);
  if (!has_value(type->target)) return c.outputs;
  marshal_push(&m, type->target, result);
  if (e.loses_gradient && type->target->kind > CTYPE_FLOAT) effects_note_result(&m, &e);
  return count_results(&c);
}

static const checked_tensor *list_peeked_tensors(const peek_value *values, int count, checked_tensor *list) {
  checked_tensor *next = list;
  for (int i = 0; i < count; i++) {
    if (values[i].tag == PEEK_USERDATA)
      *next++ = (checked_tensor){peek_memory(values[i].userdata, TENSOR_USER_VALUES), i};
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
static __attribute__((noinline)) void finish_peeked(call *c, int skipped, int count, bool faulted) {
  use uses[MARSHAL_MAX_PEEKED];
  effects e;
  effects_open(&e, c->function->type);
  e.uses = uses;
  for (int i = 0; i < count; i++) {
    const ctype *type = e.function->members[i].type;
    if (type->kind == CTYPE_POINTER && (!type->is_const || type->target->role == ROLE_TENSOR))
      uses[e.count++] =
          (use){ACCESS_WRITE, .tensor = lua_touserdata(c->L, skipped + i + 1), .argument = i + 1};
  }
  marshal m = {.L = c->L, .state = c->state, .function = c->function->name, .effects = &e};
  effects_finish(&m, skipped + count + 1, c->outputs, faulted);
}

static __attribute__((noinline, cold)) void collect_builds(lua_State *L, const bind_state *state) {
  if (state->is_closed) bind_raise(L, "C code cannot be called any more: Kiln has been closed");
  bind_push_field(L, "kiln.build.background", "collect");
  lua_call(L, 0, 0);
}

/* Takes in finished builds, and returns whether the call is for the recorder, which makes it again. */
static ALWAYS_INLINE bool is_diverted(lua_State *L, const bind_state *state) {
  if (!atomic_load_explicit(&state->diverts_calls, memory_order_relaxed)) return false;
  if (recorder_is_on(L, state)) return true;
  if (state->builds_finished) collect_builds(L, state);
  return false;
}

static int call_entry(lua_State *L) {
  const bound_function *function = lua_touserdata(L, lua_upvalueindex(UPVALUE_FUNCTION));
  if (is_diverted(L, function->state)) return recorder_call(L, function->state, "call", function->name);
  return call_checked(L, function, lua_gettop(L));
}

enum { DECLINED = -1 };

/* The short cut, for the arguments after the first `skipped` values. Returns the count of results. */
static ALWAYS_INLINE int call_peeked(lua_State *L, const bound_function *function, int skipped) {
  slot storage[MARSHAL_MAX_PEEKED + 1], *result = storage;
  if (!function->can_peek) return DECLINED;
  int count;
  const peek_value *values = peek_arguments(L, &count) + skipped;
  count -= skipped;
  peeked_writes writes;
  writes.end = writes.tensors;
  if (!marshal_peek(L, function->state, function->type, values, count, storage + 1, NULL, &writes))
    return DECLINED;

  const ctype *result_type = function->type->target;
  call c;
  begin(&c, L, function);
  checked_tensor checked_tensors[MARSHAL_MAX_PEEKED + 1];
  if (function->is_checked) c.checked_tensors = list_peeked_tensors(values, count, checked_tensors);
  result->i = 0;
  bool faulted = !call_run_guarded(&c, function->thunk, storage + 1);
  if (c.kept) effects_finish_kept(&c);
  if (c.outputs || has_broken_guard(&writes)) finish_peeked(&c, skipped, count, faulted);
  if (faulted || has_failed(&c, result_type, result)) raise_failure(&c, skipped + count, faulted, result);
  if (!has_value(result_type)) return c.outputs;
  if (result_type->kind == CTYPE_FLOAT)
    lua_pushnumber(L, result_type->size == sizeof(float) ? result->f : result->d);
  else if (result_type->kind == CTYPE_BOOL)
    lua_pushboolean(L, result->i != 0);
  else
    lua_pushinteger(L, result->i), signs_note(c.state, result->i, !result_type->is_signed);
  return count_results(&c);
}

static int call_entry_peeking(lua_State *L) {
  int count;
  const peek_value *upvalues = peek_upvalues(peek_arguments(L, &count));
  const bound_function *function = peek_memory(upvalues[UPVALUE_FUNCTION - 1].userdata, FUNCTION_USER_VALUES);
  if (is_diverted(L, function->state)) return recorder_call(L, function->state, "call", function->name);
  int results = call_peeked(L, function, 0);
  return results == DECLINED ? call_checked(L, function, lua_gettop(L)) : results;
}

/* Lua gives __call only values that have it, and scripts cannot reach the metatable. */
int call_pointer(lua_State *L) {
  const cvalue *value = lua_touserdata(L, 1);
  const bound_function *caller = value->target ? value->target->caller : NULL;
  if (!caller || !value->address || value->root->is_closed || value->root->is_outdated) {
    bind_state *state = bind_state_of(L);
    if (recorder_is_on(L, state)) return recorder_call(L, state, "call", NULL);
    caller = function_pointer_prepare(L, state);
  }
  if (is_diverted(L, caller->state)) return recorder_call(L, caller->state, "call", caller->name);
  bound_function function = *caller;
  function.address = value->address;
  int results = call_peeked(L, &function, 1);
  if (results != DECLINED) return results;
  int count = lua_gettop(L) - 1;
  lua_rotate(L, 1, -1); /* the arguments start the stack, and the pointer is kept after them */
  lua_getiuservalue(L, -1, VALUE_TYPES);
  function.types = lua_gettop(L);
  return call_checked(L, &function, count);
}

/* errno(new value or nil) -> the value before */
static int lua_call_errno(lua_State *L) {
  bind_state *state = bind_state_of(L);
  recorder_refuse(L, state, "kiln.errno", "uses a C value or variable from Lua");
  lua_pushinteger(L, state->last_errno);
  if (lua_isinteger(L, 1)) state->last_errno = (int)lua_tointeger(L, 1);
  return 1;
}

/* Making the functions. */

/* While C is suspended under a callback, the code and types being replaced may be the ones that it is using.
 */
static void retire_types(lua_State *L, const bind_state *state, int closure, int userdata) {
  if (state->callbacks_running) {
    lua_createtable(L, 2, 0);
    lua_getiuservalue(L, userdata, FUNCTION_RETIRED);
    lua_rawseti(L, -2, 1);
    lua_getupvalue(L, closure, UPVALUE_TYPES);
    lua_rawseti(L, -2, 2);
  } else {
    lua_pushnil(L);
  }
  lua_setiuservalue(L, userdata, FUNCTION_RETIRED);
}

/* Takes the variant that kiln.c.long_calls is to be given, or nil, from the top of the stack. */
static void watch(lua_State *L, int userdata, bound_function *function) {
  enum { WATCHED_CALLS = 8 };
  if (!lua_isnil(L, -1) && function->route == ROUTE_DIRECT && function->state->runs_scripts) {
    function->watched_calls = WATCHED_CALLS;
    call_set_route(function, ROUTE_WATCHED);
  }
  lua_setiuservalue(L, userdata, FUNCTION_WATCHER);
}

/* bind(held or nil, name, type, keep, { thunk, address, catcher, is_checked, watcher })
 * -> the function. A held one is changed in place. With no type, a call goes to `keep` if that is a
 * function, and else raises `name`. */
static int lua_call_bind(lua_State *L) {
  enum { CLOSURE = 1, NAME, TYPE, KEEP, CODE, USERDATA };
  lua_settop(L, CODE);
  if (lua_isnil(L, CLOSURE)) {
    lua_newuserdatauv(L, sizeof(bound_function), FUNCTION_USER_VALUES);
    lua_pushnil(L);
    lua_pushcclosure(L, bind_state_of(L)->function_entry, 2);
    lua_replace(L, CLOSURE);
  }
  lua_getupvalue(L, CLOSURE, UPVALUE_FUNCTION);
  bound_function function = {.state = bind_state_of(L), .name = luaL_checkstring(L, NAME)};
  retire_types(L, function.state, CLOSURE, USERDATA);
  if (lua_isnil(L, TYPE)) {
    lua_pushvalue(L, KEEP);
    lua_pushnil(L);
  } else {
    function.type = ctype_push(L, TYPE, KEEP);
    function.types = lua_upvalueindex(UPVALUE_TYPES);
    call_read_code(L, CODE, &function);
    lua_getfield(L, CODE, "watcher");
  }
  watch(L, USERDATA, &function);
  lua_setupvalue(L, CLOSURE, UPVALUE_TYPES);
  lua_pushvalue(L, NAME);
  lua_setiuservalue(L, USERDATA, FUNCTION_NAME);
  *(bound_function *)lua_touserdata(L, USERDATA) = function;
  lua_settop(L, CLOSURE);
  return 1;
}

enum { DISPATCH_STATE = 1, DISPATCH_CHOSEN, DISPATCH_POSITIONS, DISPATCH_CHOOSE };

/* The first tensor at `index`, or in the sequence there. */
static const tensor *find_tensor(lua_State *L, const bind_state *state, int index) {
  if (!lua_istable(L, index)) return bind_tensor_test(L, state, index);
  lua_rawgeti(L, index, 1);
  const tensor *t = bind_tensor_test(L, state, -1);
  lua_pop(L, 1);
  return t;
}

/* Pushes the function that has been chosen for the tensor at the first position, and the arguments again.
 * Returns false if there is more to it than that. */
static bool push_chosen_call(lua_State *L, const bind_state *state) {
  int count;
  const peek_value *arguments = peek_arguments(L, &count);
  int position = (unsigned char)*peek_text(&peek_upvalues(arguments)[DISPATCH_POSITIONS - 1]);
  if (position < 1 || position > count || count >= LUA_MINSTACK) return false;
  const tensor *t = peek_as_tensor(state, &arguments[position - 1]);
  if (!t) return false;
  if (lua_rawgeti(L, lua_upvalueindex(DISPATCH_CHOSEN), t->dtype + 1) == LUA_TNIL) {
    peek_pop(L);
    return false;
  }
  for (int i = 0; i < count; i++) peek_push(L, &arguments[i]);
  return true;
}

static int dispatch(lua_State *L) {
  bind_state *state = lua_touserdata(L, lua_upvalueindex(DISPATCH_STATE));
  if (recorder_is_on(L, state)) return recorder_call(L, state, "call", NULL);
  int count = lua_gettop(L);
  if (state->can_peek && push_chosen_call(L, state)) {
    lua_call(L, count, LUA_MULTRET);
    return lua_gettop(L) - count;
  }
  const tensor *t = NULL;
  for (const char *position = lua_tostring(L, lua_upvalueindex(DISPATCH_POSITIONS)); !t && *position;
       position++)
    t = *position <= count ? find_tensor(L, state, *position) : NULL;
  for (int i = 1; !t && i <= count; i++) t = find_tensor(L, state, i);
  lua_Integer key = t ? t->dtype + 1 : 0;
  if (lua_rawgeti(L, lua_upvalueindex(DISPATCH_CHOSEN), key) == LUA_TNIL) {
    lua_copy(L, lua_upvalueindex(DISPATCH_CHOOSE), -1);
    lua_pushstring(L, t ? dtype_table[t->dtype].name : NULL);
    lua_call(L, 1, 1);
    lua_pushvalue(L, -1);
    lua_rawseti(L, lua_upvalueindex(DISPATCH_CHOSEN), key);
  }
  lua_insert(L, 1);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L);
}

/* dispatcher(held or nil, positions, choose) -> a function that calls choose(dtype)'s result. The dtype is
 * that of the first tensor at one of the positions, a byte each; else of the first tensor; else nil. */
static int lua_call_dispatcher(lua_State *L) {
  lua_settop(L, 3);
  lua_pushlightuserdata(L, bind_state_of(L));
  lua_newtable(L);
  lua_pushvalue(L, 2);
  lua_pushvalue(L, 3);
  if (lua_isnil(L, 1)) {
    lua_pushcclosure(L, dispatch, DISPATCH_CHOOSE);
    return 1;
  }
  for (int upvalue = DISPATCH_CHOOSE; upvalue >= 1; upvalue--) lua_setupvalue(L, 1, upvalue);
  lua_settop(L, 1);
  return 1;
}

int bind_open_call(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"bind", lua_call_bind}, {"dispatcher", lua_call_dispatcher}, {"errno", lua_call_errno}, {NULL, NULL}};
  bind_state *state = bind_state_of(L);
  state->function_entry = state->can_peek ? call_entry_peeking : call_entry;
  luaL_newlib(L, functions);
  runtime_push_symbols(L);
  lua_pushlightuserdata(L, (void *)callback_run);
  lua_setfield(L, -2, "kiln_callback_run");
  reference_add_symbols(L);
  stand_ins_add(L, state);
  lua_setfield(L, -2, "runtime");
  return 1;
}
