/* Opening a host, each option, scripts and symbols. */
#include <unistd.h>

#include "host/support.h"

static int spawned, difficulty = 7;

static int spawn(int count) {
  return spawned += count;
}

TEST(reports_errors_and_carries_on) {
  kiln_host *host = kiln_open(NULL);
  assert_string_equal(kiln_last_error(host), "");
  assert_fails(host, kiln_run_string(host, "x = = 1"), "unexpected symbol");
  assert_fails(host, kiln_run_string(host, "local function inner() error 'boom' end inner()"),
               "local 'inner'");
  assert_fails(host,
               kiln_run_string(host, "error(setmetatable({}, {__tostring = function() return 'own' end}))"),
               "own");
  assert_fails(host, kiln_run_string(host, NULL), "the code is null");
  assert_fails(host, kiln_run_file(host, "no such.lua"), "no such.lua");
  assert_fails(host, kiln_define_symbol(host, "a b", &spawned), "not a C name");
  assert_runs(host, "assert(kiln == nil) return 1, 2");
  assert_int_equal(lua_gettop(kiln_lua_state(host)), 0);
  kiln_close(host);
  kiln_close(NULL);
  assert_int_equal(kiln_run_string(NULL, ""), KILN_ERROR);
}

TEST(runs_files_as_people_save_them) {
  kiln_host *host = kiln_open(NULL);
  char path[2 * FILE_PATH_SIZE];
  snprintf(path, sizeof path, "%s/é x.lua", scratch);
  save("é x.lua", "\xef\xbb\xbf#!/usr/bin/env kiln\r\nlocal x = 1\r\nerror('third')\r\n");
  assert_fails(host, kiln_run_file(host, path), "é x.lua:3: third");
  save("é x.lua", "\xff\xfex");
  assert_fails(host, kiln_run_file(host, path), "UTF-16");
  kiln_close(host);
}

TEST(takes_options_of_any_age) {
  assert_null(kiln_open(&(kiln_options){0}));
  assert_non_null(strstr(kiln_last_error(NULL), "size"));
  struct {
    kiln_options options;
    int later;
  } newer;
  memset(&newer, 0, sizeof newer);
  newer.options.size = sizeof newer;
  kiln_host *host = kiln_open(&newer.options);
  assert_non_null(host);
  kiln_close(host);
  newer.later = 1;
  assert_null(kiln_open(&newer.options));
  host = kiln_open(&(kiln_options){.size = offsetof(kiln_options, prebuilt_only), .prebuilt_only = 1});
  assert_runs(host, "require('kiln').load { c = 'void f(void) {}', compiler = 'tcc' }");
  kiln_close(host);
  host = open_host((kiln_options){.prebuilt_only = 1});
  assert_fails(host, kiln_run_string(host, "kiln.load { c = 'void f(void) {}' }"), "only prebuilt");
  assert_runs(host, "assert(kiln.enabled('cpu') and not kiln.enabled('cc') and not kiln.enabled('nvrtc'))");
  kiln_close(host);
}

TEST(resolves_host_symbols_on_both_tiers) {
  kiln_host *host = open_host((kiln_options){0});
  assert_runs(host,
              "code = 'extern int difficulty; int spawn(int); int f(void) { return spawn(difficulty); }'");
  assert_ok(host, kiln_define_symbol(host, "difficulty", &difficulty));
  assert_fails(host, kiln_run_string(host, "kiln.load { c = code, compiler = 'tcc' }"), "symbol 'spawn'");
  assert_fails(host, kiln_run_string(host, "kiln.load { c = code, compiler = 'cc' }"), "symbol 'spawn'");
  assert_ok(host, kiln_define_symbol(host, "spawn", (void *)spawn));
  assert_runs(host, "assert(kiln.load { c = code, compiler = 'tcc' }.f() == 7)");
  assert_runs(host, "assert(kiln.load { c = code, compiler = 'cc' }.f() == 14)");
  assert_int_equal(spawned, 14);
  assert_ok(host, kiln_define_symbol(host, "spawn", NULL));
  assert_fails(host, kiln_run_string(host, "kiln.load { c = code, compiler = 'tcc' }"), "symbol 'spawn'");
  kiln_close(host);
}

