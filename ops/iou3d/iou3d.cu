// Overlaps and suppression of boxes seen from above, on the device.
#include "../common/rotated_pairs.cuh"
#include "../common/suppress.cuh"

struct RotatedRule {
  using Box = RotatedBox;
  static constexpr int UNROLL = 1;
  double threshold;

  __device__ bool strikes(const Box &better, const Box &worse) const {
    if (better.sketch.misses(worse.sketch)) return false;
    return (kiln_scalar)rotated_overlap(better.fields, worse.fields, 1, 1) > threshold;
  }

  // A little wider than the box, so that rounding cannot hide an overlap.
  __device__ Bounds bounds(const Box &box) const {
    const Sketch &at = box.sketch;
    if (isnan(box.fields[BOX_REACH])) return Bounds::nowhere();
    if (isinf(at.half_w)) return Bounds::around(-INFINITY, -INFINITY, INFINITY, INFINITY, 0);
    float c = fabsf(at.cosine), s = fabsf(at.sine);
    float across = at.half_w * c + at.half_h * s, down = at.half_w * s + at.half_h * c;
    return Bounds::around(at.x - across, at.y - down, at.x + across, at.y + down, 0);
  }
};

__global__ void bev_prepare(const kiln_scalar *__restrict__ boxes KILN_LEN(n * columns), int columns,
                            bool upright, const int *__restrict__ order KILN_LEN(n), int n,
                            unsigned *__restrict__ ranked KILN_LEN(n * BOX_WORDS),
                            unsigned *__restrict__ bounds KILN_LEN(n * 6),
                            bool *__restrict__ struck KILN_LEN(n)) {
  int format = (columns == 7 ? ROWS_3D : ROWS_CORNERS) | (upright ? ROWS_UPRIGHT : 0);
  auto read = [=](int index) { return RotatedBox::from_row(boxes + (int64_t)index * columns, format); };
  suppress_prepare(RotatedRule{}, read, order, n, ranked, bounds, struck);
}

__global__ void bev_mark(const unsigned *__restrict__ ranked KILN_LEN(n * BOX_WORDS), int n, int first,
                         const bool *__restrict__ struck KILN_LEN(n),
                         unsigned *__restrict__ marks KILN_LEN(WARP * STRIPE), double threshold) {
  suppress_mark(RotatedRule{threshold}, ranked, n, first, struck, marks);
}

__global__ void bev_strike(const unsigned *__restrict__ ranked KILN_LEN(n * BOX_WORDS), int n, int first,
                           bool *struck KILN_LEN(n), const unsigned *__restrict__ tree KILN_LEN(n * 6),
                           const int *__restrict__ ranks KILN_LEN(n), double threshold) {
  suppress_strike(RotatedRule{threshold}, ranked, n, first, struck, tree, ranks);
}
