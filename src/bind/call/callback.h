/* Lua functions as C function pointers: a trampoline gives each its identity, and a stub generated for the
 * function type turns the C arguments into slots. */
#ifndef KILN_BIND_CALL_CALLBACK_H
#define KILN_BIND_CALL_CALLBACK_H

#include "bind/call/marshal.h"

struct callback;

/* Pushes what keeps the callback alive, and returns its address. While a call is being prepared, the callback
 * ends with that call. */
void *callback_push(marshal *m, int index, const ctype *function);

/* Ends the callbacks made for a call; `first` is call->callbacks. */
void callback_expire(struct callback *first);

/* The error for a call to one that has ended. */
extern const char callback_expired_text[];

/* What the stubs call. The result goes in slots[-1], which starts as zero or, for a record, points at one. */
void callback_run(slot *slots);

#endif
