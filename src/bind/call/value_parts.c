#include "bind/call/value_parts.h"

#include "bind/call/cvalue.h"

enum { MAX_SLOTS = UINT16_MAX - 1 /* Lua's limit */, PASSES_BEFORE_KEEPING = 2 };

/* A part is far larger than most elements, so they are kept only for an array that a script keeps going over.
 */
static bool keeps_elements(cvalue *whole, uint16_t element) {
  part_cache *parts = &whole->parts;
  if (element < parts->last_element && parts->passes < PASSES_BEFORE_KEEPING) parts->passes++;
  if (element > parts->highest_element) parts->highest_element = element;
  parts->last_element = element;
  return parts->passes == PASSES_BEFORE_KEEPING || whole->count == 1;
}

void value_remember_part(lua_State *L, int whole, const cmember *field, lua_Integer element) {
  cvalue *value = lua_touserdata(L, whole);
  int fields = value->target->part_count;
  if (value->root->source || fields > MAX_SLOTS) return;
  if (!field && (element < 0 || element >= MAX_SLOTS - fields)) return;
  if (!field && !keeps_elements(value, (uint16_t)element)) return;
  if (field && !value->parts.was_asked) { /* many values are used once */
    value->parts.was_asked = true;
    return;
  }
  int slot = field ? field->part : fields + (int)element;
  if (slot >= value->parts.slots) {
    int slots = field ? fields : fields + value->parts.highest_element + 1;
    if (slots < 2 * value->parts.slots) slots = 2 * value->parts.slots;
    if (slots > MAX_SLOTS) slots = MAX_SLOTS;
    lua_newuserdatauv(L, 0, slots);
    lua_setiuservalue(L, whole, VALUE_PARTS);
    value->parts.slots = (uint16_t)slots;
  }
  lua_getiuservalue(L, whole, VALUE_PARTS);
  lua_pushvalue(L, -2);
  lua_setiuservalue(L, -2, slot + 1);
  lua_setiuservalue(L, -2, VALUE_MEMORY); /* by which value_forget_parts finds it */
}

void value_forget_parts(lua_State *L, int index) {
  cvalue *value = lua_touserdata(L, index);
  int top = lua_gettop(L);
  value->parts = (part_cache){0};
  lua_pushnil(L);
  lua_setiuservalue(L, index, VALUE_PARTS);
  bool is_remembered = !value->is_pointer && lua_getiuservalue(L, index, VALUE_MEMORY) == LUA_TUSERDATA;
  for (int slot = 1; is_remembered && lua_getiuservalue(L, -1, slot) != LUA_TNONE; slot++, lua_pop(L, 1)) {
    if (!lua_rawequal(L, -1, index)) continue;
    lua_pushnil(L);
    lua_setiuservalue(L, -3, slot);
  }
  lua_settop(L, top);
}
