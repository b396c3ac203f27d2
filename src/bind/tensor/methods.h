/* The tables of Lua functions that tensor.c gathers from the other files of this folder. */
#ifndef KILN_BIND_TENSOR_METHODS_H
#define KILN_BIND_TENSOR_METHODS_H

#include "bind/core/state.h"

extern const luaL_Reg tensor_index_methods[], tensor_view_methods[], tensor_copy_methods[],
    tensor_math_methods[];
extern const luaL_Reg tensor_math_metamethods[];

/* These go in kiln.core.tensor. */
extern const luaL_Reg tensor_create_functions[], tensor_math_functions[], tensor_graph_functions[],
    tensor_wrapper_functions[], tensor_routine_functions[];

#endif
