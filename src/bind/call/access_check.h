/* `check = true`: each compiler is made to report every memory access, and one that strays just outside a
 * tensor argument fails the call. */
#ifndef KILN_BIND_CALL_ACCESS_CHECK_H
#define KILN_BIND_CALL_ACCESS_CHECK_H

#include "bind/call/marshal.h"
#include "tensor/tensor.h"

typedef struct watch {
  const tensor *source;
  int argument; /* from 0 */
} watch;

/* A list of watches ends with a null source. This pins the one for a call's arguments, from stack index 1. */
const watch *watch_push(marshal *m, int count);

/* Pushes the addresses, by name, of what the instrumented code calls. */
void watch_push_symbols(lua_State *L);

#endif
