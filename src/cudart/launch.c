/* Launches, and what can be asked or set about a kernel. */
#include <limits.h>

#include "cudart/registry.h"

/* The arguments of one <<<>>> may themselves launch. An exception between a push and its pop leaves an entry
 * behind, so the oldest is overwritten. */
enum { MAX_CONFIGURATIONS = 4 };

typedef struct configuration {
  cudart_dim3 grid, block;
  size_t shared;
  driver_stream stream;
} configuration;

static _Thread_local struct {
  configuration ring[MAX_CONFIGURATIONS];
  unsigned top, count;
} pushed;

cudart_status cudart_push_configuration(cudart_dim3 grid, cudart_dim3 block, size_t shared,
                                        driver_stream stream) {
  pushed.ring[++pushed.top % MAX_CONFIGURATIONS] = (configuration){grid, block, shared, stream};
  if (pushed.count < MAX_CONFIGURATIONS) pushed.count++;
  return CUDART_OK;
}

static cudart_status refuse_unconfigured(void) {
  cudart_call call;
  if (cudart_begin(&call))
    cudart_fail(&call, CUDART_MISSING_CONFIGURATION,
                "a kernel was called without <<<>>>, or launches nest deeper than %d", MAX_CONFIGURATIONS);
  return cudart_leave(&call);
}

cudart_status cudart_pop_configuration(cudart_dim3 *grid, cudart_dim3 *block, size_t *shared,
                                       driver_stream *stream) {
  if (!pushed.count) return refuse_unconfigured();
  pushed.count--;
  const configuration *top = &pushed.ring[pushed.top-- % MAX_CONFIGURATIONS];
  *grid = top->grid;
  *block = top->block;
  *shared = top->shared;
  *stream = top->stream;
  return CUDART_OK;
}

/* The stub's address serves as a cudaKernel_t. */
cudart_status cudart_get_kernel(const void **kernel, const void *stub) {
  *kernel = stub;
  return CUDART_OK;
}

static bool is_within(cudart_dim3 extents, const int limits[3]) {
  return extents.x - 1 < (unsigned)limits[0] && extents.y - 1 < (unsigned)limits[1] &&
         extents.z - 1 < (unsigned)limits[2];
}

static bool check_shape(cudart_call *call, const cudart_launch_config *config) {
  const cuda_device *device = call->device;
  cudart_dim3 block = config->block;
  bool fits = is_within(config->grid, device->max_grid) && is_within(block, device->max_block) &&
              block.x * block.y * block.z <= (unsigned)device->max_threads;
  return fits ? CUDART_REQUIRE(call, config->shared <= INT_MAX)
              : cudart_check(call, CUDART_INVALID_CONFIGURATION);
}

/* Whether a launch is the same without the attribute, but for its speed. */
static bool is_hint(const cudart_launch_attribute *attribute) {
  const cudart_dim3 *cluster = &attribute->value.cluster;
  if (attribute->id == LAUNCH_CLUSTER) return cluster->x == 1 && cluster->y == 1 && cluster->z == 1;
  return attribute->id != LAUNCH_EVENT && attribute->id <= LAUNCH_LAST_HINT;
}

static cudart_status submit(cudart_call *call, driver_function function, const cudart_launch_config *config,
                            void **arguments) {
  cudart_dim3 grid = config->grid, block = config->block;
  unsigned shared = (unsigned)config->shared;
  bool is_cooperative = false, needs_attributes = false;
  for (unsigned i = 0; i < config->attribute_count; i++) {
    const cudart_launch_attribute *attribute = &config->attributes[i];
    if (attribute->id == LAUNCH_COOPERATIVE)
      is_cooperative = attribute->value.is_cooperative;
    else if (call->driver->cuLaunchKernelEx || !is_hint(attribute))
      needs_attributes = true;
  }
  if (needs_attributes) {
    driver_launch whole = {.grid = {grid.x, grid.y, grid.z},
                           .block = {block.x, block.y, block.z},
                           .shared = shared,
                           .stream = call->stream,
                           .attributes = (const driver_attribute *)config->attributes,
                           .attribute_count = config->attribute_count};
    return CUDART_OPTIONAL(call, cuLaunchKernelEx, (const struct CUlaunchConfig_st *)&whole, function,
                           arguments, NULL);
  }
  if (is_cooperative)
    return CUDART_OPTIONAL(call, cuLaunchCooperativeKernel, function, grid.x, grid.y, grid.z, block.x,
                           block.y, block.z, shared, call->stream, arguments);
  return call->driver->cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                                      call->stream, arguments, NULL);
}

