#include "os/thread.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

static bool start(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  bool started = pthread_create(thread, attributes, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return started;
}

uint64_t thread_identity(void) {
  static _Atomic uint64_t last;
  static _Thread_local uint64_t own;
  if (!own) own = ++last;
  return own;
}

bool thread_start(thread_handle *thread, void *(*run)(void *), void *argument) {
  return start(thread, NULL, run, argument);
}

void thread_join(thread_handle thread) {
  pthread_join(thread, NULL);
}

bool thread_call(void *(*run)(void *), void *argument, size_t stack_size, void **result) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size);
  bool started = start(&thread, &attributes, run, argument);
  pthread_attr_destroy(&attributes);
  return started && pthread_join(thread, result) == 0;
}

void thread_yield(void) {
  sched_yield();
}
