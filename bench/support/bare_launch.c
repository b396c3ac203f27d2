/* Launches straight through the driver at `path`: what Kiln's own launches are measured against. */
#include <dlfcn.h>

int launch(const char *path, int count) {
  void *driver = dlopen(path, RTLD_NOW), *context, *y = 0, *x = 0;
  int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
  int (*push)(void *) = dlsym(driver, "cuCtxPushCurrent_v2"),
                   (*pop)(void **) = dlsym(driver, "cuCtxPopCurrent_v2");
  int (*start)(void *, int, int, int, int, int, int, int, void *, void **, void **) =
      dlsym(driver, "cuLaunchKernel");
  float a = 2;
  int n = 1024, status = retain(&context, 0) | push(context);
  for (int i = 0; i < count; i++) status |= start(0, 4, 1, 1, 256, 1, 1, 0, 0, (void *[]){&y, &x, &a, &n}, 0);
  return status | pop(&context);
}
