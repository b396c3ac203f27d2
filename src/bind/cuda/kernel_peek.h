/* What a launch reads straight from Lua 5.4's memory, beyond bind/core/peek.h: a table's keys.
 * kernel_peek_works tests these layouts on the running Lua. */
#ifndef KILN_BIND_CUDA_KERNEL_PEEK_H
#define KILN_BIND_CUDA_KERNEL_PEEK_H

#include "bind/core/peek.h"

enum { PEEK_TABLE = 69, PEEK_TYPE_MASK = 15 };

typedef struct peek_node {
  lua_Integer integer;
  unsigned char tag, key_tag;
  const void *key;
} peek_node;

typedef struct peek_table {
  char header[11];
  unsigned char log_node_count;
  const void *array;
  const peek_node *nodes;
} peek_table;

static inline bool peek_node_is_empty(const peek_node *node) {
  return (node->tag & PEEK_TYPE_MASK) == LUA_TNIL;
}

/* Call it only where peek_works. */
bool kernel_peek_works(lua_State *L);

#endif
