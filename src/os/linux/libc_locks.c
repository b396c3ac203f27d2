#include "os/libc_locks.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "os/thread.h"

/* glibc exports these for old programs, and no longer declares them. */
void cleanup_push(struct _pthread_cleanup_buffer *, void (*)(void *),
                  void *) __asm__("_pthread_cleanup_push");
void cleanup_pop(struct _pthread_cleanup_buffer *, int execute) __asm__("_pthread_cleanup_pop");
void streams_lock(void) __asm__("_IO_list_lock");
void streams_unlock(void) __asm__("_IO_list_unlock");
FILE *streams_first(void) __asm__("_IO_iter_begin");

/* What a FILE's `_lock` points to. */
typedef struct stream_lock {
  int word, count;
  pthread_t owner;
} stream_lock;

/* Functions such as printf and pthread_once keep their handlers on a list that runs through their frames. */
__attribute__((no_sanitize("address"))) static void run_cleanup_handlers(const void *frame) {
  struct _pthread_cleanup_buffer top;
  cleanup_push(&top, NULL, NULL); /* only to learn the head of the list */
  cleanup_pop(&top, 0);
  for (struct _pthread_cleanup_buffer *at = top.__prev; at && (const void *)at < frame; at = at->__prev)
    cleanup_pop(at, 1);
}

static void release_stream(FILE *stream) {
  const stream_lock *lock = stream->_lock;
  while (lock && __atomic_load_n(&lock->owner, __ATOMIC_RELAXED) == pthread_self()) funlockfile(stream);
}

void libc_locks_release(const void *frame) {
  run_cleanup_handlers(frame);
  /* These go first, since a thread in fflush(NULL) may hold the list while it waits for one of them. */
  release_stream(stdout);
  release_stream(stderr);
  streams_lock();
  for (FILE *stream = streams_first(); stream; stream = stream->_chain) release_stream(stream);
  streams_unlock();
}

static void *probe_dynamic_linker(void *address) {
  Dl_info found;
  dladdr(address, &found);
  return NULL;
}

void libc_locks_probe(void) {
  struct tm parts;
  thread_handle other; /* the dynamic linker lets the thread that holds its lock in again */
  mallinfo2();         /* it locks every arena, and walks their free lists */
  gmtime_r(&(time_t){0}, &parts);
  unsetenv("KILN_INTERNAL_ABSENT");
  if (thread_start(&other, probe_dynamic_linker, &parts)) thread_join(other);
}
