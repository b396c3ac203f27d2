/* kiln.core.replay: runs a function under the recorder, and makes a graph of the plan that comes of it. */
#include "bind/replay/replay.h"

#include <string.h>

#include "bind/tensor/arguments.h"
#include "bind/tensor/recorder.h"

/* record(recorder, listener, function, ...) -> as pcall does. The function cannot yield. */
static int record(lua_State *L) {
  bind_state *state = tensor_state(L);
  if (state->is_recording || state->is_in_step || recorder_is_in_finalizer(L))
    bind_raise(L, "kiln.graph: cannot record in a finalizer, a replay or another recording");
  lua_pushvalue(L, 1);
  trace_hook earlier = trace_begin(L, state, 2);
  recorder_set(L, state);
  lua_remove(L, 2);
  int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
  const char *problem = NULL;
  if (!lua_checkstack(L, 2)) {
    lua_settop(L, 1);
    problem = "kiln.graph: the function has too many results";
  }
  if (!trace_end(L, earlier) && status == LUA_OK) problem = "kiln.graph: the recording was interrupted";
  lua_pushnil(L);
  recorder_set(L, state);
  if (problem) {
    lua_settop(L, 1);
    lua_pushstring(L, problem);
  }
  lua_pushboolean(L, status == LUA_OK && !problem);
  lua_replace(L, 1);
  return lua_gettop(L);
}

static int device_setting(lua_State *L) {
  lua_pushinteger(L, replay_device_setting(tensor_state(L)));
  return 1;
}

/* These read a field of the table on top of the stack. */

static int64_t get_integer(lua_State *L, const char *field) {
  lua_getfield(L, -1, field);
  int64_t value = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return value;
}

static void *get_userdata(lua_State *L, const char *field) {
  lua_getfield(L, -1, field);
  void *value = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return value;
}

static const char *get_text(lua_State *L, const char *field) {
  lua_getfield(L, -1, field);
  const char *value = lua_tostring(L, -1);
  lua_pop(L, 1);
  return value;
}

/* Whether the operation is one call of a kernel, with nothing to convert, gather or share out. */
static loop_kernel *find_single_kernel(const replay_step *step) {
  tensor_operation operation = (tensor_operation)step->operation;
  const tensor *out = step->tensors[0];
  dtype_id gives = tensor_operation_table[operation].result == RESULT_TRUTH ? DTYPE_BOOL : step->dtype;
  if (loop_compute_dtype(operation, step->dtype) != step->dtype || out->dtype != gives) return NULL;
  for (int i = 1; i <= tensor_operation_table[operation].operands; i++) {
    const tensor *t = step->tensors[i];
    if (t->dtype != step->dtype || !t->contiguous || t->numel != out->numel) return NULL;
  }
  return out->numel <= LOOP_CHUNK ? loop_find_kernel(operation, step->dtype) : NULL;
}

#define KIND_NAME(name) #name,

static int get_kind(lua_State *L, const char *const kinds[]) {
  lua_getfield(L, -1, "kind");
  int kind = luaL_checkoption(L, lua_gettop(L), NULL, kinds);
  lua_pop(L, 1);
  return kind;
}

static void read_guard(lua_State *L, void *to) {
  static const char *const kinds[] = {GUARD_KINDS(KIND_NAME) NULL};
  *(guard_kind *)to = (guard_kind)get_kind(L, kinds);
}

/* The plan is at stack index 1, and keeps the memory. */
static void *allocate_in_plan(lua_State *L, size_t size) {
  void *memory = memset(lua_newuserdatauv(L, size, 0), 0, size);
  lua_rawsetp(L, 1, memory);
  return memory;
}

static const peek_value *read_call(lua_State *L, int count) {
  peek_value *values = allocate_in_plan(L, (size_t)count * sizeof *values);
  lua_getfield(L, -1, "call");
  for (int i = 0; i < count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i + 1);
    values[i] = peek_top(L);
  }
  lua_pop(L, 1);
  return values;
}

static void read_step(lua_State *L, void *to) {
  static const char *const kinds[] = {STEP_KINDS(KIND_NAME) NULL};
  replay_step *step = to;
  step->kind = (step_kind)get_kind(L, kinds);
  step->name = get_text(L, "name");
  step->operation = (int)get_integer(L, "operation");
  step->has_results = get_integer(L, "result_count") > 0;
  step->batch_length = (int)get_integer(L, "batch_length");
  step->batch_device = (int)get_integer(L, "batch_device") - 1;
  const char *element = get_text(L, "element");
  if (element) memcpy(&step->element, element, sizeof step->element);
  if (step->kind == STEP_apply) step->dtype = dtype_from_name(get_text(L, "dtype"));
  lua_getfield(L, -1, "tensors");
  for (int i = 0; i < LOOP_OPERANDS; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i + 1);
    step->tensors[i] = lua_touserdata(L, -1);
  }
  lua_pop(L, 1);
  for (int i = 0; i < 3; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i + 1);
    step->numbers[i] = lua_tointeger(L, -1);
  }
  if (step->kind == STEP_apply) step->kernel = find_single_kernel(step);
  if (step->kind == STEP_call) step->call = read_call(L, step->operation + 1);
}

