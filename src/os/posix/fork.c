#include "os/fork.h"

#include <pthread.h>
#include <stddef.h>

/* Global because a fork is. Those who delay a fork read-lock the gate, and the fork write-locks it. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static mutex watchers_lock;
static fork_watcher *watchers;
static _Thread_local int delays;

/* A thread that forks inside its own delay, as a library's constructor might, cannot wait for itself. */
static void before_fork(void) {
  if (!delays) pthread_rwlock_wrlock(&gate);
}

static void in_parent(void) {
  if (!delays) pthread_rwlock_unlock(&gate);
}

static void in_each_child(void) {
  gate = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
  if (delays) pthread_rwlock_rdlock(&gate);
  for (const fork_watcher *watcher = watchers; watcher; watcher = watcher->next)
    watcher->in_child(watcher->user);
}

static void register_handlers(void) {
  pthread_atfork(before_fork, in_parent, in_each_child);
}

void fork_delay(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_handlers);
  if (delays++ == 0) pthread_rwlock_rdlock(&gate);
}

void fork_allow(void) {
  if (--delays == 0) pthread_rwlock_unlock(&gate);
}

void fork_lock(mutex *lock) {
  fork_delay();
  mutex_lock(lock);
}

void fork_unlock(mutex *lock) {
  mutex_unlock(lock);
  fork_allow();
}

void fork_watch(fork_watcher *watcher, void (*in_child)(void *user), void *user) {
  fork_lock(&watchers_lock);
  if (!watcher->link) {
    *watcher = (fork_watcher){.next = watchers, .link = &watchers, .in_child = in_child, .user = user};
    if (watchers) watchers->link = &watcher->next;
    watchers = watcher;
  }
  fork_unlock(&watchers_lock);
}

void fork_unwatch(fork_watcher *watcher) {
  fork_lock(&watchers_lock);
  if (watcher->link) *watcher->link = watcher->next;
  if (watcher->next) watcher->next->link = watcher->link;
  *watcher = (fork_watcher){0};
  fork_unlock(&watchers_lock);
}
