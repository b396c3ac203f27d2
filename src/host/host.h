/* What the files of the embedding API share. */
#ifndef KILN_HOST_HOST_H
#define KILN_HOST_HOST_H

#include "base/buffer.h"
#include "bind/core/peek.h"
#include "bind/core/signs.h"
#include "bind/core/state.h"
#include "fault/fault.h"
#include "os/thread.h"
#include "tensor/tensor.h"

enum { HOST_SPARE_TENSORS = 16 };

/* A tensor that stands for one lent argument after another: see invoke.c. */
typedef struct host_spare {
  tensor *tensor;
  tensor_storage *storage;
  peek_value copy;         /* of the tensor, which the registry keeps */
  const kiln_value *value; /* that it stands for */
} host_spare;

/* What kiln_interrupt has changed. */
typedef struct host_interruption {
  volatile bool is_pending;
  double patient_until;
  lua_Hook own_hook;
  int own_mask, own_count;
} host_interruption;

struct kiln_host {
  lua_State *L;      /* the main thread; null once it has been closed */
  bind_state *state; /* null until Kiln is installed */
  bool owns_state;
  const char *error; /* static text, or `error_text` */
  buffer error_text;
  buffer callback_error; /* of the first callback that has failed since the last poll */
  buffer console_output, console_prompt, completion, choices;
  volatile int depth; /* of the host's calls into Lua */
  host_interruption interruption;
  _Atomic(kiln_object *) released; /* objects that Lua has yet to let go of */
  buffer written;                  /* what kiln_written gives */
  signs signs;
  int spare_count;
  host_spare spares[HOST_SPARE_TENSORS];
};

/* Records the failure, and returns KILN_ERROR. */
kiln_status host_fail(kiln_host *host, const char *message);

/* Runs `function` under protection on L, or on the main thread if that is null. Its arguments are `argument`
 * as a light userdata, then the value at `index` unless that is 0. It leaves `results` values, or none if it
 * fails. */
kiln_status host_run(kiln_host *host, lua_State *L, lua_CFunction function, void *argument, int index,
                     int results);

/* Why Kiln cannot run on the process's Lua, or null. */
const char *host_refuse_lua(void);

/* Raises, in the way of the Lua whose code is at `caller`, unless that is the one that Kiln can run on. */
void host_check_caller(lua_State *L, const void *caller);

/* bind_state.run_callback. */
void host_run_callback(kiln_host *host, lua_CFunction function, void *argument);

/* If a callback was refused while no call was there to raise that, keeps it from a later call for the poll.
 */
void host_claim_refusal(kiln_host *host);

/* Pops the error of a call, records it, and returns KILN_ERROR. */
kiln_status host_fail_with_error(kiln_host *host, lua_State *L);

/* Undoes kiln_interrupt, once the outermost call has ended. */
void host_end_interruption(kiln_host *host);

/* Makes this thread the host's. */
static inline void host_enter(kiln_host *host) {
  atomic_store_explicit(&host->state->host_thread, thread_identity(), memory_order_relaxed);
  if (host->state->callback_refused) host_claim_refusal(host);
}

/* lua_pcall. Loaded C may be further up the stack, having called the host. Then this counts as a callback. */
static inline int host_call(kiln_host *host, lua_State *L, int arguments, int results) {
  fault_guard *guard = fault_current;
  bind_state *nested = guard ? host->state : NULL;
  fault_current = NULL;
  if (nested) nested->callbacks_running++;
  host->depth++;
  int status = lua_pcall(L, arguments, results, 0);
  if (--host->depth == 0 && host->interruption.is_pending) host_end_interruption(host);
  if (nested) nested->callbacks_running--;
  fault_current = guard;
  return status;
}

/* Takes a poll's status, and adds what has gone wrong with callbacks since the last poll. */
kiln_status host_report_callbacks(kiln_host *host, kiln_status status);

/* Takes back memory that the host has lent. */
void host_revoke(tensor_storage *storage);

/* These export a tensor, or fail. For a null one they return null. */
struct DLManagedTensor *host_export(kiln_host *host, const tensor *t);
struct DLManagedTensorVersioned *host_export_versioned(kiln_host *host, const tensor *t);

#endif
