#include "bind/call/variadic.h"

#include <stdio.h>
#include <string.h>

#include "arch/dynamic_call.h"
#include "bind/call/cvalue.h"
#include "bind/call/marshal_to_lua.h"
#include "bind/call/printf_format.h"
#include "bind/tensor/object.h"
#include "os/library_names.h"

/* The function as this one call sees it. */
typedef struct instance {
  void *address;
  ctype type;
  cmember parameters[CTYPE_MAX_PARAMETERS];
} instance;

/* Passing the arguments. */

/* Returns false if some of the type's bytes are of a kind that is not known. */
static bool add_parts(dynamic_shape *shape, const ctype *type, size_t offset) {
  if (type->kind == CTYPE_OPAQUE) return false;
  bool is_known = !type->has_unnamed_bits;
  if (type->kind == CTYPE_ARRAY) {
    if (type->count <= 0) dynamic_shape_add(shape, offset, 0, false);
    for (int64_t i = 0; is_known && i < type->count && i < DYNAMIC_MAX_SHAPED; i++)
      is_known = add_parts(shape, type->target, offset + (size_t)i * type->target->size);
  } else if (type->kind == CTYPE_RECORD) {
    for (const cmember *field = type->members; field < type->members + type->member_count; field++) {
      if (!field->bit_size) is_known &= add_parts(shape, field->type, offset + field->offset);
      for (int bit = 0; bit < field->bit_size; bit++)
        dynamic_shape_add(shape, offset + field->offset + (size_t)(field->bit_offset + bit) / 8, 1, false);
    }
  } else if (type->size) {
    dynamic_shape_add(shape, offset, type->size, type->kind == CTYPE_FLOAT);
  }
  return is_known;
}

/* Returns false if the value cannot be passed. */
static bool find_shape(const ctype *type, dynamic_shape *shape) {
  *shape = (dynamic_shape){.size = type->size, .align = type->align, .is_record = type->kind == CTYPE_RECORD};
  return dynamic_shape_is_passable(shape, type->size <= DYNAMIC_MAX_SHAPED && add_parts(shape, type, 0));
}

static bool is_word(const ctype *type) {
  return type->kind == CTYPE_INT || type->kind == CTYPE_BOOL || type->kind == CTYPE_POINTER;
}

/* The call_thunk of every instance. */
static void run_instance(slot *slots, void *function) {
  const instance *self = function;
  const ctype *result = self->type.target;
  dynamic_call call;
  dynamic_shape shape;
  find_shape(result, &shape);
  dynamic_call_begin(&call, &shape, marshal_is_indirect(result) ? slots[-1].p : &slots[-1]);
  for (int i = 0; i < self->type.member_count; i++) {
    const ctype *type = self->parameters[i].type;
    if (is_word(type)) {
      dynamic_call_add_integer(&call, (uint64_t)slots[i].i);
    } else {
      find_shape(type, &shape);
      dynamic_call_add(&call, &shape, marshal_is_indirect(type) ? slots[i].p : &slots[i]);
    }
  }
  dynamic_call_run(&call, self->address);
}

static void check_shape(marshal *m, const ctype *record) {
  dynamic_shape shape;
  if (!find_shape(record, &shape))
    marshal_fail(
        m, NULL,
        "%s cannot be passed by value in a variadic call: it has an unnamed bit-field or a field with "
        "no Lua value, or has been given a larger alignment",
        record->name);
}

/* Raises unless run_instance can pass everything. */
static void check_passable(marshal *m, const ctype *function) {
  size_t bytes = (size_t)function->member_count * DYNAMIC_MAX_ALIGN;
  if (function->target->kind == CTYPE_RECORD) check_shape(m, function->target);
  for (int i = 0; i < function->member_count; i++) {
    const ctype *type = function->members[i].type;
    if (type->kind != CTYPE_RECORD) continue;
    check_shape(m, type);
    bytes += type->size;
    if (bytes > DYNAMIC_MAX_BYTES)
      marshal_fail(m, NULL, "the arguments of a variadic call may take at most %d bytes", DYNAMIC_MAX_BYTES);
  }
}

/* Choosing their types. */

static const ctype *type_of_extra(marshal *m, extra_type type) {
  if (!m->state->extra_types) {
    bind_push_field(m->L, "kiln.c.variadic", "EXTRA_TYPES");
    const ctype *graph = ctype_push(m->L, -1, 0);
    lua_rawsetp(m->L, LUA_REGISTRYINDEX, &m->state->extra_types);
    lua_pop(m->L, 1);
    m->state->extra_types = graph;
  }
  return m->state->extra_types->members[type - 1].type;
}

/* Whether the value is one number, pointer or record, which passes as itself and not as its address. */
static bool is_object(const cvalue *value) {
  return value && !value->is_pointer && !value->is_array && value->target;
}

/* Replaces a box on the stack with what it holds. */
static void unbox(marshal *m, int index, const cvalue *box) {
  const char *bytes = value_check_memory(m, box);
  if (box->target->kind == CTYPE_POINTER) {
    void *address;
    memcpy(&address, bytes, sizeof address);
    value_attach(m->L, value_push_pointer(m, box->target, address), index);
  } else {
    marshal_push(m, box->target, bytes);
  }
  lua_replace(m->L, index);
}

