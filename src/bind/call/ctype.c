/* A graph is built in two passes over the descriptions, breadth first, so that cycles and long chains of
 * pointers cost no stack. Names point into the descriptions, which the graph's userdata keeps. */
#include "bind/call/ctype.h"

#include <string.h>

#include "base/hash.h"

enum { MAX_VALUE_NESTING = 256 };

typedef struct builder {
  lua_State *L;
  int order, positions; /* stack slots: the descriptions in order, and each one's place in that */
  size_t type_count, member_count, step_count;
  ctype *types;
  cmember *next_member;
  int64_t *next_step;
  bool *is_settled;
} builder;

static lua_Integer get_integer(lua_State *L, const char *field, lua_Integer fallback) {
  lua_Integer value = lua_getfield(L, -1, field) == LUA_TNUMBER ? lua_tointeger(L, -1) : fallback;
  lua_pop(L, 1);
  return value;
}

static const char *get_string(lua_State *L, const char *field) {
  const char *value = lua_getfield(L, -1, field) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  lua_pop(L, 1);
  return value;
}

static int get_choice(lua_State *L, const char *field, const char *const *choices, int fallback) {
  const char *value = get_string(L, field);
  for (int i = 0; value && choices[i]; i++) {
    if (strcmp(choices[i], value) == 0) return i;
  }
  return fallback;
}

/* Pops a description and returns its place, which it gets now if it is new. */
static size_t place_of(builder *b) {
  lua_State *L = b->L;
  if (!lua_istable(L, -1)) bind_raise(L, "a type's description is damaged");
  lua_pushvalue(L, -1);
  size_t place = lua_rawget(L, b->positions) == LUA_TNIL ? ++b->type_count : (size_t)lua_tointeger(L, -1);
  lua_pop(L, 1);
  lua_pushvalue(L, -1);
  lua_rawseti(L, b->order, (lua_Integer)place);
  lua_pushinteger(L, (lua_Integer)place);
  lua_rawset(L, b->positions);
  return place - 1;
}

/* Replaces an alias on top of the stack with the description that it stands for. */
static void resolve_alias(lua_State *L) {
  if (lua_getfield(L, -1, "same") == LUA_TTABLE) lua_copy(L, -1, -2);
  lua_pop(L, 1);
}

static size_t push_list(lua_State *L, const char *field) {
  return lua_getfield(L, -1, field) == LUA_TTABLE ? lua_rawlen(L, -1) : 0;
}

static void count_type(builder *b) {
  lua_State *L = b->L;
  resolve_alias(L);
  if (bind_get_boolean(L, -1, "target")) lua_getfield(L, -1, "target"), place_of(b);
  size_t count = push_list(L, "members");
  b->member_count += count;
  for (size_t i = 1; i <= count; i++, lua_pop(L, 2)) {
    lua_rawgeti(L, -1, (lua_Integer)i);
    lua_getfield(L, -1, "type"), place_of(b);
    b->step_count += push_list(L, "length_steps");
  }
  lua_pop(L, 2);
}

static void fill_member(builder *b, cmember *member) {
  lua_State *L = b->L;
  member->name = get_string(L, "name");
  member->offset = (size_t)get_integer(L, "offset", 0);
  member->bit_offset = (int)get_integer(L, "bit_offset", 0);
  member->bit_size = (int)get_integer(L, "bit_size", 0);
  member->is_const = bind_get_boolean(L, -1, "const");
  member->is_array = bind_get_boolean(L, -1, "is_array");
  member->length_text = get_string(L, "length_text");
  member->length_stub = (int)get_integer(L, "length_stub", 0);
  lua_getfield(L, -1, "type");
  member->type = &b->types[place_of(b)];
  member->length_size = (int)push_list(L, "length_steps");
  member->length_steps = member->length_size ? b->next_step : NULL;
  for (int i = 1; i <= member->length_size; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i);
    *b->next_step++ = lua_tointeger(L, -1);
  }
  lua_pop(L, 2);
}

