#include "cuda/launch.h"

#include <inttypes.h>

#include "cuda/stream.h"

enum { DEFAULT_BLOCK = 256, WARP = 32 };
enum { FIRST_WITH_CLUSTERS = 9, PORTABLE_CLUSTER = 8, LARGEST_CLUSTER = 16 };

/* Loads the image again to hear what the driver's compiler has against it. */
static void read_load_log(const cuda_scope *scope, const void *image, char *log, size_t size) {
  driver_enum options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_SIZE};
  void *values[] = {log, (void *)(size - 1)};
  driver_module module;
  if (scope->driver->report || !scope->driver->cuModuleLoadDataEx) return;
  if (scope->driver->cuModuleLoadDataEx(&module, image, 2, options, values) == DRIVER_OK)
    scope->driver->cuModuleUnload(module);
}

driver_module cuda_module_load(cuda_device *device, const void *image, bool *wants_cubin, error_info *error) {
  cuda_scope scope;
  driver_module module = NULL;
  char log[640] = "";
  *wants_cubin = false;
  if (!cuda_enter(&scope, device, error)) return NULL;
  driver_result result = scope.driver->cuModuleLoadData(&module, image);
  *wants_cubin = result == DRIVER_PTX_TOO_NEW || result == DRIVER_NO_JIT || result == DRIVER_JIT_DISABLED;
  if (result != DRIVER_OK && !*wants_cubin) read_load_log(&scope, image, log, sizeof log);
  if (cuda_leave(&scope, result, "the driver refused the code", error)) return module;
  error_info reason = *error;
  error_set(error, "%s%s%s", reason.message, *log ? "\n" : "", log);
  return NULL;
}

void cuda_module_unload(cuda_device *device, driver_module module) {
  cuda_scope scope;
  error_info ignored;
  if (!cuda_enter(&scope, device, &ignored)) return;
  scope.driver->cuCtxSynchronize(); /* its kernels may still be running */
  cuda_leave(&scope, scope.driver->cuModuleUnload(module), "", &ignored);
}

void *cuda_module_variable(cuda_device *device, driver_module module, const char *symbol, size_t bytes,
                           error_info *error) {
  cuda_scope scope;
  driver_address address = 0;
  size_t size = 0;
  if (!cuda_enter(&scope, device, error) ||
      !cuda_leave(&scope, scope.driver->cuModuleGetGlobal_v2(&address, &size, module, symbol), symbol, error))
    return NULL;
  if (size >= bytes) return (void *)address;
  error_set(error, "%s has %zu bytes on the device, but its type has %zu", symbol, size, bytes);
  return NULL;
}

bool cuda_module_function(cuda_device *device, driver_module module, const char *symbol,
                          cuda_function *function, error_info *error) {
  cuda_scope scope;
  cuda_function found = {0};
  if (!cuda_enter(&scope, device, error)) return false;
  const driver_api *driver = scope.driver;
  driver_result result = driver->cuModuleGetFunction(&found.handle, module, symbol);
  if (result == DRIVER_OK)
    result = driver->cuFuncGetAttribute(&found.max_threads, FUNCTION_MAX_THREADS, found.handle);
  if (result == DRIVER_OK)
    result = driver->cuFuncGetAttribute(&found.static_shared, FUNCTION_STATIC_SHARED, found.handle);
  if (!cuda_leave(&scope, result, symbol, error)) return false;
  if (found.static_shared < device->default_shared)
    found.granted_shared = (size_t)(device->default_shared - found.static_shared);
  *function = found;
  return true;
}

static uint32_t default_block(const cuda_function *function) {
  if (function->max_threads >= DEFAULT_BLOCK) return DEFAULT_BLOCK;
  return function->max_threads < WARP ? function->max_threads : function->max_threads / WARP * WARP;
}

static bool shape_from_count(const cuda_device *device, const cuda_function *function, const char *name,
                             kiln_launch_config *config, error_info *error) {
  if (config->n < 0) return error_set(error, "%s: 'n' is %" PRId64 ", which is negative", name, config->n);
  if (config->grid[0] || config->grid[1] || config->grid[2])
    return error_set(error, "%s: give either 'n' or 'grid', not both", name);
  if (config->block[1] > 1 || config->block[2] > 1)
    return error_set(error, "%s: with 'n', the block must have one dimension", name);
  if (config->block[0] == 0) config->block[0] = default_block(function);
  int64_t blocks = (config->n - 1) / config->block[0] + 1;
  if (blocks > device->max_grid[0])
    return error_set(error, "%s: 'n' is %" PRId64 ", which needs %" PRId64 " blocks, but cuda:%d allows %d",
                     name, config->n, blocks, device->index, device->max_grid[0]);
  config->grid[0] = (uint32_t)blocks;
  return true;
}

