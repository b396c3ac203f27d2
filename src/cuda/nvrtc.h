/* NVRTC, opened at run time: one translation unit in, PTX or a cubin out. tests/cuda/declarations_test.c
 * checks the declarations against nvrtc.h.
 *
 * A compile with -G leaves settings behind in the library's globals, which change the code of every optimised
 * compile after it, and from CUDA 13.1 can make it wrong. So -G goes to a second instance of the library. */
#ifndef KILN_CUDA_NVRTC_H
#define KILN_CUDA_NVRTC_H

#include "base/buffer.h"
#include "base/error.h"
#include "cuda/side_thread.h"

typedef struct _nvrtcProgram *rtc_program; /* NOLINT(bugprone-reserved-identifier): nvrtc.h's own tag */
typedef unsigned rtc_result;

enum { RTC_OK = 0 };

/* X(result, symbol, parameters...) */
#define RTC_FUNCTIONS(X)                                                                                     \
  X(rtc_result, nvrtcVersion, int *, int *)                                                                  \
  X(const char *, nvrtcGetErrorString, rtc_result)                                                           \
  X(rtc_result, nvrtcGetNumSupportedArchs, int *)                                                            \
  X(rtc_result, nvrtcGetSupportedArchs, int *)                                                               \
  X(rtc_result, nvrtcCreateProgram, rtc_program *, const char *, const char *, int, const char *const *,     \
    const char *const *)                                                                                     \
  X(rtc_result, nvrtcDestroyProgram, rtc_program *)                                                          \
  X(rtc_result, nvrtcAddNameExpression, rtc_program, const char *)                                           \
  X(rtc_result, nvrtcCompileProgram, rtc_program, int, const char *const *)                                  \
  X(rtc_result, nvrtcGetLoweredName, rtc_program, const char *, const char **)                               \
  X(rtc_result, nvrtcGetProgramLogSize, rtc_program, size_t *)                                               \
  X(rtc_result, nvrtcGetProgramLog, rtc_program, char *)                                                     \
  X(rtc_result, nvrtcGetPTXSize, rtc_program, size_t *)                                                      \
  X(rtc_result, nvrtcGetPTX, rtc_program, char *)                                                            \
  X(rtc_result, nvrtcGetCUBINSize, rtc_program, size_t *)                                                    \
  X(rtc_result, nvrtcGetCUBIN, rtc_program, char *)

enum { RTC_MAX_ARCHITECTURES = 128 };

typedef struct rtc_description {
  int major, minor;
  int architecture_count, architectures[RTC_MAX_ARCHITECTURES]; /* such as 75, ascending */
} rtc_description;

typedef struct rtc_compiler rtc_compiler;

/* The compiler stays in the process for good, and any thread may use it. Returns null on failure.
 * `will_debug` is a hint that a compile with -G comes next. */
rtc_compiler *rtc_open(const char *path, const char *builtins, bool will_debug, error_info *error);
const rtc_description *rtc_describe(const rtc_compiler *compiler);

/* Each vector ends with null. */
typedef struct rtc_job {
  const char *name, *source;
  const char *const *header_names, *const *header_texts, *const *options; /* with -G spelled so */
  const char *const *expressions; /* each names a kernel, perhaps of a template; null-terminated */
  bool wants_cubin;
  buffer *code, *log, *symbols; /* results; the last are the expressions', with spaces between */
  bool has_succeeded;
  error_info error; /* if it has not; the log says why if the fault is in the source or the options */
} rtc_job;

/* `beside` is null or a job with -G, which runs at the same time, on `side`, if the first has none. */
void rtc_compile(rtc_compiler *compiler, rtc_job *job, rtc_job *beside, side_thread *side);

#endif
