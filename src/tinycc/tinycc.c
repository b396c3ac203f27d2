#include "tinycc/tinycc.h"

#include <fenv.h>
#include <stdint.h>
#include <string.h>

#include "base/path.h"
#include "os/lock.h"
#include "os/mapping.h"
#include "os/text_stream.h"
#include "os/thread.h"
#include "tinycc/headers/reuse.h"
#include "tinycc/tcc_host.h"

enum { LARGEST_OUTPUT = 256 << 20, SMALL_STACK = 512 << 10, LARGE_STACK = 16 << 20 };

/* One job's inputs and results. */
typedef struct run {
  tinycc_job *job;
  int output_type;
  bool (*finish)(struct run *, TCCState *);
  buffer *output;
  const char *object_path;
  tinycc_code *code;
  char *const *names;
  void **addresses;
  tcc_session session;
} run;

/* libtcc keeps its state in globals. A job calls back into Lua, which may start another on the same thread.
 */
static mutex lock;
static _Thread_local bool holds_lock;

static void add_message(void *user, const char *message) {
  buffer *messages = &((tinycc_job *)user)->messages;
  if (buffer_append(messages, message, strlen(message))) buffer_append(messages, "\n", 1);
}

static bool add_output(void *user, const char *bytes, size_t size) {
  run *r = user;
  if (!r->output) return true;
  if (r->output->size + size > LARGEST_OUTPUT) {
    r->session.limit = "the code expands past the limit of 256 MiB";
    return false;
  }
  if (buffer_append(r->output, bytes, size)) return true;
  r->session.limit = "not enough memory";
  return false;
}

/* A unit's name has no folder, so the headers beside it have relative paths, which the job completes. */
static const char unit_name[] = "<unit>.c";

bool tinycc_is_system_header(const tinycc_job *job, const char *path) {
  for (char *const *folder = job->system_dirs; folder && *folder && !path_is_embedded(path); folder++) {
    size_t length = strlen(*folder);
    if (strncmp(path, *folder, length) == 0 && path[length] == '/') return true;
  }
  return false;
}

static const char *read_file(void *user, const char *path, size_t *size) {
  const run *r = user;
  if (strcmp(path, unit_name) == 0) {
    *size = strlen(r->session.unit);
    return r->session.unit;
  }
  bool is_offered = r->job->reads_all || !tinycc_is_system_header(r->job, path);
  const char *bytes = is_offered ? r->job->read(r->job->user, path, size) : NULL;
  reuse_note_file(path, bytes != NULL);
  return bytes;
}

static const char *complete_path(void *user, const char *path) {
  const run *r = user;
  bool is_normal =
      path_is_absolute(path) && !strstr(path, "/.") && !strstr(path, "//") && !strchr(path, '\\');
  return is_normal || tinycc_is_system_header(r->job, path) ? NULL : r->job->complete(r->job->user, path);
}

static void *resolve_symbol(void *user, const char *name) {
  const run *r = user;
  return r->job->resolve(r->job->user, name);
}

static bool compile(run *r, TCCState *state) {
  tinycc_job *job = r->job;
  tcc_set_error_func(state, job, add_message);
  tcc_set_options(state, "-nostdinc -nostdlib");
  tcc_set_options(state, job->options);
  if (job->is_replaceable) tcc_set_options(state, "-freplaceable");
  tcc_set_poll(state, job->poll_is_due, job->poll);
  for (char *const *folder = job->include_dirs; folder && *folder; folder++)
    tcc_add_include_path(state, *folder);
  for (char *const *folder = job->system_dirs; folder && *folder; folder++)
    tcc_add_sysinclude_path(state, *folder);
  tcc_set_output_type(state, r->output_type);
  for (char *const *unit = job->units; unit && *unit; unit++) {
    r->session.unit = *unit;
    if (tcc_add_file(state, unit_name) < 0) return false;
  }
  return !r->finish || r->finish(r, state);
}

static bool run_session(run *r) {
  if (setjmp(r->session.on_give_up)) return false;
  TCCState *state = tcc_new();
  bool ok = state && compile(r, state);
  if (state) tcc_delete(state);
  return ok;
}

/* TinyCC reads numbers by the locale, and folds constants by the thread's rounding mode. */
static bool run_in_c_environment(run *r) {
  void *locale = plain_locale_begin();
  fenv_t saved;
  fegetenv(&saved);
  fesetenv(FE_DFL_ENV);
  bool ok = run_session(r);
  fesetenv(&saved);
  plain_locale_end(locale);
  return ok;
}

