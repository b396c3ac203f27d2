/* Running a graph's steps. Each does what the binding that recorded it did, so the results have the same
 * bits.
 *
 * A native call or a launch calls its Lua function again, which is written in C. So it makes every check, and
 * reaches whatever code a tier switch or a reload has put behind that function. */
#include "bind/replay/replay.h"
#include "tensor/reference.h"

void replay_raise(const replay *r, const char *problem, int count) {
  lua_State *L = r->L;
  luaL_checkstack(L, 4, NULL);
  bind_push_field(L, "kiln.graph.errors", problem);
  lua_pushvalue(L, r->plan);
  lua_rotate(L, -count - 2, 2);
  lua_call(L, count + 1, 1);
  lua_error(L);
  __builtin_unreachable();
}

void replay_move(const replay *r, const tensor *to, const tensor *from, int64_t low, size_t bytes) {
  device_transfer moved = {(void *)((uintptr_t)to->view.data + (uintptr_t)low),
                           (const void *)((uintptr_t)from->view.data + (uintptr_t)low), to->view.device,
                           from->view.device, bytes};
  device_move_bytes(r->L, r->state, moved, "graph");
}

/* A result that is no new tensor must be the one that it was, since later steps use that. */
static bool take_result(const replay *r, const stand_in *expected, int index) {
  tensor *t = lua_touserdata(r->L, index);
  if (!expected->is_fresh) return t->view.data == expected->view.view.data || !t->numel;
  if (stand_in_test(r->L, r->state, index) || tensor_share_is_held(t->storage->share)) return false;
  int64_t low, high;
  tensor_span(t, &low, &high);
  replay_move(r, &expected->view, t, low, (size_t)(high - low));
  bind_tensor_release(t); /* so that its memory serves the next step */
  return true;
}

/* The call's results are above stack index `call`. */
static void take_results(const replay *r, const replay_step *step, int call) {
  lua_State *L = r->L;
  int count = lua_gettop(L) - call, templates = call + count + 1;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_rawgeti(L, r->plan, PLAN_RETURNS);
  lua_rawgeti(L, -1, step - r->graph->steps + 1);
  lua_replace(L, templates);
  lua_getfield(L, templates, "n");
  bool matches = lua_tointeger(L, -1) == count;
  int position = 0;
  while (matches && position < count) {
    lua_settop(L, templates);
    lua_rawgeti(L, templates, ++position);
    matches = template_matches(r, templates + 1, call + position, take_result);
  }
  if (matches) return;
  lua_pushinteger(L, step - r->graph->steps + 1);
  lua_pushinteger(L, position);
  lua_pushvalue(L, call + position);
  replay_raise(r, "result", 3);
}

static inline void run_call(const replay *r, const replay_step *step) {
  lua_State *L = r->L;
  int top = lua_gettop(L);
  for (int i = 0; i <= step->operation; i++) peek_push(L, &step->call[i]);
  lua_call(L, step->operation, LUA_MULTRET);
  if (!step->has_results && lua_gettop(L) == top) return;
  take_results(r, step, top);
  lua_settop(L, top);
}

static void run_routine(const replay *r, const replay_step *step) {
  tensor_work work = {(tensor_routine)step->operation, step->tensors[0], step->tensors[1], step->tensors[2],
                      (int)step->numbers[0]};
  cpu_operations.run(r->L, r->state, &work, step->name);
}

