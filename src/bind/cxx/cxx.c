/* kiln.core.cxx: reads what a module's C++ has defined, and serves the calls of functions whose types C
 * lacks. They take the path of any C call, with the converters of this folder on their types. */
#include <errno.h>

#include "bind/call/effects.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/marshal_to_lua.h"
#include "bind/cxx/closing.h"
#include "bind/cxx/containers.h"
#include "bind/cxx/converters.h"
#include "bind/cxx/keeping.h"
#include "bind/cxx/loans.h"
#include "bind/cxx/wire.h"
#include "os/clock.h"

/* Calls. */

typedef struct gift {
  const call *to;
  int argument;
  const void *wire;
} gift;

/* Its arguments are those of the call, then the types, the pins and the gift. */
static int receive(lua_State *L) {
  int top = lua_gettop(L);
  const gift *given = lua_touserdata(L, top);
  const bound_function *function = given->to->function;
  const ctype *type = given->to->marshal->effects->function;
  marshal m = {
      .L = L, .state = function->state, .function = function->name, .owner = top - 2, .pins = top - 1};
  m.argument_count = top - 3;
  m.effects = given->to->marshal->effects;
  if (given->argument < 0)
    keeping_add_copies(&m, type, given->wire);
  else if (given->argument)
    container_give_back(&m, given->argument, type->members[given->argument - 1].type, given->wire);
  else
    container_push_all(&m, type->target, given->wire);
  return lua_gettop(L) - top;
}

/* A thunk calls this with its result, which is argument 0, or with what a reference holds afterwards. The
 * values stay on the stack. */
static void give(int argument, const void *wire) {
  call *c = call_current();
  lua_State *L = c->L;
  int count = c->marshal->effects->function->member_count, saved_errno = errno;
  if (!lua_checkstack(L, count + 8)) return (void)kiln_fail("not enough memory");
  fault_current = NULL;
  lua_pushcfunction(L, receive);
  for (int i = 1; i <= count; i++) lua_pushvalue(L, i);
  lua_pushvalue(L, c->marshal->owner);
  lua_pushvalue(L, c->marshal->pins);
  gift given = {c, argument, wire};
  lua_pushlightuserdata(L, &given);
  if (lua_pcall(L, count + 3, LUA_MULTRET, 0) != LUA_OK && !atomic_exchange(&c->failed, true))
    c->error_index = lua_gettop(L);
  fault_current = &c->guard;
  errno = saved_errno;
}

/* Optional parameters at the end may be left out. */
static int complete_arguments(lua_State *L, const ctype *function, int count) {
  for (int i = count; i < function->member_count; i++) {
    if (function->members[i].type->converter != &container_optional) return count;
  }
  if (count >= function->member_count) return count;
  luaL_checkstack(L, function->member_count, NULL);
  lua_settop(L, function->member_count);
  return function->member_count;
}

/* Lua sees only a few bytes of an object, so it could let thousands of large ones pile up. Filling memory
 * takes time, so the collector hears of a kilobyte for every so many nanoseconds that making one took. */
enum { NANOSECONDS_PER_KILOBYTE = 4000, MOST_KILOBYTES = 1 << 20 };
static _Thread_local int64_t making_started;

static void charge_for_making(lua_State *L) {
  int64_t kilobytes = (clock_nanoseconds() - making_started) / NANOSECONDS_PER_KILOBYTE;
  if (kilobytes > 0 && lua_gc(L, LUA_GCISRUNNING) == 1)
    lua_gc(L, LUA_GCSTEP, kilobytes < MOST_KILOBYTES ? (int)kilobytes : MOST_KILOBYTES);
}

static bool may_make_object(const ctype *function) {
  const ctype_converter *result = function->target->converter;
  return result == &object_by_pointer || result == &object_by_share;
}

static void watch(marshal *m, int count, bool is_running) {
  if (is_running && may_make_object(m->effects->function)) making_started = clock_nanoseconds();
  luaL_checkstack(m->L, 4, NULL);
  object_count_use(m->L, count, is_running ? 1 : -1);
  if (is_running)
    object_hand_over(m->L, m->effects->function);
  else
    loans_end_shares(m);
}

