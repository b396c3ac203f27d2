/* The kernels behind the routines of src/tensor/compute.h, compiled after tensor_layout.cuh once for each
 * wide ELEMENT type. Rows are contiguous. A row belongs to a group of `lanes` neighbouring threads, a power
 * of two, so that a warp reads adjacent elements however short the rows are. Blocks have BLOCK threads. */
typedef ELEMENT element;

constexpr bool IS_FLOAT = element(0.5) != element(0);

template <bool is_float> struct sum_of { typedef uint64_t type; };
template <> struct sum_of<true> { typedef double type; };
typedef sum_of<IS_FLOAT>::type sum;

/* Gives each thread the combined value of its group, which is part of a warp or else the whole block. */
template <typename V, typename Combine> __device__ V across_group(V value, int lanes, Combine combine) {
  __shared__ V of_warp[BLOCK / WARP];
  for (int mask = min(lanes, (int)WARP) / 2; mask; mask /= 2)
    value = combine(value, from_other_lane(value, mask));
  if (lanes <= WARP) return value;
  __syncthreads();
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < BLOCK / WARP; warp++) value = combine(value, of_warp[warp]);
  return value;
}

template <typename T>
__device__ void softmax_row(T *out, const T *in, int64_t length, int lanes, bool as_logarithm) {
  if constexpr (T(0.5) != T(0)) {
    int lane = threadIdx.x % lanes;
    T largest = -__int_as_float(0x7f800000), total = 0;
    for (int64_t i = lane; i < length; i += lanes) largest = fmax(largest, in[i]);
    largest = across_group(largest, lanes, [](T a, T b) { return fmax(a, b); });
    for (int64_t i = lane; i < length; i += lanes) total += exp(in[i] - largest);
    total = across_group(total, lanes, [](T a, T b) { return a + b; });
    T shift = log(total);
    for (int64_t i = lane; i < length; i += lanes)
      out[i] = as_logarithm ? in[i] - largest - shift : exp(in[i] - largest) / total;
  }
}

/* A group past the last row stays for the shuffles, with nothing to read. */
__global__ void softmax(element *out, const element *in, int64_t rows, int64_t length, int lanes,
                        bool as_logarithm) {
  int64_t row = thread_index() / lanes;
  softmax_row(out + row * length, in + row * length, row < rows ? length : 0, lanes, as_logarithm);
}

/* A group, of at most a warp, scans one of the `parts` of a row, each `span` long. Without `out`, it writes
 * the part's total to `totals`. With it, it starts from the running totals there, if there are several parts.
 */
__global__ void cumsum(element *out, sum *totals, const element *in, int64_t rows, int64_t length,
                       int64_t parts, int64_t span, int lanes) {
  int64_t group = thread_index() / lanes, row = group / parts, part = group % parts;
  int lane = threadIdx.x % lanes;
  sum carry = out && part > 0 && row < rows ? totals[group - 1] : 0;
  for (int64_t done = 0; done < span; done += lanes) {
    int64_t column = part * span + done + lane;
    bool is_inside = row < rows && column < length;
    sum value = is_inside ? (sum)in[row * length + column] : 0;
    for (int distance = 1; distance < lanes; distance *= 2) {
      sum earlier = __shfl_up_sync(~0U, value, distance, lanes);
      if (lane >= distance) value += earlier;
    }
    if (out && is_inside) out[row * length + column] = (element)(carry + value);
    carry += __shfl_sync(~0U, value, lanes - 1, lanes);
  }
  if (!out && lane == 0 && row < rows) totals[group] = carry;
}

/* Each element's column where it is its row's `best`, and otherwise the row's length. */
__global__ void mark_best(int64_t *out, const element *in, const element *best, int64_t count,
                          int64_t length) {
  int64_t index = thread_index(), row = index / length;
  if (index >= count) return;
  element value = in[index];
  out[index] = value == best[row] || value != value ? index - row * length : length;
}

/* `ranks` is the cumulative sum of the mask. */
__global__ void nonzero(int64_t *out, const bool *mask, const int64_t *ranks, int64_t count, int64_t room) {
  int64_t index = thread_index();
  if (index < count && mask[index] && ranks[index] <= room) out[ranks[index] - 1] = index;
}

/* Sorting is a bitonic network over rows padded to a power of two. It orders pairs of a key and a column,
 * which makes it stable. */
struct alignas(16) entry {
  uint64_t key, column;
};

/* An unsigned number that orders as the element does, with NaN last. */
template <typename T> __device__ uint64_t key_of(T value) {
  constexpr uint64_t top = 1ULL << 63;
  if constexpr (T(0.5) != T(0)) {
    uint64_t bits = value == 0 ? 0 : __double_as_longlong(value);
    return value != value ? ~0ULL : bits & top ? ~bits : bits | top;
  } else {
    return same_type<T, int64_t>::holds ? (uint64_t)value ^ top : (uint64_t)value;
  }
}

