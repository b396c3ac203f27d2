/* The functions of kiln/reference.h that need Lua. Each does that part in a protected call, so no Lua error
 * passes through loaded code.
 *
 * One table in the registry, with weak values, leads from C back to Lua: it has the keepers of shared
 * storages, and the tensors that references were made from, each under its own address. */
#include "bind/call/reference.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <kiln/internal/node.h>

#include "bind/call/effects.h"
#include "bind/call/reference_parts.h"
#include "bind/call/runtime.h"
#include "bind/tensor/device.h"
#include "bind/tensor/object.h"
#include "bind/tensor/recorder.h"
#include "tensor/reference.h"

static const char shared_key; /* in the registry */

static void push_shared(lua_State *L) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  bind_push_weak_table(L, &shared_key, "v");
}

/* Pops a userdata, and keeps it under its address, which it returns. */
static const void *remember(lua_State *L) {
  const void *address = lua_touserdata(L, -1);
  push_shared(L);
  lua_insert(L, -2);
  lua_rawsetp(L, -2, address);
  lua_pop(L, 1);
  return address;
}

static int recall(lua_State *L, const void *address) {
  push_shared(L);
  int type = lua_rawgetp(L, -1, address);
  lua_remove(L, -2);
  return type;
}

/* From Lua. */

static kiln_reference *refer_to(lua_State *L, bind_state *state, const tensor *t) {
  kiln_reference *made = reference_to_tensor(t, state);
  if (!made) bind_raise(L, "%s", kiln_reference_error());
  return made;
}

kiln_reference *reference_take(lua_State *L, bind_state *state, int index, const char *caller) {
  const tensor *t = bind_tensor_check(L, state, index, caller);
  lua_getiuservalue(L, index, TENSOR_KEEPER);
  const void *keeper = remember(L);
  tensor_require_live(L, t, caller);
  kiln_reference *made = refer_to(L, state, t);
  reference_of(made)->share->keeper = keeper;
  return made;
}

kiln_reference *reference_take_argument(lua_State *L, bind_state *state, int index, const char *caller) {
  const tensor *t = bind_tensor_check(L, state, index, caller);
  lua_pushvalue(L, index);
  remember(L);
  reference *made = reference_of(reference_take(L, state, index, caller));
  made->origin = t;
  made->public.requires_grad = made->is_tracked = t->requires_grad;
  made->share->was_given = true;
  made->share->was_tracked |= t->requires_grad;
  return &made->public;
}

static bool is_same_view(const tensor *t, const reference *self) {
  const kiln_tensor *view = &self->public.view;
  bool is_same = tensor_is_live(t) && t->storage->share == self->share && t->view.data == view->data &&
                 t->dtype == self->dtype && t->view.ndim == view->ndim;
  for (int axis = 0; is_same && axis < view->ndim; axis++)
    is_same = t->shape[axis] == view->shape[axis] && t->strides[axis] == view->strides[axis];
  return is_same;
}

static void note_argument(marshal *m, tensor *t) {
  if (t->is_read_only)
    marshal_fail(m, NULL, "the tensor is read-only, and C++ may write to any that it gets; pass a copy");
  if (m->effects) effects_add(m, (use){ACCESS_UNKNOWN, .tensor = t});
  if (!tensor_on_cpu(t) && !m->saw_device) {
    m->device = t->view.device;
    m->saw_device = true;
  }
}

kiln_reference *reference_from_lua(marshal *m, int index) {
  index = lua_absindex(m->L, index);
  tensor *t = bind_tensor_test(m->L, m->state, index);
  if (!t) marshal_fail(m, NULL, "expected a tensor, got %s", tensor_push_description(m->L, index));
  if (!tensor_is_live(t)) marshal_fail(m, NULL, "%s", tensor_fate(t));
  note_argument(m, t);
  return reference_take_argument(m->L, m->state, index, m->function);
}

/* Whether it was made from this very Lua value, and not from a collected one that had its address. */
static bool is_current(const kiln_reference *held, const tensor *t) {
  return held && t->was_lent && reference_of(held)->origin == t && held->requires_grad == t->requires_grad &&
         is_same_view(t, reference_of(held));
}

kiln_reference *reference_lend(marshal *m, int index) {
  tensor *t = bind_tensor_test(m->L, m->state, index);
  if (!t || !tensor_is_live(t) || !m->call || !m->effects || m->step->outer) return NULL;
  tensor_share *share = t->storage->share;
  if (share && is_current(share->argument, t)) {
    note_argument(m, t);
    return share->argument;
  }
  for (int i = 0; i < m->effects->count; i++) { /* an earlier argument may be using the storage's one */
    const tensor *earlier = m->effects->uses[i].tensor;
    if (earlier && earlier->storage == t->storage) return NULL;
  }
  kiln_reference *made = reference_from_lua(m, index);
  share = reference_of(made)->share;
  kiln_reference_release(share->argument);
  t->was_lent = true;
  return share->argument = made;
}

