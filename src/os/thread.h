/* Threads of Kiln's own. */
#ifndef KILN_OS_THREAD_H
#define KILN_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* The thread blocks every signal but the faults that it causes itself, so the host's handlers never run
 * on it. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Runs a function on such a thread, with a stack of this size, and waits for its result. */
bool thread_call(void *(*run)(void *), void *argument, size_t stack_size, void **result);

/* Moves a thread that has just started off the caller's CPU, where the kernel often leaves it waiting for
 * several milliseconds beside an idle one. It may go anywhere afterwards. */
void thread_move_away(pthread_t thread);

/* Lets another thread run. Safe in a signal handler. */
void thread_yield(void);

#endif
