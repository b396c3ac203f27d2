#include "bind/call/effects.h"

#include <stdio.h>

#include "base/hash.h"
#include "bind/call/cvalue.h"
#include "bind/call/frame.h"
#include "bind/tensor/device.h"
#include "bind/tensor/graph.h"
#include "bind/tensor/in_flight.h"

enum { MAX_STORED_DEPTH = 4, DEVICE_CHUNK_BYTES = 1 << 20 };

static const tensor_range EVERYWHERE = {0, UINTPTR_MAX};

static const char stored_type[] = "kiln.stored_tensor";

typedef struct stored_tensor {
  tensor *original, *alias;
  access_kind access;
} stored_tensor;

void effects_grow(marshal *m) {
  effects *e = m->effects;
  use *grown = lua_newuserdatauv(m->L, 2 * (size_t)e->capacity * sizeof(use), 0);
  marshal_pin(m);
  e->uses = memcpy(grown, e->uses, (size_t)e->count * sizeof(use));
  e->capacity *= 2;
}

void effects_pin_stored(marshal *m, tensor *t, tensor *alias, access_kind access) {
  static const luaL_Reg no_methods[] = {{NULL, NULL}};
  stored_tensor *note = bind_new_object(m->L, sizeof *note, 0, stored_type, no_methods);
  *note = (stored_tensor){t, alias, access};
  marshal_pin(m);
  m->stores_tensors = true;
}

/* The search for stored tensors alternates between two kinds of table. At an even depth is a value's table of
 * pins, with an entry for each pointer in it; at an odd depth is the list of what one pointer needs. */
static void add_stored_in(marshal *m, int visited, int depth);

/* Pops something that a C value has pinned. */
static void add_pinned(marshal *m, int visited, int depth) {
  lua_State *L = m->L;
  const stored_tensor *note = luaL_testudata(L, -1, stored_type);
  const cvalue *value = value_test(L, m->state, -1);
  tensor *returned = bind_tensor_test(L, m->state, -1);
  if (value && value->root->owns_memory) {
    lua_pushboolean(L, true);
    lua_setfield(L, visited, "may_change");
  }
  if (note) {
    /* A struct is passed to many functions, of which few write through any one field. A kernel's writes
     * cannot be looked for without waiting for it. */
    bool is_unsure = note->access == ACCESS_WRITE && !m->for_kernel;
    tensor *t = tensor_is_live(note->original) ? note->original : note->alias;
    if (tensor_is_live(t)) effects_add(m, (use){is_unsure ? ACCESS_UNKNOWN : note->access, .tensor = t});
  } else if (returned && depth % 2 == 0) { /* C made the pointer, from a tensor that it was given */
    if (tensor_is_live(returned))
      effects_add(m, (use){m->for_kernel ? ACCESS_READ : ACCESS_UNKNOWN, .tensor = returned});
  } else if (value && value->root->stores_tensors && depth < MAX_STORED_DEPTH) {
    value_push_pins(L, lua_gettop(L));
    add_stored_in(m, visited, depth + 1);
  } else if (lua_istable(L, -1) && depth % 2 == 0) { /* the list for one pointer, not a table in that list */
    lua_pushvalue(L, -1);
    add_stored_in(m, visited, depth + 1);
  }
  lua_pop(L, 1);
}

/* Pops a table of pins. Several pointers may share one, and values may point to each other. */
static void add_stored_in(marshal *m, int visited, int depth) {
  lua_State *L = m->L;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  int table = lua_gettop(L);
  if (lua_rawgetp(L, visited, lua_topointer(L, table)) == LUA_TNIL) {
    lua_pushvalue(L, table); /* which also keeps its tensors, should a callback change the value */
    lua_rawsetp(L, visited, lua_topointer(L, table));
    while (lua_next(L, table)) add_pinned(m, visited, depth);
  }
  lua_settop(L, table - 1);
}

