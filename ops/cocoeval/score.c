/* Matching and accumulation, in one pass for each category.
 *
 * A category's results are visited best first over all images, which is also best first within each. So each
 * can be matched, for every threshold at once as bits of a word, and then counted straight away. Precision
 * only rises at a true positive, so it is computed only there, and kept as the best seen at each recall
 * point. */
#include "coco.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GNUC__) && !defined(__TINYC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif

typedef struct score_job {
  const coco_data *data;
  const coco_settings *settings;
  coco_grouping truths, results;
  int64_t categories;
  double least_threshold;
  double *precision, *recall, *ap;
} score_job;

typedef struct image_state {
  int32_t visit; /* the rest is stale unless this is the scorer's */
  int32_t results, first_truth, truth_count;
} image_state;

typedef struct truth_state {
  coco_object object;
  size_t first_run, last_run; /* byte offsets in the scorer's truth_mask */
  int64_t pixels, height, width;
} truth_state;

typedef struct candidate {
  double iou;
  uint64_t reached; /* a bit for each threshold */
  int32_t truth;
} candidate;

/* The counts of one area range, detection limit and threshold. */
typedef struct tally {
  int64_t hits, excused; /* excused: results inside the area range that are not false positives */
  int64_t point;         /* the last recall point reached */
} tally;

typedef struct scorer {
  const score_job *job;
  int32_t visit; /* counts the categories that it has begun */
  image_state *images;
  truth_state *truths;
  candidate *candidates;
  uint64_t *taken;    /* [truth, A]: thresholds at which it has been matched */
  int64_t *countable; /* [A] */
  int64_t *inside;    /* [A, M]: results so far inside the range, by the first limit that admits them */
  tally *tallies;     /* [A, M, T] */
  double *curves;     /* [A, M, T, R] */
  coco_keyed *scratch;
  coco_mask truth_mask, result_mask;
} scorer;

static double box_iou(const double *a, const double *b, int crowd) {
  double sides[2];
  for (int axis = 0; axis < 2; axis++) {
    double a_end = a[axis] + a[axis + 2], b_end = b[axis] + b[axis + 2];
    sides[axis] = (a_end < b_end ? a_end : b_end) - (a[axis] > b[axis] ? a[axis] : b[axis]);
    if (a_end != a_end || b_end != b_end) return 0;
  }
  if (!(sides[0] > 0 && sides[1] > 0)) return 0;
  double shared = sides[0] * sides[1], area = a[2] * a[3];
  return shared / (crowd ? area : area + b[2] * b[3] - shared);
}

static double distance_outside(double value, double low, double high) {
  return (low > value ? low - value : 0) + (value > high ? value - high : 0);
}

/* Object keypoint similarity. Against a truth with no labelled keypoint, distances are to a box three times
 * its own. */
static double keypoint_similarity(const score_job *job, const double *found, const coco_object *truth) {
  const double *wanted = COCO_DETAIL(&job->data->truths, truth), *box = truth->box;
  int64_t count = job->data->keypoints, labelled = 0, far = 0;
  double sum = 0;
  /* A keypoint whose error is above 3 adds less than 0.05, which settles most pairs without an exponential.
   */
  for (int64_t i = 0; i < count; i++) {
    double x = found[3 * i] - wanted[3 * i], y = found[3 * i + 1] - wanted[3 * i + 1],
           sigma = job->settings->sigmas[i];
    int is_labelled = wanted[3 * i + 2] > 0;
    labelled += is_labelled;
    far += is_labelled & (x * x + y * y > 24 * sigma * sigma * (truth->area + DBL_EPSILON));
  }
  if (truth->area >= 0 && (double)labelled - 0.95 * (double)far < job->least_threshold * (double)labelled)
    return 0;
  for (int64_t i = 0; i < count; i++, found += 3, wanted += 3) {
    if (labelled && !(wanted[2] > 0)) continue;
    double x =
        labelled ? found[0] - wanted[0] : distance_outside(found[0], box[0] - box[2], box[0] + box[2] * 2);
    double y =
        labelled ? found[1] - wanted[1] : distance_outside(found[1], box[1] - box[3], box[1] + box[3] * 2);
    double spread = job->settings->sigmas[i] * 2;
    double error = (x * x + y * y) / (spread * spread) / (truth->area + DBL_EPSILON) / 2;
    if (!(error > 700)) sum += exp(-error); /* beyond that it is slow, and adds nothing */
  }
  return sum / (double)(labelled ? labelled : count);
}