static inline bool check_extents(const cuda_device *device, const char *name, const char *key,
                                 uint32_t extents[3], const int limits[3], error_info *error) {
  if (extents[0] == 0) return error_set(error, "%s: %s x is 0, but must be at least 1", name, key);
  for (int axis = 0; axis < 3; axis++) {
    if (extents[axis] == 0) extents[axis] = 1;
    if (extents[axis] > (uint32_t)limits[axis])
      return error_set(error, "%s: %s %c is %" PRIu32 ", but cuda:%d allows %d", name, key, 'x' + axis,
                       extents[axis], device->index, limits[axis]);
  }
  return true;
}

static inline bool check_resources(const cuda_device *device, const cuda_function *function, const char *name,
                                   const kiln_launch_config *config, error_info *error) {
  int64_t threads = (int64_t)config->block[0] * config->block[1] * config->block[2];
  if (threads > device->max_threads)
    return error_set(error, "%s: the block has %" PRId64 " threads, but cuda:%d allows %d", name, threads,
                     device->index, device->max_threads);
  if (threads > function->max_threads)
    return error_set(error,
                     "%s: the block has %" PRId64 " threads, but the kernel's registers or "
                     "__launch_bounds__ allow %d",
                     name, threads, function->max_threads);
  if (config->shared > (size_t)(device->max_shared - function->static_shared))
    return error_set(error,
                     "%s: 'shared' is %zu bytes and the kernel declares %d, but cuda:%d allows %d in all",
                     name, config->shared, function->static_shared, device->index, device->max_shared);
  return true;
}

static inline bool check_launch(const cuda_device *device, const cuda_function *function, const char *name,
                                kiln_launch_config *config, error_info *error) {
  return check_extents(device, name, "grid", config->grid, device->max_grid, error) &&
         check_extents(device, name, "block", config->block, device->max_block, error) &&
         check_resources(device, function, name, config, error);
}

static inline driver_result grant_shared(const cuda_scope *scope, cuda_function *function, size_t shared) {
  if (shared <= function->granted_shared) return DRIVER_OK;
  driver_result result =
      scope->driver->cuFuncSetAttribute(function->handle, FUNCTION_MAX_DYNAMIC_SHARED, (int)shared);
  if (result == DRIVER_OK) function->granted_shared = shared;
  return result;
}

/* A GPU fails a launch with an earlier kernel's fault; the simulator, with this one's. */
static inline bool end_launch(cuda_scope *scope, driver_result result, const char *name, error_info *error) {
  if (result == DRIVER_OK || scope->driver->report) scope->device->last_kernel = name;
  return cuda_leave(scope, result, name, error);
}

bool cuda_launch(cuda_device *device, driver_stream stream, cuda_function *function, const char *name,
                 kiln_launch_config *config, void **arguments, error_info *error) {
  cuda_scope scope;
  if (cuda_launch_is_empty(config)) return true;
  if (config->n != 0 && !shape_from_count(device, function, name, config, error)) return false;
  if (!check_launch(device, function, name, config, error) ||
      !cuda_enter_stream(&scope, device, stream, error))
    return false;
  driver_result result = grant_shared(&scope, function, config->shared);
  if (result == DRIVER_OK)
    result = scope.driver->cuLaunchKernel(function->handle, config->grid[0], config->grid[1], config->grid[2],
                                          config->block[0], config->block[1], config->block[2],
                                          (unsigned)config->shared, stream, arguments, NULL);
  return end_launch(&scope, result, name, error);
}

static uint64_t product(const uint32_t extents[3]) {
  return (uint64_t)extents[0] * extents[1] * extents[2];
}

