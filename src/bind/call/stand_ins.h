/* Functions of the C library that loaded code gets from Kiln instead, so that a fault can be survived. */
#ifndef KILN_BIND_CALL_STAND_INS_H
#define KILN_BIND_CALL_STAND_INS_H

#include "bind/core/state.h"

/* Adds their addresses, by name, to the table on top of the stack. */
void stand_ins_add(lua_State *L, const bind_state *state);

/* Makes a shared library's exit() inside a call, as on libjpeg's error path, fail that call instead. */
void stand_ins_catch_exit(void *library);

#endif
