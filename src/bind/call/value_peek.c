#include "bind/call/value_peek.h"

#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/call/marshal_peek.h"
#include "bind/call/value_access.h"
#include "bind/core/signs.h"
#include "fault/fault.h"

enum { SELF, KEY, NEW_VALUE };

/* What a key names. */
typedef struct place {
  const cvalue *value;
  const ctype *type;
  size_t offset, part;
  bool is_const;
} place;

/* Lua keeps one copy of each short string, and a field's name points into it. */
static ALWAYS_INLINE bool find_field(const ctype *record, const char *name, place *at) {
  if (record->kind != CTYPE_RECORD) return false;
  const cmember *field = record->members;
  for (int left = record->member_count; left; left--, field++) {
    if (field->name != name) continue;
    at->type = field->type;
    at->offset = field->offset;
    at->part = (size_t)field->part;
    at->is_const = field->is_const;
    return !field->bit_size;
  }
  return false;
}

static ALWAYS_INLINE bool find_place(const peek_value *values, int count, place *at) {
  if (count <= KEY) return false;
  const bind_state *state = (const bind_state *)peek_upvalues(values)[0].userdata;
  const cvalue *value = value_peek_as(state->quick_value_metatable, &values[SELF]);
  if (!value || !value->target || !value->count || value->root->is_closed) return false;
  at->value = value;
  if (values[KEY].tag == PEEK_SHORT_STRING) return find_field(value->target, peek_text(&values[KEY]), at);
  size_t index = (size_t)values[KEY].integer;
  if (values[KEY].tag != PEEK_INTEGER || index >= (size_t)value->count || index > INT64_MAX) return false;
  at->type = value->target;
  at->offset = index * value->target->size;
  at->part = (size_t)value->target->part_count + index;
  at->is_const = false;
  return !value_is_record(value); /* whose metatype may have its own idea of an index */
}

/* The address if it is in memory that Lua owns, where it cannot be wild and never moves; else null. */
static ALWAYS_INLINE char *owned_address(const place *at) {
  const guard *owned = &at->value->root->guard;
  uintptr_t address = (uintptr_t)at->value->address + at->offset;
  return address >= (uintptr_t)owned->start && address < (uintptr_t)owned->end ? (char *)address : NULL;
}

static ALWAYS_INLINE bool is_plain(const cvalue *root) {
  return !root->is_outdated && !root->source && !root->stream;
}

/* Reads or writes a number in C's memory. Returns false if that faults. */
static __attribute__((noinline)) bool move_foreign(const cvalue *value, size_t offset, slot *number,
                                                   size_t size, bool is_write) {
  if (!is_plain(value->root) || !value->address) return false;
  void *address = (void *)((uintptr_t)value->address + (value->root->moved - value->moved) + offset);
  fault_guard guard, *outer = fault_current;
  fault_current = &guard;
  if (FAULT_TRY(&guard)) {
    memcpy(is_write ? address : number, is_write ? number : address, size);
    atomic_signal_fence(memory_order_seq_cst);
    fault_current = outer;
    return true;
  }
  fault_current = outer;
  return false;
}

static ALWAYS_INLINE bool is_number(const ctype *type) {
  return type->kind >= CTYPE_BOOL && type->kind <= CTYPE_FLOAT && type->size <= sizeof(slot);
}

#define READ(type, from) (*(type *)memcpy(&(type){0}, from, sizeof(type)))

/* A function's result is what is on top of its stack, so the key's place takes it. */
static ALWAYS_INLINE int return_number(const bind_state *state, peek_value *result, const ctype *type,
                                       const void *from) {
  if (type->kind == CTYPE_FLOAT) {
    result->number = type->size == sizeof(float) ? READ(float, from) : READ(double, from);
    result->tag = PEEK_FLOAT;
    return 1;
  }
  switch (type->size) {
  case 1: result->integer = type->is_signed ? (int64_t)READ(int8_t, from) : READ(uint8_t, from); break;
  case 2: result->integer = type->is_signed ? (int64_t)READ(int16_t, from) : READ(uint16_t, from); break;
  case 4: result->integer = type->is_signed ? (int64_t)READ(int32_t, from) : READ(uint32_t, from); break;
  default: result->integer = READ(int64_t, from), signs_note(state, result->integer, !type->is_signed);
  }
  result->tag = PEEK_INTEGER;
  if (type->kind == CTYPE_BOOL) result->tag = result->integer ? PEEK_TRUE : PEEK_FALSE;
  return 1;
}

static __attribute__((noinline)) int index_foreign(lua_State *L, const bind_state *state, peek_value *result,
                                                   const cvalue *value, const ctype *type, size_t offset) {
  slot number;
  if (!move_foreign(value, offset, &number, type->size, false)) return value_index(L);
  return return_number(state, result, type, &number);
}

static int value_index_peeking(lua_State *L) {
  int count;
  peek_value *values = (peek_value *)peek_arguments(L, &count), *result = &values[count - 1];
  place at;
  if (!find_place(values, count, &at)) return value_index(L);
  if (is_number(at.type)) {
    const char *address = owned_address(&at);
    const bind_state *state = (const bind_state *)peek_upvalues(values)[0].userdata;
    if (address) return return_number(state, result, at.type, address);
    return index_foreign(L, state, result, at.value, at.type, at.offset);
  }
  bool is_part = at.type->kind == CTYPE_RECORD || at.type->kind == CTYPE_ARRAY;
  if (!is_part || at.part >= at.value->parts.slots || at.value->root->is_outdated) return value_index(L);
  const peek_userdata *parts = peek_user_values(values[SELF].userdata)[VALUE_PARTS - 1].userdata;
  const peek_value *part = &peek_user_values(parts)[at.part];
  if (part->tag != PEEK_USERDATA) return value_index(L);
  result->userdata = part->userdata;
  result->tag = PEEK_USERDATA;
  return 1;
}

static __attribute__((noinline)) int assign_foreign(lua_State *L, const cvalue *value, size_t offset,
                                                    slot number, size_t size) {
  return move_foreign(value, offset, &number, size, true) ? 0 : value_assign(L);
}

static int value_assign_peeking(lua_State *L) {
  int count;
  const peek_value *values = peek_arguments(L, &count);
  place at;
  slot number = {0};
  if (count <= NEW_VALUE || !find_place(values, count, &at) || at.is_const || at.value->is_const ||
      !peek_number(&values[NEW_VALUE], at.type, &number) || at.type->size > sizeof number)
    return value_assign(L);
  const tensor *viewed = at.value->root->viewed;
  if (viewed && viewed->storage) viewed->storage->version++;
  char *address = owned_address(&at);
  if (!address) return assign_foreign(L, at.value, at.offset, number, at.type->size);
  switch (at.type->size) { /* little-endian */
  case 1: memcpy(address, &number, 1); break;
  case 2: memcpy(address, &number, 2); break;
  case 4: memcpy(address, &number, 4); break;
  default: memcpy(address, &number, 8);
  }
  return 0;
}

void value_peek_install(lua_State *L, bind_state *state) {
  static const luaL_Reg methods[] = {
      {"__index", value_index_peeking}, {"__newindex", value_assign_peeking}, {NULL, NULL}};
  lua_rawgetp(L, LUA_REGISTRYINDEX, &state->value_metatable);
  lua_pushlightuserdata(L, state);
  luaL_setfuncs(L, methods, 1);
  lua_pop(L, 1);
}
