/* One host's use of CUDA: its driver, devices and contexts.
 *
 * Nothing is opened until it is needed: the driver by cuda_start, a context by cuda_enter. Every driver call
 * that needs a context sits between cuda_enter and cuda_leave, so the thread's own context is never changed.
 * Whatever holds a driver resource holds a reference to the runtime, which may therefore outlive its host.
 * Only releasing memory and references is safe from other threads. */
#ifndef KILN_CUDA_RUNTIME_H
#define KILN_CUDA_RUNTIME_H

#include <stdatomic.h>

#include "cuda/driver.h"
#include "os/lock.h"
#include "tensor/tensor.h"

enum { CUDA_MAX_DEVICES = 32, CUDA_NAME_SIZE = 128 };

/* A time on a device's clock, which ticks for each piece of work on a stream other than the default. */
typedef uint64_t cuda_time;

/* A stream's work up to a time. A stream is known by the time when it was opened, and the default one by 0.
 */
typedef struct cuda_moment {
  cuda_time stream, time;
} cuda_moment;

typedef struct cuda_stream {
  driver_stream handle;
  struct cuda_stream *next; /* the device's next stream */

  /* What the allocator knows of its progress; see reuse.h. */
  cuda_time opened, last_work, finished;
  driver_event marker; /* null until needed */
  cuda_time marked;    /* where the marker is, if that is after `finished` */
  cuda_moment awaited; /* what it last waited for on another stream */
  bool is_exposed;     /* other code has its handle */
} cuda_stream;

typedef struct cuda_device {
  struct cuda_runtime *runtime;
  int index, handle;
  int major, minor, multiprocessors;
  int max_threads, max_block[3], max_grid[3], default_shared, max_shared;

  driver_context context; /* null until first entered */
  bool retained;          /* the context is the primary one, not the host's */
  cuda_stream streams;    /* the default stream, then the others */
  cuda_stream *current;
  cuda_time clock;
  struct cuda_pool *pool;
  struct cuda_loans *loans;
  uint32_t peers_tried;    /* a bit for each device to whose memory access has been asked for */
  const char *last_kernel; /* for a fault that shows later; see cuda_forget_kernel */
  char last_kernel_copy[CUDA_NAME_SIZE];
} cuda_device;

typedef struct cuda_runtime {
  atomic_int references;
  driver_api driver;
  enum { CUDA_UNTRIED, CUDA_STARTED, CUDA_FAILED } status;
  error_info failure;
  bool caches_memory;
  bool is_checked;                              /* the driver is the simulator, with its checks on */
  void (*log)(void *user, const char *message); /* the host's, or null */
  void *log_user;
  _Atomic uint64_t log_thread; /* the one that opened the host, or closes it; then 0 */
  driver_context host_context;
  driver_stream host_stream;
  int host_device; /* the device of those two */
  mutex pinned_lock;
  struct pinned_memory *pinned, *pinned_cache; /* in use, and released */
  int device_count;
  cuda_device devices[CUDA_MAX_DEVICES];
  char path[];
} cuda_runtime;

/* The context and the stream are the host's own, or null. Returns null when memory runs out. */
cuda_runtime *cuda_new(const char *driver_path, void *context, void *stream);
void cuda_retain(cuda_runtime *runtime);
void cuda_release(cuda_runtime *runtime);

/* Makes every use fail with this reason. */
void cuda_disable(cuda_runtime *runtime, const char *reason);

/* Opens the driver and lists the devices, once. It fails unless there is a device. */
bool cuda_start(cuda_runtime *runtime, error_info *error);
cuda_device *cuda_find_device(cuda_runtime *runtime, int index, error_info *error);

typedef struct cuda_scope {
  cuda_device *device;
  const driver_api *driver;
  bool pushed;
} cuda_scope;

/* Makes the device's context current until cuda_leave. */
bool cuda_enter(cuda_scope *scope, cuda_device *device, error_info *error);

/* Ends the scope. Returns true for DRIVER_OK; otherwise the error starts with `what`. */
bool cuda_leave(cuda_scope *scope, driver_result result, const char *what, error_info *error);

/* Passes the simulator's warnings to the log, if this is the log's thread. cuda_leave does so. */
void cuda_log_warnings(cuda_runtime *runtime);

/* For a wait that failed where nothing can be raised. A GPU repeats a fault, but the simulator reports it
 * once. */
void cuda_log_failure(cuda_runtime *runtime);

/* Waits for all the work of a device. One with no context yet has none. */
bool cuda_synchronize(cuda_device *device, error_info *error);

/* Call it before freeing a name that was given to cuda_launch. */
void cuda_forget_kernel(cuda_runtime *runtime, const char *name);

#endif
