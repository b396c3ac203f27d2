#include "cuda/nvrtc.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "object/imports.h"
#include "object/second_instance.h"
#include "os/fork.h"
#include "os/library.h"
#include "os/signal_guard.h"
#include "os/thread.h"

#define DECLARE_FUNCTION(result, symbol, ...) result (*(symbol))(__VA_ARGS__);
typedef struct rtc_instance {
  RTC_FUNCTIONS(DECLARE_FUNCTION)
  bool diverted; /* see os/signal_guard.h */
} rtc_instance;

struct rtc_compiler {
  rtc_compiler *next;
  rtc_description description;
  rtc_instance optimising, debugging;
  second_instance second; /* the library behind `debugging` */
  atomic_bool can_debug;
  char path[];
};

/* Global because libraries are. */
static mutex opening;
static rtc_compiler *compilers;

#define SYMBOL(result, symbol, ...) {#symbol, offsetof(rtc_instance, symbol)},
static const struct {
  const char *name;
  size_t offset;
} symbols[] = {RTC_FUNCTIONS(SYMBOL)};

/* Returns whether the library has any, and all of them are diverted. */
static bool divert_signal_functions(void *library) {
  bool any = false, failed = false;
  for (const named_address *function = signal_guard_functions; function->name; function++) {
    imports_outcome outcome = imports_replace(library, function->name, function->address);
    any |= outcome == IMPORTS_REPLACED;
    failed |= outcome == IMPORTS_FAILED;
  }
  return any && !failed;
}

static bool find_symbols(rtc_instance *rtc, void *library, const char *path, error_info *error) {
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
    void *address = library_symbol(library, symbols[i].name);
    if (!address) return error_set(error, "%s is not NVRTC 12 or later: it lacks %s", path, symbols[i].name);
    memcpy((char *)rtc + symbols[i].offset, &address, sizeof address);
  }
  rtc->diverted = divert_signal_functions(library);
  return true;
}

static bool describe(rtc_compiler *compiler, error_info *error) {
  const rtc_instance *rtc = &compiler->optimising;
  rtc_description *found = &compiler->description;
  bool ok = rtc->nvrtcVersion(&found->major, &found->minor) == RTC_OK &&
            rtc->nvrtcGetNumSupportedArchs(&found->architecture_count) == RTC_OK &&
            found->architecture_count >= 1 && found->architecture_count <= RTC_MAX_ARCHITECTURES &&
            rtc->nvrtcGetSupportedArchs(found->architectures) == RTC_OK;
  return ok || error_set(error, "%s does not tell its version and architectures", compiler->path);
}

static bool open_optimising(rtc_compiler *compiler, const char *builtins, error_info *error) {
  void *library = library_open(compiler->path, error);
  if (!library || !find_symbols(&compiler->optimising, library, compiler->path, error) ||
      !describe(compiler, error)) {
    library_close(library);
    return false;
  }
  /* NVRTC asks for its built-ins by bare name, which finds them beside it only if they are already open. */
  error_info ignored;
  library_open(builtins, &ignored);
  return true;
}

static bool link_debugging(rtc_compiler *compiler, error_info *error) {
  if (!second_instance_link(&compiler->second, compiler->path, error)) return false;
  if (find_symbols(&compiler->debugging, compiler->second.library, compiler->path, error)) return true;
  second_instance_abandon(&compiler->second);
  return false;
}

/* A failure is met again, and reported, by the first compile with -G. */
static void *start_debugging_early(void *argument) {
  rtc_compiler *compiler = argument;
  error_info ignored;
  compiler->can_debug = second_instance_start(&compiler->second, &ignored);
  return NULL;
}

/* Each instance takes milliseconds to start. The second goes first, since the dynamic linker stays locked for
 * all the time that it takes over the other. */
static bool open_both(rtc_compiler *compiler, const char *builtins, error_info *error) {
  thread_handle thread;
  error_info ignored;
  bool is_linked = link_debugging(compiler, &ignored);
  bool is_parallel = is_linked && thread_start(&thread, start_debugging_early, compiler);
  if (is_parallel)
    thread_move_away(thread);
  else if (is_linked)
    second_instance_abandon(&compiler->second);
  bool is_open = open_optimising(compiler, builtins, error);
  if (is_parallel) thread_join(thread);
  return is_open;
}

static rtc_compiler *add_compiler(const char *path, const char *builtins, bool will_debug,
                                  error_info *error) {
  size_t size = strlen(path) + 1;
  rtc_compiler *compiler = calloc(1, sizeof *compiler + size);
  if (!compiler) {
    error_no_memory(error);
    return NULL;
  }
  memcpy(compiler->path, path, size);
  if (!(will_debug ? open_both(compiler, builtins, error) : open_optimising(compiler, builtins, error))) {
    free(compiler);
    return NULL;
  }
  compiler->next = compilers;
  return compilers = compiler;
}

