/* The table in `m.kernel { ... }`. */
#ifndef KILN_BIND_KERNEL_CONFIG_H
#define KILN_BIND_KERNEL_CONFIG_H

#include "bind/state.h"

/* Reads the table at index 1 and pushes its stream, or nil. Raises in the kernel's name on anything but a
 * complete launch; the device's limits are checked later. */
void kernel_read_config(lua_State *L, const char *kernel, kiln_launch_config *config);

#endif
