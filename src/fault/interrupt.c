#include "fault/interrupt.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "arch/registers.h"
#include "fault/fault.h"
#include "os/clock.h"
#include "os/fork.h"
#include "os/mapping.h"
#include "os/thread.h"

enum {
  MAX_SPANS = 4, /* executable mappings in one range */
  /* A thread may trap just before its pages are given back, and reach its handler this much later. */
  LATE_TRAP_NANOSECONDS = 1000000000,
};

struct interrupt_range {
  interrupt_range *next, **link;
  const void *owner;
  uintptr_t begin, end;
  int armed_count;
  executable_span armed[MAX_SPANS];
};

/* Global because a signal is. The lock spins, since handlers take it; interrupt_arm, the only one that can
 * interrupt a holder, gives up instead. */
static atomic_flag lock = ATOMIC_FLAG_INIT;
static interrupt_range *ranges;
static bool is_armed;
static const void *arming; /* the owner whose code interrupt_arm is looking for */
static int64_t late_traps_until;
static atomic_bool has_unwound;

static void acquire(void) {
  while (atomic_flag_test_and_set(&lock)) thread_yield();
}

static void disarm_range(interrupt_range *range) {
  while (range->armed_count) executable_allow(&range->armed[--range->armed_count], true);
}

static void disarm(void) {
  if (!is_armed) return;
  for (interrupt_range *range = ranges; range; range = range->next) disarm_range(range);
  is_armed = false;
  late_traps_until = clock_nanoseconds() + LATE_TRAP_NANOSECONDS;
}

/* A handler on another thread may have held the lock. The list is whole, since changing it delays a fork. */
static void reset_in_child(void *unused) {
  (void)unused;
  disarm();
  atomic_flag_clear(&lock);
}

interrupt_range *interrupt_add_range(const void *owner, void *base, size_t size) {
  static fork_watcher watcher;
  fork_watch(&watcher, reset_in_child, NULL);
  interrupt_range *range = malloc(sizeof *range);
  if (!range) return NULL;
  fork_delay();
  acquire();
  *range = (interrupt_range){.owner = owner,
                             .next = ranges,
                             .link = &ranges,
                             .begin = (uintptr_t)base,
                             .end = (uintptr_t)base + size};
  if (ranges) ranges->link = &range->next;
  ranges = range;
  atomic_flag_clear(&lock);
  fork_allow();
  return range;
}

void interrupt_remove_range(interrupt_range *range) {
  if (!range) return;
  fork_delay();
  acquire();
  disarm_range(range);
  *range->link = range->next;
  if (range->next) range->next->link = range->link;
  atomic_flag_clear(&lock);
  fork_allow();
  free(range);
}

/* The system lists neighbouring mappings as one, so only the part inside a range is taken. */
static void arm_mapping(const executable_span *mapping) {
  for (interrupt_range *range = ranges; range; range = range->next) {
    if (arming && range->owner != arming) continue;
    executable_span part = *mapping;
    if (part.begin < range->begin) part.begin = range->begin;
    if (part.end > range->end) part.end = range->end;
    if (part.begin < part.end && range->armed_count < MAX_SPANS && executable_allow(&part, false))
      range->armed[range->armed_count++] = part;
  }
}

void interrupt_arm(const void *owner) {
  if (atomic_flag_test_and_set(&lock)) return;
  is_armed = true;
  arming = owner;
  if (ranges) executable_each(arm_mapping);
  atomic_flag_clear(&lock);
}

bool interrupt_has_unwound(void) {
  return has_unwound;
}

void interrupt_end(void) {
  acquire();
  disarm();
  has_unwound = false;
  atomic_flag_clear(&lock);
}

static const interrupt_range *range_at(const void *address) {
  for (const interrupt_range *range = ranges; range; range = range->next) {
    if ((uintptr_t)address >= range->begin && (uintptr_t)address < range->end) return range;
  }
  return NULL;
}

void interrupt_poll(const void *caller) {
  fault_guard *guard = fault_target();
  if (!guard) return;
  acquire();
  const interrupt_range *range = range_at(caller);
  bool is_stopped = range && range->armed_count;
  atomic_flag_clear(&lock);
  if (!is_stopped) return;
  has_unwound = true;
  guard->fault = (fault_info){.cause = "interrupted"};
  fault_unwind(guard);
}

bool interrupt_has_code_at(const void *address) {
  acquire();
  bool found = range_at(address) != NULL;
  atomic_flag_clear(&lock);
  return found;
}

bool interrupt_claim(void *address, void *context) {
  if (address != registers_instruction(context)) return false;
  int saved = errno;
  acquire();
  bool is_ours = range_at(address) && (is_armed || clock_nanoseconds() < late_traps_until);
  if (is_ours && is_armed && fault_target()) {
    has_unwound = true;
    fault_unwind_after_signal(context, "interrupted");
  } else if (is_ours) {
    disarm();
  }
  atomic_flag_clear(&lock);
  errno = saved;
  return is_ours;
}
