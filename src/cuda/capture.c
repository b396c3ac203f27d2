/* The null stream cannot be captured, and a capture may not wait for other streams. So for the time of a
 * capture, a stream of its own poses as the device's default and only one, for which stream.h and reuse.h
 * have nothing to do. The launch then keeps order as any other work does. */
#include "cuda/capture.h"

#include <stdlib.h>

#include "cuda/memory.h"
#include "cuda/reuse.h"
#include "cuda/stream.h"

struct cuda_capture {
  cuda_device *device;
  driver_graph_exec executable; /* null until ended */

  /* What the device gets back at the end. */
  driver_stream default_stream;
  cuda_stream *others, *current;
};

bool cuda_capture_is_supported(const cuda_runtime *runtime) {
  const driver_api *driver = &runtime->driver;
  return driver->cuStreamBeginCapture_v2 && driver->cuStreamEndCapture &&
         driver->cuGraphInstantiateWithFlags && driver->cuGraphLaunch && driver->cuGraphExecDestroy &&
         driver->cuGraphDestroy;
}

/* The relaxed mode leaves the host's other threads free to use CUDA. */
static bool open_stream(cuda_device *device, driver_stream *stream, error_info *error) {
  cuda_scope scope;
  if (!cuda_enter(&scope, device, error)) return false;
  driver_result result = scope.driver->cuStreamCreate(stream, STREAM_UNORDERED);
  if (result == DRIVER_OK) {
    result = scope.driver->cuStreamBeginCapture_v2(*stream, CAPTURE_RELAXED);
    if (result != DRIVER_OK) scope.driver->cuStreamDestroy_v2(*stream);
  }
  return cuda_leave(&scope, result, "cannot capture a CUDA graph", error);
}

cuda_capture *cuda_capture_begin(cuda_device *device, error_info *error) {
  driver_stream stream;
  cuda_capture *capture = malloc(sizeof *capture);
  if (!capture) error_no_memory(error);
  if (!capture || !open_stream(device, &stream, error)) {
    free(capture);
    return NULL;
  }
  *capture = (cuda_capture){device, NULL, device->streams.handle, device->streams.next, device->current};
  cuda_retain(device->runtime);
  device->streams.handle = stream;
  device->streams.next = NULL;
  device->current = &device->streams;
  return capture;
}

bool cuda_capture_end(cuda_capture *capture, error_info *error) {
  cuda_device *device = capture->device;
  driver_stream stream = device->streams.handle;
  device->streams.handle = capture->default_stream;
  device->streams.next = capture->others;
  device->current = capture->current;
  cuda_scope scope;
  driver_graph graph = NULL;
  if (!cuda_enter(&scope, device, error)) return false;
  driver_result result = scope.driver->cuStreamEndCapture(stream, &graph);
  if (result == DRIVER_OK) result = scope.driver->cuGraphInstantiateWithFlags(&capture->executable, graph, 0);
  if (graph) scope.driver->cuGraphDestroy(graph);
  scope.driver->cuStreamDestroy_v2(stream);
  return cuda_leave(&scope, result, "cannot make a CUDA graph", error);
}

bool cuda_capture_launch(cuda_capture *capture, error_info *error) {
  static const char name[] = "a graph";
  cuda_device *device = capture->device;
  cuda_stream *stream = device->current;
  cuda_scope scope;
  cuda_reuse_note_work(device, stream);
  if (!cuda_reuse_reach_all(device, stream, error) ||
      !cuda_enter_stream(&scope, device, stream->handle, error))
    return false;
  driver_result result = scope.driver->cuGraphLaunch(capture->executable, stream->handle);
  if (result == DRIVER_OK || scope.driver->report) device->last_kernel = name;
  return cuda_leave(&scope, result, name, error);
}

cuda_device *cuda_capture_device(const cuda_capture *capture) {
  return capture->device;
}

/* The driver keeps a graph that is in flight until it has finished. */
void cuda_capture_release(cuda_capture *capture) {
  cuda_scope scope;
  error_info ignored;
  if (capture->executable && cuda_enter(&scope, capture->device, &ignored))
    cuda_leave(&scope, scope.driver->cuGraphExecDestroy(capture->executable), "", &ignored);
  cuda_release(capture->device->runtime);
  free(capture);
}

/* The default stream keeps order with every other, and one that has been closed was waited for. */
bool cuda_capture_follow(cuda_device *device, cuda_time *last, error_info *error) {
  const cuda_stream *now = device->current, *before = device->streams.next;
  while (before && before->opened != *last) before = before->next;
  bool must_wait = before && before != now && now != &device->streams;
  if (must_wait && !cuda_stream_wait(device, now->handle, device, before->handle, error)) return false;
  *last = now->opened;
  return true;
}
