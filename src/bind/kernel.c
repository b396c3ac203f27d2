/* kiln.core.kernel: kernels as Lua functions. No Lua code runs on the path of a launch that has run before.
 *
 * An *entry* is one compiled kernel with one signature. A *handle* is what a name means: an entry, or a Lua
 * function that chooses one from the arguments, for templates, overloads and dtypes. `m.kernel` is a closure
 * over a handle, and calling it with a launch gives a closure over both, so re-pointing a handle reaches
 * every function that a script holds. */
#include <string.h>

#include "bind/cuda.h"
#include "bind/kernel_config.h"
#include "bind/marshal.h"
#include "bind/tensor.h"
#include "cuda/launch.h"

typedef struct kernel_entry {
  cuda_runtime *runtime; /* null once finalized */
  const ctype *type;
  cuda_function functions[CUDA_MAX_DEVICES];
  char name[];
} kernel_entry;

typedef struct kernel_handle {
  bind_state *state;
  char name[];
} kernel_handle;

enum { ENTRY_TYPES = 1, ENTRY_LOADER };     /* user values */
enum { HANDLE_TARGET = 1, HANDLE_CHOICES }; /* user values */
enum { UP_HANDLE = 1, UP_SIZE, UP_GRID_Z_SHARED, UP_BLOCK, UP_BLOCK_Z, UP_STREAM, UP_COUNT = UP_STREAM };

static const char entry_type[] = "kiln.cuda.entry", handle_type[] = "kiln.cuda.kernel";

static void *push_named(lua_State *L, size_t offset, const char *type, const luaL_Reg *methods) {
  const char *name = bind_check_text(L, 1);
  size_t size = strlen(name) + 1;
  char *object = bind_new_object(L, offset + size, 2, type, methods);
  memcpy(object + offset, name, size);
  return object;
}

static cuda_device *find_device(lua_State *L, const kernel_entry *entry, int index) {
  if (!entry->runtime) bind_raise(L, "%s: the kernel has been unloaded", entry->name);
  if (index >= 0 && index < entry->runtime->device_count) return &entry->runtime->devices[index];
  error_info error;
  cuda_device *device = cuda_find_device(entry->runtime, index, &error);
  if (!device) bind_raise(L, "%s: %s", entry->name, error.message);
  return device;
}

/* Has the entry's loader bind it on the device, unless that is done. Returns whether any Lua code ran. */
static bool prepare(lua_State *L, int entry_index, const cuda_device *device) {
  const kernel_entry *entry = lua_touserdata(L, entry_index);
  if (entry->functions[device->index].handle) return false;
  lua_getiuservalue(L, entry_index, ENTRY_LOADER);
  lua_pushvalue(L, entry_index);
  lua_pushinteger(L, device->index);
  lua_call(L, 2, 0);
  return true;
}

static void launch(lua_State *L, kernel_entry *entry, cuda_device *device, const cuda_stream *stream,
                   const kiln_launch_config *config, void **arguments) {
  error_info error;
  if (!cuda_launch(device, stream->handle, &entry->functions[device->index], entry->name, *config, arguments,
                   &error))
    bind_cuda_raise(L, entry->runtime, &error);
}

/* One character for each argument, the same for values that lead to the same choice. */
static char classify(lua_State *L, const bind_state *state, int index) {
  int type = lua_type(L, index);
  if (type == LUA_TNUMBER) return lua_isinteger(L, index) ? 'i' : 'f';
  if (type != LUA_TUSERDATA) return (char)('0' + type);
  const tensor *t = bind_tensor_test(L, state, index);
  return t ? (char)('A' + t->dtype) : '*';
}

/* With the chooser on top of the stack, pushes the entry for the arguments below it. */
static void push_choice(lua_State *L, const kernel_handle *handle, int count) {
  char key[CTYPE_MAX_PARAMETERS];
  int length = count < CTYPE_MAX_PARAMETERS ? count : CTYPE_MAX_PARAMETERS;
  for (int i = 0; i < length; i++) key[i] = classify(L, handle->state, i + 1);
  lua_getiuservalue(L, lua_upvalueindex(UP_HANDLE), HANDLE_CHOICES);
  lua_pushlstring(L, key, (size_t)length);
  if (lua_rawget(L, -2) != LUA_TNIL) return;
  luaL_checkstack(L, count + LUA_MINSTACK, NULL);
  lua_copy(L, count + 1, -1);
  for (int i = 1; i <= count; i++) lua_pushvalue(L, i);
  lua_call(L, count, 2);
  bool depends_on_values = lua_toboolean(L, -1);
  lua_pop(L, 1);
  luaL_checkudata(L, -1, entry_type);
  if (depends_on_values) return;
  lua_pushlstring(L, key, (size_t)length);
  lua_pushvalue(L, -2);
  lua_rawset(L, -4);
}

