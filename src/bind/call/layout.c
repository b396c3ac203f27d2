/* kiln.core.layout: sizes, offsets and addresses, and values whose size is chosen as they are made. Types
 * arrive as graphs from kiln.core.value. A count goes with the graph of an array, whose own bound it
 * replaces.
 */
#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/call/marshal_to_c.h"
#include "bind/tensor/object.h"
#include "bind/tensor/recorder.h"

static marshal begin(lua_State *L, const char *function) {
  return (marshal){.L = L, .state = bind_state_of(L), .function = function, .owner = 1};
}

static void check_complete(marshal *m, const ctype *type) {
  if (!type->layout || type->kind == CTYPE_FUNCTION || (type->kind == CTYPE_ARRAY && type->count < 0))
    marshal_fail(m, NULL, "the size of %s is not known", type->name);
  if (type->kind == CTYPE_ARRAY) check_complete(m, type->target);
}

/* A copy of an array's type, with the count at `index`. */
static ctype resize(marshal *m, const ctype *array, int index) {
  int is_integer = false;
  lua_Integer count = lua_type(m->L, index) == LUA_TNUMBER ? lua_tointegerx(m->L, index, &is_integer) : 0;
  if (!is_integer || count < 0) value_expected(m, NULL, "a count of elements", index);
  ctype sized = *array;
  sized.count = count;
  if (__builtin_mul_overflow((size_t)count, array->target->size, &sized.size) || sized.size > PTRDIFF_MAX / 4)
    marshal_fail(m, NULL, "%I elements of %s are too many", count, array->target->name);
  sized.name = lua_pushfstring(m->L, "%s[%I]", array->target->name, count);
  return sized;
}

/* What "T[?]" and a count stand for: an array, or one record with `tail` as its flexible array. */
typedef struct counted {
  ctype type, tail;
  const ctype *record; /* null for an array */
} counted;

static void check_counted(marshal *m, counted *made) {
  const ctype *array = lua_touserdata(m->L, 1);
  check_complete(m, array->target);
  const cmember *flexible = ctype_flexible_member(array->target);
  made->record = flexible ? array->target : NULL;
  made->tail = resize(m, flexible ? flexible->type : array, 2);
  made->type = flexible ? *made->record : made->tail;
  if (flexible) made->type.size += made->tail.size;
}

/* Lets a table of fields fill the flexible array too. */
static void add_tail(lua_State *L, counted *made) {
  size_t size = (size_t)made->type.member_count * sizeof(cmember);
  cmember *members = memcpy(lua_newuserdatauv(L, size, 0), made->type.members, size);
  members[made->type.member_count - 1].type = &made->tail;
  made->type.members = members;
}

/* new(graph, count, initial?) */
static int lua_layout_new(lua_State *L) {
  enum { INITIAL = 3 };
  marshal m = begin(L, "kiln.new");
  lua_settop(L, INITIAL);
  counted made;
  check_counted(&m, &made);
  cvalue *value = value_push_object(&m, &made.type);
  int result = lua_gettop(L);
  if (made.record) {
    value->target = made.record;
    value->has_tail = true;
    value->tail = made.tail.size;
  }
  if (lua_isnil(L, INITIAL)) return 1;
  if (made.record) add_tail(L, &made);
  const ctype *filled = made.record && !lua_istable(L, INITIAL) ? made.record : &made.type;
  marshal_store(&m, INITIAL, filled, value->address);
  value_keep_pins(&m, result, filled, value->address, value->address);
  lua_settop(L, result);
  return 1;
}

/* size(graph, count?) */
static int lua_layout_size(lua_State *L) {
  marshal m = begin(L, "kiln.sizeof");
  counted made = {.type = *(const ctype *)lua_touserdata(L, 1)};
  if (lua_gettop(L) > 1) check_counted(&m, &made);
  check_complete(&m, &made.type);
  lua_pushinteger(L, (lua_Integer)made.type.size);
  return 1;
}

/* size_of_value(value) */
static int lua_layout_size_of_value(lua_State *L) {
  marshal m = begin(L, "kiln.sizeof");
  const cvalue *value = value_test(L, m.state, 1);
  if (!value) value_expected(&m, NULL, "a C value, or a module and the name of a type", 1);
  if (!value->is_pointer && value->count < 0)
    marshal_fail(&m, NULL, "the size of %s is not known", value_push_type_name(L, value));
  lua_pushinteger(L, (lua_Integer)(value->is_pointer ? sizeof(void *) : value_bytes(value)));
  return 1;
}

/* alignment(graph) */
static int lua_layout_alignment(lua_State *L) {
  marshal m = begin(L, "kiln.alignof");
  const ctype *type = lua_touserdata(L, 1);
  check_complete(&m, type);
  lua_pushinteger(L, (lua_Integer)type->align);
  return 1;
}

/* offset(graph, field, field of that...) -> bytes, and for a bit-field its first bit and its width */
static int lua_layout_offset(lua_State *L) {
  marshal m = begin(L, "kiln.offsetof");
  cmember found = {.type = lua_touserdata(L, 1)};
  size_t offset = 0;
  for (int key = 2; key <= lua_gettop(L); key++) {
    const ctype *type = found.type;
    if (type->kind == CTYPE_OPAQUE) marshal_fail(&m, NULL, "the fields of %s are not known", type->name);
    if (type->kind != CTYPE_RECORD) marshal_fail(&m, NULL, "%s is not a struct or a union", type->name);
    const cmember *field = ctype_find_member(type, bind_check_text(L, key));
    if (!field)
      marshal_fail(&m, NULL, "%s has no field %s", type->name, value_push_unknown_field(L, type, key));
    found = *field;
    offset += field->offset;
  }
  lua_pushinteger(L, (lua_Integer)offset);
  if (!found.bit_size) return 1;
  lua_pushinteger(L, found.bit_offset);
  lua_pushinteger(L, found.bit_size);
  return 3;
}

/* address(value, tensor or light userdata) -> an integer */
static int lua_layout_address(lua_State *L) {
  marshal m = begin(L, "kiln.address");
  const tensor *t = bind_tensor_test(L, m.state, 1);
  const void *address = lua_touserdata(L, 1);
  recorder_refuse(L, m.state, m.function, "reads an address into Lua");
  if (t && !tensor_is_live(t)) marshal_fail(&m, NULL, "the tensor has been freed");
  if (!lua_islightuserdata(L, 1)) address = t ? t->view.data : value_check(&m, 1)->address;
  lua_pushinteger(L, (lua_Integer)(uintptr_t)address);
  return 1;
}

int bind_open_layout(lua_State *L) {
  static const luaL_Reg functions[] = {{"new", lua_layout_new},
                                       {"size", lua_layout_size},
                                       {"size_of_value", lua_layout_size_of_value},
                                       {"alignment", lua_layout_alignment},
                                       {"offset", lua_layout_offset},
                                       {"address", lua_layout_address},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
