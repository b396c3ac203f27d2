#include "sim/api/capture.h"

#include <stdlib.h>

#include "os/thread.h"

// For each lane, how many of its nodes of work come before some point.
typedef struct {
  uint32_t of_lane[GRAPH_MAX_LANES];
} Progress;

typedef struct {
  StreamName stream;
  Progress progress;
} Lane;

typedef struct Capture {
  struct Capture *next;
  uint64_t number, thread;
  const Context *context;
  unsigned mode;
  bool is_spoiled;
  ARRAY(Lane) lanes;
  ARRAY(Progress) marks;
  ARRAY(Node) nodes;
  ARRAY(uint8_t) parameters;
} Capture;

static Capture *captures;
static uint64_t capture_count;

#define SPOIL(capture, ...) ((capture)->is_spoiled = true, REPORT(__VA_ARGS__))

static Capture *capture_of(const Stream *stream, uint32_t *lane) {
  for (Capture *capture = captures; capture; capture = capture->next)
    for (*lane = 0; *lane < capture->lanes.count; ++*lane)
      if (capture->lanes.items[*lane].stream.identity == stream->name.identity) return capture;
  return NULL;
}

static Capture *capture_of_event(CapturedEvent event) {
  Capture *capture = captures;
  while (capture && capture->number != event.capture) capture = capture->next;
  return capture;
}

// A capture with a stream that the legacy one keeps order with.
static Capture *blocking_capture(const Context *context) {
  for (Capture *capture = captures; capture; capture = capture->next)
    for (uint32_t lane = 0; capture->context == context && lane < capture->lanes.count; lane++)
      if (capture->lanes.items[lane].stream.kind != STREAM_NON_BLOCKING) return capture;
  return NULL;
}

// Gives the capture that a stream is in, or NULL, if the stream may be used at all.
static CUresult enter(Context *context, CUstream handle, Stream **stream, Capture **capture, uint32_t *lane) {
  TRY(order_find_stream(context, handle, stream));
  Capture *crossed = (*stream)->name.kind == STREAM_LEGACY ? blocking_capture(context) : NULL;
  if (crossed)
    return SPOIL(crossed, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                 "the legacy stream cannot be used while a blocking stream is being captured");
  *capture = capture_of(*stream, lane);
  if (!*capture || !(*capture)->is_spoiled) return CUDA_SUCCESS;
  return REPORT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoiled the stream's capture");
}

// Declares `stream`, and its `capture` and `lane`.
#define ENTER(context, handle)                                                                               \
  Stream *stream;                                                                                            \
  Capture *capture;                                                                                          \
  uint32_t lane;                                                                                             \
  TRY(enter(context, handle, &stream, &capture, &lane))

static CUresult add_node(Capture *capture, uint32_t lane, Node node, const uint8_t *parameters) {
  node.lane = lane;
  if (node.kind == NODE_KERNEL) node.kernel.parameters = capture->parameters.count;
  for (size_t i = 0; node.kind == NODE_KERNEL && i < node.kernel.size; i++)
    TRY(ARRAY_PUSH(capture->parameters, parameters[i]));
  return ARRAY_PUSH(capture->nodes, node);
}

CUresult capture_work(Context *context, CUstream handle, Node node, const void *parameters, bool *taken) {
  *taken = false;
  if (!captures) return CUDA_SUCCESS;
  ENTER(context, handle);
  if (!capture) return CUDA_SUCCESS;
  *taken = true;
  capture->lanes.items[lane].progress.of_lane[lane]++;
  return add_node(capture, lane, node, parameters);
}

CUresult capture_record(Context *context, CUstream handle, CapturedEvent *event, bool *taken) {
  ENTER(context, handle);
  *taken = capture != NULL;
  *event = (CapturedEvent){0};
  if (!capture) return CUDA_SUCCESS;
  TRY(ARRAY_PUSH(capture->marks, capture->lanes.items[lane].progress));
  *event = (CapturedEvent){capture->number, capture->marks.count - 1};
  return add_node(capture, lane, (Node){NODE_RECORD, .mark = event->mark}, NULL);
}

