/* The frames of the remote protocol, arriving through a pipe. Data must stay within the room that it is
 * given. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "remote/link.h"

enum { ROOM = 64, PIPE_BYTES = 32768 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  int ends[2];
  if (size > PIPE_BYTES || pipe(ends)) return 0;
  if (write(ends[1], bytes, size) != (ssize_t)size) abort();
  close(ends[1]);
  remote_link link = {.ends = CHANNEL_CLOSED};
  link.ends.input = ends[0];
  char *room = size % 2 ? malloc(ROOM) : NULL;
  size_t filled = 0, total = 0;
  for (;;) {
    frame found = link_receive(&link, 0, room ? room + filled : NULL, ROOM - filled);
    if (found.kind == FRAME_ENDED || found.kind == FRAME_GARBLED) break;
    if (found.bytes) hash_number(found.bytes, found.size);
    if (found.kind == FRAME_DATA && room) filled += found.size;
    total += found.size;
    if (filled > ROOM || total > size) abort();
  }
  free(room);
  link_close(&link, 0);
  return 0;
}