typedef struct engine {
  const char *header;
  char last_line[256];
  int jobs;
  size_t bytes;
} engine;

static const char *read_asset(void *user, const char *path, size_t *size) {
  const char *text = NULL;
  if (!strcmp(path, "/pack/main.lua"))
    text = "m = kiln.load { sources = { 'a.c' }, include_dirs = { 'inc' } }";
  if (!strcmp(path, "/pack/a.c"))
    text = "#include <n.h>\n#include <stdlib.h>\nint f(void) { return abs(N); }";
  if (!strcmp(path, "/pack/inc/n.h")) text = ((engine *)user)->header;
  *size = text ? strlen(text) : 0;
  return text;
}

TEST(reads_everything_from_the_callback) {
  engine game = {.header = "#define N -1"};
  kiln_host *host = open_host((kiln_options){.user = &game, .read = read_asset});
  assert_ok(host, kiln_run_file(host, "/pack/main.lua"));
  assert_runs(host, "assert(m.f() == 1 and kiln.optimize(m) and m.f() == 1 and kiln.poll() == false)");
  game.header = "#define N -2";
  assert_ok(host, kiln_notify_changed(host, "/pack/other.h"));
  assert_runs(host, "assert(kiln.poll() == false and m.f() == 1)");
  assert_ok(host, kiln_notify_changed(host, "/pack/inc/n.h"));
  assert_runs(host, "assert(kiln.poll() and m.f() == 2)");
  game.header = "#define N -3";
  assert_ok(host, kiln_notify_changed(host, NULL));
  assert_ok(host, kiln_poll(host));
  assert_runs(host, "assert(m.f() == 3)");
  kiln_close(host);
}

static void keep_line(void *user, const char *message) {
  snprintf(((engine *)user)->last_line, sizeof((engine *)user)->last_line, "%s", message);
}

static void run_backwards(void *user, int64_t n, int64_t grain, void (*body)(int64_t, int64_t, void *),
                          void *context) {
  for (; n > 0; n -= grain, ((engine *)user)->jobs++) body(n > grain ? n - grain : 0, n, context);
}

TEST(uses_the_hosts_log_jobs_and_cache) {
  engine game = {0};
  char cache[FILE_PATH_SIZE + 8];
  snprintf(cache, sizeof cache, "%s/own", scratch);
  kiln_host *host = open_host(
      (kiln_options){.user = &game, .log = keep_line, .parallel_for = run_backwards, .cache_dir = cache});
  assert_runs(host,
              "local m = kiln.load { name = 'jobs', verbose = true, compiler = 'cc', c = [[\n"
              "#include <kiln/op.h>\n"
              "static void body(int64_t a, int64_t b, void *x) { while (a < b) ((int *)x)[a] = a, a++; }\n"
              "void fill(int *x) { kiln_parallel_for(100, 10, body, x); }]] }\n"
              "local x = kiln.zeros({ 100 }, 'int32') m.fill(x) assert(x:sum():item() == 4950)");
  assert_int_equal(game.jobs, 10);
  assert_non_null(strstr(game.last_line, "jobs: loaded in"));
  assert_int_equal(count_entries(cache), 1);
  kiln_close(host);
}

static void *count_bytes(void *user, void *block, size_t before, size_t size) {
  ((engine *)user)->bytes += size - (block ? before : 0);
  if (size) return realloc(block, size);
  free(block);
  return NULL;
}

static int count_globals(lua_State *L) {
  int count = 0;
  lua_pushglobaltable(L);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) count++;
  lua_pop(L, 1);
  return count;
}

