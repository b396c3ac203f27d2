/* What the files of the embedding API share. */
#ifndef KILN_HOST_HOST_H
#define KILN_HOST_HOST_H

#include "base/buffer.h"
#include "bind/core/state.h"
#include "tensor/tensor.h"

struct kiln_host {
  lua_State *L;      /* the main thread; null once it has been closed */
  bind_state *state; /* null until Kiln is installed */
  bool owns_state;
  const char *error; /* static text, or `error_text` */
  buffer error_text;
  buffer callback_error; /* of the first callback that has failed since the last poll */
  buffer console_output, console_prompt, completion, choices;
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

/* bind_state.run_callback. */
void host_run_callback(kiln_host *host, lua_CFunction function, void *argument);

/* If a callback was refused while no call was there to raise that, keeps it from a later call for the poll.
 */
void host_claim_refusal(kiln_host *host);

/* Takes a poll's status, and adds what has gone wrong with callbacks since the last poll. */
kiln_status host_report_callbacks(kiln_host *host, kiln_status status);

/* Takes back memory that the host has lent. */
void host_revoke(tensor_storage *storage);

/* These export a tensor, or fail. For a null one they return null. */
struct DLManagedTensor *host_export(kiln_host *host, const tensor *t);
struct DLManagedTensorVersioned *host_export_versioned(kiln_host *host, const tensor *t);

#endif
