/* Libraries opened from memory, through /proc, and what the dynamic linker knows of those that are loaded. */
#include "os/library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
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

static const struct link_map *map_of(void *library) {
  struct link_map *map = NULL;
  return library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map : NULL;
}

/* A debugger reads a library by its path, long after the load and even if it attaches later. So the path's
 * descriptor stays open, for as many libraries as leave the process most of its descriptors. */
enum { MOST_HELD = 128, SHARE_OF_LIMIT = 8, PATH_SIZE = 256 };

typedef struct held_file {
  _Atomic(void *) library;
  struct stat identity;
  int descriptor;
  atomic_bool is_taken;
} held_file;

static held_file held_files[MOST_HELD];

static held_file *hold(int descriptor) {
  long count = sysconf(_SC_OPEN_MAX) / SHARE_OF_LIMIT;
  for (held_file *held = held_files; held < held_files + MOST_HELD && count-- > 0; held++) {
    if (atomic_exchange(&held->is_taken, true)) continue;
    held->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (held->descriptor >= 0 && fstat(held->descriptor, &held->identity) == 0) return held;
    held->is_taken = false;
    break;
  }
  return NULL;
}

/* A host may have closed every descriptor, and used the number again. */
static void let_go(held_file *held) {
  struct stat now;
  bool is_open = fstat(held->descriptor, &now) == 0;
  if (is_open && now.st_ino == held->identity.st_ino && now.st_dev == held->identity.st_dev)
    close(held->descriptor);
  held->is_taken = false;
}

/* Makes a path lead nowhere. Its number may go to a pipe next, and a debugger would hang on reading that. */
static void spoil_path(char *path) {
  path[strlen(path) - 1] = '-';
}

void *library_open_memory_file(const memory_file *file, error_info *error) {
  char path[PATH_SIZE];
  held_file *held = hold(file->descriptor);
  spell_unique_path(path, sizeof path, held ? held->descriptor : file->descriptor);
  error_info reason;
  void *library = library_open(path, &reason);
  if (!library) {
    size_t length = strlen(path);
    error_set(error, "%s", reason.message + (strncmp(reason.message, path, length) ? 0 : length + 2));
    if (held) let_go(held);
  } else if (held) {
    held->library = library;
  } else {
    spoil_path(map_of(library)->l_name);
  }
  return library;
}

static int spoil_if_named(struct dl_phdr_info *object, size_t size, void *path) {
  (void)size;
  if (strcmp(object->dlpi_name, path) == 0) spoil_path((char *)object->dlpi_name);
  return 0;
}

static void close_held(void *library, held_file *held) {
  char path[PATH_SIZE];
  snprintf(path, sizeof path, "%s", map_of(library)->l_name);
  held->library = NULL;
  dlclose(library);
  dl_iterate_phdr(spoil_if_named, path); /* it may be one that is never unloaded */
  let_go(held);
}

void library_close(void *library) {
  if (!library) return;
  held_file *held = held_files, *end = held_files + MOST_HELD;
  while (held < end && held->library != library) held++;
  if (held < end)
    close_held(library, held);
  else
    dlclose(library);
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

void library_keep(void *library) {
  const struct link_map *map = map_of(library);
  void *again = map ? dlopen(map->l_name, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE) : NULL;
  if (again) dlclose(again);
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

bool library_own_holds(const void *address) {
  Dl_info own, found;
  return dladdr((void *)library_own_holds, &own) && dladdr(address, &found) &&
         found.dli_fbase == own.dli_fbase;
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
