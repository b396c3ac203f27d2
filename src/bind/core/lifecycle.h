/* The making and the closing of a bind_state. */
#ifndef KILN_BIND_CORE_LIFECYCLE_H
#define KILN_BIND_CORE_LIFECYCLE_H

#include "bind/core/state.h"

/* Gives L, which has none, a state with default options. Hosts call bind_install instead. Raises when memory
 * runs out. */
bind_state *bind_new_state(lua_State *L);

/* Drops the host, its callbacks and its signal handlers. Never raises. */
void bind_forget_host(bind_state *state);

#endif
