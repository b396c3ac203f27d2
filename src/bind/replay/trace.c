/* Follows a script's Lua, one instruction at a time, while a graph is recorded. A listener in Lua
 * (kiln/graph/reads.lua) is told of each upvalue and field that the script reads or writes, and of each
 * function that it calls. Kiln's own Lua is not followed. */
#include "bind/core/peek.h"
#include "bind/replay/replay.h"
#include "os/library.h"

/* The operations of Lua 5.4 that matter here. */
enum {
  GET_UPVALUE = 9,
  SET_UPVALUE,
  GET_UPVALUE_FIELD,
  GET_COMPUTED,
  GET_ITEM,
  GET_FIELD,
  SET_UPVALUE_FIELD,
  SET_COMPUTED,
  SET_ITEM,
  SET_FIELD,
  NEW_TABLE,
  GET_METHOD,
  FIRST_ARITHMETIC,
  LAST_ARITHMETIC = 45,
  CALL_METAMETHOD, /* follows arithmetic on two registers, and is skipped for numbers */
  LENGTH = 52,
  EQUAL = 57,
  LESS,
  LESS_OR_EQUAL,
  TAIL_CALL = 69,
};

typedef struct instruction {
  int operation, a, b, c;
  bool is_c_constant;
} instruction;

/* Its user value is the listener. */
typedef struct tracer {
  const bind_state *state;
  instruction last, before_last;
  bool is_script_tail_calling;
} tracer;

static const char tracer_key; /* in the registry */

static instruction decode(uint32_t word) {
  return (instruction){(int)(word & 0x7f), (int)(word >> 7 & 0xff), (int)(word >> 16 & 0xff),
                       (int)(word >> 24), word >> 15 & 1};
}

/* For a frame whose source has been asked for. */
static bool is_script(const lua_Debug *frame) {
  return *frame->what != 'C' && !bind_is_own_source(frame->source);
}

/* One event. The hook's stack has the listener at `listener`, and the running function just above that. */
typedef struct event {
  lua_State *L;
  lua_Debug *frame;
  int listener;
} event;

static void push_register(const event *e, int number) {
  lua_getlocal(e->L, e->frame, number + 1);
}

static void push_constant(const event *e, int number) {
  lua_getfield(e->L, e->listener, "strings");
  lua_pushvalue(e->L, e->listener + 1);
  lua_gettable(e->L, -2);
  lua_rawgeti(e->L, -1, number);
  lua_replace(e->L, -3);
  lua_pop(e->L, 1);
}

/* Calls the listener's method with the `count` values on top of the stack. */
static void tell(const event *e, const char *method, int count) {
  lua_getfield(e->L, e->listener, method);
  lua_pushvalue(e->L, e->listener);
  lua_rotate(e->L, -count - 2, 2);
  lua_call(e->L, count + 1, 0);
}

static void push_upvalue_place(const event *e, int number) {
  lua_pushvalue(e->L, e->listener + 1);
  lua_pushinteger(e->L, number + 1);
}

/* Pushes the table and the key of a read or a write. `form` is the operation that would read them. */
static void push_field_place(const event *e, int form, int table, int key) {
  if (form == GET_UPVALUE_FIELD) {
    push_upvalue_place(e, table);
    tell(e, "read_upvalue", 2);
    lua_getupvalue(e->L, e->listener + 1, table + 1);
  } else {
    push_register(e, table);
  }
  if (form == GET_COMPUTED)
    push_register(e, key);
  else if (form == GET_ITEM)
    lua_pushinteger(e->L, key);
  else
    push_constant(e, key);
}

/* Whether a write ends `place = place + n`, with a number that nothing else sees. Arithmetic on anything else
 * runs one more instruction, for the metamethod. Code without line numbers does not name its locals. */
