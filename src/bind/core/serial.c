/* kiln.core.serial: plain Lua data as bytes, for cache entries, jobs and manifests.
 *
 * Tables are numbered in the order they are met and written one after another, so sharing and cycles survive
 * and depth costs no stack. A table is its key and value pairs, then TAG_END. A string or table met again is
 * written as its number. Integers and lengths are LEB128, floats 8 little-endian bytes. Equal data gives
 * equal bytes only when the keys are sorted. Exports hold these bytes, so the encoding can never change. */
#include <stdlib.h>
#include <string.h>

#include "bind/core/scratch.h"

enum { TAG_END, TAG_FALSE, TAG_TRUE, TAG_INTEGER, TAG_FLOAT, TAG_STRING, TAG_TABLE, TAG_AGAIN };
enum { SEEN = 2, QUEUE = 3 }; /* stack slots: the strings and tables so far, and the tables alone */

typedef struct serial_state {
  lua_State *L;
  lua_Integer seen, queued;
  buffer *output;
  const unsigned char *next, *end;
} serial_state;

static void put_bytes(serial_state *s, const void *bytes, size_t size) {
  if (!buffer_append(s->output, bytes, size)) bind_raise(s->L, "not enough memory");
}

static void put_tag(serial_state *s, unsigned char tag) {
  put_bytes(s, &tag, 1);
}

static void put_number(serial_state *s, unsigned char tag, uint64_t number) {
  unsigned char bytes[11] = {tag};
  size_t size = 1;
  for (; number >= 128; number >>= 7) bytes[size++] = (unsigned char)(number | 128);
  bytes[size++] = (unsigned char)number;
  put_bytes(s, bytes, size);
}

static void put_object(serial_state *s, int index) {
  lua_State *L = s->L;
  lua_pushvalue(L, index);
  if (lua_rawget(L, SEEN) != LUA_TNIL) {
    put_number(s, TAG_AGAIN, (uint64_t)lua_tointeger(L, -1));
    lua_pop(L, 1);
    return;
  }
  lua_copy(L, index, -1);
  lua_pushinteger(L, ++s->seen);
  lua_rawset(L, SEEN);
  if (lua_istable(L, index)) {
    put_tag(s, TAG_TABLE);
    lua_pushvalue(L, index);
    lua_rawseti(L, QUEUE, ++s->queued);
  } else {
    put_number(s, TAG_STRING, lua_rawlen(L, index));
    put_bytes(s, lua_tostring(L, index), lua_rawlen(L, index));
  }
}

static void put_value(serial_state *s, int index) {
  lua_State *L = s->L;
  int type = lua_type(L, index);
  if (type == LUA_TSTRING || type == LUA_TTABLE) {
    put_object(s, lua_absindex(L, index));
  } else if (type == LUA_TBOOLEAN) {
    put_tag(s, lua_toboolean(L, index) ? TAG_TRUE : TAG_FALSE);
  } else if (lua_isinteger(L, index)) {
    put_number(s, TAG_INTEGER, (uint64_t)lua_tointeger(L, index));
  } else if (type == LUA_TNUMBER) {
    double number = lua_tonumber(L, index);
    put_tag(s, TAG_FLOAT);
    put_bytes(s, &number, sizeof number);
  } else {
    bind_raise(L, "cannot store a %s", lua_typename(L, type));
  }
}

/* They start with room for a small request or manifest, since growing them is slow. */
static void push_ledgers(lua_State *L, bool is_decoding) {
  enum { OBJECTS = 128, TABLES = 32 };
  lua_settop(L, 1);
  lua_createtable(L, is_decoding ? OBJECTS : 0, is_decoding ? 0 : OBJECTS);
  lua_createtable(L, TABLES, 0);
}

typedef struct sorted_key {
  const char *text; /* null for an integer */
  size_t size;
  lua_Integer number;
} sorted_key;

/* Integers, then strings by their bytes. */
static int compare_keys(const void *left, const void *right) {
  const sorted_key *a = left, *b = right;
  if (!a->text != !b->text) return a->text ? 1 : -1;
  if (!a->text) return (a->number > b->number) - (a->number < b->number);
  int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
  return order ? order : (a->size > b->size) - (a->size < b->size);
}

/* These two write the pairs of the table on top of the stack. */
static void put_pairs(serial_state *s) {
  for (lua_pushnil(s->L); lua_next(s->L, -2); lua_pop(s->L, 1)) {
    put_value(s, -2);
    put_value(s, -1);
  }
}

