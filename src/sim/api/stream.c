// Streams and events. Work is done by the call that queues it, so these only keep the driver's rules on
// handles.
#include <stdlib.h>

#include "os/clock.h"
#include "sim/api/driver.h"

// The null stream, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD.
enum { LAST_BUILTIN_STREAM = 2, EVENT_FLAGS = 7 };

typedef struct {
  bool timed;
  uint64_t time; // 0 until recorded
} Event;

CUresult stream_check(const Context *context, CUstream stream) {
  Object *object;
  return (uintptr_t)stream <= LAST_BUILTIN_STREAM ? CUDA_SUCCESS
                                                  : object_find_in(context, stream, OBJECT_STREAM, &object);
}

// A stream that was created knows its context; the built-in ones mean the current context's.
static CUresult stream_context(CUstream stream, Context **context) {
  if ((uintptr_t)stream <= LAST_BUILTIN_STREAM) return context_current(context);
  Object *object;
  TRY(object_find(stream, OBJECT_STREAM, &object));
  *context = object->context;
  return CUDA_SUCCESS;
}

static CUresult destroy(const void *handle, ObjectKind kind) {
  DRIVER_CALL(HOLD_TABLES);
  Object *object;
  TRY(object_find(handle, kind, &object));
  object_destroy(object);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(stream);
  REQUIRE(flags <= CU_STREAM_NON_BLOCKING, "cuStreamCreate: unknown flags 0x%x", flags);
  return object_create(OBJECT_STREAM, context, NULL, (void *)stream);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return destroy(stream, OBJECT_STREAM);
}

CUresult cuStreamQuery(CUstream stream) {
  DRIVER_CALL(HOLD_TABLES);
  Context *context;
  return stream_context(stream, &context);
}

CUresult cuStreamSynchronize(CUstream stream) {
  return cuStreamQuery(stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  TRY(cuStreamQuery(stream));
  REQUIRE(!flags, "cuStreamWaitEvent: unknown flags 0x%x", flags);
  return cuEventQuery(event);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(event);
  REQUIRE(flags <= EVENT_FLAGS, "cuEventCreate: unknown flags 0x%x", flags);
  REQUIRE(!(flags & CU_EVENT_INTERPROCESS) || flags & CU_EVENT_DISABLE_TIMING,
          "cuEventCreate: an interprocess event cannot be timed");
  Event *made = calloc(1, sizeof *made);
  if (!made) return REPORT_NO_MEMORY();
  made->timed = !(flags & CU_EVENT_DISABLE_TIMING);
  return object_create(OBJECT_EVENT, context, made, (void *)event);
}

CUresult cuEventDestroy_v2(CUevent event) {
  return destroy(event, OBJECT_EVENT);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  DRIVER_CALL(HOLD_TABLES);
  Context *context;
  Object *object;
  TRY(stream_context(stream, &context));
  TRY(object_find_in(context, event, OBJECT_EVENT, &object));
  ((Event *)object->data)->time = (uint64_t)clock_nanoseconds();
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  DRIVER_CALL(HOLD_TABLES);
  Object *object;
  return object_find(event, OBJECT_EVENT, &object);
}

CUresult cuEventSynchronize(CUevent event) {
  return cuEventQuery(event);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(milliseconds);
  Object *first, *second;
  TRY(object_find(start, OBJECT_EVENT, &first));
  TRY(object_find_in(first->context, end, OBJECT_EVENT, &second));
  const Event *from = first->data, *to = second->data;
  if (!from->timed || !to->timed)
    return REPORT(CUDA_ERROR_INVALID_HANDLE, "an event was created without timing");
  if (!from->time || !to->time) return REPORT(CUDA_ERROR_INVALID_HANDLE, "an event has not been recorded");
  *milliseconds = (float)((double)(int64_t)(to->time - from->time) / 1e6);
  return CUDA_SUCCESS;
}
