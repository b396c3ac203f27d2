/* kiln.core.remote_tensor: the "remote" device, whose work kiln.remote.device sends to the far side, and what
 * that side needs to do the work on a device of its own.
 *
 * A *block* is memory that the far side holds under a handle. Here its address is made of that handle and an
 * offset, and lies where no memory can, so views work as on any device and nothing can read through one. */
#include "bind/remote/remote_link.h"
#include "bind/tensor/arguments.h"
#include "bind/tensor/device.h"
#include "bind/tensor/graph.h"

enum { DLPACK_EXTENSION_DEVICE = 12, OFFSET_BITS = 40, HANDLE_BITS = 22 };
static const uint64_t ADDRESS_MARK = 1ULL << 62, MAX_BLOCK_BYTES = (1ULL << OFFSET_BITS) - 1;

static void *address_of(lua_Integer handle) {
  return (void *)(uintptr_t)(ADDRESS_MARK | (uint64_t)handle << OFFSET_BITS);
}

static uint32_t handle_at(const void *address) {
  return (uint32_t)(((uintptr_t)address & ~ADDRESS_MARK) >> OFFSET_BITS);
}

static lua_Integer offset_at(const void *address) {
  return (lua_Integer)((uintptr_t)address & MAX_BLOCK_BYTES);
}

static void release_block(void *owner, void *address) {
  ledger_add(owner, handle_at(address));
  ledger_release(owner);
}

/* For a link at `index`, and a handle after it. */
static tensor_memory *adopt_block(lua_State *L, tensor_heap *heap, int index, size_t bytes) {
  lua_Integer handle = luaL_checkinteger(L, index + 1);
  if (handle < 1 || handle >> HANDLE_BITS) bind_raise(L, "malformed message: a handle is out of range");
  error_info error;
  ledger *owner = ledger_retain(bind_link_ledger(L, index));
  tensor_memory *memory = tensor_memory_adopt(heap, address_of(handle), bytes, release_block, owner, &error);
  if (!memory) bind_raise(L, "%s", error.message);
  return memory;
}

/* Two of a device's operations get no Lua thread, so they run on one that the device keeps. */
static void open_device(lua_State *L, bind_state *state, device_kind *kind) {
  (void)state;
  kind->runtime = lua_newthread(L);
  luaL_ref(L, LUA_REGISTRYINDEX);
}

static bool run_protected(bind_state *state, lua_CFunction function, void *argument, error_info *error) {
  lua_State *L = device_find(state, DLPACK_EXTENSION_DEVICE)->runtime, *caller = state->running;
  if (!lua_checkstack(L, 2)) return error_no_memory(error);
  if (caller) state->running = L; /* so that Ctrl-C finds it */
  lua_pushcfunction(L, function);
  lua_pushlightuserdata(L, argument);
  bool ok = lua_pcall(L, 1, 0, 0) == LUA_OK;
  state->running = caller;
  if (ok) return true;
  error_set(error, "%s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "the remote machine failed");
  lua_pop(L, 1);
  return false;
}

static void push_operation(lua_State *L, const char *name) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  bind_push_field(L, "kiln.remote.device", name);
}

typedef struct allocation {
  tensor_heap *heap;
  int number;
  size_t bytes;
  tensor_memory *memory;
} allocation;

static int request_allocation(lua_State *L) {
  allocation *job = lua_touserdata(L, 1);
  if (job->bytes > MAX_BLOCK_BYTES) bind_raise(L, "a tensor on a remote machine must be smaller than 1 TiB");
  push_operation(L, "allocate");
  lua_pushinteger(L, job->number);
  lua_pushinteger(L, (lua_Integer)job->bytes);
  lua_call(L, 2, 2);
  job->memory = adopt_block(L, job->heap, 2, job->bytes);
  return 0;
}

static tensor_memory *allocate(bind_state *state, tensor_heap *heap, int number, size_t bytes,
                               error_info *error) {
  allocation job = {heap, number, bytes, NULL};
  return run_protected(state, request_allocation, &job, error) ? job.memory : NULL;
}

/* Pushes the CPU's memory, or { device's number, handle, offset }. */
static void push_end(lua_State *L, kiln_device device, const void *address) {
  if (device.device_type == KILN_CPU)
    lua_pushlightuserdata(L, (void *)address);
  else
    tensor_push_integers(L, 3, (int64_t[]){device.device_id, handle_at(address), offset_at(address)});
}

