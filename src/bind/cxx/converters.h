/* The converters for the types that stand for objects: classes, their pointers and smart pointers,
 * std::function and tensors. */
#ifndef KILN_BIND_CXX_CONVERTERS_H
#define KILN_BIND_CXX_CONVERTERS_H

#include "bind/call/frame.h"

extern const ctype_converter object_by_pointer, object_by_bytes, object_by_share, object_function,
    object_by_unique, object_tensor;

/* As a call starts: the objects that it takes as std::unique_ptr are closed, and are no longer Lua's. */
void object_hand_over(lua_State *L, const ctype *function);

#endif