static double mask_iou(const scorer *state, const truth_state *truth) {
  const coco_mask *mask = &state->result_mask;
  const char *runs = state->truth_mask.runs.data;
  int crowd = (truth->object.flags & COCO_CROWD) != 0;
  int64_t smaller = mask->area < truth->pixels ? mask->area : truth->pixels;
  int64_t whole = crowd ? mask->area : mask->area + truth->pixels;
  if (smaller == 0 ||
      (double)smaller / (double)(crowd ? whole : whole - smaller) < state->job->least_threshold)
    return 0;
  int64_t shared = coco_runs_overlap(
      (const uint32_t *)mask->runs.data, (const uint32_t *)(mask->runs.data + mask->runs.size),
      (const uint32_t *)(runs + truth->first_run), (const uint32_t *)(runs + truth->last_run));
  return (double)shared / (double)(crowd ? whole : whole - shared);
}

static kiln_status decode_mask(const coco_data *data, coco_mask *mask, const coco_list *list,
                               const coco_object *object) {
  const coco_entry *image = COCO_ENTRY(&data->images, object->image);
  const char *problem = coco_mask_decode(mask, COCO_DETAIL(list, object), image->height, image->width);
  return problem ? coco_fail_image(data, object->image, list == &data->truths ? "an annotation" : "a result",
                                   problem)
                 : KILN_OK;
}

/* Lists the truths that the result overlaps enough for some threshold. Returns how many, or -1 on failure. */
static int find_candidates(scorer *state, const coco_list *list, const coco_object *result) {
  const score_job *job = state->job;
  const image_state *image = state->images + result->image;
  int kind = job->data->kind, count = 0;
  state->result_mask.runs.size = 0;
  if (kind == COCO_SEGM && decode_mask(job->data, &state->result_mask, list, result) != KILN_OK) return -1;
  for (int32_t number = image->first_truth; number < image->first_truth + image->truth_count; number++) {
    const truth_state *truth = state->truths + number;
    if (kind == COCO_SEGM &&
        (truth->height != state->result_mask.height || truth->width != state->result_mask.width)) {
      coco_fail_image(job->data, result->image, "a result",
                      "its mask's 'size' differs from the ground truth's");
      return -1;
    }
    double iou = kind == COCO_BBOX ? box_iou(result->box, truth->object.box, truth->object.flags & COCO_CROWD)
                 : kind == COCO_SEGM ? mask_iou(state, truth)
                                     : keypoint_similarity(job, COCO_DETAIL(list, result), &truth->object);
    if (!(iou >= job->least_threshold)) continue;
    uint64_t reached = 0;
    for (int t = 0; t < job->settings->threshold_count; t++)
      reached |= (uint64_t)(iou >= job->settings->thresholds[t] || iou >= 1 - 1e-10) << t;
    state->candidates[count++] = (candidate){iou, reached, number};
  }
  return count;
}

#define IN_RANGE(area, range) (!((area) < (range)[0]) & !((area) > (range)[1]))
#define COUNTS(truth, range) (!((truth)->flags & COCO_IGNORED) && IN_RANGE((truth)->area, range))

/* Gives each threshold its best free candidate: a countable one before an ignored one, then the higher IoU,
 * then the later. Returns the thresholds that found one; *hits gets those whose truth counts. */
static uint64_t match(scorer *state, int candidates, int64_t area, uint64_t *hits) {
  const coco_settings *settings = state->job->settings;
  uint64_t matched = 0;
  for (;;) {
    const candidate *best = NULL;
    int best_counts = 0;
    for (const candidate *next = state->candidates; next < state->candidates + candidates; next++) {
      if (!(next->reached & ~matched & ~state->taken[next->truth * settings->area_count + area])) continue;
      int counts = COUNTS(&state->truths[next->truth].object, settings->areas + 2 * area);
      if (!best || counts > best_counts || (counts == best_counts && next->iou >= best->iou))
        best = next, best_counts = counts;
    }
    if (!best) return matched;
    uint64_t *taken = state->taken + best->truth * settings->area_count + area;
    uint64_t won = best->reached & ~matched & ~*taken;
    matched |= won;
    if (best_counts) *hits |= won;
    if (!(state->truths[best->truth].object.flags & COCO_CROWD)) *taken |= won;
  }
}

