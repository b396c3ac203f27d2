/* Reads one record of a COCO file: an image, a category, an annotation or a result. */
#ifndef KILN_OPS_COCO_RECORD_H
#define KILN_OPS_COCO_RECORD_H

#include "json.h"

typedef struct coco_parser {
  json_reader json;
  coco_data *data; /* only read, while results are parsed */
  coco_list *list;
  int64_t unknown_categories;
  coco_mask mask;
  coco_buffer keypoints; /* of the current record, as doubles */
  int more;              /* another record follows */
} coco_parser;

/* Each is a json_unit whose user is the parser. It reads a record and the comma or bracket after it, and
 * keeps the record only once it is sure not to be run again. */
const char *coco_parse_image(json_reader *json, const char *at, void *user);
const char *coco_parse_category(json_reader *json, const char *at, void *user);
const char *coco_parse_truth(json_reader *json, const char *at, void *user);
const char *coco_parse_result(json_reader *json, const char *at, void *user);

/* A size or a run length: a whole number that fits 32 bits, however it is written. */
const char *coco_read_count(json_reader *json, const char *at, const char *name, int64_t *count);
/* Appends a list of numbers as doubles. */
const char *coco_read_numbers(json_reader *json, const char *at, coco_buffer *out);
/* Appends the segmentation at `at` as a coco_shape; if `at` is null, the box stands in. Returns 0 on failure.
 */
int coco_read_shape(json_reader *json, const char *at, const double *box, coco_buffer *out);

#endif
