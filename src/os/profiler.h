/* Tells the system's sampling profiler the names of code that is in no file. */
#ifndef KILN_OS_PROFILER_H
#define KILN_OS_PROFILER_H

#include <stddef.h>

#include "base/error.h"

/* Whether the profiler started this process, or one of its ancestors. */
bool profiler_is_parent(void);

/* Adds lines of "ADDRESS SIZE NAME", with numbers in hexadecimal, to a file that outlives the process. */
bool profiler_add_names(const char *lines, size_t size, error_info *error);

/* Makes those names count for code that was mapped from a memory file. Other threads may be running it. */
bool profiler_adopt_code(void *code, size_t size, error_info *error);

#endif