static bool ends_update(const event *e, const tracer *t, int source) {
  const instruction *read = &t->before_last, *sum = &t->last;
  if (read->operation == SET_UPVALUE || read->operation < GET_UPVALUE || read->operation > GET_FIELD)
    return false;
  if (sum->operation < FIRST_ARITHMETIC || sum->operation > LAST_ARITHMETIC) return false;
  if (read->a != source || sum->a != source || sum->b != source) return false;
  bool is_temporary = *lua_getlocal(e->L, e->frame, source + 1) == '(';
  lua_pop(e->L, 1);
  return is_temporary && lua_getinfo(e->L, "l", e->frame) && e->frame->currentline > 0;
}

static bool is_operator(int operation) {
  return operation == CALL_METAMETHOD || (operation >= EQUAL && operation <= LESS_OR_EQUAL);
}

/* With only one table among the operands, `==` calls nothing, and the others raise unless it has their
 * metamethod. */
static void tell_of_operator(const event *e, instruction now) {
  enum { FIRST_ARITHMETIC_EVENT = 6 };
  static const char *const comparisons[] = {"__eq", "__lt", "__le"};
  static const char *const arithmetic[] = {"__add",  "__sub",  "__mul", "__mod",  "__pow", "__div",
                                           "__idiv", "__band", "__bor", "__bxor", "__shl", "__shr"};
  lua_pushstring(e->L, now.operation == CALL_METAMETHOD ? arithmetic[now.c - FIRST_ARITHMETIC_EVENT]
                                                        : comparisons[now.operation - EQUAL]);
  push_register(e, now.a);
  push_register(e, now.b);
  if (lua_istable(e->L, -1) && lua_istable(e->L, -2)) tell(e, "read_operator", 3);
}

static void tell_of_instruction(const event *e, const tracer *t, instruction now) {
  switch (now.operation) {
  case GET_UPVALUE:
    push_upvalue_place(e, now.b);
    tell(e, "read_upvalue", 2);
    break;
  case SET_UPVALUE:
    push_upvalue_place(e, now.b);
    lua_pushboolean(e->L, ends_update(e, t, now.a));
    tell(e, "write_upvalue", 3);
    break;
  case GET_UPVALUE_FIELD:
  case GET_COMPUTED:
  case GET_ITEM:
  case GET_FIELD:
    push_field_place(e, now.operation, now.b, now.c);
    tell(e, "read_field", 2);
    break;
  case GET_METHOD:
    push_field_place(e, now.is_c_constant ? GET_FIELD : GET_COMPUTED, now.b, now.c);
    tell(e, "read_field", 2);
    break;
  case SET_UPVALUE_FIELD:
  case SET_COMPUTED:
  case SET_ITEM:
  case SET_FIELD:
    push_field_place(e, now.operation - (SET_FIELD - GET_FIELD), now.a, now.b);
    lua_pushboolean(e->L, !now.is_c_constant && ends_update(e, t, now.c));
    tell(e, "write_field", 3);
    break;
  case LENGTH:
    push_register(e, now.b);
    tell(e, "read_length", 1);
    break;
  default:
    if (is_operator(now.operation)) tell_of_operator(e, now);
  }
}

static void before_instruction(const event *e, tracer *t) {
  instruction now = decode(peek_instruction(e->L));
  bool matters = (now.operation >= GET_UPVALUE && now.operation <= GET_METHOD) || now.operation == LENGTH ||
                 now.operation == TAIL_CALL || is_operator(now.operation);
  bool is_followed = matters && lua_getinfo(e->L, "Sf", e->frame) && is_script(e->frame);
  t->is_script_tail_calling = is_followed && now.operation == TAIL_CALL;
  if (is_followed) tell_of_instruction(e, t, now);
  t->before_last = t->last;
  t->last = now;
}

