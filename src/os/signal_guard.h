/* Shields the host's SIGINT and SIGTERM handling from a library that replaces it during a call. */
#ifndef KILN_OS_SIGNAL_GUARD_H
#define KILN_OS_SIGNAL_GUARD_H

#include <signal.h>
#include <stdbool.h>

typedef struct signal_guard {
  sigset_t mask;
  bool restores;
  struct sigaction interrupt, terminate;
} signal_guard;

/* Points the library's own imports of signal and sigaction at versions that, inside a guard, leave the two
 * signals alone. Outside a guard they work as before. Returns whether the library had any to divert. */
bool signal_guard_divert(void *library);

/* Between the two, the calling thread holds both signals back, and other threads keep the host's handlers.
 * If the library was not `diverted`, the handlers can only be put back at the end. One thread at a time is
 * inside, since a second would then save the library's handlers as the host's. */
void signal_guard_begin(signal_guard *guard, bool diverted);
void signal_guard_end(const signal_guard *guard);

#endif
