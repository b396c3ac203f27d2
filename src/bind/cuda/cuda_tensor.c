/* What kiln.tensor.cuda needs to describe strided tensors to its kernels. */
#include "bind/tensor/methods.h"
#include "tensor/loop.h"

void tensor_call_cuda(lua_State *L, const char *name, int count) {
  bind_push_field(L, "kiln.tensor.cuda", name);
  lua_insert(L, -count - 1);
  lua_call(L, count, 0);
}

/* origin(t): a view of its first element alone, which a pointer parameter accepts, and its dtype's number. */
static int origin(lua_State *L) {
  tensor *view = bind_tensor_alias(L, tensor_state(L), 1, "kernel");
  view->is_internal = true;
  tensor_mark_detached(view);
  while (view->view.ndim > 0) tensor_select(view, 0, 0);
  lua_pushinteger(L, view->dtype);
  return 2;
}

/* layout(out, a, b): the kernels' struct of that name, for operands that broadcast to `out`. */
static int layout(lua_State *L) {
  static const char *const names[LOOP_OPERANDS] = {"out", "a", "b"};
  const tensor *operands[LOOP_OPERANDS];
  tensor_loop loop = {0};
  for (int i = 0; i < LOOP_OPERANDS; i++)
    operands[i] = bind_tensor_check(L, tensor_state(L), i + 1, "kernel");
  loop_plan(&loop, LOOP_OPERANDS, operands);
  lua_createtable(L, 0, 2 + LOOP_OPERANDS);
  lua_pushinteger(L, loop.ndim);
  lua_setfield(L, -2, "ndim");
  tensor_push_integers(L, TENSOR_MAX_DIMS, loop.shape);
  lua_setfield(L, -2, "shape");
  for (int i = 0; i < LOOP_OPERANDS; i++) {
    tensor_push_integers(L, TENSOR_MAX_DIMS, loop.strides[i]);
    lua_setfield(L, -2, names[i]);
  }
  return 1;
}

const luaL_Reg tensor_kernel_functions[] = {{"origin", origin}, {"layout", layout}, {NULL, NULL}};