static void count_hit(tally *counts, int64_t inside, int64_t countable, double *curve) {
  double hits = (double)++counts->hits, recall = hits / (double)countable;
  double precision = hits / ((double)(inside - counts->excused) + hits + DBL_EPSILON);
  while (counts->point < COCO_RECALLS - 1 && recall >= (double)(counts->point + 1) * 0.01) counts->point++;
  if (precision > curve[counts->point]) curve[counts->point] = precision;
}

static void count_matches(scorer *state, int candidates, int64_t area, int64_t first_limit, int in_range) {
  const coco_settings *settings = state->job->settings;
  uint64_t hits = 0, matched = match(state, candidates, area, &hits);
  int64_t inside = 0;
  if (!hits && !in_range) return;
  for (int64_t limit = 0; matched && limit < settings->max_det_count; limit++) {
    inside += state->inside[area * settings->max_det_count + limit];
    int64_t cell = (area * settings->max_det_count + limit) * settings->threshold_count;
    for (uint64_t rest = limit < first_limit ? 0 : matched, hit = hits; rest; rest >>= 1, hit >>= 1, cell++) {
      state->tallies[cell].excused += (int64_t)(rest & 1) & in_range;
      if (hit & 1)
        count_hit(state->tallies + cell, inside, state->countable[area], state->curves + cell * COCO_RECALLS);
    }
  }
}

static image_state *image_of(scorer *state, const coco_object *object) {
  image_state *image = state->images + object->image;
  if (image->visit != state->visit) *image = (image_state){state->visit, 0, 0, 0};
  return image;
}

static kiln_status take_result(scorer *state, const coco_list *list, const coco_object *result) {
  const coco_settings *settings = state->job->settings;
  image_state *image = image_of(state, result);
  int64_t rank = image->results++, limit = 0;
  for (int64_t i = 0; i < settings->max_det_count; i++) limit += rank >= settings->max_dets[i];
  if (limit == settings->max_det_count) return KILN_OK;
  int candidates = image->truth_count ? find_candidates(state, list, result) : 0;
  for (int64_t area = 0; area < settings->area_count; area++) {
    int in_range = IN_RANGE(result->area, settings->areas + 2 * area);
    state->inside[area * settings->max_det_count + limit] += in_range;
    if (candidates > 0 && state->countable[area]) count_matches(state, candidates, area, limit, in_range);
  }
  return candidates < 0 ? KILN_ERROR : KILN_OK;
}

static kiln_status take_truths(scorer *state, const coco_keyed *items, int64_t count) {
  const score_job *job = state->job;
  coco_mask *mask = &state->truth_mask;
  for (int32_t i = 0; i < count; i++) {
    const coco_object *object = COCO_OBJECT_OF(&job->truths, items + i);
    size_t first_run = mask->runs.size;
    if (job->data->kind == COCO_SEGM && decode_mask(job->data, mask, &job->data->truths, object) != KILN_OK)
      return KILN_ERROR;
    state->truths[i] =
        (truth_state){*object, first_run, mask->runs.size, mask->area, mask->height, mask->width};
    image_state *image = image_of(state, object);
    if (image->truth_count++ == 0) image->first_truth = i;
    for (int64_t area = 0; area < job->settings->area_count; area++)
      state->countable[area] += COUNTS(object, job->settings->areas + 2 * area);
  }
  return KILN_OK;
}

/* Makes each curve non-increasing, and writes the category's recall and average precision. */
static void finish_curves(const scorer *state, int64_t category) {
  const score_job *job = state->job;
  int64_t thresholds = job->settings->threshold_count,
          cells = job->settings->area_count * job->settings->max_det_count;
  for (int64_t cell = 0; cell < cells; cell++) {
    int64_t countable = state->countable[cell / job->settings->max_det_count];
    for (int64_t t = 0; t < thresholds; t++) {
      double *curve = state->curves + (cell * thresholds + t) * COCO_RECALLS, best = 0, sum = 0;
      for (int point = COCO_RECALLS - 1; point >= 0; point--) {
        best = curve[point] > best ? curve[point] : best;
        sum += countable ? best : -1;
        job->precision[((t * COCO_RECALLS + point) * job->categories + category) * cells + cell] =
            countable ? best : -1;
      }
      int64_t at = (t * job->categories + category) * cells + cell;
      job->ap[at] = sum / COCO_RECALLS;
      job->recall[at] =
          countable ? (double)state->tallies[cell * thresholds + t].hits / (double)countable : -1;
    }
  }
}