static void fill_type(builder *b, ctype *type) {
  static const char *const kinds[] = {"void",  "bool",   "int",      "float", "pointer",
                                      "array", "record", "function", NULL};
  static const char *const roles[] = {"", "char", "tensor", "status", NULL};
  lua_State *L = b->L;
  type->name = get_string(L, "name");
  resolve_alias(L);
  const char *id = get_string(L, "id"), *dtype = get_string(L, "dtype");
  if (!id || !type->name) bind_raise(L, "a type's description is damaged");
  type->identity = hash_number(id, strlen(id));
  type->kind = (ctype_kind)get_choice(L, "kind", kinds, CTYPE_OPAQUE);
  type->role = (ctype_role)get_choice(L, "role", roles, ROLE_NONE);
  if (type->kind == CTYPE_RECORD && !bind_get_boolean(L, -1, "size")) type->kind = CTYPE_OPAQUE;
  type->size = (size_t)get_integer(L, "size", 0);
  type->align = (size_t)get_integer(L, "align", 1);
  type->is_signed = bind_get_boolean(L, -1, "signed");
  type->is_const = bind_get_boolean(L, -1, "const");
  type->count = get_integer(L, "count", -1);
  if (type->kind == CTYPE_FUNCTION) {
    type->stub = (int)get_integer(L, "stub", 0);
    type->is_variadic = bind_get_boolean(L, -1, "variadic");
    if (type->is_variadic) type->format = (int)get_integer(L, "format", 0);
  }
  lua_getfield(L, -1, "converter");
  type->converter = lua_islightuserdata(L, -1) ? lua_touserdata(L, -1) : NULL;
  lua_pop(L, 1);
  type->has_unnamed_bits = type->kind == CTYPE_RECORD && bind_get_boolean(L, -1, "has_unnamed_bits");
  type->dtype = dtype ? dtype_from_name(dtype) : DTYPE_NONE;
  if (bind_get_boolean(L, -1, "target")) lua_getfield(L, -1, "target"), type->target = &b->types[place_of(b)];
  type->member_count = (int)push_list(L, "members");
  type->members = b->next_member;
  for (int i = 1; i <= type->member_count; i++) {
    lua_rawgeti(L, -1, i);
    fill_member(b, b->next_member++);
  }
  if (type->format < 0 || type->format > type->member_count) bind_raise(L, "a type's description is damaged");
  for (int i = 0; i < type->member_count; i++) type->has_lengths |= type->members[i].length_text != NULL;
  lua_pop(L, 2);
}

static void settle_number(ctype *type) {
  int bits = (int)type->size * 8;
  int code = type->kind == CTYPE_BOOL    ? KILN_CODE_BOOL
             : type->kind == CTYPE_FLOAT ? KILN_CODE_FLOAT
             : type->is_signed           ? KILN_CODE_INT
                                         : KILN_CODE_UINT;
  type->dtype = dtype_from_dlpack(kiln_make_dtype(code, bits));
  if (type->kind != CTYPE_FLOAT)
    ctype_range(type->kind == CTYPE_BOOL ? 1 : bits, type->is_signed, &type->min, &type->max);
}

void ctype_range(int bits, bool is_signed, int64_t *min, int64_t *max) {
  *max = bits >= 64 ? INT64_MAX : (int64_t)(((uint64_t)1 << (bits - is_signed)) - 1);
  *min = is_signed || bits >= 64 ? -*max - 1 : 0;
}

static void settle(builder *b, const ctype *described, int depth);

static uint64_t mix(uint64_t hash, uint64_t a, uint64_t b) {
  return hash_number((uint64_t[]){hash, a, b}, 3 * sizeof hash) | 1;
}

/* A record made of one element type with no gaps can be stood for by a tensor of that type. */
static void settle_record(builder *b, ctype *type, int depth) {
  size_t covered = 0, next_bit = 0;
  bool is_uniform = type->member_count > 0;
  for (int i = 0; i < type->member_count; i++) {
    cmember *member = (cmember *)&type->members[i];
    settle(b, member->type, depth + 1);
    member->part = type->part_count;
    type->part_count += member->type->kind == CTYPE_RECORD || member->type->kind == CTYPE_ARRAY;
    type->has_pointers |= member->type->has_pointers;
    uint64_t name = member->name ? hash_number(member->name, strlen(member->name)) : 0;
    type->layout = mix(type->layout, name, member->type->layout);
    type->layout =
        mix(type->layout, member->offset, (uint64_t)member->bit_offset * 256 + (uint64_t)member->bit_size);
    is_uniform &=
        member->type->dtype == type->members[0].type->dtype && !member->bit_size && member->offset == covered;
    size_t first_bit = member->offset * 8 + (size_t)member->bit_offset;
    type->has_overlap |= first_bit < next_bit;
    next_bit = first_bit + (member->bit_size ? (size_t)member->bit_size : member->type->size * 8);
    covered += member->type->size;
  }
  if (type->dtype == DTYPE_NONE && is_uniform && covered == type->size)
    type->dtype = type->members[0].type->dtype;
}

