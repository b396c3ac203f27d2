/* What reference.c shares with reference_apply.c. */
#ifndef KILN_BIND_CALL_REFERENCE_PARTS_H
#define KILN_BIND_CALL_REFERENCE_PARTS_H

#include "bind/tensor/object.h"
#include "tensor/reference.h"

/* A new reference to the tensor at `index`, or it raises. */
kiln_reference *reference_take(lua_State *L, bind_state *state, int index, const char *caller);

/* Pushes a new Lua value, outside any gradient graph. */
tensor *reference_push_view(lua_State *L, bind_state *state, const reference *self, const char *caller);

/* Runs function(job, the call's value at `index` if that is not 0), and leaves its results on the call's
 * stack. Unlike call_run_lua, an error does not fail the call, since C++ may catch it. */
bool reference_run_lua(const char *what, lua_CFunction function, void *job, int index, int results);

/* Tells the gradient graph, if it must know, that the running call uses a tensor which it was not given. */
bool reference_follow(const kiln_reference *public);

/* Turns a device_id of -1 into the current device's. */
kiln_device reference_device_with_number(lua_State *L, bind_state *state, kiln_device device);

#endif
