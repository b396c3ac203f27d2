/* kiln.core.timer: tells the evaluator whether a function launches kernels, without starting CUDA. */
#include "bind/cuda/cuda.h"

/* A launch points `last_kernel` at the kernel's own name, and forgetting that points it at a copy. */
static bool has_launched(const cuda_device *device) {
  return device->last_kernel && device->last_kernel != device->last_kernel_copy;
}

/* launched() -> the number of a device that has had a launch since the last call, if any */
static int timer_launched(lua_State *L) {
  cuda_runtime *runtime = device_find(bind_state_of(L), KILN_CUDA)->runtime;
  if (!runtime) return 0;
  int found = -1;
  for (int i = runtime->device_count - 1; i >= 0; i--) {
    if (has_launched(&runtime->devices[i])) found = i;
  }
  for (int i = 0; i < runtime->device_count; i++) {
    const cuda_device *device = &runtime->devices[i];
    if (has_launched(device)) cuda_forget_kernel(runtime, device->last_kernel);
  }
  if (found >= 0) lua_pushinteger(L, found);
  return found >= 0;
}

int bind_open_timer(lua_State *L) {
  static const luaL_Reg functions[] = {{"launched", timer_launched}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
