/* The frame around each call: its device, its stream, and what becomes of its status.
 *
 * On a GPU a kernel's fault ruins the context, and every later call returns it. On the simulator it is a
 * *finding*, which goes to the script; calls return it until the script has it, and then all works again. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cuda/reuse.h"
#include "cuda/stream.h"
#include "cudart/host.h"
#include "os/library.h"

enum {
  LAST_DEFAULT_STREAM = 2, /* null, cudaStreamLegacy and cudaStreamPerThread */
  PATIENCE = 1000,         /* calls after a finding; a loop that ignores them all may never end */
  PLACE_SIZE = 1024,
};

/* A thread serves one host at a time, and starts afresh with another. */
typedef struct thread_state {
  uint64_t host;
  cudart_status last_error, finding;
  bool is_last_error_raised; /* the script hears of it, so later code need not */
  int calls_since_finding;
  bool has_chosen;
  int chosen_device; /* by cudaSetDevice, in a call with no tensors on a device */
} thread_state;

static _Thread_local thread_state thread;

cudart_status cudart_fail(cudart_call *call, cudart_status status, const char *format, ...) {
  int length = snprintf(call->message, sizeof call->message, "%.256s: ", call->subject);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(call->message + length, sizeof call->message - (size_t)length, format, arguments);
  va_end(arguments);
  call->is_fatal = true;
  return call->status = status;
}

void cudart_fail_if_simulated(cudart_call *call) {
  if (!call->driver->report || call->is_fatal) return;
  cudart_fail(call, call->status, "%s (%s)\n%s", cudart_error_name(call->status),
              cudart_error_text(call->status), call->driver->report());
}

bool cudart_begin(cudart_call *call) {
  const cudart_entry *entry = cudart_entered();
  cudart_host *host = entry->host;
  call->host = host;
  call->driver = &host->runtime->driver;
  call->more = &host->more;
  call->subject = entry->name;
  call->lends_context = entry->lends_context;
  call->scope.pushed = call->is_fatal = false;
  host->hooks->describe_caller(host->user, &call->caller);
  if (thread.host != host->serial) thread = (thread_state){.host = host->serial};
  if ((thread.finding || thread.is_last_error_raised) && !call->caller.has_failed) {
    thread.finding = thread.last_error = CUDART_OK;
    thread.is_last_error_raised = false;
  }
  return cudart_check(call, thread.finding);
}

static void find_more_functions(cudart_host *host) {
#define ROW(symbol, ...) {#symbol, offsetof(cudart_driver, symbol)},
  static const struct {
    const char *name;
    size_t offset;
  } symbols[] = {CUDART_DRIVER_FUNCTIONS(ROW)};
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
    void *address = library_loaded_symbol(host->runtime->path, symbols[i].name);
    memcpy((char *)&host->more + symbols[i].offset, (void *)&address, sizeof address);
  }
}

static bool start_driver(cudart_host *host, error_info *error) {
  mutex_lock(&host->lock);
  bool ok = cuda_start(host->runtime, error);
  if (ok && !host->is_started) find_more_functions(host);
  host->is_started = ok;
  mutex_unlock(&host->lock);
  return ok;
}

bool cudart_start(cudart_call *call) {
  error_info error;
  if (!cudart_begin(call)) return false;
  if (!call->host->is_started && !start_driver(call->host, &error))
    return cudart_check(call, CUDART_NO_DEVICE);
  const cudart_caller *caller = &call->caller;
  int number = thread.has_chosen ? thread.chosen_device : caller->current_device;
  call->device = cudart_find_device(call, caller->tensor_device ? *caller->tensor_device : number);
  return call->device != NULL;
}

void cudart_choose_device(cudart_call *call, int number) {
  driver_context context = call->host->runtime->devices[number].context;
  if (call->lends_context) call->status = CUDART_DRIVER(call, cuCtxSetCurrent, context);
  if (call->caller.tensor_device) {
    *call->caller.tensor_device = number;
    return;
  }
  thread.has_chosen = true;
  thread.chosen_device = number;
}

cuda_device *cudart_find_device(cudart_call *call, int number) {
  cuda_runtime *runtime = call->host->runtime;
  if (number >= 0 && number < runtime->device_count) return &runtime->devices[number];
  call->status = CUDART_INVALID_DEVICE;
  return NULL;
}

/* The first entry makes the context, which two threads must not both do. */
cuda_device *cudart_open_device(cudart_call *call, int number) {
  cudart_host *host = call->host;
  cuda_device *device = cudart_find_device(call, number);
  if (!device || host->has_context[number]) return device;
  cuda_scope scope;
  error_info error;
  mutex_lock(&host->lock);
  bool ok = cuda_enter(&scope, device, &error) && cuda_leave(&scope, DRIVER_OK, "", &error);
  host->has_context[number] = ok;
  mutex_unlock(&host->lock);
  if (!ok) cudart_fail(call, CUDART_NOT_STARTED, "%s", error.message);
  return ok ? device : NULL;
}

