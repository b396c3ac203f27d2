#include "bind/cxx/objects.h"

#include <stdlib.h>
#include <string.h>

#include "bind/call/callback.h"
#include "bind/call/cvalue.h"
#include "bind/call/marshal_to_c.h"
#include "bind/call/reference.h"
#include "bind/cxx/wire.h"

typedef struct object {
  const char *mark; /* tells it from other userdata, whatever its class */
  void *address;
  const ctype *type;   /* a record of the fields that C could have, whose identity is the class's */
  struct object *root; /* what it refers into, or itself */
  void *holder;        /* what `destroy` is still to be given */
  call_thunk *destroy;
  cvalue *view;
  int uses, loans; /* of a root: the calls in progress, and the shares that C++ may still hold */
  int keepers;     /* and the objects that may hold a pointer to it */
  bool is_const, is_closed, has_waited, is_disowned;
} object;

enum { OBJECT_TYPES = 1, OBJECT_ROOT, OBJECT_VIEW, OBJECT_KEPT, OBJECT_USER_VALUES = OBJECT_KEPT };

static const char class_key; /* in a class's metatable: its bases */
static const char loans_key; /* in the registry */
static const char
    unlisted_key; /* in a call's pins: the objects that it points at and that are no arguments */

static object *object_test(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TUSERDATA || lua_rawlen(L, index) != sizeof(object)) return NULL;
  object *self = lua_touserdata(L, index);
  return self->mark == &class_key ? self : NULL;
}

static bool is_closed(const object *self) {
  return self->is_closed || self->root->is_closed;
}

int object_push_detail(marshal *m, const ctype *type, const char *field) {
  lua_State *L = m->L;
  luaL_checkstack(L, 12, NULL);
  lua_getiuservalue(L, m->owner, CTYPE_DESCRIPTIONS);
  lua_rawgeti(L, -1, type - (const ctype *)lua_touserdata(L, m->owner) + 1);
  int kind = lua_getfield(L, -1, field);
  lua_replace(L, -3);
  lua_pop(L, 1);
  return kind;
}

static void *detail_address(marshal *m, const ctype *type, const char *field) {
  object_push_detail(m, type, field);
  void *address = lua_touserdata(m->L, -1);
  lua_pop(m->L, 1);
  return address;
}

static bool has_detail(marshal *m, const ctype *type, const char *field) {
  object_push_detail(m, type, field);
  bool has = lua_toboolean(m->L, -1);
  lua_pop(m->L, 1);
  return has;
}

/* Runs one of the small functions that bind.hpp makes for a class, and returns its result. */
static void *run_operation(lua_State *L, const char *name, call_thunk *operation, void *instance) {
  bound_function function = {.state = bind_state_of(L), .address = instance, .name = name};
  call c = {.state = function.state, .function = &function, .L = L, .device = KILN_DEVICE_CPU};
  slot slots[2] = {{0}};
  int last_errno = c.state->last_errno; /* a collection may come between any call and its kiln.errno() */
  lua_pushvalue(L, 1);
  function.types = lua_gettop(L);
  bool ok = call_run_guarded(&c, operation, slots + 1);
  c.state->last_errno = last_errno;
  if (c.error_index) {
    lua_pushvalue(L, c.error_index);
    lua_error(L);
  }
  if (!ok || c.failed)
    bind_raise(L, "%s: %s", name, !ok && c.guard.fault.cause ? c.guard.fault.cause : c.message);
  lua_settop(L, function.types - 1);
  return slots[0].p;
}

/* Making and ending objects. */

/* Pushes an object with no instance yet. */
static object *push_object(marshal *m, const ctype *class) {
  lua_State *L = m->L;
  luaL_checkstack(L, 12, NULL);
  object *self = lua_newuserdatauv(L, sizeof *self, OBJECT_USER_VALUES);
  *self = (object){.mark = &class_key, .type = class, .root = self};
  lua_pushvalue(L, m->owner);
  lua_setiuservalue(L, -2, OBJECT_TYPES);
  if (object_push_detail(m, class, "metatable") == LUA_TFUNCTION) lua_call(L, 0, 1);
  lua_setmetatable(L, -2);
  return self;
}

