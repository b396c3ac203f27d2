/* Shields the host's handling of Ctrl-C and of requests to end from a library that replaces it during a call.
 */
#ifndef KILN_OS_SIGNAL_GUARD_H
#define KILN_OS_SIGNAL_GUARD_H

#include "os/library.h"

/* Functions to give the library in place of those that set handlers. Inside a guard they leave the two
 * signals alone, and outside one they work as usual. */
extern const named_address signal_guard_functions[];

/* Between the two, the calling thread holds both signals back, and other threads keep the host's handlers.
 * If the library's calls have not been `diverted` to the functions above, the handlers can only be put back
 * at the end. One thread at a time is inside, since a second would save the library's handlers as the host's.
 */
void signal_guard_begin(bool diverted);
void signal_guard_end(void);
/* Brings inside a thread from thread_start that calls the library only while a guard lasts. */
void signal_guard_join(void);

#endif
