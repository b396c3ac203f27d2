/* RoI max pooling on the CPU. */
#include "slab.h"

typedef struct pool_job {
  roi_batch batch;
  const kiln_scalar *x;
  roi_span *spans; /* for each region, its bins' rows and then their columns */
  kiln_scalar *y;
  int32_t *argmax;
} pool_job;

/* Cells are visited in rising order, so the latest winner is also the largest number: integer instructions
 * track it, and leave the floating-point units to the comparisons. Winners are held as cell + 1. */
#if LANE_COUNT > 1
typedef words winner_lanes;
#define winners_all(cell) words_all(cell)
#define winners_update(winners, beaten, cell) words_max(winners, words_where(beaten, cell))
#define winners_store(to, winners) words_store_lanes(to, words_add(winners, words_all(-1)))
#else
typedef int32_t winner_lanes;
#define winners_all(cell) (cell)
#define winners_update(winners, beaten, cell) ((beaten) ? (cell) : (winners))
#define winners_store(to, winners) (*(to) = (winners)-1)
#endif

LANES_INLINE void pool_bin(const kiln_scalar *cells, int32_t width, roi_span rows, roi_span columns,
                           kiln_scalar *to, int32_t *winners_to, const int vectors) {
  int32_t across = columns.end - columns.begin, count = (rows.end - rows.begin) * across;
  lanes best[SLAB_VECTORS];
  winner_lanes winners[SLAB_VECTORS];
  for (int v = 0; v < vectors; v++) {
    best[v] = lanes_all(count ? -INFINITY : 0);
    winners[v] = winners_all(0);
  }
  for (int32_t y = rows.begin; y < rows.end; y++) {
    for (int32_t cell = y * width + columns.begin, end = cell + across; cell < end; cell++) {
      const kiln_scalar *from = cells + (int64_t)cell * vectors * LANE_COUNT;
      winner_lanes number = winners_all(cell + 1);
      for (int v = 0; v < vectors; v++) {
        lanes value = lanes_load(from + v * LANE_COUNT);
        winners[v] = winners_update(winners[v], lanes_less(best[v], value), number);
        best[v] = lanes_max(value, best[v]);
      }
    }
  }
  for (int v = 0; v < vectors; v++) {
    lanes_store(to + v * LANE_COUNT, best[v]);
    winners_store(winners_to + v * LANE_COUNT, winners[v]);
  }
}

LANES_INLINE void pool_region(const roi_batch *batch, const slab *work, const roi_span *rows,
                              const kiln_scalar *y, const int32_t *argmax, const int vectors) {
  const roi_span *columns = rows + batch->bins_down;
  const slab own = *work;
  int32_t width = batch->width, down = batch->bins_down, across = batch->bins_across;
  int64_t at = 0, depth = vectors * LANE_COUNT;
  for (int32_t p = 0; p < down; p++) {
    for (int32_t q = 0; q < across; q++, at += depth) {
      prefetch(y + at, depth * sizeof *y);
      prefetch(argmax + at, depth * sizeof *argmax);
      pool_bin(own.cells, width, rows[p], columns[q], own.bins + at, own.winners + at, vectors);
    }
  }
}

static void pool_slab(const pool_job *job, slab *work, int64_t roi, int64_t index) {
  const roi_batch *batch = &job->batch;
  kiln_scalar *y = job->y + slab_offset(batch, roi, index);
  int32_t *argmax = job->argmax + slab_offset(batch, roi, index);
  slab_select(work, batch, job->x, roi, index);
  if (!roi_is_usable(batch->rois + roi * ROI_COLUMNS, batch->scale)) {
    for (int64_t i = 0; i < work->channels * batch->bins; i++) y[i] = NAN, argmax[i] = -1;
    return;
  }
  const roi_span *rows = job->spans + roi * (batch->bins_down + (int64_t)batch->bins_across);
  const roi_span *columns = rows + batch->bins_down;
  slab_fill(work, batch, (roi_span){rows[0].begin, rows[batch->bins_down - 1].end},
            (roi_span){columns[0].begin, columns[batch->bins_across - 1].end});
  if (batch->depth == LANE_COUNT)
    pool_region(batch, work, rows, y, argmax, 1);
  else
    pool_region(batch, work, rows, y, argmax, SLAB_VECTORS);
  transpose(work->bins, batch->depth, y, batch->bins, batch->bins, work->channels);
  transpose_words(work->winners, batch->depth, argmax, batch->bins, batch->bins, work->channels);
}

static void pool_slabs(int64_t begin, int64_t end, void *user) {
  const pool_job *job = user;
  slab work;
  if (!slab_open(&work, &job->batch)) return;
  for (int64_t item = begin; item < end; item++)
    pool_slab(job, &work, job->batch.order[item % job->batch.count], item / job->batch.count);
  free(work.memory);
}

