/* The frames of the remote protocol (docs/remote-protocol.md), over a channel.
 *
 * On the near side no function waits for longer than it is told to, and each can be called again to go on, so
 * Ctrl-C never leaves half a frame behind. On the far side they block. A size that the peer announces is only
 * ever a limit: memory grows as bytes arrive. */
#ifndef KILN_REMOTE_LINK_H
#define KILN_REMOTE_LINK_H

#include <stdatomic.h>

#include "base/buffer.h"
#include "os/channel.h"

typedef enum frame_kind {
  FRAME_REQUEST = 'Q',
  FRAME_RELEASE = 'F',
  FRAME_CANCEL = 'C',
  FRAME_DATA = 'D',
  FRAME_RESULT = 'R',
  FRAME_ERROR = 'E',
  FRAME_PRINTED = 'P',
  FRAME_BEAT = 'B',
  FRAME_NOTICE = 'N',

  /* What link_receive gives in place of a frame. */
  FRAME_NONE = '-',
  FRAME_ENDED = '.',
  FRAME_GARBLED = '?',
} frame_kind;

enum { FRAME_MAX_BYTES = 1 << 30, FRAME_DATA_BYTES = 1 << 20 };

typedef struct frame {
  frame_kind kind;
  const char *bytes; /* good until the next link_receive; null for data */
  size_t size;
} frame;

typedef struct remote_link {
  channel ends;
  buffer received; /* of which the first `used` bytes have been given out */
  size_t used;
  size_t data_left; /* of the data frame that is arriving */
  buffer unsent;    /* of which the first `flushed` bytes have gone */
  size_t flushed;
  buffer side;            /* the latest of a child's standard error, for the caller to take */
  atomic_size_t progress; /* counts the bytes that have moved */
  bool is_broken;         /* a write has failed */
} remote_link;

/* Waits for input for up to `seconds`, and appends it to `received`. Returns false once it has ended. */
bool link_fill(remote_link *link, double seconds);

/* The next frame. A data frame comes in pieces, which go straight to `data`, or nowhere if that is null; one
 * that is larger than `room` is garbled. */
frame link_receive(remote_link *link, double seconds, void *data, size_t room);

/* Writes a frame. What the peer does not take within `seconds` is copied, and left for link_flush. */
void link_send(remote_link *link, frame_kind kind, const void *bytes, size_t size, double seconds);

/* Returns true once nothing is left to write, or nothing can be. */
bool link_flush(remote_link *link, double seconds);

/* Gives the child `seconds` to end by itself, and then ends it. Returns its status. Only `side` is kept. */
int link_close(remote_link *link, double seconds);

#endif
