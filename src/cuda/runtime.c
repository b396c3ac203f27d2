#include "cuda/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/memory.h"
#include "os/thread.h"

cuda_runtime *cuda_new(const char *driver_path, void *context, void *stream) {
  size_t size = strlen(driver_path) + 1;
  cuda_runtime *runtime = calloc(1, sizeof *runtime + size);
  if (!runtime) return NULL;
  memcpy(runtime->path, driver_path, size);
  runtime->references = 1;
  runtime->host_context = context;
  runtime->host_stream = stream;
  return runtime;
}

void cuda_retain(cuda_runtime *runtime) {
  runtime->references++;
}

static void close_device(cuda_device *device) {
  error_info ignored;
  cuda_synchronize(device, &ignored); /* which also flushes what kernels have printed */
  cuda_pool_free(device);
  free(device->loans);
  if (device->retained) device->runtime->driver.cuDevicePrimaryCtxRelease_v2(device->handle);
}

void cuda_release(cuda_runtime *runtime) {
  if (!runtime || --runtime->references > 0) return;
  cuda_pinned_trim(runtime);
  for (int i = 0; i < runtime->device_count; i++) close_device(&runtime->devices[i]);
  free(runtime);
}

void cuda_disable(cuda_runtime *runtime, const char *reason) {
  runtime->status = CUDA_FAILED;
  error_set(&runtime->failure, "%s", reason);
}

static driver_result describe_device(cuda_runtime *runtime, int index) {
  cuda_device *device = &runtime->devices[index];
  *device = (cuda_device){.runtime = runtime, .index = index, .current = &device->streams};
  const struct {
    driver_enum attribute;
    int *value;
  } wanted[] = {{DEVICE_MAJOR, &device->major},
                {DEVICE_MINOR, &device->minor},
                {DEVICE_MULTIPROCESSORS, &device->multiprocessors},
                {DEVICE_MAX_THREADS, &device->max_threads},
                {DEVICE_MAX_BLOCK_X, &device->max_block[0]},
                {DEVICE_MAX_BLOCK_Y, &device->max_block[1]},
                {DEVICE_MAX_BLOCK_Z, &device->max_block[2]},
                {DEVICE_MAX_GRID_X, &device->max_grid[0]},
                {DEVICE_MAX_GRID_Y, &device->max_grid[1]},
                {DEVICE_MAX_GRID_Z, &device->max_grid[2]},
                {DEVICE_DEFAULT_SHARED, &device->default_shared},
                {DEVICE_MAX_SHARED, &device->max_shared}};
  driver_result result = runtime->driver.cuDeviceGet(&device->handle, index);
  for (size_t i = 0; result == DRIVER_OK && i < sizeof wanted / sizeof *wanted; i++)
    result = runtime->driver.cuDeviceGetAttribute(wanted[i].value, wanted[i].attribute, device->handle);
  if (device->max_shared < device->default_shared) device->max_shared = device->default_shared;
  return result;
}

static bool list_devices(cuda_runtime *runtime, error_info *error) {
  int count = 0;
  driver_result result = runtime->driver.cuDeviceGetCount(&count);
  if (count > CUDA_MAX_DEVICES) count = CUDA_MAX_DEVICES;
  for (int i = 0; result == DRIVER_OK && i < count; i++) result = describe_device(runtime, i);
  if (result != DRIVER_OK) return driver_fail(&runtime->driver, result, "cannot list CUDA devices", error);
  runtime->device_count = count;
  return count > 0 || error_set(error, "the CUDA driver has no device");
}

static bool adopt_host_context(cuda_runtime *runtime, error_info *error) {
  const driver_api *driver = &runtime->driver;
  driver_context popped;
  int handle = 0;
  driver_result result = driver->cuCtxPushCurrent_v2(runtime->host_context);
  if (result == DRIVER_OK) {
    result = driver->cuCtxGetDevice(&handle);
    driver->cuCtxPopCurrent_v2(&popped);
  }
  if (result != DRIVER_OK) return driver_fail(driver, result, "cannot use the host's CUDA context", error);
  for (int i = 0; i < runtime->device_count; i++) {
    if (runtime->devices[i].handle == handle) runtime->host_device = i;
  }
  runtime->devices[runtime->host_device].context = runtime->host_context;
  return true;
}

static bool is_set_to(const char *variable, const char *wanted) {
  const char *value = getenv(variable);
  return value && strcmp(value, wanted) == 0;
}

static bool check_switch(const char *variable, error_info *error) {
  const char *value = getenv(variable);
  if (!value || !*value || strcmp(value, "0") == 0 || strcmp(value, "1") == 0) return true;
  return error_set(error, "%s must be 0 or 1, not '%s'", variable, value);
}

