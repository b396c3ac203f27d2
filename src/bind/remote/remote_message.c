/* kiln.core.remote_message: Lua values as the bytes of a message (docs/remote-protocol.md).
 *
 * Only plain data has a form of its own. A hook turns anything else into a name and plain data, and another
 * turns those back, so what a peer's bytes can make is decided by the reader's hook alone. */
#include <stdint.h>
#include <string.h>

#include "bind/core/state.h"

enum { HOOK = 1, MAX_DEPTH = 64, MAX_VALUES = 4096, MAX_BYTES = 1 << 30, SMALL_BYTES = 512 };

/* It starts on the C stack, and moves to a userdata at `slot` when it outgrows that. */
typedef struct writer {
  lua_State *L;
  char *bytes;
  size_t size, capacity;
  int slot;
} writer;

static void put(writer *out, const void *bytes, size_t size) {
  if (size > MAX_BYTES - out->size)
    bind_raise(out->L, "a message to or from a remote machine is limited to 1 GiB");
  if (size > out->capacity - out->size) {
    out->capacity = out->capacity * 2 + size;
    out->bytes = memcpy(lua_newuserdatauv(out->L, out->capacity, 0), out->bytes, out->size);
    lua_replace(out->L, out->slot);
  }
  memcpy(out->bytes + out->size, bytes, size);
  out->size += size;
}

static void put_tagged(writer *out, char tag, uint64_t number, int size) {
  char bytes[9] = {tag};
  for (int i = 0; i < size; i++) bytes[1 + i] = (char)(number >> 8 * i);
  put(out, bytes, 1 + (size_t)size);
}

static void put_value(writer *out, int index, int depth);

static void put_table(writer *out, int index, int depth) {
  lua_State *L = out->L;
  lua_Integer length = 0;
  put(out, "{", 1);
  for (; lua_rawgeti(L, index, length + 1) != LUA_TNIL; length++) {
    put_value(out, lua_gettop(L), depth + 1);
    lua_pop(L, 1);
  }
  put(out, ";", 1);
  for (; lua_next(L, index); lua_pop(L, 1)) { /* the nil that ended the items starts this walk */
    if (lua_isinteger(L, -2) && lua_tointeger(L, -2) >= 1 && lua_tointeger(L, -2) <= length) continue;
    put_value(out, lua_gettop(L) - 1, depth + 1);
    put_value(out, lua_gettop(L), depth + 1);
  }
  put(out, "}", 1);
}

/* The hook gives no name for a table that should go as plain data in spite of its metatable. */
static void put_special(writer *out, int index, int depth) {
  lua_State *L = out->L;
  lua_pushvalue(L, HOOK);
  lua_pushvalue(L, index);
  lua_call(L, 1, 2);
  if (lua_isnil(L, -2) && lua_istable(L, index)) {
    put_table(out, index, depth);
  } else {
    put(out, "x", 1);
    put_value(out, lua_gettop(L) - 1, depth + 1);
    put_value(out, lua_gettop(L), depth + 1);
  }
  lua_pop(L, 2);
}

static void put_number(writer *out, int index) {
  if (lua_isinteger(out->L, index)) {
    put_tagged(out, 'i', (uint64_t)lua_tointeger(out->L, index), 8);
    return;
  }
  uint64_t bits;
  memcpy(&bits, &(double){lua_tonumber(out->L, index)}, sizeof bits);
  put_tagged(out, 'd', bits, 8);
}

static void put_value(writer *out, int index, int depth) {
  lua_State *L = out->L;
  if (depth > MAX_DEPTH)
    bind_raise(L, "a table that contains itself, or is more than %d deep, cannot go between machines",
               MAX_DEPTH);
  luaL_checkstack(L, 6, NULL);
  int type = lua_type(L, index);
  if (type == LUA_TNIL) {
    put(out, "n", 1);
  } else if (type == LUA_TBOOLEAN) {
    put(out, lua_toboolean(L, index) ? "t" : "f", 1);
  } else if (type == LUA_TNUMBER) {
    put_number(out, index);
  } else if (type == LUA_TSTRING) {
    put_tagged(out, 's', lua_rawlen(L, index), 4);
    put(out, lua_tostring(L, index), lua_rawlen(L, index));
  } else if (type == LUA_TTABLE && !lua_getmetatable(L, index)) {
    put_table(out, index, depth);
  } else {
    if (type == LUA_TTABLE) lua_pop(L, 1);
    put_special(out, index, depth);
  }
}

/* encode(hook, ...) -> bytes. hook(value) returns a name and plain data. */
static int encode(lua_State *L) {
  char small[SMALL_BYTES];
  int last = lua_gettop(L);
  if (last > MAX_VALUES) bind_raise(L, "at most %d values can go between machines at once", MAX_VALUES - 1);
  lua_pushnil(L);
  writer out = {L, small, 0, sizeof small, last + 1};
  for (int index = HOOK + 1; index <= last; index++) put_value(&out, index, 0);
  lua_pushlstring(L, out.bytes, out.size);
  return 1;
}

