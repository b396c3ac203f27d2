#include "remote/link.h"

#include <stdint.h>
#include <string.h>

#include "os/clock.h"

/* A header is "Kn", the kind, its complement, and the size in four bytes with the lowest first. */
enum { HEADER_BYTES = 8 };
enum { READ_BYTES = 16 << 10, KEPT_BYTES = 4 << 20, SIDE_LIMIT = 16 << 20 };

static bool is_near(const remote_link *link) {
  return link->ends.child != 0;
}

static bool collect_side(remote_link *link) {
  char text[READ_BYTES];
  ptrdiff_t count = channel_read_side(&link->ends, text, sizeof text);
  if (count > 0 && link->side.size < SIDE_LIMIT) buffer_append(&link->side, text, (size_t)count);
  return count > 0;
}

static ptrdiff_t read_input(remote_link *link, void *bytes, size_t size, double seconds) {
  if (is_near(link)) {
    int ready = channel_wait(&link->ends, CHANNEL_INPUT | CHANNEL_SIDE | CHANNEL_GONE, seconds);
    if (ready & CHANNEL_SIDE) collect_side(link);
    if (!(ready & CHANNEL_INPUT)) return ready & CHANNEL_GONE ? -1 : 0;
  }
  ptrdiff_t count = channel_read(&link->ends, bytes, size);
  if (count > 0) link->progress += (size_t)count;
  if (count == 0 && !is_near(link)) channel_wait(&link->ends, CHANNEL_INPUT, seconds);
  return count;
}

static void drop_used(remote_link *link) {
  buffer *received = &link->received;
  if (!link->used) return;
  memmove(received->data, received->data + link->used, received->size - link->used);
  received->size -= link->used;
  link->used = 0;
  if (!received->size && received->capacity > KEPT_BYTES) buffer_free(received);
}

bool link_fill(remote_link *link, double seconds) {
  buffer *received = &link->received;
  drop_used(link);
  size_t wanted = received->size > READ_BYTES ? received->size : READ_BYTES;
  if (!buffer_reserve(received, wanted)) return false;
  ptrdiff_t count = read_input(link, received->data + received->size, wanted, seconds);
  if (count > 0) received->size += (size_t)count;
  return count >= 0;
}

static frame receive_data(remote_link *link, double seconds, void *data, size_t room) {
  if (data && link->data_left > room) return (frame){.kind = FRAME_GARBLED};
  if (!data && link->used == link->received.size && !link_fill(link, seconds))
    return (frame){.kind = FRAME_ENDED};
  size_t size = link->received.size - link->used;
  if (size > link->data_left) size = link->data_left;
  if (size && data) memcpy(data, link->received.data + link->used, size);
  link->used += size;
  if (!size && data) {
    ptrdiff_t count = read_input(link, data, link->data_left, seconds);
    if (count < 0) return (frame){.kind = FRAME_ENDED};
    size = (size_t)count;
  }
  link->data_left -= size;
  return (frame){size ? FRAME_DATA : FRAME_NONE, NULL, size};
}

/* The frame at the start of what has been received. Of a data frame it takes only the header. */
static frame take_frame(remote_link *link) {
  size_t available = link->received.size - link->used;
  if (available < HEADER_BYTES) return (frame){.kind = FRAME_NONE};
  const unsigned char *header = (const unsigned char *)link->received.data + link->used;
  size_t size = 0;
  for (int i = HEADER_BYTES - 1; i >= 4; i--) size = size << 8 | header[i];
  bool is_known = header[2] && strchr("QFCDREPBN", header[2]) && (header[2] ^ header[3]) == UINT8_MAX;
  if (memcmp(header, "Kn", 2) != 0 || !is_known || size > FRAME_MAX_BYTES)
    return (frame){.kind = FRAME_GARBLED};
  if (header[2] == FRAME_DATA) {
    link->used += HEADER_BYTES;
    link->data_left = size;
    return (frame){.kind = size ? FRAME_DATA : FRAME_GARBLED};
  }
  if (available - HEADER_BYTES < size) return (frame){.kind = FRAME_NONE};
  link->used += HEADER_BYTES + size;
  return (frame){header[2], (const char *)header + HEADER_BYTES, size};
}

