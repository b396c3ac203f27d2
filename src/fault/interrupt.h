/* Stopping loaded code at a safe place: one of its own instructions, never one of the C library's.
 *
 * While an interrupt is armed, the pages of loaded code cannot be executed. Every thread that is in them, or
 * returns to them from a library, traps at once, and the fault handler unwinds it to its guard. */
#ifndef KILN_FAULT_INTERRUPT_H
#define KILN_FAULT_INTERRUPT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct interrupt_range interrupt_range;

/* Declares memory that holds the own code of one of `owner`'s modules. Returns null when memory runs out. */
interrupt_range *interrupt_add_range(const void *owner, void *base, size_t size);

/* Call it before the code is unmapped. */
void interrupt_remove_range(interrupt_range *range);

bool interrupt_has_code_at(const void *address);

/* Stops the code of one owner, or with null that of all. Safe in a signal handler. A thread with no guard to
 * unwind to disarms it again, so repeat the call until the interrupt has taken effect. */
void interrupt_arm(const void *owner);

/* For a thread that waits on behalf of the code at `caller`: unwinds it if that code is being stopped. */
void interrupt_poll(const void *caller);

/* Whether a thread has been unwound since the last interrupt_end. */
bool interrupt_has_unwound(void);

/* Lets loaded code run again. */
void interrupt_end(void);

/* For the handler of a segmentation fault at `address`: deals with it and returns true if arming caused it.
 */
bool interrupt_claim(void *address, void *context);

#endif