cudart_status cudart_launch_extended(const cudart_launch_config *config, const void *stub, void **arguments) {
  cudart_call call;
  registered kernel;
  if (cudart_enter_stream(&call, config ? config->stream : NULL) && CUDART_REQUIRE(&call, config != NULL) &&
      check_shape(&call, config) && registry_find(&call, stub, true, &kernel)) {
    call.subject = "a launch failed"; /* the simulator names the kernel, and does so without mangling */
    call.status = submit(&call, kernel.function, config, arguments);
    if (call.status == CUDART_NOT_SUPPORTED) cudart_fail_if_simulated(&call); /* a GPU would have run it */
    if (call.status == CUDART_OK && call.caller.is_in_call) call.device->last_kernel = NULL;
  }
  return cudart_leave(&call);
}

cudart_status cudart_launch(const void *stub, cudart_dim3 grid, cudart_dim3 block, void **arguments,
                            size_t shared, driver_stream stream) {
  return cudart_launch_extended(&(cudart_launch_config){grid, block, shared, stream, NULL, 0}, stub,
                                arguments);
}

cudart_status cudart_launch_cooperative(const void *stub, cudart_dim3 grid, cudart_dim3 block,
                                        void **arguments, size_t shared, driver_stream stream) {
  cudart_launch_attribute cooperative = {LAUNCH_COOPERATIVE, {.is_cooperative = 1}};
  return cudart_launch_extended(&(cudart_launch_config){grid, block, shared, stream, &cooperative, 1}, stub,
                                arguments);
}

static driver_function enter_kernel(cudart_call *call, const void *stub) {
  registered kernel;
  return cudart_enter(call) && registry_find(call, stub, true, &kernel) ? kernel.function : NULL;
}

/* The attributes of clusters stay 0 where the driver does not know them. */
static void read_attributes(cudart_call *call, driver_function function, cudart_function_attributes *to) {
  int values[FUNCTION_FIRST_CLUSTER + 6] = {0};
  for (driver_enum i = 0; i < sizeof values / sizeof *values; i++) {
    cudart_status status = call->driver->cuFuncGetAttribute(&values[i], i, function);
    if (i < FUNCTION_FIRST_CLUSTER && !cudart_check(call, status)) return;
  }
  *to = (cudart_function_attributes){
      .max_threads = values[0],
      .shared = (size_t)values[1],
      .constant = (size_t)values[2],
      .local = (size_t)values[3],
      .registers = values[4],
      .ptx_version = values[5],
      .binary_version = values[6],
      .caches_in_l1 = values[7],
      .max_dynamic_shared = values[8],
      .carveout = values[9],
      .cluster = {values[10], values[11], values[12], values[13], values[15], values[14]}};
}

cudart_status cudart_describe_function(cudart_function_attributes *attributes, const void *stub) {
  cudart_call call;
  driver_function function = enter_kernel(&call, stub);
  if (function && CUDART_REQUIRE(&call, attributes != NULL)) read_attributes(&call, function, attributes);
  return cudart_leave(&call);
}

cudart_status cudart_set_function_attribute(const void *stub, driver_enum attribute, int value) {
  cudart_call call;
  driver_function function = enter_kernel(&call, stub);
  if (function) call.status = call.driver->cuFuncSetAttribute(function, attribute, value);
  return cudart_leave(&call);
}

cudart_status cudart_set_function_cache(const void *stub, driver_enum preference) {
  cudart_call call;
  driver_function function = enter_kernel(&call, stub);
  if (function && CUDART_REQUIRE(&call, preference <= CACHE_LAST_PREFERENCE) &&
      call.more->cuFuncSetCacheConfig)
    call.status = call.more->cuFuncSetCacheConfig(function, preference);
  return cudart_leave(&call);
}

cudart_status cudart_occupancy(int *blocks, const void *stub, int threads, size_t shared) {
  cudart_call call;
  driver_function function = enter_kernel(&call, stub);
  if (function)
    call.status = CUDART_OPTIONAL(&call, cuOccupancyMaxActiveBlocksPerMultiprocessor, blocks, function,
                                  threads, shared);
  return cudart_leave(&call);
}

/* The one flag matters only to Maxwell's caches. */
cudart_status cudart_occupancy_with_flags(int *blocks, const void *stub, int threads, size_t shared,
                                          unsigned flags) {
  (void)flags;
  return cudart_occupancy(blocks, stub, threads, shared);
}
