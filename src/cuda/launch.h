/* Modules, their kernels, and launches checked against the limits of the device and the kernel. */
#ifndef KILN_CUDA_LAUNCH_H
#define KILN_CUDA_LAUNCH_H

#include "cuda/runtime.h"

/* Loads NUL-terminated PTX or a cubin. On failure `*wants_cubin` says whether a cubin might load instead. */
driver_module cuda_module_load(cuda_device *device, const void *image, bool *wants_cubin, error_info *error);
void cuda_module_unload(cuda_device *device, driver_module module);

/* The address of a __device__ or __constant__ variable of `bytes` bytes, or null. */
void *cuda_module_variable(cuda_device *device, driver_module module, const char *symbol, size_t bytes,
                           error_info *error);

/* A kernel on one device. */
typedef struct cuda_function {
  driver_function handle;
  int max_threads, static_shared;
  size_t granted_shared; /* the dynamic shared memory that the driver has been told to allow */
} cuda_function;

bool cuda_module_function(cuda_device *device, driver_module module, const char *symbol,
                          cuda_function *function, error_info *error);

/* A launch with `n` of 0 and no grid does nothing. */
static inline bool cuda_launch_is_empty(const kiln_launch_config *config) {
  return config->n == 0 && config->grid[0] == 0;
}

/* How the blocks of a launch run together, if they do. */
typedef struct cuda_grouping {
  bool is_cooperative;
  uint32_t cluster[3]; /* blocks along each axis, or zeros for no clusters */
} cuda_grouping;

/* Completes `config` in place. `name` starts each error, and must live until it is given to
 * cuda_forget_kernel. */
bool cuda_launch(cuda_device *device, driver_stream stream, cuda_function *function, const char *name,
                 kiln_launch_config *config, void **arguments, error_info *error);
bool cuda_launch_grouped(cuda_device *device, driver_stream stream, cuda_function *function, const char *name,
                         kiln_launch_config *config, cuda_grouping grouping, void **arguments,
                         error_info *error);

#endif
