/* kiln_apply: loaded code asks for a tensor operation by name, and the Lua function of that name runs. */
#include <string.h>

#include "bind/call/reference_parts.h"
#include "bind/tensor/device.h"

enum { MAX_OPERAND_DEPTH = 8, MAX_OPERANDS = 64 };

typedef struct application {
  bind_state *state;
  const char *name;
  const kiln_operand *operands;
  kiln_operand *results;
  int count, result_count;
} application;

/* On the stack of `apply`: a list of the Lua values that stand for references. Freeing them at the end leaves
 * the references alone in charge, so that an intermediate result's memory goes as soon as C++ drops it. */
enum { STAND_INS = 2 };

static void add_stand_in(lua_State *L, int index) {
  lua_pushvalue(L, index);
  lua_rawseti(L, STAND_INS, (lua_Integer)lua_rawlen(L, STAND_INS) + 1);
}

static void push_tensor_operand(lua_State *L, const application *job, const kiln_reference *given) {
  if (!given) bind_raise(L, "%s: the tensor is undefined", job->name);
  reference_push_view(L, job->state, reference_of(given), job->name);
  add_stand_in(L, -1);
}

static void push_operand(lua_State *L, const application *job, const kiln_operand *operand, int depth);

static void push_table(lua_State *L, const application *job, const kiln_operand *table, int depth) {
  if (depth == MAX_OPERAND_DEPTH) bind_raise(L, "%s: its tables are nested too deeply", job->name);
  lua_newtable(L);
  for (lua_Integer i = 0, place = 1; i < table->count; i++) {
    if (table->kind == KILN_OPERAND_INTEGERS)
      lua_pushinteger(L, table->as.integers[i]);
    else if (table->kind == KILN_OPERAND_TENSORS)
      push_tensor_operand(L, job, table->as.tensors[i]);
    else
      push_operand(L, job, &table->as.items[i], depth + 1);
    if (table->kind == KILN_OPERAND_TABLE && table->as.items[i].key)
      lua_setfield(L, -2, table->as.items[i].key);
    else
      lua_rawseti(L, -2, place++);
  }
}

static void push_dtype(lua_State *L, const application *job, kiln_dtype dtype) {
  dtype_id id = reference_check_dtype(dtype);
  if (id == DTYPE_NONE) bind_raise(L, "%s: %s", job->name, kiln_reference_error());
  lua_pushstring(L, dtype_table[id].name);
}

static void push_operand(lua_State *L, const application *job, const kiln_operand *operand, int depth) {
  luaL_checkstack(L, 8, NULL);
  switch (operand->kind) {
  case KILN_OPERAND_NIL: lua_pushnil(L); break;
  case KILN_OPERAND_BOOLEAN: lua_pushboolean(L, operand->as.integer != 0); break;
  case KILN_OPERAND_INTEGER: lua_pushinteger(L, operand->as.integer); break;
  case KILN_OPERAND_REAL: lua_pushnumber(L, operand->as.real); break;
  case KILN_OPERAND_TEXT: lua_pushstring(L, operand->as.text); break;
  case KILN_OPERAND_DTYPE: push_dtype(L, job, operand->as.dtype); break;
  case KILN_OPERAND_DEVICE:
    device_push_name(L, job->state, reference_device_with_number(L, job->state, operand->as.device));
    break;
  case KILN_OPERAND_TENSOR: push_tensor_operand(L, job, operand->as.tensor); break;
  case KILN_OPERAND_INTEGERS:
  case KILN_OPERAND_TENSORS:
  case KILN_OPERAND_TABLE: push_table(L, job, operand, depth); break;
  default: bind_raise(L, "%s: an operand has the unknown kind %d", job->name, (int)operand->kind);
  }
}

/* A script may have changed the `kiln` table, so a function comes from its own module. */
static void push_public_function(lua_State *L, const char *name) {
  bind_push_field(L, "kiln.public", name);
  if (lua_isnil(L, -1)) return;
  bind_push_field(L, lua_tostring(L, -1), name);
  lua_remove(L, -2);
}

