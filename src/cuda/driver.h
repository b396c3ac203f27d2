/* The part of NVIDIA's Driver API that Kiln calls, declared here so that the build needs no toolkit. Symbols
 * are named with their ABI suffix, because a bare name is the legacy ABI. tests/cuda/declarations_test.c
 * checks every line against cuda.h. */
#ifndef KILN_CUDA_DRIVER_H
#define KILN_CUDA_DRIVER_H

#include <stddef.h>

#include "base/error.h"

typedef struct CUctx_st *driver_context;
typedef struct CUmod_st *driver_module;
typedef struct CUfunc_st *driver_function;
typedef struct CUstream_st *driver_stream;
typedef struct CUevent_st *driver_event;
typedef struct CUgraph_st *driver_graph;
typedef struct CUgraphExec_st *driver_graph_exec;
typedef unsigned long long driver_address;
typedef unsigned driver_enum; /* what cuda.h's enums are compatible with */
typedef driver_enum driver_result;

/* What cuLaunchKernelEx takes: these are laid out as CUlaunchAttribute and CUlaunchConfig. */
struct CUlaunchConfig_st;
typedef struct driver_attribute {
  driver_enum id;
  _Alignas(8) unsigned values[16];
} driver_attribute;
typedef struct driver_launch {
  unsigned grid[3], block[3], shared;
  driver_stream stream;
  const driver_attribute *attributes;
  unsigned attribute_count;
} driver_launch;

