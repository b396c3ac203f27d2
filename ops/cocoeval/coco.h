/* The data of a COCO evaluation, as read.c makes it and score.c uses it. */
#ifndef KILN_OPS_COCO_H
#define KILN_OPS_COCO_H

#include <kiln/op.h>

enum { COCO_BBOX, COCO_SEGM, COCO_KEYPOINTS };

/* Bytes that grow. A zeroed one is empty. */
typedef struct coco_buffer {
  char *data;
  size_t size, capacity;
} coco_buffer;

/* Makes room for `more` bytes after the end and returns it, or null if memory has run out. */
void *coco_buffer_room(coco_buffer *buffer, size_t more);
/* Returns where the bytes went, or -1 if memory has run out. */
int64_t coco_buffer_add(coco_buffer *buffer, const void *bytes, size_t size);

typedef struct coco_keyed {
  uint64_t key, value;
} coco_keyed;

/* A stable sort by rising key. `scratch` is as long as `items`. */
void coco_sort(coco_keyed *items, coco_keyed *scratch, int64_t count);

/* An id as written. 42, 42.0 and "42" are one id. */
typedef struct coco_id {
  const char *text; /* null for a number */
  int64_t length;
  int64_t number;
  int numeric; /* `number` holds its value */
} coco_id;

/* Reads an integer that has no leading zero and fits 64 bits, and returns its end; else null. */
static inline const char *coco_plain_integer(const char *at, int64_t *number) {
  const char *start = at + (*at == '-'), *p = start;
  uint64_t digits = 0;
  for (; *p >= '0' && *p <= '9'; p++) digits = digits * 10 + (uint64_t)(*p - '0');
  if (p == start || p - start > 19 || digits > INT64_MAX || (*start == '0' && p - at > 1)) return NULL;
  *number = start == at ? (int64_t)digits : -(int64_t)digits;
  return p;
}

/* An image or a category. */
typedef struct coco_entry {
  int64_t number;
  int64_t text, text_length; /* in the table's strings; text is -1 for a number */
  int64_t name, name_length;
  int64_t height, width; /* -1 where not given */
  uint64_t hash;
  int32_t numeric;
  int32_t listed; /* it is to be evaluated */
  int32_t rank;   /* its place among the listed ones by rising id, or -1 */
} coco_entry;

typedef struct coco_table {
  coco_buffer entries, strings;
  int32_t *slots; /* open addressing: an entry's number plus one */
  int64_t slot_count, count, ranked;
} coco_table;

#define COCO_ENTRY(table, number) ((coco_entry *)(table)->entries.data + (number))

/* These two return the entry's number; -1 means that there is none, or that memory has run out. */
int32_t coco_table_find(const coco_table *table, const coco_id *id);
int32_t coco_table_add(coco_table *table, const coco_id *id);
void coco_table_id(const coco_table *table, int32_t entry, coco_id *id);
int coco_table_rank(coco_table *table);
void coco_table_free(coco_table *table);
/* Writes the id for a message, and returns `text`. */
const char *coco_id_show(const coco_id *id, char *text, size_t size);

enum { COCO_POLYGONS, COCO_COUNTS, COCO_PACKED };

/* Heads a stored mask. `bytes` follow: for polygons, doubles (each part's length, then its coordinates); for
 * counts, uint32 run lengths; for packed, the compressed string. */
typedef struct coco_shape {
  int64_t kind, bytes;
  int64_t height, width; /* -1 for polygons, which take the image's */
} coco_shape;

/* A mask as runs of pixels in column-major order. A zeroed one is ready for use. */
typedef struct coco_mask {
  coco_buffer runs; /* uint32 pairs: first, and one past the last */
  coco_buffer crossings, parts;
  int64_t height, width, area;
} coco_mask;

/* Appends the shape's runs to the mask's, and sets its size and area. Returns null, or what is wrong. */
const char *coco_mask_decode(coco_mask *mask, const coco_shape *shape, int64_t height, int64_t width);
void coco_mask_box(const coco_mask *mask, double *box);
int64_t coco_runs_overlap(const uint32_t *a, const uint32_t *a_end, const uint32_t *b, const uint32_t *b_end);
void coco_mask_free(coco_mask *mask);

enum { COCO_CROWD = 1, COCO_IGNORED = 2, COCO_HAS_BOX = 4, COCO_HAS_AREA = 8 };

/* An annotation or a result. */
typedef struct coco_object {
  double box[4];
  double area, score;
  int32_t image, category; /* entries of the two tables */
  uint32_t detail;         /* its shape or keypoints, in 8-byte words from the start of its list's details */
  uint32_t flags;
} coco_object;

typedef struct coco_list {
  coco_buffer objects, details;
} coco_list;

#define COCO_DETAIL(list, object) ((const void *)((list)->details.data + (size_t)(object)->detail * 8))

enum { COCO_MOST_LISTS = 16 };

typedef struct coco_data {
  int kind;
  int64_t keypoints; /* for each object */
  coco_table images, categories;
  coco_list truths;
  coco_list results[COCO_MOST_LISTS]; /* consecutive stretches of the file */
  int64_t unknown_categories;         /* results left out for that reason */
} coco_data;

/* Fails the call over something that belongs to an image. */
kiln_status coco_fail_image(const coco_data *data, int32_t image, const char *subject, const char *problem);

kiln_status coco_read_truths(coco_data *data, const char *path);
kiln_status coco_read_results(coco_data *data, const char *path);

/* Objects by category, and within it by image and then as they came. A key sorts by falling score. A value
 * has the object's list in its high half, and its place there in the low half. */
typedef struct coco_grouping {
  const coco_data *data;
  const coco_list *lists;
  int list_count;
  int pooled; /* every category is in one group */
  coco_keyed *items;
  int64_t *starts; /* for each category, and the end */
} coco_grouping;

#define COCO_LIST_OF(group, item) ((group)->lists + ((item)->value >> 32))
#define COCO_OBJECT_OF(group, item)                                                                          \
  ((const coco_object *)COCO_LIST_OF(group, item)->objects.data + (uint32_t)(item)->value)

/* Fills `items` and `starts`, which the caller frees. Returns 0 if memory has run out. */
int coco_group(coco_grouping *group);

enum { COCO_RECALLS = 101, COCO_MOST_THRESHOLDS = 64 };

typedef struct coco_settings {
  const double *thresholds, *areas, *sigmas; /* areas: low, high, low, high... */
  const int64_t *max_dets;                   /* rising */
  int64_t threshold_count, area_count, max_det_count;
  int pool_categories;
} coco_settings;

/* Fills precision [T, R, K, A, M], and recall and ap [T, K, A, M]. */
kiln_status coco_score(const coco_data *data, const coco_settings *settings, double *precision,
                       double *recall, double *ap);

#endif
