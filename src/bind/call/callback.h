/* Lua functions as C function pointers: a trampoline gives each its identity, and a stub generated for the
 * function type turns the C arguments into slots. */
#ifndef KILN_BIND_CALL_CALLBACK_H
#define KILN_BIND_CALL_CALLBACK_H

#include "arch/trampoline.h"
#include "bind/call/frame.h"

typedef struct callback {
  trampoline *entry;
  bind_state *state;
  const ctype *type;
  uint64_t serial;       /* of the call that its kept results are for */
  struct callback *next; /* made for the same call */
} callback;

enum {
  CALLBACK_FUNCTION = 1,
  CALLBACK_TYPES,
  CALLBACK_RESULT_PINS,
  CALLBACK_USER_VALUES = CALLBACK_RESULT_PINS
};

/* Pushes what keeps the callback alive, and returns its address. While a call is being prepared, the callback
 * ends with that call. */
void *callback_push(marshal *m, int index, const ctype *function);

/* Ends the callbacks made for a call; `first` is call->callbacks. */
void callback_expire(callback *first);

/* Pushes the table that has each callback's userdata, weakly, by its address. */
void callback_push_living(lua_State *L);

/* Whether, since the last time, this thread has fired an ended callback with no call from Lua to fail. */
bool callback_take_missed_call(void);

/* Counts a callback that is not run because the call has failed. Too many of them abandon the call. */
void callback_skip(call *c);

#endif
