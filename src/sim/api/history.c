// The tracks of work in flight, the search for races between them, and the words for what it finds.
#include "sim/api/history.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim/api/driver.h"
#include "sim/api/host_watch.h"
#include "sim/warnings.h"

enum { MAX_TRACK_LENGTH = 256, MAX_BYTES = 64 << 20 };

typedef struct {
  uint64_t stream; // the identity of the one that has it
  Work *oldest, *newest;
  unsigned length;
} Track;

static Track tracks[TRACK_COUNT];
static uint64_t work_count;
static size_t held_bytes;

void clock_join(Clock *clock, const Clock *other) {
  for (unsigned i = 0; i < TRACK_COUNT; i++)
    if (other->latest[i] > clock->latest[i]) clock->latest[i] = other->latest[i];
}

Phrase history_place(const Work *work, const Touch *touch) {
  Phrase phrase;
  if (!work->kernel) {
    snprintf(phrase.text, sizeof phrase, "%s%s%s", work->is_fill ? "a memset" : "a copy",
             *work->caller ? " at " : "", work->caller);
    return phrase;
  }
  snprintf(phrase.text, sizeof phrase, "kernel '%.*s' at %.600s", MAX_NAME,
           symbol_name(work->kernel->function->name).text,
           program_location(work->kernel->program, touch->site.instruction).text);
  return phrase;
}

static Phrase describe_stream(StreamName stream) {
  static const char *const kinds[] = {[STREAM_LEGACY] = "the default stream",
                                      [STREAM_PER_THREAD] = "a thread's own stream",
                                      [STREAM_BLOCKING] = "stream",
                                      [STREAM_NON_BLOCKING] = "non-blocking stream"};
  char number[24] = "", device[24] = "";
  if (stream.number) snprintf(number, sizeof number, " %" PRIu64, stream.number);
  if (driver_settings()->device_count > 1) snprintf(device, sizeof device, " of device %d", stream.device);
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase, "%s%s%s", kinds[stream.kind], number, device);
  return phrase;
}

Phrase history_describe(const Work *work, const Touch *touch) {
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase, "%.900s on %.100s", history_place(work, touch).text,
           describe_stream(work->stream).text);
  return phrase;
}