static void read_buffer(lua_State *L, void *to) {
  replay_buffer *b = to;
  b->like = get_userdata(L, "like");
  b->home = b->now = get_userdata(L, "home");
  b->low = get_integer(L, "low");
  b->bytes = (size_t)(get_integer(L, "high") - b->low);
  b->is_written = bind_get_boolean(L, lua_gettop(L), "is_written");
  b->may_be_written = bind_get_boolean(L, lua_gettop(L), "may_be_written") || b->is_written;
}

static void read_moving(lua_State *L, void *to) {
  *(stand_in **)to = lua_touserdata(L, -1);
}

static void read_device(lua_State *L, void *to) {
  bind_state *state = tensor_state(L);
  kiln_device device = tensor_opt_device(L, state, lua_gettop(L), KILN_DEVICE_CPU, "kiln.graph");
  *(replay_device *)to = (replay_device){device, device_use(L, state, device)->batches, 0};
}

/* Makes an array from a list in the plan. */
static void *read_list(lua_State *L, const char *field, size_t size, void (*read)(lua_State *, void *),
                       int *count) {
  lua_getfield(L, 1, field);
  size_t length = lua_rawlen(L, -1);
  char *items = allocate_in_plan(L, length * size);
  for (size_t i = 0; i < length; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, (lua_Integer)i + 1);
    read(L, items + i * size);
  }
  lua_pop(L, 1);
  *count = (int)length;
  return items;
}

static int length_of(lua_State *L, int list) {
  lua_rawgeti(L, 1, list);
  int length = (int)lua_rawlen(L, -1);
  lua_pop(L, 1);
  return length;
}

static int graph_gc(lua_State *L) {
  replay_graph *graph = lua_touserdata(L, 1);
  replay_drop_batches(graph);
  graph->state = NULL;
  return 0;
}

static int graph_tostring(lua_State *L) {
  bind_push_field(L, "kiln.graph.listing", "text");
  lua_getiuservalue(L, 1, 1);
  lua_call(L, 1, 1);
  return 1;
}

static int graph_length(lua_State *L) {
  lua_pushinteger(L, ((const replay_graph *)lua_touserdata(L, 1))->step_count);
  return 1;
}

static int graph_index(lua_State *L) {
  bind_raise(L, "a graph has no field '%s'; call it to replay it", luaL_tolstring(L, 2, NULL));
}

/* graph(plan) */
static int new_graph(lua_State *L) {
  static const luaL_Reg methods[] = {{"__call", replay_call},  {"__tostring", graph_tostring},
                                     {"__len", graph_length},  {"__gc", graph_gc},
                                     {"__index", graph_index}, {NULL, NULL}};
  replay_graph made = {.state = tensor_state(L), .kernel_changes = tensor_state(L)->kernel_changes};
  lua_settop(L, 1);
  made.argument_count = (int)get_integer(L, "argument_count");
  made.result_count = (int)get_integer(L, "result_count");
  made.lent_count = length_of(L, PLAN_LENT);
  made.gradient_count = length_of(L, PLAN_GRADIENTS);
  made.guards = read_list(L, "guards", sizeof(guard_kind), read_guard, &made.guard_count);
  made.buffers = read_list(L, "buffers", sizeof(replay_buffer), read_buffer, &made.buffer_count);
  made.steps = read_list(L, "steps", sizeof(replay_step), read_step, &made.step_count);
  made.moving = (stand_in **)read_list(L, "moving", sizeof(stand_in *), read_moving, &made.moving_count);
  made.devices = read_list(L, "devices", sizeof(replay_device), read_device, &made.device_count);
  *(replay_graph *)bind_new_object(L, sizeof made, 1, "kiln.graph", methods) = made;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  lua_getmetatable(L, -1);
  lua_pushliteral(L, "kiln.graph");
  lua_setfield(L, -2, "__metatable");
  lua_pop(L, 1);
  return 1;
}

int bind_open_replay(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"record", record}, {"graph", new_graph}, {"device_setting", device_setting}, {NULL, NULL}};
  bind_open(L, "kiln.core.tensor");
  lua_newtable(L);
  lua_pushlightuserdata(L, bind_state_of(L));
  luaL_setfuncs(L, functions, 1);
  lua_pushlightuserdata(L, bind_state_of(L));
  luaL_setfuncs(L, stand_in_functions, 1);
  luaL_setfuncs(L, trace_functions, 0);
  bind_set_integer(L, "MAX_ARGUMENTS", REPLAY_MAX_ARGUMENTS);
  bind_set_integer(L, "SINGLE_KERNEL_ELEMENTS", LOOP_CHUNK);
  return 1;
}
