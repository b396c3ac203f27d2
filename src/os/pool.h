/* A persistent pool of threads that share out ranges. Threads start on first need. */
#ifndef KILN_OS_POOL_H
#define KILN_OS_POOL_H

#include <stdint.h>

typedef struct thread_pool thread_pool;
typedef void pool_body(int64_t begin, int64_t end, void *user);

/* `threads` counts the caller. Returns null when memory runs out. */
thread_pool *pool_new(int threads);
void pool_free(thread_pool *pool);

/* Calls body over ranges that cover 0 to n once, each at least `grain` long but for the last, and returns
 * when all are done. The caller works too. A call made while the pool is busy, as a nested one is, runs on
 * its own thread alone. */
void pool_run(thread_pool *pool, int64_t n, int64_t grain, pool_body *body, void *user);

#endif
