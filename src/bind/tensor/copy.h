/* Copying, casting and filling, within and between devices. What passes between two devices is always
 * contiguous bytes, and a cast on the way is done on the CPU's side. */
#ifndef KILN_BIND_TENSOR_COPY_H
#define KILN_BIND_TENSOR_COPY_H

#include "bind/tensor/object.h"

/* Pushes a contiguous copy of the tensor at `index`, outside any gradient graph. */
tensor *bind_tensor_convert(lua_State *L, bind_state *state, int index, dtype_id dtype, kiln_device device,
                            const char *caller);

/* Writes a tensor, a nested table or one element, broadcast, to the tensor at `to`. */
void tensor_assign(lua_State *L, bind_state *state, int to, int value, const char *caller);

/* Pushes the tensor at `index` if it is contiguous, else a copy that is, in the gradient graph. */
void tensor_push_contiguous(lua_State *L, bind_state *state, int index, const char *caller);

#endif
