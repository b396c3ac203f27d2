/* What knn computes, written plainly: each point in turn is inserted into a sorted row. */
#include <kiln/op.h>

#include <math.h>

void knn(const kiln_scalar *points KILN_LEN(batch * n * dim),
         const kiln_scalar *queries KILN_LEN(batch * m * dim), int64_t *indices KILN_LEN(batch * m * k),
         kiln_scalar *distances KILN_LEN(batch * m * k), int64_t batch, int64_t n, int64_t m, int64_t dim,
         int64_t k) {
  for (int64_t query = 0; query < batch * m; query++, indices += k, distances += k) {
    for (int64_t j = 0; j < k; j++) indices[j] = -1, distances[j] = INFINITY;
    for (int64_t i = 0; i < n; i++) {
      kiln_scalar distance = 0;
      for (int64_t axis = 0; axis < dim; axis++) {
        kiln_scalar step = points[(query / m * n + i) * dim + axis] - queries[query * dim + axis];
        distance += step * step;
      }
      for (int64_t j = k - 1; j >= 0 && distance < distances[j]; j--) {
        if (j + 1 < k) indices[j + 1] = indices[j], distances[j + 1] = distances[j];
        indices[j] = i, distances[j] = distance;
      }
    }
  }
}
