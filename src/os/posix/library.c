#include "os/library.h"

#include <dlfcn.h>
#include <fenv.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *library_open(const char *name, error_info *error) {
  fenv_t environment; /* a library linked with -ffast-math turns denormals off as it starts */
  fegetenv(&environment);
  void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  fesetenv(&environment);
  if (!library) error_set(error, "%s", dlerror());
  return library;
}

/* dlopen hands back any open library of the same name, and descriptor numbers are reused. So each copy gets
 * a different spelling of its path, with a serial number written in "./" and "//". */
static void spell_unique_path(char *path, size_t size, int descriptor) {
  static atomic_ullong serial;
  char process[32] = "";
  if (readlink("/proc/self", process, sizeof process - 1) < 0) snprintf(process, sizeof process, "self");
  size_t length = (size_t)snprintf(path, size, "/proc/%s/fd/", process); /* by number, for debuggers */
  for (unsigned long long bits = ++serial; bits; bits >>= 1) {
    path[length++] = bits & 1 ? '.' : '/';
    path[length++] = '/';
  }
  snprintf(path + length, size - length, "%d", descriptor);
}

void *library_open_descriptor(int descriptor, error_info *error) {
  char path[256];
  spell_unique_path(path, sizeof path, descriptor);
  error_info reason;
  void *library = library_open(path, &reason);
  size_t length = strlen(path);
  if (!library)
    error_set(error, "%s", reason.message + (strncmp(reason.message, path, length) ? 0 : length + 2));
  return library;
}

void *library_open_bytes(const void *image, size_t size, error_info *error) {
  void *library = NULL;
  int descriptor = memfd_create("kiln", MFD_CLOEXEC);
  if (descriptor >= 0 && file_write_all(descriptor, image, size))
    library = library_open_descriptor(descriptor, error);
  else
    error_set_errno(error, "cannot hold a library in memory");
  if (descriptor >= 0) close(descriptor);
  return library;
}

void *library_symbol(void *library, const char *name) {
  return dlsym(library ? library : RTLD_DEFAULT, name);
}

void library_close(void *library) {
  if (library) dlclose(library);
}

void *library_loaded_symbol(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
  void *symbol = handle ? dlsym(handle, name) : NULL;
  library_close(handle);
  return symbol;
}

static const struct link_map *map_of(void *library) {
  struct link_map *map = NULL;
  return library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map : NULL;
}

void library_keep(void *library) {
  const struct link_map *map = map_of(library);
  if (map) library_close(dlopen(map->l_name, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE));
}

void *library_base(void *library) {
  const struct link_map *map = map_of(library);
  return map ? (void *)map->l_addr : NULL;
}

bool library_own_path(char path[FILE_PATH_SIZE]) {
  Dl_info found;
  struct link_map *map = NULL;
  if (!dladdr1((void *)library_own_path, &found, (void **)&map, RTLD_DL_LINKMAP)) return false;
  return file_real_path(*map->l_name ? map->l_name : "/proc/self/exe", path);
}
