/* What reference.c shares with reference_apply.c and reference_node.c. */
#ifndef KILN_BIND_CALL_REFERENCE_PARTS_H
#define KILN_BIND_CALL_REFERENCE_PARTS_H

#include "bind/tensor/object.h"
#include "tensor/reference.h"

/* A new reference to the tensor at `index`, or it raises. */
kiln_reference *reference_take(lua_State *L, bind_state *state, int index, const char *caller);

/* The same, but one that leads back to that very value, and knows whether it requires gradients. */
kiln_reference *reference_take_argument(lua_State *L, bind_state *state, int index, const char *caller);

/* Pushes the Lua value that the reference was made from, if that is still there. */
tensor *reference_push_origin(lua_State *L, const bind_state *state, const reference *self);

/* Pushes a new Lua value, outside any gradient graph. */
tensor *reference_push_view(lua_State *L, bind_state *state, const reference *self, const char *caller);

/* Runs function(job, the call's value at `index` if that is not 0), and leaves its results on the call's
 * stack. Unlike call_run_lua, an error does not fail the call, since C++ may catch it. */
bool reference_run_lua(const char *what, lua_CFunction function, void *job, int index, int results);

/* As that index, for a call that has a marshal: its type graph and its pins. */
enum { REFERENCE_TYPES_AND_PINS = -1 };

/* Tells the gradient graph, if it must know, that the running call uses a tensor which it was not given. */
bool reference_follow(const kiln_reference *public);

/* Turns a device_id of -1 into the current device's. */
kiln_device reference_device_with_number(lua_State *L, bind_state *state, kiln_device device);

#endif
