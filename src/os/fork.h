/* Living through a fork by the host or by loaded code. The child has only the thread that forked, so whatever
 * the other threads held or were doing must be either finished before the fork or forgotten after it. */
#ifndef KILN_OS_FORK_H
#define KILN_OS_FORK_H

#include "os/lock.h"

/* A fork on another thread waits until the work between these two is over. They nest. Nothing between them
 * may call the host. */
void fork_delay(void);
void fork_allow(void);

/* For a mutex that the whole process shares: a child never finds it locked. */
void fork_lock(mutex *lock);
void fork_unlock(mutex *lock);

/* Zero it before use, and keep it in place while it watches. */
typedef struct fork_watcher {
  struct fork_watcher *next, **link;
  void (*in_child)(void *user);
  void *user;
} fork_watcher;

/* Has in_child(user) called in each child, before fork returns there. Both are safe to repeat. */
void fork_watch(fork_watcher *watcher, void (*in_child)(void *user), void *user);
void fork_unwatch(fork_watcher *watcher);

#endif
