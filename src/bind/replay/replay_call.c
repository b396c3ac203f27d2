/* One replay: checks that the recording still holds, runs the steps on this replay's tensors, and hands over
 * the results. Nothing is written until every check has passed. */
#include "bind/replay/replay.h"
#include "bind/tensor/recorder.h"
#include "tensor/notes.h"

/* The places in an entry of PLAN_GRADIENTS. */
enum { GRADIENT_OWNER = 1, GRADIENT_BEFORE, GRADIENT_AFTER, GRADIENT_ADDS };

static bool is_leaf(lua_State *L, int index) {
  int top = lua_gettop(L);
  bool has_node =
      lua_getiuservalue(L, index, TENSOR_HISTORY) == LUA_TTABLE && lua_getfield(L, -1, "node") != LUA_TNIL;
  lua_settop(L, top);
  return !has_node;
}

static bool take_argument(const replay *r, const stand_in *expected, int index) {
  const tensor *t = lua_touserdata(r->L, index);
  if (t->requires_grad != expected->view.requires_grad) return false;
  if (t->requires_grad && !is_leaf(r->L, index)) return false;
  lua_copy(r->L, index, r->buffers + expected->buffer);
  r->graph->buffers[expected->buffer - 1].now = t;
  return true;
}

/* Pushes a list of templates, and returns their count. */
static int push_templates(const replay *r, int list) {
  lua_rawgeti(r->L, r->plan, list);
  lua_getfield(r->L, -1, "n");
  int count = (int)lua_tointeger(r->L, -1);
  lua_pop(r->L, 1);
  return count;
}

/* They follow the graph on the stack. As for any Lua function, one that is left out is nil. */
static void take_arguments(const replay *r, int given) {
  lua_State *L = r->L;
  int count = push_templates(r, PLAN_ARGUMENTS), list = lua_gettop(L);
  for (int position = 1; position <= count || position <= given; position++, lua_settop(L, list)) {
    lua_pushinteger(L, position);
    lua_rawgeti(L, list, position);
    if (position <= given)
      lua_pushvalue(L, position + 1);
    else
      lua_pushnil(L);
    if (!template_matches(r, list + 2, list + 3, take_argument)) replay_raise(r, "argument", 3);
  }
  lua_pop(L, 1);
}

/* The tensor at that stack index gets one if it has none. */
static void push_history(lua_State *L, int index) {
  if (lua_getiuservalue(L, index, TENSOR_HISTORY) == LUA_TTABLE) return;
  lua_pop(L, 1);
  bind_push_field(L, "kiln.autograd.graph", "history_of");
  lua_pushvalue(L, index);
  lua_call(L, 1, 1);
}

/* Pushes an entry of PLAN_GRADIENTS, the history of its tensor, and the grad there. Returns the entry's
 * index. */
static int push_gradient(const replay *r, int number) {
  lua_State *L = r->L;
  lua_rawgeti(L, r->plan, PLAN_GRADIENTS);
  lua_rawgeti(L, -1, number);
  lua_replace(L, -2);
  int entry = lua_gettop(L);
  if (lua_rawgeti(L, entry, GRADIENT_OWNER) == LUA_TNUMBER) {
    push_history(L, r->buffers + (int)lua_tointeger(L, -1));
    lua_replace(L, -2);
  }
  lua_getfield(L, -1, "grad");
  return entry;
}

static bool has_right_gradient(const replay *r, int entry) {
  lua_State *L = r->L;
  int grad = entry + 2;
  const tensor *present = bind_tensor_test(L, r->state, grad);
  int before = lua_rawgeti(L, entry, GRADIENT_BEFORE);
  if (before == LUA_TBOOLEAN) return !present;
  if (before != LUA_TNIL) return template_matches(r, lua_gettop(L), grad, take_argument);
  return lua_rawgeti(L, entry, GRADIENT_ADDS) == LUA_TNIL || !present || tensor_is_live(present);
}

/* Each use of a grad was recorded apart from the others, so an argument may not bring one that has another.
 */
static void check_gradient_is_alone(const replay *r, int number, int entry) {
  lua_State *L = r->L;
  bool is_argument = lua_rawgeti(L, entry, GRADIENT_OWNER) == LUA_TNUMBER;
  for (int other = 1; is_argument && other <= r->graph->gradient_count; other++, lua_pop(L, 3)) {
    if (!lua_rawequal(L, push_gradient(r, other) + 1, entry + 1) || other == number) continue;
    lua_settop(L, entry);
    replay_raise(r, "shared_gradient", 1);
  }
}