// A stream that waits for a captured event joins that capture.
static CUresult add_lane(Capture *capture, const Stream *stream, uint32_t *lane) {
  if (stream->name.kind == STREAM_LEGACY)
    return SPOIL(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot join a capture");
  if (capture->lanes.count == GRAPH_MAX_LANES)
    return SPOIL(capture, CUDA_ERROR_NOT_SUPPORTED, "the simulator captures at most %d streams together",
                 GRAPH_MAX_LANES);
  *lane = capture->lanes.count;
  return ARRAY_PUSH(capture->lanes, (Lane){.stream = stream->name});
}

CUresult capture_wait(Context *context, CUstream handle, CapturedEvent event, bool is_recorded, bool *taken) {
  ENTER(context, handle);
  Capture *source = capture_of_event(event);
  *taken = capture || source;
  REQUIRE(source || !event.capture, "the event was last recorded in a capture, which has ended");
  if (capture && !source && is_recorded)
    return SPOIL(capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                 "a stream that is being captured cannot wait for an event from outside its capture");
  if (!source) return CUDA_SUCCESS;
  if (capture && capture != source) {
    source->is_spoiled = true;
    return SPOIL(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "the wait would merge two captures");
  }
  if (!capture) TRY(add_lane(source, stream, &lane));
  uint32_t *own = source->lanes.items[lane].progress.of_lane;
  const uint32_t *awaited = source->marks.items[event.mark].of_lane;
  for (uint32_t i = 0; i < source->lanes.count; i++)
    if (awaited[i] > own[i]) own[i] = awaited[i];
  return add_node(source, lane, (Node){NODE_WAIT, .mark = event.mark}, NULL);
}

CUresult capture_forbid_on_stream(Context *context, CUstream handle, const char *what) {
  ENTER(context, handle);
  if (!capture) return CUDA_SUCCESS;
  return SPOIL(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
               "%s is not allowed on a stream that is being captured", what);
}

CUresult capture_forbid_on_event(CapturedEvent event) {
  if (!event.capture) return CUDA_SUCCESS;
  Capture *capture = capture_of_event(event);
  if (capture) capture->is_spoiled = true;
  return REPORT(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture, so it marks no time");
}

static CUresult report_forbidden(bool is_forbidden, const char *what) {
  if (!is_forbidden) return CUDA_SUCCESS;
  return REPORT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s is not allowed while a stream is being captured",
                what);
}

CUresult capture_forbid_in_context(const Context *context, const char *what) {
  bool is_forbidden = false;
  for (Capture *capture = captures; capture; capture = capture->next)
    if (capture->context == context) is_forbidden = capture->is_spoiled = true;
  return report_forbidden(is_forbidden, what);
}

CUresult capture_forbid_unless_relaxed(const char *what) {
  bool is_forbidden = false;
  for (Capture *capture = captures; capture; capture = capture->next) {
    bool is_own = capture->thread == thread_identity() && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    if (is_own || capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL) is_forbidden = capture->is_spoiled = true;
  }
  return report_forbidden(is_forbidden, what);
}

static void destroy(Capture *capture) {
  Capture **link = &captures;
  while (*link != capture) link = &(*link)->next;
  *link = capture->next;
  free(capture->lanes.items);
  free(capture->marks.items);
  free(capture->nodes.items);
  free(capture->parameters.items);
  free(capture);
}

void capture_forget_stream(const Stream *stream) {
  uint32_t lane;
  Capture *capture = capture_of(stream, &lane);
  if (capture && lane == 0) destroy(capture);
}

void capture_forget_context(const Context *context) {
  for (Capture *capture = captures, *next; capture; capture = next) {
    next = capture->next;
    if (capture->context == context) destroy(capture);
  }
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "there is no mode of capture %u", mode);
  Stream *stream;
  uint32_t lane;
  TRY(order_find_stream(context, handle, &stream));
  if (stream->name.kind == STREAM_LEGACY)
    return REPORT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
  if (capture_of(stream, &lane))
    return REPORT(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
  Capture *made = malloc(sizeof *made);
  if (!made) return REPORT_NO_MEMORY();
  *made = (Capture){captures, ++capture_count, thread_identity(), context, .mode = mode};
  captures = made;
  CUresult result = add_lane(made, stream, &lane);
  if (result) destroy(made);
  return result;
}

static CUresult make_graph(Context *context, const Capture *capture, CUgraph *handle) {
  if (capture->is_spoiled)
    return REPORT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoiled the capture");
  const Lane *lanes = capture->lanes.items;
  for (uint32_t i = 1; i < capture->lanes.count; i++)
    if (lanes[0].progress.of_lane[i] < lanes[i].progress.of_lane[i])
      return REPORT(
          CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
          "the stream that began the capture has not waited for all the work of one that joined it");
  REQUIRE_POINTER(handle);
  size_t node_bytes = capture->nodes.count * sizeof(Node),
         size = sizeof(Graph) + node_bytes + capture->parameters.count;
  Graph *graph = malloc(size);
  if (!graph) return REPORT_NO_MEMORY();
  *graph = (Graph){size, capture->nodes.count, capture->lanes.count, .mark_count = capture->marks.count};
  if (node_bytes) memcpy(graph->nodes, capture->nodes.items, node_bytes);
  if (capture->parameters.count)
    memcpy(graph->nodes + graph->node_count, capture->parameters.items, capture->parameters.count);
  return object_create(OBJECT_GRAPH, context, graph, (void *)handle);
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  CONTEXT_CALL(HOLD_TABLES);
  Stream *stream;
  uint32_t lane;
  if (graph) *graph = NULL;
  TRY(order_find_stream(context, handle, &stream));
  Capture *capture = capture_of(stream, &lane);
  if (!capture) return REPORT(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  if (lane != 0)
    return SPOIL(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "a capture ends on the stream that began it");
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != thread_identity())
    return SPOIL(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                 "a capture ends on the thread that began it");
  CUresult result = make_graph(context, capture, graph);
  destroy(capture);
  return result;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(status);
  Stream *stream;
  uint32_t lane;
  TRY(order_find_stream(context, handle, &stream));
  if (stream->name.kind == STREAM_LEGACY && blocking_capture(context))
    return REPORT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "a blocking stream is being captured");
  const Capture *capture = capture_of(stream, &lane);
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (capture)
    *status = capture->is_spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}