/* Its `count` is set if the thunk gives the result. Outputs go last. */
static int collect_results(marshal *m, const ctype *function, const void *result, int base, int outputs) {
  lua_State *L = m->L;
  const ctype *type = function->target;
  bool has_result = type->kind != CTYPE_VOID && type->role != ROLE_STATUS;
  if (has_result && function->count <= 0) {
    marshal_push(m, type, result);
    lua_insert(L, base + outputs + 1);
  }
  int count = lua_gettop(L) - base;
  if (outputs) lua_rotate(L, base + 1, -outputs);
  if (type->kind == CTYPE_POINTER) keeping_attach_result(m, base + 1);
  if (may_make_object(function)) charge_for_making(L);
  return count;
}

static int collect_and_keep(marshal *m, const ctype *function, const void *result, int base, int outputs) {
  int count = collect_results(m, function, result, base, outputs);
  keeping_add_arguments(m, function, base + 1);
  return count;
}

static const ctype_converter function_converter = {
    .complete_arguments = complete_arguments, .watch = watch, .collect_results = collect_results};

static const ctype_converter keeping_converter = {
    .complete_arguments = complete_arguments, .watch = watch, .collect_results = collect_and_keep};

/* check(graph of a function type, name, ...) raises unless a call with these arguments would start. */
static int lua_cxx_check(lua_State *L) {
  const ctype *function = lua_touserdata(L, 1);
  slot slots[CTYPE_MAX_PARAMETERS];
  lua_rotate(L, 1, -2);
  int given = lua_gettop(L) - 2;
  lua_checkstack(L, function->member_count + 4);
  for (; given < function->member_count; given++) lua_pushnil(L), lua_insert(L, given + 1);
  marshal m = {.L = L, .state = bind_state_of(L), .function = lua_tostring(L, -1), .owner = given + 1};
  marshal_arguments(&m, function, 1, given, slots);
  loans_end_shares(&m);
  return 0;
}

/* Definitions. */

static void set_address(lua_State *L, const char *field, const void *address) {
  if (!address) return;
  lua_pushlightuserdata(L, (void *)address);
  lua_setfield(L, -2, field);
}

static void set_text(lua_State *L, const char *field, const char *text) {
  lua_pushstring(L, text);
  lua_setfield(L, -2, field);
}

/* describe(address) -> { kind, size, name, first, second, and the addresses of its items } */
static int lua_cxx_describe(lua_State *L) {
  const cxx_description *type = lua_touserdata(L, 1);
  lua_newtable(L);
  bind_set_integer(L, "kind", type->kind);
  bind_set_integer(L, "size", type->size);
  set_text(L, "name", type->name());
  set_address(L, "first", type->operation(0));
  set_address(L, "second", type->operation(1));
  for (int i = 0; type->items[i]; i++) {
    lua_pushlightuserdata(L, (void *)type->items[i]);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

/* definitions(the address of the function that gives the registry) -> a list of them, last first */
static int lua_cxx_definitions(lua_State *L) {
  cxx_registry *registry = ((cxx_registry * (*)(void)) lua_touserdata(L, 1))();
  registry->give = give;
  lua_newtable(L);
  lua_Integer count = 0;
  for (const cxx_definition *next = registry->last; next; next = next->previous) {
    lua_createtable(L, 0, 8);
    set_text(L, "name", next->name);
    set_text(L, "parameters", next->parameters);
    bind_set_integer(L, "role", next->role);
    bind_set_integer(L, "note", next->note);
    bind_set_boolean(L, "is_functor", next->release != NULL);
    set_address(L, "description", next->type);
    set_address(L, "thunk", next->thunk);
    set_address(L, "address", next->callable);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

int bind_open_cxx(lua_State *L) {
  static const luaL_Reg functions[] = {{"definitions", lua_cxx_definitions},
                                       {"describe", lua_cxx_describe},
                                       {"check", lua_cxx_check},
                                       {NULL, NULL}};
  static const struct {
    const char *name;
    const ctype_converter *converter;
  } converters[] = {{"string", &container_string},      {"list", &container_list},
                    {"view", &container_view},          {"optional", &container_optional},
                    {"tuple", &container_tuple},        {"map", &container_map},
                    {"any_number", &container_number},  {"in_out", &container_in_out},
                    {"object", &object_by_pointer},     {"bytes", &object_by_bytes},
                    {"shared", &object_by_share},       {"function", &object_function},
                    {"tensor", &object_tensor},         {"keeping_signature", &keeping_converter},
                    {"signature", &function_converter}, {"unique", &object_by_unique}};
  luaL_newlib(L, functions);
  object_add_functions(L);
  lua_newtable(L);
  for (size_t i = 0; i < sizeof converters / sizeof *converters; i++)
    set_address(L, converters[i].name, converters[i].converter);
  lua_setfield(L, -2, "converters");
  return 1;
}
