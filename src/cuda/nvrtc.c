#include "cuda/nvrtc.h"

#include <stdio.h>
#include <string.h>

#include "base/library.h"
#include "base/signal_guard.h"

#define SYMBOL(result, symbol, ...) {#symbol, offsetof(rtc_compiler, symbol)},
static const struct {
  const char *name;
  size_t offset;
} symbols[] = {RTC_FUNCTIONS(SYMBOL)};

/* NVRTC asks for its built-ins by bare name, which finds them beside it only if they are already open. */
static void open_builtins(const rtc_compiler *compiler, const char *path) {
  const char *slash = strrchr(path, '/');
  char builtins[FILE_PATH_SIZE];
  error_info ignored;
  if (!slash) return;
  snprintf(builtins, sizeof builtins, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - path), path,
           compiler->major, compiler->minor);
  library_open(builtins, &ignored);
}

bool rtc_open(rtc_compiler *compiler, const char *path, error_info *error) {
  void *library = library_open(path, error);
  if (!library) return false;
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
    void *address = library_symbol(library, symbols[i].name);
    memcpy((char *)compiler + symbols[i].offset, &address, sizeof address);
    if (address) continue;
    library_close(library);
    return error_set(error, "%s is not NVRTC 12 or later: it lacks %s", path, symbols[i].name);
  }
  if (compiler->nvrtcVersion(&compiler->major, &compiler->minor) != RTC_OK ||
      compiler->nvrtcGetNumSupportedArchs(&compiler->architecture_count) != RTC_OK ||
      compiler->architecture_count < 1 || compiler->architecture_count > RTC_MAX_ARCHITECTURES ||
      compiler->nvrtcGetSupportedArchs(compiler->architectures) != RTC_OK)
    return error_set(error, "%s does not tell its version and architectures", path);
  compiler->diverted = signal_guard_divert(library);
  open_builtins(compiler, path);
  return true;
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

static bool fetch_results(const rtc_compiler *rtc, const rtc_job *job, rtc_program program) {
  const char *symbol = "";
  if (job->expression && rtc->nvrtcGetLoweredName(program, job->expression, &symbol) != RTC_OK) return false;
  if (!buffer_append(job->symbol, symbol, strlen(symbol))) return false;
  if (job->wants_cubin) return fetch(program, rtc->nvrtcGetCUBINSize, rtc->nvrtcGetCUBIN, false, job->code);
  return fetch(program, rtc->nvrtcGetPTXSize, rtc->nvrtcGetPTX, true, job->code);
}

static rtc_result run_compiler(const rtc_compiler *rtc, const rtc_job *job, rtc_program program) {
  rtc_result result = job->expression ? rtc->nvrtcAddNameExpression(program, job->expression) : RTC_OK;
  if (result != RTC_OK) return result;
  signal_guard guard; /* NVRTC's own handlers end the process, and it puts ours back without their flags */
  signal_guard_begin(&guard, rtc->diverted);
  result = rtc->nvrtcCompileProgram(program, count_strings(job->options), job->options);
  signal_guard_end(&guard);
  return result;
}

bool rtc_compile(const rtc_compiler *compiler, const rtc_job *job, error_info *error) {
  rtc_program program;
  rtc_result result =
      compiler->nvrtcCreateProgram(&program, job->source, job->name, count_strings(job->header_names),
                                   job->header_texts, job->header_names);
  if (result != RTC_OK) return error_set(error, "NVRTC failed: %s", compiler->nvrtcGetErrorString(result));
  result = run_compiler(compiler, job, program);
  bool fetched =
      fetch(program, compiler->nvrtcGetProgramLogSize, compiler->nvrtcGetProgramLog, true, job->log) &&
      result == RTC_OK && fetch_results(compiler, job, program);
  compiler->nvrtcDestroyProgram(&program);
  if (result != RTC_OK) return error_set(error, "NVRTC failed: %s", compiler->nvrtcGetErrorString(result));
  return fetched || error_set(error, "cannot read NVRTC's results");
}
