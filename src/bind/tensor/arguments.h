/* Shapes, axes, dtypes and devices as Lua arguments, and shapes as results. */
#ifndef KILN_BIND_TENSOR_ARGUMENTS_H
#define KILN_BIND_TENSOR_ARGUMENTS_H

#include "bind/tensor/object.h"

/* Each raises, naming `caller`, for a bad one. */
int64_t tensor_check_integer(lua_State *L, int index, const char *caller, const char *what);
int tensor_check_axis(lua_State *L, const tensor *t, int index, const char *caller);
int64_t tensor_check_position(lua_State *L, const tensor *t, int axis, int index, const char *caller);
int tensor_check_shape(lua_State *L, int index, int64_t shape[TENSOR_MAX_DIMS], const char *caller);
dtype_id tensor_opt_dtype(lua_State *L, int index, dtype_id fallback, const char *caller);
kiln_device tensor_opt_device(lua_State *L, bind_state *state, int index, kiln_device fallback,
                              const char *caller);
void tensor_check_count(lua_State *L, int most, const char *caller);
bool tensor_names_device(lua_State *L, const bind_state *state, int index);

/* The live tensor that a method was called on, with at most `most` arguments after it. */
tensor *tensor_check_self(lua_State *L, int most, const char *caller);

/* Pushes and returns "[2, 3]", for a message. */
const char *tensor_push_shape_text(lua_State *L, int ndim, const int64_t *shape);

void tensor_push_integers(lua_State *L, int count, const int64_t *values);

/* Pushes a shape or strides for a script: a list that raises if it is read as though it counted from 0. */
void tensor_push_by_axis(lua_State *L, const bind_state *state, int ndim, const int64_t *values);
void tensor_push_shape_metatable(lua_State *L);

#endif
