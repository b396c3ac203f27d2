/* Contiguous bytes are moved by the driver, so contiguous tensors come and go without a kernel. The rest is
 * launched by kiln.tensor.cuda, and kiln.core.cuda_tensor describes strided tensors for it. */
#include "bind/cuda/cuda_tensor.h"

#include <string.h>

#include "bind/cuda/cuda.h"
#include "bind/tensor/arguments.h"
#include "cuda/memory.h"
#include "tensor/loop.h"

enum { FILL_PATTERN_BYTES = 16 << 10 };

static cuda_device *find_device(bind_state *state, int number, error_info *error) {
  cuda_runtime *runtime = device_find(state, KILN_CUDA)->runtime;
  if (runtime) return cuda_find_device(runtime, number, error);
  error_set(error, "%s", bind_cuda_closed_text);
  return NULL;
}

static void release(void *device, void *data) {
  cuda_pool_release(device, data);
}

static tensor_memory *allocate(bind_state *state, tensor_heap *heap, int number, size_t bytes,
                               error_info *error) {
  cuda_device *device = find_device(state, number, error);
  void *data = device ? cuda_pool_allocate(device, bytes ? bytes : 1, error) : NULL;
  return data ? tensor_memory_adopt(heap, data, bytes, release, device, error) : NULL;
}

static bool transfer(bind_state *state, const device_transfer *moved, error_info *error) {
  bool to_cpu = moved->to_device.device_type == KILN_CPU,
       from_cpu = moved->from_device.device_type == KILN_CPU;
  cuda_device *device = find_device(state, (to_cpu ? moved->from_device : moved->to_device).device_id, error);
  cuda_transfer same = {moved->to, moved->from, moved->to_device, moved->from_device, moved->bytes};
  return device && cuda_copy(device, device->current->handle, same, to_cpu || from_cpu, error);
}

/* Calls a function of kiln.tensor.cuda with the `count` values on top of the stack, and pops them. */
static void launch(lua_State *L, const char *name, int count) {
  bind_push_field(L, "kiln.tensor.cuda", name);
  lua_insert(L, -count - 1);
  lua_call(L, count, 0);
}

static void copy(lua_State *L, bind_state *state, device_operand to, device_operand from,
                 const char *caller) {
  const tensor *target = to.tensor, *source = from.tensor;
  if (device_can_transfer(target, source)) {
    device_move_bytes(L, state, device_transfer_of(target, source), caller);
    return;
  }
  luaL_checkstack(L, 4, NULL);
  lua_pushvalue(L, to.index);
  lua_pushvalue(L, from.index);
  launch(L, "copy", 2);
}

/* Uploads a short run of the value, and doubles it on the device until the tensor is full. */
static void fill_by_transfers(lua_State *L, bind_state *state, const tensor *t, const dtype_element *value,
                              const char *caller) {
  char pattern[FILL_PATTERN_BYTES], *data = t->view.data;
  size_t bytes = tensor_bytes(t), size = dtype_table[t->dtype].size;
  size_t done = bytes < sizeof pattern ? bytes : sizeof pattern;
  for (size_t offset = 0; offset < done; offset += size) memcpy(pattern + offset, value, size);
  device_move_bytes(L, state, (device_transfer){data, pattern, t->view.device, KILN_DEVICE_CPU, done},
                    caller);
  for (; done < bytes; done *= 2) {
    size_t step = done < bytes - done ? done : bytes - done;
    device_move_bytes(L, state, (device_transfer){data + done, data, t->view.device, t->view.device, step},
                      caller);
  }
}

static void fill(lua_State *L, bind_state *state, device_operand to, const dtype_element *value,
                 const char *caller) {
  const tensor *target = to.tensor;
  if (target->contiguous) {
    fill_by_transfers(L, state, target, value, caller);
    return;
  }
  tensor *scalar = bind_tensor_new(L, state, target->dtype, target->view.device, 0, NULL);
  fill_by_transfers(L, state, scalar, value, caller);
  tensor_require_live(L, target, caller);
  copy(L, state, to, (device_operand){scalar, lua_gettop(L)}, caller);
  bind_tensor_release(scalar);
  lua_pop(L, 1);
}

/* A kernel gets each operand as a tensor, or a number as the bytes of its element. */
static void apply(lua_State *L, bind_state *state, const device_arithmetic *work) {
  (void)state;
  lua_pushinteger(L, work->operation);
  lua_pushvalue(L, 3);
  for (int index = 1; index <= 2; index++) {
    if (lua_isuserdata(L, index))
      lua_pushvalue(L, index);
    else
      lua_pushlstring(L, (const char *)&work->number, sizeof work->number);
  }
  launch(L, "apply", 4);
}

static void reduce(lua_State *L, bind_state *state, tensor_operation operation, device_operand out,
                   device_operand in, tensor_axes axes, const char *caller) {
  (void)state, (void)caller;
  lua_pushinteger(L, operation);
  lua_pushvalue(L, out.index);
  lua_pushvalue(L, in.index);
  lua_pushinteger(L, axes.length);
  lua_pushinteger(L, axes.inner);
  launch(L, "reduce", 5);
}

static void wait_for_device(lua_State *L, bind_state *state, int number) {
  error_info error;
  cuda_device *device = find_device(state, number, &error);
  if (!device || !cuda_synchronize(device, &error)) bind_cuda_raise(L, bind_cuda_runtime(L, state), &error);
}

const device_operations cuda_operations = {.type = KILN_CUDA,
                                           .name = "cuda",
                                           .first_name = "cuda:0",
                                           .open = bind_cuda_open,
                                           .allocate = allocate,
                                           .transfer = transfer,
                                           .copy = copy,
                                           .fill = fill,
                                           .apply = apply,
                                           .reduce = reduce,
                                           .wait = wait_for_device,
                                           .interrupt = cuda_interrupt};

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

int bind_open_cuda_tensor(lua_State *L) {
  static const luaL_Reg functions[] = {{"origin", origin}, {"layout", layout}, {NULL, NULL}};
  luaL_newlibtable(L, functions);
  lua_pushlightuserdata(L, bind_state_of(L));
  luaL_setfuncs(L, functions, 1);
  return 1;
}
