/* A record is read in two steps. The first walks it, converts the fields that every record has, and notes
 * where the others lie. The second, which knows that the record is whole and well formed, reads those that
 * are needed. */
#include "record.h"

enum {
  IMAGE_ID,
  CATEGORY_ID,
  BBOX,
  SCORE,
  AREA,
  ISCROWD,
  SEGMENTATION,
  KEYPOINTS,
  NUM_KEYPOINTS,
  ID,
  HEIGHT,
  WIDTH,
  NAME,
  FIELDS
};

static const char *const keys[] = {
    "image_id",  "category_id",   "bbox", "score",  "area",  "iscrowd", "segmentation",
    "keypoints", "num_keypoints", "id",   "height", "width", "name",    NULL};

/* The fields of each kind of record. Elsewhere the same key may mean something else: a category's `keypoints`
 * are their names. */
enum {
  OBJECT_FIELDS = 1 << IMAGE_ID | 1 << CATEGORY_ID | 1 << BBOX | 1 << SEGMENTATION | 1 << KEYPOINTS,
  RESULT_FIELDS = OBJECT_FIELDS | 1 << SCORE,
  TRUTH_FIELDS = OBJECT_FIELDS | 1 << AREA | 1 << ISCROWD | 1 << NUM_KEYPOINTS,
  IMAGE_FIELDS = 1 << ID | 1 << HEIGHT | 1 << WIDTH,
  CATEGORY_FIELDS = 1 << ID | 1 << NAME
};

typedef struct record {
  const char *start;
  const char *at[FIELDS]; /* each field's value; null if it is absent, null or an empty list */
  coco_id ids[2];         /* by IMAGE_ID and CATEGORY_ID */
  coco_object object;
} record;

JSON_INLINE const char *read_key(json_reader *json, const char *at, int *field) {
#define TRY_KEY(text, value)                                                                                 \
  if (at[1] == (text)[1] && memcmp(at, text, sizeof(text) - 1) == 0) {                                       \
    at += sizeof(text) - 1;                                                                                  \
    JSON_SKIP_SPACE(at);                                                                                     \
    *field = value;                                                                                          \
    return at;                                                                                               \
  }
  TRY_KEY("\"image_id\":", IMAGE_ID)
  TRY_KEY("\"category_id\":", CATEGORY_ID)
  TRY_KEY("\"bbox\":", BBOX)
  TRY_KEY("\"score\":", SCORE)
  TRY_KEY("\"area\":", AREA)
  TRY_KEY("\"id\":", ID)
  TRY_KEY("\"iscrowd\":", ISCROWD)
  return json_key(json, at, keys, field);
}

static const char *read_unusual_id(json_reader *json, const char *at, coco_id *id) {
  double value;
  id->number = 0;
  if (*at == '"') {
    at = json_text(json, at, &id->text, &id->length);
    if (at && id->text == json->text.data) json->text.data[id->length] = 0;
    id->numeric = at && coco_plain_integer(id->text, &id->number) == id->text + id->length;
    return at;
  }
  if (*at != '-' && !JSON_IS_DIGIT(*at)) return json_expected(json, at, "an id (an integer or a string)");
  const char *after = json_number(json, at, &value), *p = at + 1;
  if (!after) return NULL;
  while (JSON_IS_DIGIT(*p)) p++;
  if (value > -9e18 && value < 9e18 && value == (double)(int64_t)value) {
    id->number = (int64_t)value;
  } else if (*p != '.' && (*p | 0x20) != 'e') { /* too long for 64 bits, as some hashes are */
    id->text = at;
    id->length = p - at;
    id->numeric = 0;
  } else {
    return after == json->end && !json->drained ? after
                                                : json_reject(json, at, "an id must be a whole number");
  }
  return after;
}

JSON_INLINE const char *read_id(json_reader *json, const char *at, coco_id *id) {
  const char *after = coco_plain_integer(at, &id->number);
  id->text = NULL;
  id->length = 0;
  id->numeric = 1;
  if (!after || *after == '.' || (*after | 0x20) == 'e') return read_unusual_id(json, at, id);
  JSON_SKIP_SPACE(after);
  return after;
}

JSON_INLINE const char *read_box(json_reader *json, const char *at, record *fields) {
  int more = 0, count = 0;
  const char *p = json_enter(json, at, '[', &more);
  for (; p && more && count < 4; count++)
    p = json_next(json, json_number(json, p, fields->object.box + count), ']', &more);
  if (p && count == 0) fields->at[BBOX] = NULL;
  if (p && (more || count % 4))
    return json_reject(json, at, "'bbox' must hold 4 numbers: x, y, width, height");
  return p;
}