/* To Lua. */

/* Pushes the keeper of the share's storage, if that is this state's and can still be reached. */
static bool push_keeper_of(lua_State *L, const bind_state *state, tensor_share *share) {
  if (share->user != state) return false;
  if (recall(L, share->keeper) != LUA_TNIL) return true;
  lua_pop(L, 1);
  if (share->user == state) tensor_share_unlink(share->storage); /* it awaits its finalizer */
  return false;
}

static void check_present(lua_State *L, const reference *self, const char *caller) {
  void *data;
  if (kiln_reference_data(&self->public, &data) != KILN_OK)
    bind_raise(L, "%s: %s", caller, kiln_reference_error());
}

static void add_storage(lua_State *L, bind_state *state, tensor *t, const reference *self,
                        const char *caller) {
  tensor_share *share = self->share;
  check_present(L, self, caller);
  if (share->is_lent) bind_raise(L, "%s: the tensor's memory is lent to another host; use a clone", caller);
  if (!device_is_known(state, t->view.device))
    bind_raise(L, "%s: Kiln has no device of type %d", caller, t->view.device.device_type);
  bool has_new_keeper = bind_tensor_add_storage(L, state, share->memory);
  lua_getiuservalue(L, -1, TENSOR_KEEPER);
  const void *keeper = lua_touserdata(L, -1);
  if (has_new_keeper)
    remember(L);
  else
    lua_pop(L, 1);
  if (!tensor_share_link(share, t->storage, state)) return; /* another host has a storage of its own */
  t->storage->guard = share->guard;
  share->keeper = keeper;
}

tensor *reference_push_view(lua_State *L, bind_state *state, const reference *self, const char *caller) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  check_present(L, self, caller);
  tensor *t = bind_tensor_push_bare(L, state);
  reference_describe(self, t);
  if (!push_keeper_of(L, state, self->share)) {
    add_storage(L, state, t, self, caller);
    return t;
  }
  lua_setiuservalue(L, -2, TENSOR_KEEPER);
  t->storage = self->share->storage;
  t->storage->references++;
  return t;
}

tensor *reference_push_origin(lua_State *L, const bind_state *state, const reference *self) {
  if (!self->origin) return NULL;
  recall(L, self->origin);
  tensor *t = bind_tensor_test(L, state, -1);
  if (t && is_same_view(t, self)) return t;
  lua_pop(L, 1);
  return NULL;
}

/* For the result on top of the stack. A loss counts as a write to the storage, so a mere view of an argument
 * gets a node that refuses gradients. If the call wrote to that argument, its effects have seen to it. */
static void lose_gradient(marshal *m, const effects *e, tensor *t, const tensor_share *share) {
  lua_State *L = m->L;
  if (dtype_kind_of(t->dtype) < KIND_FLOAT || (share->was_given && !share->was_tracked)) return;
  const char *loss = effects_push_loss(m, e, 0);
  if (share->was_tracked) {
    bind_push_field(L, "kiln.autograd.graph", "attach");
    lua_pushvalue(L, -3);
    lua_createtable(L, 0, 2);
    lua_pushstring(L, m->function);
    lua_setfield(L, -2, "name");
    lua_pushstring(L, loss);
    lua_setfield(L, -2, "fault");
    lua_pushboolean(L, true);
    lua_call(L, 3, 0);
  } else if (!tensor_note_loss(t->storage, tensor_range_of(t), loss)) {
    bind_raise(L, "not enough memory");
  }
  lua_pop(L, 1);
}

static void check_guard(marshal *m, const guard *g) {
  if (!guard_any(guard_damage(g))) return;
  bool is_past_end = guard_any(guard_difference(g, g->end));
  guard_restore(g);
  bind_raise(m->L, "%s: a write went %s of its result, whose memory has %I bytes", m->function,
             is_past_end ? "past the end" : "before the start", (lua_Integer)(g->end - g->start));
}

void reference_push(marshal *m, const kiln_reference *public, const effects *e) {
  const reference *self = reference_of(public);
  if (reference_push_origin(m->L, m->state, self)) return;
  tensor *t = reference_push_view(m->L, m->state, self, m->function);
  check_guard(m, &t->storage->guard);
  if (e && e->loses_gradient) lose_gradient(m, e, t, self->share);
}

