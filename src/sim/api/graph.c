// Instantiating and launching graphs. A launch has the caller's stream for lane 0, and a new stream for each
// other lane, so work that the graph leaves unordered is checked for races.
#include "sim/api/graph.h"

#include <stdlib.h>

#include "sim/api/capture.h"

static CUresult clone(const void *handle, ObjectKind kind, Graph **copy, Context **context) {
  Object *object;
  TRY(object_find(handle, kind, &object));
  const Graph *graph = object->data;
  *context = object->context;
  *copy = malloc(graph->size);
  if (!*copy) return REPORT_NO_MEMORY();
  memcpy(*copy, graph, graph->size);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle, unsigned long long flags) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(executable);
  if (flags & ~(unsigned long long)CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
    return REPORT(CUDA_ERROR_NOT_SUPPORTED, "the simulator lacks the instantiation flags 0x%llx", flags);
  Graph *copy;
  TRY(clone(handle, OBJECT_GRAPH, &copy, &context));
  return object_create(OBJECT_EXECUTABLE, context, copy, (void *)executable);
}

// Records and waits are the graph's edges. A node's handle is only its number, since no call takes one.
CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode *nodes, size_t *count) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(count);
  Object *object;
  TRY(object_find(handle, OBJECT_GRAPH, &object));
  const Graph *graph = object->data;
  size_t found = 0;
  for (uint32_t i = 0; i < graph->node_count; i++) found += graph->nodes[i].kind < NODE_RECORD;
  for (size_t i = 0; nodes && i < *count; i++) nodes[i] = i < found ? (CUgraphNode)(i + 1) : NULL;
  if (!nodes || found < *count) *count = found;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  return handle_destroy(graph, OBJECT_GRAPH);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return handle_destroy(executable, OBJECT_EXECUTABLE);
}

static CUresult run_copy(const Node *node, CUstream stream) {
  uint64_t to = node->copy.to, from = node->copy.from, size = node->copy.size;
  if (node->copy.to_host) return cuMemcpyDtoHAsync_v2((void *)(uintptr_t)to, from, size, stream);
  if (node->copy.from_host) return cuMemcpyHtoDAsync_v2(to, (const void *)(uintptr_t)from, size, stream);
  return cuMemcpyDtoDAsync_v2(to, from, size, stream);
}

static CUresult run_fill(const Node *node, CUstream stream) {
  uint64_t to = node->fill.to, count = node->fill.count;
  if (node->fill.width == 1) return cuMemsetD8Async(to, (unsigned char)node->fill.value, count, stream);
  if (node->fill.width == 2) return cuMemsetD16Async(to, (unsigned short)node->fill.value, count, stream);
  return cuMemsetD32Async(to, node->fill.value, count, stream);
}

static CUresult run_node(Graph *graph, Node *node, CUstream stream, CUevent *marks) {
  switch (node->kind) {
  case NODE_KERNEL:
    return launch_node(node, (uint8_t *)(graph->nodes + graph->node_count) + node->kernel.parameters, stream);
  case NODE_COPY: return run_copy(node, stream);
  case NODE_BOX: return cuMemcpy3DAsync_v2(&node->box, stream);
  case NODE_FILL: return run_fill(node, stream);
  case NODE_HOST: return cuLaunchHostFunc(stream, node->host.function, node->host.user);
  case NODE_WAIT: return cuStreamWaitEvent(stream, marks[node->mark], 0);
  case NODE_RECORD: break;
  }
  TRY(cuEventCreate(&marks[node->mark], CU_EVENT_DISABLE_TIMING));
  return cuEventRecord(marks[node->mark], stream);
}

// This takes no locks, since each call that it makes does. Destroying a handle leaves the report alone.
static CUresult run_nodes(Graph *graph, CUstream stream) {
  CUstream lanes[GRAPH_MAX_LANES] = {stream};
  CUevent *marks = (CUevent *)calloc(graph->mark_count + 1, sizeof(CUevent));
  if (!marks) return REPORT_NO_MEMORY();
  CUresult result = CUDA_SUCCESS;
  for (uint32_t i = 1; !result && i < graph->lane_count; i++)
    result = cuStreamCreate(&lanes[i], CU_STREAM_NON_BLOCKING);
  for (Node *node = graph->nodes; !result && node < graph->nodes + graph->node_count; node++)
    result = run_node(graph, node, lanes[node->lane], marks);
  for (uint32_t i = 0; i < graph->mark_count && marks[i]; i++) cuEventDestroy_v2(marks[i]);
  for (uint32_t i = 1; i < graph->lane_count && lanes[i]; i++) cuStreamDestroy_v2(lanes[i]);
  free((void *)marks);
  return result;
}

// The launches of one executable graph follow each other, on whichever streams. This is called before and
// after.
static CUresult follow_last_launch(CUgraphExec executable, CUstream handle, Graph **copy) {
  CONTEXT_CALL(HOLD_TABLES);
  Object *object;
  Stream *stream;
  TRY(object_find_in(context, executable, OBJECT_EXECUTABLE, &object));
  TRY(capture_forbid_on_stream(context, handle, "a graph's launch"));
  TRY(order_find_stream(context, handle, &stream));
  Graph *graph = object->data;
  graph->last_launch = *order_queue(context, stream, &graph->last_launch);
  return copy ? clone(executable, OBJECT_EXECUTABLE, copy, &context) : CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  Graph *graph;
  TRY(follow_last_launch(executable, stream, &graph));
  CUresult result = run_nodes(graph, stream);
  free(graph);
  return result ? result : follow_last_launch(executable, stream, NULL);
}
