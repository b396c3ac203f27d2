/* What the files of the embedding API share. */
#ifndef KILN_HOST_HOST_H
#define KILN_HOST_HOST_H

#include "base/buffer.h"
#include "bind/core/state.h"

struct kiln_host {
  lua_State *L;      /* the main thread; null once it has been closed */
  bind_state *state; /* null until Kiln is installed */
  bool owns_state;
  const char *error; /* static text, or `error_text` */
  buffer error_text;
};

/* Records the failure, and returns KILN_ERROR. */
kiln_status host_fail(kiln_host *host, const char *message);

/* Runs `function` under protection on L, or on the main thread if that is null. Its arguments are `argument`
 * as a light userdata, then the value at `index` unless that is 0. It leaves `results` values, or none if it
 * fails. */
kiln_status host_run(kiln_host *host, lua_State *L, lua_CFunction function, void *argument, int index,
                     int results);

#endif
