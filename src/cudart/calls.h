/* Every call of the runtime API that Kiln has. A name with _ptsz or _ptds after it is the same call. */
#ifndef KILN_CUDART_CALLS_H
#define KILN_CUDART_CALLS_H

#include "cudart/images.h"

/* X(the toolkit's name, ours, parameters...); each returns a cudart_status. */
#define CUDART_CALLS(X)                                                                                      \
  X(cudaGetLastError, cudart_get_last_error, void)                                                           \
  X(cudaPeekAtLastError, cudart_peek_at_last_error, void)                                                    \
  X(cudaDriverGetVersion, cudart_driver_version, int *)                                                      \
  X(cudaRuntimeGetVersion, cudart_driver_version, int *)                                                     \
  X(cudaGetDeviceCount, cudart_device_count, int *)                                                          \
  X(cudaGetDevice, cudart_get_device, int *)                                                                 \
  X(cudaSetDevice, cudart_set_device, int)                                                                   \
  X(cudaSetDeviceFlags, cudart_set_device_flags, unsigned)                                                   \
  X(cudaDeviceGetAttribute, cudart_device_attribute, int *, driver_enum, int)                                \
  X(cudaDeviceSynchronize, cudart_synchronize, void)                                                         \
  X(cudaDeviceReset, cudart_synchronize, void)                                                               \
  X(cudaDeviceGetLimit, cudart_get_limit, size_t *, driver_enum)                                             \
  X(cudaDeviceSetLimit, cudart_set_limit, driver_enum, size_t)                                               \
  X(cudaDeviceSetCacheConfig, cudart_set_device_cache, driver_enum)                                          \
  X(cudaDeviceCanAccessPeer, cudart_can_access_peer, int *, int, int)                                        \
  X(cudaDeviceEnablePeerAccess, cudart_enable_peer, int, unsigned)                                           \
  X(cudaDeviceDisablePeerAccess, cudart_disable_peer, int)                                                   \
  X(cudaMalloc, cudart_allocate, void **, size_t)                                                            \
  X(cudaMallocPitch, cudart_allocate_2d, void **, size_t *, size_t, size_t)                                  \
  X(cudaMalloc3D, cudart_allocate_3d, cudart_pitched *, cudart_extent)                                       \
  X(cudaMallocManaged, cudart_allocate_managed, void **, size_t, unsigned)                                   \
  X(cudaMallocAsync, cudart_allocate_async, void **, size_t, driver_stream)                                  \
  X(cudaMallocHost, cudart_allocate_host, void **, size_t)                                                   \
  X(cudaHostAlloc, cudart_allocate_host_with_flags, void **, size_t, unsigned)                               \
  X(cudaFree, cudart_free, void *)                                                                           \
  X(cudaFreeAsync, cudart_free_async, void *, driver_stream)                                                 \
  X(cudaFreeHost, cudart_free_host, void *)                                                                  \
  X(cudaHostRegister, cudart_register_host, void *, size_t, unsigned)                                        \
  X(cudaHostUnregister, cudart_unregister_host, void *)                                                      \
  X(cudaHostGetDevicePointer, cudart_host_device_pointer, void **, void *, unsigned)                         \
  X(cudaPointerGetAttributes, cudart_describe_pointer, cudart_pointer_attributes *, const void *)            \
  X(cudaMemGetInfo, cudart_memory_info, size_t *, size_t *)                                                  \
  X(cudaMemcpy, cudart_copy, void *, const void *, size_t, driver_enum)                                      \
  X(cudaMemcpyAsync, cudart_copy_async, void *, const void *, size_t, driver_enum, driver_stream)            \
  X(cudaMemcpyPeer, cudart_copy_peer, void *, int, const void *, int, size_t)                                \
  X(cudaMemcpyPeerAsync, cudart_copy_peer_async, void *, int, const void *, int, size_t, driver_stream)      \
  X(cudaMemcpy2D, cudart_copy_2d, void *, size_t, const void *, size_t, size_t, size_t, driver_enum)         \
  X(cudaMemcpy2DAsync, cudart_copy_2d_async, void *, size_t, const void *, size_t, size_t, size_t,           \
    driver_enum, driver_stream)                                                                              \
  X(cudaMemcpy3D, cudart_copy_box, const cudart_copy_3d *)                                                   \
  X(cudaMemcpy3DAsync, cudart_copy_box_async, const cudart_copy_3d *, driver_stream)                         \
  X(cudaMemset, cudart_fill, void *, int, size_t)                                                            \
  X(cudaMemsetAsync, cudart_fill_async, void *, int, size_t, driver_stream)                                  \
  X(cudaMemset2D, cudart_fill_2d, void *, size_t, int, size_t, size_t)                                       \
  X(cudaMemset2DAsync, cudart_fill_2d_async, void *, size_t, int, size_t, size_t, driver_stream)             \
  X(cudaMemset3D, cudart_fill_3d, cudart_pitched, int, cudart_extent)                                        \
  X(cudaMemset3DAsync, cudart_fill_3d_async, cudart_pitched, int, cudart_extent, driver_stream)              \
  X(cudaGetSymbolAddress, cudart_symbol_address, void **, const void *)                                      \
  X(cudaGetSymbolSize, cudart_symbol_size, size_t *, const void *)                                           \
  X(cudaMemcpyToSymbol, cudart_copy_to_symbol, const void *, const void *, size_t, size_t, driver_enum)      \
  X(cudaMemcpyToSymbolAsync, cudart_copy_to_symbol_async, const void *, const void *, size_t, size_t,        \
    driver_enum, driver_stream)                                                                              \
  X(cudaMemcpyFromSymbol, cudart_copy_from_symbol, void *, const void *, size_t, size_t, driver_enum)        \
  X(cudaMemcpyFromSymbolAsync, cudart_copy_from_symbol_async, void *, const void *, size_t, size_t,          \
    driver_enum, driver_stream)                                                                              \
  X(cudaMallocArray, cudart_array_create, cudart_array *, const cudart_channels *, size_t, size_t, unsigned) \
  X(cudaMalloc3DArray, cudart_array_create_3d, cudart_array *, const cudart_channels *, cudart_extent,       \
    unsigned)                                                                                                \
  X(cudaFreeArray, cudart_array_free, cudart_array)                                                          \
  X(cudaArrayGetInfo, cudart_array_describe, cudart_channels *, cudart_extent *, unsigned *, cudart_array)   \
  X(cudaGetChannelDesc, cudart_array_channels, cudart_channels *, cudart_read_array)                         \
  X(cudaMallocMipmappedArray, cudart_mipmap_create, cudart_mipmap *, const cudart_channels *, cudart_extent, \
    unsigned, unsigned)                                                                                      \
  X(cudaGetMipmappedArrayLevel, cudart_mipmap_level, cudart_array *, cudart_read_mipmap, unsigned)           \
  X(cudaFreeMipmappedArray, cudart_mipmap_free, cudart_mipmap)                                               \
  X(cudaMemcpy2DToArray, cudart_copy_2d_to_array, cudart_array, size_t, size_t, const void *, size_t,        \
    size_t, size_t, driver_enum)                                                                             \
  X(cudaMemcpy2DToArrayAsync, cudart_copy_2d_to_array_async, cudart_array, size_t, size_t, const void *,     \
    size_t, size_t, size_t, driver_enum, driver_stream)                                                      \
  X(cudaMemcpy2DFromArray, cudart_copy_2d_from_array, void *, size_t, cudart_read_array, size_t, size_t,     \
    size_t, size_t, driver_enum)                                                                             \
  X(cudaMemcpy2DFromArrayAsync, cudart_copy_2d_from_array_async, void *, size_t, cudart_read_array, size_t,  \
    size_t, size_t, size_t, driver_enum, driver_stream)                                                      \
  X(cudaMemcpy2DArrayToArray, cudart_copy_2d_between_arrays, cudart_array, size_t, size_t,                   \
    cudart_read_array, size_t, size_t, size_t, size_t, driver_enum)                                          \
  X(cudaMemcpyToArray, cudart_copy_to_array, cudart_array, size_t, size_t, const void *, size_t,             \
    driver_enum)                                                                                             \
  X(cudaMemcpyFromArray, cudart_copy_from_array, void *, cudart_read_array, size_t, size_t, size_t,          \
    driver_enum)                                                                                             \
  X(cudaCreateTextureObject, cudart_texture_create, cudart_image *, const cudart_resource *,                 \
    const cudart_sampling *, const cudart_view *)                                                            \
  X(cudaDestroyTextureObject, cudart_texture_destroy, cudart_image)                                          \
  X(cudaCreateSurfaceObject, cudart_surface_create, cudart_image *, const cudart_resource *)                 \
  X(cudaDestroySurfaceObject, cudart_surface_destroy, cudart_image)                                          \
  X(cudaStreamCreate, cudart_stream_create, driver_stream *)                                                 \
  X(cudaStreamCreateWithFlags, cudart_stream_create_with_flags, driver_stream *, unsigned)                   \
  X(cudaStreamCreateWithPriority, cudart_stream_create_with_priority, driver_stream *, unsigned, int)        \
  X(cudaStreamDestroy, cudart_stream_destroy, driver_stream)                                                 \
  X(cudaStreamSynchronize, cudart_stream_synchronize, driver_stream)                                         \
  X(cudaStreamQuery, cudart_stream_query, driver_stream)                                                     \
  X(cudaStreamWaitEvent, cudart_stream_wait, driver_stream, driver_event, unsigned)                          \
  X(cudaStreamGetFlags, cudart_stream_flags, driver_stream, unsigned *)                                      \
  X(cudaStreamGetPriority, cudart_stream_priority, driver_stream, int *)                                     \
  X(cudaStreamIsCapturing, cudart_stream_is_capturing, driver_stream, driver_enum *)                         \
  X(cudaDeviceGetStreamPriorityRange, cudart_priority_range, int *, int *)                                   \
  X(cudaLaunchHostFunc, cudart_launch_host_function, driver_stream, cudart_host_function *, void *)          \
  X(cudaStreamAddCallback, cudart_add_callback, driver_stream, cudart_stream_callback *, void *, unsigned)   \
  X(cudaStreamBeginCapture, cudart_begin_capture, driver_stream, driver_enum)                                \
  X(cudaStreamEndCapture, cudart_end_capture, driver_stream, driver_graph *)                                 \
  X(cudaGraphGetNodes, cudart_graph_nodes, driver_graph, struct CUgraphNode_st **, size_t *)                 \
  X(cudaGraphInstantiate, cudart_instantiate, driver_graph_exec *, driver_graph, unsigned long long)         \
  X(cudaGraphInstantiateWithFlags, cudart_instantiate, driver_graph_exec *, driver_graph,                    \
    unsigned long long)                                                                                      \
  X(cudaGraphLaunch, cudart_launch_graph, driver_graph_exec, driver_stream)                                  \
  X(cudaGraphExecDestroy, cudart_destroy_executable, driver_graph_exec)                                      \
  X(cudaGraphDestroy, cudart_destroy_graph, driver_graph)                                                    \
  X(cudaEventCreate, cudart_event_create, driver_event *)                                                    \
  X(cudaEventCreateWithFlags, cudart_event_create_with_flags, driver_event *, unsigned)                      \
  X(cudaEventDestroy, cudart_event_destroy, driver_event)                                                    \
  X(cudaEventRecord, cudart_event_record, driver_event, driver_stream)                                       \
  X(cudaEventQuery, cudart_event_query, driver_event)                                                        \
  X(cudaEventSynchronize, cudart_event_synchronize, driver_event)                                            \
  X(cudaEventElapsedTime, cudart_event_elapsed, float *, driver_event, driver_event)                         \
  X(cudaLaunchKernel, cudart_launch, const void *, cudart_dim3, cudart_dim3, void **, size_t, driver_stream) \
  X(cudaLaunchCooperativeKernel, cudart_launch_cooperative, const void *, cudart_dim3, cudart_dim3, void **, \
    size_t, driver_stream)                                                                                   \
  X(cudaLaunchKernelExC, cudart_launch_extended, const cudart_launch_config *, const void *, void **)        \
  X(cudaFuncGetAttributes, cudart_describe_function, cudart_function_attributes *, const void *)             \
  X(cudaFuncSetAttribute, cudart_set_function_attribute, const void *, driver_enum, int)                     \
  X(cudaFuncSetCacheConfig, cudart_set_function_cache, const void *, driver_enum)                            \
  X(cudaOccupancyMaxActiveBlocksPerMultiprocessor, cudart_occupancy, int *, const void *, int, size_t)       \
  X(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, cudart_occupancy_with_flags, int *,              \
    const void *, int, size_t, unsigned)

