/* kiln.core.library: shared libraries, their images and raw addresses, which are light userdata. */
#include <string.h>

#include "arch/trampoline.h"
#include "bind/call/stand_ins.h"
#include "bind/core/late_release.h"
#include "bind/core/scratch.h"
#include "object/debugger.h"
#include "object/image.h"
#include "os/library.h"
#include "os/profiler.h"

static int push_address(lua_State *L, void *address) {
  if (address) lua_pushlightuserdata(L, address);
  return address != NULL;
}

typedef struct library_handle {
  late_release late;
  void *handle;
} library_handle;

static void *check_library(lua_State *L) {
  return ((library_handle *)late_release_check(L, 1, "kiln.library"))->handle;
}

static void release_library(late_release *self) {
  library_close(((library_handle *)self)->handle);
  ((library_handle *)self)->handle = NULL;
}

/* library:symbol(name) -> an address in it or in a library that it needs */
static int lua_library_symbol(lua_State *L) {
  void *library = check_library(L);
  return library ? push_address(L, library_symbol(library, bind_check_text(L, 2))) : 0;
}

static int lua_library_base(lua_State *L) {
  return push_address(L, library_base(check_library(L)));
}

static void **push_library(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"symbol", lua_library_symbol}, {"base", lua_library_base}, {NULL, NULL}};
  library_handle *self = late_release_push(L, sizeof *self, "kiln.library", methods);
  self->late.release = release_library;
  return &self->handle;
}

/* open(path) -> library, which stays mapped for good: libraries such as OpenMP's leave threads running */
static int lua_library_open(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  void **library = push_library(L);
  error_info error;
  *library = library_open(path, &error);
  if (!*library) return bind_push_failure(L, error.message);
  library_keep(*library);
  if (bind_state_of(L)->captures_faults) stand_ins_catch_exit(*library);
  return 1;
}

/* keep_code(): whatever is still loaded when the state closes stays mapped */
static int lua_library_keep_code(lua_State *L) {
  bind_state_of(L)->keeps_code = true;
  return 0;
}

/* watchers() -> whether a debugger is attached, and whether the profiler started the process */
static int lua_library_watchers(lua_State *L) {
  lua_pushboolean(L, debugger_is_attached());
  lua_pushboolean(L, profiler_is_parent());
  return 2;
}

/* global(name) -> an address in the process's global scope */
static int lua_library_global(lua_State *L) {
  return push_address(L, library_symbol(NULL, bind_check_text(L, 1)));
}

static bool open_image(lua_State *L, object_image *image, error_info *error) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  return image_open(image, bytes, size, error);
}

static object_image check_image(lua_State *L) {
  object_image image;
  error_info error;
  if (!open_image(L, &image, &error)) bind_raise(L, "cannot read a compiled file: %s", error.message);
  return image;
}

/* load(image, resolve, lowest?, highest?, replaced?) -> a private copy of a shared library, and its extent.
 * resolve(name, is_from_library) may give an address for each symbol that is undefined, or is a key of
 * `replaced`; the dynamic linker finds the rest. Code that cannot be moved later is put between the two
 * addresses, which are integers. */
static int lua_library_load(lua_State *L) {
  object_image image;
  error_info error;
  if (!open_image(L, &image, &error)) return bind_push_failure(L, error.message);
  address_range range = {(uintptr_t)luaL_optinteger(L, 3, 0), (uintptr_t)luaL_optinteger(L, 4, 0)};
  lua_settop(L, 5);
  buffer *copy = bind_push_scratch(L);
  if (!buffer_append(copy, image.bytes, image.size)) bind_raise(L, "not enough memory");
  int top = lua_gettop(L);
  for (image_symbol symbol = {0}; image_next_symbol(&image, &symbol);) {
    lua_settop(L, top);
    if (symbol.is_defined && (!lua_istable(L, 5) || lua_getfield(L, 5, symbol.name) == LUA_TNIL)) continue;
    lua_pushvalue(L, 2);
    lua_pushstring(L, symbol.name);
    lua_pushboolean(L, symbol.is_from_library);
    lua_call(L, 2, 1);
    if (lua_islightuserdata(L, -1)) image_bind_symbol(&image, copy->data, &symbol, lua_touserdata(L, -1));
  }
  void **library = push_library(L);
  *library = image_load(copy->data, copy->size, range.highest ? &range : NULL, &error);
  if (!*library) return bind_push_failure(L, error.message);
  lua_pushinteger(L, (lua_Integer)image_extent(&image));
  return 2;
}