CUresult history_report(const char *identity, const char *format, ...) {
  char text[REPORT_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (!driver_settings()->lenient) return REPORT(CUDA_ERROR_LAUNCH_FAILED, "%s", text);
  if (warning_is_new(identity)) warning_add(text);
  return CUDA_SUCCESS;
}

static void free_finished(const Clock *clock) {
  for (unsigned i = 0; i < TRACK_COUNT; i++) {
    Track *track = &tracks[i];
    for (Work *work; (work = track->oldest) && work->ticket.number <= clock->latest[i]; free(work)) {
      track->oldest = work->newer;
      *(work->newer ? &work->newer->older : &track->newest) = NULL;
      track->length--;
      held_bytes -= work->footprint.bytes;
      footprint_free(&work->footprint);
    }
  }
}

CUresult history_wait(const Clock *clock) {
  CUresult result = host_watch_end(clock);
  free_finished(clock);
  return result;
}

static bool is_in_flight(const Clock *clock) {
  for (unsigned i = 0; i < TRACK_COUNT; i++)
    if (tracks[i].oldest && tracks[i].oldest->ticket.number <= clock->latest[i]) return true;
  return false;
}

CUresult history_query(const Clock *clock, bool *was_busy) {
  *was_busy = !*was_busy && is_in_flight(clock);
  if (*was_busy) return REPORT(CUDA_ERROR_NOT_READY, "the work is in flight: the host has not waited for it");
  return history_wait(clock);
}

void history_drain(const Clock *clock) {
  if (history_wait(clock) && warning_is_new(report_text())) warning_add(report_text());
}

static void drain_through(Ticket ticket) {
  Clock clock = {0};
  clock.latest[ticket.track] = ticket.number;
  history_drain(&clock);
}

static bool take_any(const Overlap *overlap, void *user) {
  (void)overlap, (void)user;
  return true;
}

void history_drain_memory(const Allocation *allocation) {
  uint64_t end = allocation->address + allocation->size;
  Touch whole = {allocation->address, end, end, .site.writes = true};
  Footprint freed = {.touches = {&whole, 1, 1}};
  for (unsigned i = 0; i < TRACK_COUNT; i++) {
    const Work *work = tracks[i].newest;
    while (work && !footprint_find_overlap(&freed, &work->footprint, take_any, NULL)) work = work->older;
    if (work) drain_through(work->ticket);
  }
}

typedef struct {
  const Work *earlier, *later;
  CUresult result;
  struct {
    const Instruction *earlier, *later;
  } warned[16];
  unsigned warned_count;
} Pair;

// Under KILN_SIM_CHECKS=warn one race recurs for every page and launch, and wording it is slow.
static bool has_warned(Pair *pair, const Overlap *overlap) {
  const Instruction *earlier = overlap->first->site.instruction, *later = overlap->second->site.instruction;
  for (unsigned i = 0; i < pair->warned_count; i++)
    if (pair->warned[i].earlier == earlier && pair->warned[i].later == later) return true;
  if (pair->warned_count == COUNT_OF(pair->warned)) return false;
  pair->warned[pair->warned_count].earlier = earlier;
  pair->warned[pair->warned_count++].later = later;
  return false;
}

static bool is_signal(const Overlap *overlap, void *user) {
  (void)user;
  return overlap->first->site.writes && overlap->first->site.strong && overlap->second->site.strong;
}

// Kernels that run side by side may pass data as blocks do: a fence and a flag, which the other reads.
static bool hands_over(const Work *earlier, const Work *later) {
  return earlier->handover.releases && later->handover.acquires &&
         footprint_find_overlap(&earlier->footprint, &later->footprint, is_signal, NULL);
}

static bool report_race(const Overlap *overlap, void *user) {
  Pair *pair = user;
  if (overlap->first->site.strong && overlap->second->site.strong) return false;
  // The address may have been freed since, and given to another allocation.
  const Allocation *allocation = memory_find(overlap->address);
  if (allocation && allocation->serial >= pair->earlier->allocation_count) return false;
  if (has_warned(pair, overlap)) return false;
  char place[256], identity[2 * sizeof(Phrase) + 8];
  memory_describe(overlap->address, 1, place, sizeof place);
  Phrase first = history_place(pair->earlier, overlap->first),
         second = history_place(pair->later, overlap->second);
  bool in_order = strcmp(first.text, second.text) < 0;
  snprintf(identity, sizeof identity, "%s and %s", in_order ? first.text : second.text,
           in_order ? second.text : first.text);
  pair->result = history_report(
      identity,
      "race between streams: %s %s memory %s, which %s %s, with no wait between: %s must wait for an event "
      "recorded after that, or the host must synchronise with %s first",
      history_describe(pair->later, overlap->second).text, overlap->second->site.writes ? "writes" : "reads",
      place, history_describe(pair->earlier, overlap->first).text,
      overlap->first->site.writes ? "wrote" : "read", describe_stream(pair->later->stream).text,
      describe_stream(pair->earlier->stream).text);
  return pair->result;
}

// Work whose race has been reported is dropped, so that a corrected program starts clean.
static CUresult find_race(const Work *work, Clock *clock) {
  Pair pair = {.later = work};
  for (unsigned i = 0; i < TRACK_COUNT; i++) {
    for (const Work *other = tracks[i].newest; other && other->ticket.number > clock->latest[i];
         other = other->older) {
      if (hands_over(other, work)) {
        clock->latest[i] = other->ticket.number;
        break;
      }
      pair.earlier = other;
      if (!footprint_find_overlap(&other->footprint, &work->footprint, report_race, &pair)) continue;
      Clock reported = {0};
      reported.latest[i] = other->ticket.number;
      host_watch_cancel(&reported);
      free_finished(&reported);
      return pair.result;
    }
  }
  return CUDA_SUCCESS;
}

static uint64_t newest_number(const Track *track) {
  return track->newest ? track->newest->ticket.number : 0;
}

// A stream takes over an empty track, whose old numbers no longer mean anything, or else the stalest one.
static unsigned track_for(StreamName stream) {
  unsigned stalest = 0;
  for (unsigned i = 0; i < TRACK_COUNT; i++) {
    if (tracks[i].stream == stream.identity) return i;
    if (newest_number(&tracks[i]) < newest_number(&tracks[stalest])) stalest = i;
  }
  if (tracks[stalest].newest) drain_through(tracks[stalest].newest->ticket);
  tracks[stalest].stream = stream.identity;
  return stalest;
}

static void make_room(const Track *track, size_t bytes) {
  if (track->length == MAX_TRACK_LENGTH) drain_through(track->oldest->ticket);
  while (held_bytes && held_bytes + bytes > MAX_BYTES) {
    Ticket oldest = {UINT64_MAX, 0};
    for (unsigned i = 0; i < TRACK_COUNT; i++)
      if (tracks[i].oldest && tracks[i].oldest->ticket.number < oldest.number)
        oldest = tracks[i].oldest->ticket;
    drain_through(oldest);
  }
}

CUresult history_add(Work *work, Clock *clock, Ticket *ticket) {
  CUresult result = host_watch_end_overwritten(&work->footprint);
  if (!result) result = find_race(work, clock);
  Work *kept = !result && work->footprint.touches.count ? malloc(sizeof *kept) : NULL;
  if (!kept) {
    footprint_free(&work->footprint);
    return result;
  }
  unsigned index = track_for(work->stream);
  Track *track = &tracks[index];
  make_room(track, work->footprint.bytes);
  *kept = *work;
  kept->allocation_count = memory_allocation_count();
  *ticket = kept->ticket = (Ticket){++work_count, index};
  kept->older = track->newest;
  *(kept->older ? &kept->older->newer : &track->oldest) = kept;
  track->newest = kept;
  track->length++;
  held_bytes += kept->footprint.bytes;
  clock->latest[index] = work_count;
  return CUDA_SUCCESS;
}

// Later work on the track may already have changed the bytes.
void history_watch(Ticket ticket) {
  const Work *work = tracks[ticket.track].newest;
  if (work && work->ticket.number == ticket.number) host_watch_begin(work);
}
