/* Reading and writing by position: t[i], get, set, item, totable and each. */
#ifndef KILN_BIND_TENSOR_INDEX_H
#define KILN_BIND_TENSOR_INDEX_H

#include "bind/tensor/object.h"

/* t[i] and t[i] = value, with the tensor, the index and any value as the arguments. */
int tensor_read_row(lua_State *L, bind_state *state, const tensor *t);
int tensor_write_row(lua_State *L, bind_state *state, tensor *t);

#endif
