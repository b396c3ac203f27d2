/* conj on the CPU, once for real and complex dtypes. */
#include "conj.h"

enum { GRAIN = 1 << 16 }; /* fewer elements than this are not worth another thread */

typedef struct conjugate_job {
  const kiln_scalar *x;
  kiln_scalar *y;
} conjugate_job;

static void conjugate_range(int64_t begin, int64_t end, void *user) {
  conjugate_job job = *(const conjugate_job *)user;
  for (int64_t i = begin; i < end; i++) job.y[i] = conjugate_element(job.x[i]);
}

kiln_status conjugate(const kiln_scalar *x KILN_LEN(n), kiln_scalar *y KILN_LEN(n), int64_t n) {
  conjugate_job job = {x, y};
  return kiln_parallel_for(n, GRAIN, conjugate_range, &job);
}
