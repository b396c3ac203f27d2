/* Makes part of a call a node of the gradient graph, whose backward pass is C++'s. It is private to Kiln, and
 * is what torch::autograd::Function stands on. Its functions are for the thread of a call, and fail as those
 * of kiln/reference.h do. Exports hold code that was compiled for them. */
#ifndef KILN_INTERNAL_NODE_H
#define KILN_INTERNAL_NODE_H

#include <kiln/reference.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the module's "torch backward" is given. `release` runs once, when the graph has let go of it. */
typedef struct kiln_node_context {
  void (*release)(struct kiln_node_context *self);
} kiln_node_context;

/* What a node says of one of its outputs. */
enum { KILN_NODE_CONSTANT = 1, KILN_NODE_IN_PLACE = 2 };

typedef struct kiln_node {
  int place; /* among the call's nodes, from kiln_node_begin */
  int output_count, saved_count;
  const char *name;
  kiln_node_context *context; /* null if its one output is a copy of its one input */
  kiln_reference **outputs;   /* each is replaced by the one that the graph knows */
  const uint8_t *marks;
  kiln_reference *const *saved;
} kiln_node;

/* Turns the making of nodes off or on, and gives what it was. That lasts no longer than the call, even one
 * that crashes. */
int kiln_node_pause(int is_paused);

/* Before the forward pass. An input may be null. It leaves `place` at 0 if gradients are not being recorded.
 */
kiln_status kiln_node_begin(kiln_reference *const *inputs, int count, int *place);

/* After it. Kiln owns the context from now on, even if this fails. */
kiln_status kiln_node_end(const kiln_node *node);

#ifdef __cplusplus
}
#endif

#endif
