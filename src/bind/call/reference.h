/* Tensors between Lua and the counted references of kiln/reference.h. */
#ifndef KILN_BIND_CALL_REFERENCE_H
#define KILN_BIND_CALL_REFERENCE_H

#include <kiln/reference.h>

#include "bind/call/marshal.h"

/* A reference to the live tensor at `index`, which the caller must release. It raises for any other value.
 * While a call is being prepared (m->effects), it lists the tensor as one that the call may write to, like a
 * `const kiln_tensor *`, and notes its device. */
kiln_reference *reference_from_lua(marshal *m, int index);

/* The same for a call's own argument, with nothing to release: the tensor's storage has the count, and keeps
 * it for the next call. The callee must retain it before any Lua runs. Returns null where that cannot serve.
 */
kiln_reference *reference_lend(marshal *m, int index);

/* Pushes a reference's tensor, or raises; the caller keeps its count. One from reference_from_lua gives the
 * very same Lua value, and any view has the storage of the tensor that it came from. For a call's result,
 * pass the call's effects, so that a gradient that it loses is noted; else null. */
void reference_push(marshal *m, const kiln_reference *self, const struct effects *e);

/* Adds the functions of kiln/reference.h to the table on top of the stack. */
void reference_add_symbols(lua_State *L);

#endif
