// Streams and events. order.c has what each of these means for the race check.
#include <stdlib.h>

#include "os/clock.h"
#include "sim/api/capture.h"
#include "sim/api/driver.h"

// A lower number is a higher priority. It is kept, and changes nothing.
enum { EVENT_FLAGS = 7, LEAST_PRIORITY = 0, GREATEST_PRIORITY = -5 };

typedef struct {
  bool timed;
  bool was_busy; // see history_query
  uint64_t time; // 0 until recorded
  Clock clock;
  CapturedEvent captured;
} Event;

CUresult stream_check(const Context *context, CUstream stream) {
  Object *object;
  return stream_is_built_in(stream) ? CUDA_SUCCESS : object_find_in(context, stream, OBJECT_STREAM, &object);
}

// A stream that was created knows its context; the built-in ones mean the current context's.
static CUresult find_stream(CUstream handle, Context **context, Stream **stream) {
  if (stream_is_built_in(handle)) {
    TRY(context_current(context));
  } else {
    Object *object;
    TRY(object_find(handle, OBJECT_STREAM, &object));
    *context = object->context;
  }
  return order_find_stream(*context, handle, stream);
}

// Takes the locks, and declares `stream` and its `context`.
#define STREAM_CALL(handle)                                                                                  \
  DRIVER_CALL(HOLD_TABLES);                                                                                  \
  Context *context;                                                                                          \
  Stream *stream;                                                                                            \
  TRY(find_stream(handle, &context, &stream))

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  CONTEXT_CALL(HOLD_TABLES);
  if (least) *least = LEAST_PRIORITY;
  if (greatest) *greatest = GREATEST_PRIORITY;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(stream);
  REQUIRE(flags <= CU_STREAM_NON_BLOCKING, "cuStreamCreate: unknown flags 0x%x", flags);
  Stream *made = malloc(sizeof *made);
  if (!made) return REPORT_NO_MEMORY();
  if (priority > LEAST_PRIORITY) priority = LEAST_PRIORITY;
  if (priority < GREATEST_PRIORITY) priority = GREATEST_PRIORITY;
  order_open_stream(made, context, flags, priority);
  return object_create(OBJECT_STREAM, context, made, (void *)stream);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, LEAST_PRIORITY);
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags) {
  STREAM_CALL(handle);
  REQUIRE_POINTER(flags);
  *flags = stream->flags;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream handle, int *priority) {
  STREAM_CALL(handle);
  REQUIRE_POINTER(priority);
  *priority = stream->priority;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *owner) {
  STREAM_CALL(handle);
  REQUIRE_POINTER(owner);
  *owner = context->handle;
  return CUDA_SUCCESS;
}

// Its work stays in flight.
CUresult cuStreamDestroy_v2(CUstream stream) {
  return handle_destroy(stream, OBJECT_STREAM);
}

CUresult cuStreamSynchronize(CUstream handle) {
  STREAM_CALL(handle);
  TRY(capture_forbid_on_stream(context, handle, "a wait or a callback"));
  return order_wait_for_stream(context, stream);
}

CUresult cuStreamQuery(CUstream handle) {
  STREAM_CALL(handle);
  TRY(capture_forbid_on_stream(context, handle, "a query"));
  return order_query_stream(context, stream);
}

static CUresult capture_function(CUstream handle, CUhostFn function, void *user, bool *taken) {
  STREAM_CALL(handle);
  return capture_work(context, handle, (Node){NODE_HOST, .host = {function, user}}, NULL, taken);
}

// A host function follows its stream's work, and may tell any host thread so. That makes it a wait.
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *user) {
  REQUIRE_POINTER(function);
  bool taken;
  TRY(capture_function(stream, function, user, &taken));
  if (taken) return CUDA_SUCCESS;
  TRY(cuStreamSynchronize(stream));
  function(user);
  return CUDA_SUCCESS;
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *user, unsigned flags) {
  REQUIRE_POINTER(callback);
  REQUIRE(!flags, "cuStreamAddCallback takes no flags");
  TRY(cuStreamSynchronize(stream));
  callback(stream, CUDA_SUCCESS, user);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  STREAM_CALL(handle);
  REQUIRE(!flags, "cuStreamWaitEvent: unknown flags 0x%x", flags);
  Object *object;
  TRY(object_find(event, OBJECT_EVENT, &object));
  const Event *awaited = object->data;
  bool taken;
  TRY(capture_wait(context, handle, awaited->captured, awaited->time != 0, &taken));
  if (!taken) order_queue(context, stream, &awaited->clock);
  return CUDA_SUCCESS;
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
  return handle_destroy(event, OBJECT_EVENT);
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  STREAM_CALL(handle);
  Object *object;
  TRY(object_find_in(context, event, OBJECT_EVENT, &object));
  Event *recorded = object->data;
  bool taken;
  TRY(capture_record(context, handle, &recorded->captured, &taken));
  if (taken) return CUDA_SUCCESS;
  recorded->time = (uint64_t)clock_nanoseconds();
  recorded->was_busy = false;
  recorded->clock = *order_queue(context, stream, NULL);
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  DRIVER_CALL(HOLD_TABLES);
  Object *object;
  TRY(object_find(event, OBJECT_EVENT, &object));
  TRY(capture_forbid_on_event(((Event *)object->data)->captured));
  return history_wait(&((Event *)object->data)->clock);
}

CUresult cuEventQuery(CUevent event) {
  DRIVER_CALL(HOLD_TABLES);
  Object *object;
  TRY(object_find(event, OBJECT_EVENT, &object));
  Event *queried = object->data;
  TRY(capture_forbid_on_event(queried->captured));
  return history_query(&queried->clock, &queried->was_busy);
}

// It succeeds only for events that have completed, so it is a query of both.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(milliseconds);
  Object *first, *second;
  TRY(object_find(start, OBJECT_EVENT, &first));
  TRY(object_find_in(first->context, end, OBJECT_EVENT, &second));
  Event *from = first->data, *to = second->data;
  TRY(capture_forbid_on_event(from->captured));
  TRY(capture_forbid_on_event(to->captured));
  if (!from->timed || !to->timed)
    return REPORT(CUDA_ERROR_INVALID_HANDLE, "an event was created without timing");
  if (!from->time || !to->time) return REPORT(CUDA_ERROR_INVALID_HANDLE, "an event has not been recorded");
  Clock both = from->clock;
  clock_join(&both, &to->clock);
  TRY(history_query(&both, &to->was_busy));
  *milliseconds = (float)((double)(int64_t)(to->time - from->time) / 1e6);
  return CUDA_SUCCESS;
}