static void find_spans(int64_t begin, int64_t end, void *user) {
  const pool_job *job = user;
  const roi_batch *batch = &job->batch;
  for (int64_t i = begin; i < end; i++) {
    roi_span *spans = job->spans + i * (batch->bins_down + (int64_t)batch->bins_across);
    const kiln_scalar *roi = batch->rois + i * ROI_COLUMNS, scale = batch->scale;
    if (!roi_is_usable(roi, scale)) continue;
    for (int32_t p = 0; p < batch->bins_down; p++)
      spans[p] = roi_pool_span(roi[ROI_Y1] * scale, roi[ROI_Y2] * scale, p, batch->bins_down, batch->height);
    for (int32_t q = 0; q < batch->bins_across; q++)
      (spans + batch->bins_down)[q] =
          roi_pool_span(roi[ROI_X1] * scale, roi[ROI_X2] * scale, q, batch->bins_across, batch->width);
  }
}

/* Fails unless each region's batch index is one of 0 to b - 1. */
kiln_status roi_check_batch(const kiln_scalar *rois KILN_LEN(r * 5), int64_t r, int64_t b) {
  return check_batch_indices(rois, r, b);
}

kiln_status roi_pool_forward(const kiln_scalar *x KILN_LEN(b * c * h * w),
                             const kiln_scalar *rois KILN_LEN(r * 5),
                             kiln_scalar *y KILN_LEN(r * c * ph * pw),
                             int32_t *argmax KILN_LEN(r * c * ph * pw), int64_t b, int64_t c, int32_t h,
                             int32_t w, int64_t r, int32_t ph, int32_t pw, double scale) {
  pool_job job = {.x = x, .y = y, .argmax = argmax};
  const int64_t shape[] = {b, c, h, w, r, ph, pw};
  if (!roi_batch_open(&job.batch, shape, rois, scale)) return KILN_ERROR;
  job.spans = malloc((size_t)(r * (ph + (int64_t)pw) + 1) * sizeof *job.spans);
  kiln_status status = job.spans ? kiln_parallel_for(r, 128, find_spans, &job)
                                 : kiln_fail("not enough memory for the regions");
  if (status == KILN_OK) status = slab_for_each_region(&job.batch, pool_slabs, &job);
  free(job.spans);
  free(job.batch.order);
  return status;
}

typedef struct unpool_job {
  roi_batch batch;
  const kiln_scalar *dy;
  const int32_t *argmax;
  kiln_scalar *dx;
} unpool_job;

/* Two planes of a usual feature map fit in the first cache; their gradients are fetched some regions ahead.
 */
enum { UNPOOL_PLANES = 2, UNPOOL_LOOKAHEAD = 6 };

LANES_INLINE void unpool_bins(const kiln_scalar *dy, const int32_t *argmax, int64_t bins, kiln_scalar *dx,
                              int64_t cells) {
#pragma GCC unroll 4
  for (int64_t bin = 0; bin < bins; bin++) {
    uint32_t cell = (uint32_t)argmax[bin];
    if (cell < cells) dx[cell] += dy[bin];
  }
}

static void unpool_planes(const unpool_job *shared, int64_t image, int64_t first, int64_t planes) {
  const unpool_job job = *shared;
  const int64_t *order = job.batch.order, channels = job.batch.channels, end = job.batch.starts[image + 1];
  int64_t cells = job.batch.cells, bins = job.batch.bins;
  kiln_scalar *dx = job.dx + (image * channels + first) * cells;
  memset(dx, 0, (size_t)(planes * cells) * sizeof *dx);
  for (int64_t i = job.batch.starts[image]; i < end; i++) {
    int64_t at = (order[i] * channels + first) * bins;
    int64_t ahead = (order[LESSER(i + UNPOOL_LOOKAHEAD, end - 1)] * channels + first) * bins;
    for (int64_t plane = 0; plane < planes; plane++, at += bins, ahead += bins) {
      prefetch(job.dy + ahead, bins * sizeof *job.dy + 32);
      prefetch(job.argmax + ahead, bins * sizeof *job.argmax + 32);
      unpool_bins(job.dy + at, job.argmax + at, bins, dx + plane * cells, cells);
    }
  }
}

/* A plane belongs to one thread and takes its regions in order, so sums never depend on the threads. */
static void unpool(int64_t begin, int64_t end, void *user) {
  const unpool_job *job = user;
  for (int64_t plane = begin, channels = job->batch.channels; plane < end;) {
    int64_t first = plane % channels, planes = LESSER(end - plane, channels - first);
    planes = LESSER(planes, UNPOOL_PLANES);
    unpool_planes(job, plane / channels, first, planes);
    plane += planes;
  }
}

kiln_status roi_pool_backward(const kiln_scalar *dy KILN_LEN(r * c * ph * pw),
                              const kiln_scalar *rois KILN_LEN(r * 5),
                              const int32_t *argmax KILN_LEN(r * c * ph * pw),
                              kiln_scalar *dx KILN_LEN(b * c * h * w), int64_t b, int64_t c, int32_t h,
                              int32_t w, int64_t r, int32_t ph, int32_t pw) {
  unpool_job job = {.dy = dy, .argmax = argmax, .dx = dx};
  const int64_t shape[] = {b, c, h, w, r, ph, pw};
  if (!roi_batch_open(&job.batch, shape, rois, 1)) return KILN_ERROR;
  kiln_status status = kiln_parallel_for(job.batch.cells ? b * c : 0, 8, unpool, &job);
  free(job.batch.order);
  return status;
}