frame link_receive(remote_link *link, double seconds, void *data, size_t room) {
  if (link->data_left) return receive_data(link, seconds, data, room);
  frame found = take_frame(link);
  if (found.kind == FRAME_NONE)
    found = link_fill(link, seconds) ? take_frame(link) : (frame){.kind = FRAME_ENDED};
  return found.kind == FRAME_DATA ? receive_data(link, 0, data, room) : found;
}

typedef struct span {
  const char *bytes;
  size_t size;
} span;

static size_t advance(span *left, size_t count) {
  size_t taken = count < left->size ? count : left->size;
  if (taken) left->bytes += taken, left->size -= taken;
  return count - taken;
}

/* Leaves the two spans with whatever was not written in time. */
static void write_spans(remote_link *link, span *head, span *rest, double seconds) {
  double deadline = 0;
  while (!link->is_broken) {
    ptrdiff_t count = channel_write(&link->ends, head->bytes, head->size, rest->bytes, rest->size);
    link->is_broken = count < 0;
    if (count > 0 && is_near(link)) link->progress += (size_t)count;
    if (count > 0) advance(rest, advance(head, (size_t)count));
    if (count < 0 || head->size + rest->size == 0) return;
    if (!is_near(link)) {
      channel_wait(&link->ends, CHANNEL_OUTPUT, 1);
      continue;
    }
    if (deadline == 0) deadline = clock_seconds() + seconds;
    if (clock_seconds() >= deadline) return;
    int ready = channel_wait(&link->ends, CHANNEL_OUTPUT | CHANNEL_SIDE | CHANNEL_GONE, seconds);
    if (ready & CHANNEL_SIDE) collect_side(link);
    link->is_broken = ready & CHANNEL_GONE;
  }
}

bool link_flush(remote_link *link, double seconds) {
  if (!link->unsent.size) return true;
  span left = {link->unsent.data + link->flushed, link->unsent.size - link->flushed};
  write_spans(link, &left, &(span){0}, seconds);
  link->flushed = link->unsent.size - left.size;
  if (left.size && !link->is_broken) return false;
  buffer_free(&link->unsent);
  link->flushed = 0;
  return true;
}

void link_send(remote_link *link, frame_kind kind, const void *bytes, size_t size, double seconds) {
  char header[HEADER_BYTES] = {'K', 'n', (char)kind, (char)~kind};
  for (int i = 4; i < HEADER_BYTES; i++) header[i] = (char)(size >> 8 * (i - 4));
  span head = {header, sizeof header}, rest = {bytes, size};
  if (link_flush(link, seconds)) write_spans(link, &head, &rest, seconds);
  if (link->is_broken) return;
  if (head.size && !buffer_append(&link->unsent, head.bytes, head.size)) link->is_broken = true;
  if (rest.size && !buffer_append(&link->unsent, rest.bytes, rest.size)) link->is_broken = true;
}

int link_close(remote_link *link, double seconds) {
  channel_finish(&link->ends);
  double deadline = clock_seconds() + seconds;
  while (channel_has_child(&link->ends) && clock_seconds() < deadline) {
    link->used = link->received.size; /* a child that is writing can only end once that has been read */
    if (!link_fill(link, 2e-3)) clock_sleep(5e-4);
  }
  while (is_near(link) && link->side.size < SIDE_LIMIT && collect_side(link)) continue;
  int status = channel_close(&link->ends);
  buffer_free(&link->received);
  buffer_free(&link->unsent);
  link->used = link->flushed = link->data_left = 0;
  link->is_broken = true;
  return status;
}
