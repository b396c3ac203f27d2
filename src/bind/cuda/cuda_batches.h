/* CUDA's batches, which are the driver's graphs. */
#ifndef KILN_BIND_CUDA_CUDA_BATCHES_H
#define KILN_BIND_CUDA_CUDA_BATCHES_H

#include "bind/tensor/device.h"

extern const device_batches cuda_batches;

#endif
