/* Sets Kiln up in a host's Lua state. This is the one file above the folders of src/bind, so whatever a lower
 * folder needs from a higher one is passed in here. */
#ifndef KILN_BIND_INSTALL_H
#define KILN_BIND_INSTALL_H

#include "bind/core/state.h"

/* Sets Kiln up in L unless it already is, and returns its state. Null options mean the defaults. Raises when
 * memory runs out. */
bind_state *bind_install(lua_State *L, const kiln_options *options);

/* Replaces the options of an L that Kiln is installed in. */
void bind_configure(lua_State *L, const kiln_options *options);

#endif
