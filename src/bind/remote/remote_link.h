/* What the remote device needs from a link. */
#ifndef KILN_BIND_REMOTE_REMOTE_LINK_H
#define KILN_BIND_REMOTE_REMOTE_LINK_H

#include "bind/core/state.h"
#include "remote/ledger.h"

/* The ledger of the link at `index`. Raises for any other value, and for a link that has been finalized. */
ledger *bind_link_ledger(lua_State *L, int index);

#endif
