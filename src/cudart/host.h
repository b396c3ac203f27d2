/* What the runtime keeps for a host, and the frame around each call:
 *
 *   cudart_call call;
 *   if (cudart_enter(&call)) call.status = call.driver->cuSomething();
 *   return cudart_leave(&call);
 *
 * A failure is only recorded until cudart_leave, since reporting it may unwind the caller. */
#ifndef KILN_CUDART_HOST_H
#define KILN_CUDART_HOST_H

#include "arch/trampoline.h"
#include "cudart/calls.h"
#include "cudart/cudart.h"
#include "cudart/driver.h"

enum { CUDART_BUCKETS = 512 };

/* What a trampoline tells the function behind it. */
typedef struct cudart_entry {
  struct cudart_entry *next;
  cudart_host *host;
  cudart_client *client; /* null unless the call is among CUDART_CLIENT_CALLS */
  bool lends_context;    /* see cudart_client_open */
  trampoline *trampoline;
  char name[];
} cudart_entry;

/* A stream that loaded code has made. */
typedef struct cudart_stream {
  struct cudart_stream *next;
  driver_stream handle;
  cuda_device *device;
  bool is_blocking;
} cudart_stream;

struct cudart_host {
  cudart_host *next_lingering;
  cuda_runtime *runtime;
  const cudart_hooks *hooks;
  void *_Atomic user; /* null once closed */
  uint64_t serial;    /* no other host has had it */
  cudart_client *clients;
  cudart_driver more;
  atomic_bool is_started, has_context[CUDA_MAX_DEVICES];

  mutex lock; /* for all that follows */
  cudart_entry *entries;
  cudart_stream *streams;
  struct cudart_binary *binaries;
  uintptr_t binaries_made;
  struct cudart_symbol *symbols[CUDART_BUCKETS]; /* by address */
};

struct cudart_client {
  cudart_client *next;
  cudart_host *host;
  bool lends_context;
  cudart_entry *entries;
  struct cudart_binary *own; /* holds the names for the resolver */
};

typedef struct cudart_call {
  cudart_status status;
  cudart_host *host;
  const driver_api *driver;
  const cudart_driver *more;
  cudart_caller caller;
  cuda_device *device; /* the current one */
  cuda_scope scope;
  bool lends_context;
  driver_stream stream; /* after cudart_enter_stream: the driver's name for it */
  const char *subject;  /* starts a message: the call's name, or its kernel's */
  bool is_fatal;        /* `message` must reach the script, whatever becomes of the status */
  char message[4096];
} cudart_call;

static inline const cudart_entry *cudart_entered(void) {
  return trampoline_entered()->user;
}

/* Each of these four starts a call, does what the one before it does, and returns whether all is well. They
 * open nothing; start the driver; enter the current device's context; and prepare to add to a stream. */
bool cudart_begin(cudart_call *call);
bool cudart_start(cudart_call *call);
bool cudart_enter(cudart_call *call);
bool cudart_enter_stream(cudart_call *call, driver_stream stream);

/* Ends a call, however far it came, and returns its status. */
cudart_status cudart_leave(cudart_call *call);

/* These set the status, and return whether all is well. */
static inline bool cudart_check(cudart_call *call, cudart_status status) {
  call->status = status;
  return status == CUDART_OK;
}
#define CUDART_REQUIRE(call, condition) ((condition) ? true : ((call)->status = CUDART_INVALID_VALUE, false))

/* Sets the status, and a message for the script. Returns the status. */
PRINTF_LIKE(3) cudart_status cudart_fail(cudart_call *call, cudart_status status, const char *format, ...);

/* Does so with the simulator's report on the status that the call has. A GPU's status is left to speak. */
void cudart_fail_if_simulated(cudart_call *call);

/* These call one of DRIVER_OPTIONAL_FUNCTIONS and one of CUDART_DRIVER_FUNCTIONS, or fail for the lack of it.
 */
#define CUDART_OPTIONAL(call, function, ...) CUDART_IF_PRESENT(call, driver, function, __VA_ARGS__)
#define CUDART_DRIVER(call, function, ...) CUDART_IF_PRESENT(call, more, function, __VA_ARGS__)
#define CUDART_IF_PRESENT(call, table, function, ...)                                                        \
  ((call)->table->function ? (call)->table->function(__VA_ARGS__)                                            \
                           : cudart_fail(call, CUDART_NOT_SUPPORTED, "the driver lacks " #function))

/* The device with this number, or null. The second also gives it a context. */
cuda_device *cudart_find_device(cudart_call *call, int number);
cuda_device *cudart_open_device(cudart_call *call, int number);

/* Makes the device current for the caller. */
void cudart_choose_device(cudart_call *call, int number);

/* From memory.c: the driver's view of a pointer. */
bool cudart_inspect(cudart_call *call, const void *pointer, cudart_pointer_attributes *attributes);

#endif
