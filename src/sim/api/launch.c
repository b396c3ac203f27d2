// Checks a launch as a driver does, packs its arguments, and runs it before returning.
#include <stdlib.h>

#include "sim/api/capture.h"
#include "sim/api/driver.h"
#include "sim/machine/machine.h"

enum { GRID_WORKSPACE_SIZE = 8 };

static CUresult check_shape(const LaunchRequest *request, const LoadedKernel *loaded) {
  const Function *function = loaded->kernel.function;
  const uint32_t *grid = request->grid, *block = request->block, *required = function->required_block;
  uint32_t most = function->max_threads;
  REQUIRE(grid[0] - 1 < LIMIT_GRID_X && grid[1] - 1 < LIMIT_GRID_YZ && grid[2] - 1 < LIMIT_GRID_YZ,
          "kernel '%s': a grid of (%u, %u, %u) is outside the limits of (%d, %d, %d)",
          symbol_name(function->name).text, grid[0], grid[1], grid[2], LIMIT_GRID_X, LIMIT_GRID_YZ,
          LIMIT_GRID_YZ);
  REQUIRE(block[0] - 1 < most && block[1] - 1 < most && block[2] - 1 < LIMIT_BLOCK_Z &&
              block[0] * block[1] * block[2] <= most,
          "kernel '%s': a block of (%u, %u, %u) is outside the limits of %u threads, %d along z",
          symbol_name(function->name).text, block[0], block[1], block[2], most, LIMIT_BLOCK_Z);
  REQUIRE(!required[0] || !memcmp(required, block, sizeof request->block),
          "kernel '%s' requires a block of (%u, %u, %u)", symbol_name(function->name).text, required[0],
          required[1], required[2]);
  REQUIRE(request->dynamic_shared <= (uint32_t)loaded->max_dynamic_shared,
          "kernel '%s': %u bytes of dynamic shared memory is over its limit of %d, which cuFuncSetAttribute "
          "raises",
          symbol_name(function->name).text, request->dynamic_shared, loaded->max_dynamic_shared);
  return CUDA_SUCCESS;
}

