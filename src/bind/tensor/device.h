/* Devices. All that the tensor binding knows of one is its table of operations: cpu.c has the CPU's. To add a
 * device, write its table and register that in bind/install.c.
 *
 * Only the CPU's addresses are ever dereferenced. A device may queue its work, but must keep it in order.
 * Shapes and dtypes are checked before an operation is called. Its tensors are on the Lua stack, so it can
 * hand them to kernels that are launched from Lua. An operation raises when it fails, unless it has an
 * `error`. */
#ifndef KILN_BIND_TENSOR_DEVICE_H
#define KILN_BIND_TENSOR_DEVICE_H

#include "bind/core/state.h"
#include "tensor/compute.h"

/* Contiguous bytes to move, between two devices of one kind or between one and the CPU. */
typedef struct device_transfer {
  void *to;
  const void *from;
  kiln_device to_device, from_device;
  size_t bytes;
} device_transfer;

/* A tensor, and its place on the Lua stack. */
typedef struct device_operand {
  const tensor *tensor;
  int index;
} device_operand;

/* An elementwise operation, on operands that are read as `dtype`. They are at stack indices 1 to 3, and
 * `out`, which is contiguous, at 4. */
typedef struct device_arithmetic {
  tensor_operation operation;
  dtype_id dtype;
  const tensor *out, *operands[TENSOR_MAX_OPERANDS];
  dtype_element numbers[TENSOR_MAX_OPERANDS]; /* of `dtype`; each stands for an operand that is null */
} device_arithmetic;

/* What kiln.graph needs of a device. A *batch* is work that is queued once, to be launched many times. */
typedef struct device_batches {
  /* Makes the work that follows wait for an earlier replay's. `*last_queue` is its own, and starts as 0. */
  void (*follow)(lua_State *L, bind_state *state, int number, uint64_t *last_queue);
  bool (*is_supported)(bind_state *state);

  /* Between these, launches, and contiguous copies and fills within the device, go into the batch. Whatever
   * `begin` returns, unless null, is ended and released. */
  void *(*begin)(bind_state *state, int number, error_info *error);
  bool (*end)(void *batch, error_info *error);
  void (*launch)(lua_State *L, void *batch);
  void (*release)(void *batch);
} device_batches;

typedef struct device_operations {
  int type;                      /* as DLPack numbers it */
  const char *name, *first_name; /* for scripts: the kind's, and that of its device 0, which is "NAME:0" */

  /* Called once, before any other, so that a device costs nothing until it is used. It may be null. */
  void (*open)(lua_State *L, bind_state *state, device_kind *kind);

  /* If it returns null, it is tried again after a collection. The memory carries the
   * function that releases it (tensor_memory_adopt), since that may run on any thread and outlive the state.
   */
  tensor_memory *(*allocate)(bind_state *state, tensor_heap *heap, int number, size_t bytes,
                             error_info *error);

  /* When the CPU is one end, its memory is free to read or change on return. */
  bool (*transfer)(bind_state *state, const device_transfer *transfer, error_info *error);

  /* These four work within one device, on tensors that are not empty and have any strides. A source may have
   * any dtype, broadcasts to the target and does not overlap it. Only `reduce` has contiguous tensors. */
  void (*copy)(lua_State *L, bind_state *state, device_operand to, device_operand from, const char *caller);
  void (*fill)(lua_State *L, bind_state *state, device_operand to, const dtype_element *value,
               const char *caller);
  void (*apply)(lua_State *L, bind_state *state, const device_arithmetic *work);
  void (*reduce)(lua_State *L, bind_state *state, tensor_operation operation, device_operand out,
                 device_operand in, tensor_axes axes, const char *caller);

  /* One of the routines of tensor/compute.h. `a` and `b` are at stack indices 1 and 2, and `out` at 4. It is
   * null for a device that has none. */
  void (*run)(lua_State *L, bind_state *state, const tensor_work *work, const char *caller);

  /* Returns once the device has finished its work. It is null for one that queues none. */
  void (*wait)(lua_State *L, bind_state *state, int number);

  /* Asks running work to stop. It is called from a signal handler, and may be null. */
  void (*interrupt)(void);

  /* A device that has these tells the recorder of its work (recorder.h). Any other refuses to be recorded. */
  const device_batches *batches;
} device_operations;

extern const device_operations cpu_operations;

/* Where the CPU runs large operations. */
tensor_threads cpu_threads(const bind_state *state);

void device_register(lua_State *L, bind_state *state, const device_operations *operations);

/* The registered kind with this type, or null. */
static inline device_kind *device_find(bind_state *state, int type) {
  for (int i = 0; i < state->device_kind_count; i++) {
    if (state->device_kinds[i].operations->type == type) return &state->device_kinds[i];
  }
  return NULL;
}

static inline bool device_is_known(bind_state *state, kiln_device device) {
  return device.device_type == KILN_CPU || device_find(state, device.device_type);
}

/* The kind with this type, opened. Raises if there is none. */
device_kind *device_open(lua_State *L, bind_state *state, int type);

static inline const device_operations *device_use(lua_State *L, bind_state *state, kiln_device device) {
  if (device.device_type == KILN_CPU) return &cpu_operations;
  return device_open(L, state, device.device_type)->operations;
}

static inline void device_fill(lua_State *L, bind_state *state, device_operand to, const dtype_element *value,
                               const char *caller) {
  if (to.tensor->numel) device_use(L, state, to.tensor->view.device)->fill(L, state, to, value, caller);
}

/* Has the end that is not the CPU do the transfer. */
void device_move_bytes(lua_State *L, bind_state *state, device_transfer transfer, const char *caller);

/* Whether one transfer can copy a source to a target that it broadcasts to. */
static inline bool device_can_transfer(const tensor *to, const tensor *from) {
  return to->contiguous && from->contiguous && to->dtype == from->dtype && to->numel == from->numel;
}

static inline device_transfer device_transfer_of(const tensor *to, const tensor *from) {
  return (device_transfer){to->view.data, from->view.data, to->view.device, from->view.device,
                           tensor_bytes(to)};
}

/* Interrupts every open device. Safe in a signal handler. */
void device_interrupt_all(const bind_state *state);

/* Pushes and returns "cpu" or "NAME:N". */
const char *device_push_name(lua_State *L, bind_state *state, kiln_device device);

/* Reads "cpu", "NAME" or "NAME:N". Returns false for anything else. */
bool device_read_name(lua_State *L, bind_state *state, const char *name, kiln_device *device);

/* Whether the text is meant as a device, spelled rightly or not, rather than as a dtype. */
bool device_resembles_name(const bind_state *state, const char *name);

/* Pushes and returns the forms that device_read_name takes, for a message. */
const char *device_push_forms(lua_State *L, const bind_state *state);

#endif
