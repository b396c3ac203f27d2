#include "base/signal_guard.h"

#include <pthread.h>

/* Global because signal handlers are. */
static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

void signal_guard_begin(signal_guard *guard) {
  sigset_t held;
  sigemptyset(&held);
  sigaddset(&held, SIGINT);
  sigaddset(&held, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &held, &guard->mask);
  pthread_mutex_lock(&one_at_a_time);
  sigaction(SIGINT, NULL, &guard->interrupt);
  sigaction(SIGTERM, NULL, &guard->terminate);
}

void signal_guard_end(const signal_guard *guard) {
  sigaction(SIGINT, &guard->interrupt, NULL);
  sigaction(SIGTERM, &guard->terminate, NULL);
  pthread_mutex_unlock(&one_at_a_time);
  pthread_sigmask(SIG_SETMASK, &guard->mask, NULL);
}
