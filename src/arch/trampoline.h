/* Fixed code addresses that jump wherever they are told to. They give imports and hosts a pointer that
 * follows tier switches, and give each callback an identity. */
#ifndef KILN_ARCH_TRAMPOLINE_H
#define KILN_ARCH_TRAMPOLINE_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct trampoline {
  _Atomic(void *) target;
  void *stub; /* where a callback's trampoline goes on to */
  _Atomic(void *) user;
  struct trampoline_block *block;
} trampoline;

/* Both return null when memory runs out. The second is for one that is about to be freed again: those are
 * kept apart, so that they neither scatter the others over many pages nor hasten their retirement. */
trampoline *trampoline_new(void *target);
trampoline *trampoline_new_brief(void);

/* No address is ever given out twice, so a late call cannot reach other code. It goes to `expired` until at
 * least a thousand more have been freed, and from then on it may fault. */
void trampoline_free(trampoline *t, void *expired);

/* Whether a fault at this address was such a late call. */
bool trampoline_is_retired(const void *address);

/* The address to call. */
void *trampoline_code(const trampoline *t);

/* Makes a call note the trampoline for trampoline_entered, then go on to `stub`. */
void trampoline_make_callback(trampoline *t, void *stub, void *user);

/* The callback trampoline that this thread came through last. */
trampoline *trampoline_entered(void);

#endif
