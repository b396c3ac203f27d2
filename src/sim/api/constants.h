// The Driver API's numbers, as lists, so that a test can hold each against the toolkit's cuda.h.
#ifndef KILN_SIM_API_CONSTANTS_H
#define KILN_SIM_API_CONSTANTS_H

// X(name, value, description)
#define SIM_RESULTS(X)                                                                                       \
  X(CUDA_SUCCESS, 0, "no error")                                                                             \
  X(CUDA_ERROR_INVALID_VALUE, 1, "invalid argument")                                                         \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2, "out of memory")                                                            \
  X(CUDA_ERROR_NOT_INITIALIZED, 3, "the driver is not initialised")                                          \
  X(CUDA_ERROR_NO_DEVICE, 100, "no device")                                                                  \
  X(CUDA_ERROR_INVALID_DEVICE, 101, "invalid device ordinal")                                                \
  X(CUDA_ERROR_INVALID_IMAGE, 200, "invalid module image")                                                   \
  X(CUDA_ERROR_INVALID_CONTEXT, 201, "invalid context")                                                      \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209, "the image has no code for this device")                              \
  X(CUDA_ERROR_UNSUPPORTED_LIMIT, 215, "there is no such limit")                                             \
  X(CUDA_ERROR_INVALID_PTX, 218, "invalid PTX")                                                              \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222, "unsupported PTX version")                                      \
  X(CUDA_ERROR_INVALID_HANDLE, 400, "invalid handle")                                                        \
  X(CUDA_ERROR_ILLEGAL_STATE, 401, "the resource is in the wrong state")                                     \
  X(CUDA_ERROR_NOT_FOUND, 500, "name not found")                                                             \
  X(CUDA_ERROR_NOT_READY, 600, "not ready")                                                                  \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700, "illegal memory access")                                                \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702, "the launch was stopped before it ended")                                \
  X(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704, "peer access is already enabled")                           \
  X(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, 705, "peer access is not enabled")                                   \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709, "the context is destroyed")                                        \
  X(CUDA_ERROR_ASSERT, 710, "device-side assertion failed")                                                  \
  X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712, "the memory is already registered")                      \
  X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713, "the memory is not registered")                              \
  X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714, "call stack error")                                                \
  X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715, "illegal instruction")                                              \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716, "misaligned address")                                                \
  X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717, "operation not allowed in this address space")                    \
  X(CUDA_ERROR_INVALID_PC, 718, "invalid program counter")                                                   \
  X(CUDA_ERROR_LAUNCH_FAILED, 719, "the launch failed")                                                      \
  X(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720, "too many blocks for a cooperative launch")                \
  X(CUDA_ERROR_NOT_SUPPORTED, 801, "operation not supported")                                                \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900, "not permitted while a stream is captured")                  \
  X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901, "an earlier error spoiled the capture")                      \
  X(CUDA_ERROR_STREAM_CAPTURE_MERGE, 902, "two captures would merge")                                        \
  X(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, 903, "the capture began on another stream")                         \
  X(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, 904, "a captured stream was not joined")                             \
  X(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, 905, "a capture would depend on work outside it")                   \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906, "the legacy stream would depend on a captured one")             \
  X(CUDA_ERROR_CAPTURED_EVENT, 907, "the event was recorded in a capture")                                   \
  X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908, "the capture began on another thread")

