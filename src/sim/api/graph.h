// A graph is the list of calls that its capture saw, each on a *lane*, which stands for one of the captured
// streams. A launch makes those calls again, so the work is checked and ordered as any other is.
#ifndef KILN_SIM_API_GRAPH_H
#define KILN_SIM_API_GRAPH_H

#include "sim/api/driver.h"

enum { GRAPH_MAX_LANES = 64 };

typedef enum { NODE_KERNEL, NODE_COPY, NODE_BOX, NODE_FILL, NODE_HOST, NODE_RECORD, NODE_WAIT } NodeKind;

typedef struct {
  NodeKind kind;
  uint32_t lane; // 0 is the stream that began the capture
  union {
    struct {
      CUfunction function;
      uint32_t grid[3], block[3], shared;
      bool cooperative;
      size_t parameters, size; // where they start among the graph's bytes, and how many they are
    } kernel;
    struct {
      uint64_t to, from, size;
      bool to_host, from_host;
    } copy;
    CUDA_MEMCPY3D box;
    struct {
      uint64_t to, count;
      uint32_t value, width;
    } fill;
    struct {
      CUhostFn function;
      void *user;
    } host;
    uint32_t mark; // of a record or a wait: the capture's count of records before it
  };
} Node;

// One block from malloc, in which the kernels' parameters follow the nodes.
typedef struct {
  size_t size;
  uint32_t node_count, lane_count, mark_count;
  Clock last_launch; // of an executable graph
  Node nodes[];
} Graph;

// From launch.c: launches a kernel's node.
CUresult launch_node(const Node *node, uint8_t *parameters, CUstream stream);

#endif
