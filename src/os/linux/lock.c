/* Locks over glibc's, whose initialisers for a mutex and a condition variable are all zeros. */
#include "os/lock.h"

#include <pthread.h>

_Static_assert(sizeof(mutex) >= sizeof(pthread_mutex_t), "a mutex fits");
_Static_assert(sizeof(condition_variable) >= sizeof(pthread_cond_t), "a condition variable fits");
_Static_assert(sizeof(shared_mutex) >= sizeof(pthread_rwlock_t), "a shared mutex fits");

void mutex_lock(mutex *lock) {
  pthread_mutex_lock((pthread_mutex_t *)lock);
}

bool mutex_try_lock(mutex *lock) {
  return pthread_mutex_trylock((pthread_mutex_t *)lock) == 0;
}

void mutex_unlock(mutex *lock) {
  pthread_mutex_unlock((pthread_mutex_t *)lock);
}

void condition_wait(condition_variable *condition, mutex *held) {
  pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)held);
}

void condition_wait_until(condition_variable *condition, mutex *held, int64_t deadline) {
  struct timespec until = {deadline / 1000000000, deadline % 1000000000};
  pthread_cond_clockwait((pthread_cond_t *)condition, (pthread_mutex_t *)held, CLOCK_MONOTONIC, &until);
}

void condition_wake_one(condition_variable *condition) {
  pthread_cond_signal((pthread_cond_t *)condition);
}

void condition_wake_all(condition_variable *condition) {
  pthread_cond_broadcast((pthread_cond_t *)condition);
}

void shared_mutex_prepare(shared_mutex *lock) {
  *(pthread_rwlock_t *)lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

void shared_mutex_read(shared_mutex *lock) {
  pthread_rwlock_rdlock((pthread_rwlock_t *)lock);
}

void shared_mutex_write(shared_mutex *lock) {
  pthread_rwlock_wrlock((pthread_rwlock_t *)lock);
}

bool shared_mutex_try_write(shared_mutex *lock) {
  return pthread_rwlock_trywrlock((pthread_rwlock_t *)lock) == 0;
}

void shared_mutex_unlock(shared_mutex *lock) {
  pthread_rwlock_unlock((pthread_rwlock_t *)lock);
}