static void run_step(const replay *r, const replay_step *step) {
  lua_State *L = r->L;
  bind_state *state = r->state;
  const tensor *out = step->tensors[0], *in = step->tensors[1];
  const int64_t *numbers = step->numbers;
  tensor_random *random = &state->tensors->random;
  switch (step->kind) {
  case STEP_apply:
    tensor_apply(cpu_threads(state), (tensor_operation)step->operation, step->dtype, out, step->tensors + 1);
    break;
  case STEP_copy: tensor_copy(cpu_threads(state), out, in); break;
  case STEP_transfer: device_move_bytes(L, state, device_transfer_of(out, in), step->name); break;
  case STEP_fill: device_fill(L, state, (device_operand){out, 0}, &step->element, step->name); break;
  case STEP_reduce:
    cpu_operations.reduce(L, state, (tensor_operation)step->operation, (device_operand){out, 0},
                          (device_operand){in, 0}, (tensor_axes){numbers[0], numbers[1], numbers[2]},
                          step->name);
    break;
  case STEP_routine: run_routine(r, step); break;
  case STEP_random: tensor_fill_random(cpu_threads(state), out, random, numbers[0]); break;
  case STEP_integers: tensor_fill_integers(out, random, numbers[0], numbers[1]); break;
  case STEP_seed: *random = tensor_random_seed((uint64_t)numbers[0]); break;
  case STEP_call: run_call(r, step); break;
  }
}

/* Takes the replay, the batch's first step, and the plan. */
static int queue_batch(lua_State *L) {
  replay inner = *(const replay *)lua_touserdata(L, 1);
  const replay_step *first = lua_touserdata(L, 2);
  inner.plan = 3;
  luaL_checkstack(L, REPLAY_STACK_ROOM, NULL);
  for (int i = 0; i < first->batch_length; i++) run_step(&inner, first + i);
  return 0;
}

/* No finalizer may run meanwhile, since one that waits for the device would spoil the batch. */
static void make_batch(const replay *r, replay_step *first, const replay_device *place) {
  lua_State *L = r->L;
  error_info error;
  void *draft = place->batches->begin(r->state, place->device.device_id, &error);
  if (!draft) bind_raise(L, "graph: %s", error.message);
  bool was_collecting = lua_gc(L, LUA_GCISRUNNING) == 1;
  if (was_collecting) lua_gc(L, LUA_GCSTOP);
  lua_pushcfunction(L, queue_batch);
  lua_pushlightuserdata(L, (void *)r);
  lua_pushlightuserdata(L, first);
  lua_pushvalue(L, r->plan);
  int status = lua_pcall(L, 3, 0, 0);
  bool is_made = place->batches->end(draft, &error);
  if (was_collecting) lua_gc(L, LUA_GCRESTART);
  if (status == LUA_OK && is_made) {
    first->batch = draft;
    return;
  }
  place->batches->release(draft);
  if (status == LUA_OK) bind_raise(L, "graph: %s", error.message);
  lua_error(L);
}

static bool run_batch(const replay *r, replay_step *first) {
  const replay_device *place = &r->graph->devices[first->batch_device];
  if (!first->batch && !place->batches->is_supported(r->state)) return false;
  if (!first->batch) make_batch(r, first, place);
  place->batches->launch(r->L, first->batch);
  return true;
}

void replay_drop_batches(replay_graph *graph) {
  for (replay_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
    if (step->batch) graph->devices[step->batch_device].batches->release(step->batch);
    step->batch = NULL;
  }
}

static inline const void *data_of(const tensor *t) {
  return t ? t->view.data : NULL;
}

/* Once a kernel has changed, the steps run one by one for a replay, which loads the new code. */
void replay_run_steps(const replay *r) {
  replay_graph *graph = r->graph;
  bool has_same_kernels = graph->kernel_changes == r->state->kernel_changes;
  if (!has_same_kernels) replay_drop_batches(graph);
  luaL_checkstack(r->L, REPLAY_STACK_ROOM, NULL);
  for (replay_step *step = graph->steps, *end = step + graph->step_count; step < end; step++) {
    const tensor *const *t = step->tensors;
    if (step->kernel)
      step->kernel(t[0]->view.data, t[1]->view.data, data_of(t[2]), data_of(t[3]), t[0]->numel);
    else if (step->batch_length && has_same_kernels && run_batch(r, step))
      step += step->batch_length - 1;
    else if (step->call)
      run_call(r, step);
    else
      run_step(r, step);
  }
  if (!has_same_kernels) graph->kernel_changes = r->state->kernel_changes;
}
