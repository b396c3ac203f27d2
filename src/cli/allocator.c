/* The command's Lua allocator. Small blocks, which are nearly all of them, come from free lists over one
 * reserved region, at a quarter of malloc's cost; the rest, and whatever the region cannot hold, are
 * malloc's. Lua gives each block's size back, so blocks need no header. Only the thread that runs the state
 * uses it. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "os/mapping.h"

/* A C value, which scripts make many of, counts as small. */
enum { STEP = 16, LARGEST = 320, GROWTH_BYTES = 32 << 10, REGION_BYTES = 64 << 20 };

typedef struct small_heap {
  char *region;
  size_t used, populated;
  void *free_lists[LARGEST / STEP + 1];
} small_heap;

static size_t class_of(size_t size) {
  return (size + STEP - 1) / STEP;
}

static void *take(small_heap *heap, size_t size) {
  if (size > LARGEST) return malloc(size);
  size_t size_class = class_of(size);
  void *block = heap->free_lists[size_class];
  if (block) {
    heap->free_lists[size_class] = *(void **)block;
    return block;
  }
  if (heap->used + size_class * STEP > REGION_BYTES) return malloc(size);
  if (heap->used + size_class * STEP > heap->populated) {
    mapping_populate(heap->region + heap->populated, GROWTH_BYTES);
    heap->populated += GROWTH_BYTES;
  }
  heap->used += size_class * STEP;
  return heap->region + heap->used - size_class * STEP;
}

static void *reallocate(void *user, void *block, size_t old_size, size_t size) {
  small_heap *heap = user;
  if (!block) return size ? take(heap, size) : NULL;
  if ((uintptr_t)block - (uintptr_t)heap->region >= REGION_BYTES)
    return size ? realloc(block, size) : (free(block), NULL);
  size_t size_class = class_of(old_size);
  if (class_of(size) == size_class) return block;
  void *moved = size ? take(heap, size) : NULL;
  if (size && !moved) return NULL;
  if (moved) memcpy(moved, block, size < old_size ? size : old_size);
  *(void **)block = heap->free_lists[size_class];
  heap->free_lists[size_class] = block;
  return moved;
}

/* A sanitizer must see every block to be of any use. */
void allocator_install(lua_State *L) {
#if defined(__SANITIZE_ADDRESS__)
  const bool is_wanted = false;
#else
  const bool is_wanted = true;
#endif
  static small_heap heap;
  heap.region = is_wanted ? mapping_allocate(REGION_BYTES) : NULL;
  if (heap.region) lua_setallocf(L, reallocate, &heap);
}
