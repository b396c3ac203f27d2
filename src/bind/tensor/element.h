/* Elements as Lua values. A value that a dtype cannot hold is refused, never wrapped or cut. */
#ifndef KILN_BIND_TENSOR_ELEMENT_H
#define KILN_BIND_TENSOR_ELEMENT_H

#include "bind/tensor/object.h"

void tensor_push_element(lua_State *L, dtype_id dtype, const void *element);

/* These store the Lua value as an element. If it does not fit, the first returns what was expected, and the
 * second raises. */
const char *tensor_store_element(lua_State *L, int index, dtype_id dtype, void *element);
void tensor_check_element(lua_State *L, int index, dtype_id dtype, void *element, const char *caller);

/* Pushes a CPU tensor that holds the nested table or the element at `index`. */
tensor *tensor_from_lua(lua_State *L, bind_state *state, int index, dtype_id dtype, const char *caller);

#endif
