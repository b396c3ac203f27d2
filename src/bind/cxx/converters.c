#include "bind/cxx/converters.h"

#include <string.h>

#include "bind/call/callback.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/reference.h"
#include "bind/cxx/closing.h"
#include "bind/cxx/keeping.h"
#include "bind/cxx/loans.h"

/* From Lua to C++. */

static void *as_base(marshal *m, int index, const ctype *class) {
  lua_State *L = m->L;
  const object *self = lua_touserdata(L, index);
  lua_getmetatable(L, index);
  lua_rawgetp(L, -1, &object_class_key);
  object_push_detail(m, class, "id");
  lua_rawget(L, -2);
  call_thunk *cast = (call_thunk *)lua_touserdata(L, -1);
  lua_pop(L, 3);
  return cast ? object_run(L, m->function, cast, self->address) : NULL;
}

/* The instance of `type->target` in the object at `index`. */
static void *instance_of(marshal *m, int index, const ctype *type, bool may_change) {
  const object *self = object_test(m->L, index);
  const ctype *class = type->target;
  if (!self) value_expected(m, type, lua_pushfstring(m->L, "a %s", class->name), index);
  if (object_is_closed(self)) marshal_fail(m, type, "the %s has been closed", self->root->type->name);
  if (self->is_const && may_change)
    marshal_fail(m, type, "C++ may change the %s, but it is const", self->type->name);
  void *address = self->type->identity == class->identity ? self->address : as_base(m, index, class);
  if (address) return address;
  if (strcmp(self->type->name, class->name) == 0)
    marshal_fail(m, type, "the %s has another layout; it is from another module or from before a reload",
                 class->name);
  marshal_fail(m, type, "expected a %s, got a %s", class->name, self->type->name);
}

static bool is_argument(const marshal *m) {
  return m->step && m->step->argument;
}

/* The same for a parameter that only reads it, where a table makes a temporary object. */
static void *instance_to_read(marshal *m, int index, const ctype *type) {
  lua_State *L = m->L;
  if (lua_istable(L, index)) {
    object_push_detail(m, type->target, "from_table");
    lua_pushvalue(L, index);
    if (lua_pcall(L, 1, 1, 0) != LUA_OK) marshal_fail(m, type, "%s", luaL_tolstring(L, -1, NULL));
  } else if (is_argument(m)) {
    return instance_of(m, index, type, false);
  } else {
    lua_pushvalue(L, index);
  }
  void *address = instance_of(m, lua_gettop(L), type, false);
  if (object_has_detail(m, type, "may_be_null")) keeping_note_unlisted(m, lua_gettop(L));
  marshal_pin(m);
  return address;
}

static bool is_null(marshal *m, int index) {
  const cvalue *value = value_test(m->L, m->state, index);
  if (lua_islightuserdata(m->L, index)) return !lua_touserdata(m->L, index);
  return lua_isnil(m->L, index) || (value && !value->address);
}

/* Its one member is the pointer as C has it, for tensors and C values. */
static void write_pointer(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  void *address = NULL;
  int64_t extent = 1;
  if (lua_islightuserdata(L, index) && lua_touserdata(L, index)) {
    address = lua_touserdata(L, index);
  } else if (lua_type(L, index) == LUA_TUSERDATA && !object_test(L, index) && !is_null(m, index)) {
    address = marshal_read_pointer(m, index, type->members[0].type, &extent);
    if (!extent) marshal_fail(m, type, "it has no elements");
  } else if (is_null(m, index) && object_has_detail(m, type, "may_be_null")) {
    address = NULL;
  } else if (type->is_const) {
    address = instance_to_read(m, index, type);
  } else {
    address = instance_of(m, index, type, true);
    if (!is_argument(m)) keeping_note_unlisted(m, lua_absindex(L, index));
  }
  memcpy(to, &address, sizeof address);
}

/* For a std::unique_ptr. The object stays Lua's until every argument has passed, in object_hand_over. */
static void write_unique(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  void *address = is_null(m, index) ? NULL : instance_of(m, index, type, true);
  const object *self = object_test(L, index);
  const char *obstacle = self ? object_why_not_deletable(L, self) : NULL;
  for (int i = 1, top = lua_gettop(L); self && !obstacle && i <= top; i++) {
    const object *other = i == index ? NULL : object_test(L, i);
    if (other && other->root == self) obstacle = "another argument uses it";
  }
  if (obstacle) marshal_fail(m, type, "the %s cannot be given away: %s", self->type->name, obstacle);
  memcpy(to, &address, sizeof address);
}

void object_hand_over(lua_State *L, const ctype *function) {
  for (int i = 0; i < function->member_count; i++) {
    object *self = function->members[i].type->converter == &object_by_unique ? object_test(L, i + 1) : NULL;
    if (!self) continue;
    self->holder = NULL;
    object_mark_closed(self);
  }
}

static void write_bytes(marshal *m, int index, const ctype *type, void *to) {
  if (value_test(m->L, m->state, index))
    marshal_write(m, index, type->target, to);
  else
    memcpy(to, instance_to_read(m, index, type), type->size);
}

