/* Runs the Lua function behind a callback, for the C that has called it. */
#ifndef KILN_BIND_CALL_CALLBACK_RUN_H
#define KILN_BIND_CALL_CALLBACK_RUN_H

#include "bind/call/marshal.h"

/* What the stubs call. The result goes in slots[-1], which starts as zero or, for a record, points at one. */
void callback_run(slot *slots);

#endif
