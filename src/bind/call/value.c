/* kiln.core.value: what kiln.new, kiln.cast and the like are made of. Types arrive as graphs from `types`. */
#include <string.h>

#include "bind/call/callback.h"
#include "bind/call/cvalue.h"
#include "bind/call/frame.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/value_access.h"
#include "bind/call/value_parts.h"
#include "bind/call/value_peek.h"
#include "bind/tensor/arguments.h"
#include "os/mapping.h"

static marshal begin(lua_State *L, const char *function, int owner) {
  return (marshal){
      .L = L, .state = lua_touserdata(L, lua_upvalueindex(1)), .function = function, .owner = owner};
}

/* types(description, keep) -> graph */
static int lua_value_types(lua_State *L) {
  ctype_push(L, 1, 2);
  return 1;
}

/* new(graph, initial?) */
static int lua_value_new(lua_State *L) {
  marshal m = begin(L, "kiln.new", 1);
  const ctype *type = lua_touserdata(L, 1);
  lua_settop(L, 2);
  if (!type->layout || type->kind == CTYPE_FUNCTION ||
      (type->kind == CTYPE_ARRAY && (type->count < 0 || !type->target->layout)))
    marshal_fail(&m, NULL, "the size of %s is not known", type->name);
  if (type->size > PTRDIFF_MAX / 2) marshal_fail(&m, NULL, "%s is too large", type->name);
  cvalue *value = value_push_object(&m, type);
  if (lua_isnil(L, 2)) return 1;
  marshal_store(&m, 2, type, value->address);
  value_keep_pins(&m, 3, type, value->address, value->address);
  lua_settop(L, 3);
  return 1;
}

/* at(graph, address, is_const) -> a box over a global variable */
static int lua_value_at(lua_State *L) {
  marshal m = begin(L, "", 1);
  const ctype *type = lua_touserdata(L, 1);
  bool is_const = lua_toboolean(L, 3), is_open_array = type->kind == CTYPE_ARRAY && type->count < 0;
  cvalue *value = value_push(&m);
  value->address = lua_touserdata(L, 2);
  value->target = is_open_array ? type->target : type;
  value->count = is_open_array ? EXTENT_UNKNOWN : 1;
  value->is_const = is_const;
  value->is_pointer = false;
  value->is_array = true;
  return 1;
}

/* Memory that C owns has its pins in a type graph. From now on both values use the table that `to` has, and
 * it gets the pins of `from` if their memory is the same. */
static void share_pins(lua_State *L, int from, int to, bool is_same_memory) {
  int shared = value_push_pins(L, to), older = value_push_pins(L, from);
  for (lua_pushnil(L); is_same_memory && lua_next(L, older); lua_rawset(L, shared)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  lua_getiuservalue(L, from, VALUE_TYPES);
  lua_pushvalue(L, shared);
  lua_setiuservalue(L, -2, CTYPE_PINS);
}

/* move(box, newer box or nil): makes a box over a global, and every part of it, stand for the newer one,
 * whose type is the same. With nil, they stand for nothing. A tensor cannot move, so views of them end. */
static int lua_value_move(lua_State *L) {
  marshal m = begin(L, "", 0);
  cvalue *box = value_test(L, m.state, 1);
  const cvalue *newer = value_test(L, m.state, 2);
  luaL_argexpected(L, box, 1, "C value");
  bool is_same_memory = newer && newer->address == box->address;
  if (box->viewed && !is_same_memory) {
    tensor_storage_close(box->viewed->storage);
    box->viewed = NULL;
  }
  box->is_outdated = !newer;
  if (!newer) return 0;
  share_pins(L, 1, 2, is_same_memory);
  box->moved += (uintptr_t)newer->address - (uintptr_t)box->address;
  box->address = newer->address;
  lua_pushvalue(L, 2);
  lua_setiuservalue(L, 1, VALUE_MEMORY);
  return 0;
}

/* outdate(has_moved): ends each pointer for whose address, as an integer, the function returns true */
static int lua_value_outdate(lua_State *L) {
  value_push_watched(L);
  for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 2)) {
    cvalue *value = lua_touserdata(L, -2);
    lua_pushvalue(L, 1);
    lua_pushinteger(L, (lua_Integer)(uintptr_t)value->address);
    lua_call(L, 1, 1);
    if (value->root != value || !lua_toboolean(L, -1)) continue;
    value->is_outdated = true;
    if (value->viewed) tensor_storage_close(value->viewed->storage);
  }
  return 0;
}

/* ptr(tensor) */
static int lua_value_ptr(lua_State *L) {
  marshal m = begin(L, "kiln.ptr", 0);
  tensor *t = bind_tensor_check(L, m.state, 1, m.function);
  cvalue *value = value_push(&m);
  value->address = t->view.data;
  value->count = t->contiguous ? (int64_t)tensor_bytes(t) : EXTENT_UNKNOWN;
  value->source = t;
  value->is_const = t->is_read_only;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, VALUE_MEMORY);
  return 1;
}