static void push_root(lua_State *L, int index) {
  const object *self = lua_touserdata(L, index);
  if (self->root == self)
    lua_pushvalue(L, index);
  else
    lua_getiuservalue(L, index, OBJECT_ROOT);
}

/* Pushes the table of what the object at `index` keeps alive. */
static void push_kept(lua_State *L, int index) {
  if (lua_getiuservalue(L, index, OBJECT_KEPT) != LUA_TNIL) return;
  lua_newtable(L);
  lua_copy(L, -1, -2);
  lua_setiuservalue(L, index, OBJECT_KEPT);
}

/* Makes the object at `index` keep the value on top of the stack, which it pops. */
static void keep(lua_State *L, int index) {
  push_kept(L, index);
  lua_insert(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

/* With the keeper's table on top of the stack, in which a root that counts it is its own value. */
static void keep_object(lua_State *L, int keeper, int index) {
  object *root = object_test(L, index)->root;
  push_root(L, index);
  bool is_new = lua_rawget(L, -2) != LUA_TUSERDATA && root != lua_touserdata(L, keeper);
  lua_pop(L, 1);
  if (!is_new) return;
  push_root(L, index);
  lua_pushvalue(L, -1);
  lua_rawset(L, -3);
  root->keepers++;
}

static void mark_closed(object *self) {
  self->is_closed = true;
  if (self->view && self->root == self) value_mark_closed(self->view);
}

/* Ends what the root at `index` keeps. Those objects that were waiting only for that join the queue. */
static void release_kept(lua_State *L, int index, int queue) {
  if (lua_getiuservalue(L, index, OBJECT_KEPT) == LUA_TNIL) return;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    object *kept = lua_rawequal(L, -1, -2) ? object_test(L, -1) : NULL;
    if (!kept || --kept->keepers) continue;
    if (kept->is_disowned) mark_closed(kept); /* its last keeper has most likely deleted it */
    if (!kept->is_closed || kept->loans) continue;
    if (lua_isnil(L, queue)) lua_newtable(L), lua_replace(L, queue);
    lua_pushvalue(L, -1);
    lua_rawseti(L, queue, (lua_Integer)lua_rawlen(L, queue) + 1);
  }
  lua_pushnil(L);
  lua_setiuservalue(L, index, OBJECT_KEPT);
}

/* Destroys the instance of the root at index 1, and then any that had to outlast it. */
static int destroy_in_order(lua_State *L) {
  enum { NEXT = 1, QUEUE };
  lua_settop(L, NEXT);
  lua_pushnil(L);
  for (lua_Integer done = 0;; lua_replace(L, NEXT), lua_settop(L, QUEUE)) {
    object *self = lua_touserdata(L, NEXT);
    void *holder = self->holder;
    self->holder = NULL;
    if (holder && !bind_state_of(L)->is_closed) run_operation(L, self->type->name, self->destroy, holder);
    release_kept(L, NEXT, QUEUE);
    if (lua_isnil(L, QUEUE) || lua_rawgeti(L, QUEUE, ++done) == LUA_TNIL) return 0;
  }
}

/* Its keepers are garbage too, and their destructors may use it, so it waits for them. If they wait for it in
 * turn, its module's waiting room or the next collection ends that. */
static int object_gc(lua_State *L) {
  object *self = object_test(L, 1);
  if (!self) return 0;
  if (self->root != self) return destroy_in_order(L); /* it has no instance, but may keep some */
  mark_closed(self);
  if (!self->keepers || self->has_waited) return destroy_in_order(L);
  self->has_waited = true;
  lua_getmetatable(L, 1);
  lua_setmetatable(L, 1);
  if (luaL_getmetafield(L, 1, "waiting_room") == LUA_TNIL) return 0;
  lua_pushvalue(L, 1);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  return 0;
}

/* A waiting room is made after its module's code and before its objects, so it is finalized between them.
 * That is the last chance for those that wait for each other: a closing state has no next collection. */
static int waiting_room_gc(lua_State *L) {
  for (lua_pushnil(L); lua_next(L, 1); lua_settop(L, 2)) {
    lua_pushcfunction(L, destroy_in_order);
    lua_pushvalue(L, 2);
    lua_pcall(L, 1, 0, 0); /* one destructor's fault must not stop the others */
  }
  return 0;
}

static void sweep_loans(lua_State *L);

/* While C++ may still use its instance, that stays. */
static int object_close(lua_State *L) {
  object *self = object_test(L, 1);
  if (!self) return 0;
  if (self->uses) bind_raise(L, "the %s cannot be closed, since a call is still using it", self->type->name);
  if (self->loans) sweep_loans(L);
  mark_closed(self);
  return self->root != self || self->loans || self->keepers ? 0 : destroy_in_order(L);
}

void object_count_use(lua_State *L, int count, int change) {
  for (int i = 1; i <= count; i++) {
    const object *self = object_test(L, i);
    if (self) self->root->uses += change;
  }
}

/* Pushes the object at `index` as a C value, which ends when it does. */
static cvalue *push_view(lua_State *L, int index) {
  object *self = lua_touserdata(L, index);
  luaL_checkstack(L, 8, NULL);
  if (lua_getiuservalue(L, index, OBJECT_VIEW) != LUA_TNIL) return self->view;
  int place = lua_gettop(L);
  if (self->root != self) {
    lua_getiuservalue(L, index, OBJECT_ROOT);
    push_view(L, lua_gettop(L));
  }
  lua_getiuservalue(L, index, OBJECT_TYPES);
  cvalue *view = value_push(&(marshal){.L = L, .state = bind_state_of(L), .owner = lua_gettop(L)});
  view->address = self->address;
  view->target = self->type;
  view->count = 1;
  view->is_pointer = false;
  view->is_const = self->is_const;
  view->is_closed = is_closed(self);
  if (self->root != self) value_attach(L, view, place + 2);
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, VALUE_MEMORY);
  lua_copy(L, -1, place);
  lua_setiuservalue(L, index, OBJECT_VIEW);
  lua_settop(L, place);
  return self->view = view;
}

