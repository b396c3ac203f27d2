/* Where a region's bins and samples fall on the feature map. The CPU and the device share this arithmetic,
 * which is done in the element type, because a last bit decides which cells a bin takes. */
#ifndef OPS_ROI_GEOMETRY_H
#define OPS_ROI_GEOMETRY_H

#include <kiln/op.h>
#include <math.h>

enum { ROI_IMAGE, ROI_X1, ROI_Y1, ROI_X2, ROI_Y2, ROI_COLUMNS };

/* Cells from `begin` up to, but without, `end`. */
typedef struct roi_span {
  int32_t begin, end;
} roi_span;

KILN_INLINE int roi_names_image(const kiln_scalar *roi, int64_t images) {
  double image = roi[ROI_IMAGE];
  return image >= 0 && image < (double)images && image == (double)(int64_t)image;
}

/* A region that is not usable gives NaN and takes no gradient. The bound keeps integers from overflowing. */
KILN_INLINE int roi_is_usable(const kiln_scalar *roi, kiln_scalar scale) {
  for (int column = ROI_X1; column <= ROI_Y2; column++) {
    kiln_scalar scaled = roi[column] * scale;
    if (!(scaled >= -1e9F && scaled <= 1e9F)) return 0;
  }
  return 1;
}

KILN_INLINE int64_t roi_ceil(kiln_scalar value) {
  int64_t whole = (int64_t)value;
  return whole + ((kiln_scalar)whole < value);
}

/* Halves go away from zero. */
KILN_INLINE int64_t roi_round(kiln_scalar value) {
  int64_t whole = (int64_t)value;
  kiln_scalar rest = value - (kiln_scalar)whole;
  return whole + (rest >= 0.5F) - (rest <= -0.5F);
}

KILN_INLINE int32_t roi_clip(int64_t cell, int32_t size) {
  return cell < 0 ? 0 : cell > size ? size : (int32_t)cell;
}

/* The cells of one pooling bin along an axis, for a region from `low` to `high`, already scaled. */
KILN_INLINE roi_span roi_pool_span(kiln_scalar low, kiln_scalar high, int32_t bin, int32_t bins,
                                   int32_t size) {
  int64_t first = roi_round(low), extent = roi_round(high) - first + 1;
  kiln_scalar step = (kiln_scalar)(extent < 1 ? 1 : extent) / (kiln_scalar)bins;
  roi_span span = {roi_clip(first + (int64_t)((kiln_scalar)bin * step), size),
                   roi_clip(first + roi_ceil((kiln_scalar)(bin + 1) * step), size)};
  return span;
}

/* One axis of a region to align: each bin is `step` long and has `samples` evenly spaced points. */
typedef struct roi_axis {
  kiln_scalar start, step;
  int64_t samples;
  int32_t size;
} roi_axis;

KILN_INLINE void roi_axis_init(roi_axis *axis, kiln_scalar low, kiln_scalar high, int32_t bins, int32_t size,
                               int sampling_ratio, int aligned) {
  kiln_scalar shift = aligned ? 0.5F : 0, extent = (high - shift) - (low - shift);
  if (!aligned && extent < 1) extent = 1;
  axis->start = low - shift;
  axis->step = extent / (kiln_scalar)bins;
  axis->samples = sampling_ratio > 0 ? sampling_ratio : extent > 0 ? roi_ceil(axis->step) : 0;
  axis->size = size;
}

KILN_INLINE kiln_scalar roi_position(const roi_axis *axis, int32_t bin, int64_t sample) {
  return axis->start + (kiln_scalar)bin * axis->step +
         ((kiln_scalar)sample + 0.5F) * axis->step / (kiln_scalar)axis->samples;
}

/* The number of a bin's samples that lie before `position`. */
KILN_INLINE int64_t roi_samples_before(const roi_axis *axis, int32_t bin, double position) {
  int64_t low = 0, high = axis->samples;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (roi_position(axis, bin, middle) < position)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* Leaves out samples far from the map, so that a huge region costs no more than the map does. */
KILN_INLINE void roi_sample_range(const roi_axis *axis, int32_t bin, int64_t *begin, int64_t *end) {
  int search = axis->samples > 32 && axis->step > 0;
  *begin = search ? roi_samples_before(axis, bin, -1) : 0;
  *end = search ? roi_samples_before(axis, bin, axis->size + 1.0) : axis->samples;
}

/* A sample takes 1 - *fraction of cell *cell and, unless that is all, the rest from the next cell. Returns 0
 * for a sample more than one cell off the map, which counts as zero. */
KILN_INLINE int roi_sample(const roi_axis *axis, int32_t bin, int64_t sample, int32_t *cell,
                           kiln_scalar *fraction) {
  kiln_scalar position = roi_position(axis, bin, sample);
  if (position < -1 || position > (kiln_scalar)axis->size || axis->size == 0) return 0;
  int64_t whole = position > 0 ? (int64_t)position : 0;
  int inside = position > 0 && whole < axis->size - 1;
  *cell = whole < axis->size ? (int32_t)whole : axis->size - 1;
  *fraction = inside ? position - (kiln_scalar)whole : 0;
  return 1;
}

#endif
