/* k nearest neighbours on the device. A warp serves one query: its lanes measure 32 points at a time, and
 * hold the best so far in registers, sorted across the lanes. Few points beat the current k-th, so most steps
 * end at one ballot. A k above what the registers hold takes further passes, each going on from the last
 * entry of the one before. */
#include "../common/cloud/device.cuh"

/* Entry j is in lane j % 32 of register j / 32. */
template <int ROWS> struct warp_list {
  kiln_scalar distance[ROWS];
  int index[ROWS];

  /* Points arrive in index order, so a newcomer goes after its equals. */
  __device__ __forceinline__ void insert(kiln_scalar new_distance, int new_index, int lane) {
#pragma unroll
    for (int row = ROWS - 1; row >= 0; row--) {
      /* Lane 0's predecessor is the last lane of the row before, so that lane sends its entry of that row. */
      bool wraps = lane == WARP - 1;
      int before = row > 0 ? row - 1 : 0;
      kiln_scalar sent = wraps ? (row > 0 ? distance[before] : kiln_scalar(-1)) : distance[row];
      kiln_scalar previous = __shfl_sync(WHOLE_WARP, sent, (lane - 1) & (WARP - 1));
      int previous_index =
          __shfl_sync(WHOLE_WARP, wraps ? index[before] : index[row], (lane - 1) & (WARP - 1));
      if (new_distance < distance[row]) {
        distance[row] = new_distance < previous ? previous : new_distance;
        index[row] = new_distance < previous ? previous_index : new_index;
      }
    }
  }

  template <typename T> static __device__ __forceinline__ T entry(const T (&values)[ROWS], int j) {
    T value = 0; /* choosing the row before the shuffle would move the list to local memory */
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      T shuffled = __shfl_sync(WHOLE_WARP, values[row], j % WARP);
      if (ROWS == 1 || j / WARP == row) value = shuffled;
    }
    return value;
  }
};

/* DIM is the dimension where it is known, which keeps the query in registers; else 0. */
template <int ROWS, int DIM>
static __device__ __forceinline__ void
search(const kiln_scalar *__restrict__ planes, const kiln_scalar *__restrict__ query,
       int64_t *__restrict__ indices, kiln_scalar *__restrict__ distances, int n, int dim, int64_t k) {
  const int lane = threadIdx.x % WARP;
  kiln_scalar floor_distance = -1, x = query[0], y = DIM ? query[1] : 0, z = DIM ? query[2] : 0;
  int floor_index = -1;
  for (int64_t done = 0; done < k; done += ROWS * WARP) {
    const int wanted = int(k - done < ROWS * WARP ? k - done : ROWS * WARP);
    kiln_scalar worst = infinity<kiln_scalar>();
    warp_list<ROWS> list;
#pragma unroll
    for (int row = 0; row < ROWS; row++) list.distance[row] = worst, list.index[row] = -1;

    for (int64_t base = 0; base < n && floor_distance < infinity<kiln_scalar>(); base += WARP) {
      const int i = int(base + lane < n ? base + lane : n - 1);
      kiln_scalar distance =
          DIM ? squared_length(planes[i] - x, planes[int64_t(n) + i] - y, planes[2 * int64_t(n) + i] - z) : 0;
      for (int axis = 0; !DIM && axis < dim; axis++)
        distance += square(planes[int64_t(axis) * n + i] - query[axis]);
      bool fresh =
          base + lane < n && (distance > floor_distance || (distance == floor_distance && i > floor_index));
      for (unsigned close = __ballot_sync(WHOLE_WARP, fresh && distance < worst); close;) {
        int source = __ffs(close) - 1;
        list.insert(__shfl_sync(WHOLE_WARP, distance, source), int(base) + source, lane);
        worst = list.entry(list.distance, wanted - 1);
        close &= (close - 1) & __ballot_sync(WHOLE_WARP, distance < worst);
      }
    }

#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      if (row * WARP + lane >= wanted) continue;
      indices[done + row * WARP + lane] = list.index[row];
      distances[done + row * WARP + lane] = list.distance[row];
    }
    floor_distance = worst;
    floor_index = list.entry(list.index, wanted - 1);
  }
}

/* `planes` is [batch, dim, n], so that a warp's reads are contiguous. Launch a warp for each query. */
__global__ void __launch_bounds__(256)
    knn_cuda(const kiln_scalar *__restrict__ planes KILN_LEN(batch * dim * n),
             const kiln_scalar *__restrict__ queries KILN_LEN(batch * m * dim),
             int64_t *__restrict__ indices KILN_LEN(batch * m * k),
             kiln_scalar *__restrict__ distances KILN_LEN(batch * m * k), int64_t batch, int n, int64_t m,
             int dim, int64_t k) {
  const int64_t query = global_thread() / WARP;
  if (query >= batch * m) return;
  planes += query / m * dim * n;
  queries += query * dim;
  indices += query * k;
  distances += query * k;
  if (k <= WARP && dim == 3)
    search<1, 3>(planes, queries, indices, distances, n, dim, k);
  else if (k <= WARP)
    search<1, 0>(planes, queries, indices, distances, n, dim, k);
  else
    search<4, 0>(planes, queries, indices, distances, n, dim, k);
}
