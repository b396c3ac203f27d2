/* The stream that scripts have made current, for host code to give to a library such as cuBLAS. Kiln's own
 * CUDA runtime needs none of this, since it takes the default stream for that one. */
#ifndef KILN_STREAM_H
#define KILN_STREAM_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

/* It is null in a module that links NVIDIA's runtime. */
int cudaKilnGetCurrentStream(struct CUstream_st **stream) __attribute__((weak));

/* The current device's. If there is no device it is the default stream, whose first use then fails. */
static inline struct CUstream_st *kiln_current_stream(void) {
  struct CUstream_st *stream = NULL;
  if (cudaKilnGetCurrentStream) cudaKilnGetCurrentStream(&stream);
  return stream;
}

#ifdef __cplusplus
}
#endif

#endif
