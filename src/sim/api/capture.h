// Stream capture, with the driver's rules. A call that breaks one fails and *spoils* the capture, after which
// it can only be ended. All of this needs HOLD_TABLES.
#ifndef KILN_SIM_API_CAPTURE_H
#define KILN_SIM_API_CAPTURE_H

#include "sim/api/graph.h"

// Where an event was last recorded. Zeroed, that was in no capture.
typedef struct {
  uint64_t capture;
  uint32_t mark;
} CapturedEvent;

// Each of these three checks a call, and sets `*taken` if it has gone into a capture and is not to be run.
// `parameters` are a kernel's.
CUresult capture_work(Context *context, CUstream stream, Node node, const void *parameters, bool *taken);
CUresult capture_record(Context *context, CUstream stream, CapturedEvent *event, bool *taken);
CUresult capture_wait(Context *context, CUstream stream, CapturedEvent event, bool is_recorded, bool *taken);

// Returns from a call whose work has been captured.
#define CAPTURE_WORK(context, stream, ...)                                                                   \
  do {                                                                                                       \
    bool taken;                                                                                              \
    TRY(capture_work(context, stream, (Node){__VA_ARGS__}, NULL, &taken));                                   \
    if (taken) return CUDA_SUCCESS;                                                                          \
  } while (0)

// For what a capture cannot hold: on one stream, on an event, and on all of a context. `what` is the subject
// of the report, such as "a wait".
CUresult capture_forbid_on_stream(Context *context, CUstream stream, const char *what);
CUresult capture_forbid_on_event(CapturedEvent event);
CUresult capture_forbid_in_context(const Context *context, const char *what);

// For an allocation or a release, which only the relaxed mode allows.
CUresult capture_forbid_unless_relaxed(const char *what);

// For a stream or a context that is being destroyed.
void capture_forget_stream(const Stream *stream);
void capture_forget_context(const Context *context);

#endif