JSON_INLINE const char *read_field(coco_parser *parser, const char *at, int field, record *fields) {
  json_reader *json = &parser->json;
  fields->at[field] = *at == 'n' ? NULL : at;
  switch (fields->at[field] ? field : -1) {
  case IMAGE_ID:
  case CATEGORY_ID: return read_id(json, at, &fields->ids[field]);
  case BBOX: return read_box(json, at, fields);
  case SCORE: return json_number(json, at, &fields->object.score);
  default: break;
  }
  int more = 1;
  if (*at == '[' && json_enter(json, at, '[', &more) && !more) fields->at[field] = NULL;
  if (field != KEYPOINTS || !fields->at[field] || parser->data->kind != COCO_KEYPOINTS)
    return json_skip(json, at);
  parser->keypoints.size = 0;
  return coco_read_numbers(json, at, &parser->keypoints);
}

JSON_INLINE const char *walk_record(coco_parser *parser, const char *at, int wanted, record *fields) {
  json_reader *json = &parser->json;
  int more = 0, field;
  fields->start = at;
  fields->ids[IMAGE_ID].text = fields->ids[CATEGORY_ID].text = NULL;
  for (int i = 0; i < FIELDS; i++) fields->at[i] = NULL;
  memset(&fields->object, 0, sizeof fields->object);
  for (at = json_enter(json, at, '{', &more); at && more; at = json_next(json, at, '}', &more)) {
    at = read_key(json, at, &field);
    if (!at) break;
    at = field >= 0 && wanted >> field & 1 ? read_field(parser, at, field, fields) : json_skip(json, at);
  }
  return json_next(json, at, ']', &parser->more);
}

#define WILL_RUN_AGAIN(json, after) (!(after) || ((after) == (json)->end && !(json)->drained))

static int store_shape(coco_parser *parser, const record *fields) {
  return coco_read_shape(&parser->json, fields->at[SEGMENTATION], fields->object.box, &parser->list->details);
}

/* Sets the box round the keypoints at `at`, and counts the labelled ones. They stay as the record's detail if
 * keypoints are being evaluated. */
static int store_keypoints(coco_parser *parser, const char *at, double *box, int64_t *labelled) {
  coco_buffer *numbers = &parser->keypoints;
  int wanted = parser->data->kind == COCO_KEYPOINTS; /* if so, the walk has read them */
  if (!wanted) numbers->size = 0;
  if (!wanted && !coco_read_numbers(&parser->json, at, numbers)) return 0;
  int64_t count = (int64_t)(numbers->size / sizeof(double)), expected = parser->data->keypoints * 3;
  if (wanted ? count != expected : count % 3 != 0)
    return json_reject(&parser->json, at,
                       "'keypoints' holds %lld numbers, but %lld keypoints take %lld "
                       "(the option sigmas sets how many there are)",
                       (long long)count, (long long)expected / 3, (long long)expected) != NULL;
  const double *values = (const double *)numbers->data;
  for (int axis = 0; axis < 2; axis++) {
    double low = values[axis], high = low;
    for (int64_t i = axis; i < count; i += 3) {
      low = values[i] < low ? values[i] : low;
      high = values[i] > high ? values[i] : high;
    }
    box[axis] = low;
    box[axis + 2] = high - low;
  }
  for (int64_t i = 2; i < count; i += 3) *labelled += values[i] > 0;
  return !wanted || coco_buffer_add(&parser->list->details, values, numbers->size) >= 0 ||
         json_out_of_memory(&parser->json);
}

/* Takes the result's box and area from its mask. */
static int measure_mask(coco_parser *parser, record *fields) {
  coco_buffer *out = &parser->list->details;
  const coco_entry *image = COCO_ENTRY(&parser->data->images, fields->object.image);
  size_t place = parser->data->kind == COCO_SEGM ? (size_t)fields->object.detail * 8 : out->size;
  if (parser->data->kind != COCO_SEGM && !store_shape(parser, fields)) return 0;
  parser->mask.runs.size = 0;
  const char *problem =
      coco_mask_decode(&parser->mask, (coco_shape *)(out->data + place), image->height, image->width);
  if (problem) return json_reject(&parser->json, fields->at[SEGMENTATION], "%s", problem) != NULL;
  if (parser->data->kind == COCO_BBOX) coco_mask_box(&parser->mask, fields->object.box);
  fields->object.area = (double)parser->mask.area;
  if (parser->data->kind != COCO_SEGM) out->size = place;
  return 1;
}

static int lacks(json_reader *json, const record *fields, const char *noun, const char *key) {
  return json_reject(json, fields->start, "this %s has no '%s'", noun, key) != NULL;
}

