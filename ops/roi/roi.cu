// RoI pooling and alignment on the device. A thread takes one bin in several channels, so the geometry is
// worked out once for independent loads, and neighbouring threads touch neighbouring outputs. The backward
// kernels add to a `dx` that starts as zeros.
#include "geometry.h"

constexpr int THREAD_CHANNELS = 4;

struct Bin {
  const kiln_scalar *roi;
  int32_t p, q;
  int channels;
  int64_t plane, out; // the first channel's offsets in the feature map and in the output
  int64_t cells, bins;
  bool usable;
};

// Returns false for a thread past the end.
__device__ inline bool find_bin(Bin &bin, const kiln_scalar *rois, int64_t b, int64_t c, int32_t h, int32_t w,
                                int64_t r, int32_t ph, int32_t pw, kiln_scalar scale) {
  int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  int64_t groups = (c + THREAD_CHANNELS - 1) / THREAD_CHANNELS;
  bin.cells = (int64_t)h * w;
  bin.bins = (int64_t)ph * pw;
  if (thread >= r * groups * bin.bins) return false;
  int64_t group = thread / bin.bins, region = group / groups,
          channel = (group - region * groups) * THREAD_CHANNELS;
  int32_t within = (int32_t)(thread - group * bin.bins);
  bin.roi = rois + region * ROI_COLUMNS;
  bin.p = within / pw;
  bin.q = within - bin.p * pw;
  bin.channels = c - channel < THREAD_CHANNELS ? (int)(c - channel) : THREAD_CHANNELS;
  bin.usable = roi_names_image(bin.roi, b) && roi_is_usable(bin.roi, scale);
  bin.plane = bin.usable ? ((int64_t)bin.roi[ROI_IMAGE] * c + channel) * bin.cells : 0;
  bin.out = (region * c + channel) * bin.bins + within;
  return true;
}

// Unrolled, so that arrays indexed by channel stay in registers.
template <typename Action> __device__ inline void each_channel(const Bin &bin, Action action) {
#pragma unroll
  for (int k = 0; k < THREAD_CHANNELS; k++) {
    if (k < bin.channels) action(k);
  }
}

__global__ void roi_pool_forward_cuda(const kiln_scalar *__restrict__ x KILN_LEN(b * c * h * w),
                                      const kiln_scalar *__restrict__ rois KILN_LEN(r * 5),
                                      kiln_scalar *__restrict__ y KILN_LEN(r * c * ph * pw),
                                      int32_t *__restrict__ argmax KILN_LEN(r * c * ph * pw), int64_t b,
                                      int64_t c, int32_t h, int32_t w, int64_t r, int32_t ph, int32_t pw,
                                      double scale) {
  Bin bin;
  kiln_scalar factor = (kiln_scalar)scale, best[THREAD_CHANNELS];
  if (!find_bin(bin, rois, b, c, h, w, r, ph, pw, factor)) return;
  roi_span rows = {0, 0}, columns = {0, 0};
  if (bin.usable) {
    rows = roi_pool_span(bin.roi[ROI_Y1] * factor, bin.roi[ROI_Y2] * factor, bin.p, ph, h);
    columns = roi_pool_span(bin.roi[ROI_X1] * factor, bin.roi[ROI_X2] * factor, bin.q, pw, w);
  }
  bool empty = rows.begin == rows.end || columns.begin == columns.end;
  int32_t winners[THREAD_CHANNELS];
  each_channel(bin, [&](int k) {
    best[k] = !bin.usable ? NAN : empty ? 0 : -INFINITY;
    winners[k] = -1;
  });
  for (int32_t row = rows.begin; row < rows.end; row++) {
    for (int32_t cell = row * w + columns.begin; cell < row * w + columns.end; cell++) {
      each_channel(bin, [&](int k) {
        kiln_scalar value = x[bin.plane + k * bin.cells + cell];
        if (value > best[k]) best[k] = value, winners[k] = cell;
      });
    }
  }
  each_channel(bin, [&](int k) {
    y[bin.out + k * bin.bins] = best[k];
    argmax[bin.out + k * bin.bins] = winners[k];
  });
}

