/* The table in `m.kernel { ... }`. */
#ifndef KILN_BIND_CUDA_KERNEL_CONFIG_H
#define KILN_BIND_CUDA_KERNEL_CONFIG_H

#include "bind/core/state.h"
#include "bind/cuda/kernel_peek.h"
#include "cuda/launch.h"

enum { KEY_N, KEY_GRID, KEY_BLOCK, KEY_SHARED, KEY_STREAM, KEY_COOPERATIVE, KEY_CLUSTER, KEY_COUNT };

/* Lua keeps one copy of each short string, so a key is known by its address. */
typedef struct launch_keys {
  const void *addresses[KEY_COUNT];
} launch_keys;

/* The addresses are good for the life of the state. */
void kernel_find_keys(lua_State *L, launch_keys *keys);

/* A launch in two Lua integers, so that a closure can hold it with no other allocation. */
typedef struct packed_launch {
  uint64_t size; /* n, or the grid */
  uint64_t rest; /* the block, the shared memory, and which of the two `size` is */
} packed_launch;

enum { GRID_Y_SHIFT = 32, GRID_Z_SHIFT = 48, BLOCK_BITS = 12, SHARED_SHIFT = 3 * BLOCK_BITS, GRID_FLAG = 63 };
enum { MAX_BLOCK = (1 << BLOCK_BITS) - 1, MAX_SHARED = (1 << (GRID_FLAG - SHARED_SHIFT)) - 1 };

/* A grouping is packed in one more integer, which is 0 for an ordinary launch. */
enum { CLUSTER_BITS = 8, MAX_CLUSTER = (1 << CLUSTER_BITS) - 1, COOPERATIVE_FLAG = 3 * CLUSTER_BITS };

/* Reads the table at index 1, the only argument. If it names a stream or a grouping, the stream or nil is
 * pushed, then the packed grouping, and the result is true. Raises in the kernel's name on anything but a
 * complete launch; the device's limits are checked later. */
bool kernel_read_launch(lua_State *L, const char *kernel, const launch_keys *keys, packed_launch *launch);
cuda_grouping kernel_unpack_grouping(uint64_t packed);

static inline packed_launch kernel_pack_launch(uint64_t n, uint64_t grid, uint64_t block, uint64_t shared) {
  return (packed_launch){n | grid, block | shared << SHARED_SHIFT | (uint64_t)(grid != 0) << GRID_FLAG};
}

/* The short cut beside kernel_read_launch, for a table of positive integers. It declines anything else. */
static inline bool kernel_peek_launch(const peek_value *value, const launch_keys *keys,
                                      packed_launch *launch) {
  const peek_table *table = (const peek_table *)value->userdata;
  if (value->tag != PEEK_TABLE || table->array) return false;
  uint64_t n = 0, grid = 0, block = 0, shared = 0;
  const peek_node *end = table->nodes + ((size_t)1 << table->log_node_count);
  for (const peek_node *node = table->nodes; node < end; node++) {
    if (peek_node_is_empty(node)) continue;
    if (node->tag != PEEK_INTEGER || node->integer <= 0 || node->key_tag != PEEK_SHORT_STRING) return false;
    if (node->key == keys->addresses[KEY_N])
      n = (uint64_t)node->integer;
    else if (node->key == keys->addresses[KEY_GRID])
      grid = (uint64_t)node->integer;
    else if (node->key == keys->addresses[KEY_BLOCK])
      block = (uint64_t)node->integer;
    else if (node->key == keys->addresses[KEY_SHARED])
      shared = (uint64_t)node->integer;
    else
      return false;
  }
  *launch = kernel_pack_launch(n, grid, block, shared);
  return (n ? !grid : grid && block) && grid <= UINT32_MAX && block <= MAX_BLOCK && shared <= MAX_SHARED;
}

static inline kiln_launch_config kernel_unpack_launch(packed_launch launch) {
  uint64_t grid = launch.rest >> GRID_FLAG ? launch.size : 0, rest = launch.rest;
  return (kiln_launch_config){
      .n = grid ? 0 : (int64_t)launch.size,
      .grid = {(uint32_t)grid, (uint16_t)(grid >> GRID_Y_SHIFT), (uint16_t)(grid >> GRID_Z_SHIFT)},
      .block = {rest & MAX_BLOCK, rest >> BLOCK_BITS & MAX_BLOCK, rest >> 2 * BLOCK_BITS & MAX_BLOCK},
      .shared = rest >> SHARED_SHIFT & MAX_SHARED};
}

#endif
