#include "bind/core/signs.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_NOTED = 1 << 22 };

static const char wide_type[] = "uint64_t";

static size_t count_kept(const sign_log *log) {
  size_t room = log->items.size / sizeof(int64_t);
  return log->count < room ? log->count : room;
}

void signs_add(signs *self, int64_t integer, bool is_unsigned) {
  sign_log *log = is_unsigned ? &self->of_unsigned : &self->of_signed;
  size_t room = log->items.size / sizeof integer, place = log->count++;
  log->is_sorted = false;
  if (place == room && room < MOST_NOTED && buffer_append(&log->items, &integer, sizeof integer)) return;
  if (room) ((int64_t *)(void *)log->items.data)[place % room] = integer;
}

static int compare(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static bool contains(sign_log *log, int64_t integer) {
  if (!count_kept(log)) return false;
  if (!log->is_sorted) qsort(log->items.data, count_kept(log), sizeof integer, compare);
  log->is_sorted = true;
  return bsearch(&integer, log->items.data, count_kept(log), sizeof integer, compare);
}

bool signs_is_unsigned(lua_State *L, signs *self, int64_t integer) {
  if (integer >= 0 || !self->of_unsigned.count) return false;
  bool is_unsigned = contains(&self->of_unsigned, integer), is_signed = contains(&self->of_signed, integer);
  if (is_unsigned != is_signed) return is_unsigned;
  if (!is_unsigned && count_kept(&self->of_unsigned) == self->of_unsigned.count) return false;
  bind_raise(L,
             "the result %I may be signed or a uint64_t, since C gave %s; return it in a tensor or a struct",
             (lua_Integer)integer, is_unsigned ? "both" : "too many of those to follow");
}

static int wide_text(lua_State *L) {
  char text[24];
  snprintf(text, sizeof text, "%llu", (unsigned long long)*(uint64_t *)luaL_checkudata(L, 1, wide_type));
  lua_pushstring(L, text);
  return 1;
}

void signs_push_wide(lua_State *L, uint64_t value) {
  static const luaL_Reg methods[] = {{"__tostring", wide_text}, {NULL, NULL}};
  *(uint64_t *)bind_new_object(L, sizeof value, 0, wide_type, methods) = value;
}

const uint64_t *signs_test_wide(lua_State *L, int index) {
  return luaL_testudata(L, index, wide_type);
}

/* note_unsigned(integer or nil) -> whether signs are noted, in which case a constant must be noted at each
 * read */
static int note_unsigned(lua_State *L) {
  const bind_state *state = bind_state_of(L);
  signs_note(state, lua_tointeger(L, 1), true);
  lua_pushboolean(L, state->signs != NULL);
  return 1;
}

int bind_open_signs(lua_State *L) {
  static const luaL_Reg functions[] = {{"note_unsigned", note_unsigned}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