/* Loans. One is a userdata that the registry keeps, with the value, until C++ has let go. */

typedef struct loan {
  cxx_loan *shared;
  object *lent;
  kiln_reference *tensor; /* or else a call's count of this */
} loan;

static void end_share(loan *self) {
  if (self->shared && atomic_fetch_sub(&self->shared->holders, 1) == 1) free(self->shared);
  self->shared = NULL;
  kiln_reference_release(self->tensor);
  self->tensor = NULL;
}

static int loan_gc(lua_State *L) {
  end_share(lua_touserdata(L, 1));
  return 0;
}

static void sweep_loans(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &loans_key);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    loan *self = lua_touserdata(L, -2);
    if (self->shared && self->shared->holders > 1) continue;
    if (self->lent) self->lent->loans--;
    lua_pushvalue(L, -2);
    lua_pushnil(L);
    lua_rawset(L, -5);
  }
  lua_pop(L, 1);
}

/* Finalizes a table that nothing refers to, and has it finalized again in the next collection. */
static int sweep_each_collection(lua_State *L) {
  sweep_loans(L);
  lua_getmetatable(L, 1);
  lua_setmetatable(L, 1);
  return 0;
}

static void push_loans(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &loans_key) != LUA_TNIL) return;
  lua_newtable(L);
  lua_copy(L, -1, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &loans_key);
  lua_newtable(L);
  lua_newtable(L);
  lua_pushcfunction(L, sweep_each_collection);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_pop(L, 1);
}

static bool has_call_failed(void) {
  const call *c = call_current();
  return c && !c->parent && c->failed;
}

static loan *push_loan(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", loan_gc}, {NULL, NULL}};
  return bind_new_object(L, sizeof(loan), 0, "kiln.loan", methods);
}

static cxx_loan *push_share(lua_State *L, cxx_loan *shared) {
  loan *self = push_loan(L);
  self->shared = shared ? shared : calloc(1, sizeof *shared);
  if (!self->shared) bind_raise(L, "not enough memory");
  self->shared->holders++;
  return self->shared;
}

/* Lends the value on top of the stack, which it pops. A pinned share stands in until C++ has taken its own.
 */
