/* What the recorder and the planner ask about tensors, and how they make stand-ins. */
#include <string.h>

#include "bind/replay/replay.h"
#include "bind/tensor/arguments.h"
#include "tensor/reference.h"

static tensor *check_tensor(lua_State *L, int index) {
  return bind_tensor_check(L, tensor_state(L), index, "kiln.graph");
}

/* locate(t) -> its storage, its keeper, its address, and the offsets from that between which its bytes lie */
static int locate(lua_State *L) {
  const tensor *t = check_tensor(L, 1);
  int64_t low, high;
  tensor_span(t, &low, &high);
  lua_pushlightuserdata(L, t->storage);
  lua_getiuservalue(L, 1, TENSOR_KEEPER);
  lua_pushinteger(L, (lua_Integer)(uintptr_t)t->view.data);
  lua_pushinteger(L, low);
  lua_pushinteger(L, high);
  return 5;
}

/* is_held(t) -> whether loaded code holds a reference to its memory */
static int is_held(lua_State *L) {
  lua_pushboolean(L, tensor_share_is_held(check_tensor(L, 1)->storage->share));
  return 1;
}

/* is_open(storage) -> whether it still has its memory. The caller holds its keeper. */
static int is_open(lua_State *L) {
  lua_pushboolean(L, !((const tensor_storage *)lua_touserdata(L, 1))->revoked);
  return 1;
}

/* Gives the tensor on top of the stack the description and the data of another. */
static void describe_as(tensor *t, const tensor *like) {
  error_info ignored; /* it has been described before */
  tensor_describe(t, like->dtype, like->view.device, like->view.ndim, like->shape, like->strides, &ignored);
  t->view.data = like->view.data;
  t->is_internal = like->is_internal;
}

/* separate(t) -> a tensor over the same elements, with a storage of its own */
static int separate(lua_State *L) {
  bind_state *state = tensor_state(L);
  const tensor *like = check_tensor(L, 1);
  tensor *t = bind_tensor_push_bare(L, state);
  describe_as(t, like);
  t->is_read_only = like->is_read_only;
  bind_tensor_add_lone_storage(L, state, like);
  t->storage->guard = like->storage->guard;
  t->storage->borrowed = like->storage->borrowed;
  return 1;
}

/* count_write(t) */
static int count_write(lua_State *L) {
  check_tensor(L, 1)->storage->version++;
  return 0;
}

/* stand_in(t) -> one with its description, which points nowhere yet */
static int new_stand_in(lua_State *L) {
  const tensor *like = check_tensor(L, 1);
  stand_in *made = lua_newuserdatauv(L, sizeof *made, TENSOR_USER_VALUES);
  memset(made, 0, sizeof *made);
  lua_rawgeti(L, LUA_REGISTRYINDEX, tensor_state(L)->tensors->metatable);
  lua_setmetatable(L, -2);
  describe_as(&made->view, like);
  return 1;
}

static stand_in *check_stand_in(lua_State *L) {
  stand_in *self = stand_in_test(L, tensor_state(L), 1);
  luaL_argexpected(L, self, 1, "stand-in");
  return self;
}

/* point(stand_in, t, offset): for good. The tensor may be a stand-in that has been pointed, live or not. */
static int point(lua_State *L) {
  stand_in *self = check_stand_in(L);
  const tensor *base = bind_tensor_test(L, tensor_state(L), 2);
  luaL_argexpected(L, base, 2, "tensor");
  self->view.storage = base->storage;
  self->view.is_read_only = base->is_read_only;
  self->view.view.data = (void *)((uintptr_t)base->view.data + (uintptr_t)luaL_checkinteger(L, 3));
  lua_getiuservalue(L, 2, TENSOR_KEEPER);
  lua_setiuservalue(L, 1, TENSOR_KEEPER);
  return 0;
}

/* mark(stand_in, buffer, offset, { is_whole, is_fresh, has_loss, requires_grad }) */
static int mark(lua_State *L) {
  stand_in *self = check_stand_in(L);
  self->buffer = (int)luaL_checkinteger(L, 2);
  self->offset = luaL_checkinteger(L, 3);
  self->is_whole = bind_get_boolean(L, 4, "is_whole");
  self->is_fresh = bind_get_boolean(L, 4, "is_fresh");
  self->has_loss = bind_get_boolean(L, 4, "has_loss");
  self->view.requires_grad = bind_get_boolean(L, 4, "requires_grad");
  return 0;
}

/* constant(bytes, dtype, shape) -> a CPU tensor that is full of that element */
static int constant(lua_State *L) {
  int64_t shape[TENSOR_MAX_DIMS];
  dtype_element element;
  memcpy(&element, luaL_checkstring(L, 1), sizeof element);
  int ndim = tensor_check_shape(L, 3, shape, "kiln.graph");
  dtype_id dtype = tensor_opt_dtype(L, 2, DTYPE_NONE, "kiln.graph");
  const tensor *t = bind_tensor_new(L, tensor_state(L), dtype, KILN_DEVICE_CPU, ndim, shape);
  device_fill(L, tensor_state(L), (device_operand){t, lua_gettop(L)}, &element, "kiln.graph");
  return 1;
}

const luaL_Reg stand_in_functions[] = {{"locate", locate},
                                       {"is_held", is_held},
                                       {"is_open", is_open},
                                       {"separate", separate},
                                       {"count_write", count_write},
                                       {"stand_in", new_stand_in},
                                       {"point", point},
                                       {"mark", mark},
                                       {"constant", constant},
                                       {NULL, NULL}};
