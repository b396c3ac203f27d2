/* The handles that the near side has finished with, until it tells the far side. A tensor's memory may be
 * released on any thread, and after its link has gone, so a ledger is counted and locked. */
#ifndef KILN_REMOTE_LEDGER_H
#define KILN_REMOTE_LEDGER_H

#include <stdint.h>

#include "base/buffer.h"

typedef struct ledger ledger;

/* It has one reference. Returns null when memory runs out. */
ledger *ledger_new(void);
ledger *ledger_retain(ledger *self);
void ledger_release(ledger *self);

void ledger_add(ledger *self, uint32_t handle);

/* Gives the caller the handles so far, each in four bytes with the lowest first. */
buffer ledger_take(ledger *self);

#endif
