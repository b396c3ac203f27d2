// The work that is in flight, and the races among it. All of this needs HOLD_TABLES.
//
// Work is numbered as it comes, and kept on the track of its stream until the host has waited for it. When
// tracks or memory run out the oldest work is forgotten, so a race may be missed but none is invented.
#ifndef KILN_SIM_API_HISTORY_H
#define KILN_SIM_API_HISTORY_H

#include "sim/footprint.h"

enum { TRACK_COUNT = 32, MAX_CALLER = 200 };

// For each track, the number of the latest work that comes before some point. Zeroed, nothing does.
typedef struct {
  uint64_t latest[TRACK_COUNT];
} Clock;

void clock_join(Clock *clock, const Clock *other);

typedef enum { STREAM_LEGACY, STREAM_PER_THREAD, STREAM_BLOCKING, STREAM_NON_BLOCKING } StreamKind;

typedef struct {
  uint64_t identity; // never 0
  uint64_t number;   // among the streams that were created
  StreamKind kind;
  int device;
} StreamName;

// Whether a kernel has fenced, and whether it has read atomically: the halves of a handover through memory.
typedef struct {
  bool releases, acquires;
} Handover;

typedef struct {
  uint64_t number; // 0 for no work
  unsigned track;
} Ticket;

typedef struct Work {
  const Kernel *kernel; // NULL for a copy or a fill
  bool is_fill;
  char caller[MAX_CALLER]; // where the host asked for a copy or a fill, if that is known
  StreamName stream;
  Footprint footprint; // sealed
  Handover handover;
  uint64_t allocation_count; // when it had ended
  Ticket ticket;
  struct Work *older, *newer;
} Work;

// Takes the work's footprint, and reports a race with any work that `clock` does not have before it. If there
// is none the work goes on a track, and the clock moves past it.
CUresult history_add(Work *work, Clock *clock, Ticket *ticket);

// Once work has moved its bytes: starts watching the host's use of them, if it is still in flight.
void history_watch(Ticket ticket);

// The host waits for all that comes before `clock`. The first reports what it did meanwhile to that work's
// page-locked memory. The second is for calls that free something and must not fail, and leaves a warning.
CUresult history_wait(const Clock *clock);
void history_drain(const Clock *clock);

// The host asks whether that work has ended. Either answer is possible on a GPU, so of two queries of one
// stream or event, whose `was_busy` this keeps, the first says no and the second is a wait. Code that polls
// goes on, and code that ignores the answer has not waited.
CUresult history_query(const Clock *clock, bool *was_busy);

// As history_drain, for all work that touches a page-locked allocation.
void history_drain_memory(const Allocation *allocation);

// "kernel 'scale' at scale.cu:4 on stream 2", or "a copy at main.cu:9 on the default stream".
Phrase history_describe(const Work *work, const Touch *touch);

// Reports a finding. With KILN_SIM_CHECKS=warn it leaves a warning, once for each `identity`, and succeeds.
CUresult history_report(const char *identity, const char *format, ...) PRINTF_LIKE(2, 3);

// What tells one place in a program from another, whichever stream it is on.
Phrase history_place(const Work *work, const Touch *touch);

#endif