static void take_gradients(const replay *r) {
  for (int i = 1; i <= r->graph->gradient_count; i++) {
    int entry = push_gradient(r, i);
    bool is_right = has_right_gradient(r, entry);
    lua_settop(r->L, entry + 2);
    if (!is_right) replay_raise(r, "gradient", 3);
    check_gradient_is_alone(r, i, entry);
    lua_settop(r->L, entry - 1);
  }
}

/* A sum is made as backward makes it, outside the gradient graph. */
static void give_gradients(const replay *r) {
  lua_State *L = r->L;
  for (int i = 1; i <= r->graph->gradient_count; i++) {
    int entry = push_gradient(r, i), history = entry + 1, grad = entry + 2;
    bool adds = lua_rawgeti(L, entry, GRADIENT_ADDS) != LUA_TNIL && !lua_isnil(L, grad);
    if (adds) bind_tensor_alias(L, r->state, grad, "graph");
    int after = lua_rawgeti(L, entry, GRADIENT_AFTER);
    template_fill(r, NULL);
    if (adds) lua_arith(L, LUA_OPADD);
    if (after == LUA_TBOOLEAN) lua_pushnil(L);
    if (after != LUA_TNIL) lua_setfield(L, history, "grad");
    lua_settop(L, entry - 1);
  }
}

static void make_results(const replay *r) {
  const replay_graph *graph = r->graph;
  for (int i = graph->argument_count; i < graph->argument_count + graph->result_count; i++) {
    const tensor *like = graph->buffers[i].like;
    graph->buffers[i].now =
        bind_tensor_new(r->L, r->state, like->dtype, like->view.device, like->view.ndim, like->shape);
    lua_replace(r->L, r->buffers + i + 1);
  }
}

static bool overlap(const replay_buffer *a, const replay_buffer *b) {
  uintptr_t a_start = (uintptr_t)a->now->view.data + (uintptr_t)a->low,
            b_start = (uintptr_t)b->now->view.data + (uintptr_t)b->low;
  return a_start < b_start + b->bytes && b_start < a_start + a->bytes && a->bytes && b->bytes &&
         device_equal(a->now->view.device, b->now->view.device);
}

/* The steps were chosen for separate tensors, and a copy in a home would not see a write to its original. */
static bool must_be_apart(const replay_buffer *argument, const replay_buffer *other) {
  if (argument->home) return argument->may_be_written || other->may_be_written;
  return argument->is_written || other->is_written;
}

static _Noreturn void refuse_buffers(const replay *r, const char *problem, int first, int second) {
  lua_pushinteger(r->L, first + 1);
  lua_pushinteger(r->L, second + 1);
  replay_raise(r, problem, 2);
}

/* It follows the last allocation, whose finalizers could have freed a tensor. */
static void check_buffers(const replay *r) {
  const replay_graph *graph = r->graph;
  const replay_buffer *all = graph->buffers;
  for (int i = 0; i < graph->buffer_count; i++) {
    if (!tensor_is_live(all[i].now)) refuse_buffers(r, "freed", i, i);
    if (all[i].is_written && all[i].now->is_read_only) refuse_buffers(r, "read_only", i, i);
  }
  for (int i = 0; i < graph->argument_count; i++) {
    for (int other = i + 1; other < graph->buffer_count; other++) {
      if (must_be_apart(&all[i], &all[other]) && overlap(&all[i], &all[other]))
        refuse_buffers(r, "overlap", i, other);
    }
  }
}