/* The type that the argument has if no format says otherwise. It leaves one there that this type takes. */
static const ctype *settle_extra(marshal *m, int index) {
  lua_State *L = m->L;
  if (lua_isinteger(L, index)) return type_of_extra(m, EXTRA_INT64);
  switch (lua_type(L, index)) {
  case LUA_TNUMBER: return type_of_extra(m, EXTRA_DOUBLE);
  case LUA_TSTRING: return type_of_extra(m, EXTRA_STRING);
  case LUA_TNIL: marshal_fail(m, NULL, "an extra argument cannot be nil (a null pointer is kiln.null)");
  case LUA_TBOOLEAN:
    lua_pushinteger(L, lua_toboolean(L, index));
    lua_replace(L, index);
    return type_of_extra(m, EXTRA_INT64);
  case LUA_TFUNCTION: {
    const bound_function *bound = call_test_function(L, m->state, index);
    if (!bound) marshal_fail(m, NULL, "a Lua function has no C type here; make it one with kiln.callback");
    lua_pushlightuserdata(L, bound->address);
    lua_replace(L, index);
    return type_of_extra(m, EXTRA_POINTER);
  }
  case LUA_TTABLE: marshal_fail(m, NULL, "a table has no C type here; make it one with kiln.new");
  default: break;
  }
  const cvalue *value = value_test(L, m->state, index);
  if (!is_object(value))
    return type_of_extra(m, value && value->is_const ? EXTRA_CONST_POINTER : EXTRA_POINTER);
  const ctype *type = value->target;
  if (type->kind == CTYPE_RECORD) return type;
  unbox(m, index, value);
  const ctype *promoted = settle_extra(m, index);
  return type->kind == CTYPE_FLOAT && marshal_is_indirect(type) ? type_of_extra(m, EXTRA_LONG_DOUBLE)
                                                                : promoted;
}

/* The text of the format at `index`, or null for a null pointer. It may be left on the stack. */
static const char *find_format(marshal *m, int index) {
  if (lua_type(m->L, index) == LUA_TSTRING) return lua_tostring(m->L, index);
  const cvalue *value = value_test(m->L, m->state, index);
  if (!value) value_expected(m, NULL, "a format string", index);
  if (!value->address) return NULL;
  int64_t room = value->count < 0 ? EXTENT_UNKNOWN : (int64_t)value_bytes(value);
  value_push_string(m, value_check_memory(m, value), room);
  return lua_tostring(m->L, -1);
}

/* Which parameter is a printf format, from 1, or 0. A pointer's type seldom says, but its address may. */
static int format_position(const bound_function *function) {
  static void *const by_position[] = {NULL, (void *)LIBRARY_PRINTF(printf), (void *)LIBRARY_PRINTF(fprintf),
                                      (void *)LIBRARY_PRINTF(snprintf)};
  int fixed = function->type->member_count;
  bool is_known = (fixed <= 3 && function->address == by_position[fixed]) ||
                  (fixed == 2 && function->address == (void *)LIBRARY_PRINTF(sprintf));
  return is_known ? fixed : function->type->format;
}

/* Whether it is one of the C library's scanf family, under its own name or one that a header gives it. */
static bool is_scanf(const bound_function *function) {
  const char *name = function->name;
  int fixed = function->type->member_count;
  if (strncmp(name, "__isoc", strlen("__isoc")) == 0) name = strrchr(name, '_') + 1;
  if (fixed == 2 && (*name == 's' || *name == 'f')) name++;
  return (fixed == 1 || fixed == 2) && strcmp(name, "scanf") == 0;
}

static void apply_format(marshal *m, int position, bool is_scan, int first, instance *self) {
  int count = self->type.member_count - first;
  const char *format = find_format(m, position);
  if (!format) return;
  unsigned char types[CTYPE_MAX_PARAMETERS] = {EXTRA_NONE};
  printf_format_read(m, format, is_scan ? first + 1 : 0, count, types);
  for (int i = 0; i < count; i++) self->parameters[first + i].type = type_of_extra(m, types[i]);
}

int variadic_call(lua_State *L, const bound_function *function, int count, call_path *call_fixed) {
  const ctype *declared = function->type;
  int fixed = declared->member_count;
  marshal m = {.L = L, .state = function->state, .function = function->name};
  if (count < fixed)
    marshal_fail(&m, NULL, "expected at least %d argument%s, got %d", fixed, fixed == 1 ? "" : "s", count);
  if (count > CTYPE_MAX_PARAMETERS)
    marshal_fail(&m, NULL, "expected at most %d arguments, got %d", CTYPE_MAX_PARAMETERS, count);
  bound_function bound = *function;
  lua_pushvalue(L, function->types);
  bound.types = lua_gettop(L);
  instance self;
  self.address = function->address;
  self.type = *declared;
  self.type.members = self.parameters;
  self.type.member_count = count;
  for (int i = 0; i < fixed; i++) self.parameters[i] = declared->members[i];
  marshal_step step = {0};
  m.step = &step;
  int format = format_position(function);
  bool is_scan = !format && is_scanf(function); /* which takes a box as its address */
  if (is_scan) format = fixed;
  for (int i = fixed; i < count; i++) {
    step.argument = i + 1;
    self.parameters[i] =
        (cmember){.type = is_scan ? type_of_extra(&m, EXTRA_POINTER) : settle_extra(&m, i + 1)};
  }
  if (format) {
    step = (marshal_step){.argument = format, .name = self.parameters[format - 1].name};
    apply_format(&m, format, is_scan, fixed, &self);
  }
  m.step = NULL;
  bound.type = &self.type;
  bound.route = ROUTE_DIRECT;
  bound.variadic = function;
  if (count > fixed) { /* else the compiler's thunk serves */
    check_passable(&m, &self.type);
    bound.thunk = run_instance;
    bound.address = &self;
  }
  return call_fixed(L, &bound, count);
}