rtc_compiler *rtc_open(const char *path, const char *builtins, bool will_debug, error_info *error) {
  fork_lock(&opening);
  rtc_compiler *compiler = compilers;
  while (compiler && strcmp(compiler->path, path) != 0) compiler = compiler->next;
  if (!compiler) compiler = add_compiler(path, builtins, will_debug, error);
  fork_unlock(&opening);
  return compiler;
}

const rtc_description *rtc_describe(const rtc_compiler *compiler) {
  return &compiler->description;
}

static bool open_debugging_instance(rtc_compiler *compiler, error_info *error) {
  fork_lock(&opening);
  if (!compiler->can_debug)
    compiler->can_debug = link_debugging(compiler, error) && second_instance_start(&compiler->second, error);
  fork_unlock(&opening);
  return compiler->can_debug;
}

static int count_strings(const char *const *strings) {
  int count = 0;
  while (strings[count]) count++;
  return count;
}

static bool fetch(rtc_program program, rtc_result (*get_size)(rtc_program, size_t *),
                  rtc_result (*get)(rtc_program, char *), bool is_text, buffer *bytes) {
  size_t size = 0;
  if (get_size(program, &size) != RTC_OK || !buffer_reserve(bytes, size + 1)) return false;
  if (size > 0 && get(program, bytes->data) != RTC_OK) return false;
  bytes->data[size] = 0;
  bytes->size = is_text ? strlen(bytes->data) : size;
  return true;
}

static bool fetch_results(const rtc_instance *rtc, const rtc_job *job, rtc_program program) {
  for (const char *const *expression = job->expressions; *expression; expression++) {
    const char *symbol;
    if (rtc->nvrtcGetLoweredName(program, *expression, &symbol) != RTC_OK) return false;
    if (expression != job->expressions && !buffer_append(job->symbols, " ", 1)) return false;
    if (!buffer_append(job->symbols, symbol, strlen(symbol))) return false;
  }
  if (job->wants_cubin) return fetch(program, rtc->nvrtcGetCUBINSize, rtc->nvrtcGetCUBIN, false, job->code);
  return fetch(program, rtc->nvrtcGetPTXSize, rtc->nvrtcGetPTX, true, job->code);
}

static rtc_result run_compiler(const rtc_instance *rtc, const rtc_job *job, rtc_program program) {
  rtc_result result = RTC_OK;
  for (const char *const *expression = job->expressions; result == RTC_OK && *expression; expression++)
    result = rtc->nvrtcAddNameExpression(program, *expression);
  if (result != RTC_OK) return result;
  return rtc->nvrtcCompileProgram(program, count_strings(job->options), job->options);
}

static bool compile(const rtc_instance *rtc, const rtc_job *job, error_info *error) {
  rtc_program program;
  rtc_result result =
      rtc->nvrtcCreateProgram(&program, job->source, job->name, count_strings(job->header_names),
                              job->header_texts, job->header_names);
  if (result != RTC_OK) return error_set(error, "NVRTC failed: %s", rtc->nvrtcGetErrorString(result));
  result = run_compiler(rtc, job, program);
  bool fetched = fetch(program, rtc->nvrtcGetProgramLogSize, rtc->nvrtcGetProgramLog, true, job->log) &&
                 result == RTC_OK && fetch_results(rtc, job, program);
  rtc->nvrtcDestroyProgram(&program);
  if (result != RTC_OK) return error_set(error, "NVRTC failed: %s", rtc->nvrtcGetErrorString(result));
  return fetched || error_set(error, "cannot read NVRTC's results");
}

static bool is_debugging(const rtc_job *job) {
  for (const char *const *option = job->options; *option; option++) {
    if (strcmp(*option, "-G") == 0) return true;
  }
  return false;
}

static void run_job(rtc_compiler *compiler, rtc_job *job) {
  if (is_debugging(job))
    job->has_succeeded =
        open_debugging_instance(compiler, &job->error) && compile(&compiler->debugging, job, &job->error);
  else
    job->has_succeeded = compile(&compiler->optimising, job, &job->error);
}

typedef struct side_job {
  rtc_compiler *compiler;
  rtc_job *job;
} side_job;

static void run_side_job(void *argument) {
  const side_job *second = argument;
  signal_guard_join();
  run_job(second->compiler, second->job);
}

void rtc_compile(rtc_compiler *compiler, rtc_job *job, rtc_job *beside, side_thread *side) {
  fork_delay(); /* NVRTC has locks of its own */
  /* NVRTC's own handlers end the process, and it puts ours back without their flags */
  signal_guard_begin(compiler->optimising.diverted);
  side_job second = {compiler, beside};
  bool is_parallel = beside && !is_debugging(job) && side_thread_begin(side, run_side_job, &second);
  run_job(compiler, job);
  if (is_parallel)
    side_thread_wait(side);
  else if (beside)
    run_job(compiler, beside);
  signal_guard_end();
  fork_allow();
}
