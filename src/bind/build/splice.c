/* kiln.core.splice: rewriting loaded code, for lua/kiln/c/join/ and state/. Addresses are integers here,
 * since those compute with them. A function that can fail returns true, or nil and the reason. */
#include <string.h>

#include "arch/jumps.h"
#include "arch/operands.h"
#include "bind/core/late_release.h"
#include "object/splice.h"
#include "os/mapping.h"

static char *check_address(lua_State *L, int index) {
  return (char *)(uintptr_t)luaL_checkinteger(L, index);
}

static bool open_image(lua_State *L, object_image *image, error_info *error) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  return image_open(image, bytes, size, error);
}

/* rewrite(image, base, edits), where each edit is packed as "=I8I4I4": a splice_edit */
static int lua_splice_rewrite(lua_State *L) {
  object_image image;
  error_info error;
  size_t size;
  const char *edits = luaL_checklstring(L, 3, &size);
  bool ok = open_image(L, &image, &error) &&
            splice_rewrite(&image, check_address(L, 2), edits, size / sizeof(splice_edit), &error);
  return bind_push_outcome(L, ok, &error);
}

/* copy(image, base, room, room_size) */
static int lua_splice_copy(lua_State *L) {
  object_image image;
  error_info error;
  size_t room_size = (size_t)luaL_checkinteger(L, 4);
  bool ok = open_image(L, &image, &error) &&
            splice_copy(&image, check_address(L, 2), check_address(L, 3), room_size, &error);
  return bind_push_outcome(L, ok, &error);
}

/* redirect(function, target) */
static int lua_splice_redirect(lua_State *L) {
  jumps_redirect(check_address(L, 1), check_address(L, 2));
  return 0;
}

/* jump(distance) -> the bytes of a near jump, to a place so far from its start */
static int lua_splice_jump(lua_State *L) {
  _Alignas(JUMPS_ALIGNMENT) char code[JUMPS_NEAR_BYTES] = {0};
  jumps_redirect(code, (void *)((uintptr_t)code + (uintptr_t)luaL_checkinteger(L, 1)));
  lua_pushlstring(L, code, sizeof code);
  return 1;
}

/* far_jump(place, target) */
static int lua_splice_far_jump(lua_State *L) {
  jumps_write_far(check_address(L, 1), check_address(L, 2));
  return 0;
}

/* unlock(address, size): lets code there be both changed and run */
static int lua_splice_unlock(lua_State *L) {
  error_info error;
  bool ok = mapping_protect(check_address(L, 1), (size_t)luaL_checkinteger(L, 2), MAPPING_ANY) ||
            error_set_errno(&error, "cannot change the running code");
  return bind_push_outcome(L, ok, &error);
}

/* fill(address, size, bytes): writes the bytes, and zeros after them */
static int lua_splice_fill(lua_State *L) {
  size_t size = (size_t)luaL_checkinteger(L, 2), given;
  const char *bytes = luaL_checklstring(L, 3, &given);
  luaL_argcheck(L, given <= size, 3, "too long");
  memset((char *)memcpy(check_address(L, 1), bytes, given) + given, 0, size - given);
  return 0;
}

/* restore(door, bytes): puts back what an unlocked door once held */
static int lua_splice_restore(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  char *door = memcpy(check_address(L, 1), bytes, size);
  __builtin___clear_cache(door, door + size);
  return 0;
}

/* move(to, from, size) */
static int lua_splice_move(lua_State *L) {
  memmove(check_address(L, 1), check_address(L, 2), (size_t)luaL_checkinteger(L, 3));
  return 0;
}

/* shift(word, bytes, is_distance): makes a writable word lead so much further */
static int lua_splice_shift(lua_State *L) {
  char *word = check_address(L, 1);
  operand_form form = lua_toboolean(L, 3) ? OPERAND_DISTANCE : OPERAND_ADDRESS;
  operand_write(word, (uintptr_t)word, form, operand_read(word, form) + (uintptr_t)luaL_checkinteger(L, 2));
  return 0;
}

/* operand(bytes, place, form, address) -> the operand that those bytes start with, referring to the address
 */
static int lua_splice_operand(lua_State *L) {
  char bytes[OPERAND_BYTES] = {0};
  size_t size;
  const char *given = luaL_checklstring(L, 1, &size);
  memcpy(bytes, given, size < sizeof bytes ? size : sizeof bytes);
  size = operand_write(bytes, (uintptr_t)check_address(L, 2), (operand_form)luaL_checkinteger(L, 3),
                       (uintptr_t)check_address(L, 4));
  lua_pushlstring(L, bytes, size);
  return 1;
}

typedef struct room {
  late_release late;
  void *memory;
  size_t size;
} room;

static void release_room(late_release *self) {
  mapping_free(((room *)self)->memory, ((room *)self)->size);
}

/* reserve(size, lowest, highest) -> what keeps zeroed memory between those addresses, and its address */
static int lua_splice_reserve(lua_State *L) {
  static const luaL_Reg methods[] = {{NULL, NULL}};
  size_t size = (size_t)luaL_checkinteger(L, 1);
  uintptr_t lowest = (uintptr_t)check_address(L, 2), highest = (uintptr_t)check_address(L, 3);
  room *self = late_release_push(L, sizeof *self, "kiln.room", methods);
  self->late.release = release_room;
  self->size = size;
  self->memory = mapping_reserve_between(size, lowest, highest);
  if (!self->memory || !mapping_protect(self->memory, size, MAPPING_WRITE))
    return bind_push_failure(L, "there is no room near its variables; reload it with reset");
  lua_pushinteger(L, (lua_Integer)(uintptr_t)self->memory);
  return 2;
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
  static const luaL_Reg functions[] = {
      {"rewrite", lua_splice_rewrite},   {"copy", lua_splice_copy},       {"redirect", lua_splice_redirect},
      {"fill", lua_splice_fill},         {"restore", lua_splice_restore}, {"operand", lua_splice_operand},
      {"move", lua_splice_move},         {"shift", lua_splice_shift},     {"reserve", lua_splice_reserve},
      {"number", lua_splice_number},     {"pointer", lua_splice_pointer}, {"jump", lua_splice_jump},
      {"far_jump", lua_splice_far_jump}, {"unlock", lua_splice_unlock},   {NULL, NULL}};
  luaL_newlib(L, functions);
  bind_set_integer(L, "JUMP_BYTES", JUMPS_NEAR_BYTES);
  bind_set_integer(L, "JUMP_ALIGNMENT", JUMPS_ALIGNMENT);
  bind_set_integer(L, "OPERAND_BYTES", OPERAND_BYTES);
  bind_set_integer(L, "FAR_JUMP_BYTES", JUMPS_FAR_BYTES);
  return 1;
}