static int request_transfer(lua_State *L) {
  const device_transfer *moved = lua_touserdata(L, 1);
  push_operation(L, "transfer");
  push_end(L, moved->to_device, moved->to);
  push_end(L, moved->from_device, moved->from);
  lua_pushinteger(L, (lua_Integer)moved->bytes);
  lua_call(L, 3, 0);
  return 0;
}

static bool transfer(bind_state *state, const device_transfer *moved, error_info *error) {
  return run_protected(state, request_transfer, (void *)moved, error);
}

/* The rest are requests that start with their name and their output. */
static void push_request(lua_State *L, const char *name, int out) {
  push_operation(L, "compute");
  lua_pushstring(L, name);
  lua_pushvalue(L, out);
}

static void copy(lua_State *L, bind_state *state, device_operand to, device_operand from,
                 const char *caller) {
  (void)state, (void)caller;
  push_request(L, "copy", to.index);
  lua_pushvalue(L, from.index);
  lua_call(L, 3, 0);
}

static void fill(lua_State *L, bind_state *state, device_operand to, const dtype_element *value,
                 const char *caller) {
  (void)state;
  push_request(L, "fill", to.index);
  lua_pushlstring(L, (const char *)value, dtype_table[to.tensor->dtype].size);
  lua_pushstring(L, caller);
  lua_call(L, 4, 0);
}

static void apply(lua_State *L, bind_state *state, const device_arithmetic *work) {
  (void)state;
  const tensor_operation_info *info = &tensor_operation_table[work->operation];
  push_request(L, "apply", 4);
  lua_pushstring(L, info->name);
  lua_pushstring(L, dtype_table[work->dtype].name);
  for (int i = 0; i < info->operands; i++) {
    if (work->operands[i])
      lua_pushvalue(L, i + 1);
    else
      lua_pushlstring(L, (const char *)&work->numbers[i], dtype_table[work->dtype].size);
  }
  lua_call(L, 4 + info->operands, 0);
}

static void reduce(lua_State *L, bind_state *state, tensor_operation operation, device_operand out,
                   device_operand in, tensor_axes axes, const char *caller) {
  (void)state;
  push_request(L, "reduce", out.index);
  lua_pushvalue(L, in.index);
  lua_pushstring(L, tensor_operation_table[operation].name);
  lua_pushinteger(L, axes.inner);
  lua_pushstring(L, caller);
  lua_call(L, 6, 0);
}

static void run(lua_State *L, bind_state *state, const tensor_work *work, const char *caller) {
  (void)state;
  push_request(L, "routine", 4);
  lua_pushvalue(L, 1);
  if (work->b)
    lua_pushvalue(L, 2);
  else
    lua_pushnil(L);
  lua_pushstring(L, tensor_routine_names[work->routine]);
  lua_pushinteger(L, work->axis);
  lua_pushstring(L, caller);
  lua_call(L, 7, 0);
}

static void wait_for_device(lua_State *L, bind_state *state, int number) {
  (void)state;
  push_operation(L, "wait");
  lua_pushinteger(L, number);
  lua_call(L, 1, 0);
}

static const device_operations remote_operations = {.type = DLPACK_EXTENSION_DEVICE,
                                                    .name = "remote",
                                                    .first_name = "remote:0",
                                                    .open = open_device,
                                                    .allocate = allocate,
                                                    .transfer = transfer,
                                                    .copy = copy,
                                                    .fill = fill,
                                                    .apply = apply,
                                                    .reduce = reduce,
                                                    .run = run,
                                                    .wait = wait_for_device};

/* register(): makes "remote:N" a device */
static int register_device(lua_State *L) {
  bind_state *state = tensor_state(L);
  if (!device_find(state, DLPACK_EXTENSION_DEVICE)) device_register(L, state, &remote_operations);
  return 0;
}

static int is_registered(lua_State *L) {
  lua_pushboolean(L, device_find(tensor_state(L), DLPACK_EXTENSION_DEVICE) != NULL);
  return 1;
}

/* locate(t) -> its device's number, its block's handle and its offset there; nothing unless it is remote */
static int locate(lua_State *L) {
  const tensor *t = bind_tensor_test(L, tensor_state(L), 1);
  if (!t || t->view.device.device_type != DLPACK_EXTENSION_DEVICE) return 0;
  lua_pushinteger(L, t->view.device.device_id);
  lua_pushinteger(L, handle_at(t->view.data));
  lua_pushinteger(L, offset_at(t->view.data));
  return 3;
}

