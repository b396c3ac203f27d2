/* The command's last words after a crash that is no call's to catch: one on a thread that loaded code has
 * started, or in a constructor or an exit handler. Kiln's own handler passes those on to this one. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bind/call/runtime.h"
#include "cli/cli.h"

static struct sigaction before[NSIG];
static fault_guard **main_guard;

static void say(const char *text) {
  ssize_t ignored = write(STDERR_FILENO, text, strlen(text));
  (void)ignored;
}

/* On its return the instruction faults again, under the action that the process started with. */
static void handle(int number, siginfo_t *info, void *context) {
  (void)context;
  sigaction(number, &before[number], NULL);
  if (info->si_code <= 0) {
    raise(number);
    return;
  }
  const fault_guard *guard = *main_guard;
  if (guard && guard->flags.is_parents) return;
  bool is_in_call = guard && guard->flags.is_call;
  if (ftrylockfile(stdout) == 0) fflush(stdout);
  say("kiln: ");
  say(sigdescr_np(number));
  say(is_in_call ? " on another thread, during the call of " : " outside any call, such as in a constructor");
  if (is_in_call) say(runtime_call_name(guard));
  say("; the process cannot go on\n");
}

void crash_install(void) {
  static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  main_guard = &fault_current;
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
    sigaction(signals[i], &action, &before[signals[i]]);
}
