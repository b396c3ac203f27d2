/* What the build embeds in the library; cmake/embed.lua writes the definitions. */
#ifndef KILN_BIND_CORE_EMBEDDED_H
#define KILN_BIND_CORE_EMBEDDED_H

#include <stdint.h>

#include "bind/core/lua_api.h"

/* It holds no address, so that a process has nothing to relocate as it starts. */
typedef struct embedded_file {
  char name[56]; /* in place, so that a search touches no file's pages */
  uint32_t offset, size;
} embedded_file;

typedef struct embedded_table {
  size_t count;
  const embedded_file *files; /* sorted by name */
  const char *bytes;
} embedded_table;

extern const embedded_table embedded_files;   /* headers and TinyCC's run-time files, under /<kiln>/ */
extern const embedded_table embedded_modules; /* the Lua layer, as bytecode */
extern const luaL_Reg embedded_openers[];     /* each bind_open_NAME, as kiln.core.NAME */
extern const char embedded_digest[];          /* changes with any embedded file or module */

/* Returns the bytes, with a NUL after them; or null, and a size of 0, when there are none. */
const char *embedded_find(const embedded_table *table, const char *name, size_t *size);

#endif