/* X(our name, cuda.h's name, value) */
#define DRIVER_CONSTANTS(X)                                                                                  \
  X(DRIVER_OK, CUDA_SUCCESS, 0)                                                                              \
  X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                       \
  X(DRIVER_NO_JIT, CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                                                   \
  X(DRIVER_PTX_TOO_NEW, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                                             \
  X(DRIVER_JIT_DISABLED, CUDA_ERROR_JIT_COMPILATION_DISABLED, 223)                                           \
  X(DRIVER_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                             \
  X(DEVICE_MAX_THREADS, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                                        \
  X(DEVICE_MAX_BLOCK_X, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 2)                                              \
  X(DEVICE_MAX_BLOCK_Y, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 3)                                              \
  X(DEVICE_MAX_BLOCK_Z, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 4)                                              \
  X(DEVICE_MAX_GRID_X, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                                                \
  X(DEVICE_MAX_GRID_Y, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6)                                                \
  X(DEVICE_MAX_GRID_Z, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7)                                                \
  X(DEVICE_DEFAULT_SHARED, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)                               \
  X(DEVICE_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                    \
  X(DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                          \
  X(DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                          \
  X(DEVICE_MAX_SHARED, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                            \
  X(FUNCTION_MAX_THREADS, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                                        \
  X(FUNCTION_STATIC_SHARED, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                                          \
  X(FUNCTION_MAX_DYNAMIC_SHARED, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                         \
  X(FUNCTION_LARGE_CLUSTERS, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14)                        \
  X(DRIVER_LAUNCH_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                                           \
  X(DRIVER_LAUNCH_CLUSTER, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                                         \
  X(JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER, 5)                                                               \
  X(JIT_ERROR_LOG_SIZE, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                               \
  X(STREAM_BLOCKING, CU_STREAM_DEFAULT, 0)                                                                   \
  X(STREAM_UNORDERED, CU_STREAM_NON_BLOCKING, 1)                                                             \
  X(CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                      \
  X(EVENT_TIMED, CU_EVENT_DEFAULT, 0)                                                                        \
  X(EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING, 2)                                                               \
  X(HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)

/* X(symbol, parameters...); each returns a driver_result. */
#define DRIVER_FUNCTIONS(X)                                                                                  \
  X(cuInit, unsigned)                                                                                        \
  X(cuDriverGetVersion, int *)                                                                               \
  X(cuDeviceGetCount, int *)                                                                                 \
  X(cuDeviceGet, int *, int)                                                                                 \
  X(cuDeviceGetName, char *, int, int)                                                                       \
  X(cuDeviceGetAttribute, int *, driver_enum, int)                                                           \
  X(cuDeviceTotalMem_v2, size_t *, int)                                                                      \
  X(cuDevicePrimaryCtxRetain, driver_context *, int)                                                         \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                                       \
  X(cuCtxGetCurrent, driver_context *)                                                                       \
  X(cuCtxGetDevice, int *)                                                                                   \
  X(cuCtxPushCurrent_v2, driver_context)                                                                     \
  X(cuCtxPopCurrent_v2, driver_context *)                                                                    \
  X(cuCtxSynchronize, void)                                                                                  \
  X(cuModuleLoadData, driver_module *, const void *)                                                         \
  X(cuModuleUnload, driver_module)                                                                           \
  X(cuModuleGetFunction, driver_function *, driver_module, const char *)                                     \
  X(cuModuleGetGlobal_v2, driver_address *, size_t *, driver_module, const char *)                           \
  X(cuFuncGetAttribute, int *, driver_enum, driver_function)                                                 \
  X(cuFuncSetAttribute, driver_function, driver_enum, int)                                                   \
  X(cuLaunchKernel, driver_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,   \
    driver_stream, void **, void **)                                                                         \
  X(cuMemAlloc_v2, driver_address *, size_t)                                                                 \
  X(cuMemFree_v2, driver_address)                                                                            \
  X(cuMemGetInfo_v2, size_t *, size_t *)                                                                     \
  X(cuMemHostAlloc, void **, size_t, unsigned)                                                               \
  X(cuMemFreeHost, void *)                                                                                   \
  X(cuMemcpyHtoDAsync_v2, driver_address, const void *, size_t, driver_stream)                               \
  X(cuMemcpyDtoHAsync_v2, void *, driver_address, size_t, driver_stream)                                     \
  X(cuMemcpyDtoDAsync_v2, driver_address, driver_address, size_t, driver_stream)                             \
  X(cuMemsetD8Async, driver_address, unsigned char, size_t, driver_stream)                                   \
  X(cuMemsetD16Async, driver_address, unsigned short, size_t, driver_stream)                                 \
  X(cuMemsetD32Async, driver_address, unsigned, size_t, driver_stream)                                       \
  X(cuStreamCreate, driver_stream *, unsigned)                                                               \
  X(cuStreamDestroy_v2, driver_stream)                                                                       \
  X(cuStreamQuery, driver_stream)                                                                            \
  X(cuStreamSynchronize, driver_stream)                                                                      \
  X(cuStreamWaitEvent, driver_stream, driver_event, unsigned)                                                \
  X(cuEventCreate, driver_event *, unsigned)                                                                 \
  X(cuEventDestroy_v2, driver_event)                                                                         \
  X(cuEventRecord, driver_event, driver_stream)                                                              \
  X(cuEventQuery, driver_event)                                                                              \
  X(cuEventSynchronize, driver_event)                                                                        \
  X(cuEventElapsedTime, float *, driver_event, driver_event)

/* Null in a driver that lacks them. */
#define DRIVER_OPTIONAL_FUNCTIONS(X)                                                                         \
  X(cuModuleLoadDataEx, driver_module *, const void *, unsigned, driver_enum *, void **)                     \
  X(cuDeviceCanAccessPeer, int *, int, int)                                                                  \
  X(cuCtxEnablePeerAccess, driver_context, unsigned)                                                         \
  X(cuMemsetD2D32Async, driver_address, size_t, unsigned, size_t, size_t, driver_stream)                     \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, driver_function, int, size_t)                        \
  X(cuLaunchCooperativeKernel, driver_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
    unsigned, driver_stream, void **)                                                                        \
  X(cuLaunchKernelEx, const struct CUlaunchConfig_st *, driver_function, void **, void **)                   \
  X(cuStreamBeginCapture_v2, driver_stream, driver_enum)                                                     \
  X(cuStreamEndCapture, driver_stream, driver_graph *)                                                       \
  X(cuGraphInstantiateWithFlags, driver_graph_exec *, driver_graph, unsigned long long)                      \
  X(cuGraphLaunch, driver_graph_exec, driver_stream)                                                         \
  X(cuGraphExecDestroy, driver_graph_exec)                                                                   \
  X(cuGraphDestroy, driver_graph)                                                                            \
  X(cuMemcpyPeerAsync, driver_address, driver_context, driver_address, driver_context, size_t, driver_stream)

/* X(name without CUDA_ERROR_, code, whether it ruins the context, meaning). Kiln keeps its own list because
 * the toolkit's stub driver fails cuGetErrorName too. */
#define DRIVER_ERRORS(X)                                                                                     \
  X(INVALID_VALUE, 1, false, "a value is out of range")                                                      \
  X(OUT_OF_MEMORY, 2, false, "out of memory")                                                                \
  X(NOT_INITIALIZED, 3, false, "the driver is not started; CUDA does not survive fork")                      \
  X(DEINITIALIZED, 4, false, "the driver is shutting down")                                                  \
  X(STUB_LIBRARY, 34, false, "this is the toolkit's stub, not a driver")                                     \
  X(DEVICE_UNAVAILABLE, 46, false, "the device is busy or reserved")                                         \
  X(NO_DEVICE, 100, false, "there is no CUDA device")                                                        \
  X(INVALID_DEVICE, 101, false, "there is no such device")                                                   \
  X(DEVICE_NOT_LICENSED, 102, false, "the virtual GPU has no licence")                                       \
  X(INVALID_IMAGE, 200, false, "the code is not a valid module")                                             \
  X(INVALID_CONTEXT, 201, false, "the context is not valid")                                                 \
  X(NO_BINARY_FOR_GPU, 209, false, "the code is for another architecture")                                   \
  X(ECC_UNCORRECTABLE, 214, true, "the device's memory is faulty")                                           \
  X(INVALID_PTX, 218, false, "the driver cannot compile the PTX")                                            \
  X(NVLINK_UNCORRECTABLE, 220, false, "the link between devices is faulty")                                  \
  X(JIT_COMPILER_NOT_FOUND, 221, false, "the driver's PTX compiler is missing")                              \
  X(UNSUPPORTED_PTX_VERSION, 222, false, "the PTX is newer than the driver")                                 \
  X(JIT_COMPILATION_DISABLED, 223, false, "the driver's PTX compiler is switched off")                       \
  X(CONTAINED, 226, true, "the device contained a fault")                                                    \
  X(OPERATING_SYSTEM, 304, false, "a call to the operating system failed")                                   \
  X(INVALID_HANDLE, 400, false, "a handle is not valid")                                                     \
  X(NOT_FOUND, 500, false, "there is no such symbol")                                                        \
  X(NOT_READY, 600, false, "the work has not finished")                                                      \
  X(ILLEGAL_ADDRESS, 700, true, "a kernel used an invalid address")                                          \
  X(LAUNCH_OUT_OF_RESOURCES, 701, false, "the block needs too many registers")                               \
  X(LAUNCH_TIMEOUT, 702, true, "a kernel ran too long")                                                      \
  X(CONTEXT_IS_DESTROYED, 709, false, "the context was destroyed")                                           \
  X(ASSERT, 710, true, "an assertion failed in a kernel")                                                    \
  X(HARDWARE_STACK_ERROR, 714, true, "a kernel overflowed its stack")                                        \
  X(ILLEGAL_INSTRUCTION, 715, true, "a kernel ran an illegal instruction")                                   \
  X(MISALIGNED_ADDRESS, 716, true, "a kernel used a misaligned address")                                     \
  X(INVALID_ADDRESS_SPACE, 717, true, "a kernel used an address in the wrong space")                         \
  X(INVALID_PC, 718, true, "a kernel jumped outside its code")                                               \
  X(LAUNCH_FAILED, 719, true, "a kernel failed")                                                             \
  X(COOPERATIVE_LAUNCH_TOO_LARGE, 720, false, "the blocks cannot all run at once")                           \
  X(TENSOR_MEMORY_LEAK, 721, true, "a kernel left tensor memory allocated")                                  \
  X(NOT_PERMITTED, 800, false, "not permitted")                                                              \
  X(NOT_SUPPORTED, 801, false, "not supported")                                                              \
  X(SYSTEM_NOT_READY, 802, false, "the system's GPU services are not running")                               \
  X(SYSTEM_DRIVER_MISMATCH, 803, false, "the driver library and the kernel module differ in version")        \
  X(COMPAT_NOT_SUPPORTED_ON_DEVICE, 804, false, "the device does not support forward compatibility")         \
  X(MPS_CONNECTION_FAILED, 805, false, "the MPS server cannot be reached")                                   \
  X(MPS_CLIENT_TERMINATED, 810, true, "the MPS server ended this client")                                    \
  X(EXTERNAL_DEVICE, 911, true, "a device outside CUDA failed")                                              \
  X(INVALID_CLUSTER_SIZE, 912, false, "the grid does not suit the kernel's clusters")                        \
  X(UNKNOWN, 999, false, "an unknown error")

#define DRIVER_DECLARE_CONSTANT(name, original, value) name = (value),
enum { DRIVER_CONSTANTS(DRIVER_DECLARE_CONSTANT) };

#define DRIVER_DECLARE_FUNCTION(symbol, ...) driver_result (*(symbol))(__VA_ARGS__);
typedef struct driver_api {
  DRIVER_FUNCTIONS(DRIVER_DECLARE_FUNCTION)
  DRIVER_OPTIONAL_FUNCTIONS(DRIVER_DECLARE_FUNCTION)
  /* Only the simulator has these: see sim/api/calls.h. */
  const char *(*report)(void);
  const char *(*next_warning)(void);
  driver_result (*discard)(driver_address address);
  void *(*narrow_pinned)(void *data, size_t size);
  const char *(*check_host)(const void *data, size_t size, int access, const char *place);
  void (*name_caller)(const char *place);
  int (*start_profile)(void);
  void *(*stop_profile)(size_t *size);
} driver_api;

/* Whether there is a library at the path. It starts nothing, so a child of the process can still use CUDA. */
bool driver_is_installed(const char *path);

/* Opens and starts a driver, which then stays in the process for good. */
bool driver_open(driver_api *driver, const char *path, error_info *error);

/* Sets the error to "WHAT: NAME (meaning)", with the simulator's report on the lines after. Returns false. */
bool driver_fail(const driver_api *driver, driver_result result, const char *what, error_info *error);

/* Whether a kernel's fault causes this result. On a GPU every later call then returns it too. */
bool driver_is_sticky(driver_result result);

/* Stops the kernels that the simulator is running, if it is in use. Safe in a signal handler. */
void cuda_interrupt(void);

#endif
