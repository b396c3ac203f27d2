// Stream capture and graphs, through the driver's calls. The expected results are those of the CUDA
// programming guide's "Creating a Graph Using Stream Capture", and of the driver's reference.
#include <pthread.h>

#include "sim/harness.h"

static CUstream new_stream(unsigned flags) {
  CUstream stream;
  OK(SIM(cuStreamCreate)(&stream, flags));
  return stream;
}

static CUstream capturing(unsigned flags, CUstreamCaptureMode mode) {
  CUstream stream = new_stream(flags);
  OK(SIM(cuStreamBeginCapture_v2)(stream, mode));
  return stream;
}

static CUstream capturing_globally(void) {
  return capturing(0, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static CUevent record(CUstream stream) {
  CUevent event;
  OK(SIM(cuEventCreate)(&event, 0));
  OK(SIM(cuEventRecord)(event, stream));
  return event;
}

static CUresult follow(CUstream stream, CUstream other) {
  return SIM(cuStreamWaitEvent)(stream, record(other), 0);
}

static CUresult fill(CUstream stream, CUdeviceptr data, unsigned value) {
  return SIM(cuMemsetD32Async)(data, value, 1, stream);
}

static CUgraphExec finish(CUstream stream, size_t nodes) {
  CUgraph graph;
  CUgraphExec executable;
  size_t count;
  OK(SIM(cuStreamEndCapture)(stream, &graph));
  OK(SIM(cuGraphGetNodes)(graph, NULL, &count));
  assert_int_equal(nodes, count);
  OK(SIM(cuGraphInstantiateWithFlags)(&executable, graph, 0));
  OK(SIM(cuGraphDestroy)(graph));
  return executable;
}

static void expect_end(CUresult expected, CUstream stream) {
  CUgraph graph;
  CUstreamCaptureStatus status;
  EXPECT(expected, SIM(cuStreamEndCapture)(stream, &graph));
  assert_null(graph);
  OK(SIM(cuStreamIsCapturing)(stream, &status));
  assert_int_equal(CU_STREAM_CAPTURE_STATUS_NONE, status);
}

static void expect_spoiled(CUstream stream) {
  CUstreamCaptureStatus status;
  OK(SIM(cuStreamIsCapturing)(stream, &status));
  assert_int_equal(CU_STREAM_CAPTURE_STATUS_INVALIDATED, status);
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, SIM(cuLaunchHostFunc)(stream, free, NULL));
  expect_end(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, stream);
}

static CUdeviceptr settled_zeros(size_t size) {
  CUdeviceptr data = device_zeros(size);
  OK(SIM(cuCtxSynchronize)());
  return data;
}

static unsigned word_at(CUdeviceptr data) {
  unsigned word;
  OK(SIM(cuCtxSynchronize)());
  OK(SIM(cuMemcpyDtoH_v2)(&word, data, sizeof word));
  return word;
}

static void count_call(void *count) {
  ++*(int *)count;
}

TEST(runs_captured_work_only_at_each_launch) {
  CUfunction add = load_kernel("", "ld.u32 %r1, [%data]; add.u32 %r1, %r1, 5; st.u32 [%data], %r1;");
  CUdeviceptr data = settled_zeros(12), argument = data;
  int calls = 0;
  CUstream stream = capturing_globally();
  OK(SIM(cuLaunchKernel)(add, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&argument}, NULL));
  argument = 0; // the graph has its own copy
  OK(SIM(cuMemcpyDtoDAsync_v2)(data + 4, data, 4, stream));
  OK(fill(stream, data + 8, 7));
  OK(SIM(cuLaunchHostFunc)(stream, count_call, &calls));
  CUgraphExec graph = finish(stream, 4);
  assert_int_equal(0, word_at(data) + word_at(data + 8) + calls);
  OK(SIM(cuGraphLaunch)(graph, stream));
  OK(SIM(cuGraphLaunch)(graph, NULL));
  assert_int_equal(10, word_at(data + 4));
  assert_int_equal(7, word_at(data + 8));
  assert_int_equal(2, calls);
  OK(SIM(cuGraphExecDestroy)(graph));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, SIM(cuGraphLaunch)(graph, stream));
}

