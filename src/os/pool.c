/* A run is open to helpers only while ranges are left, so a helper that wakes late never delays the caller.
 * Helpers spin briefly before they sleep, because runs tend to come in bursts. */
#include "os/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "os/clock.h"
#include "os/fork.h"
#include "os/thread.h"

enum { RANGES_PER_THREAD = 8, SPIN_NANOSECONDS = 100000, RUN_OPEN = 1 << 30 };

struct thread_pool {
  int threads, started;
  thread_handle *helpers;
  fork_watcher watcher;
  mutex lock;
  condition_variable wake, done;
  atomic_bool busy, closing;
  atomic_uint runs;
  atomic_int inside; /* helpers working on the run, plus RUN_OPEN while more may join */

  pool_body *body;
  void *user;
  int64_t n, step, ranges;
  atomic_llong next_range;
};

static void take_ranges(thread_pool *pool) {
  for (int64_t range; (range = atomic_fetch_add(&pool->next_range, 1)) < pool->ranges;) {
    int64_t begin = range * pool->step;
    pool->body(begin, pool->n - begin > pool->step ? begin + pool->step : pool->n, pool->user);
  }
}

static void signal_all(thread_pool *pool, condition_variable *condition) {
  mutex_lock(&pool->lock);
  condition_wake_all(condition);
  mutex_unlock(&pool->lock);
}

static bool has_news(thread_pool *pool, unsigned seen) {
  return pool->runs != seen || pool->closing;
}

static bool is_drained(thread_pool *pool, unsigned unused) {
  (void)unused;
  return pool->inside == 0;
}

static void await(thread_pool *pool, condition_variable *condition, bool (*ready)(thread_pool *, unsigned),
                  unsigned argument) {
  for (int64_t start = clock_nanoseconds(); clock_nanoseconds() - start < SPIN_NANOSECONDS; thread_yield()) {
    if (ready(pool, argument)) return;
  }
  mutex_lock(&pool->lock);
  while (!ready(pool, argument)) condition_wait(condition, &pool->lock);
  mutex_unlock(&pool->lock);
}

static bool join_run(thread_pool *pool) {
  int inside = pool->inside;
  while (inside & RUN_OPEN) {
    if (atomic_compare_exchange_weak(&pool->inside, &inside, inside + 1)) return true;
  }
  return false;
}

static void *help(void *argument) {
  thread_pool *pool = argument;
  for (unsigned seen = 0;;) {
    await(pool, &pool->wake, has_news, seen);
    if (pool->closing) return NULL;
    seen = pool->runs;
    if (!join_run(pool)) continue;
    take_ranges(pool);
    if (atomic_fetch_sub(&pool->inside, 1) == 1) signal_all(pool, &pool->done);
  }
}

/* A forked child starts helpers of its own when it needs them. */
static void forget_helpers(void *user) {
  thread_pool *pool = user;
  pool->lock = (mutex){0};
  pool->wake = pool->done = (condition_variable){0};
  free(pool->helpers);
  pool->helpers = NULL;
  pool->started = 0;
  pool->inside &= RUN_OPEN;
}

thread_pool *pool_new(int threads) {
  thread_pool *pool = calloc(1, sizeof *pool);
  if (!pool) return NULL;
  pool->threads = threads;
  return pool;
}

void pool_free(thread_pool *pool) {
  if (!pool) return;
  fork_unwatch(&pool->watcher);
  pool->closing = true;
  signal_all(pool, &pool->wake);
  for (int i = 0; i < pool->started; i++) thread_join(pool->helpers[i]);
  free(pool->helpers);
  free(pool);
}

/* Having fewer helpers than asked for costs speed only. */
static void start_helpers(thread_pool *pool) {
  fork_watch(&pool->watcher, forget_helpers, pool);
  pool->helpers = calloc((size_t)pool->threads, sizeof *pool->helpers);
  while (pool->helpers && pool->started < pool->threads - 1 &&
         thread_start(&pool->helpers[pool->started], help, pool))
    thread_move_away(pool->helpers[pool->started++]);
}

void pool_run(thread_pool *pool, int64_t n, int64_t grain, pool_body *body, void *user) {
  if (n <= 0) return;
  if (grain < 1) grain = 1;
  if (n <= grain || pool->threads < 2 || atomic_exchange(&pool->busy, true)) {
    body(0, n, user);
    return;
  }
  if (!pool->helpers) start_helpers(pool);
  int64_t even_step = (n - 1) / ((int64_t)pool->threads * RANGES_PER_THREAD) + 1;
  pool->body = body;
  pool->user = user;
  pool->n = n;
  pool->step = even_step > grain ? even_step : grain;
  pool->ranges = (n - 1) / pool->step + 1;
  pool->next_range = 0;
  pool->inside = RUN_OPEN;
  pool->runs++;
  signal_all(pool, &pool->wake);
  take_ranges(pool);
  if (atomic_fetch_sub(&pool->inside, RUN_OPEN) != RUN_OPEN) await(pool, &pool->done, is_drained, 0);
  pool->busy = false;
}
