#include "bind/cuda/kernel_config.h"

#include "bind/cuda/cuda.h"

static const char *const key_names[KEY_COUNT] = {"n",      "grid",        "block",  "shared",
                                                 "stream", "cooperative", "cluster"};

/* How a grid, a block or a cluster is packed. No device allows more than fits. */
typedef struct extents_form {
  const char *key;
  lua_Integer most[3];
  int shifts[3];
} extents_form;

static const extents_form grid_form = {
    "grid", {UINT32_MAX, UINT16_MAX, UINT16_MAX}, {0, GRID_Y_SHIFT, GRID_Z_SHIFT}};
static const extents_form block_form = {
    "block", {MAX_BLOCK, MAX_BLOCK, MAX_BLOCK}, {0, BLOCK_BITS, 2 * BLOCK_BITS}};
static const extents_form cluster_form = {
    "cluster", {MAX_CLUSTER, MAX_CLUSTER, MAX_CLUSTER}, {0, CLUSTER_BITS, 2 * CLUSTER_BITS}};

/* Pushes the sequence of key names that the registry keeps. */
static void push_key_names(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, key_names) != LUA_TNIL) return;
  lua_pop(L, 1);
  lua_createtable(L, KEY_COUNT, 0);
  for (int key = 0; key < KEY_COUNT; key++) {
    lua_pushstring(L, key_names[key]);
    lua_rawseti(L, -2, key + 1);
  }
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, key_names);
}

void kernel_find_keys(lua_State *L, launch_keys *keys) {
  push_key_names(L);
  for (int key = 0; key < KEY_COUNT; key++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, key + 1);
    keys->addresses[key] = lua_topointer(L, -1);
  }
  lua_pop(L, 1);
}

static _Noreturn void refuse_count(lua_State *L, const char *kernel, const char *key, lua_Integer least) {
  int is_integer = 0;
  bool is_number = lua_type(L, -1) == LUA_TNUMBER;
  bool is_large = is_number && lua_tointegerx(L, -1, &is_integer) >= least && is_integer;
  const char *got = is_number ? luaL_tolstring(L, -1, NULL) : luaL_typename(L, -1);
  if (is_large) bind_raise(L, "%s: '%s' has %s, more than any device allows", kernel, key, got);
  bind_raise(L, "%s: '%s' must be a whole number of at least %I, got %s", kernel, key, least, got);
}

/* The value is on top of the stack. */
static uint64_t read_count(lua_State *L, const char *kernel, const char *key, lua_Integer least,
                           lua_Integer most) {
  int is_integer = 0;
  lua_Integer value = lua_type(L, -1) == LUA_TNUMBER ? lua_tointegerx(L, -1, &is_integer) : 0;
  if (!is_integer || value < least || value > most) refuse_count(L, kernel, key, least);
  return (uint64_t)value;
}

/* 1 to 3, or "x" to "z", under the value on top of the stack; else -1. */
static int read_axis(lua_State *L) {
  if (lua_isinteger(L, -2)) {
    lua_Integer position = lua_tointeger(L, -2);
    return position >= 1 && position <= 3 ? (int)position - 1 : -1;
  }
  const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
  return name[0] >= 'x' && name[0] <= 'z' && !name[1] ? name[0] - 'x' : -1;
}

static uint64_t read_extent_table(lua_State *L, const char *kernel, const extents_form *form) {
  uint64_t extents[3] = {0};
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    int axis = read_axis(L);
    if (axis < 0 || extents[axis])
      bind_raise(L, "%s: '%s' must be a number or { x, y, z }", kernel, form->key);
    extents[axis] = read_count(L, kernel, form->key, 1, form->most[axis]);
  }
  bool lists_z = lua_rawgeti(L, -1, 3) != LUA_TNIL;
  lua_pop(L, 1);
  if (lists_z && !extents[1]) bind_raise(L, "%s: item 2 of '%s' is nil", kernel, form->key);
  if (!extents[0]) bind_raise(L, "%s: '%s' has no x extent", kernel, form->key);
  return extents[0] | extents[1] << form->shifts[1] | extents[2] << form->shifts[2];
}

static uint64_t read_extents(lua_State *L, const char *kernel, const extents_form *form) {
  if (lua_istable(L, -1)) return read_extent_table(L, kernel, form);
  return read_count(L, kernel, form->key, 1, form->most[0]);
}

static uint64_t read_cooperative(lua_State *L, const char *kernel) {
  if (!lua_isboolean(L, -1))
    bind_raise(L, "%s: 'cooperative' must be true or false, got %s", kernel, luaL_typename(L, -1));
  return (uint64_t)lua_toboolean(L, -1) << COOPERATIVE_FLAG;
}

cuda_grouping kernel_unpack_grouping(uint64_t packed) {
  cuda_grouping grouping = {.is_cooperative = packed >> COOPERATIVE_FLAG & 1};
  for (int axis = 0; axis < 3 && (packed & MAX_CLUSTER); axis++) {
    uint32_t extent = packed >> cluster_form.shifts[axis] & MAX_CLUSTER;
    grouping.cluster[axis] = extent ? extent : 1;
  }
  return grouping;
}

static _Noreturn void refuse_key(lua_State *L, const char *kernel) {
  int key = lua_gettop(L) - 1;
  if (lua_type(L, key) != LUA_TSTRING)
    bind_raise(L, "%s: a launch has named keys, as in %s { grid = 1, block = 32 }(...)", kernel, kernel);
  bind_push_field(L, "kiln.util.suggest", "hint");
  lua_pushvalue(L, key);
  push_key_names(L);
  lua_call(L, 2, 1);
  bind_raise(L, "%s: unknown launch key '%s'%s", kernel, lua_tostring(L, key), lua_tostring(L, -1));
}

bool kernel_read_launch(lua_State *L, const char *kernel, const launch_keys *keys, packed_launch *launch) {
  if (lua_gettop(L) != 1 || !lua_istable(L, 1))
    bind_raise(L, "%s is a kernel, so its launch comes first: %s { n = count }(arguments)", kernel, kernel);
  uint64_t n = 0, grid = 0, block = 0, shared = 0, grouping = 0;
  bool has_n = false, has_stream = false;
  for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
    const void *key = lua_topointer(L, -2);
    if (key == keys->addresses[KEY_N])
      n = read_count(L, kernel, "n", 0, LUA_MAXINTEGER), has_n = true;
    else if (key == keys->addresses[KEY_GRID])
      grid = read_extents(L, kernel, &grid_form);
    else if (key == keys->addresses[KEY_BLOCK])
      block = read_extents(L, kernel, &block_form);
    else if (key == keys->addresses[KEY_SHARED])
      shared = read_count(L, kernel, "shared", 0, MAX_SHARED);
    else if (key == keys->addresses[KEY_STREAM])
      has_stream = bind_stream_check(L, -1, kernel);
    else if (key == keys->addresses[KEY_COOPERATIVE])
      grouping |= read_cooperative(L, kernel);
    else if (key == keys->addresses[KEY_CLUSTER])
      grouping |= read_extents(L, kernel, &cluster_form);
    else
      refuse_key(L, kernel);
  }
  if (has_n && grid) bind_raise(L, "%s: give either 'n' or 'grid', not both", kernel);
  if (!has_n && !(grid && block)) bind_raise(L, "%s: a launch needs 'n', or both 'grid' and 'block'", kernel);
  *launch = kernel_pack_launch(n, grid, block, shared);
  if (!has_stream && !grouping) return false;
  lua_pushliteral(L, "stream");
  lua_rawget(L, 1);
  lua_pushinteger(L, (lua_Integer)grouping);
  return true;
}
