/* relu on the CPU, once for every dtype. The optimised tier vectorises the loops as they stand. */
#include <kiln/op.h>

enum { GRAIN = 1 << 16 }; /* fewer elements than this are not worth another thread */

typedef struct gate_job {
  const kiln_scalar *gates, *values;
  kiln_scalar *results;
} gate_job;

/* Both directions pass a value where its gate is positive. */
static void gate_range(int64_t begin, int64_t end, void *user) {
  gate_job job = *(const gate_job *)user;
  kiln_scalar zero = kiln_put(0);
  for (int64_t i = begin; i < end; i++) {
    kiln_scalar value = job.values[i];
    job.results[i] = kiln_get(job.gates[i]) > 0 ? value : zero;
  }
}

kiln_status relu_forward(const kiln_scalar *x KILN_LEN(n), kiln_scalar *y KILN_LEN(n), int64_t n) {
  gate_job job = {x, x, y};
  return kiln_parallel_for(n, GRAIN, gate_range, &job);
}

kiln_status relu_backward(const kiln_scalar *y KILN_LEN(n), const kiln_scalar *dy KILN_LEN(n),
                          kiln_scalar *dx KILN_LEN(n), int64_t n) {
  gate_job job = {y, dy, dx};
  return kiln_parallel_for(n, GRAIN, gate_range, &job);
}
