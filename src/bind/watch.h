/* `check = true`: each compiler is made to report every memory access, and one that strays just outside a
 * tensor argument fails the call. */
#ifndef KILN_BIND_WATCH_H
#define KILN_BIND_WATCH_H

#include "bind/marshal.h"

/* Pins the list of a call's tensor arguments, which start at stack index 1. */
const struct watch_list *watch_push(marshal *m, const ctype *function);

/* Pushes the addresses, by name, of what the instrumented code calls. */
void watch_push_symbols(lua_State *L);

#endif
