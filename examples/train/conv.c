/* A convolution that keeps the image's size. Images are [n, height, width, channels], and weights are
 * [size, size, channels, filters] for an odd size. Each thread frames one image at a time with zeros, and
 * reads its patches in place. */
#include <stdlib.h>
#include <string.h>

#include "product.h"

/* The weights' gradient is summed in groups of this many images and then over the groups, so the result does
 * not depend on the number of threads. */
enum { GROUP = 4 };

typedef struct conv_job {
  int64_t n, height, width, channels, filters, size;
  int64_t pixel_count, tap_count, line; /* `line` is the floats in one row of the frame */
  int64_t *pixels, *taps;               /* where each patch starts in the frame, and its parts from there */
  const float *x, *weights, *bias, *dy;
  float *result;
} conv_job;

static int64_t *list_offsets(conv_job *job) {
  int64_t run = job->size * job->channels;
  job->pixel_count = job->height * job->width;
  job->tap_count = job->size * run;
  job->line = (job->width + job->size - 1) * job->channels;
  job->pixels = malloc((size_t)(job->pixel_count + job->tap_count + 1) * sizeof(int64_t));
  if (!job->pixels) return NULL;
  job->taps = job->pixels + job->pixel_count;
  for (int64_t i = 0; i < job->pixel_count; i++)
    job->pixels[i] = i / job->width * job->line + i % job->width * job->channels;
  for (int64_t i = 0; i < job->tap_count; i++) job->taps[i] = i / run * job->line + i % run;
  return job->pixels;
}

static float *new_frame(const conv_job *job) {
  float *frame = calloc((size_t)((job->height + job->size - 1) * job->line + 1), sizeof(float));
  if (!frame) kiln_fail("conv: not enough memory");
  return frame;
}

static void fill_frame(const conv_job *job, float *frame, int64_t image) {
  int64_t run = job->width * job->channels;
  float *inside = frame + job->size / 2 * (job->line + job->channels);
  for (int64_t row = 0; row < job->height; row++)
    memcpy(inside + row * job->line, job->x + (image * job->height + row) * run, (size_t)run * sizeof(float));
}

static kiln_status run_job(conv_job *job, int64_t tasks, void (*body)(int64_t, int64_t, void *)) {
  if (job->size < 1 || job->size % 2 == 0) return kiln_fail("conv: the filters' size must be odd");
  if (!list_offsets(job)) return kiln_fail("conv: not enough memory");
  kiln_status status = kiln_parallel_for(tasks, 1, body, job);
  free(job->pixels);
  return status;
}

static void forward_images(int64_t begin, int64_t end, void *user) {
  const conv_job *job = user;
  float *frame = new_frame(job);
  product p = {.a = frame,
               .rows = job->pixels,
               .columns = job->taps,
               .b = job->weights,
               .start = job->bias,
               .height = job->pixel_count,
               .depth = job->tap_count,
               .width = job->filters};
  for (int64_t image = begin; frame && image < end; image++) {
    fill_frame(job, frame, image);
    p.c = job->result + image * job->pixel_count * job->filters;
    product_run(0, product_bands(&p), &p);
  }
  free(frame);
}

kiln_status conv_forward(const float *x KILN_LEN(n * height * width * channels),
                         const float *weights KILN_LEN(size * size * channels * filters),
                         const float *bias KILN_LEN(filters), float *y KILN_LEN(n * height * width * filters),
                         int64_t n, int64_t height, int64_t width, int64_t channels, int64_t filters,
                         int64_t size) {
  conv_job job = {n, height, width, channels, filters, size, .x = x, .weights = weights, .bias = bias};
  job.result = y;
  return run_job(&job, n, forward_images);
}

/* The input's gradient is dy convolved with the filters turned half a circle, channels and filters swapped.
 */
kiln_status conv_backward_input(const float *dy KILN_LEN(n * height * width * filters),
                                const float *weights KILN_LEN(size * size * channels * filters),
                                float *dx KILN_LEN(n * height * width * channels), int64_t n, int64_t height,
                                int64_t width, int64_t channels, int64_t filters, int64_t size) {
  int64_t area = size * size;
  float *turned = malloc((size_t)(area * channels * filters + 1) * sizeof(float));
  if (!turned) return kiln_fail("conv: not enough memory");
  for (int64_t at = 0; at < area; at++)
    for (int64_t channel = 0; channel < channels; channel++)
      for (int64_t filter = 0; filter < filters; filter++)
        turned[((area - 1 - at) * filters + filter) * channels + channel] = *weights++;
  conv_job job = {n,       height,           width, .channels = filters, .filters = channels, size,
                  .x = dy, .weights = turned};
  job.result = dx;
  kiln_status status = run_job(&job, n, forward_images);
  free(turned);
  return status;
}

/* A group's result is its weights' gradient and then, as one more row, its bias's. */
static void sum_groups(int64_t begin, int64_t end, void *user) {
  const conv_job *job = user;
  float *frame = new_frame(job);
  product p = {.a = frame,
               .rows = job->taps,
               .columns = job->pixels,
               .start_stride = job->filters,
               .height = job->tap_count,
               .depth = job->pixel_count,
               .width = job->filters};
  for (int64_t image = begin * GROUP; frame && image < smaller(end * GROUP, job->n); image++) {
    fill_frame(job, frame, image);
    p.b = job->dy + image * job->pixel_count * job->filters;
    p.start = p.c = job->result + image / GROUP * (job->tap_count + 1) * job->filters;
    product_run(0, product_bands(&p), &p);
    add_rows(p.b, p.c + job->tap_count * job->filters, job->pixel_count, job->filters);
  }
  free(frame);
}

kiln_status conv_backward_weights(const float *x KILN_LEN(n * height * width * channels),
                                  const float *dy KILN_LEN(n * height * width * filters),
                                  float *dweights KILN_LEN(size * size * channels * filters),
                                  float *dbias KILN_LEN(filters), int64_t n, int64_t height, int64_t width,
                                  int64_t channels, int64_t filters, int64_t size) {
  int64_t groups = (n + GROUP - 1) / GROUP, weight_count = size * size * channels * filters;
  int64_t length = weight_count + filters;
  float *total = calloc((size_t)((groups + 1) * length + 1), sizeof(float));
  if (!total) return kiln_fail("conv: not enough memory");
  conv_job job = {n, height, width, channels, filters, size, .x = x, .dy = dy, .result = total + length};
  kiln_status status = run_job(&job, groups, sum_groups);
  add_rows(job.result, total, groups, length);
  memcpy(dweights, total, (size_t)weight_count * sizeof(float));
  memcpy(dbias, total + weight_count, (size_t)filters * sizeof(float));
  free(total);
  return status;
}