static void write_share(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  cxx_loan *shared = NULL;
  if (!is_null(m, index)) {
    void *address = instance_of(m, index, type, !type->is_const);
    lua_pushvalue(L, index);
    shared = loans_lend(m, address, object_test(L, index)->root);
  }
  memcpy(to, &(void *){shared}, sizeof(void *));
}

/* C++ may keep a std::function, so its callback does not end with the call. */
static void write_function(marshal *m, int index, const ctype *type, void *to) {
  cxx_loan *shared = NULL;
  if (!is_null(m, index)) {
    if (!lua_isfunction(m->L, index)) value_expected(m, type, "a function", index);
    marshal lasting = *m;
    lasting.call = NULL;
    shared = loans_lend(m, callback_push(&lasting, index, type->target), NULL);
  }
  memcpy(to, &(void *){shared}, sizeof(void *));
}

static void write_tensor(marshal *m, int index, const ctype *type, void *to) {
  kiln_reference *given = reference_lend(m, index);
  (void)type;
  if (!given) given = loans_lend_tensor(m, index);
  memcpy(to, &given, sizeof(void *));
}

/* From C++ to Lua. */

static void push_tensor(marshal *m, const ctype *type, const void *from) {
  const kiln_reference *held = *(kiln_reference *const *)from;
  (void)type;
  if (held)
    reference_push(m, held, m->effects);
  else
    lua_pushnil(m->L);
}

/* Pushes the argument that is this very instance, if there is one. */
static bool push_same(marshal *m, const ctype *type, const void *address) {
  for (int i = 1; i <= m->argument_count; i++) {
    const object *self = object_test(m->L, i);
    if (!self || self->address != address || self->type->identity != type->target->identity) continue;
    lua_pushvalue(m->L, i);
    return true;
  }
  return false;
}

static void push_pointer(marshal *m, const ctype *type, const void *from) {
  void *address = *(void *const *)from;
  call_thunk *destroy = (call_thunk *)object_detail_address(m, type, "destroy");
  if (!address) return lua_pushnil(m->L);
  if (!destroy && push_same(m, type, address)) return;
  object *self = object_push(m, type->target);
  self->address = address;
  if (destroy) {
    self->holder = address;
    self->destroy = destroy;
    if (m->argument_count && object_has_detail(m, type->target, "points_at_classes"))
      keeping_add_sources(m, self);
    return;
  }
  const object *owner = m->argument_count ? object_test(m->L, 1) : NULL;
  bool is_field = owner && (uintptr_t)address - (uintptr_t)owner->address < owner->type->size;
  self->is_const = type->is_const || (is_field && owner->is_const);
  keeping_attach(m, self, address);
}

/* A class that has pointers and no destructor owns nothing, so it may be a view of an argument. */
static void push_bytes(marshal *m, const ctype *type, const void *from) {
  object *self = object_push(m, type->target);
  int index = lua_gettop(m->L);
  self->address = memcpy(value_push_memory(m->L, type->size, type->target->align), from, type->size);
  keeping_add_value(m->L, index);
  if (object_has_detail(m, type->target, "has_addresses")) keeping_attach(m, self, NULL);
}

static void push_shared(marshal *m, const ctype *type, const void *from) {
  void *holder = *(void *const *)from;
  if (!holder) return lua_pushnil(m->L);
  object *self = object_push(m, type->target);
  self->holder = holder;
  self->destroy = (call_thunk *)object_detail_address(m, type, "destroy");
  self->is_const = type->is_const;
  self->address =
      object_run(m->L, m->function, (call_thunk *)object_detail_address(m, type, "locate"), holder);
}

/* An object owns the std::function, and the Lua layer binds that. */
static void push_function(marshal *m, const ctype *type, const void *from) {
  lua_State *L = m->L;
  void *holder = *(void *const *)from;
  if (!holder) return lua_pushnil(L);
  object_push_detail(m, type, "bind");
  object *self = object_push(m, type);
  self->address = self->holder = holder;
  self->destroy = (call_thunk *)object_detail_address(m, type, "destroy");
  for (int i = 1, index = lua_gettop(L); i <= m->argument_count; i++) { /* it may have captured them */
    if (lua_type(L, i) != LUA_TUSERDATA) continue;
    lua_pushvalue(L, i);
    keeping_add_value(L, index);
  }
  lua_pushlightuserdata(L, holder);
  lua_call(L, 2, 1);
}

const ctype_converter object_by_pointer = {.write = write_pointer, .push = push_pointer};
const ctype_converter object_by_unique = {.write = write_unique};
const ctype_converter object_by_bytes = {.write = write_bytes, .push = push_bytes};
const ctype_converter object_by_share = {.write = write_share, .push = push_shared};
const ctype_converter object_tensor = {.write = write_tensor, .push = push_tensor};
const ctype_converter object_function = {.write = write_function, .push = push_function};
