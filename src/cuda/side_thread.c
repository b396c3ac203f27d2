#include "cuda/side_thread.h"

static void *serve(void *argument) {
  side_thread *side = argument;
  mutex_lock(&side->lock);
  while (!side->is_closed) {
    if (!side->run) {
      condition_wait(&side->changed, &side->lock);
      continue;
    }
    mutex_unlock(&side->lock);
    side->run(side->argument);
    mutex_lock(&side->lock);
    side->run = NULL;
    condition_wake_all(&side->changed);
  }
  mutex_unlock(&side->lock);
  return NULL;
}

/* NVRTC recurses as deep as the source nests, and on the main thread it lifts the limit on the stack. */
static void *serve_on_large_stack(void *side) {
  enum { STACK_BYTES = 256 << 20 };
  void *unused;
  return thread_call(serve, side, STACK_BYTES, &unused) ? NULL : serve(side);
}

static void forget_in_child(void *user) {
  side_thread *side = user;
  *side = (side_thread){.is_closed = side->is_closed, .watcher = side->watcher};
}

bool side_thread_begin(side_thread *side, void (*run)(void *argument), void *argument) {
  if (side->is_closed) return false;
  if (!side->has_started) {
    if (!thread_start(&side->handle, serve_on_large_stack, side)) return false;
    thread_move_away(side->handle);
    fork_watch(&side->watcher, forget_in_child, side);
    side->has_started = true;
  }
  mutex_lock(&side->lock);
  side->run = run, side->argument = argument;
  mutex_unlock(&side->lock);
  condition_wake_all(&side->changed);
  return true;
}

void side_thread_wait(side_thread *side) {
  mutex_lock(&side->lock);
  while (side->run) condition_wait(&side->changed, &side->lock);
  mutex_unlock(&side->lock);
}

void side_thread_close(side_thread *side) {
  mutex_lock(&side->lock);
  side->is_closed = true;
  mutex_unlock(&side->lock);
  condition_wake_all(&side->changed);
  if (side->has_started) thread_join(side->handle);
  side->has_started = false;
  fork_unwatch(&side->watcher);
}
