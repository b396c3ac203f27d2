/* The command's last words after a crash that is no call's to catch: one on a thread that loaded code has
 * started, or in a constructor or an exit handler. Kiln's own handler passes those on to this one. */
#include "bind/call/runtime.h"
#include "cli/cli.h"
#include "os/terminal.h"
#include "os/traps.h"

static fault_guard **main_guard;

static void announce(const char *description) {
  const fault_guard *guard = *main_guard;
  bool is_overwritten = guard && fault_is_overwritten(guard);
  if (guard && !is_overwritten && guard->flags.is_parents) return;
  terminal_try_flush();
  terminal_say("kiln: ");
  terminal_say(description);
  if (is_overwritten) {
    terminal_say(" after loaded code overwrote the stack, as a write past the end of a local array does");
  } else if (guard && guard->flags.is_call) {
    terminal_say(" on another thread, during the call of ");
    terminal_say(runtime_call_name(guard));
  } else {
    terminal_say(" outside any call, such as in a constructor");
  }
  terminal_say("; the process cannot go on\n");
}

void crash_install(void) {
  main_guard = &fault_current;
  traps_announce_fatal(announce);
}
