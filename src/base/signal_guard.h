/* Shields the host's SIGINT and SIGTERM handling from a library that replaces it during a call. */
#ifndef KILN_BASE_SIGNAL_GUARD_H
#define KILN_BASE_SIGNAL_GUARD_H

#include <signal.h>

typedef struct signal_guard {
  sigset_t mask;
  struct sigaction interrupt, terminate;
} signal_guard;

/* Between the two, the calling thread holds both signals back; they reach the host's own handlers afterwards.
 * One thread at a time is inside, since a second would save the library's handlers as the host's. */
void signal_guard_begin(signal_guard *guard);
void signal_guard_end(const signal_guard *guard);

#endif
