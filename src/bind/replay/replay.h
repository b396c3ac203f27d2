/* A static graph, as kiln/graph/plan.lua hands it over to be replayed.
 *
 * Steps work on *stand-ins*: tensors that no script sees, and that are no counted views of their storage.
 * Most are pointed at their memory once. Those in a CPU argument or result are pointed at it for each replay.
 * A device's batches hold addresses, so its arguments and results have a fixed *home*, and are copied.
 *
 * A *template* is a Lua value in which stand-ins take the place of tensors. */
#ifndef KILN_BIND_REPLAY_REPLAY_H
#define KILN_BIND_REPLAY_REPLAY_H

#include "bind/core/peek.h"
#include "bind/tensor/device.h"
#include "bind/tensor/object.h"
#include "tensor/loop.h"

typedef struct stand_in {
  tensor view;
  int buffer;     /* from 1: the argument or result that it lies in; or 0 if it has been pointed for good */
  int64_t offset; /* in bytes, from the data of that buffer's tensor */
  bool is_whole;  /* in a template: it stands for that tensor itself */
  bool is_fresh;  /* among a call's results: the call makes it, and it is copied here */
  bool has_loss;  /* among the graph's results: it would require gradients */
} stand_in;

/* The stand-in at `index`, or null for any other value. */
static inline stand_in *stand_in_test(lua_State *L, const bind_state *state, int index) {
  tensor *t = bind_tensor_test(L, state, index);
  return t && lua_rawlen(L, index) == sizeof(stand_in) ? (stand_in *)t : NULL;
}

/* Memory that scripts can reach: an argument, a result or a captured tensor. */
typedef struct replay_buffer {
  const tensor *like; /* an argument's or a result's description */
  const tensor *home; /* where the steps find it, unless they are pointed at each replay's */
  const tensor *now;  /* this replay's tensor; for a captured one, its home */
  int64_t low;        /* its bytes start here, from the data pointer */
  size_t bytes;
  bool is_written, may_be_written;
  uint64_t version; /* of the home's storage, before the steps */
} replay_buffer;

#define STEP_KINDS(X)                                                                                        \
  X(apply) X(copy) X(transfer) X(fill) X(reduce) X(routine) X(random) X(integers) X(seed) X(call)
#define STEP_CONSTANT(name) STEP_##name,
typedef enum step_kind { STEP_KINDS(STEP_CONSTANT) } step_kind;

typedef struct replay_step {
  loop_kernel *kernel;                  /* for an elementwise operation that is a single call of it */
  const tensor *tensors[LOOP_OPERANDS]; /* what it writes, and then what it reads */
  step_kind kind;
  int operation; /* a tensor_operation or a tensor_routine; for a call, the count of its arguments */
  dtype_id dtype;
  int64_t numbers[3];
  dtype_element element;
  const char *name;
  const peek_value *call; /* a call's function and arguments, which the plan keeps alive */
  bool has_results;

  /* Of the first of some steps that only queue work on one device: */
  int batch_length, batch_device; /* the device's place in the graph's list */
  void *batch;                    /* null until made */
} replay_step;

#define GUARD_KINDS(X) X(upvalue) X(field) X(constant) X(length) X(metatable) X(table) X(tensor) X(device)
#define GUARD_CONSTANT(name) GUARD_##name,
typedef enum guard_kind { GUARD_KINDS(GUARD_CONSTANT) } guard_kind;

typedef struct replay_device {
  kiln_device device;
  const device_batches *batches;
  uint64_t last_queue;
} replay_device;

typedef struct replay_graph {
  bind_state *state;
  int argument_count, result_count,
      buffer_count; /* the buffers come in that order, with captured ones last */
  int step_count, moving_count, lent_count, device_count, guard_count, gradient_count;
  replay_buffer *buffers;
  replay_step *steps;
  stand_in **moving; /* pointed at each replay. The first `lent_count` are given to native calls */
  replay_device *devices;
  guard_kind *guards;
  uint64_t kernel_changes; /* as bind_state's were when the steps last ran one by one */
} replay_graph;

/* A graph's user value is the plan, a Lua table that keeps all that the graph points to. These lists are at
 * its first places. */
enum {
  PLAN_ARGUMENTS = 1, /* a template for each */
  PLAN_RESULTS,       /* likewise. Both have their count in `n` */
  PLAN_RETURNS,       /* by step: the templates of a call's results */
  PLAN_LENT,          /* the stand-ins that start `moving` */
  PLAN_GUARDS,        /* see guards.c */
  PLAN_GRADIENTS,     /* see kiln/graph/gradients.lua */
};

/* Room on the stack for any one call. */
enum { REPLAY_MAX_ARGUMENTS = 128, REPLAY_STACK_ROOM = REPLAY_MAX_ARGUMENTS + 2 * LUA_MINSTACK };

/* One replay. Its stack has the graph, the plan, and a place for each argument and result buffer. */
typedef struct replay {
  lua_State *L;
  bind_state *state;
  replay_graph *graph;
  int plan, buffers; /* stack indices; buffer 1 is just above the second */
} replay;

/* Raises what the named function of kiln.graph.errors makes of the plan and the `count` values on top of the
 * stack. */
_Noreturn void replay_raise(const replay *r, const char *problem, int count);

/* The graph's __call. */
int replay_call(lua_State *L);

/* From guards.c. The first raises if one no longer holds. The second is a hash of what
 * kiln.set_device has chosen. */
void replay_check_guards(const replay *r);
lua_Integer replay_device_setting(const bind_state *state);

/* From steps.c. The first runs them all, on a stack that has the plan at r->plan. */
void replay_run_steps(const replay *r);
void replay_drop_batches(replay_graph *graph);

/* Copies the bytes that `from` lies in to the same places around `to`. */
void replay_move(const replay *r, const tensor *to, const tensor *from, int64_t low, size_t bytes);

/* From template.c. `take` hears of each tensor that has its stand-in's description, and may refuse it. */
typedef bool template_taker(const replay *r, const stand_in *expected, int index);
bool template_matches(const replay *r, int template, int value, template_taker *take);

/* Replaces the template on top of the stack with this replay's value. */
void template_fill(const replay *r, const char *loss);

/* From stand_in.c: what the recorder needs. */
extern const luaL_Reg stand_in_functions[];

/* From trace.c. A trace takes the place of the thread's hook. Its end returns false if another has taken its
 * place meanwhile, so that it has missed something. */
typedef struct trace_hook {
  lua_Hook function;
  int mask, count;
} trace_hook;
trace_hook trace_begin(lua_State *L, const bind_state *state, int listener);
bool trace_end(lua_State *L, trace_hook earlier);
extern const luaL_Reg trace_functions[];

#endif
