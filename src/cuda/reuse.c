#include "cuda/reuse.h"

#include <stdlib.h>

#include "cuda/memory.h"
#include "cuda/stream.h"

/* It bounds the search that each launch on another stream makes. */
enum { MAX_LOANS = 256 };

typedef struct loan {
  driver_address address;
  size_t bytes;
  cuda_moment users; /* of the block's earlier life */
} loan;

typedef struct cuda_loans {
  int count;
  loan all[MAX_LOANS];
} cuda_loans;

/* Null once the stream is closed, which waits for its work. */
static const cuda_stream *find_stream(const cuda_device *device, cuda_time opened) {
  const cuda_stream *stream = device->streams.next;
  while (stream && stream->opened != opened) stream = stream->next;
  return stream;
}

static bool may_be_using(const cuda_stream *stream, cuda_time since, cuda_time until) {
  return stream->last_work > since && stream->finished < stream->last_work && stream->finished < until;
}

bool cuda_reuse_has_passed(const cuda_device *device, cuda_moment users, cuda_time since) {
  for (const cuda_stream *stream = device->streams.next; stream; stream = stream->next) {
    bool counts = users.stream == CUDA_SEVERAL_STREAMS || users.stream == stream->opened;
    if (counts && may_be_using(stream, since, users.time)) return false;
  }
  return true;
}

/* Returns the owner that the block had, if its work may still be going on; else 0. */
static cuda_time end_loan(cuda_device *device, driver_address block) {
  cuda_loans *loans = device->loans;
  for (int i = loans ? loans->count - 1 : -1; i >= 0; i--) {
    if (loans->all[i].address != block) continue;
    cuda_moment users = loans->all[i].users;
    loans->all[i] = loans->all[--loans->count];
    return cuda_reuse_has_passed(device, users, 0) ? 0 : users.stream;
  }
  return 0;
}

/* Other code may have queued anything, and has not kept order with a default stream that the host has lent.
 */
static void assume_work(cuda_device *device, cuda_stream *exposed) {
  error_info ignored; /* the next call that waits reports it */
  cuda_stream_keep_order(device, exposed->handle, &ignored);
  exposed->last_work = ++device->clock;
}

cuda_moment cuda_reuse_find_users(cuda_device *device, driver_address block, cuda_time *since) {
  cuda_time earlier = end_loan(device, block), owner = earlier;
  for (cuda_stream *stream = device->streams.next; stream; stream = stream->next) {
    if (stream->is_exposed) assume_work(device, stream);
    if (!may_be_using(stream, *since, device->clock)) continue;
    owner = !owner || owner == stream->opened ? stream->opened : CUDA_SEVERAL_STREAMS;
  }
  if (earlier) *since = 0; /* that work is from before this life */
  return (cuda_moment){owner, device->clock};
}

/* Each stream has one marker, which moves up to its newest work once the stream has got past it. */
static driver_result poll_stream(const cuda_scope *scope, cuda_stream *stream) {
  const driver_api *driver = scope->driver;
  driver_result result = DRIVER_OK;
  while (result == DRIVER_OK && stream->finished < stream->last_work) {
    if (stream->marked <= stream->finished) {
      driver_event made = stream->marker;
      if (!made && (result = driver->cuEventCreate(&made, EVENT_UNTIMED)) != DRIVER_OK) break;
      stream->marker = made;
      if ((result = driver->cuEventRecord(made, stream->handle)) != DRIVER_OK) break;
      stream->marked = scope->device->clock;
    }
    result = driver->cuEventQuery(stream->marker);
    if (result == DRIVER_OK) stream->finished = stream->marked;
  }
  return result == DRIVER_NOT_READY ? DRIVER_OK : result;
}

driver_result cuda_reuse_poll(const cuda_scope *scope) {
  driver_result result = DRIVER_OK;
  for (cuda_stream *stream = scope->device->streams.next; stream && result == DRIVER_OK;
       stream = stream->next)
    result = poll_stream(scope, stream);
  return result;
}

static void drop_passed_loans(cuda_device *device) {
  cuda_loans *loans = device->loans;
  for (int i = loans->count - 1; i >= 0; i--) {
    if (cuda_reuse_has_passed(device, loans->all[i].users, 0)) loans->all[i] = loans->all[--loans->count];
  }
}

/* A tensor that is made on the default stream may be meant for any other, which would then wait for the
 * owner. And a stream that is exposed cannot be made to wait in time. */
static bool may_borrow_from(const cuda_device *device, cuda_time owner) {
  if (owner == CUDA_SEVERAL_STREAMS) return false;
  for (const cuda_stream *stream = device->streams.next; stream; stream = stream->next) {
    if (stream->opened != owner && (stream->is_exposed || device->current->opened != owner)) return false;
  }
  return true;
}

bool cuda_reuse_lend(cuda_device *device, cuda_moment users, driver_address block, size_t bytes) {
  if (!may_borrow_from(device, users.stream)) return false;
  if (!device->loans) device->loans = calloc(1, sizeof *device->loans);
  cuda_loans *loans = device->loans;
  if (loans && loans->count == MAX_LOANS) drop_passed_loans(device);
  if (!loans || loans->count == MAX_LOANS) return false;
  loans->all[loans->count++] = (loan){block, bytes, users};
  return true;
}

void cuda_reuse_note_work(cuda_device *device, cuda_stream *stream) {
  if (stream == &device->streams) return;
  cuda_pool_sort_released(device); /* this work cannot use those */
  stream->last_work = ++device->clock;
}

bool cuda_reuse_has_loans(const cuda_device *device) {
  return device->loans && device->loans->count > 0;
}

static bool wait_for_owner(cuda_device *device, cuda_stream *stream, cuda_moment users, error_info *error) {
  if (stream == &device->streams || stream->opened == users.stream) return true;
  if (stream->awaited.stream == users.stream && stream->awaited.time >= users.time) return true;
  if (cuda_reuse_has_passed(device, users, 0)) return true;
  const cuda_stream *owner = find_stream(device, users.stream);
  if (!cuda_stream_wait(device, stream->handle, device, owner->handle, error)) return false;
  stream->awaited = cuda_reuse_now(device, owner);
  return true;
}

bool cuda_reuse_reach(cuda_device *device, cuda_stream *stream, driver_address address, error_info *error) {
  for (int i = 0; device->loans && i < device->loans->count; i++) {
    const loan *lent = &device->loans->all[i];
    bool is_in_it = address - lent->address <= lent->bytes; /* a range may be given by its end */
    if (is_in_it && !wait_for_owner(device, stream, lent->users, error)) return false;
  }
  return true;
}

bool cuda_reuse_reach_all(cuda_device *device, cuda_stream *stream, error_info *error) {
  for (int i = 0; device->loans && i < device->loans->count; i++) {
    if (!wait_for_owner(device, stream, device->loans->all[i].users, error)) return false;
  }
  return true;
}

bool cuda_reuse_expose(cuda_device *device, cuda_stream *stream, error_info *error) {
  if (stream->is_exposed || stream == &device->streams) return true;
  cuda_reuse_note_work(device, stream);
  stream->is_exposed = cuda_reuse_reach_all(device, stream, error);
  return stream->is_exposed;
}
