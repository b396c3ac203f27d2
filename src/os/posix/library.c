#include "os/library.h"

#include <dlfcn.h>
#include <fenv.h>

void *library_open(const char *name, error_info *error) {
  fenv_t environment; /* a library linked with -ffast-math turns denormals off as it starts */
  fegetenv(&environment);
  void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  fesetenv(&environment);
  if (!library) error_set(error, "%s", dlerror());
  return library;
}

void *library_symbol(void *library, const char *name) {
  return dlsym(library ? library : RTLD_DEFAULT, name);
}

void *library_loaded_symbol(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
  void *symbol = handle ? dlsym(handle, name) : NULL;
  if (handle) dlclose(handle);
  return symbol;
}
