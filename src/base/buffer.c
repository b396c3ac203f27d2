#include "base/buffer.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool buffer_reserve(buffer *bytes, size_t extra) {
  if (extra >= SIZE_MAX / 2 - bytes->size) return false;
  size_t needed = bytes->size + extra + 1;
  if (needed <= bytes->capacity) return true;
  size_t capacity = needed > 2 * bytes->capacity ? needed : 2 * bytes->capacity;
  char *data = realloc(bytes->data, capacity);
  if (!data) return false;
  data[bytes->size] = '\0';
  bytes->data = data;
  bytes->capacity = capacity;
  return true;
}

bool buffer_append(buffer *bytes, const void *data, size_t size) {
  if (!buffer_reserve(bytes, size)) return false;
  if (size) memcpy(bytes->data + bytes->size, data, size);
  bytes->size += size;
  bytes->data[bytes->size] = '\0';
  return true;
}

void buffer_free(buffer *bytes) {
  free(bytes->data);
  *bytes = (buffer){0};
}
