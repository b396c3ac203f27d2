/* Libraries opened from memory, through /proc, and what the dynamic linker knows of those that are loaded. */
#include "os/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

void *library_open_memory_file(const memory_file *file, error_info *error) {
  char path[256];
  spell_unique_path(path, sizeof path, file->descriptor);
  error_info reason;
  void *library = library_open(path, &reason);
  size_t length = strlen(path);
  if (!library)
    error_set(error, "%s", reason.message + (strncmp(reason.message, path, length) ? 0 : length + 2));
  return library;
}

void *library_open_bytes(const void *image, size_t size, error_info *error) {
  void *library = NULL;
  memory_file file = {0};
  if (memory_file_create(&file) && memory_file_write(&file, 0, image, size))
    library = library_open_memory_file(&file, error);
  else
    error_set_errno(error, "cannot hold a library in memory");
  memory_file_free(&file);
  return library;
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

typedef struct visitor {
  void (*visit)(const loaded_library *library, void *user);
  void *user;
} visitor;

static int visit_object(struct dl_phdr_info *object, size_t size, void *context) {
  const visitor *v = context;
  (void)size;
  bool is_private_copy = strncmp(object->dlpi_name, "/proc/", strlen("/proc/")) == 0;
  v->visit(&(loaded_library){object->dlpi_addr, is_private_copy, object->dlpi_phdr, object->dlpi_phnum},
           v->user);
  return 0;
}

void library_each(void (*visit)(const loaded_library *library, void *user), void *user) {
  dl_iterate_phdr(visit_object, &(visitor){visit, user});
}

void library_run_constructor(void *function) {
  static char *no_arguments[] = {NULL};
  ((void (*)(int count, char **arguments, char **environment))function)(0, no_arguments, environ);
}