/* Whether the value at `index` is a full userdata that Kiln did not make. */
static bool is_foreign(marshal *m, int index) {
  if (lua_type(m->L, index) != LUA_TUSERDATA || value_test(m->L, m->state, index)) return false;
  int top = lua_gettop(m->L);
  bool is_ours = luaL_getmetafield(m->L, index, "__name") == LUA_TSTRING &&
                 strncmp(lua_tostring(m->L, -1), "kiln.", strlen("kiln.")) == 0;
  lua_settop(m->L, top);
  return !is_ours;
}

/* A pointer to another library's userdata keeps it alive. A Lua file stands for its FILE, as in LuaJIT,
 * unless the type is that of the userdata itself or of its first field. */
static void push_foreign(marshal *m, const ctype *type, int index) {
  lua_State *L = m->L;
  const ctype *target = type->target;
  cvalue *value = value_push_pointer(m, type, lua_touserdata(L, index));
  size_t unit = value->target ? target->size : 1;
  if (unit) value->count = (int64_t)(lua_rawlen(L, index) / unit);
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, VALUE_MEMORY);
  value->stream = luaL_testudata(L, index, LUA_FILEHANDLE);
  if (!value->stream) return;
  if (!value->stream->closef) marshal_fail(m, NULL, "the file has been closed");
  if (target->kind == CTYPE_POINTER || ctype_find_member(target, "closef")) return;
  value->address = value->stream->f;
  value->count = EXTENT_UNKNOWN;
}

/* cast(graph of a pointer type, value or integer or userdata) */
static int lua_value_cast(lua_State *L) {
  marshal m = begin(L, "kiln.cast", 1);
  const ctype *type = lua_touserdata(L, 1);
  if (type->kind != CTYPE_POINTER) marshal_fail(&m, NULL, "%s is not a pointer type", type->name);
  if (lua_isinteger(L, 2) || lua_islightuserdata(L, 2)) {
    value_push_pointer(&m, type, lua_isinteger(L, 2) ? (void *)lua_tointeger(L, 2) : lua_touserdata(L, 2));
    return 1;
  }
  if (is_foreign(&m, 2)) {
    push_foreign(&m, type, 2);
    return 1;
  }
  const cvalue *from = value_check(&m, 2);
  cvalue *value = value_push_pointer(&m, type, from->address);
  value_attach(L, value, 2);
  size_t unit = value->target ? value->target->size : 1;
  if (from->count >= 0 && unit) value->count = (int64_t)(value_bytes(from) / unit);
  value->before = from->before;
  return 1;
}

/* string(value, size?) */
static int lua_value_string(lua_State *L) {
  marshal m = begin(L, "kiln.string", 0);
  const cvalue *value = value_check(&m, 1);
  const char *address = value_check_memory(&m, value);
  int64_t room = value->count < 0 ? EXTENT_UNKNOWN : (int64_t)value_bytes(value);
  if (lua_isnoneornil(L, 2)) {
    value_push_string(&m, address, room);
    return 1;
  }
  lua_Integer size = lua_type(L, 2) == LUA_TNUMBER ? luaL_checkinteger(L, 2) : -1;
  if (size < 0) value_expected(&m, NULL, "a size in bytes", 2);
  if (room >= 0 && size > room)
    marshal_fail(&m, NULL, "%I bytes were asked for, but it has %I", size, (lua_Integer)room);
  luaL_Buffer text;
  value_move(&m, luaL_buffinitsize(L, &text, (size_t)size), address, (size_t)size);
  luaL_pushresultsize(&text, (size_t)size);
  return 1;
}

/* A tensor's elements are read and written with no guard, so the system is asked about both ends of memory
 * that Kiln did not allocate. */
static void check_mapping(marshal *m, const cvalue *value, tensor *view) {
  if (!view->numel || value->root->owns_memory || value->root->source) return;
  char *first = view->view.data, *last = (char *)((uintptr_t)first + tensor_bytes(view) - 1);
  if (mapping_can_write(first) && mapping_can_write(last)) return;
  if (!mapping_can_read(first) || !mapping_can_read(last))
    marshal_fail(m, NULL, "the %I bytes at %p are not all readable", (lua_Integer)tensor_bytes(view), first);
  view->is_read_only = true;
}