static void push_pair(lua_State *L, uint64_t low, uint64_t high) {
  lua_pushinteger(L, (lua_Integer)(low | high << 32));
}

static uint64_t upvalue_bits(lua_State *L, int upvalue) {
  return (uint64_t)lua_tointeger(L, lua_upvalueindex(upvalue));
}

/* A launch lives in its closure's upvalues, so that making one is a single allocation. */
static void push_packed_config(lua_State *L, const kiln_launch_config *config) {
  if (config->grid[0])
    push_pair(L, config->grid[0], config->grid[1]);
  else
    lua_pushinteger(L, config->n);
  push_pair(L, config->grid[2], config->shared);
  push_pair(L, config->block[0], config->block[1]);
  push_pair(L, config->block[2], config->grid[0] != 0);
}

static kiln_launch_config unpack_config(lua_State *L) {
  uint64_t size = upvalue_bits(L, UP_SIZE), rest = upvalue_bits(L, UP_GRID_Z_SHARED);
  uint64_t block = upvalue_bits(L, UP_BLOCK), last = upvalue_bits(L, UP_BLOCK_Z);
  uint64_t grid = last >> 32 ? size : 0;
  return (kiln_launch_config){.n = grid ? 0 : (int64_t)size,
                              .grid = {(uint32_t)grid, (uint32_t)(grid >> 32), (uint32_t)rest},
                              .block = {(uint32_t)block, (uint32_t)(block >> 32), (uint32_t)last},
                              .shared = rest >> 32};
}

/* Checks the arguments against the entry on top of the stack. Returns their device, or -1 if none has one. */
static int check_arguments(lua_State *L, bind_state *state, int first, int count, slot *slots) {
  const kernel_entry *entry = lua_touserdata(L, -1);
  lua_getiuservalue(L, -1, ENTRY_TYPES);
  marshal m = {.L = L, .state = state, .function = entry->name, .owner = lua_gettop(L), .for_kernel = true};
  marshal_arguments(&m, entry->type, first, count, slots);
  return m.saw_device ? m.device : -1;
}

static const bind_stream *check_stream(lua_State *L, const kernel_entry *entry, int device) {
  const bind_stream *s = lua_touserdata(L, lua_upvalueindex(UP_STREAM));
  if (s && !s->device) bind_raise(L, "%s: the stream is closed", entry->name);
  if (s && device >= 0 && s->device->index != device)
    bind_raise(L, "%s: the stream is on cuda:%d, but the tensors are on cuda:%d", entry->name,
               s->device->index, device);
  return s;
}

static int kernel_call(lua_State *L) {
  const kernel_handle *handle = lua_touserdata(L, lua_upvalueindex(UP_HANDLE));
  int count = lua_gettop(L);
  if (lua_getiuservalue(L, lua_upvalueindex(UP_HANDLE), HANDLE_TARGET) != LUA_TUSERDATA)
    push_choice(L, handle, count);
  int entry_index = lua_gettop(L);
  kernel_entry *entry = lua_touserdata(L, entry_index);
  kiln_launch_config config = unpack_config(L);
  slot slots[CTYPE_MAX_PARAMETERS];
  const bind_stream *s;
  cuda_device *device;
  do { /* loading runs Lua code, whose finalizers may free an argument, so the checks come after it too */
    lua_settop(L, entry_index);
    int index = check_arguments(L, handle->state, 1, count, slots);
    s = check_stream(L, entry, index);
    if (cuda_launch_is_empty(&config)) return 0;
    device = find_device(L, entry, s ? s->device->index : index >= 0 ? index : handle->state->cuda_device);
  } while (prepare(L, entry_index, device));
  void *arguments[CTYPE_MAX_PARAMETERS];
  for (int i = 0; i < count; i++)
    arguments[i] = entry->type->members[i].type->kind == CTYPE_RECORD ? slots[i].p : &slots[i];
  launch(L, entry, device, s ? s->stream : device->current, &config, arguments);
  return 0;
}

static int kernel_configure(lua_State *L) {
  const kernel_handle *handle = lua_touserdata(L, lua_upvalueindex(UP_HANDLE));
  kiln_launch_config config;
  kernel_read_config(L, handle->name, &config);
  lua_pushvalue(L, lua_upvalueindex(UP_HANDLE));
  push_packed_config(L, &config);
  lua_pushvalue(L, 2);
  lua_pushcclosure(L, kernel_call, UP_COUNT);
  return 1;
}

/* handle:point(target): an entry, or a function of the arguments that returns one, and true as well if other
 * values of the same types might get another */
static int handle_point(lua_State *L) {
  luaL_checkudata(L, 1, handle_type);
  if (!lua_isfunction(L, 2)) luaL_checkudata(L, 2, entry_type);
  lua_settop(L, 2);
  lua_newtable(L);
  lua_setiuservalue(L, 1, HANDLE_CHOICES);
  lua_setiuservalue(L, 1, HANDLE_TARGET);
  return 0;
}

