/* Streams, events and host functions. Handles are the driver's own, so they can be shared with the script,
 * the host and other libraries. */
#include <stdlib.h>

#include "cudart/host.h"

/* A driver without priorities has one, which is 0. */
static cudart_status create_stream(cudart_call *call, driver_stream *handle, unsigned flags, int priority) {
  cudart_stream *stream = malloc(sizeof *stream);
  if (!stream) return CUDART_NO_MEMORY;
  *stream = (cudart_stream){.device = call->device, .is_blocking = !(flags & STREAM_NON_BLOCKING)};
  cudart_status status = call->more->cuStreamCreateWithPriority
                             ? call->more->cuStreamCreateWithPriority(&stream->handle, flags, priority)
                             : call->driver->cuStreamCreate(&stream->handle, flags);
  if (status != CUDART_OK) {
    free(stream);
    return status;
  }
  *handle = stream->handle;
  mutex_lock(&call->host->lock);
  stream->next = call->host->streams;
  call->host->streams = stream;
  mutex_unlock(&call->host->lock);
  return CUDART_OK;
}

cudart_status cudart_stream_create_with_priority(driver_stream *stream, unsigned flags, int priority) {
  cudart_call call;
  if (cudart_enter(&call) && CUDART_REQUIRE(&call, stream != NULL))
    call.status = create_stream(&call, stream, flags, priority);
  return cudart_leave(&call);
}

cudart_status cudart_stream_create_with_flags(driver_stream *stream, unsigned flags) {
  return cudart_stream_create_with_priority(stream, flags, 0);
}

cudart_status cudart_stream_create(driver_stream *stream) {
  return cudart_stream_create_with_priority(stream, 0, 0);
}

static cudart_stream *take_stream(cudart_host *host, driver_stream handle) {
  mutex_lock(&host->lock);
  cudart_stream **link = &host->streams;
  while (*link && (*link)->handle != handle) link = &(*link)->next;
  cudart_stream *stream = *link;
  if (stream) *link = stream->next;
  mutex_unlock(&host->lock);
  return stream;
}

/* Entering the default stream makes it follow the work that this one still has. A stream that the script or
 * the host has lent is not the code's to destroy. */
cudart_status cudart_stream_destroy(driver_stream handle) {
  cudart_call call;
  if (cudart_enter_stream(&call, NULL)) {
    cudart_stream *stream = take_stream(call.host, handle);
    call.status = stream ? call.driver->cuStreamDestroy_v2(handle) : CUDART_INVALID_HANDLE;
    free(stream);
  }
  return cudart_leave(&call);
}

cudart_status cudart_stream_synchronize(driver_stream stream) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream)) call.status = call.driver->cuStreamSynchronize(call.stream);
  return cudart_leave(&call);
}

cudart_status cudart_stream_query(driver_stream stream) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream)) call.status = call.driver->cuStreamQuery(call.stream);
  return cudart_leave(&call);
}

cudart_status cudart_stream_wait(driver_stream stream, driver_event event, unsigned flags) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    call.status = call.driver->cuStreamWaitEvent(call.stream, event, flags);
  return cudart_leave(&call);
}

/* What the default stream stands for, for a library that does not go through this runtime. */
cudart_status cudart_current_stream(driver_stream *stream) {
  cudart_call call;
  if (cudart_enter_stream(&call, NULL)) *stream = call.stream;
  return cudart_leave(&call);
}

cudart_status cudart_stream_flags(driver_stream stream, unsigned *flags) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    call.status = CUDART_DRIVER(&call, cuStreamGetFlags, call.stream, flags);
  return cudart_leave(&call);
}

cudart_status cudart_stream_priority(driver_stream stream, int *priority) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream) && CUDART_REQUIRE(&call, priority != NULL)) {
    *priority = 0;
    if (call.more->cuStreamGetPriority) call.status = call.more->cuStreamGetPriority(call.stream, priority);
  }
  return cudart_leave(&call);
}

cudart_status cudart_priority_range(int *least, int *greatest) {
  cudart_call call;
  int range[2] = {0, 0};
  if (cudart_enter(&call) && call.more->cuCtxGetStreamPriorityRange)
    call.status = call.more->cuCtxGetStreamPriorityRange(&range[0], &range[1]);
  if (least) *least = range[0];
  if (greatest) *greatest = range[1];
  return cudart_leave(&call);
}

cudart_status cudart_stream_is_capturing(driver_stream stream, driver_enum *capture) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream) && CUDART_REQUIRE(&call, capture != NULL)) {
    *capture = 0;
    if (call.more->cuStreamIsCapturing) call.status = call.more->cuStreamIsCapturing(call.stream, capture);
  }
  return cudart_leave(&call);
}

/* Without the driver's help, the function runs here once the stream has come to it. */
static cudart_status queue_function(cudart_call *call, cudart_host_function *function, void *user) {
  if (call->more->cuLaunchHostFunc) return call->more->cuLaunchHostFunc(call->stream, function, user);
  cudart_status status = call->driver->cuStreamSynchronize(call->stream);
  if (status == CUDART_OK) function(user);
  return status;
}

cudart_status cudart_launch_host_function(driver_stream stream, cudart_host_function *function, void *user) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream) && CUDART_REQUIRE(&call, function != NULL))
    call.status = queue_function(&call, function, user);
  return cudart_leave(&call);
}

typedef struct queued_callback {
  cudart_stream_callback *callback;
  driver_stream stream;
  void *user;
} queued_callback;

static void run_callback(void *data) {
  queued_callback queued = *(queued_callback *)data;
  free(data);
  queued.callback(queued.stream, CUDART_OK, queued.user);
}

static cudart_status queue_callback(cudart_call *call, queued_callback queued) {
  queued_callback *copy = malloc(sizeof *copy);
  if (!copy) return CUDART_NO_MEMORY;
  *copy = queued;
  cudart_status status = queue_function(call, run_callback, copy);
  if (status != CUDART_OK) free(copy);
  return status;
}

cudart_status cudart_add_callback(driver_stream stream, cudart_stream_callback *callback, void *user,
                                  unsigned flags) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream) && CUDART_REQUIRE(&call, callback && !flags))
    call.status = queue_callback(&call, (queued_callback){callback, stream, user});
  return cudart_leave(&call);
}

cudart_status cudart_event_create_with_flags(driver_event *event, unsigned flags) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = call.driver->cuEventCreate(event, flags);
  return cudart_leave(&call);
}

cudart_status cudart_event_create(driver_event *event) {
  return cudart_event_create_with_flags(event, 0);
}

cudart_status cudart_event_destroy(driver_event event) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = call.driver->cuEventDestroy_v2(event);
  return cudart_leave(&call);
}

cudart_status cudart_event_record(driver_event event, driver_stream stream) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream)) call.status = call.driver->cuEventRecord(event, call.stream);
  return cudart_leave(&call);
}

cudart_status cudart_event_query(driver_event event) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = call.driver->cuEventQuery(event);
  return cudart_leave(&call);
}

cudart_status cudart_event_synchronize(driver_event event) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = call.driver->cuEventSynchronize(event);
  return cudart_leave(&call);
}

cudart_status cudart_event_elapsed(float *milliseconds, driver_event start, driver_event end) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = call.driver->cuEventElapsedTime(milliseconds, start, end);
  return cudart_leave(&call);
}