static void put_sorted_pairs(serial_state *s, buffer *keys) {
  lua_State *L = s->L;
  keys->size = 0;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    sorted_key key = {.number = lua_tointeger(L, -2)};
    if (lua_type(L, -2) == LUA_TSTRING) key.text = lua_tolstring(L, -2, &key.size);
    if (!key.text && !lua_isinteger(L, -2)) bind_raise(L, "cannot store a %s as a key", luaL_typename(L, -2));
    if (!buffer_append(keys, &key, sizeof key)) bind_raise(L, "not enough memory");
  }
  size_t count = keys->size / sizeof(sorted_key);
  if (count) qsort(keys->data, count, sizeof(sorted_key), compare_keys);
  for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
    const sorted_key *key = (const sorted_key *)keys->data + i;
    if (key->text)
      lua_pushlstring(L, key->text, key->size);
    else
      lua_pushinteger(L, key->number);
    put_value(s, -1);
    lua_rawget(L, -2);
    put_value(s, -1);
  }
}

/* encode(value, is_sorted?) -> bytes */
static int serial_encode(lua_State *L) {
  bool is_sorted = lua_toboolean(L, 2);
  push_ledgers(L, false);
  serial_state s = {.L = L, .output = bind_push_scratch(L)};
  buffer *keys = is_sorted ? bind_push_scratch(L) : NULL;
  put_value(&s, 1);
  for (lua_Integer done = 0; done < s.queued; lua_pop(L, 1)) {
    lua_rawgeti(L, QUEUE, ++done);
    if (keys)
      put_sorted_pairs(&s, keys);
    else
      put_pairs(&s);
    put_tag(&s, TAG_END);
  }
  lua_pushlstring(L, s.output->data, s.output->size);
  return 1;
}

static const unsigned char *take_bytes(serial_state *s, uint64_t size) {
  if (size > (uint64_t)(s->end - s->next)) bind_raise(s->L, "stored data is cut short");
  s->next += size;
  return s->next - size;
}

static uint64_t take_number(serial_state *s) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    unsigned char byte = *take_bytes(s, 1);
    number |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return number;
  }
  bind_raise(s->L, "stored data is damaged");
}

static void remember(serial_state *s, int ledger, lua_Integer position) {
  lua_pushvalue(s->L, -1);
  lua_rawseti(s->L, ledger, position);
}

static void take_value(serial_state *s) {
  lua_State *L = s->L;
  unsigned char tag = *take_bytes(s, 1);
  if (tag == TAG_FALSE || tag == TAG_TRUE) {
    lua_pushboolean(L, tag == TAG_TRUE);
  } else if (tag == TAG_INTEGER) {
    lua_pushinteger(L, (lua_Integer)take_number(s));
  } else if (tag == TAG_FLOAT) {
    double number;
    memcpy(&number, take_bytes(s, sizeof number), sizeof number);
    lua_pushnumber(L, number);
  } else if (tag == TAG_STRING) {
    uint64_t size = take_number(s);
    lua_pushlstring(L, (const char *)take_bytes(s, size), size);
    remember(s, SEEN, ++s->seen);
  } else if (tag == TAG_TABLE) {
    lua_newtable(L);
    remember(s, SEEN, ++s->seen);
    remember(s, QUEUE, ++s->queued);
  } else if (tag != TAG_AGAIN || lua_rawgeti(L, SEEN, (lua_Integer)take_number(s)) == LUA_TNIL) {
    bind_raise(L, "stored data is damaged");
  }
}

/* decode(bytes) -> value; raises on anything that encode did not write */
static int serial_decode(lua_State *L) {
  size_t size;
  const unsigned char *bytes = (const unsigned char *)luaL_checklstring(L, 1, &size);
  push_ledgers(L, true);
  serial_state s = {.L = L, .next = bytes, .end = bytes + size};
  take_value(&s);
  for (lua_Integer done = 0; done < s.queued; lua_pop(L, 1)) {
    lua_rawgeti(L, QUEUE, ++done);
    while (*take_bytes(&s, 1) != TAG_END) {
      s.next--;
      take_value(&s);
      if (!lua_rawequal(L, -1, -1)) bind_raise(L, "stored data is damaged"); /* NaN is no key */
      take_value(&s);
      lua_rawset(L, -3);
    }
  }
  if (s.next != s.end) bind_raise(L, "stored data is damaged");
  return 1;
}

int bind_open_serial(lua_State *L) {
  static const luaL_Reg functions[] = {{"encode", serial_encode}, {"decode", serial_decode}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