/* Pushes the arguments of the function that is being called, and returns their count. */
static int push_arguments(const event *e) {
  int count = 0;
  lua_getinfo(e->L, "r", e->frame);
  luaL_checkstack(e->L, e->frame->ntransfer + LUA_MINSTACK, NULL);
  for (; count < e->frame->ntransfer; count++) push_register(e, e->frame->ftransfer - 1 + count);
  for (int extra = -1; *e->frame->what != 'C' && lua_getlocal(e->L, e->frame, extra); extra--, count++)
    luaL_checkstack(e->L, LUA_MINSTACK, NULL);
  return count;
}

/* Pushes the C function that makes this call for a script, as pcall does, or else nil. Returns false if the
 * call is no script's. */
static bool push_go_between(const event *e, const tracer *t) {
  lua_Debug caller;
  if (e->frame->event == LUA_HOOKTAILCALL) {
    lua_pushnil(e->L);
    return t->is_script_tail_calling;
  }
  if (lua_getstack(e->L, 1, &caller) && lua_getinfo(e->L, "S", &caller) && *caller.what == 'C')
    lua_getinfo(e->L, "f", &caller);
  else
    lua_pushnil(e->L);
  for (int level = 1; lua_getstack(e->L, level, &caller) && lua_getinfo(e->L, "S", &caller); level++) {
    if (*caller.what != 'C') return is_script(&caller);
  }
  return true; /* the body of a coroutine */
}

static void before_call(const event *e, const tracer *t) {
  lua_getinfo(e->L, "Sf", e->frame);
  if (is_script(e->frame))
    tell(e, "enter", 1);
  else if (push_go_between(e, t))
    tell(e, "call", 2 + push_arguments(e));
}

/* Lua drops whatever a hook leaves on the stack. */
static void hook(lua_State *L, lua_Debug *frame) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &tracer_key);
  tracer *t = lua_touserdata(L, -1);
  if (!t) lua_sethook(L, NULL, 0, 0); /* a coroutine has outlived the recording */
  if (!t || t->state->is_in_step) return;
  lua_getiuservalue(L, -1, 1);
  event e = {L, frame, lua_gettop(L)};
  if (frame->event == LUA_HOOKCOUNT)
    before_instruction(&e, t);
  else
    before_call(&e, t);
}

trace_hook trace_begin(lua_State *L, const bind_state *state, int listener) {
  if (!peek_works(L)) bind_raise(L, "kiln.graph: cannot follow the code of this build of Lua");
  *(tracer *)lua_newuserdatauv(L, sizeof(tracer), 1) = (tracer){.state = state};
  lua_pushvalue(L, listener);
  lua_setiuservalue(L, -2, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &tracer_key);
  trace_hook earlier = {lua_gethook(L), lua_gethookmask(L), lua_gethookcount(L)};
  lua_sethook(L, hook, LUA_MASKCALL | LUA_MASKCOUNT, 1);
  return earlier;
}

bool trace_end(lua_State *L, trace_hook earlier) {
  bool is_complete = lua_gethook(L) == hook;
  if (is_complete) lua_sethook(L, earlier.function, earlier.mask, earlier.count);
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &tracer_key);
  return is_complete;
}

/* code_of(value) -> the address that all closures of a C function share, or nil */
static int code_of(lua_State *L) {
  lua_CFunction function = lua_tocfunction(L, 1);
  if (function) lua_pushlightuserdata(L, (void *)function);
  return function != NULL;
}

/* may_be_kilns(C function) -> false if its code is not linked with Kiln's, or its first upvalue points at
 * something other than Kiln's state */
static int may_be_kilns(lua_State *L) {
  bool has_pointer = lua_getupvalue(L, 1, 1) && lua_islightuserdata(L, -1);
  bool is_anothers = has_pointer && lua_touserdata(L, -1) != bind_state_of(L);
  lua_pushboolean(L, !is_anothers && library_own_holds((void *)lua_tocfunction(L, 1)));
  return 1;
}

const luaL_Reg trace_functions[] = {{"code_of", code_of}, {"may_be_kilns", may_be_kilns}, {NULL, NULL}};
