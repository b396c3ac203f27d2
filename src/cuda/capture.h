/* CUDA graphs, made by capturing the work that Kiln queues. */
#ifndef KILN_CUDA_CAPTURE_H
#define KILN_CUDA_CAPTURE_H

#include "cuda/runtime.h"

typedef struct cuda_capture cuda_capture;

/* Whether the driver has graphs. */
bool cuda_capture_is_supported(const cuda_runtime *runtime);

/* Until cuda_capture_end, work for the device's current stream is captured and not run. Nothing may wait for
 * the device or allocate on it meanwhile. Returns null on failure; else the result must be ended and
 * released. */
cuda_capture *cuda_capture_begin(cuda_device *device, error_info *error);
bool cuda_capture_end(cuda_capture *capture, error_info *error);

/* Queues the captured work on the current stream. */
bool cuda_capture_launch(cuda_capture *capture, error_info *error);
cuda_device *cuda_capture_device(const cuda_capture *capture);
void cuda_capture_release(cuda_capture *capture);

/* For memory that one user keeps from call to call, on whichever stream is current: makes this call's work
 * follow the last one's. `*last` names that one's stream, and starts as 0. */
bool cuda_capture_follow(cuda_device *device, cuda_time *last, error_info *error);

#endif
