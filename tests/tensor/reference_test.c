/* A reference that loaded code has kept, once its module and its host have gone. */
#include <kiln/reference.h>

#include "host/support.h"
#include "os/thread.h"

enum { THREADS = 4, ROUNDS = 10000 };

static kiln_reference *kept[2];

static void *view_often(void *held) {
  for (int i = 0; i < ROUNDS; i++) {
    kiln_reference *copy = kiln_reference_retain(held);
    kiln_reference_release(kiln_reference_view(copy, KILN_FLOAT32, 0, NULL, NULL, 0));
    kiln_reference_release(copy);
  }
  kiln_reference_release(held);
  return NULL;
}

TEST(it_outlives_its_host_unless_its_memory_was_lent) {
  kiln_host *host = open_host((kiln_options){0});
  assert_ok(host, kiln_define_symbol(host, "kept", kept));
  assert_runs(host, "local kiln = require 'kiln'\n"
                    "local m = kiln.load { c = [[#include <kiln/reference.h>\n"
                    "  extern kiln_reference *kept[];\n"
                    "  void keep(int i, const kiln_tensor *t) { kept[i] = kiln_reference_argument(t); }]] }\n"
                    "lent = kiln.view(kiln.new(m, 'float[2]'), { 2 })\n"
                    "m.keep(0, kiln.tensor { 3, 4 }); m.keep(1, lent)");
  void *data;
  assert_int_equal(KILN_OK, kiln_reference_data(kept[1], &data));
  kiln_close(host);

  assert_int_equal(KILN_ERROR, kiln_reference_data(kept[1], &data));
  kiln_reference_release(kept[1]);
  assert_int_equal(KILN_ERROR, kiln_apply("kiln.zeros", NULL, 0, NULL, 0));
  assert_non_null(strstr(kiln_reference_error(), "only on the thread of a call"));
  assert_int_equal(KILN_OK, kiln_reference_data(kept[0], &data));
  assert_memory_equal(((float[]){3, 4}), data, 2 * sizeof(float));

  thread_handle threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    assert_true(thread_start(&threads[i], view_often, kiln_reference_retain(kept[0])));
  kiln_reference_release(kept[0]);
  for (int i = 0; i < THREADS; i++) thread_join(threads[i]);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(it_outlives_its_host_unless_its_memory_was_lent)};
  return cmocka_run_group_tests(tests, scratch_set_up, scratch_tear_down);
}