static cxx_loan *lend(marshal *m, void *address, object *lent) {
  lua_State *L = m->L;
  cxx_loan *shared = push_share(L, NULL);
  marshal_pin(m);
  shared->address = address;
  shared->has_failed = has_call_failed;
  push_loans(L);
  push_share(L, shared);
  loan *self = lua_touserdata(L, -1);
  lua_pushvalue(L, -3);
  lua_rawset(L, -3);
  if ((self->lent = lent)) lent->loans++;
  lua_pop(L, 2);
  return shared;
}

/* From Lua to C++. */

static void *as_base(marshal *m, int index, const ctype *class) {
  lua_State *L = m->L;
  const object *self = lua_touserdata(L, index);
  lua_getmetatable(L, index);
  lua_rawgetp(L, -1, &class_key);
  object_push_detail(m, class, "id");
  lua_rawget(L, -2);
  call_thunk *cast = (call_thunk *)lua_touserdata(L, -1);
  lua_pop(L, 3);
  return cast ? run_operation(L, m->function, cast, self->address) : NULL;
}

/* The instance of `type->target` in the object at `index`. */
static void *instance_of(marshal *m, int index, const ctype *type, bool may_change) {
  const object *self = object_test(m->L, index);
  const ctype *class = type->target;
  if (!self) value_expected(m, type, lua_pushfstring(m->L, "a %s", class->name), index);
  if (is_closed(self)) marshal_fail(m, type, "the %s has been closed", self->root->type->name);
  if (self->is_const && may_change)
    marshal_fail(m, type, "C++ may change the %s, but it is const", self->type->name);
  void *address = self->type->identity == class->identity ? self->address : as_base(m, index, class);
  if (address) return address;
  if (strcmp(self->type->name, class->name) == 0)
    marshal_fail(m, type, "the %s has another layout; it is from another module or from before a reload",
                 class->name);
  marshal_fail(m, type, "expected a %s, got a %s", class->name, self->type->name);
}

/* Notes an object that C++ gets a pointer to, inside a container or as a temporary. */
static void note_unlisted(marshal *m, int index) {
  lua_State *L = m->L;
  marshal_make_pins(m);
  if (lua_rawgetp(L, m->pins, &unlisted_key) == LUA_TNIL) {
    lua_newtable(L);
    lua_copy(L, -1, -2);
    lua_rawsetp(L, m->pins, &unlisted_key);
  }
  lua_pushvalue(L, index);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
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
  if (has_detail(m, type, "may_be_null")) note_unlisted(m, lua_gettop(L));
  marshal_pin(m);
  return address;
}

static bool is_null(marshal *m, int index) {
  const cvalue *value = value_test(m->L, m->state, index);
  return lua_isnil(m->L, index) || (value && !value->address);
}

/* Its one member is the pointer as C has it, for tensors and C values. */
static void write_pointer(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  void *address = NULL;
  int64_t extent = 1;
  if (lua_type(L, index) == LUA_TUSERDATA && !object_test(L, index) && !is_null(m, index)) {
    address = marshal_read_pointer(m, index, type->members[0].type, &extent);
    if (!extent) marshal_fail(m, type, "it has no elements");
  } else if (is_null(m, index) && has_detail(m, type, "may_be_null")) {
    address = NULL;
  } else if (type->is_const) {
    address = instance_to_read(m, index, type);
  } else {
    address = instance_of(m, index, type, true);
    if (!is_argument(m)) note_unlisted(m, lua_absindex(L, index));
  }
  memcpy(to, &address, sizeof address);
}

/* Why C++ could not delete the object, or null. */
static const char *why_not_deletable(lua_State *L, const object *self) {
  if (self->loans) sweep_loans(L);
  if (is_closed(self)) return "it has been closed";
  if (self->is_disowned || self->root != self) return "Lua does not own it";
  if (self->holder != self->address) return "it is shared, or was not made by `new` alone";
  if (self->loans) return "C++ has a share in it";
  return self->uses ? "a call is still using it" : NULL;
}

/* For a std::unique_ptr. The object stays Lua's until every argument has passed, in object_hand_over. */
static void write_unique(marshal *m, int index, const ctype *type, void *to) {
  lua_State *L = m->L;
  void *address = is_null(m, index) ? NULL : instance_of(m, index, type, true);
  const object *self = object_test(L, index);
  const char *obstacle = self ? why_not_deletable(L, self) : NULL;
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
    mark_closed(self);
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
    shared = lend(m, address, object_test(L, index)->root);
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
    shared = lend(m, callback_push(&lasting, index, type->target), NULL);
  }
  memcpy(to, &(void *){shared}, sizeof(void *));
}