// X(name, value)
#define SIM_CONSTANTS(X)                                                                                     \
  X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                                                              \
  X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                                                                  \
  X(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES, 2)                                                                   \
  X(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                                                                   \
  X(CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                                                                           \
  X(CU_FUNC_ATTRIBUTE_PTX_VERSION, 5)                                                                        \
  X(CU_FUNC_ATTRIBUTE_BINARY_VERSION, 6)                                                                     \
  X(CU_FUNC_ATTRIBUTE_CACHE_MODE_CA, 7)                                                                      \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                                      \
  X(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9)                                                   \
  X(CU_JIT_INFO_LOG_BUFFER, 3)                                                                               \
  X(CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, 4)                                                                    \
  X(CU_JIT_ERROR_LOG_BUFFER, 5)                                                                              \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                                                   \
  X(CU_LIMIT_STACK_SIZE, 0)                                                                                  \
  X(CU_LIMIT_PRINTF_FIFO_SIZE, 1)                                                                            \
  X(CU_LIMIT_MALLOC_HEAP_SIZE, 2)                                                                            \
  X(CU_MEM_ATTACH_GLOBAL, 1)                                                                                 \
  X(CU_MEM_ATTACH_HOST, 2)                                                                                   \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                                     \
  X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                                                  \
  X(CU_POINTER_ATTRIBUTE_HOST_POINTER, 4)                                                                    \
  X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                                                      \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                                  \
  X(CU_STREAM_NON_BLOCKING, 1)                                                                               \
  X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                                                                        \
  X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                                                                  \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                                       \
  X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                                                        \
  X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                                                                      \
  X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)                                                                 \
  X(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH, 1)                                                      \
  X(CU_EVENT_DISABLE_TIMING, 2)                                                                              \
  X(CU_EVENT_INTERPROCESS, 4)                                                                                \
  X(CU_CTX_SCHED_MASK, 7)                                                                                    \
  X(CU_CTX_FLAGS_MASK, 0xff)                                                                                 \
  X(CU_LAUNCH_PARAM_END_AS_INT, 0)                                                                           \
  X(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                                                                \
  X(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)

// The limits of the simulated device: those of compute capability 8.0, with fewer multiprocessors.
enum {
  LIMIT_ARCHITECTURE = 80,
  LIMIT_BLOCK_THREADS = 1024,
  LIMIT_BLOCK_Z = 64,
  LIMIT_GRID_X = 0x7fffffff,
  LIMIT_GRID_YZ = 65535,
  LIMIT_SHARED = 48 * 1024,
  LIMIT_SHARED_OPT_IN = 163 * 1024,
  LIMIT_RESERVED_SHARED = 1024,
  LIMIT_CONSTANT = 64 * 1024,
  LIMIT_PARAMETERS = 32764,
  LIMIT_LOCAL = 512 * 1024,
  LIMIT_MULTIPROCESSORS = 8,
  LIMIT_MULTIPROCESSOR_BLOCKS = 32,
  LIMIT_MULTIPROCESSOR_THREADS = 2048,
  LIMIT_MULTIPROCESSOR_SHARED = 164 * 1024,
  LIMIT_DEVICES = 16,
  LIMIT_TEXTURE_ALIGNMENT = 512,
  LIMIT_TEXTURE_PITCH_ALIGNMENT = 32,
  LIMIT_TEXTURE_WIDTH = 131072,
  LIMIT_TEXTURE_HEIGHT = 65536,
  LIMIT_TEXTURE_3D = 16384,
  LIMIT_TEXTURE_STACKED = 32768, // the width and the height of a layer or a cube's face
  LIMIT_TEXTURE_LAYERS = 2048,
  LIMIT_TEXTURE_LINEAR = 1 << 28,
  LIMIT_TEXTURE_PITCH = (1 << 21) - 32,
};

// The limits that a context starts with, and that cuCtxSetLimit changes.
enum { FIRST_STACK_LIMIT = 1024, FIRST_PRINTF_LIMIT = 1 << 20, FIRST_HEAP_LIMIT = 8 << 20 };

// X(name after CU_DEVICE_ATTRIBUTE_, value, the simulated device's answer). Every other attribute is 0.
#define SIM_DEVICE_ATTRIBUTES(X)                                                                             \
  X(MAX_THREADS_PER_BLOCK, 1, LIMIT_BLOCK_THREADS)                                                           \
  X(MAX_BLOCK_DIM_X, 2, LIMIT_BLOCK_THREADS)                                                                 \
  X(MAX_BLOCK_DIM_Y, 3, LIMIT_BLOCK_THREADS)                                                                 \
  X(MAX_BLOCK_DIM_Z, 4, LIMIT_BLOCK_Z)                                                                       \
  X(MAX_GRID_DIM_X, 5, LIMIT_GRID_X)                                                                         \
  X(MAX_GRID_DIM_Y, 6, LIMIT_GRID_YZ)                                                                        \
  X(MAX_GRID_DIM_Z, 7, LIMIT_GRID_YZ)                                                                        \
  X(MAX_SHARED_MEMORY_PER_BLOCK, 8, LIMIT_SHARED)                                                            \
  X(TOTAL_CONSTANT_MEMORY, 9, LIMIT_CONSTANT)                                                                \
  X(WARP_SIZE, 10, 32)                                                                                       \
  X(MAX_PITCH, 11, 0x7fffffff)                                                                               \
  X(MAX_REGISTERS_PER_BLOCK, 12, 65536)                                                                      \
  X(CLOCK_RATE, 13, 1000000)                                                                                 \
  X(MULTIPROCESSOR_COUNT, 16, LIMIT_MULTIPROCESSORS)                                                         \
  X(CAN_MAP_HOST_MEMORY, 19, 1)                                                                              \
  X(MAX_THREADS_PER_MULTIPROCESSOR, 39, LIMIT_MULTIPROCESSOR_THREADS)                                        \
  X(UNIFIED_ADDRESSING, 41, 1)                                                                               \
  X(CONCURRENT_KERNELS, 31, 1)                                                                               \
  X(ASYNC_ENGINE_COUNT, 40, 2)                                                                               \
  X(GPU_OVERLAP, 15, 1)                                                                                      \
  X(STREAM_PRIORITIES_SUPPORTED, 78, 1)                                                                      \
  X(COMPUTE_CAPABILITY_MAJOR, 75, LIMIT_ARCHITECTURE / 10)                                                   \
  X(COMPUTE_CAPABILITY_MINOR, 76, LIMIT_ARCHITECTURE % 10)                                                   \
  X(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81, LIMIT_MULTIPROCESSOR_SHARED)                                   \
  X(MAX_REGISTERS_PER_MULTIPROCESSOR, 82, 65536)                                                             \
  X(TEXTURE_ALIGNMENT, 14, LIMIT_TEXTURE_ALIGNMENT)                                                          \
  X(TEXTURE_PITCH_ALIGNMENT, 51, LIMIT_TEXTURE_PITCH_ALIGNMENT)                                              \
  X(MAXIMUM_TEXTURE1D_WIDTH, 21, LIMIT_TEXTURE_WIDTH)                                                        \
  X(MAXIMUM_TEXTURE2D_WIDTH, 22, LIMIT_TEXTURE_WIDTH)                                                        \
  X(MAXIMUM_TEXTURE2D_HEIGHT, 23, LIMIT_TEXTURE_HEIGHT)                                                      \
  X(MAXIMUM_TEXTURE3D_WIDTH, 24, LIMIT_TEXTURE_3D)                                                           \
  X(MAXIMUM_TEXTURE3D_HEIGHT, 25, LIMIT_TEXTURE_3D)                                                          \
  X(MAXIMUM_TEXTURE3D_DEPTH, 26, LIMIT_TEXTURE_3D)                                                           \
  X(MAXIMUM_TEXTURE2D_LAYERED_WIDTH, 27, LIMIT_TEXTURE_STACKED)                                              \
  X(MAXIMUM_TEXTURE2D_LAYERED_HEIGHT, 28, LIMIT_TEXTURE_STACKED)                                             \
  X(MAXIMUM_TEXTURE2D_LAYERED_LAYERS, 29, LIMIT_TEXTURE_LAYERS)                                              \
  X(MAXIMUM_TEXTURE1D_LAYERED_WIDTH, 42, LIMIT_TEXTURE_STACKED)                                              \
  X(MAXIMUM_TEXTURE1D_LAYERED_LAYERS, 43, LIMIT_TEXTURE_LAYERS)                                              \
  X(MAXIMUM_TEXTURECUBEMAP_WIDTH, 52, LIMIT_TEXTURE_STACKED)                                                 \
  X(MAXIMUM_SURFACE1D_WIDTH, 55, LIMIT_TEXTURE_STACKED)                                                      \
  X(MAXIMUM_SURFACE2D_WIDTH, 56, LIMIT_TEXTURE_WIDTH)                                                        \
  X(MAXIMUM_SURFACE2D_HEIGHT, 57, LIMIT_TEXTURE_HEIGHT)                                                      \
  X(MAXIMUM_SURFACE3D_WIDTH, 58, LIMIT_TEXTURE_3D)                                                           \
  X(MAXIMUM_SURFACE3D_HEIGHT, 59, LIMIT_TEXTURE_3D)                                                          \
  X(MAXIMUM_SURFACE3D_DEPTH, 60, LIMIT_TEXTURE_3D)                                                           \
  X(MAXIMUM_TEXTURE1D_LINEAR_WIDTH, 69, LIMIT_TEXTURE_LINEAR)                                                \
  X(MAXIMUM_TEXTURE2D_LINEAR_WIDTH, 70, LIMIT_TEXTURE_WIDTH)                                                 \
  X(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT, 71, LIMIT_TEXTURE_HEIGHT)                                               \
  X(MAXIMUM_TEXTURE2D_LINEAR_PITCH, 72, LIMIT_TEXTURE_PITCH)                                                 \
  X(MANAGED_MEMORY, 83, 1)                                                                                   \
  X(CONCURRENT_MANAGED_ACCESS, 89, 1)                                                                        \
  X(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 91, 1)                                                          \
  X(COOPERATIVE_LAUNCH, 95, 1)                                                                               \
  X(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97, LIMIT_SHARED_OPT_IN)                                              \
  X(HOST_REGISTER_SUPPORTED, 99, 1)                                                                          \
  X(MAX_BLOCKS_PER_MULTIPROCESSOR, 106, LIMIT_MULTIPROCESSOR_BLOCKS)                                         \
  X(RESERVED_SHARED_MEMORY_PER_BLOCK, 111, LIMIT_RESERVED_SHARED)

#endif
