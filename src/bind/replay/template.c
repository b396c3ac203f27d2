/* Comparing a value with a template, and making a value from one. The recorder limits how deep they nest. */
#include <string.h>

#include "bind/replay/replay.h"
#include "tensor/notes.h"

/* The stride of an axis with one element leads nowhere, so it may differ. */
static bool is_described_as(const tensor *t, const tensor *like) {
  if (t->dtype != like->dtype || t->view.ndim != like->view.ndim) return false;
  for (int axis = 0; axis < t->view.ndim; axis++) {
    if (t->shape[axis] != like->shape[axis]) return false;
    if (t->strides[axis] != like->strides[axis] && t->shape[axis] > 1 && t->numel) return false;
  }
  return device_equal(t->view.device, like->view.device);
}

static const void *metatable_of(lua_State *L, int index) {
  if (!lua_getmetatable(L, index)) return NULL;
  const void *metatable = lua_topointer(L, -1);
  lua_pop(L, 1);
  return metatable;
}

static bool table_matches(const replay *r, int template, int value, template_taker *take) {
  lua_State *L = r->L;
  int top = lua_gettop(L), unmatched = 0;
  if (!lua_istable(L, value) || metatable_of(L, template) != metatable_of(L, value)) return false;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  for (lua_pushnil(L); lua_next(L, value); lua_pop(L, 1)) unmatched++;
  for (lua_pushnil(L); lua_next(L, template); lua_settop(L, top + 1), unmatched--) {
    lua_pushvalue(L, top + 1);
    lua_rawget(L, value);
    if (template_matches(r, top + 2, top + 3, take)) continue;
    lua_settop(L, top);
    return false;
  }
  return unmatched == 0;
}

bool template_matches(const replay *r, int template, int value, template_taker *take) {
  lua_State *L = r->L;
  const stand_in *expected = stand_in_test(L, r->state, template);
  if (expected) {
    const tensor *t = bind_tensor_test(L, r->state, value);
    return t && tensor_is_live(t) && is_described_as(t, &expected->view) && take(r, expected, value);
  }
  if (lua_istable(L, template)) return table_matches(r, template, value, take);
  return bind_is_same_value(L, template, value);
}

/* Pushes the tensor for the stand-in on top of the stack. */
static tensor *push_tensor(const replay *r, const stand_in *place) {
  lua_State *L = r->L;
  int base = place->buffer ? r->buffers + place->buffer : lua_gettop(L);
  if (place->is_whole) {
    lua_pushvalue(L, base);
    return lua_touserdata(L, -1);
  }
  error_info ignored;
  const tensor *like = &place->view;
  tensor *view = bind_tensor_alias(L, r->state, base, "graph");
  tensor_describe(view, like->dtype, like->view.device, like->view.ndim, like->shape, like->strides,
                  &ignored);
  if (place->buffer) view->view.data = (void *)((uintptr_t)view->view.data + (uintptr_t)place->offset);
  return view;
}

static void fill_table(const replay *r, const char *loss) {
  lua_State *L = r->L;
  int template = lua_gettop(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_createtable(L, (int)lua_rawlen(L, template), 0);
  for (lua_pushnil(L); lua_next(L, template); lua_rawset(L, template + 1)) {
    template_fill(r, loss);
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  if (lua_getmetatable(L, template)) lua_setmetatable(L, -2);
  lua_replace(L, template);
}

void template_fill(const replay *r, const char *loss) {
  static const char own_loss[] = "no gradient passes through a graph; call backward inside its function, "
                                 "or detach() the result if none is wanted";
  lua_State *L = r->L;
  const stand_in *place = stand_in_test(L, r->state, -1);
  if (!place) {
    if (lua_istable(L, -1)) fill_table(r, loss);
    return;
  }
  const tensor *t = push_tensor(r, place);
  lua_replace(L, -2);
  if (place->has_loss) loss = own_loss;
  if (!loss || place->buffer <= r->graph->argument_count || dtype_kind_of(t->dtype) < KIND_FLOAT) return;
  if (!tensor_note_loss(t->storage, tensor_range_of(t), loss)) bind_raise(L, "not enough memory");
}
