/* The thread on which NVRTC runs a second job beside the caller's. It lasts from one job to the next, since
 * NVRTC never frees what it allocates for each thread that it has run on. */
#ifndef KILN_CUDA_SIDE_THREAD_H
#define KILN_CUDA_SIDE_THREAD_H

#include "os/fork.h"
#include "os/thread.h"

/* Zero it before use, and keep it in place until it is closed. One thread at a time may use it. */
typedef struct side_thread {
  mutex lock;
  condition_variable changed;
  void (*run)(void *argument); /* null while there is nothing to do */
  void *argument;
  bool has_started, is_closed;
  thread_handle handle;
  fork_watcher watcher;
} side_thread;

/* Returns false, and runs nothing, if there can be no thread. Delay any fork until the wait is over. */
bool side_thread_begin(side_thread *side, void (*run)(void *argument), void *argument);
void side_thread_wait(side_thread *side);

/* Ends the thread for good. It is safe to repeat. */
void side_thread_close(side_thread *side);

#endif
