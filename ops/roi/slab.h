/* A slab is a few channels of one image with the channels innermost. Every channel of a region takes the same
 * cells, so one vector instruction serves a whole cell, and the slab stays in cache from region to region.
 * Its part of one region in an output is too short a stretch for the hardware to fetch ahead, so each bin
 * prefetches a little of it. */
#ifndef OPS_ROI_SLAB_H
#define OPS_ROI_SLAB_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "../common/transpose.h"
#include "geometry.h"

enum { SLAB_VECTORS = 4, SLAB_PIECE = 32 };

/* The sizes of one call, and its regions grouped by image. */
typedef struct roi_batch {
  const kiln_scalar *rois;
  kiln_scalar scale;
  int64_t images, channels, count, cells, bins, slabs;
  int32_t height, width, bins_down, bins_across;
  int depth;       /* channels in a slab: LANE_COUNT, or SLAB_VECTORS times that */
  int64_t *order;  /* the regions of image i are order[starts[i]] up to order[starts[i + 1]] */
  int64_t *starts; /* in the allocation of `order` */
} roi_batch;

/* One thread's working memory. A piece of the slab is filled when a region first needs it. */
typedef struct slab {
  kiln_scalar *cells; /* [cell][depth] */
  kiln_scalar *bins;  /* [bin][depth] */
  int32_t *winners;   /* [bin][depth] */
  bool *filled;
  const kiln_scalar *planes;
  int channels;
  void *memory;
} slab;

static inline bool slab_open(slab *work, const roi_batch *batch) {
  size_t cells = (size_t)batch->cells * batch->depth, bins = (size_t)batch->bins * batch->depth;
  work->planes = NULL;
  work->memory = malloc(CACHE_LINE + (cells + bins) * sizeof(kiln_scalar) + bins * sizeof(int32_t) +
                        (size_t)batch->cells / SLAB_PIECE + 1);
  if (!work->memory) {
    kiln_fail("not enough memory for the %lld cells of 'x' and the %lld bins of 'size'",
              (long long)batch->cells, (long long)batch->bins);
    return false;
  }
  work->cells = on_cache_line(work->memory);
  work->bins = work->cells + cells;
  work->winners = (int32_t *)(work->bins + bins);
  work->filled = (bool *)(work->winners + bins);
  return true;
}

static inline int slab_channels(const roi_batch *batch, int64_t index) {
  return (int)LESSER(batch->channels - index * batch->depth, batch->depth);
}

/* Turns to slab `index` of the image that `roi` names. */
static inline void slab_select(slab *work, const roi_batch *batch, const kiln_scalar *x, int64_t roi,
                               int64_t index) {
  int64_t image = (int64_t)batch->rois[roi * ROI_COLUMNS + ROI_IMAGE];
  const kiln_scalar *planes = x + (image * batch->channels + index * batch->depth) * batch->cells;
  work->channels = slab_channels(batch, index);
  if (planes != work->planes) memset(work->filled, 0, (size_t)batch->cells / SLAB_PIECE + 1);
  work->planes = planes;
}

/* Makes sure that a window of the slab is filled. */
static inline void slab_fill(slab *work, const roi_batch *batch, roi_span rows, roi_span columns) {
  for (int64_t y = rows.begin; y < rows.end; y++) {
    uint64_t begin = y * batch->width + columns.begin, end = y * batch->width + columns.end;
    for (uint64_t piece = begin / SLAB_PIECE; piece * SLAB_PIECE < end; piece++) {
      if (work->filled[piece]) continue;
      int64_t first = (int64_t)piece * SLAB_PIECE, size = LESSER(batch->cells - first, SLAB_PIECE);
      kiln_scalar *to = work->cells + first * batch->depth;
      if (work->channels < batch->depth) memset(to, 0, (size_t)size * batch->depth * sizeof *to);
      transpose(work->planes + first, batch->cells, to, batch->depth, work->channels, size);
      work->filled[piece] = true;
    }
  }
}

/* Runs `body` over every region of slab 0, then of slab 1, and so on. A range that starts inside a slab fills
 * it again, so ranges are whole slabs where that leaves the threads even shares. */
static inline kiln_status slab_for_each_region(const roi_batch *batch, void (*body)(int64_t, int64_t, void *),
                                               void *job) {
  int threads = kiln_num_threads();
  bool whole = batch->count > 64 && (batch->slabs % threads == 0 || batch->slabs >= 4 * threads);
  return kiln_parallel_for(batch->slabs * batch->count, whole ? batch->count : 64, body, job);
}

/* Where slab `index` of a region starts in a tensor of shape [regions, channels, bins]. */
static inline int64_t slab_offset(const roi_batch *batch, int64_t roi, int64_t index) {
  return (roi * batch->channels + index * batch->depth) * batch->bins;
}

static inline kiln_status check_batch_indices(const kiln_scalar *rois, int64_t count, int64_t images) {
  for (int64_t i = 0; i < count; i++) {
    const kiln_scalar *roi = rois + i * ROI_COLUMNS;
    if (!roi_names_image(roi, images))
      return kiln_fail("row %lld of 'rois' has batch index %g, but 'x' has a batch of %lld", (long long)i,
                       (double)roi[ROI_IMAGE], (long long)images);
  }
  return KILN_OK;
}

/* `shape` is batch, channels, height, width, regions, bins down, bins across. The caller frees `order`. */
static inline bool roi_batch_open(roi_batch *batch, const int64_t *shape, const kiln_scalar *rois,
                                  double scale) {
  *batch = (roi_batch){.rois = rois,
                       .scale = (kiln_scalar)scale,
                       .images = shape[0],
                       .channels = shape[1],
                       .height = (int32_t)shape[2],
                       .width = (int32_t)shape[3],
                       .count = shape[4],
                       .bins_down = (int32_t)shape[5],
                       .bins_across = (int32_t)shape[6],
                       .cells = shape[2] * shape[3],
                       .bins = shape[4] ? shape[5] * shape[6] : 0}; /* no region, no memory for bins */
  batch->depth = batch->channels > 2 * LANE_COUNT ? SLAB_VECTORS * LANE_COUNT : LANE_COUNT;
  batch->slabs = (batch->channels + batch->depth - 1) / batch->depth;
  if (check_batch_indices(rois, batch->count, batch->images) != KILN_OK) return false;
  batch->order = calloc((size_t)(batch->count + batch->images + 2), sizeof(int64_t));
  if (!batch->order) {
    kiln_fail("not enough memory for the regions");
    return false;
  }
  int64_t *starts = batch->starts = batch->order + batch->count;
  for (int64_t i = 0; i < batch->count; i++) starts[(int64_t)rois[i * ROI_COLUMNS + ROI_IMAGE] + 2]++;
  for (int64_t image = 0; image < batch->images; image++) starts[image + 2] += starts[image + 1];
  for (int64_t i = 0; i < batch->count; i++)
    batch->order[starts[(int64_t)rois[i * ROI_COLUMNS + ROI_IMAGE] + 1]++] = i;
  return true;
}

#endif
