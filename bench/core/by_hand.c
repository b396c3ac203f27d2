/* Bindings as a careful person writes them by hand, for Kiln's to be measured against. */
#include <limits.h>

#include <lauxlib.h>

typedef struct array {
  float *data;
  int count;
  float elements[4];
} array;

/* Behind a call, as a library's functions are. */
__attribute__((noinline)) static int add(int a, int b) {
  return a + b;
}

__attribute__((noinline)) static float firsts(const float *a, const float *b) {
  return a[0] + b[0];
}

static int add_plain(lua_State *L) {
  lua_pushinteger(L, add((int)luaL_checkinteger(L, 1), (int)luaL_checkinteger(L, 2)));
  return 1;
}

static int check_int(lua_State *L, int index) {
  int is_integer = 0;
  lua_Integer value = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
  luaL_argcheck(L, is_integer && value >= INT_MIN && value <= INT_MAX, index, "expected an int");
  return (int)value;
}

static int add_checked(lua_State *L) {
  if (lua_gettop(L) != 2) return luaL_error(L, "expected 2 arguments");
  lua_pushinteger(L, add(check_int(L, 1), check_int(L, 2)));
  return 1;
}

static int two_arrays(lua_State *L) {
  const array *a = luaL_checkudata(L, 1, "array"), *b = luaL_checkudata(L, 2, "array");
  lua_pushnumber(L, firsts(a->data, b->data));
  return 1;
}

static int new_array(lua_State *L) {
  array *made = lua_newuserdatauv(L, sizeof *made, 0);
  *made = (array){made->elements, 4, {1, 1, 1, 1}};
  luaL_newmetatable(L, "array");
  lua_setmetatable(L, -2);
  return 1;
}

int luaopen_by_hand(lua_State *L) {
  static const luaL_Reg functions[] = {{"add_plain", add_plain},
                                       {"add_checked", add_checked},
                                       {"two_arrays", two_arrays},
                                       {"new_array", new_array},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
