#include "bind/cuda/kernel_peek.h"

enum { PROBE_INTEGER = -987654321 };

/* Follows a pointer only once the fields before it have behaved as expected. */
static bool table_matches(const peek_value *value, const void *key) {
  const peek_table *table = (const peek_table *)value->userdata;
  if (value->tag != PEEK_TABLE || table->log_node_count != 1 || table->array || !table->nodes) return false;
  bool is_second = peek_node_is_empty(&table->nodes[0]);
  const peek_node *node = &table->nodes[is_second];
  return peek_node_is_empty(&table->nodes[!is_second]) && node->tag == PEEK_INTEGER &&
         node->integer == PROBE_INTEGER && node->key_tag == PEEK_SHORT_STRING && node->key == key;
}

static int probe(lua_State *L) {
  int count;
  const peek_value *arguments = peek_arguments(L, &count);
  const peek_table *sequence = lua_topointer(L, 3);
  lua_pushboolean(L, table_matches(&arguments[0], lua_topointer(L, 2)) && sequence->array);
  return 1;
}

bool kernel_peek_works(lua_State *L) {
  lua_pushcfunction(L, probe);
  lua_createtable(L, 0, 2);
  lua_pushinteger(L, PROBE_INTEGER);
  lua_setfield(L, -2, "n");
  lua_pushliteral(L, "n");
  lua_createtable(L, 1, 0);
  lua_call(L, 3, 1);
  bool works = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return works;
}
