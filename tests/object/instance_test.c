/* A second instance of a library is whole, and shares no variable with the first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "object/second_instance.h"
#include "os/library.h"

static error_info error;

static int count_calls(void *library) {
  int (*function)(void) = (int (*)(void))library_symbol(library, "count_calls");
  assert_non_null(function);
  return function();
}

static void has_its_own_data(void **path) {
  second_instance dropped, second;
  assert_true(second_instance_link(&dropped, *path, &error));
  second_instance_abandon(&dropped);
  assert_true(second_instance_link(&second, *path, &error));
  void *first = library_open(*path, &error);
  assert_non_null(first);
  assert_int_equal(count_calls(first), 1);
  assert_true(second_instance_start(&second, &error));
  assert_int_equal(count_calls(second.library), 1);
  assert_int_equal(count_calls(second.library), 2);
  assert_int_equal(count_calls(first), 2);
}

static void refuses_other_files(void **state) {
  (void)state;
  second_instance instance;
  assert_false(second_instance_link(&instance, KILN_SOURCE_DIR "/README.md", &error));
  assert_false(second_instance_link(&instance, KILN_SOURCE_DIR "/no such file", &error));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_prestate(has_its_own_data, KILN_BUILD_DIR "/instance-plain.library"),
      cmocka_unit_test_prestate(has_its_own_data, KILN_BUILD_DIR "/instance-thread-pointer.library"),
      cmocka_unit_test(refuses_other_files),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