TEST(attaches_to_a_state_and_leaves_it_working) {
  engine game = {0};
  lua_State *L = lua_newstate(count_bytes, &game);
  luaL_openlibs(L);
  int globals = count_globals(L);
  size_t bytes = game.bytes;
  lua_pushinteger(L, 42);
  kiln_options options = {.size = sizeof options, .lua = L, .user = &game, .log = keep_line};
  kiln_host *host = kiln_open(&options);
  assert_ptr_equal(kiln_lua_state(host), L);
  assert_null(kiln_open(&options));
  assert_non_null(strstr(kiln_last_error(NULL), "already has a host"));
  assert_runs(host,
              "package.loaded.m = require('kiln').load { name = 'm', c = 'int f(void) { return 5; }' }");
  assert_ok(host, kiln_poll(host));
  assert_true(game.bytes > bytes && lua_gettop(L) == 1 && count_globals(L) == globals);
  kiln_close(host);
  assert_false(luaL_dostring(L, "assert(require('m').f() == 5 and require('kiln').poll() == false)\n"
                                "require('kiln').load { c = 'void g(void) {}', verbose = true }"));
  assert_string_equal(game.last_line, "");
  host = kiln_open(&options);
  assert_int_equal(((int (*)(void))kiln_function(host, "m", "f"))(), 5);
  lua_close(L);
  assert_int_equal(game.bytes, 0);
  assert_fails(host, kiln_poll(host), "has been closed");
  kiln_close(host);
}

TEST(attaches_to_a_state_with_no_libraries) {
  lua_State *L = luaL_newstate();
  kiln_host *host = kiln_open(&(kiln_options){.size = sizeof(kiln_options), .lua = L});
  assert_int_equal(count_globals(L), 0);
  luaL_requiref(L, "kiln", luaopen_kiln, true);
  assert_runs(host,
              "n = kiln.load { c = 'int f(float *x) { return *x; }' }.f(kiln.tensor { 6 }) kiln.poll()");
  assert_true(lua_getglobal(L, "n") && lua_tointeger(L, -1) == 6);
  kiln_close(host);
  lua_close(L);
}

static kiln_host *current;

static int push_lent(lua_State *L) {
  static float number = 9;
  kiln_tensor memory = {.data = &number, .device = KILN_DEVICE_CPU, .dtype = KILN_FLOAT32};
  return kiln_poll(current) == KILN_OK && kiln_push_tensor(current, L, &memory, NULL, NULL) == KILN_OK;
}

TEST(works_from_coroutines) {
  current = open_host((kiln_options){0});
  lua_register(kiln_lua_state(current), "lent", push_lent);
  save("co.c", "int f(float *x, int (*g)(void)) { return *x + g(); }");
  assert_runs(current, "resume = coroutine.wrap(function()\n"
                       "  local f = kiln.load { sources = { scratch .. '/co.c' } }.f\n"
                       "  while true do coroutine.yield(f(lent(), function() return 1 end)) end\n"
                       "end) assert(resume() == 10)");
  save("co.c", "int f(float *x, int (*g)(void)) { return *x - g(); }");
  assert_runs(current, "assert(resume() == 8)");
  kiln_close(current);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reports_errors_and_carries_on),
      cmocka_unit_test(runs_files_as_people_save_them),
      cmocka_unit_test(takes_options_of_any_age),
      cmocka_unit_test(resolves_host_symbols_on_both_tiers),
      cmocka_unit_test(reads_everything_from_the_callback),
      cmocka_unit_test(uses_the_hosts_log_jobs_and_cache),
      cmocka_unit_test(attaches_to_a_state_and_leaves_it_working),
      cmocka_unit_test(attaches_to_a_state_with_no_libraries),
      cmocka_unit_test(works_from_coroutines),
  };
  return cmocka_run_group_tests(tests, scratch_set_up, scratch_tear_down);
}
