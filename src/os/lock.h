/* Locks between threads. A zeroed mutex or condition variable is ready for use, and none needs freeing. Their
 * contents are room for the system's own types. */
#ifndef KILN_OS_LOCK_H
#define KILN_OS_LOCK_H

#include <stdbool.h>
#include <stdint.h>

typedef struct mutex {
  void *room[6];
} mutex;

void mutex_lock(mutex *lock);
bool mutex_try_lock(mutex *lock);
void mutex_unlock(mutex *lock);

typedef struct condition_variable {
  void *room[6];
} condition_variable;

/* Both release `held` while they wait, and may return early. The deadline is a time of clock_nanoseconds. */
void condition_wait(condition_variable *condition, mutex *held);
void condition_wait_until(condition_variable *condition, mutex *held, int64_t deadline);
void condition_wake_one(condition_variable *condition);
void condition_wake_all(condition_variable *condition);

/* Held by any number of readers or by one writer. A waiting writer goes first. */
typedef struct shared_mutex {
  void *room[7];
} shared_mutex;

void shared_mutex_prepare(shared_mutex *lock);
void shared_mutex_read(shared_mutex *lock);
void shared_mutex_write(shared_mutex *lock);
bool shared_mutex_try_write(shared_mutex *lock);
void shared_mutex_unlock(shared_mutex *lock);

#endif
