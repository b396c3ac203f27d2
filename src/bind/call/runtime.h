/* What loaded code calls back into: the functions of kiln/op.h, and the ways to end a call early. */
#ifndef KILN_BIND_CALL_RUNTIME_H
#define KILN_BIND_CALL_RUNTIME_H

#include "base/error.h"
#include "bind/call/frame.h"
#include "os/library.h"

/* Pushes their addresses by name. */
void runtime_push_symbols(lua_State *L);

/* Adds the symbols, up to one with no name, to the table on top of the stack. */
void runtime_add_symbols(lua_State *L, const named_address *symbols);

/* The name of the function whose call has this guard. */
const char *runtime_call_name(const fault_guard *guard);

/* A fault_reporter: names the call in its host's log. */
void runtime_report_end(const fault_guard *guard, const char *reason);

/* For loaded code on a thread of its own: fails the call from Lua that is running, or else the next. It also
 * logs the message, since the thread may end the process first. */
void runtime_fail_stray(bind_state *state, const char *message);

/* Abandons the running C code, from the call site `caller`, as a fault would. */
_Noreturn PRINTF_LIKE(3) void runtime_abandon(call *current, void *caller, const char *format, ...);

#endif