JSON_INLINE const char *keep_object(coco_parser *parser, const record *fields, const char *after) {
  coco_buffer *objects = &parser->list->objects;
  if (parser->list->details.size / 8 > UINT32_MAX)
    return json_reject(&parser->json, NULL, "over 32 GiB of masks");
  if (objects->capacity - objects->size < sizeof(coco_object) &&
      !coco_buffer_room(objects, sizeof(coco_object)))
    return json_out_of_memory(&parser->json);
  *(coco_object *)(objects->data + objects->size) = fields->object;
  objects->size += sizeof(coco_object);
  return after;
}

/* An id with escapes was decoded into the reader's one buffer, which later strings have since used. */
JSON_INLINE const coco_id *settled_id(json_reader *json, record *fields, int field) {
  if (fields->ids[field].text) read_id(json, fields->at[field], &fields->ids[field]);
  return &fields->ids[field];
}

/* As in pycocotools, a result's area is that of its box, else of its mask, else of its keypoints' extent. */
static int shape_result(coco_parser *parser, record *fields) {
  coco_object *object = &fields->object;
  int kind = parser->data->kind, by_mask = !fields->at[BBOX] && fields->at[SEGMENTATION];
  int64_t labelled = 0;
  double extent[4];
  if (kind == COCO_KEYPOINTS && !fields->at[KEYPOINTS])
    return lacks(&parser->json, fields, "result", "keypoints");
  if (!fields->at[BBOX] && !by_mask && (kind == COCO_SEGM || !fields->at[KEYPOINTS]))
    return lacks(&parser->json, fields, "result", kind == COCO_SEGM ? "segmentation" : "bbox");
  if (kind == COCO_SEGM && !store_shape(parser, fields)) return 0;
  if (kind == COCO_KEYPOINTS || (!fields->at[BBOX] && !by_mask))
    if (!store_keypoints(parser, fields->at[KEYPOINTS], fields->at[BBOX] ? extent : object->box, &labelled))
      return 0;
  object->area = object->box[2] * object->box[3];
  return !by_mask || measure_mask(parser, fields);
}

const char *coco_parse_result(json_reader *json, const char *at, void *user) {
  coco_parser *parser = user;
  record fields;
  coco_object *object = &fields.object;
  char shown[128];
  const char *after = walk_record(parser, at, RESULT_FIELDS, &fields);
  if (WILL_RUN_AGAIN(json, after)) return after;
  if (!fields.at[IMAGE_ID] || !fields.at[CATEGORY_ID] || !fields.at[SCORE]) {
    lacks(json, &fields, "result",
          !fields.at[IMAGE_ID] ? "image_id"
          : fields.at[SCORE]   ? "category_id"
                               : "score");
    return NULL;
  }
  const coco_table *images = &parser->data->images, *categories = &parser->data->categories;
  object->image = coco_table_find(images, settled_id(json, &fields, IMAGE_ID));
  if (object->image < 0 || !COCO_ENTRY(images, object->image)->listed)
    return json_reject(json, fields.at[IMAGE_ID],
                       "this result is for image %s, which the ground truth does not list",
                       coco_id_show(&fields.ids[IMAGE_ID], shown, sizeof shown));
  object->category = coco_table_find(categories, settled_id(json, &fields, CATEGORY_ID));
  if (object->category < 0 || !COCO_ENTRY(categories, object->category)->listed) {
    parser->unknown_categories++;
    return after;
  }
  object->detail = (uint32_t)(parser->list->details.size / 8);
  if (parser->data->kind == COCO_BBOX && fields.at[BBOX])
    object->area = object->box[2] * object->box[3];
  else if (!shape_result(parser, &fields))
    return NULL;
  return keep_object(parser, &fields, after);
}

static int read_flag(json_reader *json, const char *at, int *flag) {
  double value = at && *at == 't';
  if (at && *at != 't' && *at != 'f' && !json_number(json, at, &value)) return 0;
  *flag = value != 0;
  return 1;
}

/* An annotation without keypoints is ignored, so its detail needs only to exist. */
static int store_truth_keypoints(coco_parser *parser, record *fields) {
  int64_t labelled = 0;
  double extent[4];
  if (fields->at[KEYPOINTS]) {
    if (!store_keypoints(parser, fields->at[KEYPOINTS], extent, &labelled)) return 0;
  } else {
    const double unlabelled[3] = {0};
    for (int64_t i = 0; i < parser->data->keypoints; i++)
      if (coco_buffer_add(&parser->list->details, unlabelled, sizeof unlabelled) < 0)
        return json_out_of_memory(&parser->json) != NULL;
  }
  int counted = labelled > 0;
  if (fields->at[NUM_KEYPOINTS] && !read_flag(&parser->json, fields->at[NUM_KEYPOINTS], &counted)) return 0;
  if (!counted) fields->object.flags |= COCO_IGNORED;
  return 1;
}