/* A search's result is kept among the value's pins, as an array of uses, for the calls that follow. This adds
 * those of the one on top of the stack, unless one of its tensors has been freed. */
static bool add_summary(marshal *m) {
  const use *uses = lua_touserdata(m->L, -1), *end = uses + lua_rawlen(m->L, -1) / sizeof(use);
  for (const use *u = uses; u < end; u++) {
    if (!tensor_is_live(u->tensor)) return false;
  }
  for (const use *u = uses; u < end; u++) effects_add(m, *u);
  return true;
}

/* Pushes what keeps the tensors that it finds. A result that depends on another value's pins is not kept. */
static void search(marshal *m, int pins) {
  lua_State *L = m->L;
  int first = m->effects->count;
  lua_newtable(L);
  int visited = lua_gettop(L);
  lua_pushvalue(L, pins);
  add_stored_in(m, visited, 0);
  if (lua_getfield(L, visited, "may_change") == LUA_TNIL && m->call) {
    size_t size = (size_t)(m->effects->count - first) * sizeof(use);
    memcpy(lua_newuserdatauv(L, size, 1), m->effects->uses + first, size);
    lua_pushvalue(L, visited);
    lua_setiuservalue(L, -2, 1);
    lua_rawseti(L, pins, PINS_SUMMARY);
  }
  lua_settop(L, visited);
}

void effects_add_stored(marshal *m, int index) {
  lua_State *L = m->L;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  int pins = value_push_pins(L, index);
  if (!m->call || lua_rawgeti(L, pins, PINS_SUMMARY) == LUA_TNIL || !add_summary(m)) search(m, pins);
  lua_copy(L, -1, pins);
  lua_settop(L, pins);
  /* Between a call's arguments nothing else is on the stack, which holds a value for less than a pin does. */
  if (!m->call || !m->step->argument) marshal_pin(m);
}

void effects_check_untracked(marshal *m) {
  if (m->with_gradient && bind_tensor_is_followed(m->L, m->state, m->with_gradient))
    marshal_fail(m, NULL,
                 "no gradient would come back to the tensor from here; if none is wanted, store t:detach()");
}

/* The tensor whose storage a use reaches, if there is one and it has not been freed. */
static tensor *tensor_of(const use *u) {
  tensor *t = u->value ? u->value->root->viewed : u->tensor;
  return t && tensor_is_live(t) ? t : NULL;
}

static tensor_range range_of(const use *u) {
  return u->value ? EVERYWHERE : tensor_range_of(u->tensor);
}

static const char *push_argument(marshal *m, int argument) {
  const char *name = m->effects->function->members[argument - 1].name;
  return lua_pushfstring(m->L, name ? "argument %d '%s'" : "argument %d", argument, name);
}

static uint64_t digest_of(marshal *m, const tensor *t) {
  tensor_range range = tensor_range_of(t);
  if (tensor_on_cpu(t)) return hash_number((void *)range.low, range.high - range.low);
  size_t left = range.high - range.low, chunk = left < DEVICE_CHUNK_BYTES ? left : DEVICE_CHUNK_BYTES;
  void *copy = lua_newuserdatauv(m->L, chunk, 0);
  uint64_t digests[2] = {0};
  for (size_t size; left && tensor_is_live(t); left -= size) {
    size = left < chunk ? left : chunk;
    device_move_bytes(
        m->L, m->state,
        (device_transfer){copy, (void *)(range.high - left), KILN_DEVICE_CPU, t->view.device, size},
        m->function);
    digests[1] = hash_number(copy, size);
    digests[0] = hash_number(digests, sizeof digests);
  }
  lua_pop(m->L, 1);
  return digests[0];
}

