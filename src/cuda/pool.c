/* The caching allocator. Invariant: no stream can still be using a block that is handed out.
 *
 * While a device has one stream, that stream's order protects a released block, and it is reused at once.
 * With more, reuse.h says when. Releasing takes only a lock, so that any thread and any finalizer can do it.
 */
#include <stdio.h>
#include <stdlib.h>

#include "cuda/memory.h"
#include "cuda/reuse.h"
#include "os/lock.h"

/* Sizes round up to one of eight steps per doubling, which wastes at most an eighth. */
enum { SMALLEST_BLOCK = 512, STEP_BITS = 3, CLASS_COUNT = 64 << STEP_BITS, FIRST_BUCKETS = 64 };

typedef struct block {
  driver_address address;
  size_t bytes;
  cuda_time since;    /* when it was handed out */
  cuda_moment users;  /* while it is held */
  struct block *next; /* in its bucket while in use, else in one of the lists */
} block;

typedef struct cuda_pool {
  mutex lock;      /* guards this first group */
  block **buckets; /* the blocks in use, by address */
  size_t bucket_count, live_count, in_use, reserved;
  block *released;

  block *ready[CLASS_COUNT],
      *held[CLASS_COUNT]; /* by size; a stream may still be using those that are held */
} cuda_pool;

static int step_shift(size_t bytes) {
  return 63 - __builtin_clzll(bytes) - STEP_BITS;
}

static size_t round_size(size_t bytes) {
  if (bytes <= SMALLEST_BLOCK) return SMALLEST_BLOCK;
  size_t step = (size_t)1 << step_shift(bytes);
  return (bytes + step - 1) & ~(step - 1);
}

/* A size between two steps goes with the lower one. */
static size_t class_of(size_t bytes) {
  int shift = step_shift(bytes);
  return ((size_t)shift << STEP_BITS) + (bytes >> shift & ((1 << STEP_BITS) - 1));
}

static void push_block(block **list, block *b) {
  b->next = *list;
  *list = b;
}

static block *pop_block(block **list) {
  block *b = *list;
  if (b) *list = b->next;
  return b;
}

static block **bucket_of(cuda_pool *pool, driver_address address) {
  return &pool->buckets[(address * 0x9e3779b97f4a7c15ull >> 32) & (pool->bucket_count - 1)];
}

/* Without the memory to grow, chains only get longer. */
static void grow_buckets(cuda_pool *pool) {
  block **old = pool->buckets, **grown = calloc(pool->bucket_count * 2, sizeof *grown);
  if (!grown) return;
  size_t old_count = pool->bucket_count;
  pool->buckets = grown;
  pool->bucket_count *= 2;
  for (size_t i = 0; i < old_count; i++) {
    for (block *b; (b = pop_block(&old[i]));) push_block(bucket_of(pool, b->address), b);
  }
  free(old);
}

static cuda_pool *new_pool(void) {
  cuda_pool *pool = calloc(1, sizeof *pool);
  block **buckets = calloc(FIRST_BUCKETS, sizeof *buckets);
  if (!pool || !buckets) {
    free(pool);
    free(buckets);
    return NULL;
  }
  pool->buckets = buckets;
  pool->bucket_count = FIRST_BUCKETS;
  return pool;
}

static block *take_released(cuda_pool *pool) {
  mutex_lock(&pool->lock);
  block *blocks = pool->released;
  pool->released = NULL;
  mutex_unlock(&pool->lock);
  return blocks;
}

void cuda_pool_sort_released(cuda_device *device) {
  cuda_pool *pool = device->pool;
  if (!pool) return;
  block *blocks = take_released(pool);
  bool has_one_stream = !device->streams.next && !device->loans;
  for (block *b; (b = pop_block(&blocks));) {
    b->users = has_one_stream ? (cuda_moment){0} : cuda_reuse_find_users(device, b->address, &b->since);
    push_block(&(b->users.stream ? pool->held : pool->ready)[class_of(b->bytes)], b);
  }
}

/* A held block that no stream is using any more, or one that the current stream can borrow. */
static block *take_held(cuda_device *device, size_t bytes) {
  for (block **link = &device->pool->held[class_of(bytes)], *b; (b = *link); link = &b->next) {
    if (cuda_reuse_has_passed(device, b->users, b->since) ||
        cuda_reuse_lend(device, b->users, b->address, b->bytes))
      return pop_block(link);
  }
  return NULL;
}

static void free_block(const cuda_scope *scope, block *b) {
  cuda_pool *pool = scope->device->pool;
  (scope->driver->discard ? scope->driver->discard : scope->driver->cuMemFree_v2)(b->address);
  mutex_lock(&pool->lock);
  pool->reserved -= b->bytes;
  mutex_unlock(&pool->lock);
  free(b);
}

static driver_result free_cached(const cuda_scope *scope) {
  cuda_pool *pool = scope->device->pool;
  cuda_pool_sort_released(scope->device);
  driver_result result = scope->driver->cuCtxSynchronize();
  for (int i = 0; i < CLASS_COUNT; i++) {
    for (block *b; (b = pop_block(&pool->ready[i]));) free_block(scope, b);
    for (block *b; (b = pop_block(&pool->held[i]));) free_block(scope, b);
  }
  return result;
}

