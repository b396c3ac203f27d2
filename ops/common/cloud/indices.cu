/* Finds the first index that is out of range, on the device. */
#include "device.cuh"

/* *distance starts at zero, and becomes how far before the end that index lies. */
__global__ void first_outside_cuda(const int64_t *__restrict__ indices KILN_LEN(count), int64_t count,
                                   int64_t limit, uint64_t *distance KILN_LEN(1)) {
  int64_t i = global_thread();
  if (i < count && uint64_t(indices[i]) >= uint64_t(limit))
    atomicMax((unsigned long long *)distance, (unsigned long long)(count - i));
}
