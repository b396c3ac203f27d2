/* The part of the Driver API that only the runtime API needs. Any of these may be null. */
#ifndef KILN_CUDART_DRIVER_H
#define KILN_CUDART_DRIVER_H

#include "cudart/images.h"

/* X(our name, cuda.h's name, value) */
#define CUDART_DRIVER_CONSTANTS(X)                                                                           \
  X(POINTER_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                       \
  X(POINTER_ON_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                               \
  X(POINTER_ON_HOST, CU_POINTER_ATTRIBUTE_HOST_POINTER, 4)                                                   \
  X(POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                                  \
  X(POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                  \
  X(PLACE_HOST, CU_MEMORYTYPE_HOST, 1)                                                                       \
  X(PLACE_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                                                                   \
  X(PLACE_ARRAY, CU_MEMORYTYPE_ARRAY, 3)                                                                     \
  X(DEVICE_HAS_POOLS, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)                                       \
  X(FUNCTION_FIRST_CLUSTER, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET, 10)

enum { CUDART_DRIVER_CONSTANTS(DRIVER_DECLARE_CONSTANT) };

typedef struct CUuuid_st driver_uuid;

/* One end of a copy of a box. */
typedef struct driver_box_end {
  size_t x, y, z, level;
  driver_enum place;
  const void *host;
  driver_address device;
  cudart_array array;
  void *reserved;
  size_t pitch, height;
} driver_box_end;

typedef struct driver_box_copy {
  driver_box_end from, to;
  cudart_extent extent; /* its width is in bytes */
} driver_box_copy;

/* X(symbol, parameters...) */
#define CUDART_DRIVER_FUNCTIONS(X)                                                                           \
  X(cuDeviceGetUuid_v2, driver_uuid *, int)                                                                  \
  X(cuCtxDisablePeerAccess, driver_context)                                                                  \
  X(cuCtxSetCurrent, driver_context)                                                                         \
  X(cuCtxGetLimit, size_t *, driver_enum)                                                                    \
  X(cuCtxSetLimit, driver_enum, size_t)                                                                      \
  X(cuCtxSetCacheConfig, driver_enum)                                                                        \
  X(cuCtxGetStreamPriorityRange, int *, int *)                                                               \
  X(cuMemAllocManaged, driver_address *, size_t, unsigned)                                                   \
  X(cuMemAllocAsync, driver_address *, size_t, driver_stream)                                                \
  X(cuMemFreeAsync, driver_address, driver_stream)                                                           \
  X(cuMemHostRegister_v2, void *, size_t, unsigned)                                                          \
  X(cuMemHostUnregister, void *)                                                                             \
  X(cuPointerGetAttributes, unsigned, driver_enum *, void **, driver_address)                                \
  X(cuMemcpyHtoD_v2, driver_address, const void *, size_t)                                                   \
  X(cuMemcpy3DAsync_v2, const driver_box_copy *, driver_stream)                                              \
  X(cuMemsetD2D8Async, driver_address, size_t, unsigned char, size_t, size_t, driver_stream)                 \
  X(cuArray3DCreate_v2, cudart_array *, const driver_array_shape *)                                          \
  X(cuArray3DGetDescriptor_v2, driver_array_shape *, cudart_array)                                           \
  X(cuArrayDestroy, cudart_array)                                                                            \
  X(cuMipmappedArrayCreate, cudart_mipmap *, const driver_array_shape *, unsigned)                           \
  X(cuMipmappedArrayGetLevel, cudart_array *, cudart_mipmap, unsigned)                                       \
  X(cuMipmappedArrayDestroy, cudart_mipmap)                                                                  \
  X(cuTexObjectCreate, cudart_image *, const driver_resource *, const driver_sampling *,                     \
    const driver_view *)                                                                                     \
  X(cuTexObjectDestroy, cudart_image)                                                                        \
  X(cuSurfObjectCreate, cudart_image *, const driver_resource *)                                             \
  X(cuSurfObjectDestroy, cudart_image)                                                                       \
  X(cuStreamCreateWithPriority, driver_stream *, unsigned, int)                                              \
  X(cuStreamGetPriority, driver_stream, int *)                                                               \
  X(cuStreamGetFlags, driver_stream, unsigned *)                                                             \
  X(cuStreamIsCapturing, driver_stream, driver_enum *)                                                       \
  X(cuGraphGetNodes, driver_graph, struct CUgraphNode_st **, size_t *)                                       \
  X(cuLaunchHostFunc, driver_stream, cudart_host_function *, void *)                                         \
  X(cuFuncSetCacheConfig, driver_function, driver_enum)

typedef struct cudart_driver {
  CUDART_DRIVER_FUNCTIONS(DRIVER_DECLARE_FUNCTION)
} cudart_driver;

#endif