/* Running Lua for loaded code. */

bool reference_run_lua(const char *what, lua_CFunction function, void *job, int index, int results) {
  call *c = call_current();
  if (!c || c->parent)
    return error_set(reference_error(), "%s works only on the thread of a call from Kiln%s", what,
                     c ? ", and not inside a parallel loop" : "");
  lua_State *L = c->L;
  if (!lua_checkstack(L, 8)) return error_no_memory(reference_error());
  int saved_errno = errno;
  fault_current = NULL;
  lua_pushcfunction(L, function);
  lua_pushlightuserdata(L, job);
  int first = lua_gettop(L);
  if (index > 0) lua_pushvalue(L, index);
  if (index == REFERENCE_TYPES_AND_PINS)
    lua_pushvalue(L, c->marshal->owner), lua_pushvalue(L, c->marshal->pins);
  c->state->callbacks_running++;
  bool ok = lua_pcall(L, lua_gettop(L) - first + 1, results, 0) == LUA_OK;
  c->state->callbacks_running--;
  if (!ok) {
    error_set(reference_error(), "%s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "it failed");
    lua_pop(L, 1);
  }
  fault_current = &c->guard;
  errno = saved_errno;
  return ok;
}

kiln_device reference_device_with_number(lua_State *L, bind_state *state, kiln_device device) {
  if (device.device_type == KILN_CPU) return KILN_DEVICE_CPU;
  if (device.device_id < 0) device.device_id = device_open(L, state, device.device_type)->current;
  return device;
}

typedef struct making {
  tensor wanted;
  kiln_reference *made;
} making;

static int make_on_device(lua_State *L) {
  making *job = lua_touserdata(L, 1);
  bind_state *state = bind_state_of(L);
  const tensor *wanted = &job->wanted;
  kiln_device device = reference_device_with_number(L, state, wanted->view.device);
  tensor *t = bind_tensor_new(L, state, wanted->dtype, device, wanted->view.ndim, wanted->shape);
  job->made = refer_to(L, state, t);
  bind_tensor_release(t);
  return 0;
}

kiln_reference *kiln_reference_new(kiln_dtype dtype, kiln_device device, int ndim, const int64_t *shape) {
  dtype_id id = reference_check_dtype(dtype);
  if (id == DTYPE_NONE) return NULL;
  if (device.device_type == KILN_CPU) {
    const call *c = call_current();
    const bind_tensors *tensors = c ? (c->parent ? c->parent : c)->state->tensors : NULL;
    return reference_new_on_cpu(tensors ? tensors->heap : NULL, id, ndim, shape);
  }
  making job = {.made = NULL};
  if (tensor_describe(&job.wanted, id, device, ndim, shape, NULL, reference_error()))
    reference_run_lua("making a tensor on a device", make_on_device, &job, 0, 0);
  return job.made;
}

/* Whether the gradient graph must hear that the running call uses this tensor, which it was not given. */
static bool needs_following(const reference *self) {
  if (!atomic_load_explicit(&self->share->user, memory_order_relaxed)) return false;
  const call *c = call_current();
  if (!c || c->parent || self->share->user != c->state || !self->share->keeper) return false;
  tensor_storage *storage = self->share->storage;
  bool loses_gradient = c->marshal && c->marshal->effects->loses_gradient;
  if (!storage->watchers && !self->is_tracked && !loses_gradient) return false;
  tensor t;
  reference_describe(self, &t);
  return effects_follow_kept(c, storage, tensor_range_of(&t), self->is_tracked);
}

typedef struct kept_use {
  call *call;
  const reference *tensor;
} kept_use;

static int add_kept(lua_State *L) {
  const kept_use *job = lua_touserdata(L, 1);
  reference_push_view(L, job->call->state, job->tensor, job->call->function->name);
  effects_add_kept(job->call, job->tensor->is_tracked);
  return 0;
}

bool reference_follow(const kiln_reference *public) {
  const reference *self = reference_of(public);
  return !needs_following(self) ||
         reference_run_lua("using a tensor", add_kept, &(kept_use){call_current(), self}, 0, 0);
}

/* What loaded code gets as kiln_reference_data. */
static kiln_status data_for_call(const kiln_reference *self, void **data) {
  return kiln_reference_data(self, data) == KILN_OK && reference_follow(self) ? KILN_OK : KILN_ERROR;
}

kiln_status kiln_reference_begin_write(const kiln_reference *self) {
  tensor_share *share = reference_of(self)->share;
  const call *c = call_current();
  if (share->is_read_only) {
    error_set(reference_error(), "the tensor is a view of read-only memory; write to a clone");
    return KILN_ERROR;
  }
  if (c && !c->parent && share->user == c->state) share->storage->version++;
  return KILN_OK;
}

static int refer_to_argument(lua_State *L) {
  *(kiln_reference **)lua_touserdata(L, 1) =
      reference_take_argument(L, bind_state_of(L), 2, "kiln_reference_argument");
  return 0;
}

_Static_assert(offsetof(reference, shape) != offsetof(tensor, shape), "a view's shape tells whose it is");

kiln_reference *kiln_reference_argument(const kiln_tensor *argument) {
  if (argument && (uintptr_t)argument->shape - (uintptr_t)argument == offsetof(reference, shape))
    return kiln_reference_retain((kiln_reference *)argument);
  const call *c = call_current();
  kiln_reference *made = NULL;
  int index = c && !c->parent && argument ? lua_gettop(c->L) : 0;
  while (index > 0 && lua_touserdata(c->L, index) != argument) index--;
  if (index)
    reference_run_lua("kiln_reference_argument", refer_to_argument, &made, index, 0);
  else
    error_set(reference_error(), "the tensor is not an argument of the call that this thread is running");
  return made;
}

static int push_output(lua_State *L) {
  reference_push_view(L, bind_state_of(L), lua_touserdata(L, 1), "kiln_reference_output");
  return 1;
}

kiln_status kiln_reference_output(const kiln_reference *self) {
  if (!reference_run_lua("kiln_reference_output", push_output, reference_of(self), 0, 1)) return KILN_ERROR;
  call_current()->outputs++;
  return KILN_OK;
}

/* Takes the reference and its new source. The old storage is left to the collector, since the call's caller
 * may have passed the same data twice. */
static int assign_origin(lua_State *L) {
  const reference *const *pair = lua_touserdata(L, 1);
  bind_state *state = bind_state_of(L);
  const tensor *source = reference_push_view(L, state, pair[1], "resizing");
  tensor *t = reference_push_origin(L, state, pair[0]);
  if (!t) return 0;
  recorder_refuse_in_step(L, state, "a native call", "resizes an argument");
  if (t->has_fixed_shape)
    bind_raise(L, "an array of the host's cannot be resized or reshaped in place; return a new tensor");
  if (lua_getiuservalue(L, -1, TENSOR_HISTORY) != LUA_TNIL)
    bind_raise(L, "a tensor that has or requires gradients cannot be resized; pass t:detach()");
  lua_getiuservalue(L, 2, TENSOR_KEEPER);
  lua_setiuservalue(L, 3, TENSOR_KEEPER);
  t->storage->references--;
  tensor_alias(t, source);
  bind_tensor_release(lua_touserdata(L, 2));
  pair[1]->share->was_given = true;
  return 0;
}

kiln_status kiln_reference_assign(kiln_reference *self, const kiln_reference *source) {
  const reference *pair[] = {reference_of(self), reference_of(source)};
  if (pair[0]->origin && !reference_run_lua("resizing a tensor from Lua", assign_origin, pair, 0, 0))
    return KILN_ERROR;
  reference_assign(reference_of(self), pair[1]);
  return KILN_OK;
}

void kiln_abandon(void) {
  if (!fault_target()) abort(); /* as the loaded code asks, since there is nowhere to return to */
  runtime_abandon(call_current(), __builtin_return_address(0), "kiln_abandon was called");
}

void reference_add_symbols(lua_State *L) {
  static const named_address functions[] = {
      {"kiln_reference_error", (void *)kiln_reference_error},
      {"kiln_reference_retain", (void *)kiln_reference_retain},
      {"kiln_reference_release", (void *)kiln_reference_release},
      {"kiln_reference_data", (void *)data_for_call},
      {"kiln_reference_new", (void *)kiln_reference_new},
      {"kiln_reference_borrow", (void *)kiln_reference_borrow},
      {"kiln_reference_adopt", (void *)kiln_reference_adopt},
      {"kiln_reference_view", (void *)kiln_reference_view},
      {"kiln_reference_assign", (void *)kiln_reference_assign},
      {"kiln_reference_argument", (void *)kiln_reference_argument},
      {"kiln_reference_output", (void *)kiln_reference_output},
      {"kiln_abandon", (void *)kiln_abandon},
      {"kiln_reference_begin_write", (void *)kiln_reference_begin_write},
      {"kiln_apply", (void *)kiln_apply},
      {"kiln_node_pause", (void *)kiln_node_pause},
      {"kiln_node_begin", (void *)kiln_node_begin},
      {"kiln_node_end", (void *)kiln_node_end},
      {NULL, NULL}};
  runtime_add_symbols(L, functions);
}