static CUresult unpack_extra(const Function *function, void **extra, uint8_t *parameters) {
  const void *buffer = NULL;
  const size_t *size = NULL;
  for (; (uintptr_t)extra[0] != CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
    uintptr_t key = (uintptr_t)extra[0];
    REQUIRE(key <= CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, "kernel '%s': unknown key in 'extra'",
            symbol_name(function->name).text);
    if (key == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
      buffer = extra[1];
    else
      size = extra[1];
  }
  if (!function->parameter_size) return CUDA_SUCCESS;
  REQUIRE(buffer && size, "kernel '%s': 'extra' needs both a buffer and its size",
          symbol_name(function->name).text);
  // The buffer is often a struct, with padding after its last member.
  REQUIRE(*size >= function->parameter_size && *size <= align_up(function->parameter_size, 16),
          "kernel '%s' takes %u bytes of arguments, not %zu", symbol_name(function->name).text,
          function->parameter_size, *size);
  memcpy(parameters, buffer, function->parameter_size);
  return CUDA_SUCCESS;
}

static CUresult pack_arguments(const Kernel *kernel, void **arguments, void **extra, uint8_t *parameters) {
  const Function *function = kernel->function;
  REQUIRE(!arguments || !extra, "kernel '%s': arguments are given both ways",
          symbol_name(function->name).text);
  if (extra) return unpack_extra(function, extra, parameters);
  for (uint32_t i = 0; i < function->signature.inputs.count; i++) {
    Extent extent = kernel->program->extents.items[function->signature.inputs.first + i];
    REQUIRE(arguments && arguments[i], "kernel '%s': argument %u is missing",
            symbol_name(function->name).text, i + 1);
    REQUIRE(!memory_is_device_address((uintptr_t)arguments[i]),
            "kernel '%s': argument %u is a device address, not a pointer to one",
            symbol_name(function->name).text, i + 1);
    memcpy(parameters + extent.offset, arguments[i], extent.size);
  }
  return CUDA_SUCCESS;
}

static uint64_t blocks_per_multiprocessor(const Kernel *kernel, uint64_t threads, uint64_t dynamic_shared) {
  uint64_t by_threads = LIMIT_MULTIPROCESSOR_THREADS / align_up(threads, WARP_SIZE);
  uint64_t by_shared =
      LIMIT_MULTIPROCESSOR_SHARED / (kernel->static_shared + dynamic_shared + LIMIT_RESERVED_SHARED);
  uint64_t blocks = by_threads < by_shared ? by_threads : by_shared;
  return blocks < LIMIT_MULTIPROCESSOR_BLOCKS ? blocks : LIMIT_MULTIPROCESSOR_BLOCKS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(blocks);
  REQUIRE(threads > 0, "a block needs at least one thread");
  Object *object;
  TRY(object_find_in(context, function, OBJECT_FUNCTION, &object));
  const LoadedKernel *loaded = object->data;
  bool fits = (uint32_t)threads <= loaded->kernel.function->max_threads &&
              shared <= (size_t)loaded->max_dynamic_shared;
  *blocks = fits ? (int)blocks_per_multiprocessor(&loaded->kernel, (uint64_t)threads, shared) : 0;
  return CUDA_SUCCESS;
}

static CUresult run_cooperatively(LaunchRequest *request) {
  const uint32_t *grid = request->grid, *block = request->block;
  uint64_t most =
      LIMIT_MULTIPROCESSORS *
      blocks_per_multiprocessor(request->kernel, block[0] * block[1] * block[2], request->dynamic_shared);
  if ((uint64_t)grid[0] * grid[1] * grid[2] > most)
    return REPORT(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
                  "kernel '%s': the device holds at most %u of its blocks at once",
                  symbol_name(request->kernel->function->name).text, (unsigned)most);
  Allocation *workspace;
  TRY(memory_allocate(request->owner, ALLOCATION_HEAP, GRID_WORKSPACE_SIZE, &workspace));
  request->grid_workspace = workspace->address;
  CUresult result = launch_run(request);
  memory_retire(workspace);
  return result;
}

static CUresult run_in_order(DriverCall *call, Context *context, CUstream stream, LaunchRequest *request,
                             bool cooperative) {
  LaunchTrace trace = {0};
  request->trace = &trace;
  TRY(order_begin_kernel(context, stream));
  driver_release_tables(call);
  CUresult result = cooperative ? run_cooperatively(request) : launch_run(request);
  request->trace = NULL;
  driver_retake_tables(call);
  CUresult race = order_end_kernel(context, stream, result ? NULL : request->kernel, &trace.footprint,
                                   (Handover){trace.releases, trace.acquires});
  return result ? result : race;
}

static CUresult capture_launch(Context *context, CUstream stream, CUfunction function,
                               const LaunchRequest *request, bool cooperative, bool *taken) {
  Node node = {NODE_KERNEL,
               .kernel = {function, .shared = request->dynamic_shared, .cooperative = cooperative,
                          .size = request->kernel->function->parameter_size}};
  memcpy(node.kernel.grid, request->grid, sizeof request->grid);
  memcpy(node.kernel.block, request->block, sizeof request->block);
  return capture_work(context, stream, node, request->parameters, taken);
}

static CUresult launch(CUfunction function, LaunchRequest *request, CUstream stream, void **arguments,
                       void **extra, bool cooperative) {
  CONTEXT_CALL(HOLD_MEMORY);
  Object *object;
  TRY(object_find_in(context, function, OBJECT_FUNCTION, &object));
  TRY(stream_check(context, stream));
  const LoadedKernel *loaded = object->data;
  const Kernel *kernel = request->kernel = &loaded->kernel;
  TRY(check_shape(request, loaded));
  if (kernel->refused)
    return REPORT(CUDA_ERROR_NOT_SUPPORTED, "kernel '%s': %s", symbol_name(kernel->function->name).text,
                  program_refusal(kernel->program, kernel->refused).text);
  request->owner = &context->memory;
  request->checks = driver_settings()->checks;
  request->lenient = driver_settings()->lenient;
  request->max_workers = driver_settings()->workers;
  request->parameters = calloc(kernel->function->parameter_size + 1, 1);
  if (!request->parameters) return REPORT_NO_MEMORY();
  CUresult result = pack_arguments(kernel, arguments, extra, request->parameters);
  bool taken = false;
  if (!result) result = capture_launch(context, stream, function, request, cooperative, &taken);
  if (!result && !taken) result = run_in_order(&call, context, stream, request, cooperative);
  free(request->parameters);
  return result;
}

CUresult launch_node(const Node *node, uint8_t *parameters, CUstream stream) {
  LaunchRequest request = {.dynamic_shared = node->kernel.shared};
  memcpy(request.grid, node->kernel.grid, sizeof request.grid);
  memcpy(request.block, node->kernel.block, sizeof request.block);
  size_t size = node->kernel.size;
  void *extra[] = {(void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, parameters,
                   (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &size, NULL};
  return launch(node->kernel.function, &request, stream, NULL, extra, node->kernel.cooperative);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **arguments, void **extra) {
  LaunchRequest request = {
      .grid = {grid_x, grid_y, grid_z}, .block = {block_x, block_y, block_z}, .dynamic_shared = shared};
  return launch(function, &request, stream, arguments, extra, false);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream stream, void **arguments) {
  LaunchRequest request = {
      .grid = {grid_x, grid_y, grid_z}, .block = {block_x, block_y, block_z}, .dynamic_shared = shared};
  return launch(function, &request, stream, arguments, NULL, true);
}