/* Finds out whether the call reads anything that a gradient should reach. */
static void find_source(marshal *m) {
  effects *e = m->effects;
  for (int i = 0; i < e->count; i++) {
    const tensor *t = tensor_of(&e->uses[i]);
    if (!t || !(t->requires_grad || t->storage->has_loss)) continue;
    if (t->requires_grad && bind_tensor_is_followed(m->L, m->state, t)) {
      e->loses_gradient = true;
      e->inherited = NULL;
      return;
    }
    const char *loss = tensor_is_live(t) ? tensor_loss_within(t, range_of(&e->uses[i])) : NULL;
    if (!loss || e->inherited) continue;
    const char *kept = lua_pushstring(m->L, loss);
    marshal_pin(m);
    e->loses_gradient = bind_tensor_is_followed(m->L, m->state, NULL);
    e->inherited = kept;
  }
}

const char *effects_push_loss(marshal *m, const effects *e, int argument) {
  if (e->inherited) return lua_pushstring(m->L, e->inherited);
  return lua_pushfstring(m->L,
                         "no gradient passes through %s, which computed %s from a tensor that requires "
                         "gradients. Give it one with kiln.differentiable; if none is wanted, call it inside "
                         "kiln.no_grad or pass it t:detach()",
                         m->function, argument ? push_argument(m, argument) : "its result");
}

static void note_loss(marshal *m, tensor *t, tensor_range range, int argument) {
  lua_State *L = m->L;
  int top = lua_gettop(L);
  const char *loss = effects_push_loss(m, m->effects, argument);
  if (tensor_is_live(t) && !tensor_note_loss(t->storage, range, loss)) bind_raise(L, "not enough memory");
  lua_settop(L, top);
}

static bool can_lose_gradient(const use *u, const tensor *t) {
  return u->value || (!t->requires_grad && dtype_kind_of(t->dtype) >= KIND_FLOAT);
}

static void note_write(marshal *m, const use *u, tensor *t) {
  lua_State *L = m->L;
  bool was_watched = tensor_is_watched(t->storage);
  t->storage->version++;
  if (m->effects->loses_gradient && can_lose_gradient(u, t)) note_loss(m, t, range_of(u), u->argument);
  if (!tensor_is_live(t) || !was_watched || t->is_internal) return;
  const char *argument = push_argument(m, u->argument);
  const char *writer = lua_pushfstring(L,
                                       u->access == ACCESS_WRITE ? "%s was given it as %s, which is not const"
                                                                 : "%s wrote to it through %s",
                                       m->function, argument);
  if (tensor_is_live(t) && !tensor_note_writer(t->storage, writer)) bind_raise(L, "not enough memory");
  lua_pop(L, 2);
}

/* A C value that is passed by itself may be looked at with kiln.view later, so it needs a storage now. */
static void prepare_for_views(marshal *m, const use *u) {
  if (!u->value || !u->value->address || value_test(m->L, m->state, u->argument) != u->value) return;
  value_push_base(m, u->argument);
  lua_pop(m->L, 1);
}

static void compare_later(marshal *m, use *u, const tensor *t) {
  u->digest = digest_of(m, t);
  u->is_compared = m->effects->compares = true;
}

/* effects_begin, when a gradient is involved. */
static __attribute__((noinline)) void begin_with_gradients(marshal *m) {
  effects *e = m->effects;
  luaL_checkstack(m->L, LUA_MINSTACK, NULL);
  find_source(m);
  for (use *u = e->uses; u < e->uses + e->count; u++) {
    if (u->access == ACCESS_WRITE && e->loses_gradient) prepare_for_views(m, u);
    tensor *t = tensor_of(u);
    if (t && u->access == ACCESS_WRITE) note_write(m, u, t);
    if (!t || u->access != ACCESS_UNKNOWN) continue;
    u->version = t->storage->version;
    /* Reading a device's memory makes it wait, so for a watched tensor that is left until a launch. */
    if ((tensor_is_watched(t->storage) && tensor_on_cpu(t)) || (e->loses_gradient && can_lose_gradient(u, t)))
      compare_later(m, u, t);
  }
}

