/* CUDA as a device for tensors. */
#ifndef KILN_BIND_CUDA_CUDA_TENSOR_H
#define KILN_BIND_CUDA_CUDA_TENSOR_H

#include "bind/tensor/device.h"

extern const device_operations cuda_operations;

#endif
