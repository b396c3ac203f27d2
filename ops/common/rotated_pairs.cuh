// The matrix of overlaps between two lists of rotated boxes, on the device; rotated.lua launches these
// kernels.
//
// Most cards run double at 1/32 to 1/64 of the rate of float32. Float32 is exact enough to show that two
// boxes are apart, as most are. It is not for the area that they share, which is a difference of larger
// terms. So only pairs that may touch are measured, in double, and every result has the CPU's bits.
#ifndef OPS_COMMON_ROTATED_PAIRS_CUH
#define OPS_COMMON_ROTATED_PAIRS_CUH

#include "rotated.h"
#include "warp.cuh"

// A box in float32, grown by more than all the rounding in it and in `misses`.
struct Sketch {
  float x, y, half_w, half_h, cosine, sine;

  // A box that is empty, or too large for float32, gets infinite sides, and so is always measured.
  static __device__ Sketch of(const double *box) {
    float x = box[BOX_X], y = box[BOX_Y], w = box[BOX_HALF_W], h = box[BOX_HALF_H];
    float size = fabsf(x) + fabsf(y) + w + h, margin = size / (1 << 18);
    if (isnan(box[BOX_REACH]) || !(size < 1e30F)) return {0, 0, INFINITY, INFINITY, 1, 0};
    return {x, y, w + margin, h + margin, (float)box[BOX_COS], (float)box[BOX_SIN]};
  }

  // Whether a line along a side of either box separates them.
  __device__ bool misses(const Sketch &other) const {
    float dx = other.x - x, dy = other.y - y;
    float c = fabsf(other.cosine * cosine + other.sine * sine),
          s = fabsf(other.sine * cosine - other.cosine * sine);
    auto beyond = [=](const Sketch &frame, const Sketch &box) {
      return fabsf(dx * frame.cosine + dy * frame.sine) > frame.half_w + (box.half_w * c + box.half_h * s) |
             fabsf(dy * frame.cosine - dx * frame.sine) > frame.half_h + (box.half_w * s + box.half_h * c);
    };
    return beyond(*this, other) | beyond(other, *this);
  }
};

struct RotatedBox {
  Sketch sketch;
  double fields[BOX_FIELDS];

  static __device__ RotatedBox from_row(const kiln_scalar *row, int format) {
    RotatedBox box;
    rotated_read(row, format, box.fields, 1);
    rotated_finish(box.fields, 1);
    box.sketch = Sketch::of(box.fields);
    return box;
  }
};

constexpr int BOX_WORDS = sizeof(RotatedBox) / sizeof(unsigned), PAIRS_SPAN = 1024;

// Lists the boxes of `a`, and from the next whole warp on those of `b`, with a thread for each place.
__global__ void rotated_prepare(const kiln_scalar *__restrict__ a KILN_LEN(n * columns), int64_t n,
                                const kiln_scalar *__restrict__ b KILN_LEN(m * columns), int64_t m,
                                int columns, int format,
                                unsigned *__restrict__ boxes KILN_LEN((n + m) * BOX_WORDS)) {
  int64_t place = global_thread();
  bool second = place >= whole_warps(n);
  int64_t index = second ? place - whole_warps(n) : place, count = second ? m : n;
  kiln_scalar row[7] = {}, short_row[5];
  if (columns == 7) {
    warp_read_rows(second ? b : a, count, index, row);
  } else {
    warp_read_rows(second ? b : a, count, index, short_row);
    for (int column = 0; column < 5; column++) row[column] = short_row[column];
  }
  if (index < count) grouped_write(boxes, place, RotatedBox::from_row(row, format));
}

// A block takes PAIRS_SPAN elements of `out`. It queues the pairs that may touch, so that they fill whole
// warps.
__global__ void rotated_pairs(const unsigned *__restrict__ boxes KILN_LEN((n + m) * BOX_WORDS), int64_t n,
                              int64_t m, bool as_iou, kiln_scalar *__restrict__ out KILN_LEN(n * m)) {
  __shared__ int queue[PAIRS_SPAN], queued;
  int64_t first = (int64_t)blockIdx.x * PAIRS_SPAN, top = first / m, left = first - top * m;
  int size = (int)LESSER(n * m - first, PAIRS_SPAN);
  auto read_pair = [=](int pair, RotatedBox &a, RotatedBox &b) {
    int down = m >= PAIRS_SPAN ? left + pair >= m : (unsigned)(left + pair) / (unsigned)m;
    a = grouped_read<RotatedBox>(boxes, top + down);
    b = grouped_read<RotatedBox>(boxes, whole_warps(n) + left + pair - down * m);
  };
  RotatedBox a, b;
  if (threadIdx.x == 0) queued = 0;
  __syncthreads();
  for (int pair = threadIdx.x; pair < whole_warps(size); pair += blockDim.x) {
    read_pair(min(pair, size - 1), a, b);
    bool near = pair < size && !a.sketch.misses(b.sketch);
    if (pair < size) out[first + pair] = 0;
    unsigned joining = __ballot_sync(WHOLE_WARP, near);
    int place = joining && threadIdx.x % WARP == 0 ? atomicAdd(&queued, __popc(joining)) : 0;
    place = __shfl_sync(WHOLE_WARP, place, 0) + lanes_before(joining);
    if (near) queue[place] = pair;
  }
  __syncthreads();
  for (int place = threadIdx.x; place < queued; place += blockDim.x) {
    read_pair(queue[place], a, b);
    out[first + queue[place]] = rotated_overlap(a.fields, b.fields, 1, as_iou);
  }
}

#endif