static bool check_cluster(const cuda_device *device, const char *name, const kiln_launch_config *config,
                          const uint32_t cluster[3], error_info *error) {
  if (product(cluster) > LARGEST_CLUSTER)
    return error_set(error, "%s: the cluster has %" PRIu64 " blocks, but no device allows more than %d", name,
                     product(cluster), LARGEST_CLUSTER);
  for (int axis = 0; axis < 3; axis++) {
    if (config->grid[axis] % cluster[axis] != 0)
      return error_set(error, "%s: grid %c is %" PRIu32 ", which is no multiple of the cluster's %" PRIu32,
                       name, 'x' + axis, config->grid[axis], cluster[axis]);
  }
  if (device->runtime->driver.report)
    return error_set(error, "%s: the simulator does not run clusters", name);
  if (device->major < FIRST_WITH_CLUSTERS)
    return error_set(error, "%s: 'cluster' needs sm_90 or later, but cuda:%d is sm_%d%d", name, device->index,
                     device->major, device->minor);
  return device->runtime->driver.cuLaunchKernelEx ||
         error_set(error, "%s: the driver is too old for 'cluster'", name);
}

/* A grid's barrier needs every block to be running. */
static bool check_cooperation(const cuda_scope *scope, const cuda_function *function, const char *name,
                              const kiln_launch_config *config, error_info *error) {
  const driver_api *driver = scope->driver;
  int each = 0;
  if (!driver->cuLaunchCooperativeKernel || !driver->cuOccupancyMaxActiveBlocksPerMultiprocessor)
    return error_set(error, "%s: the driver is too old for 'cooperative'", name);
  driver_result result = driver->cuOccupancyMaxActiveBlocksPerMultiprocessor(
      &each, function->handle, (int)product(config->block), config->shared);
  uint64_t most = (uint64_t)each * (uint64_t)scope->device->multiprocessors;
  if (result != DRIVER_OK || product(config->grid) <= most)
    return true; /* the launch reports such a failure */
  return error_set(error,
                   "%s: the cooperative grid has %" PRIu64 " blocks, but cuda:%d can run %" PRIu64
                   " of them at once",
                   name, product(config->grid), scope->device->index, most);
}

static driver_result enqueue_grouped(const driver_api *driver, driver_stream stream, driver_function function,
                                     const kiln_launch_config *config, cuda_grouping grouping,
                                     void **arguments) {
  const uint32_t *grid = config->grid, *block = config->block, *cluster = grouping.cluster;
  unsigned shared = (unsigned)config->shared;
  if (!cluster[0])
    return driver->cuLaunchCooperativeKernel(function, grid[0], grid[1], grid[2], block[0], block[1],
                                             block[2], shared, stream, arguments);
  const driver_attribute attributes[] = {{DRIVER_LAUNCH_CLUSTER, {cluster[0], cluster[1], cluster[2]}},
                                         {DRIVER_LAUNCH_COOPERATIVE, {1}}};
  const driver_launch launch = {.grid = {grid[0], grid[1], grid[2]},
                                .block = {block[0], block[1], block[2]},
                                .shared = shared,
                                .stream = stream,
                                .attributes = attributes,
                                .attribute_count = grouping.is_cooperative ? 2 : 1};
  driver_result result = DRIVER_OK;
  if (product(cluster) > PORTABLE_CLUSTER)
    result = driver->cuFuncSetAttribute(function, FUNCTION_LARGE_CLUSTERS, 1);
  if (result != DRIVER_OK) return result;
  return driver->cuLaunchKernelEx((const struct CUlaunchConfig_st *)&launch, function, arguments, NULL);
}

bool cuda_launch_grouped(cuda_device *device, driver_stream stream, cuda_function *function, const char *name,
                         kiln_launch_config *config, cuda_grouping grouping, void **arguments,
                         error_info *error) {
  cuda_scope scope;
  const uint32_t *cluster = grouping.cluster;
  if (cuda_launch_is_empty(config)) return true;
  if (config->n != 0 && !shape_from_count(device, function, name, config, error)) return false;
  if (config->n != 0 && cluster[0])
    config->grid[0] = (config->grid[0] + cluster[0] - 1) / cluster[0] * cluster[0];
  if (!check_launch(device, function, name, config, error) ||
      (cluster[0] && !check_cluster(device, name, config, cluster, error)) ||
      !cuda_enter_stream(&scope, device, stream, error))
    return false;
  driver_result result = grant_shared(&scope, function, config->shared);
  if (result == DRIVER_OK && grouping.is_cooperative &&
      !check_cooperation(&scope, function, name, config, error)) {
    cuda_leave(&scope, DRIVER_OK, name, error);
    return false;
  }
  if (result == DRIVER_OK)
    result = enqueue_grouped(scope.driver, stream, function->handle, config, grouping, arguments);
  return end_launch(&scope, result, name, error);
}
