/* The locks that glibc holds when one of its functions is left by a jump, and never returns. */
#ifndef KILN_OS_LIBC_LOCKS_H
#define KILN_OS_LIBC_LOCKS_H

/* Releases those that can be released: every stream's, and whatever the C library would undo if this thread
 * were cancelled. Call it before the jump, with an address in the frame that the jump leads to. */
void libc_locks_release(const void *frame);

/* Takes and releases the others: the allocator's, the time zone's, the environment's and the dynamic
 * linker's. It never returns if one of them has been left locked, and may crash if the heap is damaged. */
void libc_locks_probe(void);

#endif
