/* The layout of cudaDeviceProp. CUDA 13 dropped members from its middle, and CUDA 12 calls for its own by the
 * name cudaGetDeviceProperties_v2. The name comes first in both. */
#ifndef KILN_CUDART_PROPERTIES_H
#define KILN_CUDART_PROPERTIES_H

enum { PROPERTIES_UUID = 256, PROPERTIES_MEMORY = 288, PROPERTIES_SIZE_12 = 1032, PROPERTIES_SIZE_13 = 1008 };

/* X(member, type, its offset in CUDA 12 or -1, the same in CUDA 13, the attribute that gives it, its number)
 */
#define CUDART_PROPERTIES(X)                                                                                 \
  X(sharedMemPerBlock, size_t, 296, 296, cudaDevAttrMaxSharedMemoryPerBlock, 8)                              \
  X(regsPerBlock, int, 304, 304, cudaDevAttrMaxRegistersPerBlock, 12)                                        \
  X(warpSize, int, 308, 308, cudaDevAttrWarpSize, 10)                                                        \
  X(memPitch, size_t, 312, 312, cudaDevAttrMaxPitch, 11)                                                     \
  X(maxThreadsPerBlock, int, 320, 320, cudaDevAttrMaxThreadsPerBlock, 1)                                     \
  X(maxThreadsDim[0], int, 324, 324, cudaDevAttrMaxBlockDimX, 2)                                             \
  X(maxThreadsDim[1], int, 328, 328, cudaDevAttrMaxBlockDimY, 3)                                             \
  X(maxThreadsDim[2], int, 332, 332, cudaDevAttrMaxBlockDimZ, 4)                                             \
  X(maxGridSize[0], int, 336, 336, cudaDevAttrMaxGridDimX, 5)                                                \
  X(maxGridSize[1], int, 340, 340, cudaDevAttrMaxGridDimY, 6)                                                \
  X(maxGridSize[2], int, 344, 344, cudaDevAttrMaxGridDimZ, 7)                                                \
  X(totalConstMem, size_t, 352, 352, cudaDevAttrTotalConstantMemory, 9)                                      \
  X(major, int, 360, 360, cudaDevAttrComputeCapabilityMajor, 75)                                             \
  X(minor, int, 364, 364, cudaDevAttrComputeCapabilityMinor, 76)                                             \
  X(textureAlignment, size_t, 368, 368, cudaDevAttrTextureAlignment, 14)                                     \
  X(texturePitchAlignment, size_t, 376, 376, cudaDevAttrTexturePitchAlignment, 51)                           \
  X(multiProcessorCount, int, 388, 384, cudaDevAttrMultiProcessorCount, 16)                                  \
  X(integrated, int, 396, 388, cudaDevAttrIntegrated, 18)                                                    \
  X(canMapHostMemory, int, 400, 392, cudaDevAttrCanMapHostMemory, 19)                                        \
  X(maxTexture1D, int, 408, 396, cudaDevAttrMaxTexture1DWidth, 21)                                           \
  X(maxTexture1DMipmap, int, 412, 400, cudaDevAttrMaxTexture1DMipmappedWidth, 77)                            \
  X(maxTexture2D[0], int, 420, 404, cudaDevAttrMaxTexture2DWidth, 22)                                        \
  X(maxTexture2D[1], int, 424, 408, cudaDevAttrMaxTexture2DHeight, 23)                                       \
  X(maxTexture2DMipmap[0], int, 428, 412, cudaDevAttrMaxTexture2DMipmappedWidth, 73)                         \
  X(maxTexture2DMipmap[1], int, 432, 416, cudaDevAttrMaxTexture2DMipmappedHeight, 74)                        \
  X(maxTexture2DLinear[0], int, 436, 420, cudaDevAttrMaxTexture2DLinearWidth, 70)                            \
  X(maxTexture2DLinear[1], int, 440, 424, cudaDevAttrMaxTexture2DLinearHeight, 71)                           \
  X(maxTexture2DLinear[2], int, 444, 428, cudaDevAttrMaxTexture2DLinearPitch, 72)                            \
  X(maxTexture2DGather[0], int, 448, 432, cudaDevAttrMaxTexture2DGatherWidth, 45)                            \
  X(maxTexture2DGather[1], int, 452, 436, cudaDevAttrMaxTexture2DGatherHeight, 46)                           \
  X(maxTexture3D[0], int, 456, 440, cudaDevAttrMaxTexture3DWidth, 24)                                        \
  X(maxTexture3D[1], int, 460, 444, cudaDevAttrMaxTexture3DHeight, 25)                                       \
  X(maxTexture3D[2], int, 464, 448, cudaDevAttrMaxTexture3DDepth, 26)                                        \
  X(maxTexture3DAlt[0], int, 468, 452, cudaDevAttrMaxTexture3DWidthAlt, 47)                                  \
  X(maxTexture3DAlt[1], int, 472, 456, cudaDevAttrMaxTexture3DHeightAlt, 48)                                 \
  X(maxTexture3DAlt[2], int, 476, 460, cudaDevAttrMaxTexture3DDepthAlt, 49)                                  \
  X(maxTextureCubemap, int, 480, 464, cudaDevAttrMaxTextureCubemapWidth, 52)                                 \
  X(maxTexture1DLayered[0], int, 484, 468, cudaDevAttrMaxTexture1DLayeredWidth, 42)                          \
  X(maxTexture1DLayered[1], int, 488, 472, cudaDevAttrMaxTexture1DLayeredLayers, 43)                         \
  X(maxTexture2DLayered[0], int, 492, 476, cudaDevAttrMaxTexture2DLayeredWidth, 27)                          \
  X(maxTexture2DLayered[1], int, 496, 480, cudaDevAttrMaxTexture2DLayeredHeight, 28)                         \
  X(maxTexture2DLayered[2], int, 500, 484, cudaDevAttrMaxTexture2DLayeredLayers, 29)                         \
  X(maxTextureCubemapLayered[0], int, 504, 488, cudaDevAttrMaxTextureCubemapLayeredWidth, 53)                \
  X(maxTextureCubemapLayered[1], int, 508, 492, cudaDevAttrMaxTextureCubemapLayeredLayers, 54)               \
  X(maxSurface1D, int, 512, 496, cudaDevAttrMaxSurface1DWidth, 55)                                           \
  X(maxSurface2D[0], int, 516, 500, cudaDevAttrMaxSurface2DWidth, 56)                                        \
  X(maxSurface2D[1], int, 520, 504, cudaDevAttrMaxSurface2DHeight, 57)                                       \
  X(maxSurface3D[0], int, 524, 508, cudaDevAttrMaxSurface3DWidth, 58)                                        \
  X(maxSurface3D[1], int, 528, 512, cudaDevAttrMaxSurface3DHeight, 59)                                       \
  X(maxSurface3D[2], int, 532, 516, cudaDevAttrMaxSurface3DDepth, 60)                                        \
  X(maxSurface1DLayered[0], int, 536, 520, cudaDevAttrMaxSurface1DLayeredWidth, 61)                          \
  X(maxSurface1DLayered[1], int, 540, 524, cudaDevAttrMaxSurface1DLayeredLayers, 62)                         \
  X(maxSurface2DLayered[0], int, 544, 528, cudaDevAttrMaxSurface2DLayeredWidth, 63)                          \
  X(maxSurface2DLayered[1], int, 548, 532, cudaDevAttrMaxSurface2DLayeredHeight, 64)                         \
  X(maxSurface2DLayered[2], int, 552, 536, cudaDevAttrMaxSurface2DLayeredLayers, 65)                         \
  X(maxSurfaceCubemap, int, 556, 540, cudaDevAttrMaxSurfaceCubemapWidth, 66)                                 \
  X(maxSurfaceCubemapLayered[0], int, 560, 544, cudaDevAttrMaxSurfaceCubemapLayeredWidth, 67)                \
  X(maxSurfaceCubemapLayered[1], int, 564, 548, cudaDevAttrMaxSurfaceCubemapLayeredLayers, 68)               \
  X(surfaceAlignment, size_t, 568, 552, cudaDevAttrSurfaceAlignment, 30)                                     \
  X(concurrentKernels, int, 576, 560, cudaDevAttrConcurrentKernels, 31)                                      \
  X(ECCEnabled, int, 580, 564, cudaDevAttrEccEnabled, 32)                                                    \
  X(pciBusID, int, 584, 568, cudaDevAttrPciBusId, 33)                                                        \
  X(pciDeviceID, int, 588, 572, cudaDevAttrPciDeviceId, 34)                                                  \
  X(pciDomainID, int, 592, 576, cudaDevAttrPciDomainId, 50)                                                  \
  X(tccDriver, int, 596, 580, cudaDevAttrTccDriver, 35)                                                      \
  X(asyncEngineCount, int, 600, 584, cudaDevAttrAsyncEngineCount, 40)                                        \
  X(unifiedAddressing, int, 604, 588, cudaDevAttrUnifiedAddressing, 41)                                      \
  X(memoryBusWidth, int, 612, 592, cudaDevAttrGlobalMemoryBusWidth, 37)                                      \
  X(l2CacheSize, int, 616, 596, cudaDevAttrL2CacheSize, 38)                                                  \
  X(persistingL2CacheMaxSize, int, 620, 600, cudaDevAttrMaxPersistingL2CacheSize, 108)                       \
  X(maxThreadsPerMultiProcessor, int, 624, 604, cudaDevAttrMaxThreadsPerMultiProcessor, 39)                  \
  X(streamPrioritiesSupported, int, 628, 608, cudaDevAttrStreamPrioritiesSupported, 78)                      \
  X(globalL1CacheSupported, int, 632, 612, cudaDevAttrGlobalL1CacheSupported, 79)                            \
  X(localL1CacheSupported, int, 636, 616, cudaDevAttrLocalL1CacheSupported, 80)                              \
  X(sharedMemPerMultiprocessor, size_t, 640, 624, cudaDevAttrMaxSharedMemoryPerMultiprocessor, 81)           \
  X(regsPerMultiprocessor, int, 648, 632, cudaDevAttrMaxRegistersPerMultiprocessor, 82)                      \
  X(managedMemory, int, 652, 636, cudaDevAttrManagedMemory, 83)                                              \
  X(isMultiGpuBoard, int, 656, 640, cudaDevAttrIsMultiGpuBoard, 84)                                          \
  X(multiGpuBoardGroupID, int, 660, 644, cudaDevAttrMultiGpuBoardGroupID, 85)                                \
  X(hostNativeAtomicSupported, int, 664, 648, cudaDevAttrHostNativeAtomicSupported, 86)                      \
  X(pageableMemoryAccess, int, 672, 652, cudaDevAttrPageableMemoryAccess, 88)                                \
  X(concurrentManagedAccess, int, 676, 656, cudaDevAttrConcurrentManagedAccess, 89)                          \
  X(computePreemptionSupported, int, 680, 660, cudaDevAttrComputePreemptionSupported, 90)                    \
  X(canUseHostPointerForRegisteredMem, int, 684, 664, cudaDevAttrCanUseHostPointerForRegisteredMem, 91)      \
  X(cooperativeLaunch, int, 688, 668, cudaDevAttrCooperativeLaunch, 95)                                      \
  X(sharedMemPerBlockOptin, size_t, 696, 672, cudaDevAttrMaxSharedMemoryPerBlockOptin, 97)                   \
  X(pageableMemoryAccessUsesHostPageTables, int, 704, 680,                                                   \
    cudaDevAttrPageableMemoryAccessUsesHostPageTables, 100)                                                  \
  X(directManagedMemAccessFromHost, int, 708, 684, cudaDevAttrDirectManagedMemAccessFromHost, 101)           \
  X(maxBlocksPerMultiProcessor, int, 712, 688, cudaDevAttrMaxBlocksPerMultiprocessor, 106)                   \
  X(accessPolicyMaxWindowSize, int, 716, 692, cudaDevAttrMaxAccessPolicyWindowSize, 109)                     \
  X(reservedSharedMemPerBlock, size_t, 720, 696, cudaDevAttrReservedSharedMemoryPerBlock, 111)               \
  X(hostRegisterSupported, int, 728, 704, cudaDevAttrHostRegisterSupported, 99)                              \
  X(sparseCudaArraySupported, int, 732, 708, cudaDevAttrSparseCudaArraySupported, 112)                       \
  X(hostRegisterReadOnlySupported, int, 736, 712, cudaDevAttrHostRegisterReadOnlySupported, 113)             \
  X(timelineSemaphoreInteropSupported, int, 740, 716, cudaDevAttrTimelineSemaphoreInteropSupported, 114)     \
  X(memoryPoolsSupported, int, 744, 720, cudaDevAttrMemoryPoolsSupported, 115)                               \
  X(gpuDirectRDMASupported, int, 748, 724, cudaDevAttrGPUDirectRDMASupported, 116)                           \
  X(gpuDirectRDMAFlushWritesOptions, unsigned, 752, 728, cudaDevAttrGPUDirectRDMAFlushWritesOptions, 117)    \
  X(gpuDirectRDMAWritesOrdering, int, 756, 732, cudaDevAttrGPUDirectRDMAWritesOrdering, 118)                 \
  X(memoryPoolSupportedHandleTypes, unsigned, 760, 736, cudaDevAttrMemoryPoolSupportedHandleTypes, 119)      \
  X(deferredMappingCudaArraySupported, int, 764, 740, cudaDevAttrDeferredMappingCudaArraySupported, 121)     \
  X(ipcEventSupported, int, 768, 744, cudaDevAttrIpcEventSupport, 125)                                       \
  X(clusterLaunch, int, 772, 748, cudaDevAttrClusterLaunch, 120)

