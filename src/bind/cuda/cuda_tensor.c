/* Contiguous bytes are moved by the driver, so contiguous tensors come and go without a kernel. The rest is
 * launched by kiln.tensor.cuda, and kiln.core.cuda_tensor describes strided tensors for it. */
#include "bind/cuda/cuda_tensor.h"

#include <string.h>

#include "bind/cuda/cuda.h"
#include "bind/cuda/cuda_batches.h"
#include "bind/tensor/arguments.h"
#include "bind/tensor/recorder.h"
#include "cuda/memory.h"
#include "tensor/loop.h"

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
  return device && cuda_copy(device, device->current, same, to_cpu || from_cpu, error);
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
    if (recorder_is_on(L, state)) recorder_tell(L, state, "transfer", "svv", caller, to.index, from.index);
    return;
  }
  luaL_checkstack(L, 4, NULL);
  lua_pushvalue(L, to.index);
  lua_pushvalue(L, from.index);
  launch(L, "copy", 2);
}

static void fill_contiguous(lua_State *L, bind_state *state, device_operand to, const dtype_element *value,
                            const char *caller) {
  const tensor *t = to.tensor;
  error_info error;
  cuda_device *device = find_device(state, t->view.device.device_id, &error);
  size_t size = dtype_table[t->dtype].size;
  if (!device || !cuda_fill(device, device->current, t->view.data, (size_t)t->numel, value, size, &error))
    bind_raise(L, "%s: %s", caller, error.message);
  if (recorder_is_on(L, state)) recorder_tell(L, state, "fill", "sve", caller, to.index, value);
}

static void fill(lua_State *L, bind_state *state, device_operand to, const dtype_element *value,
                 const char *caller) {
  const tensor *target = to.tensor;
  if (target->contiguous) {
    fill_contiguous(L, state, to, value, caller);
    return;
  }
  tensor *scalar = bind_tensor_new(L, state, target->dtype, target->view.device, 0, NULL);
  fill_contiguous(L, state, (device_operand){scalar, lua_gettop(L)}, value, caller);
  tensor_require_live(L, target, caller);
  copy(L, state, to, (device_operand){scalar, lua_gettop(L)}, caller);
  bind_tensor_release(scalar);
  lua_pop(L, 1);
}

/* A kernel gets each operand as a tensor, or a number as the bytes of its element. */
static void apply(lua_State *L, bind_state *state, const device_arithmetic *work) {
  (void)state;
  luaL_checkstack(L, 8, NULL);
  lua_pushinteger(L, work->operation);
  lua_pushstring(L, dtype_table[work->dtype].name);
  lua_pushvalue(L, 4);
  int count = tensor_operation_table[work->operation].operands;
  for (int i = 0; i < count; i++) {
    if (work->operands[i])
      lua_pushvalue(L, i + 1);
    else
      lua_pushlstring(L, (const char *)&work->numbers[i], sizeof *work->numbers);
  }
  launch(L, "apply", 3 + count);
}

static void run(lua_State *L, bind_state *state, const tensor_work *work, const char *caller) {
  (void)state;
  bind_push_field(L, "kiln.tensor.cuda_routines", "run");
  lua_pushstring(L, tensor_routine_names[work->routine]);
  lua_pushvalue(L, 4);
  lua_pushvalue(L, 1);
  lua_pushvalue(L, 2);
  lua_pushinteger(L, work->axis);
  lua_pushstring(L, caller);
  lua_call(L, 6, 0);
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
                                           .run = run,
                                           .wait = wait_for_device,
                                           .interrupt = cuda_interrupt,
                                           .batches = &cuda_batches};

/* origin(t): a view of its first element alone, which a pointer parameter accepts; its dtype's number; and
 * its address. */
static int origin(lua_State *L) {
  tensor *view = bind_tensor_alias(L, tensor_state(L), 1, "kernel");
  view->is_internal = true;
  tensor_mark_detached(view);
  while (view->view.ndim > 0) tensor_select(view, 0, 0);
  lua_pushinteger(L, view->dtype);
  lua_pushinteger(L, (lua_Integer)(uintptr_t)view->view.data);
  return 3;
}

/* layout(first, ...): the kernels' struct of that name, for tensors that broadcast to the first. Any other
 * value has strides of 0. */
static int layout(lua_State *L) {
  static const tensor scalar = {.numel = 1};
  const tensor *operands[LOOP_OPERANDS];
  tensor_loop loop = {0};
  for (int i = 0; i < LOOP_OPERANDS; i++) {
    operands[i] = bind_tensor_test(L, tensor_state(L), i + 1);
    if (!operands[i]) operands[i] = &scalar;
  }
  loop_plan(&loop, LOOP_OPERANDS, operands);
  for (int i = 0; i < LOOP_OPERANDS; i++) { /* planning leaves values past the last axis */
    for (int axis = loop.ndim; axis < TENSOR_MAX_DIMS; axis++) loop.strides[i][axis] = 0;
  }
  lua_createtable(L, 0, 3);
  lua_pushinteger(L, loop.ndim);
  lua_setfield(L, -2, "ndim");
  tensor_push_integers(L, TENSOR_MAX_DIMS, loop.shape);
  lua_setfield(L, -2, "shape");
  lua_createtable(L, LOOP_OPERANDS, 0);
  for (int i = 0; i < LOOP_OPERANDS; i++) {
    tensor_push_integers(L, TENSOR_MAX_DIMS, loop.strides[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "strides");
  return 1;
}

/* operations(): the number of each elementwise operation, and of a copy, by its name. */
static int operations(lua_State *L) {
  lua_createtable(L, 0, TENSOR_OPERATION_COUNT);
  for (int operation = 0; operation < TENSOR_OPERATION_COUNT; operation++) {
    lua_pushinteger(L, operation);
    lua_setfield(L, -2, tensor_operation_table[operation].name);
  }
  lua_pushinteger(L, TENSOR_OPERATION_COUNT);
  lua_setfield(L, -2, "copy");
  return 1;
}

int bind_open_cuda_tensor(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"origin", origin}, {"layout", layout}, {"operations", operations}, {NULL, NULL}};
  luaL_newlibtable(L, functions);
  lua_pushlightuserdata(L, bind_state_of(L));
  luaL_setfuncs(L, functions, 1);
  return 1;
}
