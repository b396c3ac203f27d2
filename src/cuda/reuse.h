/* When a released block of device memory may be used again, with several streams open.
 *
 * Raw addresses go where tensors do not, so any stream that was given work during a block's life may be using
 * it. The default stream never counts, since it keeps order with every other. That leaves three cases:
 *
 *   - No stream: the block is free at once.
 *   - Several: it is held until they have all got past its release.
 *   - One, its owner: it is held likewise, but meanwhile it may be *lent* to a tensor that is made on that
 *     stream, whose order protects it. Should another stream's work reach a lent block, it first waits for
 * the owner. So streams that keep to their own tensors never wait for each other, and need no events.
 *
 * Every piece of work on a stream other than the default must be noted here before it is queued. All of this
 * is for the host's thread. */
#ifndef KILN_CUDA_REUSE_H
#define KILN_CUDA_REUSE_H

#include "cuda/runtime.h"

/* The owner in a moment that stands for the work of several streams. */
#define CUDA_SEVERAL_STREAMS UINT64_MAX

/* The work that may be using a block that was handed out at `since` and has just been released. Its stream is
 * 0 if there is none. It ends the block's loan, and sets `since` back if the work from before that may still
 * be going on. */
cuda_moment cuda_reuse_find_users(cuda_device *device, driver_address block, cuda_time *since);

/* Whether that work is known to have finished. It does not ask the driver. */
bool cuda_reuse_has_passed(const cuda_device *device, cuda_moment users, cuda_time since);

/* Asks the driver how far the streams have got, without waiting. */
driver_result cuda_reuse_poll(const cuda_scope *scope);

/* Lends a held block for use on the current stream, if that is safe. */
bool cuda_reuse_lend(cuda_device *device, cuda_moment users, driver_address block, size_t bytes);

/* Notes work for a stream. Then, if there are loans, `reach` must be told of each address that the work is
 * given. */
void cuda_reuse_note_work(cuda_device *device, cuda_stream *stream);
bool cuda_reuse_has_loans(const cuda_device *device);
bool cuda_reuse_reach(cuda_device *device, cuda_stream *stream, driver_address address, error_info *error);

/* In place of `reach`, for work that may find addresses elsewhere. An upload may hold some for a later
 * kernel. */
bool cuda_reuse_reach_all(cuda_device *device, cuda_stream *stream, error_info *error);

/* Call it before giving a stream's handle to other code, whose work Kiln does not see. */
bool cuda_reuse_expose(cuda_device *device, cuda_stream *stream, error_info *error);

/* A stream's work so far, for another stream's `awaited`. */
static inline cuda_moment cuda_reuse_now(const cuda_device *device, const cuda_stream *stream) {
  return (cuda_moment){stream->opened, device->clock};
}

#endif
