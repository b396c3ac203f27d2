/* The functions of kiln/internal/node.h. They turn references into Lua's tensors and back, and
 * lua/kiln/cxx/nodes.lua makes the nodes. What that keeps during a call is among the call's pins. */
#include <kiln/internal/node.h>

#include "bind/call/effects.h"
#include "bind/call/frame.h"
#include "bind/call/reference_parts.h"

static const char NODES[] = "kiln.cxx.nodes", record_key;

/* On the stack of `begin` and `end`. */
enum { JOB = 1, TYPES, PINS, RECORD };

typedef struct beginning {
  const call *call;
  kiln_reference *const *inputs;
  int count, *place;
} beginning;

typedef struct ending {
  call *call;
  const kiln_node *node;
  kiln_node_context *unowned; /* until Lua has it */
} ending;

/* Pushes the table of the versions at which the call's tensors are what the graph takes them to be. */
static void push_versions(lua_State *L, const effects *e) {
  lua_createtable(L, 0, e->count);
  for (const use *u = e->uses; u < e->uses + e->count; u++) {
    if (!u->tensor) continue;
    lua_pushinteger(L, (lua_Integer)u->version);
    lua_rawsetp(L, -2, u->tensor);
  }
}

static void push_input(lua_State *L, const bind_state *state, const reference *self) {
  lua_createtable(L, 0, 3);
  if (!self || dtype_kind_of(self->dtype) < KIND_FLOAT) return;
  bind_set_boolean(L, "is_inexact", true);
  tensor *t = reference_push_origin(L, state, self);
  if (!t) return;
  lua_setfield(L, -2, "tensor");
  lua_pushlightuserdata(L, t);
  lua_setfield(L, -2, "address");
}

static int begin(lua_State *L) {
  const beginning *job = lua_touserdata(L, JOB);
  if (lua_isnil(L, PINS)) lua_newtable(L), lua_replace(L, PINS);
  if (lua_rawgetp(L, PINS, &record_key) == LUA_TNIL) {
    lua_pop(L, 1);
    bind_push_field(L, NODES, "new_record");
    lua_getiuservalue(L, TYPES, CTYPE_KEEP);
    push_versions(L, job->call->marshal->effects);
    lua_call(L, 2, 1);
    lua_pushvalue(L, RECORD);
    lua_rawsetp(L, PINS, &record_key);
  }
  bind_push_field(L, NODES, "begin");
  lua_pushvalue(L, RECORD);
  lua_createtable(L, job->count, 0);
  for (int i = 0; i < job->count; i++) {
    push_input(L, job->call->state, reference_of(job->inputs[i]));
    lua_rawseti(L, -2, i + 1);
  }
  lua_call(L, 2, 1);
  *job->place = (int)lua_tointeger(L, -1);
  lua_settop(L, PINS);
  return 1;
}

static int release_context(lua_State *L) {
  kiln_node_context **held = lua_touserdata(L, 1), *context = *held;
  *held = NULL;
  if (context) context->release(context);
  return 0;
}

/* Pushes what owns the context and keeps its code, and then its address. */
static void push_context(lua_State *L, ending *job) {
  static const luaL_Reg methods[] = {{"__gc", release_context}, {NULL, NULL}};
  kiln_node_context **held = bind_new_object(L, sizeof(kiln_node_context *), 1, "kiln.node_context", methods);
  *held = job->unowned;
  job->unowned = NULL;
  lua_pushvalue(L, TYPES);
  lua_setiuservalue(L, -2, 1);
  if (*held)
    lua_pushlightuserdata(L, *held);
  else
    lua_pushnil(L);
}

static void push_output(lua_State *L, bind_state *state, const kiln_node *node, int index) {
  const reference *self = reference_of(node->outputs[index]);
  lua_createtable(L, 0, 3);
  if (!self) return;
  reference_push_view(L, state, self, node->name);
  lua_setfield(L, -2, "tensor");
  bind_set_boolean(L, "is_constant", node->marks[index] & KILN_NODE_CONSTANT);
  if (node->marks[index] & KILN_NODE_IN_PLACE && reference_push_origin(L, state, self))
    lua_setfield(L, -2, "overwritten");
}

/* A backward pass may ask a saved tensor whether it requires gradients, and leave them out if not. */
static void push_saved(lua_State *L, bind_state *state, const kiln_node *node, int index) {
  const kiln_reference *saved = node->saved[index];
  bool is_tracked = saved->requires_grad;
  for (int i = 0; i < node->output_count; i++)
    is_tracked |= node->outputs[i] == saved && !(node->marks[i] & KILN_NODE_CONSTANT);
  reference_push_view(L, state, reference_of(saved), node->name);
  bind_set_boolean(L, "requires_grad", is_tracked);
}

/* With the record's versions, and the node's tensors above them, on top of the stack. */
static void replace_output(lua_State *L, bind_state *state, const kiln_node *node, int index) {
  int list = lua_gettop(L);
  lua_rawgeti(L, list, index + 1);
  const tensor *t = bind_tensor_check(L, state, list + 1, node->name);
  lua_pushinteger(L, (lua_Integer)t->storage->version);
  lua_rawsetp(L, list - 1, t);
  kiln_reference *known = reference_take_argument(L, state, list + 1, node->name);
  kiln_reference_release(node->outputs[index]);
  node->outputs[index] = known;
  lua_settop(L, list);
}

static int end(lua_State *L) {
  ending *job = lua_touserdata(L, JOB);
  const kiln_node *node = job->node;
  bind_state *state = job->call->state;
  lua_rawgetp(L, PINS, &record_key);
  lua_getfield(L, RECORD, "versions");
  bind_push_field(L, NODES, "finish");
  lua_pushvalue(L, RECORD);
  lua_pushinteger(L, node->place);
  lua_pushstring(L, node->name);
  push_context(L, job);
  effects_settle(job->call);
  lua_createtable(L, node->output_count, 0);
  for (int i = 0; i < node->output_count; i++) push_output(L, state, node, i), lua_rawseti(L, -2, i + 1);
  lua_createtable(L, node->saved_count, 0);
  for (int i = 0; i < node->saved_count; i++) push_saved(L, state, node, i), lua_rawseti(L, -2, i + 1);
  lua_call(L, 7, 1);
  for (int i = 0; i < node->output_count; i++) {
    if (node->outputs[i]) replace_output(L, state, node, i);
  }
  return 0;
}

/* A static graph would replay the backward pass with this call's context, so it gets no node. */
static bool can_record(const call *c) {
  return c && !c->parent && c->marshal && !c->pauses_nodes && !c->state->is_recording &&
         !c->state->is_in_step;
}

int kiln_node_pause(int is_paused) {
  call *c = call_current();
  if (!c || c->parent) return false;
  bool was_paused = c->pauses_nodes;
  c->pauses_nodes = is_paused;
  return was_paused;
}

kiln_status kiln_node_begin(kiln_reference *const *inputs, int count, int *place) {
  const call *c = call_current();
  *place = 0;
  if (!can_record(c)) return KILN_OK;
  beginning job = {c, inputs, count, place};
  if (!reference_run_lua("a gradient", begin, &job, REFERENCE_TYPES_AND_PINS, 1)) return KILN_ERROR;
  lua_replace(c->L, c->marshal->pins);
  return KILN_OK;
}

kiln_status kiln_node_end(const kiln_node *node) {
  ending job = {call_current(), node, node->context};
  bool ok = reference_run_lua(node->name, end, &job, REFERENCE_TYPES_AND_PINS, 0);
  if (job.unowned) job.unowned->release(job.unowned);
  return ok ? KILN_OK : KILN_ERROR;
}
