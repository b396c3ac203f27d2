/* The plain definitions that the tuned code is tested against, for regions of ordinary size. Each function
 * gives the output and adds the gradient for `dy` to `dx`. */
#include <kiln/op.h>
#include <math.h>

static void pool_range(kiln_scalar low, kiln_scalar high, int bin, int bins, int size, int *begin, int *end) {
  int first = (int)round((double)low), extent = (int)round((double)high) - first + 1;
  kiln_scalar step = (kiln_scalar)(extent < 1 ? 1 : extent) / bins;
  *begin = (int)fmin(fmax(first + floor((double)(bin * step)), 0), size);
  *end = (int)fmin(fmax(first + ceil((double)((bin + 1) * step)), 0), size);
}

void roi_pool(const kiln_scalar *x KILN_LEN(b * c * h * w), const kiln_scalar *rois KILN_LEN(r * 5),
              kiln_scalar *y KILN_LEN(r * c * ph * pw), const kiln_scalar *dy KILN_LEN(r * c * ph * pw),
              kiln_scalar *dx KILN_LEN(b * c * h * w), int b, int c, int h, int w, int r, int ph, int pw,
              double spatial_scale, int32_t *argmax KILN_LEN(r * c * ph * pw)) {
  kiln_scalar scale = (kiln_scalar)spatial_scale;
  for (int at = 0; at < r * c * ph * pw; at++) {
    const kiln_scalar *roi = rois + at / (c * ph * pw) * 5;
    int plane = ((int)roi[0] * c + at / (ph * pw) % c) * h * w, top, bottom, left, right;
    pool_range(roi[2] * scale, roi[4] * scale, at / pw % ph, ph, h, &top, &bottom);
    pool_range(roi[1] * scale, roi[3] * scale, at % pw, pw, w, &left, &right);
    y[at] = top < bottom && left < right ? -INFINITY : 0;
    argmax[at] = -1;
    for (int row = top; row < bottom; row++) {
      for (int cell = row * w + left; cell < row * w + right; cell++) {
        if (x[plane + cell] > y[at]) y[at] = x[plane + cell], argmax[at] = cell;
      }
    }
    if (argmax[at] >= 0) dx[plane + argmax[at]] += dy[at];
  }
}

/* Bilinear interpolation at one point, spreading `gradient` over the same cells. */
static double sample(const kiln_scalar *x, kiln_scalar *dx, int h, int w, double down, double across,
                     double gradient) {
  if (down < -1 || down > h || across < -1 || across > w) return 0;
  down = fmin(fmax(down, 0), h - 1);
  across = fmin(fmax(across, 0), w - 1);
  double value = 0;
  for (int row = (int)down; row < down + 1; row++) {
    for (int column = (int)across; column < across + 1; column++) {
      double weight = (1 - fabs(down - row)) * (1 - fabs(across - column));
      value += weight * x[row * w + column];
      dx[row * w + column] += weight * gradient;
    }
  }
  return value;
}

void roi_align(const kiln_scalar *x KILN_LEN(b * c * h * w), const kiln_scalar *rois KILN_LEN(r * 5),
               kiln_scalar *y KILN_LEN(r * c * ph * pw), const kiln_scalar *dy KILN_LEN(r * c * ph * pw),
               kiln_scalar *dx KILN_LEN(b * c * h * w), int b, int c, int h, int w, int r, int ph, int pw,
               double spatial_scale, int sampling_ratio, int aligned) {
  kiln_scalar scale = (kiln_scalar)spatial_scale, shift = aligned ? 0.5F : 0;
  for (int at = 0; at < r * c * ph * pw; at++) {
    const kiln_scalar *roi = rois + at / (c * ph * pw) * 5;
    int plane = ((int)roi[0] * c + at / (ph * pw) % c) * h * w, p = at / pw % ph, q = at % pw;
    kiln_scalar top = roi[2] * scale - shift, height = roi[4] * scale - shift - top;
    kiln_scalar left = roi[1] * scale - shift, width = roi[3] * scale - shift - left;
    kiln_scalar bin_h = (!aligned && height < 1 ? 1 : height) / ph;
    kiln_scalar bin_w = (!aligned && width < 1 ? 1 : width) / pw;
    int rows = sampling_ratio > 0 ? sampling_ratio : (int)ceil((double)bin_h);
    int columns = sampling_ratio > 0 ? sampling_ratio : (int)ceil((double)bin_w);
    double mean = 0, count = rows * columns;
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < columns; j++) {
        kiln_scalar down = top + p * bin_h + (i + 0.5F) * bin_h / rows;
        kiln_scalar across = left + q * bin_w + (j + 0.5F) * bin_w / columns;
        mean += sample(x + plane, dx + plane, h, w, down, across, dy[at] / count) / count;
      }
    }
    y[at] = (kiln_scalar)mean;
  }
}