/* Works out what follows from the types that this one holds by value. */
static void settle(builder *b, const ctype *described, int depth) {
  ctype *type = &b->types[described - b->types];
  if (b->is_settled[type - b->types]) return;
  if (depth > MAX_VALUE_NESTING)
    bind_raise(b->L, "%s nests deeper than the limit of %d", type->name, MAX_VALUE_NESTING);
  b->is_settled[type - b->types] = true;
  if (type->kind == CTYPE_OPAQUE || type->kind == CTYPE_VOID) return;
  type->layout = mix(type->identity, type->size, 0);
  type->has_pointers = type->kind == CTYPE_POINTER;
  if (type->kind == CTYPE_RECORD) {
    settle_record(b, type, depth);
  } else if (type->kind == CTYPE_ARRAY) {
    settle(b, type->target, depth + 1);
    if (__builtin_mul_overflow(type->count < 0 ? 0 : (size_t)type->count, type->target->size, &type->size))
      bind_raise(b->L, "%s is too large", type->name);
    type->align = type->target->align;
    type->has_pointers = type->target->has_pointers;
    type->dtype = type->target->dtype;
    type->layout = mix(type->target->layout, (uint64_t)type->count, 0);
  } else if (type->kind == CTYPE_BOOL || type->kind == CTYPE_INT || type->kind == CTYPE_FLOAT) {
    settle_number(type);
  }
  if (type->dtype != DTYPE_NONE) type->lanes = (int64_t)(type->size / dtype_table[type->dtype].size);
  if (!type->lanes) type->dtype = DTYPE_NONE;
}

const ctype *ctype_push(lua_State *L, int index, int keep) {
  index = lua_absindex(L, index);
  keep = keep ? lua_absindex(L, keep) : 0;
  luaL_checkstack(L, 12, NULL);
  lua_newtable(L);
  lua_newtable(L);
  builder b = {.L = L, .order = lua_gettop(L) - 1, .positions = lua_gettop(L)};
  lua_pushvalue(L, index);
  place_of(&b);
  for (size_t i = 1; i <= b.type_count; i++) lua_rawgeti(L, b.order, (lua_Integer)i), count_type(&b);

  size_t size =
      b.type_count * (sizeof(ctype) + 1) + b.member_count * sizeof(cmember) + b.step_count * sizeof(int64_t);
  b.types = memset(lua_newuserdatauv(L, size, CTYPE_USER_VALUES), 0, size);
  b.next_member = (cmember *)(b.types + b.type_count);
  b.next_step = (int64_t *)(b.next_member + b.member_count);
  b.is_settled = (bool *)(b.next_step + b.step_count);
  for (size_t i = 0; i < b.type_count; i++)
    lua_rawgeti(L, b.order, (lua_Integer)i + 1), fill_type(&b, &b.types[i]);
  for (size_t i = 0; i < b.type_count; i++) settle(&b, &b.types[i], 0);

  lua_pushvalue(L, b.order);
  lua_setiuservalue(L, -2, CTYPE_DESCRIPTIONS);
  if (keep) lua_pushvalue(L, keep), lua_setiuservalue(L, -2, CTYPE_KEEP);
  lua_replace(L, b.order);
  lua_pop(L, 1);
  return b.types;
}

bool ctype_is_byte(const ctype *type) {
  return type->kind == CTYPE_INT && type->size == 1;
}

bool ctype_matches(const ctype *a, const ctype *b) {
  while (a->kind == CTYPE_POINTER && b->kind == CTYPE_POINTER) a = a->target, b = b->target;
  if (ctype_is_byte(a) && ctype_is_byte(b) && (a->role == ROLE_CHAR || b->role == ROLE_CHAR)) return true;
  return a->identity == b->identity && (a->layout == b->layout || !a->layout || !b->layout);
}

const cmember *ctype_find_member(const ctype *record, const char *name) {
  for (int i = 0; i < record->member_count; i++) {
    if (record->members[i].name && strcmp(record->members[i].name, name) == 0) return &record->members[i];
  }
  return NULL;
}

const cmember *ctype_flexible_member(const ctype *type) {
  if (type->kind != CTYPE_RECORD || !type->member_count) return NULL;
  const cmember *last = &type->members[type->member_count - 1];
  return last->type->kind == CTYPE_ARRAY && last->type->count <= 0 && last->type->target->size ? last : NULL;
}

void *ctype_stub(lua_State *L, int owner, int stub) {
  int top = lua_gettop(L);
  void *address = NULL;
  if (lua_getiuservalue(L, owner, CTYPE_KEEP) == LUA_TTABLE && lua_getfield(L, -1, "entries") == LUA_TTABLE) {
    lua_rawgeti(L, -1, stub);
    address = lua_touserdata(L, -1);
  }
  lua_settop(L, top);
  return address;
}
