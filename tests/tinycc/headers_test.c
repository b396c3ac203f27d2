/* A unit that reuses records of system headers must come out as one that reads them. That is the reference.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "bind/core/embedded.h"
#include "os/clock.h"
#include "os/file.h"
#include "tinycc/tinycc.h"

#define ROOT KILN_BUILD_DIR "/Testing/headers"
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { REFUSED = -1, MAX_RECORDS = 4096 };

static const char *const files[][2] = {
    {"system/types.h",
     "#ifndef TYPES_H\n#define TYPES_H\ntypedef unsigned long length, *lengths[3];\n"
     "struct outer { struct inner { char c[5]; } in; enum { DEEP = 7, DEEPER } e; };\n"
     "extern struct late *first_mention;\nstruct alone;\ntypedef length (*maker)(length);\n"
     "extern length (wrapped), (*table[2])(int), counted[DEEP];\nlength prototype(length);\n"
     "length (in_brackets)(int);\nunion __attribute__((packed)) both { char c[3]; short s; };\n#endif\n"},
    {"system/uses.h", "#include <types.h>\nstruct late { struct outer o[DEEPER]; };\n"
                      "static inline int helper(void) { return sizeof(struct late); }\n"
                      "static inline int caller(void) { return helper() + 1; }\n#define CALLER caller()\n"},
    {"system/packed.h",
     "#pragma once\n#pragma pack(push, 1)\nstruct tight { char c; int i; };\n#pragma pack(pop)\n"
     "struct loose { char c; int i; };\n"},
    {"system/leaves_packed.h", "#pragma pack(2)\n"},
    {"system/once_more.h", "#include <packed.h>\n#include \"../system/packed.h\"\n"},
    {"system/switch.h",
     "#undef CHOICE\n#if WIDE > 1\n#define CHOICE 30\n#elif defined WIDE\n#define CHOICE 20\n#else\n"
     "#define CHOICE 10\n#endif\n#undef GONE\n"},
    {"system/macros.h",
     "#define JOIN(a, b) a##b\n#define TEXT(x) sizeof #x\n#define SUM(first, ...) (first + "
     "LAST(__VA_ARGS__))\n"
     "#define LAST(rest...) (0, rest)\n#define GONE 5\n#define NAME_PART 1e+2\n#undef __INT_MAX__\n"},
    {"system/counter.h",
     "#undef COUNTED\n#if __COUNTER__ == 1\n#define COUNTED 2\n#else\n#define COUNTED 1\n#endif\n"},
    {"system/push.h", "#pragma push_macro(\"WIDE\")\n#undef WIDE\n"},
    {"system/pop.h", "#pragma pop_macro(\"WIDE\")\n"},
    {"system/list.h", "RED, GREEN,"},
    {"system/members.h", "int member; char other;\n"},
    {"system/opens.h", "struct opened {\n"},
    {"system/variable.h", "int tentative;\n"},
    {"system/asserts.h", "_Static_assert(WIDE + 0 != 2, \"no\");\n"},
    {"system/configured.h", "#include <config.h>\n"},
    {"system/empty.h", ""},
    {"system/version.h", "#include <parts/version.h>\n#if __has_include(<extra.h>)\n#define EXTRA\n#endif\n"},
    {"system/parts/version.h", "enum { VERSION = 1 };\n"},
    {"own/config.h", "#pragma once\nenum { CONFIGURED = 3 };\n"},
};

static const char *const lines[] = {
    "#include <types.h>",
    "#include <uses.h>",
    "#include <packed.h>",
    "#include <leaves_packed.h>",
    "#include <once_more.h>",
    "#include <switch.h>",
    "#include <switch.h>",
    "#include <macros.h>",
    "#include <counter.h>",
    "#include <push.h>",
    "#include <pop.h>",
    "#include <variable.h>",
    "#include <empty.h>",
    "#include <asserts.h>",
    "#include <configured.h>",
    "#include <config.h>",
    "#define TYPES_H",
    "#undef TYPES_H",
    "#undef WIDE",
    "#undef WIDE\n#define WIDE 1",
    "#undef WIDE\n#define WIDE 2",
    "#undef GONE\n#define GONE 6",
    "#define inner renamed",
    "#pragma push_macro(\"CHOICE\")",
    "#pragma pop_macro(\"CHOICE\")",
    "enum colour {\n#include <list.h>\nBLUE };",
    "struct holder {\n#include <members.h>\n};",
    "#include <opens.h>\n#include <members.h>\n};",
    "#define HEADER <uses.h>\n#include HEADER",
    "#define SAME(x) x\nSAME(\n#include <types.h>\n)",
    "float prototype(void);",
    "struct mine { char c; int i; };",
    "#if __COUNTER__\n#endif",
};

static const char *const questions[] = {
    "sizeof(length)",
    "sizeof(lengths)",
    "sizeof(struct outer)",
    "sizeof(struct inner)",
    "DEEPER",
    "sizeof *first_mention",
    "sizeof(maker)",
    "sizeof wrapped",
    "sizeof table",
    "sizeof counted",
    "sizeof prototype(1)",
    "sizeof in_brackets(1)",
    "sizeof(union both)",
    "CALLER",
    "sizeof(struct tight)",
    "sizeof(struct loose)",
    "sizeof(struct mine)",
    "CHOICE",
    "GONE",
    "JOIN(DEE, PER)",
    "JOIN(NAME_, PART)",
    "TEXT(a + \"b\")",
    "SUM(1, 2, 3)",
    "__INT_MAX__",
    "COUNTED",
    "WIDE",
    "BLUE",
    "sizeof(struct holder)",
    "sizeof(struct opened)",
    "CONFIGURED",
    "__LINE__",
    "__COUNTER__",
    "sizeof(struct renamed)",
};

static struct {
  uint64_t key;
  void *bytes;
} records[MAX_RECORDS];
static int record_count;

static const void *recall(void *user, uint64_t key) {
  (void)user;
  for (int i = record_count - 1; i >= 0; i--) {
    if (records[i].key == key) return records[i].bytes;
  }
  return NULL;
}

static void keep(void *user, uint64_t key, const void *record, size_t size) {
  (void)user;
  assert_true(record_count < MAX_RECORDS);
  records[record_count].key = key;
  records[record_count++].bytes = memcpy(malloc(size), record, size);
}

static const char *read_embedded(void *user, const char *path, size_t *size) {
  (void)user;
  return embedded_find(&embedded_files, path, size);
}

static const char *leave_path(void *user, const char *path) {
  (void)user, (void)path;
  return NULL;
}

static void *resolve_none(void *user, const char *name) {
  (void)user, (void)name;
  return NULL;
}

static tinycc_job job_for(char *const *units) {
  static char *own[] = {ROOT "/own", NULL}, *system[] = {ROOT "/local", ROOT "/system", NULL};
  return (tinycc_job){.options = "-std=c11",
                      .include_dirs = own,
                      .system_dirs = system,
                      .units = units,
                      .read = read_embedded,
                      .complete = leave_path,
                      .resolve = resolve_none};
}

static bool preprocess(const char *source, bool reuses, buffer *text) {
  char *units[] = {(char *)source, NULL};
  tinycc_job job = job_for(units);
  if (reuses) job.recall = recall, job.keep = keep;
  bool ok = tinycc_preprocess(&job, text);
  buffer_free(&job.messages);
  return ok;
}

/* What its function `answer` returns, which is doubled, with one more if it defines `tentative`. */
static int64_t answer_of(const char *source, bool reuses) {
  buffer text = {0};
  bool ok = preprocess(source, reuses, &text);
  char *units[] = {text.data, NULL}, *names[] = {"answer", "tentative", NULL};
  tinycc_job job = job_for(units);
  tinycc_code code = {0};
  void *found[2];
  ok = ok && tinycc_link(&job, &code, names, found);
  int64_t answer = ok ? (int64_t)((int (*)(void))found[0])() * 2 + (found[1] != NULL) : REFUSED;
  tinycc_release(&code);
  buffer_free(&job.messages);
  buffer_free(&text);
  return answer;
}

