/* Graphs that are made by capturing a stream. Their handles are the driver's own. */
#include "cudart/host.h"

/* Calls one of the functions that driver_api may lack. */
#define OPTIONAL(call, function, ...)                                                                        \
  ((call)->driver->function ? (call)->driver->function(__VA_ARGS__)                                          \
                            : cudart_fail(call, CUDART_NOT_SUPPORTED, "the driver lacks " #function))

cudart_status cudart_begin_capture(driver_stream stream, driver_enum mode) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    call.status = OPTIONAL(&call, cuStreamBeginCapture_v2, call.stream, mode);
  return cudart_leave(&call);
}

cudart_status cudart_end_capture(driver_stream stream, driver_graph *graph) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    call.status = OPTIONAL(&call, cuStreamEndCapture, call.stream, graph);
  return cudart_leave(&call);
}

cudart_status cudart_graph_nodes(driver_graph graph, struct CUgraphNode_st **nodes, size_t *count) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = CUDART_DRIVER(&call, cuGraphGetNodes, graph, nodes, count);
  return cudart_leave(&call);
}

cudart_status cudart_instantiate(driver_graph_exec *executable, driver_graph graph,
                                 unsigned long long flags) {
  cudart_call call;
  if (cudart_enter(&call))
    call.status = OPTIONAL(&call, cuGraphInstantiateWithFlags, executable, graph, flags);
  return cudart_leave(&call);
}

cudart_status cudart_launch_graph(driver_graph_exec executable, driver_stream stream) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    call.status = OPTIONAL(&call, cuGraphLaunch, executable, call.stream);
  return cudart_leave(&call);
}

cudart_status cudart_destroy_executable(driver_graph_exec executable) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = OPTIONAL(&call, cuGraphExecDestroy, executable);
  return cudart_leave(&call);
}

cudart_status cudart_destroy_graph(driver_graph graph) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = OPTIONAL(&call, cuGraphDestroy, graph);
  return cudart_leave(&call);
}
