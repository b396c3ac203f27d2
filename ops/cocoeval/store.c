/* Growing buffers, a radix sort, and the tables that number images and categories. */
#include "coco.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *coco_buffer_room(coco_buffer *buffer, size_t more) {
  if (!buffer->data || more > buffer->capacity - buffer->size) {
    size_t capacity = buffer->size + (more > buffer->size ? more : buffer->size) + 256;
    char *data = realloc(buffer->data, capacity);
    if (!data) return NULL;
    buffer->data = data;
    buffer->capacity = capacity;
  }
  return buffer->data + buffer->size;
}

int64_t coco_buffer_add(coco_buffer *buffer, const void *bytes, size_t size) {
  void *room = coco_buffer_room(buffer, size);
  if (!room) return -1;
  if (size) memcpy(room, bytes, size);
  buffer->size += size;
  return (int64_t)(buffer->size - size);
}

static void insertion_sort(const coco_keyed *from, coco_keyed *to, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    coco_keyed item = from[i];
    int64_t j = i;
    for (; j > 0 && to[j - 1].key > item.key; j--) to[j] = to[j - 1];
    to[j] = item;
  }
}

/* Spreads the keys' range over buckets, sorts the large ones likewise, and leaves the rest to one insertion
 * pass. Each level uses up at least five bits of the range, which bounds the depth. */
void coco_sort(coco_keyed *items, coco_keyed *scratch, int64_t count) {
  enum { SMALL = 16, MOST_BUCKETS = 2048 };
  if (count <= SMALL) {
    insertion_sort(items, items, count);
    return;
  }
  uint64_t low = UINT64_MAX, high = 0, buckets = 32;
  for (int64_t i = 0; i < count; i++) {
    low = items[i].key < low ? items[i].key : low;
    high = items[i].key > high ? items[i].key : high;
  }
  if (low == high) return;
  while (buckets < MOST_BUCKETS && buckets < 2 * (uint64_t)count) buckets *= 2;
  int shift = 0;
  while ((high - low) >> shift >> 8 >= buckets) shift += 8;
  while ((high - low) >> shift >= buckets) shift++;
  uint32_t ends[MOST_BUCKETS + 1];
  memset(ends, 0, (buckets + 1) * sizeof *ends);
  for (int64_t i = 0; i < count; i++) ends[((items[i].key - low) >> shift) + 1]++;
  for (uint64_t b = 1; b < buckets; b++) ends[b] += ends[b - 1];
  for (int64_t i = 0; i < count; i++) scratch[ends[(items[i].key - low) >> shift]++] = items[i];
  for (uint64_t b = 0, start = 0; b < buckets; start = ends[b++])
    if (ends[b] - start > SMALL) coco_sort(scratch + start, items + start, (int64_t)(ends[b] - start));
  insertion_sort(scratch, items, count);
}

static uint64_t hash_id(const coco_id *id) {
  uint64_t hash = id->numeric ? (uint64_t)id->number : 0xcbf29ce484222325u;
  for (int64_t i = 0; !id->numeric && i < id->length; i++)
    hash = (hash ^ (uint8_t)id->text[i]) * 0x100000001b3u;
  return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u >> 32;
}

int32_t coco_table_find(const coco_table *table, const coco_id *id) {
  if (!table->slots) return -1;
  for (uint64_t slot = hash_id(id);; slot++) {
    int32_t number = table->slots[slot & (table->slot_count - 1)] - 1;
    if (number < 0) return -1;
    const coco_entry *entry = COCO_ENTRY(table, number);
    if (entry->numeric != id->numeric) continue;
    if (id->numeric ? entry->number == id->number
                    : entry->text_length == id->length &&
                          memcmp(table->strings.data + entry->text, id->text, (size_t)id->length) == 0)
      return number;
  }
}

static void place_entry(coco_table *table, int32_t number) {
  uint64_t slot = COCO_ENTRY(table, number)->hash;
  while (table->slots[slot & (table->slot_count - 1)]) slot++;
  table->slots[slot & (table->slot_count - 1)] = number + 1;
}

static int grow_slots(coco_table *table) {
  int64_t count = table->slot_count ? table->slot_count * 2 : 1024;
  int32_t *slots = count <= INT32_MAX ? calloc((size_t)count, sizeof *slots) : NULL;
  if (!slots) return 0;
  free(table->slots);
  table->slots = slots;
  table->slot_count = count;
  for (int32_t number = 0; number < table->count; number++) place_entry(table, number);
  return 1;
}

int32_t coco_table_add(coco_table *table, const coco_id *id) {
  int32_t number = coco_table_find(table, id);
  if (number >= 0) return number;
  if (table->count * 4 >= table->slot_count && !grow_slots(table)) return -1;
  coco_entry entry = {id->number, -1, id->length, 0, 0, -1, -1, hash_id(id), id->numeric, 0, -1};
  if (id->text) entry.text = coco_buffer_add(&table->strings, id->text, (size_t)id->length);
  if ((id->text && entry.text < 0) || coco_buffer_add(&table->entries, &entry, sizeof entry) < 0) return -1;
  number = (int32_t)table->count++;
  place_entry(table, number);
  return number;
}

void coco_table_id(const coco_table *table, int32_t number, coco_id *id) {
  const coco_entry *entry = COCO_ENTRY(table, number);
  id->text = entry->text < 0 ? NULL : table->strings.data + entry->text;
  id->length = entry->text_length;
  id->number = entry->number;
  id->numeric = entry->numeric;
}

typedef struct ranked_id {
  coco_id id;
  int32_t entry;
} ranked_id;

/* Numbers first; then strings by their bytes, as Python sorts them. The order settles ties between scores. */
static int compare_ids(const void *left, const void *right) {
  const coco_id *a = left, *b = right;
  if (!a->text != !b->text) return a->text ? 1 : -1;
  if (!a->text) return (a->number > b->number) - (a->number < b->number);
  int order = memcmp(a->text, b->text, (size_t)(a->length < b->length ? a->length : b->length));
  return order ? order : (a->length > b->length) - (a->length < b->length);
}

int coco_table_rank(coco_table *table) {
  ranked_id *ids = malloc((size_t)(table->count + 1) * sizeof *ids);
  if (!ids) return 0;
  table->ranked = 0;
  for (int32_t number = 0; number < table->count; number++) {
    if (!COCO_ENTRY(table, number)->listed) continue;
    ids[table->ranked].entry = number;
    coco_table_id(table, number, &ids[table->ranked++].id);
  }
  qsort(ids, (size_t)table->ranked, sizeof *ids, compare_ids);
  for (int32_t rank = 0; rank < table->ranked; rank++) COCO_ENTRY(table, ids[rank].entry)->rank = rank;
  free(ids);
  return 1;
}

void coco_table_free(coco_table *table) {
  free(table->entries.data);
  free(table->strings.data);
  free(table->slots);
}

const char *coco_id_show(const coco_id *id, char *text, size_t size) {
  if (id->text)
    snprintf(text, size, "\"%.*s\"", (int)(id->length < (int64_t)size - 3 ? id->length : (int64_t)size - 3),
             id->text);
  else
    snprintf(text, size, "%lld", (long long)id->number);
  return text;
}

kiln_status coco_fail_image(const coco_data *data, int32_t image, const char *subject, const char *problem) {
  coco_id id;
  char shown[128];
  coco_table_id(&data->images, image, &id);
  return kiln_fail("%s of image %s: %s", subject, coco_id_show(&id, shown, sizeof shown), problem);
}
