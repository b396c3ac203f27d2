/* COCO evaluation from two files to its arrays: the function that Lua calls. */
#include "coco.h"

#include <stdlib.h>
#include <string.h>

/* Leaves only the given ids listed. Each is spelled as text; a count of -1 keeps them all. */
static kiln_status choose(coco_table *table, const char **ids, int64_t count, const char *option) {
  enum { CHOSEN = 2 };
  for (int64_t i = 0; i < count; i++) {
    coco_id id = {ids[i], (int64_t)strlen(ids[i]), 0, 0};
    id.numeric = coco_plain_integer(id.text, &id.number) == id.text + id.length;
    int32_t number = coco_table_find(table, &id);
    if (number < 0 || !COCO_ENTRY(table, number)->listed)
      return kiln_fail("option '%s' has %s, which the ground truth does not list", option, ids[i]);
    COCO_ENTRY(table, number)->listed = CHOSEN;
  }
  for (int32_t i = 0; count >= 0 && i < table->count; i++)
    COCO_ENTRY(table, i)->listed = COCO_ENTRY(table, i)->listed == CHOSEN;
  return coco_table_rank(table) ? KILN_OK : kiln_fail("out of memory");
}

static void *new_output(kiln_dtype dtype, int ndim, const int64_t *shape, int *ok) {
  kiln_tensor *tensor = *ok ? kiln_output(dtype, KILN_DEVICE_CPU, ndim, shape) : NULL;
  *ok = tensor != NULL;
  return tensor ? tensor->data : NULL;
}

static kiln_status write_outputs(const coco_data *data, const coco_settings *settings) {
  const coco_table *categories = &data->categories;
  int64_t count = settings->pool_categories ? 1 : categories->ranked, one = 1;
  int64_t curves[] = {settings->threshold_count, COCO_RECALLS, count, settings->area_count,
                      settings->max_det_count};
  int64_t cells[] = {settings->threshold_count, count, settings->area_count, settings->max_det_count};
  int64_t rows[] = {categories->ranked, 5}, bytes = (int64_t)categories->strings.size;
  int ok = 1;
  double *precision = new_output(KILN_FLOAT64, 5, curves, &ok),
         *recall = new_output(KILN_FLOAT64, 4, cells, &ok);
  double *ap = new_output(KILN_FLOAT64, 4, cells, &ok);
  int64_t *labels = new_output(KILN_INT64, 2, rows, &ok);
  char *strings = new_output(KILN_UINT8, 1, &bytes, &ok);
  int64_t *unknown = new_output(KILN_INT64, 1, &one, &ok);
  if (!ok) return KILN_ERROR;
  *unknown = data->unknown_categories;
  if (bytes) memcpy(strings, categories->strings.data, (size_t)bytes);
  for (int32_t i = 0; i < categories->count; i++) {
    const coco_entry *entry = COCO_ENTRY(categories, i);
    int64_t row[] = {entry->number, entry->text, entry->text_length, entry->name, entry->name_length};
    if (entry->rank >= 0) memcpy(labels + entry->rank * 5, row, sizeof row);
  }
  return coco_score(data, settings, precision, recall, ap);
}

static void free_list(coco_list *list) {
  free(list->objects.data);
  free(list->details.data);
}

/* Returns precision, recall and ap; for each category its number, then the place and length of its string id
 * (-1 if it has none) and of its name; the bytes that those lie in; and the count of results in unknown
 * categories. */
kiln_status evaluate(const char *truth_path, const char *results_path, int kind,
                     const double *thresholds KILN_LEN(threshold_count), int64_t threshold_count,
                     const double *areas KILN_LEN(area_count * 2), int64_t area_count,
                     const int64_t *max_dets KILN_LEN(max_det_count), int64_t max_det_count,
                     const double *sigmas KILN_LEN(keypoints), int64_t keypoints, const char **image_ids,
                     int64_t image_count, const char **category_ids, int64_t category_count,
                     int pool_categories) {
  if (threshold_count > COCO_MOST_THRESHOLDS)
    return kiln_fail("option 'iou_thresholds' may hold at most %d values", COCO_MOST_THRESHOLDS);
  coco_settings settings = {thresholds,      areas,      sigmas,        max_dets,
                            threshold_count, area_count, max_det_count, pool_categories};
  coco_data data = {.kind = kind, .keypoints = keypoints};
  kiln_status status = coco_read_truths(&data, truth_path);
  if (status == KILN_OK) status = coco_read_results(&data, results_path);
  if (status == KILN_OK) status = choose(&data.images, image_ids, image_count, "image_ids");
  if (status == KILN_OK) status = choose(&data.categories, category_ids, category_count, "category_ids");
  if (status == KILN_OK) status = write_outputs(&data, &settings);
  coco_table_free(&data.images);
  coco_table_free(&data.categories);
  free_list(&data.truths);
  for (int i = 0; i < COCO_MOST_LISTS; i++) free_list(data.results + i);
  return status;
}
