/* Tells the simulator when a script uses a page-locked tensor, so that a race with a copy or a kernel in
 * flight is raised at the script's line. The simulator finds other uses by itself, but only at the next wait.
 */
#ifndef KILN_BIND_TENSOR_IN_FLIGHT_H
#define KILN_BIND_TENSOR_IN_FLIGHT_H

#include "base/host_access.h"
#include "bind/tensor/object.h"

/* Writes the file and line of the nearest Lua code that is not Kiln's own. Returns `place`, or null. */
enum { IN_FLIGHT_PLACE_SIZE = LUA_IDSIZE + 16 };
const char *in_flight_find_line(lua_State *L, char place[IN_FLIGHT_PLACE_SIZE]);

__attribute__((cold)) void in_flight_check_bytes(lua_State *L, const tensor *t, const void *data, size_t size,
                                                 int access, const char *caller);

/* These two take a live tensor and an access from base/host_access.h, and raise if there is a race. */
static inline void in_flight_check_element(lua_State *L, const tensor *t, const void *element, int access,
                                           const char *caller) {
  if (t->storage->check_host)
    in_flight_check_bytes(L, t, element, dtype_table[t->dtype].size, access, caller);
}

__attribute__((cold)) void in_flight_check_tensor(lua_State *L, const tensor *t, int access,
                                                  const char *caller);

static inline void in_flight_check(lua_State *L, const tensor *t, int access, const char *caller) {
  if (t && t->storage && t->storage->check_host) in_flight_check_tensor(L, t, access, caller);
}

#endif
