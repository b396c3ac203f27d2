// Start-up, locking, the table of handles, and the calls that describe the driver and its devices.
#include "sim/api/driver.h"

#include <stdio.h>
#include <stdlib.h>

#include "os/lock.h"
#include "os/thread.h"
#include "sim/api/capture.h"
#include "sim/machine/machine.h"
#include "sim/warnings.h"

enum { DRIVER_VERSION = 13000, MAX_THREADS = 256, DEVICE_ATTRIBUTE_LIMIT = 150 };

// A waiting writer goes first, or threads that launch in turn could keep a cuMemFree waiting for ever.
static shared_mutex memory_lock;
static mutex table_lock;
static condition_variable work_ended;
static Settings settings;
static ARRAY(Object) objects;
static uint32_t first_free_object; // plus one

const Settings *driver_settings(void) {
  return &settings;
}

DriverCall driver_enter(Hold hold) {
  if (hold == HOLD_MEMORY) shared_mutex_read(&memory_lock);
  if (hold == HOLD_EVERYTHING) shared_mutex_write(&memory_lock);
  mutex_lock(&table_lock);
  return (DriverCall){hold, true};
}

void driver_release_tables(DriverCall *call) {
  if (call->has_tables) mutex_unlock(&table_lock);
  call->has_tables = false;
}

void driver_retake_tables(DriverCall *call) {
  if (!call->has_tables) mutex_lock(&table_lock);
  call->has_tables = true;
}

void driver_wait_for_work(void) {
  condition_wait(&work_ended, &table_lock);
}

void driver_announce_work_ended(void) {
  condition_wake_all(&work_ended);
}

void driver_leave(DriverCall *call) {
  if (order_is_working()) {
    driver_retake_tables(call);
    order_end_work();
  }
  driver_release_tables(call);
  if (call->hold == HOLD_TABLES) return;
  shared_mutex_unlock(&memory_lock);
  if (!memory_has_retired() || !shared_mutex_try_write(&memory_lock)) return;
  memory_free_retired();
  shared_mutex_unlock(&memory_lock);
}