/* The operands are on the stack from `first`. */
static void push_operation(lua_State *L, const application *job, int first) {
  const char *name = job->name;
  if (strncmp(name, "kiln.", strlen("kiln.")) == 0) {
    push_public_function(L, name + strlen("kiln."));
  } else if (strncmp(name, "__", 2) == 0 && job->state->tensors) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->state->tensors->metatable);
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
  } else {
    bind_tensor_check(L, job->state, first, name);
    lua_getfield(L, first, name);
  }
  if (!lua_isfunction(L, -1)) bind_raise(L, "Kiln has no tensor operation '%s'", name);
}

static kiln_operand read_result(lua_State *L, const application *job, int index) {
  if (lua_isnil(L, index)) return (kiln_operand){KILN_OPERAND_NIL};
  if (lua_isboolean(L, index))
    return (kiln_operand){KILN_OPERAND_BOOLEAN, .as.integer = lua_toboolean(L, index)};
  if (lua_isinteger(L, index))
    return (kiln_operand){KILN_OPERAND_INTEGER, .as.integer = lua_tointeger(L, index)};
  if (lua_type(L, index) == LUA_TNUMBER)
    return (kiln_operand){KILN_OPERAND_REAL, .as.real = lua_tonumber(L, index)};
  add_stand_in(L, index);
  return (kiln_operand){KILN_OPERAND_TENSOR, .as.tensor = reference_take(L, job->state, index, job->name)};
}

static int apply(lua_State *L) {
  application *job = lua_touserdata(L, 1);
  int first = STAND_INS + 1;
  job->state = bind_state_of(L);
  lua_createtable(L, job->count + job->result_count, 0);
  for (int i = 0; i < job->count; i++) push_operand(L, job, &job->operands[i], 0);
  luaL_checkstack(L, job->result_count + LUA_MINSTACK, NULL);
  push_operation(L, job, first);
  lua_insert(L, first);
  lua_call(L, job->count, job->result_count);
  for (int i = 0; i < job->result_count; i++) job->results[i] = read_result(L, job, first + i);
  for (int i = 1; lua_rawgeti(L, STAND_INS, i) != LUA_TNIL; i++) {
    bind_tensor_release(lua_touserdata(L, -1));
    lua_pop(L, 1);
  }
  return 0;
}

static bool follow_operand(const kiln_operand *operand) {
  if (operand->kind == KILN_OPERAND_TENSOR)
    return !operand->as.tensor || reference_follow(operand->as.tensor);
  for (int64_t i = 0; operand->kind == KILN_OPERAND_TENSORS && i < operand->count; i++) {
    if (operand->as.tensors[i] && !reference_follow(operand->as.tensors[i])) return false;
  }
  return true;
}

kiln_status kiln_apply(const char *name, const kiln_operand *operands, int count, kiln_operand *results,
                       int result_count) {
  if (count < 0 || count > MAX_OPERANDS || result_count < 0 || result_count > MAX_OPERANDS) {
    error_set(reference_error(), "%s: there may be 0 to %d operands, and as many results", name,
              MAX_OPERANDS);
    return KILN_ERROR;
  }
  for (int i = 0; i < result_count; i++) results[i].kind = KILN_OPERAND_NIL;
  for (int i = 0; i < count; i++) {
    if (!follow_operand(&operands[i])) return KILN_ERROR;
  }
  if (reference_run_lua(name, apply, &(application){NULL, name, operands, results, count, result_count}, 0,
                        0))
    return KILN_OK;
  for (int i = 0; i < result_count; i++) {
    if (results[i].kind == KILN_OPERAND_TENSOR) kiln_reference_release(results[i].as.tensor);
    results[i].kind = KILN_OPERAND_NIL;
  }
  return KILN_ERROR;
}
