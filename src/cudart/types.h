/* The runtime API's types and numbers, declared here so that the build needs no toolkit.
 * tests/cudart/declarations_test.c holds each against NVIDIA's headers. A struct that has grown between
 * versions has only the members that all of them share. */
#ifndef KILN_CUDART_TYPES_H
#define KILN_CUDART_TYPES_H

#include "cuda/driver.h"

struct CUgraphNode_st;

/* A cudaError_t. The driver's results have the same numbers. */
typedef driver_enum cudart_status;

/* X(our name, the toolkit's name, value) */
#define CUDART_CONSTANTS(X)                                                                                  \
  X(CUDART_OK, cudaSuccess, 0)                                                                               \
  X(CUDART_INVALID_VALUE, cudaErrorInvalidValue, 1)                                                          \
  X(CUDART_NO_MEMORY, cudaErrorMemoryAllocation, 2)                                                          \
  X(CUDART_NOT_STARTED, cudaErrorInitializationError, 3)                                                     \
  X(CUDART_UNLOADING, cudaErrorCudartUnloading, 4)                                                           \
  X(CUDART_INVALID_CONFIGURATION, cudaErrorInvalidConfiguration, 9)                                          \
  X(CUDART_INVALID_PITCH, cudaErrorInvalidPitchValue, 12)                                                    \
  X(CUDART_INVALID_SYMBOL, cudaErrorInvalidSymbol, 13)                                                       \
  X(CUDART_INVALID_CHANNEL, cudaErrorInvalidChannelDescriptor, 20)                                           \
  X(CUDART_INVALID_DIRECTION, cudaErrorInvalidMemcpyDirection, 21)                                           \
  X(CUDART_INVALID_FILTER, cudaErrorInvalidFilterSetting, 26)                                                \
  X(CUDART_INVALID_NORM, cudaErrorInvalidNormSetting, 27)                                                    \
  X(CUDART_MISSING_CONFIGURATION, cudaErrorMissingConfiguration, 52)                                         \
  X(CUDART_INVALID_FUNCTION, cudaErrorInvalidDeviceFunction, 98)                                             \
  X(CUDART_NO_DEVICE, cudaErrorNoDevice, 100)                                                                \
  X(CUDART_INVALID_DEVICE, cudaErrorInvalidDevice, 101)                                                      \
  X(CUDART_NO_IMAGE, cudaErrorNoKernelImageForDevice, 209)                                                   \
  X(CUDART_INVALID_HANDLE, cudaErrorInvalidResourceHandle, 400)                                              \
  X(CUDART_NOT_READY, cudaErrorNotReady, 600)                                                                \
  X(CUDART_NOT_SUPPORTED, cudaErrorNotSupported, 801)                                                        \
  X(COPY_HOST_TO_HOST, cudaMemcpyHostToHost, 0)                                                              \
  X(COPY_HOST_TO_DEVICE, cudaMemcpyHostToDevice, 1)                                                          \
  X(COPY_DEVICE_TO_HOST, cudaMemcpyDeviceToHost, 2)                                                          \
  X(COPY_DEVICE_TO_DEVICE, cudaMemcpyDeviceToDevice, 3)                                                      \
  X(COPY_INFERRED, cudaMemcpyDefault, 4)                                                                     \
  X(MEMORY_UNREGISTERED, cudaMemoryTypeUnregistered, 0)                                                      \
  X(MEMORY_HOST, cudaMemoryTypeHost, 1)                                                                      \
  X(MEMORY_DEVICE, cudaMemoryTypeDevice, 2)                                                                  \
  X(MEMORY_MANAGED, cudaMemoryTypeManaged, 3)                                                                \
  X(STREAM_NON_BLOCKING, cudaStreamNonBlocking, 1)                                                           \
  X(LAUNCH_COOPERATIVE, cudaLaunchAttributeCooperative, 2)                                                   \
  X(LAUNCH_CLUSTER, cudaLaunchAttributeClusterDimension, 4)                                                  \
  X(LAUNCH_EVENT, cudaLaunchAttributeProgrammaticEvent, 7)                                                   \
  X(LAUNCH_LAST_HINT, cudaLaunchAttributeMemSyncDomain, 10)                                                  \
  X(CACHE_LAST_PREFERENCE, cudaFuncCachePreferEqual, 3)

enum { CUDART_CONSTANTS(DRIVER_DECLARE_CONSTANT) };

typedef struct cudart_dim3 {
  unsigned x, y, z;
} cudart_dim3;

typedef struct cudart_extent {
  size_t width, height, depth;
} cudart_extent;

typedef struct cudart_position {
  size_t x, y, z;
} cudart_position;

typedef struct cudart_pitched {
  void *pointer;
  size_t pitch, width, height;
} cudart_pitched;

typedef struct cudart_channels {
  int bits[4];
  driver_enum kind;
} cudart_channels;

/* The driver's handle serves as a cudaArray_t. */
typedef struct CUarray_st *cudart_array;

typedef struct cudart_copy_3d {
  cudart_array from_array;
  cudart_position from_position;
  cudart_pitched from;
  cudart_array to_array;
  cudart_position to_position;
  cudart_pitched to;
  cudart_extent extent;
  driver_enum kind;
} cudart_copy_3d;

typedef struct cudart_pointer_attributes {
  driver_enum type;
  int device;
  void *device_pointer, *host_pointer;
} cudart_pointer_attributes;

/* The driver numbers its attributes of a function in nearly this order. */
typedef struct cudart_function_attributes {
  size_t shared, constant, local;
  int max_threads, registers, ptx_version, binary_version, caches_in_l1, max_dynamic_shared, carveout;
  int cluster[6];
} cudart_function_attributes;

/* The driver's CUlaunchAttribute is the same. */
typedef struct cudart_launch_attribute {
  driver_enum id;
  union {
    _Alignas(8) char room[64];
    int is_cooperative;
    cudart_dim3 cluster;
  } value;
} cudart_launch_attribute;

typedef struct cudart_launch_config {
  cudart_dim3 grid, block;
  size_t shared;
  driver_stream stream;
  cudart_launch_attribute *attributes;
  unsigned attribute_count;
} cudart_launch_config;

/* Its layout depends on the version: see properties.h. */
typedef struct cudart_properties cudart_properties;

typedef void cudart_host_function(void *user);
typedef void cudart_stream_callback(driver_stream stream, cudart_status status, void *user);

#endif