bool cudart_enter(cudart_call *call) {
  error_info error;
  if (!cudart_start(call) || !cudart_open_device(call, call->device->index)) return false;
  if (call->lends_context)
    return cudart_check(call, CUDART_DRIVER(call, cuCtxSetCurrent, call->device->context));
  return cuda_enter(&call->scope, call->device, &error) || cudart_check(call, CUDART_NOT_STARTED);
}

/* A stream that is being captured runs nothing, and may not wait for any other. */
static bool is_captured(const cudart_call *call, driver_stream stream) {
  driver_enum status = 0;
  return call->more->cuStreamIsCapturing && call->more->cuStreamIsCapturing(stream, &status) == DRIVER_OK &&
         status;
}

/* Code expects its default stream to keep order with the blocking streams that it has made. The driver sees
 * to that only for the null stream. Work on the script's streams must also keep order with the host's. */
static bool keep_order(cudart_call *call, driver_stream default_stream, error_info *error) {
  cuda_device *device = call->device;
  bool ok = true, is_own = false;
  mutex_lock(&call->host->lock);
  for (const cudart_stream *made = call->host->streams; ok && made; made = made->next) {
    is_own = is_own || made->handle == call->stream;
    if (made->device != device || !made->is_blocking) continue;
    if ((call->stream == default_stream || call->stream == made->handle) && is_captured(call, made->handle))
      continue;
    if (call->stream == default_stream)
      ok = cuda_stream_wait(device, default_stream, device, made->handle, error);
    if (call->stream == made->handle)
      ok = cuda_stream_wait(device, made->handle, device, default_stream, error);
  }
  mutex_unlock(&call->host->lock);
  return ok && (is_own || !call->caller.is_in_call || cuda_stream_keep_order(device, call->stream, error));
}

static bool locate_caller(const cudart_call *call, char place[PLACE_SIZE]) {
  return call->host->hooks->locate_caller(call->host->user, place, PLACE_SIZE);
}

/* A copy or fill that stays in flight may be one side of a race that the simulator finds later. */
static void name_caller(const cudart_call *call) {
  char place[PLACE_SIZE];
  if (!call->host->runtime->is_checked || !call->driver->name_caller) return;
  bool stays_in_flight = strstr(call->subject, "cudaMem") && strstr(call->subject, "Async");
  if (stays_in_flight && locate_caller(call, place)) call->driver->name_caller(place);
}

/* A launch goes by its kernel's name, and its finding has the kernel's line. */
static void add_caller_to_finding(cudart_call *call) {
  char place[PLACE_SIZE];
  if (strncmp(call->subject, "cuda", strlen("cuda")) != 0 || !locate_caller(call, place)) return;
  size_t length = strlen(call->message);
  snprintf(call->message + length, sizeof call->message - length, "\n%s was called at %s", call->subject,
           place);
}

/* Away from the script's call, its current stream may be closed at any time. The device's default one keeps
 * order with that, and stays. */
bool cudart_enter_stream(cudart_call *call, driver_stream stream) {
  if (!cudart_enter(call)) return false;
  name_caller(call);
  cuda_device *device = call->device;
  driver_stream default_stream = call->caller.is_in_call ? device->current->handle : device->streams.handle;
  call->stream = (uintptr_t)stream <= LAST_DEFAULT_STREAM ? default_stream : stream;
  error_info error;
  bool is_noted = !call->caller.is_in_call || cuda_reuse_expose(device, device->current, &error);
  if (is_noted && (!default_stream || keep_order(call, default_stream, &error))) return true;
  cudart_fail(call, CUDART_INVALID_HANDLE, "%s", error.message);
  return false;
}

static bool is_ruinous(cudart_status status) {
  return status != CUDART_OK && driver_is_sticky(status);
}

static void note_failure(cudart_call *call) {
  bool is_ruined = is_ruinous(thread.last_error);
  if (call->status != CUDART_NOT_READY && !is_ruined) {
    thread.last_error = call->status;
    thread.is_last_error_raised = (call->is_fatal || call->caller.has_failed) && !is_ruinous(call->status);
  }
  if (thread.finding || !is_ruinous(call->status) || !call->driver->report) return;
  cudart_fail_if_simulated(call);
  add_caller_to_finding(call);
  thread.finding = call->status;
  thread.calls_since_finding = 0;
}

cudart_status cudart_leave(cudart_call *call) {
  error_info ignored;
  if (call->status != CUDART_OK) note_failure(call);
  if (call->scope.pushed) cuda_leave(&call->scope, DRIVER_OK, "", &ignored);
  cudart_host *host = call->host;
  if (host->is_started && call->driver->name_caller) call->driver->name_caller(NULL);
  if (host->is_started && call->driver->report) cuda_log_warnings(host->runtime);
  if (call->is_fatal) host->hooks->fail(host->user, call->message);
  if (thread.finding && ++thread.calls_since_finding > PATIENCE) host->hooks->fail(host->user, NULL);
  return call->status;
}

cudart_status cudart_peek_at_last_error(void) {
  cudart_call call;
  cudart_begin(&call);
  return thread.last_error;
}

cudart_status cudart_get_last_error(void) {
  cudart_status status = cudart_peek_at_last_error();
  if (!is_ruinous(status)) thread.last_error = CUDART_OK;
  return status;
}
