/* The positions of a row's elements in sorted order. Elements become unsigned keys that order as they do, so
 * one sort serves every dtype and both directions. Equal keys keep their order. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tensor/routines.h"

/* Up to so many of the first positions are found by insertion, with no memory beyond the stack. */
enum { FEW = 64 };

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

typedef struct ordering {
  const tensor_work *work;
  int64_t length, wanted;
  uint64_t flip, nan_key; /* `flip` is all ones for a descending order */
  atomic_bool failed;
} ordering;

/* Adding 0 turns -0 into 0, which it equals. A float32's key has nothing in its low half. */
VECTORISED static void make_keys(const ordering *job, uint64_t *restrict keys, int64_t first, int64_t count) {
  const uint64_t top = 1ULL << 63, flip = job->flip, nan_key = job->nan_key;
  const void *data = job->work->a->view.data;
  dtype_id dtype = job->work->a->dtype;
  if (dtype == DTYPE_FLOAT32) {
    for (int64_t i = 0; i < count; i++) {
      float value = ((const float *)data)[first + i] + 0.0F;
      uint32_t bits;
      memcpy(&bits, &value, sizeof bits);
      bits = (bits >> 31 ? ~bits : bits | 1U << 31) ^ (uint32_t)flip;
      keys[i] = (uint64_t)(value == value ? bits : (uint32_t)nan_key) << 32;
    }
  } else if (dtype == DTYPE_FLOAT64) {
    for (int64_t i = 0; i < count; i++) {
      double value = ((const double *)data)[first + i] + 0.0;
      uint64_t bits;
      memcpy(&bits, &value, sizeof bits);
      keys[i] = value == value ? (bits & top ? ~bits : bits | top) ^ flip : nan_key;
    }
  } else {
    uint64_t change = dtype == DTYPE_INT64 ? flip ^ top : flip;
    for (int64_t i = 0; i < count; i++) keys[i] = ((const uint64_t *)data)[first + i] ^ change;
  }
}

static void insert_best(const ordering *job, int64_t row, int64_t *positions) {
  uint64_t keys[LOOP_CHUNK], best[FEW], worst = 0;
  int64_t held = 0, wanted = job->wanted;
  for (int64_t done = 0; done < job->length; done += LOOP_CHUNK) {
    int64_t count = loop_chunk_length(job->length, done);
    make_keys(job, keys, row * job->length + done, count);
    for (int64_t i = 0; i < count; i++) {
      if (keys[i] >= worst && held == wanted) continue;
      int64_t place = held < wanted ? held++ : wanted - 1;
      for (; place > 0 && best[place - 1] > keys[i]; place--) {
        best[place] = best[place - 1];
        positions[place] = positions[place - 1];
      }
      best[place] = keys[i];
      positions[place] = done + i;
      worst = best[held - 1];
    }
  }
}

/* Sorts by each digit in turn, from the lowest, passing over those in which all the keys agree. The scratch
 * has two halves, each with a row of keys and a row of positions. */
static void radix_sort(const ordering *job, int64_t row, int64_t *positions, uint64_t *scratch) {
  int64_t length = job->length;
  uint64_t *from = scratch, *to = scratch + 2 * length, differing = 0;
  make_keys(job, from, row * length, length);
  for (int64_t i = 0; i < length; i++) {
    from[length + i] = (uint64_t)i;
    differing |= from[i] ^ from[0];
  }
  for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
    if ((differing >> shift) % DIGITS == 0) continue;
    int64_t starts[DIGITS + 1] = {0};
    for (int64_t i = 0; i < length; i++) starts[(from[i] >> shift) % DIGITS + 1]++;
    for (int digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
    for (int64_t i = 0; i < length; i++) {
      int64_t place = starts[(from[i] >> shift) % DIGITS]++;
      to[place] = from[i];
      to[length + place] = from[length + i];
    }
    uint64_t *sorted = to;
    to = from;
    from = sorted;
  }
  memcpy(positions, from + length, (size_t)job->wanted * sizeof *positions);
}

static void order_rows(int64_t begin, int64_t end, void *user) {
  ordering *job = user;
  int64_t *positions = job->work->out->view.data;
  if (job->wanted <= FEW) {
    for (int64_t row = begin; row < end; row++) insert_best(job, row, positions + row * job->wanted);
    return;
  }
  uint64_t *scratch = calloc((size_t)job->length, 4 * sizeof *scratch);
  if (!scratch) job->failed = true;
  for (int64_t row = begin; scratch && row < end; row++)
    radix_sort(job, row, positions + row * job->wanted, scratch);
  free(scratch);
}

bool routine_order(tensor_threads threads, const tensor_work *work) {
  bool is_descending = work->routine == ROUTINE_DESCENDING || work->routine == ROUTINE_ARGMAX;
  ordering job = {.work = work,
                  .length = routine_extent(work->a, 1),
                  .wanted = routine_extent(work->out, 1),
                  .flip = is_descending ? UINT64_MAX : 0,
                  .nan_key = work->routine == ROUTINE_ASCENDING ? UINT64_MAX : 0};
  loop_share(threads, work->a->numel / job.length, LOOP_GRAIN / 4 / job.length + 1, order_rows, &job);
  return !job.failed;
}
