/* A call from Lua into loaded C, while it is in progress. No Lua error ever passes through C's frames: a
 * failure is recorded in the call, and raised once C has returned. */
#ifndef KILN_BIND_CALL_FRAME_H
#define KILN_BIND_CALL_FRAME_H

#include "bind/call/marshal.h"
#include "fault/fault.h"

/* Generated code that calls `function` with the slots as arguments, and puts the result in slots[-1]. */
typedef void call_thunk(slot *slots, void *function);

/* Where a call goes before its arguments are checked. */
typedef enum call_route {
  ROUTE_STAND_IN, /* it has no type, so another function is called, or its name is raised */
  ROUTE_DIRECT,   /* nowhere: its type gives every argument's */
  ROUTE_VARIADIC,
  ROUTE_WATCHED /* to kiln.c.long_calls, and then as a direct one does */
} call_route;

typedef struct bound_function {
  bind_state *state;
  const ctype *type; /* null once the function is gone; `name` then holds the error */
  call_thunk *thunk;
  void *address;
  void (*catcher)(call_thunk *, slot *, void *); /* for a module with C++: runs the thunk inside a try */
  const char *name;
  const struct bound_function *variadic; /* the function that this is one call's view of, or null */
  int types;     /* the stack or upvalue index of its type graph, or 0 if the C value at index 1 has that */
  uint8_t route; /* a call_route */
  uint8_t watched_calls; /* how many more take ROUTE_WATCHED */
  bool can_peek, is_checked;
  bool only_borrows;  /* no Lua value that it is given can outlast the call, or come back from it */
  bool takes_devices; /* its pointers take tensors on any device, since it may hand them to kernels */
} bound_function;

/* A call in progress, or one range of a kiln_parallel_for inside one. */
typedef struct call {
  fault_guard guard;
  /* Those that start as zero lie together, so that a few wide stores clear them. */
  struct call *parent; /* of a range: the call itself, which has every field below */
  uint64_t serial;     /* given when a callback first runs, so that it can tell calls apart */
  const struct checked_tensor *checked_tensors;
  struct marshal *marshal; /* of its arguments, unless they took the short cut */
  int skipped;             /* callbacks since it failed */
  int outputs;             /* kiln_output's tensors, which are on top of L's stack */
  int error_index;         /* where on that stack the error is, or 0 when it is `message` */
  int kept;                /* in the registry: the kept tensors that it has used; or 0 */
  atomic_bool failed;
  bool pauses_nodes; /* see kiln/internal/node.h */

  bind_state *state;
  const bound_function *function;
  lua_State *L;
  kiln_device device; /* of its first tensor that is not on the CPU; else the CPU, with no number set */
  struct callback *callbacks;
  struct cvalue *closed;    /* an argument that this call finalizes */
  int64_t first_skipped_at; /* in nanoseconds */
  char message[1024];
} call;

/* What kiln_launch hands to a kernel, through the Lua layer. */
typedef struct call_launch {
  const call *caller;
  const char *kernel;
  kiln_launch_config config;
  void **arguments;
} call_launch;

/* The innermost call or range on this thread, or null outside loaded code. */
call *call_current(void);

/* The call that a range is part of; or else its argument. */
static inline call *call_whole(call *current) {
  return current && current->parent ? current->parent : current;
}

/* Runs Lua code on behalf of C, on the calling thread, with two light userdata and the function's
 * type graph as its arguments. Its results stay on the stack. An error fails the call and gives false. */
bool call_run_lua(call *c, lua_CFunction function, void *first, void *second, int results);

/* Runs the thunk as this call. It returns false after a fault, which call_raise_fault turns into an error. */
bool call_run_guarded(call *c, call_thunk *thunk, slot *slots);
_Noreturn void call_raise_fault(call *c);

/* Runs a generated KILN_LEN expression. */
int64_t call_compute_length(call *c, void *stub, slot *slots);

/* Every bound function is a closure over its bound_function and its type graph. */
enum { UPVALUE_FUNCTION = 1, UPVALUE_TYPES };

/* The user values of a bound_function. */
enum { FUNCTION_NAME = 1, FUNCTION_RETIRED, FUNCTION_WATCHER, FUNCTION_USER_VALUES = FUNCTION_WATCHER };

/* Completes a function that has its type, from the table { thunk, address, catcher, is_checked, takes_devices
 * }. */
void call_read_code(lua_State *L, int table, bound_function *function);

/* Sets the route of a function that has a type, and with it whether its calls may take the short cut. */
void call_set_route(bound_function *function, call_route route);

/* The bound function behind the Lua function at `index`, or null. */
bound_function *call_test_function(lua_State *L, const bind_state *state, int index);

/* The error for a call to a callback that has ended. */
extern const char callback_expired_text[];

#endif