__device__ inline bool precedes(entry a, entry b) {
  return a.key < b.key || (a.key == b.key && a.column < b.column);
}

/* Runs of `size` entries rise and fall by turns, but a whole row always rises. */
__device__ inline bool rises(int64_t index, int64_t size, int64_t padded) {
  return (index & (padded - 1) & size) == 0;
}

__global__ void sort_start(entry *entries, const element *in, int64_t count, int64_t length, int64_t padded,
                           bool descending) {
  int64_t index = thread_index(), column = index & (padded - 1);
  if (index >= count) return;
  uint64_t flip = descending ? ~0ULL : 0;
  uint64_t key = column < length ? key_of(in[index / padded * length + column]) ^ flip : ~0ULL;
  entries[index] = {key, (uint64_t)column};
}

/* The steps that stay within a block, of the merges from `size` to `last_size`. */
__global__ void sort_near(entry *entries, int64_t count, int64_t padded, int64_t size, int64_t last_size) {
  __shared__ entry exchange[BLOCK];
  int64_t index = thread_index();
  entry own = index < count ? entries[index] : entry{};
  for (; size <= last_size; size *= 2) {
    for (int distance = size < BLOCK ? size / 2 : BLOCK / 2; distance; distance /= 2) {
      entry other;
      if (distance >= WARP) {
        exchange[threadIdx.x] = own;
        __syncthreads();
        other = exchange[threadIdx.x ^ distance];
        __syncthreads();
      } else {
        other = {from_other_lane(own.key, distance), from_other_lane(own.column, distance)};
      }
      bool takes_lower = rises(index, size, padded) == !(threadIdx.x & distance);
      if (precedes(other, own) == takes_lower) own = other;
    }
  }
  if (index < count) entries[index] = own;
}

/* One step between blocks, with a thread for each pair. */
__global__ void sort_far(entry *entries, int64_t pairs, int64_t padded, int64_t size, int64_t distance) {
  int64_t pair = thread_index(), low = 2 * pair - (pair & (distance - 1));
  if (pair >= pairs) return;
  entry first = entries[low], second = entries[low + distance];
  bool swaps = precedes(second, first) == rises(low, size, padded);
  entries[low] = swaps ? second : first;
  entries[low + distance] = swaps ? first : second;
}

/* A block computes a square of the product, SLAB steps of the depth at a time. A thread has SHARE by SHARE of
 * it, spread SLAB apart. The padding puts the elements that a warp stores in different banks. */
enum { SQUARE = 64, SLAB = 16, SHARE = SQUARE / SLAB, PADDING = 8 / sizeof(element) };
typedef element slab[SLAB][SQUARE + PADDING];

/* A factor as [extent, depth]: `a` itself, or the transpose of `b`. */
struct factor {
  int64_t extent, stride, depth_stride;
};

/* Neighbouring threads read along whichever axis is adjacent in memory. */
__device__ inline void load_slab(slab &to, const element *from, factor shape, int64_t first, int64_t start,
                                 int64_t depth) {
  bool along_depth = shape.depth_stride == 1;
#pragma unroll
  for (int done = 0; done < SLAB * SQUARE; done += BLOCK) {
    int place = done + threadIdx.x;
    int k = along_depth ? place % SLAB : place / SQUARE, i = along_depth ? place / SLAB : place % SQUARE;
    bool is_inside = first + i < shape.extent && start + k < depth;
    to[k][i] = is_inside ? from[(first + i) * shape.stride + (start + k) * shape.depth_stride] : element(0);
  }
}

/* `batches` has the leading axes of out, a and b. */
__global__ void matmul(element *out, const element *a, const element *b, layout batches, factor left,
                       factor right, int64_t depth) {
  __shared__ slab a_slab, b_slab;
  unsigned across = (right.extent + SQUARE - 1) / SQUARE, down = (left.extent + SQUARE - 1) / SQUARE;
  int64_t top = (int64_t)(blockIdx.x / across % down) * SQUARE,
          side = (int64_t)(blockIdx.x % across) * SQUARE;
  offsets batch = locate(batches, blockIdx.x / across / down);
  int row = threadIdx.x / SLAB, column = threadIdx.x % SLAB;
  element sums[SHARE][SHARE] = {};
  for (int64_t start = 0; start < depth; start += SLAB) {
    load_slab(a_slab, a + batch.of[1], left, top, start, depth);
    load_slab(b_slab, b + batch.of[2], right, side, start, depth);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < SLAB; k++) {
#pragma unroll
      for (int i = 0; i < SHARE * SHARE; i++)
        sums[i / SHARE][i % SHARE] +=
            a_slab[k][row + i / SHARE * SLAB] * b_slab[k][column + i % SHARE * SLAB];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < SHARE * SHARE; i++) {
    int64_t y = top + row + i / SHARE * SLAB, x = side + column + i % SHARE * SLAB;
    if (y < left.extent && x < right.extent)
      out[batch.of[0] + y * right.extent + x] = sums[i / SHARE][i % SHARE];
  }
}