static bool run_locked(run *r, size_t stack_budget) {
  if (holds_lock) {
    add_message(r->job, "tcc: error: cannot compile from inside another compilation");
    return false;
  }
  mutex_lock(&lock);
  holds_lock = true;
  r->session =
      (tcc_session){.user = r, .read = read_file, .complete = complete_path, .resolve = resolve_symbol};
  text_sink sink = {.write = add_output, .user = r};
  FILE *output = text_stream_open(&sink);
  tcc_session_open(&r->session, output, stack_budget);
  if (r->job->recall) r->session.host.headers = reuse_begin(r->job, output);
  bool ok = output && run_in_c_environment(r);
  if (output) text_stream_close(output, &sink);
  tcc_session_close();
  if (r->job->recall && !reuse_end(ok && !r->session.limit ? r->output : NULL))
    r->session.limit = "not enough memory";
  holds_lock = false;
  mutex_unlock(&lock);
  const char *limit = r->session.limit;
  if (!ok && !limit && !r->job->messages.size) limit = "not enough memory";
  if (!limit) return ok;
  r->job->past_limit = true;
  buffer_free(&r->job->messages);
  add_message(r->job, limit);
  return false;
}

static bool ran_out_of_stack(const tinycc_job *job) {
  static const char message[] = "error: the code nests too deeply\n";
  const buffer *said = &job->messages;
  return said->size && memmem(said->data, said->size, message, sizeof message - 1);
}

static void *run_on_large_stack(void *r) {
  return run_locked(r, LARGE_STACK - SMALL_STACK) ? r : NULL;
}

/* The caller's thread may have little stack. A long chain, as of `else if`, gets a thread with plenty. */
static bool run_job(run *r) {
  if (run_locked(r, SMALL_STACK)) return true;
  if (!ran_out_of_stack(r->job)) return false;
  buffer_free(&r->job->messages);
  if (r->output) r->output->size = 0;
  void *succeeded = NULL;
  if (!thread_call(run_on_large_stack, r, LARGE_STACK, &succeeded)) add_message(r->job, "not enough memory");
  r->job->past_limit |= ran_out_of_stack(r->job);
  return succeeded;
}

bool tinycc_preprocess(tinycc_job *job, buffer *output) {
  return run_job(&(run){.job = job, .output_type = TCC_OUTPUT_PREPROCESS, .output = output});
}

static bool write_object(run *r, TCCState *state) {
  return tcc_output_file(state, r->object_path) == 0;
}

bool tinycc_make_object(tinycc_job *job, const char *path) {
  return run_job(
      &(run){.job = job, .output_type = TCC_OUTPUT_OBJ, .finish = write_object, .object_path = path});
}

static void add_object(void *user, int kind, int unit, const char *name, void *address, unsigned long size) {
  run *r = user;
  tinycc_object object = {(uint32_t)kind, (uint32_t)unit, (uintptr_t)address, size};
  if (kind == TCC_OBJECT_DATA) r->code->data = address, r->code->data_size = size;
  buffer *objects = &r->code->objects;
  if (!buffer_append(objects, &object, sizeof object) || !buffer_append(objects, name, strlen(name) + 1))
    r->session.limit = "not enough memory";
}

static void add_reference(void *user, const TCCReference *reference) {
  run *r = user;
  if (!buffer_append(&r->code->references, reference, sizeof *reference))
    r->session.limit = "not enough memory";
}

/* Optimised code may be several times as large, through inlining and unrolling. */
static size_t room_for_successor(size_t size) {
  size_t room = 16 * size + (512 << 10);
  return room < LARGEST_OUTPUT ? room : LARGEST_OUTPUT;
}

static bool place_in_memory(run *r, TCCState *state) {
  tinycc_code *code = r->code;
  if (tcc_add_file(state, PATH_EMBEDDED "tcc/libtcc1.a") < 0) return false;
  int size = tcc_relocate(state, NULL);
  if (size < 0) return false;
  code->size = ((size_t)size / mapping_page_bytes() + 1) * mapping_page_bytes();
  code->room_size = r->job->is_replaceable ? room_for_successor(code->size) : 0;
  uintptr_t highest = r->job->highest;
  code->memory = mapping_reserve_with_spare(code->size, code->room_size, r->job->lowest, highest);
  if (!code->memory || !mapping_protect(code->memory, code->size, MAPPING_WRITE)) {
    r->session.limit =
        highest ? "there is no room near its variables; reload it with reset" : "not enough memory";
    return false;
  }
  if (tcc_relocate(state, code->memory) < 0) return false;
  code->function_table = tcc_get_function_table(state);
  tcc_list_objects(state, r, add_object);
  if (highest) tcc_list_references(state, r, add_reference);
  for (size_t i = 0; r->names[i]; i++) r->addresses[i] = tcc_get_symbol(state, r->names[i]);
  return true;
}

bool tinycc_link(tinycc_job *job, tinycc_code *code, char *const *names, void **addresses) {
  *code = (tinycc_code){0};
  run r = {.job = job,
           .output_type = TCC_OUTPUT_MEMORY,
           .finish = place_in_memory,
           .code = code,
           .names = names,
           .addresses = addresses};
  return run_job(&r);
}

void tinycc_release_room(tinycc_code *code) {
  if (code->room_size) mapping_free((char *)code->memory + code->size, code->room_size);
  code->room_size = 0;
}

void tinycc_release(tinycc_code *code) {
  tcc_unload(code->function_table);
  mapping_free(code->memory, code->size + code->room_size);
  buffer_free(&code->objects);
  buffer_free(&code->references);
  *code = (tinycc_code){0};
}
