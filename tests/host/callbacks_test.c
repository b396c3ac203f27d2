/* Callbacks that an engine keeps, and fires from its own loop. */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "host/support.h"

static int (*handler)(int);
static char logged[256];

static void set_handler(int (*given)(int)) {
  handler = given;
}

static void remember(void *user, const char *message) {
  (void)user;
  snprintf(logged, sizeof logged, "%s", message);
}

TEST(a_reload_that_cannot_keep_the_variables_succeeds_and_is_logged) {
  save("ends.c", "int n; int f(void) { return 1; } __attribute__((destructor)) static void end(void) {}");
  kiln_host *host = open_host((kiln_options){.log = remember});
  assert_runs(host, "m = kiln.load { sources = { scratch .. '/ends.c' } }");
  assert_ok(host, kiln_poll(host));
  save("ends.c", "int n; int f(void) { return 2; } __attribute__((destructor)) static void end(void) {}");
  int (*f)(void) = (int (*)(void))kiln_function(host, "ends", "f");
  for (int wait = 0; f() == 1 && wait < 100000; wait++, usleep(1000)) assert_ok(host, kiln_poll(host));
  assert_int_equal(f(), 2);
  assert_non_null(strstr(logged, "start afresh at each reload, since it has a destructor function"));
  kiln_close(host);
}

/* Its scripts call on(f) to give the engine a handler. */
static kiln_host *open_engine(lua_State *L) {
  kiln_host *host = open_host((kiln_options){.lua = L, .log = remember, .capture_faults = 1});
  assert_ok(host, kiln_define_symbol(host, "set_handler", (void *)set_handler));
  assert_runs(host, "m = kiln.load { name = 'm', compiler = 'tcc', c = [[void set_handler(int (*f)(int));"
                    "  void give(int (*f)(int)) { set_handler(f); }"
                    "  int fire(int (*f)(int), int x) { return f(x); } int one(void) { return 1; }]] }\n"
                    "function on(f) kept = kiln.callback(m, 'int (*)(int)', f) m.give(kept) end");
  logged[0] = '\0';
  return host;
}

TEST(runs_between_calls) {
  kiln_host *host = open_engine(NULL);
  assert_runs(host,
              "total = 0 on(function(x) total = total + x * m.one() collectgarbage() return total end)");
  lua_pushinteger(kiln_lua_state(host), 5);
  for (int i = 1; i <= 20; i++) assert_int_equal(handler(i), i * (i + 1) / 2);
  int (*fire)(int (*)(int), int) = (int (*)(int (*)(int), int))kiln_function(host, "m", "fire");
  assert_int_equal(fire(handler, 1), 211);
  assert_int_equal(lua_gettop(kiln_lua_state(host)), 1);
  assert_ok(host, kiln_poll(host));
  kiln_close(host);
}

TEST(shares_errno_with_the_engine) {
  kiln_host *host = open_engine(NULL);
  assert_runs(host, "on(function(x) io.open('/no/such/file') return kiln.errno(x) end) kiln.errno(9)");
  errno = 5;
  int seen = handler(6), left = errno;
  assert_int_equal(seen, 5);
  assert_int_equal(left, 6);
  assert_runs(host, "assert(kiln.errno() == 9)");
  kiln_close(host);
}

TEST(is_handed_to_a_host_function_that_is_only_declared) {
  save("engine.h", "void set_handler(int (*handler)(int));");
  kiln_host *host = open_engine(NULL);
  assert_runs(host, "local engine = kiln.load { headers = scratch .. '/engine.h' }\n"
                    "kept = kiln.callback(engine, 'int (*)(int)', function(key) return key + 1 end)\n"
                    "engine.set_handler(kept)");
  assert_int_equal(handler(41), 42);
  kiln_close(host);
}

