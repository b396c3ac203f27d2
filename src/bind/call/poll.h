/* How the command gets a word in during a long call on the first tier. A job that interrupts a call sets the
 * flag as it ends. The next function or parallel loop that starts then polls, which lets kiln.c.long_calls
 * take the result. Both are global because code may outlive its host. */
#ifndef KILN_BIND_CALL_POLL_H
#define KILN_BIND_CALL_POLL_H

#include <stdatomic.h>

extern atomic_bool call_poll_is_due;
void call_poll(void);

#endif