static bool start_driver(cuda_runtime *runtime, error_info *error) {
  if (!check_switch("KILN_CUDA_POOL", error)) return false;
  if (!driver_open(&runtime->driver, runtime->path, error) || !list_devices(runtime, error)) {
    error_info reason = *error;
    if (strchr(runtime->path, '/')) return false;
    return error_set(error, "%s; without a GPU, `kiln --sim` or KILN_CUDA=sim runs kernels on the simulator",
                     reason.message);
  }
  if (runtime->host_context && !adopt_host_context(runtime, error)) return false;
  runtime->devices[runtime->host_device].streams.handle = runtime->host_stream;
  /* A memory checker must see each tensor's own bounds and lifetime. */
  bool checked = runtime->is_checked = runtime->driver.report && !is_set_to("KILN_SIM_CHECKS", "0");
  runtime->caches_memory = checked ? is_set_to("KILN_CUDA_POOL", "1") : !is_set_to("KILN_CUDA_POOL", "0");
  return true;
}

bool cuda_start(cuda_runtime *runtime, error_info *error) {
  if (runtime->status == CUDA_UNTRIED)
    runtime->status = start_driver(runtime, &runtime->failure) ? CUDA_STARTED : CUDA_FAILED;
  if (runtime->status == CUDA_FAILED) *error = runtime->failure;
  return runtime->status == CUDA_STARTED;
}

cuda_device *cuda_find_device(cuda_runtime *runtime, int index, error_info *error) {
  if (!cuda_start(runtime, error)) return NULL;
  int count = runtime->device_count;
  if (index >= 0 && index < count) return &runtime->devices[index];
  error_set(error, "there is no device cuda:%d; the driver has %d device%s", index, count,
            count > 1 ? "s" : "");
  return NULL;
}

bool cuda_enter(cuda_scope *scope, cuda_device *device, error_info *error) {
  const driver_api *driver = &device->runtime->driver;
  *scope = (cuda_scope){device, driver, false};
  driver_result result = DRIVER_OK;
  driver_context context = NULL;
  if (!device->context) {
    result = driver->cuDevicePrimaryCtxRetain(&context, device->handle);
    if (result != DRIVER_OK) return driver_fail(driver, result, "cannot create a CUDA context", error);
    device->context = context;
    device->retained = true;
  }
  if (driver->cuCtxGetCurrent(&context) == DRIVER_OK && context == device->context) return true;
  result = driver->cuCtxPushCurrent_v2(device->context);
  scope->pushed = result == DRIVER_OK;
  return scope->pushed || driver_fail(driver, result, "cannot enter the CUDA context", error);
}

static void explain_failure(const cuda_scope *scope, driver_result result, const char *what,
                            error_info *error) {
  const char *kernel = scope->device->last_kernel;
  char subject[2 * CUDA_NAME_SIZE + 64];
  if (driver_is_sticky(result) && kernel && kernel != what) {
    snprintf(subject, sizeof subject, "%.128s, after the launch of '%.128s'", what, kernel);
    what = subject;
  }
  driver_fail(scope->driver, result, what, error);
}

static bool can_log(const cuda_runtime *runtime) {
  return runtime->driver.next_warning && runtime->log && runtime->log_thread == thread_identity();
}

void cuda_log_failure(cuda_runtime *runtime) {
  if (can_log(runtime)) runtime->log(runtime->log_user, runtime->driver.report());
}

void cuda_log_warnings(cuda_runtime *runtime) {
  if (!can_log(runtime)) return;
  for (const char *text; (text = runtime->driver.next_warning());) runtime->log(runtime->log_user, text);
}

bool cuda_leave(cuda_scope *scope, driver_result result, const char *what, error_info *error) {
  driver_context popped;
  if (result != DRIVER_OK) explain_failure(scope, result, what, error);
  if (scope->pushed) scope->driver->cuCtxPopCurrent_v2(&popped);
  cuda_log_warnings(scope->device->runtime);
  return result == DRIVER_OK;
}

bool cuda_synchronize(cuda_device *device, error_info *error) {
  cuda_scope scope;
  if (!device->context) return true;
  return cuda_enter(&scope, device, error) &&
         cuda_leave(&scope, scope.driver->cuCtxSynchronize(), "synchronize", error);
}

void cuda_forget_kernel(cuda_runtime *runtime, const char *name) {
  for (int i = 0; i < runtime->device_count; i++) {
    cuda_device *device = &runtime->devices[i];
    if (device->last_kernel != name) continue;
    snprintf(device->last_kernel_copy, sizeof device->last_kernel_copy, "%s", name);
    device->last_kernel = device->last_kernel_copy;
  }
}
