/* kiln.core.file: files, folders and locks. A function that can fail returns nil and the reason. */
#include <string.h>

#include "base/path.h"
#include "bind/core/embedded.h"
#include "bind/core/scratch.h"
#include "os/file.h"

/* read(path, limit?) -> bytes, from the disk */
static int lua_file_read(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  size_t limit = (size_t)luaL_optinteger(L, 2, LUA_MAXINTEGER);
  buffer *bytes = bind_push_scratch(L);
  error_info error;
  if (!file_read(path, limit, bytes, &error)) return bind_push_failure(L, error.message);
  lua_pushlstring(L, bytes->data, bytes->size);
  return 1;
}

/* read_virtual(path) -> the bytes of an embedded file or of one that the host's callback has, else nil */
static int lua_file_read_virtual(lua_State *L) {
  const char *path = bind_check_text(L, 1), *bytes = NULL;
  const kiln_options *options = &bind_state_of(L)->options;
  size_t size = 0;
  if (path_is_embedded(path)) {
    bytes = embedded_find(&embedded_files, path, &size);
  } else if (options->read) {
    bytes = options->read(options->user, path, &size);
  }
  if (!bytes) return 0;
  lua_pushlstring(L, bytes, size);
  return 1;
}

/* write(path, bytes, mode?): replaces the file whole */
static int lua_file_write(lua_State *L) {
  size_t size;
  const char *path = bind_check_text(L, 1), *bytes = luaL_checklstring(L, 2, &size);
  int mode = (int)luaL_optinteger(L, 3, 0666);
  file_writer writer;
  error_info error;
  bool ok = file_begin(&writer, path, mode, &error) && file_append(&writer, bytes, size, &error) &&
            file_commit(&writer, &error);
  file_abandon(&writer);
  return bind_push_outcome(L, ok, &error);
}

/* Text that changes whenever the file does. */
static void push_stamp(lua_State *L, const file_status *status) {
  lua_pushfstring(L, "%I %I %I", (lua_Integer)status->inode, (lua_Integer)status->size,
                  (lua_Integer)status->changed_ns);
}

/* stamp(path) -> that field of stat's alone, since a cached build checks hundreds of headers */
static int lua_file_stamp(lua_State *L) {
  file_status status;
  if (!file_stat(bind_check_text(L, 1), &status)) return 0;
  push_stamp(L, &status);
  return 1;
}

/* stat(path) -> a table with file_status's fields, or nil */
static int lua_file_stat(lua_State *L) {
  file_status status;
  if (!file_stat(bind_check_text(L, 1), &status)) return 0;
  lua_createtable(L, 0, 9);
  bind_set_boolean(L, "is_folder", status.is_folder);
  bind_set_boolean(L, "is_regular", status.is_regular);
  bind_set_boolean(L, "is_executable", status.is_executable);
  bind_set_boolean(L, "is_private", status.is_private);
  bind_set_integer(L, "size", status.size);
  bind_set_integer(L, "inode", status.inode);
  bind_set_integer(L, "modified_ns", status.modified_ns);
  bind_set_integer(L, "changed_ns", status.changed_ns);
  push_stamp(L, &status);
  lua_setfield(L, -2, "stamp");
  return 1;
}

/* list(folder) -> names, in no order */
static int lua_file_list(lua_State *L) {
  const char *folder = bind_check_text(L, 1);
  buffer *names = bind_push_scratch(L);
  error_info error;
  if (!file_list(folder, names, &error)) return bind_push_failure(L, error.message);
  lua_newtable(L);
  lua_Integer count = 0;
  for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1) {
    lua_pushstring(L, names->data + at);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

/* make_folder(path, mode?) */
static int lua_file_make_folder(lua_State *L) {
  error_info error;
  return bind_push_outcome(
      L, file_make_folder(bind_check_text(L, 1), (int)luaL_optinteger(L, 2, 0777), &error), &error);
}

/* make_private_folder(prefix) -> path */
static int lua_file_make_private_folder(lua_State *L) {
  char path[FILE_PATH_SIZE];
  error_info error;
  if (!file_make_private_folder(bind_check_text(L, 1), path, &error))
    return bind_push_failure(L, error.message);
  lua_pushstring(L, path);
  return 1;
}

static int lua_file_remove(lua_State *L) {
  error_info error;
  return bind_push_outcome(L, file_remove(bind_check_text(L, 1), &error), &error);
}

/* link(target, path) -> whether a symbolic link was made */
static int lua_file_link(lua_State *L) {
  lua_pushboolean(L, file_link(bind_check_text(L, 1), bind_check_text(L, 2)));
  return 1;
}

static int lua_file_touch(lua_State *L) {
  lua_pushboolean(L, file_touch(bind_check_text(L, 1)));
  return 1;
}

static int lua_file_real_path(lua_State *L) {
  char resolved[FILE_PATH_SIZE];
  lua_pushstring(L, file_real_path(bind_check_text(L, 1), resolved) ? resolved : NULL);
  return 1;
}

typedef struct held_lock {
  file_lock lock;
  char path[];
} held_lock;

static int lock_release(lua_State *L) {
  held_lock *self = luaL_checkudata(L, 1, "kiln.lock");
  file_unlock(&self->lock, self->path);
  return 0;
}

/* try_lock(path) -> a closable lock; false when another holds it; nil and the reason on failure */
static int lua_file_try_lock(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"release", lock_release}, {"__close", lock_release}, {"__gc", lock_release}, {NULL, NULL}};
  const char *path = bind_check_text(L, 1);
  size_t size = strlen(path) + 1;
  held_lock *self = bind_new_object(L, sizeof *self + size, 0, "kiln.lock", methods);
  memcpy(self->path, path, size);
  error_info error;
  file_lock_outcome outcome = file_try_lock(&self->lock, path, &error);
  if (outcome == FILE_LOCK_FAILED) return bind_push_failure(L, error.message);
  if (outcome == FILE_LOCK_BUSY) lua_pushboolean(L, false);
  return 1;
}

int bind_open_file(lua_State *L) {
  static const luaL_Reg functions[] = {{"read", lua_file_read},
                                       {"read_virtual", lua_file_read_virtual},
                                       {"write", lua_file_write},
                                       {"stat", lua_file_stat},
                                       {"stamp", lua_file_stamp},
                                       {"list", lua_file_list},
                                       {"make_folder", lua_file_make_folder},
                                       {"make_private_folder", lua_file_make_private_folder},
                                       {"remove", lua_file_remove},
                                       {"link", lua_file_link},
                                       {"touch", lua_file_touch},
                                       {"real_path", lua_file_real_path},
                                       {"try_lock", lua_file_try_lock},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
