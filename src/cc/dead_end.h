/* Code that can stand for a function of any type: it reports the call and returns zero. x86-64 only. */
#ifndef KILN_CC_DEAD_END_H
#define KILN_CC_DEAD_END_H

#include <stdbool.h>
#include <stddef.h>

#include "cc/trampoline.h"

typedef struct dead_end {
  void (*report)(struct dead_end *self); /* runs on the caller's thread */
  size_t result_size;                    /* of a struct result; otherwise 0 */
  trampoline *entry;
} dead_end;

/* Sets `entry`. The dead end must stay in place until it is closed. Fails when memory runs out. */
bool dead_end_open(dead_end *self);
void dead_end_close(dead_end *self);

#endif
