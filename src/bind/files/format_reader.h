/* Reads one span of a file at a time, front to back, straight into strings and tensors. No read leaves the
 * selected span. */
#ifndef KILN_BIND_FILES_FORMAT_READER_H
#define KILN_BIND_FILES_FORMAT_READER_H

#include "bind/core/state.h"

/* reader(path) -> a reader. Raises if the file cannot be opened. */
int format_open_reader(lua_State *L);

#endif