__global__ void roi_pool_backward_cuda(const kiln_scalar *__restrict__ dy KILN_LEN(r * c * ph * pw),
                                       const kiln_scalar *__restrict__ rois KILN_LEN(r * 5),
                                       const int32_t *__restrict__ argmax KILN_LEN(r * c * ph * pw),
                                       kiln_scalar *__restrict__ dx KILN_LEN(b * c * h * w), int64_t b,
                                       int64_t c, int32_t h, int32_t w, int64_t r, int32_t ph, int32_t pw) {
  Bin bin;
  if (!find_bin(bin, rois, b, c, h, w, r, ph, pw, 0) || !bin.usable) return;
  each_channel(bin, [&](int k) {
    uint32_t cell = argmax[bin.out + k * bin.bins];
    if (cell < bin.cells) atomicAdd(dx + bin.plane + k * bin.cells + cell, dy[bin.out + k * bin.bins]);
  });
}

// Calls visit(offset in the feature map, weight) for each cell that each of the bin's samples takes from.
template <typename Visit>
__device__ inline void each_tap(const Bin &bin, int32_t h, int32_t w, int32_t ph, int32_t pw,
                                kiln_scalar scale, int sampling_ratio, bool aligned, Visit visit) {
  roi_axis down, across;
  roi_axis_init(&down, bin.roi[ROI_Y1] * scale, bin.roi[ROI_Y2] * scale, ph, h, sampling_ratio, aligned);
  roi_axis_init(&across, bin.roi[ROI_X1] * scale, bin.roi[ROI_X2] * scale, pw, w, sampling_ratio, aligned);
  int64_t first_i, last_i, first_j, last_j;
  roi_sample_range(&down, bin.p, &first_i, &last_i);
  roi_sample_range(&across, bin.q, &first_j, &last_j);
  kiln_scalar share = 1 / ((kiln_scalar)down.samples * (kiln_scalar)across.samples), lower, right;
  int32_t row, column;
  for (int64_t i = first_i; i < last_i; i++) {
    if (!roi_sample(&down, bin.p, i, &row, &lower)) continue;
    for (int64_t j = first_j; j < last_j; j++) {
      if (!roi_sample(&across, bin.q, j, &column, &right)) continue;
      int64_t cell = bin.plane + row * w + column;
      visit(cell, (1 - lower) * share * (1 - right));
      if (right > 0) visit(cell + 1, (1 - lower) * share * right);
      if (lower > 0) visit(cell + w, lower * share * (1 - right));
      if (lower > 0 && right > 0) visit(cell + w + 1, lower * share * right);
    }
  }
}

__global__ void roi_align_forward_cuda(const kiln_scalar *__restrict__ x KILN_LEN(b * c * h * w),
                                       const kiln_scalar *__restrict__ rois KILN_LEN(r * 5),
                                       kiln_scalar *__restrict__ y KILN_LEN(r * c * ph * pw), int64_t b,
                                       int64_t c, int32_t h, int32_t w, int64_t r, int32_t ph, int32_t pw,
                                       double scale, int sampling_ratio, bool aligned) {
  Bin bin;
  if (!find_bin(bin, rois, b, c, h, w, r, ph, pw, scale)) return;
  kiln_scalar sums[THREAD_CHANNELS] = {};
  if (bin.usable) {
    each_tap(bin, h, w, ph, pw, scale, sampling_ratio, aligned, [&](int64_t cell, kiln_scalar weight) {
      each_channel(bin, [&](int k) { sums[k] = fma(x[cell + k * bin.cells], weight, sums[k]); });
    });
  }
  each_channel(bin, [&](int k) { y[bin.out + k * bin.bins] = bin.usable ? sums[k] : NAN; });
}

__global__ void roi_align_backward_cuda(const kiln_scalar *__restrict__ dy KILN_LEN(r * c * ph * pw),
                                        const kiln_scalar *__restrict__ rois KILN_LEN(r * 5),
                                        kiln_scalar *__restrict__ dx KILN_LEN(b * c * h * w), int64_t b,
                                        int64_t c, int32_t h, int32_t w, int64_t r, int32_t ph, int32_t pw,
                                        double scale, int sampling_ratio, bool aligned) {
  Bin bin;
  if (!find_bin(bin, rois, b, c, h, w, r, ph, pw, scale) || !bin.usable) return;
  kiln_scalar gradients[THREAD_CHANNELS];
  each_channel(bin, [&](int k) { gradients[k] = dy[bin.out + k * bin.bins]; });
  each_tap(bin, h, w, ph, pw, scale, sampling_ratio, aligned, [&](int64_t cell, kiln_scalar weight) {
    each_channel(bin, [&](int k) { atomicAdd(dx + cell + k * bin.cells, gradients[k] * weight); });
  });
}