void effects_begin(marshal *m) {
  const effects *e = m->effects;
  const use *end = e->uses + e->count;
  bool has_gradients = false;
  for (const use *u = e->uses; u < end; u++) {
    const tensor *t = tensor_of(u);
    has_gradients |= t && (t->requires_grad || t->storage->has_loss || t->storage->watchers);
  }
  if (has_gradients) begin_with_gradients(m);
  for (const use *u = e->uses; u < end; u++) {
    const tensor *t = tensor_of(u);
    if (u->tensor && !t) /* a finalizer has run since its check */
      marshal_fail(m, NULL, "%s: the tensor has been freed", push_argument(m, u->argument));
    if (t && u->access == ACCESS_WRITE && !has_gradients) t->storage->version++;
  }
}

/* Whether a kernel's argument holds a pointer, not to const, into the range. */
static bool may_write_within(const ctype *type, const char *bytes, tensor_range range) {
  if (!type->has_pointers) return false;
  if (type->kind == CTYPE_POINTER) {
    uintptr_t address;
    memcpy(&address, bytes, sizeof address);
    return !type->is_const && range.low <= address && address < range.high;
  }
  bool is_array = type->kind == CTYPE_ARRAY;
  for (int64_t i = 0; i < (is_array ? type->count : type->member_count); i++) {
    const ctype *part = is_array ? type->target : type->members[i].type;
    if (may_write_within(part, bytes + (is_array ? (size_t)i * part->size : type->members[i].offset), range))
      return true;
  }
  return false;
}

void effects_before_launch(marshal *m, const ctype *kernel, void **arguments) {
  const effects *e = m->effects;
  for (use *u = e->uses; u < e->uses + e->count; u++) {
    const tensor *t = tensor_of(u);
    if (!t || u->access != ACCESS_UNKNOWN || !tensor_is_watched(t->storage)) continue;
    for (int i = 0; i < kernel->member_count && !u->is_compared; i++) {
      if (may_write_within(kernel->members[i].type, arguments[i], tensor_range_of(t))) compare_later(m, u, t);
    }
  }
}

use *effects_find_exposed(const marshal *m, const void *argument, size_t size) {
  const effects *e = m->effects;
  for (use *u = e->uses; u < e->uses + e->count; u++) {
    const tensor *t = tensor_of(u);
    if (!t || u->access != ACCESS_UNKNOWN || u->is_compared || !tensor_is_watched(t->storage)) continue;
    tensor_range range = tensor_range_of(t);
    for (uintptr_t address, at = 0; at + sizeof address <= size; at += sizeof address) {
      memcpy(&address, (const char *)argument + at, sizeof address);
      if (range.low <= address && address < range.high) return u;
    }
  }
  return NULL;
}

void effects_compare_later(marshal *m, use *u) {
  compare_later(m, u, tensor_of(u));
}

void effects_note_device_write(const marshal *m, const void *address) {
  for (const use *u; (u = effects_find_exposed(m, &address, sizeof address));) {
    char writer[256];
    snprintf(writer, sizeof writer, "%s wrote to it through argument %d", m->function, u->argument);
    tensor_of(u)->storage->version++;
    tensor_note_writer(tensor_of(u)->storage, writer);
  }
}

/* Kept tensors. The call's list has a view of each, followed by its digest. */

static bool covers(const tensor *t, const tensor_storage *storage, tensor_range range) {
  if (!t || !tensor_is_live(t) || t->storage != storage) return false;
  return tensor_range_of(t).low <= range.low && range.high <= tensor_range_of(t).high;
}

