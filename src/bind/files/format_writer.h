/* Writes strings and tensors to a file that takes the place of its path only when committed. */
#ifndef KILN_BIND_FILES_FORMAT_WRITER_H
#define KILN_BIND_FILES_FORMAT_WRITER_H

#include "bind/core/state.h"

/* writer(path) -> a writer. Raises if the file cannot be opened. */
int format_open_writer(lua_State *L);

#endif
