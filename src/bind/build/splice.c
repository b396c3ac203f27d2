/* kiln.core.splice: rewriting loaded code, for lua/kiln/c/join/. Addresses are integers here, since that
 * module computes with them. A function that can fail returns true, or nil and the reason. */
#include <string.h>

#include "arch/jumps.h"
#include "bind/core/state.h"
#include "object/splice.h"

static char *check_address(lua_State *L, int index) {
  return (char *)(uintptr_t)luaL_checkinteger(L, index);
}

static bool open_image(lua_State *L, elf_image *image, error_info *error) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  return image_open(image, bytes, size, error);
}

static int push_outcome(lua_State *L, bool ok, const error_info *error) {
  if (!ok) return bind_push_failure(L, error->message);
  lua_pushboolean(L, true);
  return 1;
}

/* rewrite(image, base, edits), where each edit is packed as "=I8I4I4": a splice_edit */
static int lua_splice_rewrite(lua_State *L) {
  elf_image image;
  error_info error;
  size_t size;
  const char *edits = luaL_checklstring(L, 3, &size);
  bool ok = open_image(L, &image, &error) &&
            splice_rewrite(&image, check_address(L, 2), edits, size / sizeof(splice_edit), &error);
  return push_outcome(L, ok, &error);
}

/* copy(image, base, room, room_size) */
static int lua_splice_copy(lua_State *L) {
  elf_image image;
  error_info error;
  size_t room_size = (size_t)luaL_checkinteger(L, 4);
  bool ok = open_image(L, &image, &error) &&
            splice_copy(&image, check_address(L, 2), check_address(L, 3), room_size, &error);
  return push_outcome(L, ok, &error);
}

/* redirect(function, target) */
static int lua_splice_redirect(lua_State *L) {
  jumps_redirect(check_address(L, 1), check_address(L, 2));
  return 0;
}

/* fill(address, size, bytes): writes the bytes, and zeros after them */
static int lua_splice_fill(lua_State *L) {
  size_t size = (size_t)luaL_checkinteger(L, 2), given;
  const char *bytes = luaL_checklstring(L, 3, &given);
  luaL_argcheck(L, given <= size, 3, "too long");
  memset((char *)memcpy(check_address(L, 1), bytes, given) + given, 0, size - given);
  return 0;
}

/* number(light userdata) -> an integer */
static int lua_splice_number(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)(uintptr_t)lua_touserdata(L, 1));
  return 1;
}

/* pointer(integer) -> a light userdata */
static int lua_splice_pointer(lua_State *L) {
  lua_pushlightuserdata(L, check_address(L, 1));
  return 1;
}

int bind_open_splice(lua_State *L) {
  static const luaL_Reg functions[] = {{"rewrite", lua_splice_rewrite},
                                       {"copy", lua_splice_copy},
                                       {"redirect", lua_splice_redirect},
                                       {"fill", lua_splice_fill},
                                       {"number", lua_splice_number},
                                       {"pointer", lua_splice_pointer},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