/* The same, for those that the toolkit declares only in some versions, or only for nvcc's own code. */
#define CUDART_OTHER_CALLS(X)                                                                                \
  X(cudaGetDeviceProperties, cudart_properties_13, cudart_properties *, int)                                 \
  X(cudaGetDeviceProperties_v2, cudart_properties_12, cudart_properties *, int)                              \
  X(cudaThreadSynchronize, cudart_synchronize, void)                                                         \
  X(cudaThreadExit, cudart_synchronize, void)                                                                \
  X(cudaMemPrefetchAsync, cudart_take_hint, void)                                                            \
  X(cudaMemPrefetchAsync_v2, cudart_take_hint, void)                                                         \
  X(cudaMemAdvise, cudart_take_hint, void)                                                                   \
  X(cudaMemAdvise_v2, cudart_take_hint, void)                                                                \
  X(cudaStreamAttachMemAsync, cudart_take_hint, void)                                                        \
  X(cudaProfilerStart, cudart_take_hint, void)                                                               \
  X(cudaProfilerStop, cudart_take_hint, void)                                                                \
  X(__cudaPushCallConfiguration, cudart_push_configuration, cudart_dim3, cudart_dim3, size_t, driver_stream) \
  X(__cudaPopCallConfiguration, cudart_pop_configuration, cudart_dim3 *, cudart_dim3 *, size_t *,            \
    driver_stream *)                                                                                         \
  X(__cudaGetKernel, cudart_get_kernel, const void **, const void *)                                         \
  X(__cudaLaunchKernel, cudart_launch, const void *, cudart_dim3, cudart_dim3, void **, size_t, driver_stream)

