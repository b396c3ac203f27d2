/* Callbacks that the host fires from its own loop. There is no call from Lua for one to fail, so its error is
 * logged at once, and kept for the next poll. */
#include <string.h>

#include "bind/call/callback.h"
#include "host/host.h"

static void keep(kiln_host *host, const char *message) {
  static const char heading[] = "a callback failed: ";
  buffer text = {0};
  bool is_whole =
      buffer_append(&text, heading, sizeof heading - 1) && buffer_append(&text, message, strlen(message) + 1);
  host_fail(host, is_whole ? text.data : "a callback failed, and there is not enough memory to say why");
  buffer_free(&text);
  if (!host->callback_error.size) buffer_append(&host->callback_error, host->error, strlen(host->error) + 1);
  const kiln_options *options = &host->state->options;
  if (options->log) options->log(options->user, host->error);
}

/* It counts as running under C, since the host may have reached it through a pointer to loaded code. */
void host_run_callback(kiln_host *host, lua_CFunction function, void *argument) {
  host->state->callbacks_running++;
  kiln_status status = host_run(host, NULL, function, argument, 0, 0);
  host->state->callbacks_running--;
  if (status != KILN_OK) keep(host, host->error);
}

void host_claim_refusal(kiln_host *host) {
  bind_state *state = host->state;
  if (state->callback_refused && !state->callbacks_running && !call_current() &&
      atomic_exchange(&state->callback_refused, false))
    keep(host, "it was refused, because it was called from a thread other than the host's");
}

kiln_status host_report_callbacks(kiln_host *host, kiln_status status) {
  if (!host || !host->state) return status;
  if (callback_take_missed_call())
    keep(host, "it was called after its life had ended; keep what kiln.callback returns");
  buffer *kept = &host->callback_error;
  if (!kept->size || status != KILN_OK) return status; /* a failed poll leaves it for the next */
  kept->size = 0;
  return host_fail(host, kept->data);
}
