/* kiln.core.nvrtc: the compiler. It needs no driver. */
#include "cuda/nvrtc.h"
#include "bind/core/scratch.h"

typedef struct opened_compiler {
  rtc_compiler *compiler;
  side_thread side;
} opened_compiler;

static opened_compiler *check_compiler(lua_State *L) {
  return luaL_checkudata(L, 1, "kiln.nvrtc");
}

static const char *const *push_strings_field(lua_State *L, int job, const char *name) {
  lua_getfield(L, job, name);
  return (const char *const *)bind_push_strings(L, lua_gettop(L));
}

static const char *push_text_field(lua_State *L, int job, const char *name) {
  return lua_getfield(L, job, name) == LUA_TNIL ? NULL : luaL_checkstring(L, -1);
}

static void push_buffer(lua_State *L, const buffer *bytes) {
  lua_pushlstring(L, bytes->data ? bytes->data : "", bytes->size);
}

static void read_job(lua_State *L, int index, rtc_job *job) {
  luaL_checktype(L, index, LUA_TTABLE);
  luaL_checkstack(L, 32, NULL);
  job->name = push_text_field(L, index, "name");
  job->source = push_text_field(L, index, "source");
  job->expressions = push_strings_field(L, index, "expressions");
  job->wants_cubin = lua_getfield(L, index, "cubin") != LUA_TNIL && lua_toboolean(L, -1);
  job->header_names = push_strings_field(L, index, "header_names");
  job->header_texts = push_strings_field(L, index, "header_texts");
  job->options = push_strings_field(L, index, "options");
  job->code = bind_push_scratch(L);
  job->log = bind_push_scratch(L);
  job->symbols = bind_push_scratch(L);
}

static void push_results(lua_State *L, const rtc_job *job) {
  if (job->has_succeeded) {
    push_buffer(L, job->code);
    push_buffer(L, job->log);
    push_buffer(L, job->symbols);
  } else {
    lua_pushnil(L);
    push_buffer(L, job->log);
    lua_pushstring(L, job->error.message);
  }
}

/* compiler:compile(job, job with -G or nil), each { name, source, header_names, header_texts, options,
 * expressions, cubin? } -> for each: code, log, the expressions' symbols with spaces between; or nil, log,
 * NVRTC's status */
static int compiler_compile(lua_State *L) {
  opened_compiler *opened = check_compiler(L);
  int count = lua_isnoneornil(L, 3) ? 1 : 2;
  rtc_job jobs[2];
  for (int i = 0; i < count; i++) read_job(L, 2 + i, &jobs[i]);
  rtc_compile(opened->compiler, &jobs[0], count == 2 ? &jobs[1] : NULL, &opened->side);
  for (int i = 0; i < count; i++) push_results(L, &jobs[i]);
  return 3 * count;
}

/* compiler:describe() -> its version as CUDA_VERSION writes it, and its architectures in ascending order */
static int compiler_describe(lua_State *L) {
  const rtc_description *compiler = rtc_describe(check_compiler(L)->compiler);
  lua_pushinteger(L, compiler->major * 1000 + compiler->minor * 10);
  lua_createtable(L, compiler->architecture_count, 0);
  for (int i = 0; i < compiler->architecture_count; i++) {
    lua_pushinteger(L, compiler->architectures[i]);
    lua_rawseti(L, -2, i + 1);
  }
  return 2;
}

static int compiler_gc(lua_State *L) {
  side_thread_close(&check_compiler(L)->side);
  return 0;
}

/* open(path, builtins, will_debug?) -> compiler, or nil and the reason */
static int lua_nvrtc_open(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"compile", compiler_compile}, {"describe", compiler_describe}, {"__gc", compiler_gc}, {NULL, NULL}};
  const char *path = bind_check_text(L, 1), *builtins = bind_check_text(L, 2);
  bool will_debug = lua_toboolean(L, 3);
  opened_compiler *opened = bind_new_object(L, sizeof *opened, 0, "kiln.nvrtc", methods);
  error_info error;
  opened->compiler = rtc_open(path, builtins, will_debug, &error);
  return opened->compiler ? 1 : bind_push_failure(L, error.message);
}

int bind_open_nvrtc(lua_State *L) {
  static const luaL_Reg functions[] = {{"open", lua_nvrtc_open}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
