/* What the command gives its Lua half. Each function adds its part to kiln.repl.native, the table on top of
 * the stack; lua/kiln/repl/native.lua describes the result. */
#ifndef KILN_CLI_CLI_H
#define KILN_CLI_CLI_H

#include "bind/core/state.h"

void control_c_open(lua_State *L);
void editor_open(lua_State *L);
void child_open(lua_State *L);

/* Whether Ctrl-C has been pressed and has not yet taken effect. */
bool control_c_is_pending(void);

/* Gives Ctrl-C its usual meaning again, before the Lua state goes. */
void control_c_close(void);

/* Gives a state from luaL_newstate a quicker allocator. Call it once in the process. */
void allocator_install(lua_State *L);

/* Call it on the main thread, before faults are captured. */
void crash_install(void);

#endif