static void write_tensor(marshal *m, int index, const ctype *type, void *to) {
  kiln_reference *given = reference_lend(m, index);
  (void)type;
  if (!given) {
    loan *self = push_loan(m->L);
    marshal_pin(m);
    given = self->tensor = reference_from_lua(m, index);
  }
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

static bool is_inside(lua_State *L, int index, const void *address) {
  const object *self = object_test(L, index);
  return self && (uintptr_t)address - (uintptr_t)self->address < self->type->size;
}

/* Which argument a result at this address most likely refers into, or 0. */
static int find_owner(marshal *m, const void *address) {
  int first = 0;
  for (int i = 1; i <= m->argument_count; i++) {
    if (is_inside(m->L, i, address)) return i;
    if (!first && object_test(m->L, i)) first = i;
  }
  return first;
}

/* Makes the object on top of the stack end with the argument that it may refer into. */
static void attach(marshal *m, object *self, const void *address) {
  lua_State *L = m->L;
  int index = lua_gettop(L), owner = find_owner(m, address);
  for (int i = 1; i <= m->argument_count; i++) {
    if (i == owner || lua_type(L, i) != LUA_TUSERDATA) continue;
    if (object_test(L, i) && !is_inside(L, owner, address)) { /* it may refer into this one instead */
      push_kept(L, index);
      if (object_test(L, i)->root != object_test(L, owner)->root) keep_object(L, index, i);
      lua_pop(L, 1);
    } else if (!object_test(L, i)) {
      lua_pushvalue(L, i);
      keep(L, index);
    }
  }
  if (m->argument_count && lua_istable(L, m->pins)) { /* temporaries that were made from tables */
    lua_pushvalue(L, m->pins);
    keep(L, index);
  }
  if (!owner) return;
  self->root = object_test(L, owner)->root;
  push_root(L, owner);
  lua_setiuservalue(L, index, OBJECT_ROOT);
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

/* Whether the root on top of the stack is of the class, or keeps an object that is. */
static bool leads_to_class(lua_State *L, const ctype *class) {
  int top = lua_gettop(L);
  bool found = object_test(L, top)->type->identity == class->identity;
  if (lua_getiuservalue(L, top, OBJECT_KEPT) == LUA_TTABLE) {
    for (lua_pushnil(L); !found && lua_next(L, top + 1); lua_pop(L, 1)) {
      const object *kept = object_test(L, -1);
      found = kept && kept->type->identity == class->identity;
    }
  }
  lua_settop(L, top);
  return found;
}

/* The result at `index` keeps the root on top of the stack, unless that would make `a = a:next()` a chain. */
static void keep_source(lua_State *L, int index) {
  if (leads_to_class(L, object_test(L, index)->type)) return;
  push_kept(L, index);
  keep_object(L, index, lua_gettop(L) - 1);
  lua_pop(L, 1);
}

/* A new object with pointers to classes, such as the results of a query, may point into the call's objects.
 * One of its own class passes on what it keeps. */
static void keep_sources(marshal *m, const object *self) {
  lua_State *L = m->L;
  int index = lua_gettop(L);
  for (int i = 1; i <= m->argument_count; i++, lua_settop(L, index)) {
    if (!object_test(L, i)) continue;
    push_root(L, i);
    keep_source(L, index);
    if (object_test(L, -1)->type->identity != self->type->identity) continue;
    if (lua_getiuservalue(L, -1, OBJECT_KEPT) != LUA_TTABLE) continue;
    for (lua_pushnil(L); lua_next(L, index + 2); lua_pop(L, 1)) {
      if (object_test(L, -1) && lua_rawequal(L, -1, -2)) keep_source(L, index);
    }
  }
}

static void push_pointer(marshal *m, const ctype *type, const void *from) {
  void *address = *(void *const *)from;
  call_thunk *destroy = (call_thunk *)detail_address(m, type, "destroy");
  if (!address) return lua_pushnil(m->L);
  if (!destroy && push_same(m, type, address)) return;
  object *self = push_object(m, type->target);
  self->address = address;
  if (destroy) {
    self->holder = address;
    self->destroy = destroy;
    if (m->argument_count && has_detail(m, type->target, "points_at_classes")) keep_sources(m, self);
    return;
  }
  const object *owner = m->argument_count ? object_test(m->L, 1) : NULL;
  bool is_field = owner && (uintptr_t)address - (uintptr_t)owner->address < owner->type->size;
  self->is_const = type->is_const || (is_field && owner->is_const);
  attach(m, self, address);
}

/* A class that has pointers and no destructor owns nothing, so it may be a view of an argument. */
static void push_bytes(marshal *m, const ctype *type, const void *from) {
  object *self = push_object(m, type->target);
  int index = lua_gettop(m->L);
  self->address = memcpy(value_push_memory(m->L, type->size, type->target->align), from, type->size);
  keep(m->L, index);
  if (has_detail(m, type->target, "has_addresses")) attach(m, self, NULL);
}

static void push_shared(marshal *m, const ctype *type, const void *from) {
  void *holder = *(void *const *)from;
  if (!holder) return lua_pushnil(m->L);
  object *self = push_object(m, type->target);
  self->holder = holder;
  self->destroy = (call_thunk *)detail_address(m, type, "destroy");
  self->is_const = type->is_const;
  self->address = run_operation(m->L, m->function, (call_thunk *)detail_address(m, type, "locate"), holder);
}

/* An object owns the std::function, and the Lua layer binds that. */
static void push_function(marshal *m, const ctype *type, const void *from) {
  lua_State *L = m->L;
  void *holder = *(void *const *)from;
  if (!holder) return lua_pushnil(L);
  object_push_detail(m, type, "bind");
  object *self = push_object(m, type);
  self->address = self->holder = holder;
  self->destroy = (call_thunk *)detail_address(m, type, "destroy");
  for (int i = 1, index = lua_gettop(L); i <= m->argument_count; i++) { /* it may have captured them */
    if (lua_type(L, i) != LUA_TUSERDATA) continue;
    lua_pushvalue(L, i);
    keep(L, index);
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

static void keep_unlisted(marshal *m, int keeper) {
  lua_State *L = m->L;
  int kept = lua_gettop(L);
  if (lua_istable(L, m->pins) && lua_rawgetp(L, m->pins, &unlisted_key) == LUA_TTABLE) {
    for (lua_pushnil(L); lua_next(L, kept + 1); lua_pop(L, 1)) {
      lua_copy(L, kept, -1);
      keep_object(L, keeper, kept + 2);
    }
  }
  lua_settop(L, kept);
}

/* `kept` has a byte for each parameter: 'a' to keep all that it is ever given, 'l' the latest, '-' none. */
static void keep_listed(marshal *m, int keeper, const void *instance, const char *kept,
                        const ctype *function) {
  lua_State *L = m->L;
  push_kept(L, keeper);
  for (int i = 0; kept[i]; i++) {
    if (kept[i] == '-' || lua_isnil(L, i + 1)) continue;
    if (object_test(L, i + 1)) {
      keep_object(L, keeper, i + 1);
      continue;
    }
    if (kept[i] == 'a')
      lua_pushvalue(L, i + 1);
    else
      lua_pushfstring(L, "%s %d %p", m->function, i, instance);
    lua_pushvalue(L, i + 1);
    lua_rawset(L, -3);
  }
  keep_unlisted(m, keeper);
  lua_pushfstring(L, "pins %p %p", function, instance);
  lua_pushvalue(L, m->pins);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

void object_attach_result(marshal *m, int result) {
  lua_State *L = m->L;
  int top = lua_gettop(L);
  luaL_checkstack(L, 12, NULL);
  cvalue *value = value_test(L, m->state, result);
  bool is_loose = value && value->is_pointer && value->root == value && !value->source;
  int owner = is_loose ? find_owner(m, value->address) : 0;
  if (owner) {
    push_view(L, owner);
    lua_pushvalue(L, result);
    value_attach(L, value, top + 1);
  }
  lua_settop(L, top);
}

void object_keep_arguments(marshal *m, const ctype *function, int result) {
  lua_State *L = m->L;
  int top = lua_gettop(L), keeper = has_detail(m, function, "is_constructor") ? result : 1;
  if (!object_test(L, keeper)) return;
  object_push_detail(m, function, "kept");
  push_root(L, keeper);
  keep_listed(m, top + 2, object_test(L, keeper)->address, lua_tostring(L, top + 1), function);
  lua_settop(L, top);
}

void object_keep_copies(marshal *m, const ctype *function, const void *wire) {
  lua_State *L = m->L;
  enum { COPIES = 1, ROOT, KEPT, KEY, EARLIER };
  int top = lua_gettop(L);
  object *copies = push_object(m, function->members[0].type->target); /* which no script ever sees */
  copies->holder = ((void *const *)wire)[0];
  copies->destroy = (call_thunk *)((void *const *)wire)[1];
  if (object_test(L, 1)) {
    push_root(L, 1);
    push_kept(L, top + ROOT);
    keep_object(L, top + ROOT, top + COPIES);
    lua_pushfstring(L, "copies %p %p", function, object_test(L, 1)->address);
    lua_pushvalue(L, top + KEY);
    if (lua_rawget(L, top + KEPT) != LUA_TNIL) {
      object_test(L, top + EARLIER)->keepers--;
      lua_pushnil(L);
      lua_rawset(L, top + KEPT);
    }
    lua_settop(L, top + KEY);
    lua_pushvalue(L, top + COPIES);
    lua_rawset(L, top + KEPT);
  }
  lua_settop(L, top);
}

/* For the Lua layer. */

/* complete(metatable, casts by the id of each base) */
static int lua_cxx_complete(lua_State *L) {
  lua_settop(L, 2);
  lua_rawsetp(L, 1, &class_key);
  luaL_setfuncs(L, (const luaL_Reg[]){{"__gc", object_gc}, {"__close", object_close}, {NULL, NULL}}, 0);
  return 1;
}

/* view(object) -> its fields, as a C value */
static int lua_cxx_view(lua_State *L) {
  const object *self = object_test(L, 1);
  if (!self) return 0;
  if (is_closed(self)) bind_raise(L, "the %s has been closed", self->root->type->name);
  push_view(L, 1);
  return 1;
}

/* inspect(value) -> an object's address, its metatable, and whether it is const and whether closed */
static int lua_cxx_inspect(lua_State *L) {
  const object *self = object_test(L, 1);
  if (!self) return 0;
  lua_pushlightuserdata(L, self->address);
  lua_getmetatable(L, 1);
  lua_pushboolean(L, self->is_const);
  lua_pushboolean(L, is_closed(self));
  return 4;
}

/* waiting_room() -> what a class's metatable has under that name */
static int lua_cxx_waiting_room(lua_State *L) {
  lua_newtable(L);
  lua_createtable(L, 0, 2);
  lua_pushliteral(L, "k");
  lua_setfield(L, -2, "__mode");
  lua_pushcfunction(L, waiting_room_gc);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  return 1;
}

/* disown(object) -> why Lua cannot give it up, or nothing once it has */
static int lua_cxx_disown(lua_State *L) {
  object *self = object_test(L, 1);
  const char *obstacle = self ? why_not_deletable(L, self) : "it is no object of a C++ class";
  lua_pushstring(L, obstacle);
  if (!self || obstacle) return 1;
  self->holder = NULL;
  self->is_disowned = true;
  return 0;
}

void object_add_functions(lua_State *L) {
  static const luaL_Reg functions[] = {{"complete", lua_cxx_complete},         {"view", lua_cxx_view},
                                       {"inspect", lua_cxx_inspect},           {"disown", lua_cxx_disown},
                                       {"waiting_room", lua_cxx_waiting_room}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}

void object_end_shares(marshal *m) {
  lua_State *L = m->L;
  for (size_t i = lua_istable(L, m->pins) ? lua_rawlen(L, m->pins) : 0; i > 0; i--, lua_pop(L, 1)) {
    lua_rawgeti(L, m->pins, (lua_Integer)i);
    loan *self = luaL_testudata(L, -1, "kiln.loan");
    if (self) end_share(self);
  }
}