/* When memory is short, the block has only the `needed` bytes. */
static driver_result allocate_block(const cuda_scope *scope, size_t bytes, size_t needed, block **made) {
  cuda_pool *pool = scope->device->pool;
  block *b = calloc(1, sizeof *b);
  if (!b) return DRIVER_OUT_OF_MEMORY;
  driver_result result = scope->driver->cuMemAlloc_v2(&b->address, bytes);
  if (result == DRIVER_OUT_OF_MEMORY && (result = free_cached(scope)) == DRIVER_OK)
    result = scope->driver->cuMemAlloc_v2(&b->address, bytes);
  if (result == DRIVER_OUT_OF_MEMORY && needed > SMALLEST_BLOCK && needed < bytes) {
    bytes = needed;
    result = scope->driver->cuMemAlloc_v2(&b->address, bytes);
  }
  if (result != DRIVER_OK) {
    free(b);
    return result;
  }
  b->bytes = bytes;
  mutex_lock(&pool->lock);
  pool->reserved += bytes;
  mutex_unlock(&pool->lock);
  *made = b;
  return DRIVER_OK;
}

static block *find_block_slowly(cuda_device *device, size_t bytes, size_t needed, error_info *error) {
  cuda_scope scope;
  if (!cuda_enter(&scope, device, error)) return NULL;
  driver_result result = DRIVER_OK;
  block *b = NULL;
  if (device->runtime->caches_memory && device->pool->held[class_of(bytes)]) {
    result = cuda_reuse_poll(&scope);
    if (result == DRIVER_OK) b = take_held(device, bytes);
  }
  if (!b && result == DRIVER_OK) result = allocate_block(&scope, bytes, needed, &b);
  char what[64] = "";
  if (!b) snprintf(what, sizeof what, "cannot allocate %zu bytes on cuda:%d", needed, device->index);
  cuda_leave(&scope, result, what, error);
  return b;
}

void *cuda_pool_allocate(cuda_device *device, size_t bytes, error_info *error) {
  if (!device->pool) device->pool = new_pool();
  cuda_pool *pool = device->pool;
  if (!pool || bytes > SIZE_MAX / 4) {
    error_no_memory(error);
    return NULL;
  }
  block *b = NULL;
  size_t needed = bytes;
  if (device->runtime->caches_memory) {
    bytes = round_size(bytes);
    cuda_pool_sort_released(device);
    b = pop_block(&pool->ready[class_of(bytes)]);
    if (!b) b = take_held(device, bytes);
  }
  if (!b) b = find_block_slowly(device, bytes ? bytes : 1, needed, error);
  if (!b) return NULL;
  b->since = device->clock;
  mutex_lock(&pool->lock);
  if (++pool->live_count > pool->bucket_count) grow_buckets(pool);
  push_block(bucket_of(pool, b->address), b);
  pool->in_use += b->bytes;
  mutex_unlock(&pool->lock);
  cuda_retain(device->runtime);
  return (void *)b->address;
}

void cuda_pool_release(cuda_device *device, void *data) {
  cuda_pool *pool = device->pool;
  bool caches = device->runtime->caches_memory;
  if (!data) return;
  mutex_lock(&pool->lock);
  block **link = bucket_of(pool, (driver_address)data);
  while ((*link)->address != (driver_address)data) link = &(*link)->next;
  block *b = *link;
  *link = b->next;
  pool->live_count--;
  pool->in_use -= b->bytes;
  if (caches) push_block(&pool->released, b);
  mutex_unlock(&pool->lock);
  if (!caches) {
    cuda_scope scope;
    error_info ignored;
    /* cuMemFree need not wait. On the simulator a wait would hide the races that a GPU's cache leaves. */
    if (cuda_enter(&scope, device, &ignored) && !scope.driver->discard) scope.driver->cuCtxSynchronize();
    free_block(&scope, b);
    cuda_leave(&scope, DRIVER_OK, "", &ignored);
  }
  cuda_release(device->runtime);
}

bool cuda_pool_trim(cuda_device *device, error_info *error) {
  cuda_scope scope;
  if (!device->pool || !device->context) return true;
  bool entered = cuda_enter(&scope, device, error);
  driver_result result = free_cached(&scope); /* even with the context gone, for our own records */
  return entered && cuda_leave(&scope, result, "empty_cache", error);
}

void cuda_pool_usage(cuda_device *device, size_t *in_use, size_t *cached) {
  cuda_pool *pool = device->pool;
  *in_use = *cached = 0;
  if (!pool) return;
  mutex_lock(&pool->lock);
  *in_use = pool->in_use;
  *cached = pool->reserved - pool->in_use;
  mutex_unlock(&pool->lock);
}

void cuda_pool_free(cuda_device *device) {
  error_info ignored;
  if (!device->pool) return;
  cuda_pool_trim(device, &ignored);
  free(device->pool->buckets);
  free(device->pool);
  device->pool = NULL;
}
