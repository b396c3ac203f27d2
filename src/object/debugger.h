/* gdb's interface for code that is made at run time. The debugger finds it by the names of two local symbols,
 * so it clashes with no other compiler's in the process. */
#ifndef KILN_OBJECT_DEBUGGER_H
#define KILN_OBJECT_DEBUGGER_H

#include <stdbool.h>
#include <stddef.h>

/* Whether a debugger is listening. It makes no system call. */
bool debugger_is_attached(void);

/* Hands a copy of an ELF file of symbols to the debugger, and to any that attaches later. There is no way to
 * take it back, so the code must stay mapped. Returns false when memory runs out. */
bool debugger_add_symbols(const void *file, size_t size);

#endif