/* Those that only CUDA 13 has. */
#define CUDART_NEW_PROPERTIES(X)                                                                             \
  X(deviceNumaConfig, int, -1, 756, cudaDevAttrNumaConfig, 130)                                              \
  X(deviceNumaId, int, -1, 760, cudaDevAttrNumaId, 131)                                                      \
  X(mpsEnabled, int, -1, 764, cudaDevAttrMpsEnabled, 133)                                                    \
  X(hostNumaId, int, -1, 768, cudaDevAttrHostNumaId, 134)                                                    \
  X(gpuPciDeviceID, unsigned, -1, 772, cudaDevAttrGpuPciDeviceId, 139)                                       \
  X(gpuPciSubsystemID, unsigned, -1, 776, cudaDevAttrGpuPciSubsystemId, 140)                                 \
  X(hostNumaMultinodeIpcSupported, int, -1, 780, cudaDevAttrHostNumaMultinodeIpcSupported, 143)

/* Those that only CUDA 12 has. */
#define CUDART_OLD_PROPERTIES(X)                                                                             \
  X(clockRate, int, 348, -1, cudaDevAttrClockRate, 13)                                                       \
  X(deviceOverlap, int, 384, -1, cudaDevAttrGpuOverlap, 15)                                                  \
  X(kernelExecTimeoutEnabled, int, 392, -1, cudaDevAttrKernelExecTimeout, 17)                                \
  X(computeMode, int, 404, -1, cudaDevAttrComputeMode, 20)                                                   \
  X(maxTexture1DLinear, int, 416, -1, cudaDevAttrMaxTexture1DLinearWidth, 69)                                \
  X(memoryClockRate, int, 608, -1, cudaDevAttrMemoryClockRate, 36)                                           \
  X(singleToDoublePrecisionPerfRatio, int, 668, -1, cudaDevAttrSingleToDoublePrecisionPerfRatio, 87)         \
  X(cooperativeMultiDeviceLaunch, int, 692, -1, cudaDevAttrCooperativeMultiDeviceLaunch, 96)

#endif
