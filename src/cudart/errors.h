/* The statuses that the runtime and its driver give. */
#ifndef KILN_CUDART_ERRORS_H
#define KILN_CUDART_ERRORS_H

/* X(name, code, meaning) */
#define CUDART_ERRORS(X)                                                                                     \
  X(cudaSuccess, 0, "no error")                                                                              \
  X(cudaErrorInvalidValue, 1, "invalid argument")                                                            \
  X(cudaErrorMemoryAllocation, 2, "out of memory")                                                           \
  X(cudaErrorInitializationError, 3, "initialization error")                                                 \
  X(cudaErrorCudartUnloading, 4, "the runtime is shutting down")                                             \
  X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")                                      \
  X(cudaErrorInvalidPitchValue, 12, "invalid pitch argument")                                                \
  X(cudaErrorInvalidSymbol, 13, "invalid device symbol")                                                     \
  X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer")                                             \
  X(cudaErrorInvalidChannelDescriptor, 20, "invalid channel descriptor")                                     \
  X(cudaErrorInvalidMemcpyDirection, 21, "invalid direction for a copy")                                     \
  X(cudaErrorInvalidFilterSetting, 26, "linear filtering needs float results")                               \
  X(cudaErrorInvalidNormSetting, 27, "these elements cannot be read as normalized floats")                   \
  X(cudaErrorStubLibrary, 34, "the driver is the toolkit's stub")                                            \
  X(cudaErrorInsufficientDriver, 35, "the driver is too old")                                                \
  X(cudaErrorDevicesUnavailable, 46, "the device is busy or reserved")                                       \
  X(cudaErrorMissingConfiguration, 52, "a kernel was called without a configuration")                        \
  X(cudaErrorInvalidDeviceFunction, 98, "invalid device function")                                           \
  X(cudaErrorNoDevice, 100, "no CUDA device; without a GPU, `kiln --sim` runs on the simulator")             \
  X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                                                   \
  X(cudaErrorInvalidKernelImage, 200, "invalid kernel image")                                                \
  X(cudaErrorDeviceUninitialized, 201, "invalid context")                                                    \
  X(cudaErrorNoKernelImageForDevice, 209, "no kernel image for this device")                                 \
  X(cudaErrorECCUncorrectable, 214, "the device's memory is faulty")                                         \
  X(cudaErrorUnsupportedLimit, 215, "the device has no such limit")                                          \
  X(cudaErrorPeerAccessUnsupported, 217, "these devices cannot access each other")                           \
  X(cudaErrorInvalidPtx, 218, "the driver cannot compile the PTX")                                           \
  X(cudaErrorNvlinkUncorrectable, 220, "the link between devices is faulty")                                 \
  X(cudaErrorJitCompilerNotFound, 221, "the driver's PTX compiler is missing")                               \
  X(cudaErrorUnsupportedPtxVersion, 222, "the PTX is newer than the driver")                                 \
  X(cudaErrorJitCompilationDisabled, 223, "the driver's PTX compiler is switched off")                       \
  X(cudaErrorOperatingSystem, 304, "a call to the operating system failed")                                  \
  X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")                                          \
  X(cudaErrorIllegalState, 401, "the resource is in the wrong state")                                        \
  X(cudaErrorSymbolNotFound, 500, "no such symbol")                                                          \
  X(cudaErrorNotReady, 600, "device not ready")                                                              \
  X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered")                                \
  X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch")                           \
  X(cudaErrorLaunchTimeout, 702, "a kernel ran too long")                                                    \
  X(cudaErrorPeerAccessAlreadyEnabled, 704, "peer access is already enabled")                                \
  X(cudaErrorPeerAccessNotEnabled, 705, "peer access is not enabled")                                        \
  X(cudaErrorContextIsDestroyed, 709, "the context was destroyed")                                           \
  X(cudaErrorAssert, 710, "device-side assert triggered")                                                    \
  X(cudaErrorTooManyPeers, 711, "too many peers")                                                            \
  X(cudaErrorHostMemoryAlreadyRegistered, 712, "the memory is already registered")                           \
  X(cudaErrorHostMemoryNotRegistered, 713, "the memory is not registered")                                   \
  X(cudaErrorHardwareStackError, 714, "a kernel overflowed its stack")                                       \
  X(cudaErrorIllegalInstruction, 715, "a kernel ran an illegal instruction")                                 \
  X(cudaErrorMisalignedAddress, 716, "misaligned address")                                                   \
  X(cudaErrorInvalidAddressSpace, 717, "a kernel used an address in the wrong space")                        \
  X(cudaErrorInvalidPc, 718, "a kernel jumped outside its code")                                             \
  X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                                               \
  X(cudaErrorCooperativeLaunchTooLarge, 720, "too many blocks for a cooperative launch")                     \
  X(cudaErrorNotPermitted, 800, "operation not permitted")                                                   \
  X(cudaErrorNotSupported, 801, "operation not supported")                                                   \
  X(cudaErrorSystemNotReady, 802, "the system's GPU services are not running")                               \
  X(cudaErrorSystemDriverMismatch, 803, "the driver library and the kernel module differ in version")        \
  X(cudaErrorStreamCaptureUnsupported, 900, "not permitted while a stream is captured")                      \
  X(cudaErrorStreamCaptureInvalidated, 901, "an earlier error spoiled the capture")                          \
  X(cudaErrorStreamCaptureMerge, 902, "two captures would merge")                                            \
  X(cudaErrorStreamCaptureUnmatched, 903, "the capture began on another stream")                             \
  X(cudaErrorStreamCaptureUnjoined, 904, "a captured stream was not joined")                                 \
  X(cudaErrorStreamCaptureIsolation, 905, "a capture would depend on work outside it")                       \
  X(cudaErrorStreamCaptureImplicit, 906, "the null stream would depend on a captured one")                   \
  X(cudaErrorCapturedEvent, 907, "the event was recorded in a capture")                                      \
  X(cudaErrorStreamCaptureWrongThread, 908, "the capture began on another thread")                           \
  X(cudaErrorInvalidClusterSize, 912, "the grid does not suit the kernel's clusters")                        \
  X(cudaErrorUnknown, 999, "unknown error")

#endif
