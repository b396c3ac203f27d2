#include "bind/call/marshal.h"

static void add_path(luaL_Buffer *text, const marshal_step *step) {
  lua_State *L = text->L;
  if (!step) return;
  add_path(text, step->outer);
  luaL_addstring(text, step->outer ? ", " : ": ");
  if (step->argument)
    lua_pushfstring(L, step->name ? "argument %d '%s'" : "argument %d", step->argument, step->name);
  else if (step->name)
    lua_pushfstring(L, "field '%s'", step->name);
  else
    lua_pushfstring(L, "item %I", step->item);
  luaL_addvalue(text);
}

const char *marshal_push_place(marshal *m) {
  luaL_Buffer text;
  luaL_checkstack(m->L, 8, NULL);
  luaL_buffinit(m->L, &text);
  luaL_addstring(&text, m->function);
  add_path(&text, m->step);
  luaL_pushresult(&text);
  return lua_tostring(m->L, -1);
}

void marshal_fail(marshal *m, const ctype *type, const char *format, ...) {
  const char *place = marshal_push_place(m);
  va_list arguments;
  va_start(arguments, format);
  const char *problem = lua_pushvfstring(m->L, format, arguments);
  va_end(arguments);
  if (type) bind_raise(m->L, "%s (%s): %s", place, type->name, problem);
  bind_raise(m->L, "%s: %s", place, problem);
}

void marshal_make_pins(marshal *m) {
  if (!lua_isnil(m->L, m->pins)) return;
  lua_newtable(m->L);
  lua_replace(m->L, m->pins);
}

void marshal_pin(marshal *m) {
  marshal_make_pins(m);
  lua_rawseti(m->L, m->pins, (lua_Integer)lua_rawlen(m->L, m->pins) + 1);
}

static bool overlap(const cmember *a, const cmember *b) {
  size_t a_start = a->offset * 8 + (size_t)a->bit_offset, b_start = b->offset * 8 + (size_t)b->bit_offset;
  size_t a_bits = a->bit_size ? (size_t)a->bit_size : a->type->size * 8;
  size_t b_bits = b->bit_size ? (size_t)b->bit_size : b->type->size * 8;
  return a_start < b_start + b_bits && b_start < a_start + a_bits;
}

bool marshal_shares_bytes(const ctype *record, const cmember *member) {
  for (int i = 0; record->has_overlap && i < record->member_count; i++) {
    if (&record->members[i] != member && overlap(&record->members[i], member)) return true;
  }
  return false;
}

const cmember *marshal_find_rival(lua_State *L, int table, const ctype *record, const cmember *member) {
  for (int i = 0; record->has_overlap && i < record->member_count; i++) {
    const cmember *other = &record->members[i];
    if (other == member || !other->name || !overlap(other, member)) continue;
    lua_pushstring(L, other->name);
    bool is_named = lua_rawget(L, table) != LUA_TNIL, is_placed = lua_rawgeti(L, table, i + 1) != LUA_TNIL;
    lua_pop(L, 2);
    if (is_named || is_placed) return other;
  }
  return NULL;
}
