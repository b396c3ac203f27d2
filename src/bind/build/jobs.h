/* Background jobs: Lua functions run on worker threads, each in a Lua state of its own. */
#ifndef KILN_BIND_BUILD_JOBS_H
#define KILN_BIND_BUILD_JOBS_H

#include "bind/core/state.h"

/* For the command. When the host closes or the process exits, unfinished jobs that are marked `lasting` go to
 * a detached copy of this program, with JOBS_VARIABLE naming the folder that holds them. */
#define JOBS_VARIABLE "KILN_INTERNAL_JOBS"
void jobs_outlive_process(lua_State *L);

#endif
