/* Lua values that C++ holds, through a std::shared_ptr, a std::function or a tensor. A loan is a userdata
 * that the registry keeps, with the value, until C++ has let go. */
#ifndef KILN_BIND_CXX_LOANS_H
#define KILN_BIND_CXX_LOANS_H

#include "bind/call/reference.h"
#include "bind/cxx/object.h"
#include "bind/cxx/wire.h"

/* Lends the value on top of the stack, which it pops. A pinned share stands in until C++ has taken its own.
 */
cxx_loan *loans_lend(marshal *m, void *address, object *lent);

/* A count of the tensor at `index`, which lasts until the call ends. */
kiln_reference *loans_lend_tensor(marshal *m, int index);

/* After a call: leaves to C++ alone whatever it was lent. */
void loans_end_shares(marshal *m);

/* Forgets the loans that C++ has ended. */
void loans_sweep(lua_State *L);

#endif
