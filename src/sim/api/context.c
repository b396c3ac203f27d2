// Contexts, and each thread's stack of current ones. A context's modules, streams and memory end with it.
#include <stdlib.h>

#include "sim/api/capture.h"
#include "sim/api/driver.h"

enum { MAX_CONTEXT_DEPTH = 256 };

static Context *primary_contexts[LIMIT_DEVICES];
static _Thread_local CUcontext stack[MAX_CONTEXT_DEPTH];
static _Thread_local unsigned depth;

CUresult context_find(CUcontext handle, Context **context) {
  Object *object;
  TRY(object_find(handle, OBJECT_CONTEXT, &object));
  *context = object->context;
  return CUDA_SUCCESS;
}

CUresult context_current(Context **context) {
  if (!depth) return REPORT(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  if (!context_find(stack[depth - 1], context) && (*context)->references) return CUDA_SUCCESS;
  return REPORT(CUDA_ERROR_CONTEXT_IS_DESTROYED, "this thread's current context is destroyed");
}

static CUresult context_create(CUdevice device, bool primary, Context **result) {
  Context *context = calloc(1, sizeof *context);
  if (!context) return REPORT_NO_MEMORY();
  context->memory.device = device;
  context->memory.heap_limit = FIRST_HEAP_LIMIT;
  context->memory.stack_limit = FIRST_STACK_LIMIT;
  context->printf_limit = FIRST_PRINTF_LIMIT;
  context->primary = primary;
  TRY(object_create(OBJECT_CONTEXT, context, context, (void *)&context->handle));
  *result = context;
  return CUDA_SUCCESS;
}

static CUresult check_room_on_stack(void) {
  if (depth < MAX_CONTEXT_DEPTH) return CUDA_SUCCESS;
  return REPORT(CUDA_ERROR_OUT_OF_MEMORY, "this thread has pushed %u contexts and popped none of them",
                depth);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(handle);
  TRY(driver_check_device(device));
  if (!primary_contexts[device]) TRY(context_create(device, true, &primary_contexts[device]));
  primary_contexts[device]->references++;
  *handle = primary_contexts[device]->handle;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  DRIVER_CALL(HOLD_EVERYTHING);
  TRY(driver_check_device(device));
  Context *context = primary_contexts[device];
  if (!context || !context->references)
    return REPORT(CUDA_ERROR_INVALID_CONTEXT, "the primary context of device %d is not retained", device);
  if (--context->references) return CUDA_SUCCESS;
  objects_destroy_in(context);
  context->memory.peers = 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(flags);
  REQUIRE_POINTER(active);
  TRY(driver_check_device(device));
  *flags = 0;
  *active = primary_contexts[device] && primary_contexts[device]->references;
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice device) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(handle);
  REQUIRE(flags <= CU_CTX_FLAGS_MASK && __builtin_popcount(flags & CU_CTX_SCHED_MASK) <= 1,
          "cuCtxCreate: unknown or conflicting flags 0x%x", flags);
  TRY(driver_check_device(device));
  TRY(check_room_on_stack());
  Context *context;
  TRY(context_create(device, false, &context));
  context->references = 1;
  *handle = stack[depth++] = context->handle;
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
  DRIVER_CALL(HOLD_EVERYTHING);
  Object *object;
  TRY(object_find(handle, OBJECT_CONTEXT, &object));
  if (object->context->primary)
    return REPORT(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
  if (depth && stack[depth - 1] == handle) depth--;
  objects_destroy_in(object->context);
  object_destroy(object);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
  DRIVER_CALL(HOLD_TABLES);
  Context *context;
  TRY(context_find(handle, &context));
  TRY(check_room_on_stack());
  stack[depth++] = handle;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *handle) {
  DRIVER_CALL(HOLD_TABLES);
  if (!depth) return REPORT(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context to pop");
  depth--;
  if (handle) *handle = stack[depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(handle);
  *handle = depth ? stack[depth - 1] : NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  DRIVER_CALL(HOLD_TABLES);
  Context *context;
  if (handle) TRY(context_find(handle, &context));
  if (depth) depth--;
  if (handle) stack[depth++] = handle;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(device);
  *device = context->memory.device;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  CONTEXT_CALL(HOLD_TABLES);
  TRY(capture_forbid_in_context(context, "a wait for the device"));
  return history_wait(&context->order.all);
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  CONTEXT_CALL(HOLD_TABLES);
  Context *other;
  TRY(context_find(peer, &other));
  REQUIRE(!flags, "cuCtxEnablePeerAccess takes no flags");
  uint32_t bit = 1U << other->memory.device;
  if (other->memory.device == context->memory.device)
    return REPORT(CUDA_ERROR_INVALID_DEVICE, "a device is not its own peer");
  if (atomic_fetch_or(&context->memory.peers, bit) & bit)
    return REPORT(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled");
  return CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  CONTEXT_CALL(HOLD_TABLES);
  Context *other;
  TRY(context_find(peer, &other));
  uint32_t bit = 1U << other->memory.device;
  if (atomic_fetch_and(&context->memory.peers, ~bit) & bit) return CUDA_SUCCESS;
  return REPORT(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "peer access is not enabled");
}
