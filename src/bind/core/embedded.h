/* What the build embeds in the library; cmake/embed.lua writes the definitions. */
#ifndef KILN_BIND_CORE_EMBEDDED_H
#define KILN_BIND_CORE_EMBEDDED_H

#include "bind/core/lua_api.h"

typedef struct embedded_file {
  char name[56]; /* in place, so that a search touches no file's pages */
  const char *bytes;
  size_t size;
} embedded_file;

typedef struct embedded_table {
  size_t count;
  const embedded_file *files; /* sorted by name */
} embedded_table;

extern const embedded_table embedded_files;   /* headers and TinyCC's run-time files, under /<kiln>/ */
extern const embedded_table embedded_modules; /* the Lua layer, as bytecode */
extern const luaL_Reg embedded_openers[];     /* each bind_open_NAME, as kiln.core.NAME */
extern const char embedded_digest[];          /* changes with any embedded file or module */

/* Returns null when there is none. */
const embedded_file *embedded_find(const embedded_table *table, const char *name);

#endif
