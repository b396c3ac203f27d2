/* What indexing a C value needs of kiln.core.metatype. */
#ifndef KILN_BIND_CALL_METATYPE_H
#define KILN_BIND_CALL_METATYPE_H

#include "bind/call/cvalue.h"

/* For __index and __newindex, whose arguments are on the stack. Each returns true if the value's metatype has
 * dealt with the key, and the first has then pushed the result. A field is never the metatype's. */
bool metatype_index(lua_State *L, const cvalue *value);
bool metatype_assign(lua_State *L, const cvalue *value);

#endif
