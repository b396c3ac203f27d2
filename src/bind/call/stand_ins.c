#include "bind/call/stand_ins.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <threads.h>
#include <time.h>

#include "bind/call/runtime.h"
#include "object/imports.h"
#include "os/clock.h"

static const double GUARD_POLL_SECONDS = 50e-6;

/* Outside a call from Lua, and in a child that the call has forked, there is nowhere to return to. These then
 * do what the loaded code asked for. */

static _Noreturn void catch_abort(void) {
  if (fault_target()) runtime_abandon(call_current(), __builtin_return_address(0), "abort() was called");
  abort();
}

#define CATCH_ENDING(function)                                                                               \
  static _Noreturn void catch_##function(int status) {                                                       \
    if (fault_target())                                                                                      \
      runtime_abandon(call_current(), __builtin_return_address(0), #function "(%d) was called", status);     \
    function(status);                                                                                        \
  }
CATCH_ENDING(exit)
CATCH_ENDING(_Exit)
CATCH_ENDING(quick_exit)
CATCH_ENDING(thrd_exit)

/* A thread's function may be called from Lua too, and must not end the host's thread. */
static _Noreturn void catch_pthread_exit(void *result) {
  if (fault_target())
    runtime_abandon(call_current(), __builtin_return_address(0), "pthread_exit() was called");
  pthread_exit(result);
}

_Noreturn void libc_assert_fail(const char *, const char *, unsigned, const char *) __asm__("__assert_fail");

static _Noreturn void catch_assert(const char *expression, const char *file, unsigned line,
                                   const char *function) {
  if (fault_target())
    runtime_abandon(call_current(), NULL, "assertion '%s' failed at %s:%u", expression, file, line);
  libc_assert_fail(expression, file, line, function);
}

/* A call's guard lists the locks that the call holds. Otherwise one that it held at a fault would stop the
 * other ranges of its kiln_parallel_for, and the next call, for ever. */

static int note_lock(int result, void *lock, int (*unlock)(void *)) {
  fault_guard *guard = fault_current;
  if (result == 0 && guard && guard->flags.lock_count < FAULT_MAX_LOCKS)
    guard->locks[guard->flags.lock_count++] = (fault_lock){lock, unlock};
  return result;
}

static void forget_lock(const void *lock) {
  fault_guard *guard = fault_current;
  for (int i = guard ? guard->flags.lock_count - 1 : -1; i >= 0; i--) {
    if (guard->locks[i].lock != lock) continue;
    guard->locks[i] = guard->locks[--guard->flags.lock_count];
    return;
  }
}

#define NOTED_UNLOCK(function)                                                                               \
  static int noted_##function(void *lock) {                                                                  \
    forget_lock(lock);                                                                                       \
    return function(lock);                                                                                   \
  }
#define NOTED_LOCK(function, unlock)                                                                         \
  static int noted_##function(void *lock) {                                                                  \
    return note_lock(function(lock), lock, noted_##unlock);                                                  \
  }
NOTED_UNLOCK(pthread_mutex_unlock)
NOTED_LOCK(pthread_mutex_lock, pthread_mutex_unlock)
NOTED_LOCK(pthread_mutex_trylock, pthread_mutex_unlock)
NOTED_UNLOCK(pthread_rwlock_unlock)
NOTED_LOCK(pthread_rwlock_rdlock, pthread_rwlock_unlock)
NOTED_LOCK(pthread_rwlock_wrlock, pthread_rwlock_unlock)
NOTED_UNLOCK(pthread_spin_unlock)
NOTED_LOCK(pthread_spin_lock, pthread_spin_unlock)
NOTED_UNLOCK(mtx_unlock)
NOTED_LOCK(mtx_lock, mtx_unlock)

/* C++ holds a lock while it initialises a function's static variable. Its ABI fixes only the first byte. */
typedef struct static_guard {
  atomic_bool is_done, is_held;
} static_guard;

static int guard_abort(void *guard) {
  forget_lock(guard);
  ((static_guard *)guard)->is_held = false;
  return 0;
}

static void guard_release(static_guard *guard) {
  guard->is_done = true;
  guard_abort(guard);
}

static int guard_acquire(static_guard *guard) {
  while (atomic_exchange(&guard->is_held, true)) clock_sleep(GUARD_POLL_SECONDS);
  if (guard->is_done) return guard_abort(guard);
  note_lock(0, guard, guard_abort);
  return 1;
}

/* glibc writes these results under a lock that nothing else can release, so a bad pointer is met outside it.
 */

static struct tm *local_time(const time_t *time, struct tm *result) {
  struct tm parts;
  if (!localtime_r(time, &parts)) return NULL;
  *result = parts;
  return result;
}

static struct tm *universal_time(const time_t *time, struct tm *result) {
  struct tm parts;
  if (!gmtime_r(time, &parts)) return NULL;
  *result = parts;
  return result;
}

void stand_ins_add(lua_State *L, const bind_state *state) {
  /* The first three are not in libc.so, but are linked into each program, so TinyCC's code uses Kiln's. */
  static const runtime_symbol always[] = {{"atexit", (void *)atexit},
                                          {"at_quick_exit", (void *)at_quick_exit},
                                          {"pthread_atfork", (void *)pthread_atfork},
                                          {"pthread_mutex_lock", (void *)noted_pthread_mutex_lock},
                                          {"pthread_mutex_trylock", (void *)noted_pthread_mutex_trylock},
                                          {"pthread_mutex_unlock", (void *)noted_pthread_mutex_unlock},
                                          {"pthread_rwlock_rdlock", (void *)noted_pthread_rwlock_rdlock},
                                          {"pthread_rwlock_wrlock", (void *)noted_pthread_rwlock_wrlock},
                                          {"pthread_rwlock_unlock", (void *)noted_pthread_rwlock_unlock},
                                          {"pthread_spin_lock", (void *)noted_pthread_spin_lock},
                                          {"pthread_spin_unlock", (void *)noted_pthread_spin_unlock},
                                          {"mtx_lock", (void *)noted_mtx_lock},
                                          {"mtx_unlock", (void *)noted_mtx_unlock},
                                          {NULL, NULL}};
  static const runtime_symbol with_capture[] = {{"abort", (void *)catch_abort},
                                                {"exit", (void *)catch_exit},
                                                {"_Exit", (void *)catch__Exit},
                                                {"quick_exit", (void *)catch_quick_exit},
                                                {"thrd_exit", (void *)catch_thrd_exit},
                                                {"pthread_exit", (void *)catch_pthread_exit},
                                                {"__cxa_guard_acquire", (void *)guard_acquire},
                                                {"__cxa_guard_release", (void *)guard_release},
                                                {"__cxa_guard_abort", (void *)guard_abort},
                                                {"__assert_fail", (void *)catch_assert},
                                                {"localtime_r", (void *)local_time},
                                                {"gmtime_r", (void *)universal_time},
                                                {NULL, NULL}};
  runtime_add_symbols(L, always);
  if (state->options.capture_faults) runtime_add_symbols(L, with_capture);
}

void stand_ins_catch_exit(void *library) {
  imports_replace(library, "exit", (void *)catch_exit);
}