/* view(value, shape, dtype?) -> a tensor over its memory */
static int lua_value_view(lua_State *L) {
  marshal m = begin(L, "kiln.view", 0);
  lua_settop(L, 3);
  cvalue *value = value_check(&m, 1);
  if (value->is_const)
    marshal_fail(&m, NULL,
                 "the memory is const, but a tensor can be written; to read it, kiln.cast the const away");
  dtype_id dtype = lua_type(L, 3) == LUA_TSTRING ? dtype_from_name(lua_tostring(L, 3)) : DTYPE_NONE;
  if (lua_isnil(L, 3) && value->target) dtype = value->target->dtype;
  if (dtype == DTYPE_NONE)
    marshal_fail(&m, NULL, "expected the name of a dtype, got %s", luaL_tolstring(L, 3, NULL));
  int64_t shape[TENSOR_MAX_DIMS];
  char *data = value_check_memory(&m, value);
  int ndim = tensor_check_shape(L, 2, shape, m.function);
  if ((uintptr_t)data % dtype_table[dtype_part(dtype)].size)
    marshal_fail(&m, NULL, "the pointer is not aligned for %s", dtype_table[dtype].name);
  value_push_base(&m, 1);
  tensor *view = bind_tensor_alias(L, m.state, -1, m.function);
  error_info error;
  if (!tensor_describe(view, dtype, KILN_DEVICE_CPU, ndim, shape, NULL, &error))
    marshal_fail(&m, NULL, "%s", error.message);
  view->view.data = data;
  size_t needed = tensor_bytes(view);
  if (value->count >= 0 && needed > value_bytes(value))
    marshal_fail(&m, NULL, "the shape needs %I bytes, but it has %I", (lua_Integer)needed,
                 (lua_Integer)value_bytes(value));
  check_mapping(&m, value, view);
  return 1;
}

/* The ticket is a table: the finalizer, then the value. */
static int ticket_gc(lua_State *L) {
  lua_pushcfunction(L, value_close);
  if (lua_rawgeti(L, 1, 1) == LUA_TNIL) return 0;
  lua_rawgeti(L, 1, 2);
  bind_state *state = bind_state_of(L);
  int last_errno = state->last_errno; /* this may come between any call and its kiln.errno() */
  int status = lua_pcall(L, 1, 0, 0);
  state->last_errno = last_errno;
  if (status != LUA_OK) lua_error(L);
  return 0;
}

/* gc(value, finalizer or nil) -> the value. Only values with a finalizer pay for being finalized, through a
 * ticket that each keeps alive. */
static int lua_value_gc(lua_State *L) {
  marshal m = begin(L, "kiln.gc", 0);
  lua_settop(L, 2);
  if (lua_isnil(L, 1)) { /* a null result needs no finalizer */
    lua_settop(L, 1);
    return 1;
  }
  cvalue *value = value_check(&m, 1);
  const cvalue *pointer = value_test(L, m.state, 2);
  bool is_c_function = pointer && pointer->target && pointer->target->kind == CTYPE_FUNCTION;
  if (!lua_isnil(L, 2) && !lua_isfunction(L, 2) && !is_c_function) value_expected(&m, NULL, "a function", 2);
  if (value->root != value) { /* it now has a life of its own, though it still keeps what it came from */
    value_forget_parts(L, 1);
    value->source = value->root->source;
    value->stream = value->root->stream;
    value->owns_memory = value->root->owns_memory;
    value->guard = value->root->guard;
    value->root = value;
  }
  if (lua_getiuservalue(L, 1, VALUE_FINALIZER) == LUA_TNIL) {
    lua_createtable(L, 2, 0);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, ticket_gc);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, 1, VALUE_FINALIZER);
  }
  lua_pushvalue(L, 2);
  lua_rawseti(L, -2, 1);
  lua_pushvalue(L, 1);
  lua_rawseti(L, -2, 2);
  value->finalizer = call_test_function(L, m.state, 2);
  lua_settop(L, 1);
  return 1;
}

/* callback(graph of a function pointer type, function) */
static int lua_value_callback(lua_State *L) {
  marshal m = begin(L, "kiln.callback", 1);
  const ctype *type = lua_touserdata(L, 1);
  if (type->kind != CTYPE_POINTER || type->target->kind != CTYPE_FUNCTION)
    marshal_fail(&m, NULL, "%s is not a function type", type->name);
  if (!lua_isfunction(L, 2)) value_expected(&m, NULL, "a function", 2);
  cvalue *value = value_push_pointer(&m, type, NULL);
  value->address = callback_push(&m, 2, type->target);
  lua_setiuservalue(L, -2, VALUE_MEMORY);
  return 1;
}

int bind_open_value(lua_State *L) {
  static const luaL_Reg functions[] = {{"types", lua_value_types},
                                       {"new", lua_value_new},
                                       {"at", lua_value_at},
                                       {"move", lua_value_move},
                                       {"ptr", lua_value_ptr},
                                       {"cast", lua_value_cast},
                                       {"string", lua_value_string},
                                       {"view", lua_value_view},
                                       {"gc", lua_value_gc},
                                       {"callback", lua_value_callback},
                                       {"close", value_close},
                                       {"outdate", lua_value_outdate},
                                       {NULL, NULL}};
  marshal m = {.L = L, .state = bind_state_of(L)};
  if (!m.state->value_metatable) {
    value_make_metatable(L, m.state);
    if (m.state->can_peek) value_peek_install(L, m.state);
  }
  luaL_newlibtable(L, functions);
  lua_pushlightuserdata(L, m.state);
  luaL_setfuncs(L, functions, 1);
  value_push(&m)->count = 0;
  lua_setfield(L, -2, "null");
  return 1;
}
