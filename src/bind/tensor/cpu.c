/* The CPU as a device. Its work is done by src/tensor, before each operation returns. */
#include <string.h>

#include "bind/tensor/device.h"
#include "bind/tensor/in_flight.h"
#include "bind/tensor/recorder.h"

static void run_on_host(const void *state, int64_t n, int64_t grain, pool_body *body, void *user) {
  bind_parallel_for(state, n, grain, body, user);
}

tensor_threads cpu_threads(const bind_state *state) {
  return (tensor_threads){run_on_host, state};
}

static tensor_memory *allocate(bind_state *state, tensor_heap *heap, int number, size_t bytes,
                               error_info *error) {
  (void)state, (void)number;
  return tensor_memory_new(heap, bytes, error);
}

static bool transfer(bind_state *state, const device_transfer *moved, error_info *error) {
  (void)state, (void)error;
  memmove(moved->to, moved->from, moved->bytes);
  return true;
}

static void copy(lua_State *L, bind_state *state, device_operand to, device_operand from,
                 const char *caller) {
  in_flight_check(L, from.tensor, KILN_SIM_HOST_READS, caller);
  in_flight_check(L, to.tensor, KILN_SIM_HOST_WRITES, caller);
  tensor_copy(cpu_threads(state), to.tensor, from.tensor);
  if (recorder_is_on(L, state)) recorder_tell(L, state, "copy", "svv", caller, to.index, from.index);
}

static void fill(lua_State *L, bind_state *state, device_operand to, const dtype_element *value,
                 const char *caller) {
  in_flight_check(L, to.tensor, KILN_SIM_HOST_WRITES, caller);
  const tensor *target = to.tensor;
  tensor scalar = {.view.data = (void *)value, .dtype = target->dtype, .numel = 1};
  tensor_copy(cpu_threads(state), target, &scalar);
  if (recorder_is_on(L, state)) recorder_tell(L, state, "fill", "sve", caller, to.index, value);
}

static __attribute__((noinline, cold)) void record_apply(lua_State *L, bind_state *state,
                                                         const device_arithmetic *work) {
  const tensor_operation_info *info = &tensor_operation_table[work->operation];
  recorder_tell(L, state, "apply", "siisvveveve", info->name, (int64_t)work->operation,
                (int64_t)info->operands, dtype_table[work->dtype].name, 4, 1, &work->numbers[0], 2,
                &work->numbers[1], 3, &work->numbers[2]);
}

static void apply(lua_State *L, bind_state *state, const device_arithmetic *work) {
  const tensor *operands[TENSOR_MAX_OPERANDS];
  tensor scalars[TENSOR_MAX_OPERANDS];
  for (int i = 0; i < tensor_operation_table[work->operation].operands; i++) {
    operands[i] = work->operands[i];
    in_flight_check(L, operands[i], KILN_SIM_HOST_READS, "an elementwise operation");
    if (operands[i]) continue;
    scalars[i] = (tensor){.view.data = (void *)&work->numbers[i], .dtype = work->dtype, .numel = 1};
    operands[i] = &scalars[i];
  }
  tensor_apply(cpu_threads(state), work->operation, work->dtype, work->out, operands);
  if (recorder_is_on(L, state)) record_apply(L, state, work);
}

static void run(lua_State *L, bind_state *state, const tensor_work *work, const char *caller) {
  error_info error;
  bool ok = tensor_run(cpu_threads(state), work, &error);
  if (recorder_is_on(L, state))
    recorder_tell(L, state, "routine", "sivvvis", caller, (int64_t)work->routine, 4, 1, work->b ? 2 : 0,
                  (int64_t)work->axis, ok ? NULL : error.message);
  if (!ok) bind_raise(L, "%s: %s", caller, error.message);
  in_flight_check(L, work->a, KILN_SIM_HOST_MAY_HAVE_USED, caller); /* a routine may read only a part */
  in_flight_check(L, work->b, KILN_SIM_HOST_MAY_HAVE_USED, caller);
}

static void reduce(lua_State *L, bind_state *state, tensor_operation operation, device_operand out,
                   device_operand in, tensor_axes axes, const char *caller) {
  in_flight_check(L, in.tensor, KILN_SIM_HOST_READS, caller);
  if (!tensor_reduce(cpu_threads(state), operation, out.tensor, in.tensor, axes))
    bind_raise(L, "%s: not enough memory", caller);
  if (recorder_is_on(L, state))
    recorder_tell(L, state, "reduce", "sivviii", caller, (int64_t)operation, out.index, in.index, axes.outer,
                  axes.length, axes.inner);
}

const device_operations cpu_operations = {.type = KILN_CPU,
                                          .name = "cpu",
                                          .allocate = allocate,
                                          .transfer = transfer,
                                          .copy = copy,
                                          .fill = fill,
                                          .apply = apply,
                                          .reduce = reduce,
                                          .run = run};