TEST(checks_the_order_within_a_graph_and_around_it) {
  CUdeviceptr data = settled_zeros(4);
  CUstream other = new_stream(0);
  for (int is_ordered = 0; is_ordered < 2; is_ordered++) {
    CUstream stream = capturing_globally();
    OK(follow(other, stream));
    OK(fill(other, data, 1));
    if (is_ordered) OK(follow(stream, other));
    OK(fill(stream, data, 2));
    OK(follow(stream, other));
    CUgraphExec graph = finish(stream, 2);
    EXPECT(is_ordered ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED, SIM(cuGraphLaunch)(graph, stream));
    if (!is_ordered) expect_report("race between streams");
    if (is_ordered) OK(SIM(cuGraphLaunch)(graph, other)); // it follows its own last launch
    if (is_ordered) EXPECT(CUDA_ERROR_LAUNCH_FAILED, fill(stream, data, 3));
    OK(SIM(cuCtxSynchronize)());
  }
}

TEST(refuses_to_wait_or_allocate_in_a_capture) {
  CUdeviceptr data = settled_zeros(4), more;
  for (int way = 0; way < 7; way++) {
    CUstream stream = capturing_globally();
    if (way == 0) EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, SIM(cuStreamSynchronize)(stream));
    if (way == 1) EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, SIM(cuStreamQuery)(stream));
    if (way == 2) EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, SIM(cuCtxSynchronize)());
    if (way == 3) EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, SIM(cuMemAlloc_v2)(&more, 4));
    if (way == 4) EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, SIM(cuMemFree_v2)(data));
    if (way == 5) EXPECT(CUDA_ERROR_CAPTURED_EVENT, SIM(cuEventSynchronize)(record(stream)));
    if (way == 6) EXPECT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, fill(NULL, data, 1));
    expect_spoiled(stream);
  }
}

TEST(allows_what_a_relaxed_capture_of_a_non_blocking_stream_does) {
  CUdeviceptr data = settled_zeros(4), more;
  CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED);
  OK(SIM(cuMemAlloc_v2)(&more, 4));
  OK(fill(NULL, data, 9));
  finish(stream, 0);
  assert_int_equal(9, word_at(data));
}

TEST(keeps_captures_apart_and_whole) {
  CUdeviceptr data = settled_zeros(4);
  CUgraph graph;
  CUstream other = new_stream(0), stream = capturing_globally();
  EXPECT(CUDA_ERROR_ILLEGAL_STATE, SIM(cuStreamBeginCapture_v2)(stream, 0));
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, SIM(cuStreamBeginCapture_v2)(NULL, 0));
  EXPECT(CUDA_ERROR_ILLEGAL_STATE, SIM(cuStreamEndCapture)(other, &graph));
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, follow(stream, other));
  expect_spoiled(stream);

  stream = capturing_globally();
  OK(follow(other, stream));
  OK(fill(other, data, 1));
  expect_end(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, stream);

  stream = capturing_globally();
  OK(follow(other, stream));
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, SIM(cuStreamEndCapture)(other, &graph));
  expect_spoiled(stream);

  stream = capturing_globally();
  other = capturing_globally();
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_MERGE, follow(stream, other));
  expect_spoiled(stream);
  OK(SIM(cuStreamDestroy_v2)(other));
  OK(SIM(cuCtxSynchronize)());
}

typedef struct {
  CUcontext context;
  CUstream stream;
  CUresult allocated, ended;
} Intruder;

static void *intrude(void *user) {
  Intruder *self = user;
  CUdeviceptr data;
  CUgraph graph;
  SIM(cuCtxSetCurrent)(self->context);
  self->allocated = SIM(cuMemAlloc_v2)(&data, 4);
  self->ended = SIM(cuStreamEndCapture)(self->stream, &graph);
  return NULL;
}

TEST(holds_other_threads_to_the_mode) {
  for (CUstreamCaptureMode mode = 0; mode <= CU_STREAM_CAPTURE_MODE_RELAXED; mode++) {
    Intruder intruder = {.stream = capturing(0, mode)};
    pthread_t thread;
    OK(SIM(cuCtxGetCurrent)(&intruder.context));
    assert_int_equal(0, pthread_create(&thread, NULL, intrude, &intruder));
    pthread_join(thread, NULL);
    bool is_global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL,
         is_relaxed = mode == CU_STREAM_CAPTURE_MODE_RELAXED;
    assert_int_equal(is_global ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS, intruder.allocated);
    assert_int_equal(is_relaxed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, intruder.ended);
    if (!is_relaxed) expect_spoiled(intruder.stream);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {SIM_TEST(runs_captured_work_only_at_each_launch),
                                     SIM_TEST(checks_the_order_within_a_graph_and_around_it),
                                     SIM_TEST(refuses_to_wait_or_allocate_in_a_capture),
                                     SIM_TEST(allows_what_a_relaxed_capture_of_a_non_blocking_stream_does),
                                     SIM_TEST(keeps_captures_apart_and_whole),
                                     SIM_TEST(holds_other_threads_to_the_mode)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
