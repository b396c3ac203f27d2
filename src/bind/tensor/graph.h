/* What the gradient graph, which is written in Lua, needs from tensors. Nothing enters that Lua unless a
 * tensor requires gradients. */
#ifndef KILN_BIND_TENSOR_GRAPH_H
#define KILN_BIND_TENSOR_GRAPH_H

#include "bind/tensor/object.h"
#include "tensor/notes.h"

/* Whether a gradient should reach the tensor, which requires one, from what is computed from it here and now.
 * Null stands for a tensor that has a loss (tensor/notes.h). It may run Lua code. */
bool bind_tensor_is_followed(lua_State *L, const bind_state *state, const tensor *t);

/* Counts a write to some of a live tensor's elements. Raises if it cannot be written. */
void bind_tensor_begin_write(lua_State *L, const tensor *t, const char *caller);

/* The same for a write to all of them, of `source`'s values unless that is null. No gradient passes through
 * it, so one that should is noted as lost. */
void bind_tensor_begin_overwrite(lua_State *L, const bind_state *state, const tensor *target,
                                 const tensor *source, const char *caller);

/* Adds the result on top of the stack to the gradient graph, by calling the named rule of
 * kiln.autograd.rules with it and the `count` values from `first`. */
void tensor_record(lua_State *L, const char *rule, int first, int count);

/* Gives the new tensor on top of the stack the loss, if any, of one that it was computed from. */
void tensor_pass_loss(lua_State *L, const tensor *operand);

static inline void tensor_inherit_loss(lua_State *L, const tensor *operand) {
  if (operand->storage && operand->storage->has_loss) tensor_pass_loss(L, operand);
}

#endif