CUresult driver_check_started(void) {
  return settings.device_count ? CUDA_SUCCESS
                               : REPORT(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
}

CUresult driver_check_device(CUdevice device) {
  if (device >= 0 && device < settings.device_count) return CUDA_SUCCESS;
  return REPORT(CUDA_ERROR_INVALID_DEVICE, "there is no device %d: the simulator has %d", device,
                settings.device_count);
}

CUresult object_create(ObjectKind kind, Context *context, void *data, void *handle) {
  if (!first_free_object) {
    if (ARRAY_PUSH(objects, (Object){.generation = 1})) {
      free(data);
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    first_free_object = objects.count;
  }
  Object *object = &objects.items[first_free_object - 1];
  uintptr_t number = (uintptr_t)object->generation << 32 | (first_free_object - 1);
  first_free_object = object->next_free;
  *object = (Object){kind, object->generation, 0, context, data};
  memcpy(handle, &number, sizeof number);
  return CUDA_SUCCESS;
}

static const char *const kind_names[] = {"",       "context", "module", "function",
                                         "stream", "event",   "graph",  "executable graph"};

CUresult object_find(const void *handle, ObjectKind kind, Object **object) {
  uint32_t index = (uint32_t)(uintptr_t)handle;
  *object = index < objects.count ? &objects.items[index] : NULL;
  if (*object && (*object)->kind == kind && (*object)->generation == (uintptr_t)handle >> 32)
    return CUDA_SUCCESS;
  return REPORT(kind == OBJECT_CONTEXT ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE,
                "%p is no %s, or one that is destroyed", handle, kind_names[kind]);
}

CUresult object_find_in(const Context *context, const void *handle, ObjectKind kind, Object **object) {
  TRY(object_find(handle, kind, object));
  if ((*object)->context == context) return CUDA_SUCCESS;
  return REPORT(CUDA_ERROR_INVALID_HANDLE, "the %s belongs to another context", kind_names[kind]);
}

void object_destroy(Object *object) {
  if (object->kind == OBJECT_FUNCTION) kernel_free(&((LoadedKernel *)object->data)->kernel);
  if (object->kind == OBJECT_STREAM) capture_forget_stream(object->data);
  if (object->kind == OBJECT_MODULE) {
    Module *module = object->data;
    for (uint32_t i = 0; i < module->program.functions.count; i++) {
      Object *function;
      if (module->functions[i] && !object_find(module->functions[i], OBJECT_FUNCTION, &function))
        object_destroy(function);
    }
    program_free(&module->program);
    free((void *)module->functions);
  }
  free(object->data);
  *object = (Object){.generation = object->generation + 1, .next_free = first_free_object};
  first_free_object = (uint32_t)(object - objects.items) + 1;
}

// Functions go with their modules.
CUresult handle_destroy(const void *handle, ObjectKind kind) {
  DRIVER_CALL(HOLD_TABLES);
  Object *object;
  TRY(object_find(handle, kind, &object));
  object_destroy(object);
  return CUDA_SUCCESS;
}

void objects_destroy_in(const Context *context) {
  capture_forget_context(context);
  history_drain(&context->order.all);
  memory_each_pinned(&context->memory, history_drain_memory);
  for (Object *object = objects.items; object < objects.items + objects.count; object++)
    if (object->context == context && object->kind != OBJECT_CONTEXT && object->kind != OBJECT_FUNCTION)
      object_destroy(object);
  memory_free_all(&context->memory);
}

__attribute__((constructor)) static void driver_start(void) {
  shared_mutex_prepare(&memory_lock);
}

// At dlclose or exit. If another thread is still inside a call, the process is ending and the memory can
// stay.
__attribute__((destructor)) static void driver_stop(void) {
  if (!shared_mutex_try_write(&memory_lock)) return;
  if (mutex_try_lock(&table_lock)) {
    for (uint32_t i = 0; i < objects.count; i++) {
      if (objects.items[i].kind != OBJECT_CONTEXT) continue;
      objects_destroy_in(objects.items[i].context);
      object_destroy(&objects.items[i]);
    }
    free(objects.items);
    memset(&objects, 0, sizeof objects);
    settings.device_count = 0;
    first_free_object = 0;
    memory_stop();
    warnings_stop();
    mutex_unlock(&table_lock);
  }
  shared_mutex_unlock(&memory_lock);
}

static CUresult read_setting(const char *name, long least, long most, long *value) {
  const char *text = getenv(name);
  if (!text || !*text) return CUDA_SUCCESS;
  char *end;
  *value = strtol(text, &end, 10);
  REQUIRE(!*end && *value >= least && *value <= most, "%s must be a number from %ld to %ld, not '%s'", name,
          least, most, text);
  return CUDA_SUCCESS;
}

static CUresult read_checks(Settings *chosen) {
  const char *text = getenv("KILN_SIM_CHECKS");
  if (!text || !*text) text = "1";
  chosen->checks = strcmp(text, "0") != 0;
  chosen->lenient = strcmp(text, "1") != 0;
  REQUIRE(!chosen->checks || !chosen->lenient || !strcmp(text, "warn"),
          "KILN_SIM_CHECKS must be 0, 1 or warn, not '%s'", text);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  __attribute__((cleanup(driver_leave), unused)) DriverCall call = driver_enter(HOLD_TABLES);
  REQUIRE(!flags, "cuInit takes no flags");
  if (settings.device_count) return CUDA_SUCCESS;
  long devices = 1, workers = thread_processor_count();
  TRY(read_setting("KILN_SIM_DEVICES", 0, LIMIT_DEVICES, &devices));
  TRY(read_checks(&settings));
  TRY(read_setting("KILN_SIM_THREADS", 1, MAX_THREADS, &workers));
  settings.device_count = (int)devices;
  settings.workers = (unsigned)workers;
  return devices ? CUDA_SUCCESS : REPORT(CUDA_ERROR_NO_DEVICE, "KILN_SIM_DEVICES is 0");
}

const char *kiln_sim_report(void) {
  return report_text();
}

const char *kiln_sim_next_warning(void) {
  return warning_take();
}

void kiln_sim_interrupt(void) {
  launch_interrupt_all();
}

CUresult cuDriverGetVersion(int *version) {
  REQUIRE_POINTER(version);
  *version = DRIVER_VERSION;
  return CUDA_SUCCESS;
}

// Leaves the report alone, since a caller asks this while it handles a failure.
static CUresult describe_result(CUresult error, bool by_name, const char **text) {
#define RESULT_ROW(name, value, description) {name, #name, description},
  static const struct {
    CUresult code;
    const char *name, *description;
  } results[] = {SIM_RESULTS(RESULT_ROW)};
  if (!text) return CUDA_ERROR_INVALID_VALUE;
  *text = NULL;
  for (size_t i = 0; i < COUNT_OF(results); i++)
    if (results[i].code == error) *text = by_name ? results[i].name : results[i].description;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  return describe_result(error, true, name);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return describe_result(error, false, text);
}

CUresult cuDeviceGetCount(int *count) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(count);
  *count = settings.device_count;
  return CUDA_SUCCESS;
}

static CUresult check_device_query(CUdevice device, const void *answer) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE(answer, "the place for the answer is a null pointer");
  return driver_check_device(device);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  TRY(check_device_query(ordinal, device));
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  TRY(check_device_query(device, name));
  REQUIRE(size > 0, "cuDeviceGetName: the buffer has %d bytes", size);
  snprintf(name, (size_t)size, "Kiln simulator");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
#define ATTRIBUTE_ANSWER(name, number, answer) [number] = (answer),
  static const int answers[DEVICE_ATTRIBUTE_LIMIT] = {SIM_DEVICE_ATTRIBUTES(ATTRIBUTE_ANSWER)};
  TRY(check_device_query(device, value));
  REQUIRE(attribute > 0 && attribute < DEVICE_ATTRIBUTE_LIMIT, "there is no device attribute %u", attribute);
  *value = answers[attribute];
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  TRY(check_device_query(device, bytes));
  *bytes = DEVICE_MEMORY_SIZE;
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  TRY(check_device_query(device, can));
  TRY(check_device_query(peer, can));
  *can = device != peer;
  return CUDA_SUCCESS;
}