static void write_file(const char *name, const char *text) {
  char path[FILE_PATH_SIZE];
  error_info error;
  snprintf(path, sizeof path, ROOT "/%s", name);
  *strrchr(path, '/') = '\0';
  assert_true(file_make_folder(path, 0777, &error));
  snprintf(path, sizeof path, ROOT "/%s", name);
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  fputs(text, file);
  fclose(file);
}

static int write_files(void **state) {
  (void)state;
  file_remove(ROOT, &(error_info){0});
  for (size_t i = 0; i < COUNT(files); i++) write_file(files[i][0], files[i][1]);
  for (double until = clock_seconds() + 3.1; clock_seconds() < until;)
    clock_sleep(0.1); /* so they are trusted */
  return 0;
}

static int free_records(void **state) {
  (void)state;
  while (record_count) free(records[--record_count].bytes);
  return 0;
}

static uint32_t draw(uint64_t *seed, size_t count) {
  *seed = *seed * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)((*seed >> 33) % count);
}

/* An error in a declaration that the unit never mentions is no longer seen, so only answers are compared. */
static void any_order_of_headers_gives_the_same_answer(void **state) {
  (void)state;
  int answered = 0;
  for (uint64_t seed = 1, round = 0; round < 250; round++) {
    char source[2048] = "";
    size_t length = 0;
    for (uint32_t count = 2 + draw(&seed, 6); count; count--)
      length +=
          (size_t)snprintf(source + length, sizeof source - length, "%s\n", lines[draw(&seed, COUNT(lines))]);
    for (size_t i = 0; i < COUNT(questions); i++) {
      snprintf(source + length, sizeof source - length, "int answer(void) { return %s; }\n", questions[i]);
      int64_t expected = answer_of(source, false);
      int64_t answer = expected == REFUSED ? expected : answer_of(source, true);
      if (answer != expected) fail_msg("%d, not %d, for:\n%s", (int)answer, (int)expected, source);
      answered += expected != REFUSED;
    }
  }
  assert_true(answered > 1500);
}

