// The driver's state, which is the process's as a real driver's is, and the locks around each call.
//
// A handle is a number, never a pointer, and is not given out twice: a stale or foreign one is always an
// error.
#ifndef KILN_SIM_API_DRIVER_H
#define KILN_SIM_API_DRIVER_H

#include "sim/api/order.h"
#include "sim/api/types.h"
#include "sim/program.h"

#include "sim/api/calls.h"

struct Context {
  MemoryOwner memory; // first, so that an allocation's owner leads here
  CUcontext handle;
  bool primary;
  unsigned references; // 0 for a primary context that is not active
  ContextOrder order;
  uint64_t printf_limit; // only remembered: no output is ever lost
};

typedef enum {
  OBJECT_NONE,
  OBJECT_CONTEXT,
  OBJECT_MODULE,
  OBJECT_FUNCTION,
  OBJECT_STREAM,
  OBJECT_EVENT,
  OBJECT_GRAPH,
  OBJECT_EXECUTABLE
} ObjectKind;

// What a handle names. `data` comes from malloc and is owned by it.
typedef struct {
  ObjectKind kind;
  uint32_t generation, next_free;
  Context *context;
  void *data;
} Object;

typedef struct {
  Program program;
  CUfunction *functions; // by index in the program, made on first request
} Module;

typedef struct {
  Kernel kernel;
  int max_dynamic_shared, carveout;
} LoadedKernel;

typedef struct {
  int device_count; // 0 before cuInit
  unsigned workers;
  bool checks;
  bool lenient; // kernels go on past the bugs that hardware hides; with `checks`, those become warnings
} Settings;

const Settings *driver_settings(void);

typedef enum {
  HOLD_TABLES,     // the handles and contexts
  HOLD_MEMORY,     // also keeps memory and modules from being freed, for a kernel or a copy
  HOLD_EVERYTHING, // also waits until no kernel or copy runs, to free something
} Hold;

typedef struct {
  Hold hold;
  bool has_tables;
} DriverCall;

DriverCall driver_enter(Hold hold);
void driver_leave(DriverCall *call);
void driver_release_tables(DriverCall *call); // before work that takes long
void driver_retake_tables(DriverCall *call);

// Lets go of the tables until another thread's kernel, copy or fill has ended.
void driver_wait_for_work(void);
void driver_announce_work_ended(void);

CUresult driver_check_started(void);
CUresult driver_check_device(CUdevice device);

// Takes the locks, as `call`, until the function returns.
#define DRIVER_CALL(hold)                                                                                    \
  __attribute__((cleanup(driver_leave), unused)) DriverCall call = driver_enter(hold);                       \
  TRY(driver_check_started())

// The same, and declares `context`, the calling thread's current one.
#define CONTEXT_CALL(hold)                                                                                   \
  DRIVER_CALL(hold);                                                                                         \
  Context *context;                                                                                          \
  TRY(context_current(&context))

#define REQUIRE(condition, ...)                                                                              \
  do {                                                                                                       \
    if (!(condition)) return REPORT(CUDA_ERROR_INVALID_VALUE, __VA_ARGS__);                                  \
  } while (0)
#define REQUIRE_POINTER(name) REQUIRE(name, "%s: '%s' is a null pointer", __func__, #name)

// A whole driver call that destroys an object, so it takes the lock itself.
CUresult handle_destroy(const void *handle, ObjectKind kind);

// These need HOLD_TABLES. object_create frees `data` if it fails; an Object pointer lasts until the next is
// made.
CUresult object_create(ObjectKind kind, Context *context, void *data, void *handle);
CUresult object_find(const void *handle, ObjectKind kind, Object **object);
CUresult object_find_in(const Context *context, const void *handle, ObjectKind kind, Object **object);
void object_destroy(Object *object);
void objects_destroy_in(const Context *context);
CUresult context_current(Context **context);
CUresult context_find(CUcontext handle, Context **context);
CUresult stream_check(const Context *context, CUstream stream);

// Checks one end of a copy, and finds its bytes. It needs HOLD_MEMORY.
CUresult copy_resolve(uint64_t address, bool on_host, const char *role, size_t size, uint8_t **bytes);

// The null stream, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD.
enum { PER_THREAD_STREAM_HANDLE = 2 };
static inline bool stream_is_built_in(CUstream stream) {
  return (uintptr_t)stream <= PER_THREAD_STREAM_HANDLE;
}

#endif