static kiln_status walk_category(scorer *state, int64_t category) {
  enum { AHEAD = 12 };
  const coco_grouping *truths = &state->job->truths, *results = &state->job->results;
  coco_keyed *wanted = truths->items + truths->starts[category],
             *found = results->items + results->starts[category];
  int64_t truth_count = truths->starts[category + 1] - truths->starts[category];
  int64_t count = truth_count ? results->starts[category + 1] - results->starts[category] : 0;
  if (take_truths(state, wanted, truth_count) != KILN_OK) return KILN_ERROR;
  coco_sort(found, state->scratch, count);
  for (int64_t i = 0; i < count; i++) {
    if (i + AHEAD < count) {
      const coco_object *soon = COCO_OBJECT_OF(results, found + i + AHEAD);
      PREFETCH(soon->box);
      PREFETCH(&soon->flags);
    }
    if (take_result(state, COCO_LIST_OF(results, found + i), COCO_OBJECT_OF(results, found + i)) != KILN_OK)
      return KILN_ERROR;
  }
  finish_curves(state, category);
  return KILN_OK;
}

static void *carve(char *block, size_t *used, int64_t count, size_t size) {
  *used += (size_t)count * size;
  return block ? block + *used - (size_t)count * size : NULL;
}

/* Lays the scorer's arrays out in `block`, and returns their size; with a null block it only measures. */
static size_t lay_out(scorer *state, char *block, int64_t category) {
  const score_job *job = state->job;
  int64_t truths = job->truths.starts[category + 1] - job->truths.starts[category];
  int64_t results = job->results.starts[category + 1] - job->results.starts[category];
  int64_t areas = job->settings->area_count, cells = areas * job->settings->max_det_count;
  size_t used = 0;
  state->truths = carve(block, &used, truths, sizeof *state->truths);
  state->candidates = carve(block, &used, truths, sizeof *state->candidates);
  state->taken = carve(block, &used, truths * areas, sizeof *state->taken);
  state->countable = carve(block, &used, areas, sizeof *state->countable);
  state->inside = carve(block, &used, cells, sizeof *state->inside);
  state->tallies = carve(block, &used, cells * job->settings->threshold_count, sizeof *state->tallies);
  state->curves =
      carve(block, &used, cells * job->settings->threshold_count * COCO_RECALLS, sizeof *state->curves);
  state->scratch = carve(block, &used, truths > results ? truths : results, sizeof *state->scratch);
  return used;
}

static void score_categories(int64_t begin, int64_t end, void *user) {
  scorer state = {.job = user};
  coco_buffer block = {0};
  state.images = calloc((size_t)state.job->data->images.count + 1, sizeof *state.images);
  for (int64_t category = begin; category < end; category++) {
    if (!state.images || !coco_buffer_room(&block, lay_out(&state, NULL, category))) {
      kiln_fail("out of memory");
      break;
    }
    lay_out(&state, block.data, category);
    state.visit++;
    memset(state.taken, 0, (size_t)((char *)state.scratch - (char *)state.taken));
    state.truth_mask.runs.size = 0;
    if (walk_category(&state, category) != KILN_OK) break;
  }
  free(block.data);
  free(state.images);
  coco_mask_free(&state.truth_mask);
  coco_mask_free(&state.result_mask);
}

kiln_status coco_score(const coco_data *data, const coco_settings *settings, double *precision,
                       double *recall, double *ap) {
  score_job job = {.data = data, .settings = settings, .precision = precision, .recall = recall, .ap = ap};
  job.categories = settings->pool_categories ? 1 : data->categories.ranked;
  job.least_threshold = 1 - 1e-10;
  for (int t = 0; t < settings->threshold_count; t++)
    if (settings->thresholds[t] < job.least_threshold) job.least_threshold = settings->thresholds[t];
  job.truths = (coco_grouping){data, &data->truths, 1, settings->pool_categories, NULL, NULL};
  job.results = (coco_grouping){data, data->results, COCO_MOST_LISTS, settings->pool_categories, NULL, NULL};
  kiln_status status = coco_group(&job.truths) && coco_group(&job.results)
                           ? kiln_parallel_for(job.categories, 1, score_categories, &job)
                           : kiln_fail("out of memory");
  free(job.truths.items);
  free(job.truths.starts);
  free(job.results.items);
  free(job.results.starts);
  return status;
}
