/* How much of a `const char *` argument a callback is given. Parsers pass text that has no NUL, with its
 * length beside it; others pass a whole string, and then the length of something else. C's types do not tell
 * the two apart, so unless the parameter has a KILN_LEN, the parameters' names do. */
#ifndef KILN_BIND_CALL_CALLBACK_TEXT_H
#define KILN_BIND_CALL_CALLBACK_TEXT_H

#include "bind/call/marshal.h"

/* Pushes the argument at `position`, from 0, which is not null, as a string. */
void callback_push_text(marshal *m, const ctype *function, int position, const slot *slots);

#endif
