/* Temporary memory for bindings, which a Lua error cannot leak. */
#ifndef KILN_BIND_CORE_SCRATCH_H
#define KILN_BIND_CORE_SCRATCH_H

#include "base/buffer.h"
#include "bind/core/state.h"

/* Pushes an empty buffer that is freed when the calling C function returns or raises. Leave it on the stack.
 */
buffer *bind_push_scratch(lua_State *L);

/* Pushes a null-ended vector of the strings in the sequence at `index` (none for nil). They stay the
 * sequence's own. */
char **bind_push_strings(lua_State *L, int index);

#endif
