#include "os/signal_guard.h"

#include <stddef.h>

#include "object/imports.h"
#include "os/fork.h"

/* Global because signal handlers are. */
static mutex one_at_a_time;
static _Thread_local bool is_guarding;

static bool is_guarded(int number) {
  return is_guarding && (number == SIGINT || number == SIGTERM);
}

static int guarded_sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
  return sigaction(number, is_guarded(number) ? NULL : action, previous);
}

static sighandler_t guarded_signal(int number, sighandler_t handler) {
  struct sigaction current;
  if (!is_guarded(number)) return signal(number, handler);
  return sigaction(number, NULL, &current) == 0 ? current.sa_handler : SIG_ERR;
}

bool signal_guard_divert(void *library) {
  imports_outcome first = imports_replace(library, "signal", (void *)guarded_signal);
  imports_outcome second = imports_replace(library, "sigaction", (void *)guarded_sigaction);
  if (first == IMPORTS_FAILED || second == IMPORTS_FAILED) return false;
  return first == IMPORTS_REPLACED || second == IMPORTS_REPLACED;
}

void signal_guard_begin(signal_guard *guard, bool diverted) {
  sigset_t held;
  sigemptyset(&held);
  sigaddset(&held, SIGINT);
  sigaddset(&held, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &held, &guard->mask);
  fork_lock(&one_at_a_time);
  is_guarding = true;
  guard->restores = !diverted; /* otherwise any change is the host's own, from another thread */
  sigaction(SIGINT, NULL, &guard->interrupt);
  sigaction(SIGTERM, NULL, &guard->terminate);
}

void signal_guard_end(const signal_guard *guard) {
  if (guard->restores) {
    sigaction(SIGINT, &guard->interrupt, NULL);
    sigaction(SIGTERM, &guard->terminate, NULL);
  }
  is_guarding = false;
  fork_unlock(&one_at_a_time);
  pthread_sigmask(SIG_SETMASK, &guard->mask, NULL);
}