TEST(gives_its_error_to_the_host_and_to_no_later_call) {
  static const char *const cases[][2] = {
      {"on(function(x) if x == 1 then error('boom') end return 7 end)", "boom"},
      {"on(function(x) return x == 1 and 'text' or 7 end)", "a callback's result"},
      {"on(function(x) if x == 1 then coroutine.yield() end return 7 end)", "yield"},
      {"on(function(x) return x ~= 1 and 7 or error(setmetatable({}, { __tostring = function() return 'told' "
       "end })) end)",
       "told"}};
  kiln_host *host = open_engine(NULL);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    assert_runs(host, cases[i][0]);
    assert_int_equal(handler(1), 0);
    assert_non_null(strstr(kiln_last_error(host), cases[i][1]));
    assert_string_equal(logged, kiln_last_error(host));
    assert_int_equal(handler(2), 7);
    assert_runs(host, "assert(m.one() == 1)");
    assert_fails(host, kiln_poll(host), cases[i][1]);
    assert_ok(host, kiln_poll(host));
  }
  kiln_close(host);
}

static int fire_from_lua(lua_State *L) {
  lua_pushinteger(L, handler(20));
  return 1;
}

TEST(runs_under_the_hosts_own_binding_and_inside_itself) {
  kiln_host *host = open_engine(NULL);
  lua_register(kiln_lua_state(host), "fire", fire_from_lua);
  assert_runs(host, "local depth = 0\n"
                    "on(function(x) depth = depth + 1 return depth < 3 and x + fire() or x end)\n"
                    "assert(coroutine.wrap(function() return fire() end)() == 60)");
  kiln_close(host);
}

static void *fire_on_thread(void *host) {
  if (host) kiln_poll(host);
  return handler(1) == 7 ? &handler : NULL;
}

static bool runs_on_a_thread(kiln_host *host_to_use) {
  pthread_t thread;
  void *ran = NULL;
  assert_true(pthread_create(&thread, NULL, fire_on_thread, host_to_use) == 0 &&
              pthread_join(thread, &ran) == 0);
  return ran != NULL;
}

TEST(runs_only_on_the_thread_that_last_used_the_host) {
  kiln_host *host = open_engine(NULL);
  assert_runs(host, "on(function() return 7 end)");
  assert_false(runs_on_a_thread(NULL));
  assert_runs(host, "assert(m.one() == 1)");
  assert_fails(host, kiln_poll(host), "a thread other than the host's");
  assert_true(runs_on_a_thread(host));
  assert_false(runs_on_a_thread(NULL)); /* it may well have the stack of the one that has ended */
  assert_fails(host, kiln_poll(host), "refused");
  assert_int_equal(handler(1), 7);
  kiln_close(host);
}

TEST(reports_one_that_has_been_collected) {
  kiln_host *host = open_engine(NULL);
  assert_runs(host, "on(function() return 7 end) kept = nil collectgarbage() collectgarbage()");
  assert_int_equal(handler(1), 0);
  assert_fails(host, kiln_poll(host), "after its life had ended");
  assert_ok(host, kiln_poll(host));
  kiln_close(host);
}

TEST(does_not_run_once_the_host_has_closed) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  kiln_host *host = open_engine(L);
  assert_runs(host, "on(function() return 7 end)");
  assert_int_equal(handler(1), 7);
  kiln_close(host);
  assert_int_equal(handler(1), 0);
  lua_close(L);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_reload_that_cannot_keep_the_variables_succeeds_and_is_logged),
      cmocka_unit_test(runs_between_calls),
      cmocka_unit_test(shares_errno_with_the_engine),
      cmocka_unit_test(is_handed_to_a_host_function_that_is_only_declared),
      cmocka_unit_test(gives_its_error_to_the_host_and_to_no_later_call),
      cmocka_unit_test(runs_under_the_hosts_own_binding_and_inside_itself),
      cmocka_unit_test(runs_only_on_the_thread_that_last_used_the_host),
      cmocka_unit_test(reports_one_that_has_been_collected),
      cmocka_unit_test(does_not_run_once_the_host_has_closed),
  };
  return cmocka_run_group_tests(tests, scratch_set_up, scratch_tear_down);
}
