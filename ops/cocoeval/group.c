/* Groups annotations or results by category, in the order that settles ties between scores. */
#include "coco.h"

#include <stdlib.h>
#include <string.h>

static uint64_t falling_key(double score) {
  uint64_t bits;
  score += 0.0; /* -0 ties with 0 */
  memcpy(&bits, &score, sizeof bits);
  return score != score ? UINT64_MAX : bits >> 63 ? bits : ~bits ^ (uint64_t)1 << 63;
}

/* Objects are ordered by image, and by category too when categories are pooled. -1 is for those left out. */
static int64_t place_of(const coco_grouping *group, const coco_object *object, int64_t *category) {
  int64_t image = COCO_ENTRY(&group->data->images, object->image)->rank;
  int64_t rank = COCO_ENTRY(&group->data->categories, object->category)->rank;
  *category = group->pooled ? 0 : rank;
  return image < 0 || rank < 0 ? -1 : image << 32 | (rank - *category);
}

/* Files nearly always come image by image, so it is runs of objects in one place that get sorted. A run goes
 * on past objects that are left out. This also counts each category's objects, two places along in `starts`.
 */
static int find_runs(const coco_grouping *group, coco_buffer *runs) {
  for (uint64_t list = 0; list < (uint64_t)group->list_count; list++) {
    const coco_object *objects = (const coco_object *)group->lists[list].objects.data;
    size_t count = group->lists[list].objects.size / sizeof *objects;
    coco_keyed run = {UINT64_MAX, 0};
    if (count >= INT32_MAX / COCO_MOST_LISTS) return 0;
    for (uint64_t i = 0; i < count; i++) {
      int64_t category, place = place_of(group, objects + i, &category);
      if (place < 0) continue;
      group->starts[category + 2]++;
      if ((uint64_t)place == run.key) continue;
      run = (coco_keyed){(uint64_t)place, list << 32 | i};
      if (coco_buffer_add(runs, &run, sizeof run) < 0) return 0;
    }
  }
  return 1;
}

static void place_run(const coco_grouping *group, const coco_keyed *run) {
  const coco_buffer *objects = &COCO_LIST_OF(group, run)->objects;
  const coco_object *object = COCO_OBJECT_OF(group, run),
                    *end = (const coco_object *)(objects->data + objects->size);
  for (uint64_t value = run->value; object < end; object++, value++) {
    int64_t category, place = place_of(group, object, &category);
    if (place < 0) continue;
    if ((uint64_t)place != run->key) return;
    group->items[group->starts[category + 1]++] = (coco_keyed){falling_key(object->score), value};
  }
}

int coco_group(coco_grouping *group) {
  coco_buffer runs = {0};
  int64_t categories = group->pooled ? 1 : group->data->categories.ranked;
  group->starts = calloc((size_t)categories + 2, sizeof *group->starts);
  if (group->starts && coco_buffer_room(&runs, 0) && find_runs(group, &runs)) {
    for (int64_t k = 2; k < categories + 2; k++) group->starts[k] += group->starts[k - 1];
    group->items = malloc((size_t)(group->starts[categories + 1] + 1) * sizeof *group->items);
  }
  if (group->items) {
    int64_t count = (int64_t)(runs.size / sizeof(coco_keyed));
    coco_sort((coco_keyed *)runs.data, group->items, count);
    for (int64_t i = 0; i < count; i++) place_run(group, (coco_keyed *)runs.data + i);
  }
  free(runs.data);
  return group->items != NULL;
}