/* What an annotation lacks of its box and area comes from its mask, once every image's size is known. */
static int shape_truth(coco_parser *parser, record *fields) {
  coco_object *object = &fields->object;
  int kind = parser->data->kind, crowd;
  if (!read_flag(&parser->json, fields->at[ISCROWD], &crowd)) return 0;
  if (fields->at[AREA] && !json_number(&parser->json, fields->at[AREA], &object->area)) return 0;
  object->flags = (crowd ? COCO_CROWD | COCO_IGNORED : 0) | (fields->at[BBOX] ? COCO_HAS_BOX : 0);
  object->detail = (uint32_t)(parser->list->details.size / 8);
  if (!fields->at[AREA]) object->area = object->box[2] * object->box[3];
  if (fields->at[AREA] || (fields->at[BBOX] && kind != COCO_SEGM)) object->flags |= COCO_HAS_AREA;
  if (kind == COCO_SEGM && !fields->at[SEGMENTATION])
    return lacks(&parser->json, fields, "annotation", "segmentation");
  if (!fields->at[BBOX] && (kind == COCO_KEYPOINTS || !fields->at[SEGMENTATION]))
    return lacks(&parser->json, fields, "annotation", "bbox");
  if (kind == COCO_KEYPOINTS) return store_truth_keypoints(parser, fields);
  return (kind == COCO_BBOX && fields->at[BBOX]) || store_shape(parser, fields);
}

const char *coco_parse_truth(json_reader *json, const char *at, void *user) {
  coco_parser *parser = user;
  record fields;
  const char *after = walk_record(parser, at, TRUTH_FIELDS, &fields);
  if (WILL_RUN_AGAIN(json, after)) return after;
  if (!fields.at[IMAGE_ID] || !fields.at[CATEGORY_ID]) {
    lacks(json, &fields, "annotation", fields.at[IMAGE_ID] ? "category_id" : "image_id");
    return NULL;
  }
  fields.object.image = coco_table_add(&parser->data->images, settled_id(json, &fields, IMAGE_ID));
  fields.object.category = coco_table_add(&parser->data->categories, settled_id(json, &fields, CATEGORY_ID));
  if (fields.object.image < 0 || fields.object.category < 0) return json_out_of_memory(json);
  return shape_truth(parser, &fields) ? keep_object(parser, &fields, after) : NULL;
}

/* Lists the record's id in the table. Its spelling there, as a number or a string, decides how it sorts. */
static coco_entry *list_entry(json_reader *json, const record *fields, coco_table *table, const char *noun) {
  coco_id id = {0};
  if (!(fields->at[ID] ? read_id(json, fields->at[ID], &id) != NULL : lacks(json, fields, noun, "id")))
    return NULL;
  int32_t number = coco_table_add(table, &id);
  int64_t text = id.text ? coco_buffer_add(&table->strings, id.text, (size_t)id.length) : -1;
  if (number < 0 || (id.text && text < 0)) {
    json_out_of_memory(json);
    return NULL;
  }
  coco_entry *entry = COCO_ENTRY(table, number);
  entry->listed = 1;
  entry->text = text;
  entry->text_length = id.length;
  return entry;
}

const char *coco_parse_image(json_reader *json, const char *at, void *user) {
  coco_parser *parser = user;
  record fields;
  const char *after = walk_record(parser, at, IMAGE_FIELDS, &fields);
  if (WILL_RUN_AGAIN(json, after)) return after;
  coco_entry *image = list_entry(json, &fields, &parser->data->images, "image");
  if (!image) return NULL;
  /* Only polygons need the size, and they say so if it is unusable. */
  if (fields.at[HEIGHT]) coco_read_count(json, fields.at[HEIGHT], "height", &image->height);
  if (fields.at[WIDTH]) coco_read_count(json, fields.at[WIDTH], "width", &image->width);
  return after;
}

const char *coco_parse_category(json_reader *json, const char *at, void *user) {
  coco_table *categories = &((coco_parser *)user)->data->categories;
  record fields;
  const char *after = walk_record(user, at, CATEGORY_FIELDS, &fields), *name;
  if (WILL_RUN_AGAIN(json, after)) return after;
  coco_entry *category = list_entry(json, &fields, categories, "category");
  if (!category) return NULL;
  if (!fields.at[NAME] || *fields.at[NAME] != '"') return after;
  if (!json_text(json, fields.at[NAME], &name, &category->name_length)) return NULL;
  category->name = coco_buffer_add(&categories->strings, name, (size_t)category->name_length);
  return category->name < 0 ? json_out_of_memory(json) : after;
}