typedef struct reader {
  lua_State *L;
  const unsigned char *next, *end;
} reader;

static _Noreturn void refuse(const reader *in, const char *problem) {
  bind_raise(in->L, "malformed message: %s", problem);
}

static const unsigned char *take(reader *in, size_t size) {
  if (size > (size_t)(in->end - in->next)) refuse(in, "it ends too soon");
  in->next += size;
  return in->next - size;
}

static uint64_t take_number(reader *in, int size) {
  const unsigned char *bytes = take(in, (size_t)size);
  uint64_t number = 0;
  while (size--) number = number << 8 | bytes[size];
  return number;
}

static bool take_if(reader *in, unsigned char tag) {
  bool is_there = in->next < in->end && *in->next == tag;
  in->next += is_there;
  return is_there;
}

static void push_value(reader *in, int depth);

static void push_table(reader *in, int depth) {
  lua_State *L = in->L;
  lua_newtable(L);
  for (lua_Integer position = 1; !take_if(in, ';'); position++) {
    push_value(in, depth + 1);
    lua_rawseti(L, -2, position);
  }
  while (!take_if(in, '}')) {
    push_value(in, depth + 1);
    if (lua_isnil(L, -1) || !lua_rawequal(L, -1, -1)) refuse(in, "a key is nil or NaN");
    push_value(in, depth + 1);
    lua_rawset(L, -3);
  }
}

static void push_value(reader *in, int depth) {
  lua_State *L = in->L;
  if (depth > MAX_DEPTH) refuse(in, "its tables are too deep");
  luaL_checkstack(L, 4, NULL);
  switch (*take(in, 1)) {
  case 'n': lua_pushnil(L); break;
  case 'f': lua_pushboolean(L, false); break;
  case 't': lua_pushboolean(L, true); break;
  case 'i': lua_pushinteger(L, (lua_Integer)take_number(in, 8)); break;
  case 'd': {
    double number;
    memcpy(&number, &(uint64_t){take_number(in, 8)}, sizeof number);
    lua_pushnumber(L, number);
    break;
  }
  case 's': {
    size_t size = take_number(in, 4);
    lua_pushlstring(L, (const char *)take(in, size), size);
    break;
  }
  case '{': push_table(in, depth); break;
  case 'x':
    lua_pushvalue(L, HOOK);
    push_value(in, depth + 1);
    push_value(in, depth + 1);
    lua_call(L, 2, 1);
    break;
  default: refuse(in, "a value has an unknown tag");
  }
}

/* decode(hook, bytes) -> the values. hook(name, data) returns one. */
static int decode(lua_State *L) {
  size_t size;
  const unsigned char *bytes = (const unsigned char *)luaL_checklstring(L, 2, &size);
  reader in = {L, bytes, bytes + size};
  int count = 0;
  for (; in.next < in.end; count++) {
    if (count == MAX_VALUES) refuse(&in, "it has too many values");
    push_value(&in, 0);
  }
  return count;
}

/* Of the two values on top of the stack, which it pops. */
static bool pop_equal(lua_State *L) {
  bool is_equal = bind_is_same_value(L, -1, -2);
  lua_pop(L, 2);
  return is_equal;
}

static bool has_contents(lua_State *L, int table, int contents, lua_Integer count) {
  for (lua_pushnil(L); lua_next(L, table); count--) {
    lua_pushvalue(L, -2);
    lua_rawget(L, contents);
    if (!pop_equal(L)) return false;
  }
  return count == 0;
}

/* may_differ(cells) -> false if nothing that has been sent needs sending again. The list has four places for
 * each: a table, its old contents, their count and its metatable; or a function, an upvalue's old value and
 * its index. */
static int may_differ(lua_State *L) {
  enum { CELLS = 1, HOLDER, BEFORE, NUMBER };
  luaL_checktype(L, CELLS, LUA_TTABLE);
  bool is_same = true;
  for (lua_Integer at = 1; is_same; at += 4) {
    lua_settop(L, CELLS);
    int type = lua_rawgeti(L, CELLS, at);
    if (type == LUA_TNIL) break;
    int before = lua_rawgeti(L, CELLS, at + 1);
    lua_rawgeti(L, CELLS, at + 2);
    lua_Integer number = lua_tointeger(L, NUMBER);
    lua_pop(L, 1);
    if (type == LUA_TTABLE) {
      lua_rawgeti(L, CELLS, at + 3);
      if (!lua_getmetatable(L, HOLDER)) lua_pushnil(L);
      is_same = pop_equal(L) && before == LUA_TTABLE && has_contents(L, HOLDER, BEFORE, number);
    } else {
      is_same = lua_getupvalue(L, HOLDER, (int)number) && pop_equal(L);
    }
  }
  lua_pushboolean(L, !is_same);
  return 1;
}

int bind_open_remote_message(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"encode", encode}, {"decode", decode}, {"may_differ", may_differ}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