/* X(the toolkit's name, ours, result, parameters...) */
#define CUDART_VALUE_CALLS(X)                                                                                \
  X(cudaGetErrorName, cudart_error_name, const char *, cudart_status)                                        \
  X(cudaGetErrorString, cudart_error_text, const char *, cudart_status)                                      \
  X(cudaCreateChannelDesc, cudart_make_channels, cudart_channels, int, int, int, int, driver_enum)

/* The same, for registration. nvcc passes more arguments than some of these need. */
#define CUDART_REGISTRATION_CALLS(X)                                                                         \
  X(__cudaRegisterFatBinaryEnd, cudart_end_binary, void, void *)                                             \
  X(__cudaUnregisterFatBinary, cudart_unregister_binary, void, void *)                                       \
  X(__cudaRegisterFunction, cudart_register_function, void, void *, const void *, const char *,              \
    const char *)                                                                                            \
  X(__cudaRegisterVar, cudart_register_variable, void, void *, const void *, const char *, const char *)     \
  X(__cudaRegisterManagedVar, cudart_register_managed, void, void *, void **, const char *, const char *)    \
  X(__cudaInitModule, cudart_load_managed, char, void *)

/* The same, for those that must know which client calls them, and for Kiln's own. */
#define CUDART_CLIENT_CALLS(X)                                                                               \
  X(__cudaRegisterFatBinary, cudart_register_binary, void *, const void *)                                   \
  X(cudaKilnGetCurrentStream, cudart_current_stream, cudart_status, driver_stream *)                         \
  X(kiln_cuda_register_kernel, cudart_register_own_kernel, void, const void *, const char *)                 \
  X(kiln_cuda_register_variable, cudart_register_own_variable, void, const void *, const char *)

#define CUDART_DECLARE(name, function, ...) cudart_status function(__VA_ARGS__);
#define CUDART_DECLARE_WITH_RESULT(name, function, result, ...) result function(__VA_ARGS__);
CUDART_CALLS(CUDART_DECLARE)
CUDART_OTHER_CALLS(CUDART_DECLARE)
CUDART_VALUE_CALLS(CUDART_DECLARE_WITH_RESULT)
CUDART_REGISTRATION_CALLS(CUDART_DECLARE_WITH_RESULT)
CUDART_CLIENT_CALLS(CUDART_DECLARE_WITH_RESULT)

#endif
