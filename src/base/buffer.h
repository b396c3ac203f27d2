/* Growable bytes. A zeroed buffer is empty, and one that holds anything is followed by a NUL. */
#ifndef KILN_BASE_BUFFER_H
#define KILN_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct buffer {
  char *data;
  size_t size, capacity;
} buffer;

/* These return false, with the buffer unchanged, when memory runs out. */
bool buffer_reserve(buffer *bytes, size_t extra);
bool buffer_append(buffer *bytes, const void *data, size_t size);

void buffer_free(buffer *bytes);

#endif