static void a_clash_with_a_header_is_still_refused(void **state) {
  (void)state;
  static const char *const sources[] = {"#include <types.h>\nfloat prototype(void);",
                                        "#include <types.h>\nint DEEP;",
                                        "#include <types.h>\nstruct inner { int i; };",
                                        "#define WIDE 2\n#include <asserts.h>",
                                        "#include <macros.h>\n#include <switch.h>\nint gone = GONE;",
                                        "typedef int length;\n#include <uses.h>"};
  for (size_t i = 0; i < 2 * COUNT(sources); i++) {
    char source[256];
    snprintf(source, sizeof source, "%s\nint answer(void) { return 0; }", sources[i / 2]);
    assert_int_equal(answer_of(source, true), REFUSED);
  }
}

static void a_unit_reuses_a_record_and_keeps_only_what_it_mentions(void **state) {
  free_records(state);
  buffer first = {0}, second = {0};
  assert_true(preprocess("#include <uses.h>\nlength n;", true, &first));
  assert_true(preprocess("#define OTHER\n#include <uses.h>\nint n = CALLER;", true, &second));
  assert_int_equal(record_count, 1);
  assert_null(strstr(first.data, "helper"));
  assert_non_null(strstr(second.data, "struct inner"));
  assert_null(strstr(second.data, "both"));
  buffer_free(&first);
  buffer_free(&second);
}

static void a_record_never_goes_stale(void **state) {
  static const char source[] =
      "#include <version.h>\n#ifdef EXTRA\n#define VERSION 4\n#endif\nint answer(void) { return VERSION; }";
  static const char *const changes[][2] = {{"local/parts/version.h", "enum { VERSION = 2 };\n"},
                                           {"own/parts/version.h", "enum { VERSION = 3 };\n"},
                                           {"system/extra.h", ""},
                                           {"system/parts/version.h", "enum { VERSION = 5 };\n"}};
  free_records(state);
  for (size_t i = 0; i < COUNT(changes); i++) {
    char path[FILE_PATH_SIZE];
    assert_int_equal(answer_of(source, true), 2);
    assert_int_equal(record_count, 1);
    write_file(changes[i][0], changes[i][1]);
    assert_int_equal(answer_of(source, true), 2 * (i + 2));
    snprintf(path, sizeof path, ROOT "/%s", changes[i][0]);
    if (i < 2) path[strlen(path) - strlen(i ? "/version.h" : "/parts/version.h")] = '\0';
    file_remove(path, &(error_info){0});
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_order_of_headers_gives_the_same_answer),
      cmocka_unit_test(a_clash_with_a_header_is_still_refused),
      cmocka_unit_test(a_unit_reuses_a_record_and_keeps_only_what_it_mentions),
      cmocka_unit_test(a_record_never_goes_stale),
  };
  return cmocka_run_group_tests(tests, write_files, free_records);
}
