// Each thread's queue of pending copies.
#include "sim/machine/copies.h"

#include <stdio.h>

#include "sim/machine/global_races.h"

// A thread that never waits has its oldest copies completed for it.
enum { MAX_PENDING = 1024 };

static SharedAccess destination_of(Warp *warp, unsigned lane, const PendingCopy *copy) {
  return (SharedAccess){warp, copy->instruction, lane, copy->offset, copy->size};
}

static bool read_source(Warp *warp, unsigned lane, const PendingCopy *copy) {
  return global_races_read_words(warp, copy->instruction, lane, copy->source, copy->source_size);
}

bool copies_begin(Warp *warp, unsigned lane, PendingCopy copy) {
  Thread *thread = &warp->threads[lane];
  if (thread->copies.count == MAX_PENDING &&
      !copies_complete(warp, copy.instruction, lane, thread->completed_copies + MAX_PENDING / 2,
                       races_now(warp->block->races)))
    return false;
  SharedAccess access = destination_of(warp, lane, &copy);
  copy.group = thread->committed_groups;
  warp->has_copied = true;
  if (ARRAY_PUSH(thread->copies, copy)) return fault_no_memory(warp, copy.instruction, 1U << lane), false;
  return read_source(warp, lane, &copy) &&
         races_begin_copy(&access, !memcmp(warp->block->shared + copy.offset, copy.bytes, copy.size));
}

uint32_t copies_begun(const Warp *warp, unsigned lane) {
  return warp->threads[lane].completed_copies + warp->threads[lane].copies.count;
}

static bool check_source(Warp *warp, const Instruction *wait, unsigned lane, const PendingCopy *copy) {
  uint32_t same = 0;
  while (same < copy->source_size &&
         element_load(copy->source_bytes + same, 1, __ATOMIC_RELAXED) == copy->bytes[same])
    same++;
  if (same == copy->source_size) return true;
  uint64_t address = copy->source + same;
  return FINDING(
      warp, copy->instruction, wait, lane, "the source of its cp.async, %s, changed before the wait at %s%s",
      describe_global(warp->block->launch, address, 1).text, program_location(warp->program, wait).text,
      global_races_describe_writer(warp, copy->instruction, address).text);
}

bool copies_complete(Warp *warp, const Instruction *wait, unsigned lane, uint32_t count, RaceTime time) {
  Thread *thread = &warp->threads[lane];
  if ((int32_t)(count - thread->completed_copies) <= 0) return true;
  count -= thread->completed_copies;
  PendingCopy *copies = thread->copies.items;
  for (uint32_t i = 0; i < count; i++) {
    SharedAccess access = destination_of(warp, lane, &copies[i]);
    races_end_copy(&access, time);
    if (!check_source(warp, wait, lane, &copies[i])) return false;
  }
  thread->copies.count -= count;
  thread->completed_copies += count;
  memmove(copies, copies + count, thread->copies.count * sizeof *copies);
  return true;
}

bool copies_wait(Warp *warp, const Instruction *wait, unsigned lane, uint32_t kept) {
  Thread *thread = &warp->threads[lane];
  uint32_t count = 0;
  // The source may be read as late as now, so a write that is yet to come must be ordered after this.
  for (; count < thread->copies.count && thread->committed_groups - thread->copies.items[count].group > kept;
       count++) {
    const PendingCopy *copy = &thread->copies.items[count];
    if (!check_source(warp, wait, lane, copy) || !read_source(warp, lane, copy)) return false;
  }
  return copies_complete(warp, wait, lane, thread->completed_copies + count, races_now(warp->block->races));
}

void copies_abandon(Warp *warp) {
  FOR_ALL_LANES(lane) {
    Thread *thread = &warp->threads[lane];
    for (uint32_t i = 0; i < thread->copies.count; i++) {
      SharedAccess access = destination_of(warp, lane, &thread->copies.items[i]);
      races_end_copy(&access, 0);
    }
    thread->copies.count = 0;
  }
  warp->has_copied = false;
}
