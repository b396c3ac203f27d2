/* Tensors as Lua values. A tensor is a full userdata whose memory starts with a `tensor` and whose metatable
 * is bind_state.tensor_metatable. Anything that allocates can run a finalizer that frees a tensor, so an
 * input is checked for life again after its output is made. */
#ifndef KILN_BIND_TENSOR_OBJECT_H
#define KILN_BIND_TENSOR_OBJECT_H

#include "bind/core/peek.h"
#include "bind/core/state.h"
#include "tensor/compute.h"

/* Every tensor has these user values: the userdata that holds its tensor_storage, which lives as long as any
 * view does, and its place in the gradient graph. */
enum { TENSOR_KEEPER = 1, TENSOR_HISTORY = 2 };
enum { TENSOR_USER_VALUES = 2 };

/* So many bytes on either side of the data that Kiln allocates belong to nothing else, which lets `check`
 * tell an overrun from a use of the next tensor. */
enum { TENSOR_MARGIN = 8 };

/* What one state keeps for its tensors. */
typedef struct bind_tensors {
  tensor_heap *heap;
  size_t settled; /* the least that the heap has held since the last collection that we asked for */
  int metatable, keeper_metatable, shape_metatable, nursery_reference; /* references in the registry */
  int lodging_reference;
  struct keeper *lodging; /* the same as the nursery, for small tensors that come with their memory */
  struct keeper *nursery; /* where the next small tensor goes, if there is room */
  const void *dtype_names[DTYPE_COUNT]; /* as lua_topointer gives them: Lua interns short strings */
  kiln_device default_device;
  tensor_random random;
} bind_tensors;

/* Makes state->tensors. It pops the metatable of shapes, and under it that of tensors. */
void tensor_install(lua_State *L, bind_state *state);

/* Each Lua function of the tensor binding has the state as its first upvalue. */
static inline bind_state *tensor_state(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

/* The tensor at `index`, live or not, or null for any other value. Never raises. */
static inline tensor *bind_tensor_test(lua_State *L, const bind_state *state, int index) {
  if (state->can_peek && index > 0 && state->tensor_metatable) {
    int count;
    const peek_value *values = peek_arguments(L, &count);
    if (index > count || values[index - 1].tag != PEEK_USERDATA) return NULL;
    peek_userdata *userdata = values[index - 1].userdata;
    return userdata->metatable == state->tensor_metatable ? peek_memory(userdata, TENSOR_USER_VALUES) : NULL;
  }
  tensor *t = lua_touserdata(L, index);
  if (!t || !lua_getmetatable(L, index)) return NULL;
  const void *metatable = lua_topointer(L, -1);
  lua_pop(L, 1);
  return metatable == state->tensor_metatable ? t : NULL;
}

/* Pushes a new contiguous tensor with unset elements. Raises on failure. */
tensor *bind_tensor_new(lua_State *L, bind_state *state, dtype_id dtype, kiln_device device, int ndim,
                        const int64_t *shape);

/* Pushes a tensor over memory that it does not own. Null strides mean contiguous. `release(owner)`, if given,
 * runs once when the last view goes, or at once if this raises. The Lua value at `anchor`, if that is not 0,
 * stays alive as long as any view does. */
tensor *bind_tensor_wrap(lua_State *L, bind_state *state, const kiln_tensor *memory, void (*release)(void *),
                         void *owner, int anchor);

/* Pushes a tensor that has no storage, and so counts as freed, for the caller to describe. */
tensor *bind_tensor_push_bare(lua_State *L, bind_state *state);

/* Gives the bare tensor on top of the stack a storage of its own, which retains the memory. Returns whether
 * its keeper is new, since small memory shares one. */
bool bind_tensor_add_storage(lua_State *L, bind_state *state, tensor_memory *memory);

/* The same over a live tensor's memory, with a keeper that no other storage has. */
void bind_tensor_add_lone_storage(lua_State *L, bind_state *state, const tensor *source);

/* The live tensor at `index`. Raises for anything else, with `caller` at the start of the message. */
tensor *bind_tensor_check(lua_State *L, const bind_state *state, int index, const char *caller);

/* Pushes another view of the elements of the tensor at `index`, outside any gradient graph. */
tensor *bind_tensor_alias(lua_State *L, bind_state *state, int index, const char *caller);

/* Frees the tensor's share of its storage now, as t:free() does. */
void bind_tensor_release(tensor *t);
int tensor_free(lua_State *L);

/* Why a tensor is not live. */
const char *tensor_fate(const tensor *t);

static inline void tensor_require_live(lua_State *L, const tensor *t, const char *caller) {
  if (!tensor_is_live(t)) bind_raise(L, "%s: %s", caller, tensor_fate(t));
}

/* Pushes and returns words for any Lua value, for a message. */
const char *tensor_push_description(lua_State *L, int index);

#endif