/* Loaded code may take a reference to a tensor that it is lent, which finds the storage by its keeper. */
static void set_keepers(const replay *r, bool are_lent) {
  lua_State *L = r->L;
  if (!r->graph->lent_count) return;
  lua_rawgeti(L, r->plan, PLAN_LENT);
  for (int i = 0; i < r->graph->lent_count; i++) {
    lua_rawgeti(L, -1, i + 1);
    if (are_lent)
      lua_getiuservalue(L, r->buffers + r->graph->moving[i]->buffer, TENSOR_KEEPER);
    else
      lua_pushnil(L);
    lua_setiuservalue(L, -2, TENSOR_KEEPER);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

static void point_stand_ins(const replay_graph *graph) {
  for (int i = 0; i < graph->moving_count; i++) {
    stand_in *moved = graph->moving[i];
    const tensor *base = graph->buffers[moved->buffer - 1].now;
    moved->view.storage = base->storage;
    moved->view.is_read_only = base->is_read_only;
    moved->view.view.data = (void *)((uintptr_t)base->view.data + (uintptr_t)moved->offset);
  }
}

static void enter_buffers(const replay *r) {
  replay_graph *graph = r->graph;
  for (int i = 0; i < graph->device_count; i++) {
    replay_device *place = &graph->devices[i];
    place->batches->follow(r->L, r->state, place->device.device_id, &place->last_queue);
  }
  for (int i = 0; i < graph->buffer_count; i++) {
    replay_buffer *b = &graph->buffers[i];
    if (b->is_written) b->now->storage->version++;
    if (!b->home) continue;
    b->version = b->home->storage->version;
    if (i < graph->argument_count) replay_move(r, b->home, b->now, b->low, b->bytes);
  }
}

/* Reloaded code may write to what the recorded code only read. */
static void leave_buffers(const replay *r) {
  const replay_graph *graph = r->graph;
  for (int i = 0; i < graph->buffer_count; i++) {
    replay_buffer *b = &graph->buffers[i];
    if (!b->home) continue;
    if (b->home->storage->version != b->version) b->is_written = b->may_be_written = true;
    bool is_result = i >= graph->argument_count;
    if (b->home != b->now && (is_result || b->may_be_written))
      replay_move(r, b->now, b->home, b->low, b->bytes);
  }
}

/* Takes the replay and the plan. */
static int run_protected(lua_State *L) {
  replay inner = *(const replay *)lua_touserdata(L, 1);
  inner.plan = 2;
  enter_buffers(&inner);
  replay_run_steps(&inner);
  leave_buffers(&inner);
  return 0;
}

/* As under a callback, a tensor that a finalizer frees meanwhile keeps its memory. */
static void run(const replay *r) {
  lua_State *L = r->L;
  bind_state *state = r->state;
  const lua_State *without_gradients =
      state->without_gradients == L ? L : NULL; /* another may be collected */
  point_stand_ins(r->graph);
  set_keepers(r, true);
  lua_pushcfunction(L, run_protected);
  lua_pushlightuserdata(L, (void *)r);
  lua_pushvalue(L, r->plan);
  state->without_gradients = L;
  state->is_in_step = true;
  state->callbacks_running++;
  int status = lua_pcall(L, 2, 0, 0);
  state->callbacks_running--;
  state->is_in_step = false;
  state->without_gradients = without_gradients;
  set_keepers(r, false);
  if (status != LUA_OK) lua_error(L);
}

/* Results are computed from the arguments, so they inherit a lost gradient. */
static const char *find_loss(const replay *r) {
  for (int i = 0; i < r->graph->argument_count && r->state->without_gradients != r->L; i++) {
    const char *loss = tensor_loss(r->graph->buffers[i].now);
    if (loss) return lua_pushstring(r->L, loss);
  }
  return NULL;
}

static int push_results(const replay *r) {
  const char *loss = find_loss(r);
  int count = push_templates(r, PLAN_RESULTS), list = lua_gettop(r->L);
  luaL_checkstack(r->L, count + LUA_MINSTACK, NULL);
  for (int position = 1; position <= count; position++) {
    lua_rawgeti(r->L, list, position);
    template_fill(r, loss);
  }
  return count;
}

/* Scripts cannot reach the metatable, so the first argument is a graph. */
int replay_call(lua_State *L) {
  replay_graph *graph = lua_touserdata(L, 1);
  int given = lua_gettop(L) - 1, places = graph->argument_count + graph->result_count;
  replay r = {L, graph->state, graph, given + 2, given + 2};
  if (!graph->state) bind_raise(L, "graph: it has been finalized");
  recorder_refuse(L, r.state, "graph", "replays another graph (call its function instead)");
  if (r.state->is_recording || r.state->is_in_step)
    bind_raise(L, "graph: cannot replay in the midst of another replay or recording");
  luaL_checkstack(L, places + 2 * LUA_MINSTACK, NULL);
  lua_getiuservalue(L, 1, 1);
  lua_settop(L, r.buffers + places);
  take_arguments(&r, given);
  if (graph->guard_count) replay_check_guards(&r);
  take_gradients(&r);
  make_results(&r);
  check_buffers(&r);
  run(&r);
  give_gradients(&r);
  return push_results(&r);
}
