/* Stopping loaded code at a safe place: one of its own instructions, never one of the C library's.
 *
 * While an interrupt is armed, the pages of loaded code cannot be executed. Every thread that is in them, or
 * returns to them from a library, traps at once, and the fault handler unwinds it to its guard. */
#ifndef KILN_CC_INTERRUPT_H
#define KILN_CC_INTERRUPT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct interrupt_range interrupt_range;

/* Declares memory that holds a module's own code. Returns null when memory runs out. */
interrupt_range *interrupt_add_range(void *base, size_t size);

/* Call it before the code is unmapped. */
void interrupt_remove_range(interrupt_range *range);

/* Safe in a signal handler. A thread with no guard to unwind to disarms it again, so repeat the call until
 * the interrupt has taken effect. */
void interrupt_arm(void);

/* Whether a thread has been unwound since the last interrupt_end. */
bool interrupt_has_unwound(void);

/* Lets loaded code run again. */
void interrupt_end(void);

/* For the handler of a segmentation fault at `address`: deals with it and returns true if arming caused it.
 */
bool interrupt_claim(void *address, void *context);

#endif