/* data(image, prefix) -> the initial bytes of each symbol whose name starts so, by name */
static int lua_library_data(lua_State *L) {
  object_image image = check_image(L);
  const char *prefix = bind_check_text(L, 2);
  lua_newtable(L);
  for (image_symbol symbol = {0}; image_next_symbol(&image, &symbol);) {
    size_t size;
    const char *bytes =
        strncmp(symbol.name, prefix, strlen(prefix)) ? NULL : image_symbol_bytes(&image, &symbol, &size);
    if (!bytes) continue;
    lua_pushlstring(L, bytes, size);
    lua_setfield(L, -2, symbol.name);
  }
  return 1;
}

static char *check_address(lua_State *L, int index) {
  luaL_checktype(L, index, LUA_TLIGHTUSERDATA);
  return lua_touserdata(L, index);
}

/* bytes(address, size) -> a string */
static int lua_library_bytes(lua_State *L) {
  lua_pushlstring(L, check_address(L, 1), (size_t)luaL_checkinteger(L, 2));
  return 1;
}

/* append_addresses(list, table, count): the entries of a C array of pointers */
static int lua_library_append_addresses(lua_State *L) {
  void *const *table = (void *const *)check_address(L, 2);
  lua_Integer count = luaL_checkinteger(L, 3), length = (lua_Integer)lua_rawlen(L, 1);
  for (lua_Integer i = 0; i < count; i++) {
    lua_pushlightuserdata(L, table[i]);
    lua_rawseti(L, 1, length + i + 1);
  }
  return 0;
}

/* distance(address, base) -> bytes */
static int lua_library_distance(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)((uintptr_t)check_address(L, 1) - (uintptr_t)check_address(L, 2)));
  return 1;
}

/* advance(address, bytes) -> an address */
static int lua_library_advance(lua_State *L) {
  lua_pushlightuserdata(L, check_address(L, 1) + luaL_checkinteger(L, 2));
  return 1;
}

typedef struct forwarder {
  late_release late;
  trampoline *entry;
} forwarder;

static void release_forwarder(late_release *self) {
  trampoline_free(((forwarder *)self)->entry, NULL);
  ((forwarder *)self)->entry = NULL;
}

/* forwarder:aim(address) -> its own address, a call of which now goes there */
static int forwarder_aim(lua_State *L) {
  trampoline *self = ((forwarder *)late_release_check(L, 1, "kiln.forwarder"))->entry;
  luaL_argcheck(L, self, 1, "it is closed");
  self->target = check_address(L, 2);
  return push_address(L, trampoline_code(self));
}

static int lua_library_forwarder(lua_State *L) {
  static const luaL_Reg methods[] = {{"aim", forwarder_aim}, {NULL, NULL}};
  forwarder *self = late_release_push(L, sizeof *self, "kiln.forwarder", methods);
  self->entry = trampoline_new(NULL);
  if (!self->entry) bind_raise(L, "not enough memory");
  self->late.release = release_forwarder;
  return 1;
}

int bind_open_library(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"open", lua_library_open},           {"global", lua_library_global},
      {"load", lua_library_load},           {"data", lua_library_data},
      {"bytes", lua_library_bytes},         {"append_addresses", lua_library_append_addresses},
      {"distance", lua_library_distance},   {"advance", lua_library_advance},
      {"forwarder", lua_library_forwarder}, {"keep_code", lua_library_keep_code},
      {"watchers", lua_library_watchers},   {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
