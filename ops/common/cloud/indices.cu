/* Finds the first index that is out of range, on the device. */
#include "device.cuh"

/* found[0] starts at zero, and becomes how far before the end that index lies. */
__global__ void first_outside_cuda(const int64_t *__restrict__ indices KILN_LEN(count), int64_t count,
                                   int64_t limit, int64_t *found KILN_LEN(2)) {
  int64_t i = global_thread();
  if (i < count && uint64_t(indices[i]) >= uint64_t(limit))
    atomicMax((unsigned long long *)found, (unsigned long long)(count - i));
}

/* One thread then puts the index itself in found[1]. */
__global__ void fetch_outside_cuda(const int64_t *__restrict__ indices KILN_LEN(count), int64_t count,
                                   int64_t *found KILN_LEN(2)) {
  if (found[0]) found[1] = indices[count - found[0]];
}
