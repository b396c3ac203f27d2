/* The REPL inside a host. The standard output and error go to a file meanwhile, which must stay empty. */
#include <unistd.h>

#include "host/support.h"

static kiln_status feed_quietly(kiln_host *host, const char *line) {
  FILE *printed = tmpfile();
  assert_true(printed && fflush(NULL) == 0);
  int output = dup(1), errors = dup(2);
  dup2(fileno(printed), 1), dup2(fileno(printed), 2);
  kiln_status status = kiln_console_feed(host, line);
  fflush(NULL);
  dup2(output, 1), dup2(errors, 2), close(output), close(errors);
  assert_int_equal(lseek(fileno(printed), 0, SEEK_END), 0);
  fclose(printed);
  return status;
}

#define assert_gives(line, output)                                                                           \
  do {                                                                                                       \
    assert_ok(host, feed_quietly(host, line));                                                               \
    assert_string_equal(kiln_console_output(host), output);                                                  \
  } while (0)

TEST(runs_lua_over_the_hosts_globals) {
  kiln_host *host = kiln_open(NULL);
  assert_string_equal(kiln_console_prompt(host), "kiln>");
  assert_runs(host, "score, first_print = 40, print function greet() print('hi', 1) end");
  assert_gives("local two = 2", "");
  assert_gives("score + two, { 1 }", "42\t{ 1 }\n");
  assert_gives("greet() score = _", "hi\t1\n");
  assert_gives("kiln.is_tensor(1)\r\n'a\\0b'\n", "false\na\\0b\n");
  assert_gives("", "");
  assert_runs(host,
              "assert(score == 42 and print == first_print and kiln == nil and not getmetatable(print))");
  kiln_close(host);
}

TEST(waits_for_the_rest_of_an_entry) {
  kiln_host *host = kiln_open(NULL);
  assert_gives("for i = 1, 2 do", "");
  assert_string_equal(kiln_console_prompt(host), "  ..>");
  assert_gives("print(i) end", "1\n2\n");
  assert_gives("int broken(void) {", "");
  assert_string_equal(kiln_console_prompt(host), "   c>");
  assert_ok(host, kiln_console_cancel(host));
  assert_string_equal(kiln_console_prompt(host), "kiln>");
  assert_gives("1 + 1", "2\n");
  kiln_close(host);
}

static int lives = 3;

TEST(compiles_c_against_the_hosts_symbols) {
  kiln_host *host = open_host((kiln_options){.capture_faults = 1});
  assert_ok(host, kiln_define_symbol(host, "lives", &lives));
  assert_gives("extern int lives;\nint cheat(int more) {", "");
  assert_gives("  return lives += more; }", "int cheat(int more)\n");
  assert_gives("cheat(6)", "9\n");
  assert_int_equal(lives, 9);
  assert_gives("cheat", "int cheat(int more)\n");
  assert_gives(".help cheat", "int cheat(int more)\n");
  assert_ok(host, kiln_poll(host));
  assert_gives("int crash(int *p) { return *p; }", "int crash(int *p)\n");
  assert_fails(host, feed_quietly(host, "crash(kiln.null)"), "crash");
  assert_fails(host, feed_quietly(host, "int bad(void) { return oops; }"), "oops");
  assert_non_null(strstr(kiln_console_output(host), "oops"));
  assert_gives("cheat(1)", "10\n");
  kiln_close(host);
}

TEST(saves_and_loads_a_session) {
  char line[FILE_PATH_SIZE + 32];
  for (int round = 0; round < 2; round++) {
    kiln_host *host = kiln_open(NULL);
    if (round == 0) assert_gives("int seven(void) { return 7; }\nseven()", "int seven(void)\n7\n");
    snprintf(line, sizeof line, ".%s %s/session.lua", round ? "load" : "save", scratch);
    assert_ok(host, feed_quietly(host, line));
    if (round == 1) assert_string_equal(kiln_console_output(host), "7\n");
    kiln_close(host);
  }
}

static int feed_again(lua_State *L) {
  kiln_host *host = lua_touserdata(L, lua_upvalueindex(1));
  lua_pushstring(L, kiln_console_feed(host, "1") == KILN_OK ? "ran" : kiln_last_error(host));
  return 1;
}

TEST(reports_errors_and_goes_on) {
  kiln_host *host = kiln_open(NULL);
  assert_fails(host, feed_quietly(host, "print('before') error('boom', 0)\n'after'"), "boom");
  assert_string_equal(kiln_console_output(host), "before\nboom\nafter\n");
  assert_fails(host, feed_quietly(host, "1 +* 2"), "near");
  assert_fails(host, feed_quietly(host, ".nope"), "unknown command");
  assert_fails(host, feed_quietly(host, ".exit"), "only the host");
  assert_fails(host, feed_quietly(host, "coroutine.yield()"), "yield");
  assert_fails(host, kiln_console_feed(host, NULL), "null");
  assert_string_equal(kiln_console_output(host), "");
  lua_pushlightuserdata(kiln_lua_state(host), host);
  lua_pushcclosure(kiln_lua_state(host), feed_again, 1);
  lua_setglobal(kiln_lua_state(host), "again");
  assert_gives("again()", "kiln_console_feed: an entry is still running\n");
  kiln_close(host);
}

static int next_frame(lua_State *L) {
  static int frames;
  lua_pushinteger(L, ++frames);
  return 1;
}

TEST(records_no_graph_that_asks_the_host_for_a_value) {
  kiln_host *host = kiln_open(NULL);
  lua_State *L = kiln_lua_state(host);
  for (int upvalues = 0; upvalues <= 1; upvalues++) {
    if (upvalues) lua_pushlightuserdata(L, L);
    lua_pushcclosure(L, next_frame, upvalues);
    lua_setglobal(L, "frame");
    assert_fails(host, feed_quietly(host, "kiln.graph(function() return kiln.ones { 1 } * frame() end)"),
                 "(frame)");
  }
  kiln_close(host);
}

TEST(completes_names) {
  kiln_host *host = kiln_open(NULL);
  const char *choices;
  assert_runs(host, "player = { health = 1, heading = 2, name = 3 }");
  assert_string_equal(kiln_console_complete(host, "x = player.h", &choices), "ea");
  assert_string_equal(choices, "heading\nhealth\n");
  assert_string_equal(kiln_console_complete(host, "kiln.relo", NULL), "ad");
  assert_string_equal(kiln_console_complete(host, ".he", NULL), "lp");
  assert_string_equal(kiln_console_complete(host, "nobody.x.y", &choices), "");
  assert_string_equal(choices, "");
  assert_null(kiln_console_complete(host, NULL, NULL));
  kiln_close(host);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(runs_lua_over_the_hosts_globals),
      cmocka_unit_test(waits_for_the_rest_of_an_entry),
      cmocka_unit_test(compiles_c_against_the_hosts_symbols),
      cmocka_unit_test(saves_and_loads_a_session),
      cmocka_unit_test(reports_errors_and_goes_on),
      cmocka_unit_test(records_no_graph_that_asks_the_host_for_a_value),
      cmocka_unit_test(completes_names),
  };
  return cmocka_run_group_tests(tests, scratch_set_up, scratch_tear_down);
}
