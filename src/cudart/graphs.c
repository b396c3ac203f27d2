/* Graphs that are made by capturing a stream. Their handles are the driver's own. */
#include "cudart/host.h"

cudart_status cudart_begin_capture(driver_stream stream, driver_enum mode) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    call.status = CUDART_OPTIONAL(&call, cuStreamBeginCapture_v2, call.stream, mode);
  return cudart_leave(&call);
}

cudart_status cudart_end_capture(driver_stream stream, driver_graph *graph) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    call.status = CUDART_OPTIONAL(&call, cuStreamEndCapture, call.stream, graph);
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
    call.status = CUDART_OPTIONAL(&call, cuGraphInstantiateWithFlags, executable, graph, flags);
  return cudart_leave(&call);
}

cudart_status cudart_launch_graph(driver_graph_exec executable, driver_stream stream) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    call.status = CUDART_OPTIONAL(&call, cuGraphLaunch, executable, call.stream);
  return cudart_leave(&call);
}

cudart_status cudart_destroy_executable(driver_graph_exec executable) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = CUDART_OPTIONAL(&call, cuGraphExecDestroy, executable);
  return cudart_leave(&call);
}

cudart_status cudart_destroy_graph(driver_graph graph) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = CUDART_OPTIONAL(&call, cuGraphDestroy, graph);
  return cudart_leave(&call);
}
