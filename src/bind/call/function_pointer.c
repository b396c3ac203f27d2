#include "bind/call/function_pointer.h"

#include "bind/call/cvalue.h"

static const bound_function *make_caller(marshal *m, const ctype *type) {
  lua_State *L = m->L;
  lua_getiuservalue(L, 1, VALUE_TYPES);
  int graph = lua_gettop(L);
  lua_getiuservalue(L, graph, CTYPE_DESCRIPTIONS);
  int descriptions = lua_gettop(L);
  bind_push_field(L, "kiln.c.function_pointers", "prepare");
  lua_rawgeti(L, descriptions, type - (const ctype *)lua_touserdata(L, graph) + 1);
  lua_getiuservalue(L, graph, CTYPE_KEEP);
  lua_call(L, 2, 1);
  bound_function *caller = lua_newuserdatauv(L, sizeof *caller, 0);
  *caller = (bound_function){.state = m->state, .name = type->name, .type = type};
  call_read_code(L, lua_gettop(L) - 1, caller);
  lua_rawsetp(L, descriptions, type); /* so it lives as long as the graph */
  lua_settop(L, graph - 1);
  return caller;
}

const bound_function *function_pointer_prepare(lua_State *L, bind_state *state) {
  const cvalue *value = value_test(L, state, 1);
  luaL_argexpected(L, value, 1, "C value");
  const ctype *type = value->target;
  if (!type || type->kind != CTYPE_FUNCTION) {
    bool is_box = type && !value->is_pointer && type->kind == CTYPE_POINTER;
    bind_raise(L, "%s cannot be called: it is not a function pointer; %s", value_push_type_name(L, value),
               is_box ? "what it holds is p[0]" : "kiln.cast makes one of an address");
  }
  marshal m = {.L = L, .state = state, .function = type->name};
  value_check_memory(&m, value);
  if (!type->caller) ((ctype *)type)->caller = make_caller(&m, type);
  return type->caller;
}
