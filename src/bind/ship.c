/* kiln.core.ship: what opening an exported library needs from the process. Addresses are light userdata. */
#include "base/cpu_features.h"
#include "base/notes.h"
#include "bind/state.h"

/* features() -> whether each optional instruction set can be used, by name */
static int ship_features(lua_State *L) {
  lua_newtable(L);
  bool is_usable;
  const char *name;
  for (size_t i = 0; (name = cpu_feature(i, &is_usable)); i++) {
    lua_pushboolean(L, is_usable);
    lua_setfield(L, -2, name);
  }
  return 1;
}

/* linked() -> the descriptors of the exports that are linked into this process */
static int ship_linked(lua_State *L) {
  size_t capacity = notes_find("Kiln", NULL, 0);
  const void **found = lua_newuserdatauv(L, capacity * sizeof *found, 0);
  size_t count = notes_find("Kiln", found, capacity);
  lua_newtable(L);
  for (size_t i = 0; i < count && i < capacity; i++) {
    lua_pushlightuserdata(L, (void *)found[i]);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 1;
}

/* store(array, ...): fills a C array of pointers. Hosts on several threads may store the same ones at once.
 */
static int ship_store(lua_State *L) {
  luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
  _Atomic(void *) *array = lua_touserdata(L, 1);
  for (int i = 2; i <= lua_gettop(L); i++) atomic_store(&array[i - 2], lua_touserdata(L, i));
  return 0;
}

int bind_open_ship(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"features", ship_features}, {"linked", ship_linked}, {"store", ship_store}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