/* adopt(link, handle, device's number, bytes) -> a block, as a tensor of bytes */
static int adopt(lua_State *L) {
  bind_state *state = tensor_state(L);
  kiln_device device = {DLPACK_EXTENSION_DEVICE, (int)luaL_checkinteger(L, 3)};
  int64_t bytes = luaL_checkinteger(L, 4);
  error_info error;
  tensor *t = bind_tensor_push_bare(L, state);
  if ((uint64_t)bytes > MAX_BLOCK_BYTES || !tensor_describe(t, DTYPE_UINT8, device, 1, &bytes, NULL, &error))
    bind_raise(L, "malformed message: a block's size is out of range");
  tensor_memory *memory = adopt_block(L, state->tensors->heap, 1, (size_t)bytes);
  t->view.data = tensor_memory_data(memory);
  bind_tensor_add_storage(L, state, memory);
  tensor_memory_release(memory);
  return 1;
}

static tensor_range range_of(const tensor *t) {
  return t->numel ? tensor_range_of(t) : (tensor_range){(uintptr_t)t->view.data, (uintptr_t)t->view.data};
}

/* span(t) -> the lowest address among its elements, that of its first, and the one after its highest */
static int span(lua_State *L) {
  const tensor *t = bind_tensor_check(L, tensor_state(L), 1, "remote");
  tensor_range range = range_of(t);
  lua_pushinteger(L, (lua_Integer)range.low);
  lua_pushinteger(L, (lua_Integer)(uintptr_t)t->view.data);
  lua_pushinteger(L, (lua_Integer)range.high);
  return 3;
}

/* view(base, offset, dtype, shape, strides?) -> a view that starts `offset` bytes after the base's lowest
 * element. It raises unless all of it lies among the base's elements. */
static int view(lua_State *L) {
  const char *caller = "malformed message";
  bind_state *state = tensor_state(L);
  int64_t shape[TENSOR_MAX_DIMS], strides[TENSOR_MAX_DIMS], low = 0, high = 0;
  int64_t offset = tensor_check_integer(L, 2, caller, "an offset");
  dtype_id dtype = tensor_opt_dtype(L, 3, DTYPE_UINT8, caller);
  int ndim = tensor_check_shape(L, 4, shape, caller);
  bool has_strides = !lua_isnoneornil(L, 5);
  if (has_strides && tensor_check_shape(L, 5, strides, caller) != ndim)
    bind_raise(L, "%s: a tensor's shape and strides differ in length", caller);
  tensor *t = bind_tensor_alias(L, state, 1, "remote");
  tensor_range whole = range_of(t);
  int64_t size = (int64_t)(whole.high - whole.low);
  error_info error;
  bool fits = tensor_describe(t, dtype, t->view.device, ndim, shape, has_strides ? strides : NULL, &error);
  if (fits && t->numel == 0) offset = 0;
  fits = fits && offset >= 0 && offset <= size;
  if (fits && t->numel)
    fits = tensor_span(t, &low, &high) && low >= -offset && high <= size - offset &&
           (whole.low + (uint64_t)offset) % dtype_table[dtype_part(dtype)].size == 0;
  if (!fits) {
    bind_tensor_release(t);
    bind_raise(L, "%s: a tensor does not lie within its block", caller);
  }
  t->view.data = (void *)(whole.low + (uint64_t)offset);
  tensor_mark_detached(t);
  return 1;
}

/* memory(t, will_write?) -> the address of a contiguous tensor on the CPU */
static int memory_of(lua_State *L) {
  const tensor *t = bind_tensor_check(L, tensor_state(L), 1, "remote");
  luaL_argcheck(L, tensor_on_cpu(t) && t->contiguous, 1, "not the CPU's contiguous memory");
  if (lua_toboolean(L, 2)) bind_tensor_begin_write(L, t, "copy");
  lua_pushlightuserdata(L, t->view.data);
  return 1;
}

/* note_write(t): counts a write that the far side has made */
static int note_write(lua_State *L) {
  const tensor *t = bind_tensor_test(L, tensor_state(L), 1);
  if (t && tensor_is_live(t)) t->storage->version++;
  return 0;
}

int bind_open_remote_tensor(lua_State *L) {
  static const luaL_Reg functions[] = {{"register", register_device},
                                       {"is_registered", is_registered},
                                       {"locate", locate},
                                       {"adopt", adopt},
                                       {"span", span},
                                       {"view", view},
                                       {"memory", memory_of},
                                       {"note_write", note_write},
                                       {NULL, NULL}};
  bind_open(L, "kiln.core.tensor");
  luaL_newlibtable(L, functions);
  lua_pushlightuserdata(L, bind_state_of(L));
  luaL_setfuncs(L, functions, 1);
  return 1;
}