static bool is_listed(const call *c, const tensor_storage *storage, tensor_range range) {
  lua_State *L = c->L;
  if (!c->kept || !lua_checkstack(L, 2)) return false;
  bool found = false;
  lua_rawgeti(L, LUA_REGISTRYINDEX, c->kept);
  for (int i = 1; !found && i <= (int)lua_rawlen(L, -1); i += 2) {
    lua_rawgeti(L, -1, i);
    found = covers(lua_touserdata(L, -1), storage, range);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
  return found;
}

bool effects_follow_kept(const call *c, tensor_storage *storage, tensor_range range, bool is_tracked) {
  const effects *e = c->marshal ? c->marshal->effects : NULL;
  if (range.low == range.high) return false;
  if (!tensor_is_watched(storage) && !(e && (e->loses_gradient || is_tracked))) return false;
  for (int i = 0; e && i < e->count; i++) {
    if (covers(tensor_of(&e->uses[i]), storage, range)) return false;
  }
  return !is_listed(c, storage, range);
}

/* A gradient should reach whatever the call writes from now on. */
static void start_losing_gradient(marshal *m) {
  effects *e = m->effects;
  e->loses_gradient = true;
  for (use *u = e->uses; u < e->uses + e->count; u++) {
    tensor *t = tensor_of(u);
    if (!t || !can_lose_gradient(u, t)) continue;
    if (u->access == ACCESS_WRITE) note_loss(m, t, range_of(u), u->argument);
    if (u->access == ACCESS_UNKNOWN && !u->is_compared) compare_later(m, u, t);
  }
}

static marshal marshal_of(const call *c) {
  return c->marshal ? *c->marshal : (marshal){.L = c->L, .state = c->state, .function = c->function->name};
}

void effects_add_kept(call *c, bool is_tracked) {
  lua_State *L = c->L;
  marshal m = marshal_of(c);
  const tensor *t = lua_touserdata(L, -1);
  if (is_tracked && m.effects && !m.effects->loses_gradient && bind_tensor_is_followed(L, c->state, t))
    start_losing_gradient(&m);
  bool may_lose = m.effects && m.effects->loses_gradient && !is_tracked;
  if (may_lose || tensor_is_watched(t->storage))
    lua_pushinteger(L, (lua_Integer)digest_of(&m, t));
  else
    lua_pushboolean(L, false);
  if (!c->kept) {
    lua_newtable(L);
    c->kept = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  lua_rawgeti(L, LUA_REGISTRYINDEX, c->kept);
  lua_insert(L, -3);
  lua_Integer count = (lua_Integer)lua_rawlen(L, -3) & ~1;
  lua_insert(L, -2);
  lua_rawseti(L, -3, count + 1);
  lua_rawseti(L, -2, count + 2);
  lua_pop(L, 1);
}

static void note_kept_write(marshal *m, tensor *t) {
  t->storage->version++;
  if (m->effects && m->effects->loses_gradient && dtype_kind_of(t->dtype) >= KIND_FLOAT)
    note_loss(m, t, tensor_range_of(t), 0);
  const char *writer = lua_pushfstring(m->L, "%s had kept it, and wrote to it", m->function);
  if (tensor_is_live(t) && !tensor_note_writer(t->storage, writer)) bind_raise(m->L, "not enough memory");
  lua_pop(m->L, 1);
}

void effects_finish_kept(call *c) {
  lua_State *L = c->L;
  marshal m = marshal_of(c);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_rawgeti(L, LUA_REGISTRYINDEX, c->kept);
  luaL_unref(L, LUA_REGISTRYINDEX, c->kept);
  c->kept = 0;
  for (int i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i += 2) {
    tensor *t = lua_touserdata(L, -1);
    bool is_compared = lua_rawgeti(L, -2, i + 1) == LUA_TNUMBER && tensor_is_live(t);
    if (is_compared && digest_of(&m, t) != (uint64_t)lua_tointeger(L, -1) && tensor_is_live(t))
      note_kept_write(&m, t);
    bind_tensor_release(t);
    lua_pop(L, 2);
  }
  lua_pop(L, 2);
}

static void compare_uses(marshal *m) {
  for (use *u = m->effects->uses; u < m->effects->uses + m->effects->count; u++) {
    if (!u->is_compared || !tensor_of(u)) continue;
    uint64_t before = u->digest;
    u->digest = digest_of(m, u->tensor);
    if (u->digest != before && tensor_of(u)) note_write(m, u, u->tensor);
  }
}

void effects_settle(call *c) {
  if (c->kept) effects_finish_kept(c);
  luaL_checkstack(c->L, LUA_MINSTACK, NULL);
  compare_uses(c->marshal);
}

static const guard *guard_of(const use *u) {
  if (u->value) return &u->value->root->guard;
  if (!u->tensor) return &u->copy;
  return u->tensor->storage ? &u->tensor->storage->guard : NULL;
}

/* A broken guard. `number` is the argument's, or minus the output's. */
typedef struct breach {
  int number;
  bool is_past_end;
  size_t size;
} breach;

/* A long overrun breaks the guard before the next tensor too, so one past an end is the likelier cause. */
static inline void inspect(breach *found, const guard *g, int number) {
  if (!g || !guard_any(guard_damage(g))) return;
  bool is_past_end = guard_any(guard_difference(g, g->end));
  if (!found->number || (is_past_end && !found->is_past_end))
    *found = (breach){number, is_past_end, (size_t)(g->end - g->start)};
  guard_restore(g);
}

static breach find_breach(marshal *m, int first, int outputs) {
  const effects *e = m->effects;
  breach found = {0};
  for (const use *u = e->uses; u < e->uses + e->count; u++) {
    if (u->access != ACCESS_READ) inspect(&found, guard_of(u), u->argument);
  }
  for (int i = 0; i < outputs; i++)
    inspect(&found, guard_of(&(use){.tensor = lua_touserdata(m->L, first + i)}), -1 - i);
  return found;
}

static void note_results(marshal *m, int first, int outputs, bool faulted) {
  lua_State *L = m->L;
  const effects *e = m->effects;
  breach found = find_breach(m, first, outputs);
  if (!found.number && !e->compares && !e->loses_gradient) return;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  compare_uses(m);
  for (int i = 0; e->loses_gradient && i < outputs; i++) {
    tensor *output = lua_touserdata(L, first + i);
    if (dtype_kind_of(output->dtype) >= KIND_FLOAT) note_loss(m, output, tensor_range_of(output), 0);
  }
  if (!found.number || faulted) return;
  const char *place =
      found.number > 0 ? push_argument(m, found.number) : lua_pushfstring(L, "output %d", -found.number);
  marshal_fail(m, NULL, "a write went %s of %s, whose memory has %I bytes",
               found.is_past_end ? "past the end" : "before the start", place, (lua_Integer)found.size);
}

void effects_finish(marshal *m, int first, int outputs, bool faulted) {
  note_results(m, first, outputs, faulted);
  const effects *e = m->effects;
  for (const use *u = e->uses; !faulted && u < e->uses + e->count; u++)
    in_flight_check(m->L, u->tensor, KILN_SIM_HOST_MAY_HAVE_USED, m->function);
}

/* The tensor that views will share, if the value on top of the stack stands for memory that is new to Lua. */
static tensor *base_of_new_value(marshal *m) {
  const cvalue *value = value_test(m->L, m->state, -1);
  if (!value || value->root != value || value->source) return NULL;
  value_push_base(m, lua_gettop(m->L));
  lua_pop(m->L, 1);
  return value->viewed;
}

void effects_note_result(marshal *m, effects *e) {
  tensor *base = base_of_new_value(m);
  m->effects = e;
  if (base) note_loss(m, base, EVERYWHERE, 0);
}

void effects_note_loaded(marshal *m, const cvalue *container) {
  const tensor *whole = tensor_of(&(use){.value = container->root});
  if (!whole || !tensor_loss_within(whole, EVERYWHERE)) return;
  const tensor *base = base_of_new_value(m);
  const char *loss = base && tensor_is_live(whole) ? tensor_loss_within(whole, EVERYWHERE) : NULL;
  if (loss && !tensor_note_loss(base->storage, EVERYWHERE, loss)) bind_raise(m->L, "not enough memory");
}
