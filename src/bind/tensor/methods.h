/* What the files of the tensor binding share. Each of its Lua functions has the bind_state as its first
 * upvalue. Anything that allocates can run a finalizer that frees a tensor, so an input is checked for life
 * again after its output is made. */
#ifndef KILN_BIND_TENSOR_METHODS_H
#define KILN_BIND_TENSOR_METHODS_H

#include "bind/tensor/object.h"
#include "tensor/compute.h"
#include "tensor/notes.h"

typedef struct bind_tensors {
  tensor_heap *heap;
  size_t settled; /* the least that the heap has held since the last collection that we asked for */
  int metatable, keeper_metatable, shape_metatable, nursery_reference; /* references in the registry */
  struct keeper *nursery;               /* where the next small tensor goes, if there is room */
  const void *dtype_names[DTYPE_COUNT]; /* as lua_topointer gives them: Lua interns short strings */
  kiln_device default_device;
  tensor_random random;
} bind_tensors;

/* Each file's methods, metamethods, and functions of kiln.core.tensor. */
extern const luaL_Reg tensor_element_methods[], tensor_view_methods[], tensor_copy_methods[],
    tensor_math_methods[];
extern const luaL_Reg tensor_math_metamethods[];
extern const luaL_Reg tensor_create_functions[], tensor_math_functions[], tensor_graph_functions[],
    tensor_check_functions[], tensor_kernel_functions[];

static inline bind_state *tensor_state(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

/* Sets the metatable and the heap up, unless they are. */
bind_tensors *tensor_install(lua_State *L, bind_state *state);
void tensor_push_metatable(lua_State *L, bind_state *state);
int tensor_free(lua_State *L);

/* Why a tensor is not live. */
const char *tensor_fate(const tensor *t);
void tensor_require_live(lua_State *L, const tensor *t, const char *caller);
const tensor_backend *tensor_cuda_backend(lua_State *L, bind_state *state);
tensor_threads tensor_threads_of(const bind_state *state);

/* Arguments. Each raises, naming `caller`, for a bad one. */
int64_t tensor_check_integer(lua_State *L, int index, const char *caller, const char *what);
int tensor_check_axis(lua_State *L, const tensor *t, int index, const char *caller);
int64_t tensor_check_position(lua_State *L, const tensor *t, int axis, int index, const char *caller);
int tensor_check_shape(lua_State *L, int index, int64_t shape[TENSOR_MAX_DIMS], const char *caller);
dtype_id tensor_opt_dtype(lua_State *L, int index, dtype_id fallback, const char *caller);
kiln_device tensor_opt_device(lua_State *L, bind_state *state, int index, kiln_device fallback,
                              const char *caller);
void tensor_check_count(lua_State *L, int most, const char *caller);
bool tensor_names_device(lua_State *L, int index);

/* The live tensor that a method was called on, with at most `most` arguments after it. */
tensor *tensor_check_self(lua_State *L, int most, const char *caller);

/* Each pushes a string for a message and returns it. */
const char *tensor_push_device(lua_State *L, kiln_device device);
const char *tensor_push_shape_text(lua_State *L, int ndim, const int64_t *shape);
const char *tensor_push_description(lua_State *L, int index);

void tensor_push_integers(lua_State *L, int count, const int64_t *values);

/* Pushes a shape or strides for a script: a list that raises if it is read as though it counted from 0. */
void tensor_push_by_axis(lua_State *L, const bind_state *state, int ndim, const int64_t *values);
void tensor_push_shape_metatable(lua_State *L);

/* One element, between Lua and its own representation. Storing returns what was expected if the value does
 * not fit, and otherwise null. */
const char *tensor_store_element(lua_State *L, int index, dtype_id dtype, void *element);
void tensor_check_element(lua_State *L, int index, dtype_id dtype, void *element, const char *caller);

/* t[i] and t[i] = value, with the tensor, the index and any value as the arguments. */
int tensor_read_row(lua_State *L, bind_state *state, const tensor *t);
int tensor_write_row(lua_State *L, bind_state *state, tensor *t);

/* Copies bytes within or between devices. */
void tensor_transfer(lua_State *L, bind_state *state, void *to, kiln_device to_device, const void *from,
                     kiln_device from_device, size_t bytes, const char *caller);

/* Writes a tensor, a nested table or one element, broadcast, to the tensor at `to`. */
void tensor_assign(lua_State *L, bind_state *state, int to, int value, const char *caller);
void tensor_fill(lua_State *L, bind_state *state, int to, const dtype_element *value, const char *caller);

/* Pushes a CPU tensor that holds the nested table or the element at `index`. */
tensor *tensor_from_lua(lua_State *L, bind_state *state, int index, dtype_id dtype, const char *caller);

/* Pushes the tensor at `index` if it is contiguous, else a copy that is, in the gradient graph. */
void tensor_push_contiguous(lua_State *L, bind_state *state, int index, const char *caller);

/* Adds the result on top of the stack to the gradient graph, by calling the named rule of
 * kiln.autograd.rules with it and the `count` values from `first`. */
void tensor_record(lua_State *L, const char *rule, int first, int count);

/* Gives the new tensor on top of the stack the loss, if any, of one that it was computed from. */
void tensor_pass_loss(lua_State *L, const tensor *operand);

static inline void tensor_inherit_loss(lua_State *L, const tensor *operand) {
  if (operand->storage && operand->storage->has_loss) tensor_pass_loss(L, operand);
}

/* Calls a function of kiln.tensor.cuda with the `count` values on top of the stack, and pops them. */
void tensor_call_cuda(lua_State *L, const char *name, int count);

#endif
