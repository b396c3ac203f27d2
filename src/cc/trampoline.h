/* Fixed code addresses that jump wherever they are told to. They give imports and hosts a pointer that
 * follows tier switches, and give each callback an identity. x86-64 only. */
#ifndef KILN_CC_TRAMPOLINE_H
#define KILN_CC_TRAMPOLINE_H

#include <stdatomic.h>

typedef struct trampoline {
  _Atomic(void *) target;
  void *stub; /* where a callback's trampoline goes on to */
  _Atomic(void *) user;
  struct trampoline *next_free;
} trampoline;

/* Returns null when memory runs out. */
trampoline *trampoline_new(void *target);

/* Its memory is never unmapped: a late call goes to `expired` until the trampoline is reused, oldest first.
 */
void trampoline_free(trampoline *t, void *expired);

/* The address to call. */
void *trampoline_code(const trampoline *t);

/* Makes a call note the trampoline for trampoline_entered, then go on to `stub`. */
void trampoline_make_callback(trampoline *t, void *stub, void *user);

/* The callback trampoline that this thread came through last. */
trampoline *trampoline_entered(void);

#endif