/* handle(name) -> the function for scripts, and its handle, which must be pointed before that is called */
static int lua_kernel_handle(lua_State *L) {
  static const luaL_Reg methods[] = {{"point", handle_point}, {NULL, NULL}};
  kernel_handle *handle = push_named(L, offsetof(kernel_handle, name), handle_type, methods);
  handle->state = bind_state_of(L);
  lua_pushvalue(L, -1);
  lua_pushcclosure(L, kernel_configure, 1);
  lua_insert(L, -2);
  return 2;
}

/* entry:bind(module, symbol) */
static int entry_bind(lua_State *L) {
  kernel_entry *entry = luaL_checkudata(L, 1, entry_type);
  const bind_module *module = bind_module_check(L, 2);
  cuda_function *function = &entry->functions[module->device->index];
  error_info error;
  if (!cuda_module_function(module->device, module->handle, luaL_checkstring(L, 3), function, &error))
    bind_cuda_raise(L, module->device->runtime, &error);
  return 0;
}

/* entry:unbind(device): the next launch there calls the loader again */
static int entry_unbind(lua_State *L) {
  kernel_entry *entry = luaL_checkudata(L, 1, entry_type);
  entry->functions[bind_cuda_device(L, 2)->index].handle = NULL;
  return 0;
}

/* entry:check(...): raises unless a launch would take these arguments */
static int entry_check(lua_State *L) {
  int count = lua_gettop(L) - 1;
  slot slots[CTYPE_MAX_PARAMETERS];
  luaL_checkudata(L, 1, entry_type);
  lua_pushvalue(L, 1);
  check_arguments(L, bind_state_of(L), 2, count, slots);
  return 0;
}

/* entry:launch(config, arguments, device?): for kiln_launch, whose pointers these are */
static int entry_launch(lua_State *L) {
  kernel_entry *entry = luaL_checkudata(L, 1, entry_type);
  luaL_checktype(L, 2, LUA_TLIGHTUSERDATA);
  const kiln_launch_config *config = lua_touserdata(L, 2);
  void **arguments = lua_touserdata(L, 3);
  if (cuda_launch_is_empty(config)) return 0;
  for (int i = 0; i < entry->type->member_count; i++) {
    if (!arguments || !arguments[i])
      bind_raise(L, "%s: kiln_launch was given no address for argument %d", entry->name, i + 1);
  }
  cuda_device *device = find_device(L, entry, (int)luaL_optinteger(L, 4, bind_state_of(L)->cuda_device));
  prepare(L, 1, device);
  launch(L, entry, device, device->current, config, arguments);
  return 0;
}

static int entry_gc(lua_State *L) {
  kernel_entry *entry = luaL_checkudata(L, 1, entry_type);
  if (entry->runtime) cuda_forget_kernel(entry->runtime, entry->name);
  cuda_release(entry->runtime);
  entry->runtime = NULL;
  return 0;
}

/* entry(name, description, loader): loader(entry, device) must bind it there, and keeps the module alive */
static int lua_kernel_entry(lua_State *L) {
  static const luaL_Reg methods[] = {{"bind", entry_bind},   {"unbind", entry_unbind},
                                     {"check", entry_check}, {"launch", entry_launch},
                                     {"__gc", entry_gc},     {NULL, NULL}};
  luaL_checktype(L, 3, LUA_TFUNCTION);
  lua_settop(L, 3);
  kernel_entry *entry = push_named(L, offsetof(kernel_entry, name), entry_type, methods);
  entry->type = ctype_push(L, 2, 0);
  if (entry->type->member_count > CTYPE_MAX_PARAMETERS)
    bind_raise(L, "%s has more than %d parameters", entry->name, CTYPE_MAX_PARAMETERS);
  lua_setiuservalue(L, 4, ENTRY_TYPES);
  lua_pushvalue(L, 3);
  lua_setiuservalue(L, 4, ENTRY_LOADER);
  entry->runtime = bind_cuda_runtime(L, bind_state_of(L));
  cuda_retain(entry->runtime);
  return 1;
}

/* dtype_of(value) -> a tensor's dtype, or nil for any other value */
static int lua_kernel_dtype_of(lua_State *L) {
  const tensor *t = bind_tensor_test(L, bind_state_of(L), 1);
  lua_pushstring(L, t ? dtype_table[t->dtype].name : NULL);
  return 1;
}

int bind_open_kernel(lua_State *L) {
  static const luaL_Reg functions[] = {{"entry", lua_kernel_entry},
                                       {"handle", lua_kernel_handle},
                                       {"dtype_of", lua_kernel_dtype_of},
                                       {NULL, NULL}};
  bind_require(L, "kiln.core.cuda");
  luaL_newlib(L, functions);
  return 1;
}
