/* k nearest neighbours on the CPU. */
#include "scan.h"

kiln_status knn(const kiln_scalar *points KILN_LEN(batch * n * dim),
                const kiln_scalar *queries KILN_LEN(batch * m * dim),
                int64_t *indices KILN_LEN(batch * m * k), kiln_scalar *distances KILN_LEN(batch * m * k),
                int64_t batch, int64_t n, int64_t m, int64_t dim, int64_t k) {
  nearest_job job = {points, queries, indices, distances, n, m, dim, k, -1, search_or_scan, NULL, NULL};
  return find_nearest(&job, batch);
}
