/* Reads masks from JSON into the compact form that mask.c decodes when they are needed. */
#include "record.h"

const char *coco_read_count(json_reader *json, const char *at, const char *name, int64_t *count) {
  double value;
  const char *after = json_number(json, at, &value);
  if (!after) return NULL;
  if (!(value >= 0 && value <= UINT32_MAX && value == (double)(int64_t)value))
    return json_reject(json, at, "'%s' takes whole numbers from 0 to 2^32 - 1", name);
  *count = (int64_t)value;
  return after;
}

const char *coco_read_numbers(json_reader *json, const char *at, coco_buffer *out) {
  int more = 0;
  for (at = json_enter(json, at, '[', &more); at && more; at = json_next(json, at, ']', &more)) {
    if (out->capacity - out->size < sizeof(double) && !coco_buffer_room(out, 512))
      return json_out_of_memory(json);
    at = json_number(json, at, (double *)(out->data + out->size));
    out->size += sizeof(double);
  }
  return at;
}

/* Raises *longest to the count of the polygon's numbers. */
static const char *read_polygon(json_reader *json, const char *at, coco_buffer *out, size_t *longest) {
  double length = 0;
  int64_t place = coco_buffer_add(out, &length, sizeof length);
  at = place < 0 ? json_out_of_memory(json) : coco_read_numbers(json, at, out);
  size_t count = (out->size - (size_t)place) / sizeof length - 1;
  if (at) *(double *)(out->data + place) = (double)count;
  if (count > *longest) *longest = count;
  return at;
}

/* Real masks have slivers of one or two corners beside their polygons. A mask of nothing else would have no
 * pixels, and is most often a box. */
static const char *read_polygons(json_reader *json, const char *at, coco_buffer *out) {
  int more = 0;
  size_t longest = 0;
  const char *p = json_enter(json, at, '[', &more);
  if (*p != '[')
    p = read_polygon(json, at, out, &longest); /* one polygon, without the list round it */
  else
    while (p && more) p = json_next(json, read_polygon(json, p, out, &longest), ']', &more);
  if (!p || longest >= 6) return p;
  if (longest < 4) return json_reject(json, at, "'segmentation' has no polygon of three corners or more");
  return json_reject(json, at,
                     "'segmentation' holds %d numbers, like a box [x, y, width, height], but a polygon needs "
                     "three corners; a box goes in 'bbox'",
                     (int)longest);
}

static const char *read_run_lengths(json_reader *json, const char *at, coco_buffer *out, coco_shape *shape) {
  int more = 0;
  int64_t count = 0;
  if (*at == '"') {
    const char *text;
    shape->kind = COCO_PACKED;
    at = json_string(json, at, &text, &count);
    return at && coco_buffer_add(out, text, (size_t)count) < 0 ? json_out_of_memory(json) : at;
  }
  shape->kind = COCO_COUNTS;
  for (at = json_enter(json, at, '[', &more); at && more; at = json_next(json, at, ']', &more)) {
    at = coco_read_count(json, at, "counts", &count);
    uint32_t length = (uint32_t)count;
    if (coco_buffer_add(out, &length, sizeof length) < 0) return json_out_of_memory(json);
  }
  return at;
}

static const char *read_size(json_reader *json, const char *at, coco_shape *shape) {
  int more = 0;
  const char *p = json_enter(json, at, '[', &more);
  for (int i = 0; p && i < 2; i++) {
    if (more)
      p = json_next(json, coco_read_count(json, p, "size", i ? &shape->width : &shape->height), ']', &more);
    if (p && more == i) return json_reject(json, at, "'size' must hold 2 numbers: height, width");
  }
  return p;
}

static const char *read_rle(json_reader *json, const char *at, coco_buffer *out, coco_shape *shape) {
  static const char *const rle_keys[] = {"counts", "size", NULL};
  int more = 0, key;
  size_t start = out->size;
  const char *p = json_enter(json, at, '{', &more);
  for (; p && more; p = json_next(json, p, '}', &more)) {
    p = json_key(json, p, rle_keys, &key);
    if (p && key == 0) out->size = start;
    if (p)
      p = key == 0   ? read_run_lengths(json, p, out, shape)
          : key == 1 ? read_size(json, p, shape)
                     : json_skip(json, p);
  }
  if (p && (shape->kind == COCO_POLYGONS || shape->height < 0))
    return json_reject(json, at, "a run-length mask needs 'size' and 'counts'");
  return p;
}

int coco_read_shape(json_reader *json, const char *at, const double *box, coco_buffer *out) {
  coco_shape shape = {COCO_POLYGONS, 0, -1, -1};
  int64_t place = coco_buffer_add(out, &shape, sizeof shape);
  if (place < 0) return json_out_of_memory(json) != NULL;
  if (at) {
    if (!(*at == '[' ? read_polygons(json, at, out) : read_rle(json, at, out, &shape))) return 0;
  } else {
    double right = box[0] + box[2], bottom = box[1] + box[3];
    double corners[] = {8, box[0], box[1], box[0], bottom, right, bottom, right, box[1]};
    if (coco_buffer_add(out, corners, sizeof corners) < 0) return json_out_of_memory(json) != NULL;
  }
  shape.bytes = (int64_t)(out->size - sizeof shape) - place;
  memcpy(out->data + place, &shape, sizeof shape);
  return coco_buffer_add(out, "\0\0\0\0\0\0\0", -out->size % 8) >= 0 || json_out_of_memory(json);
}
