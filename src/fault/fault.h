/* Turning a crash in loaded code into a return to its caller. A guard costs a few stores and no system call:
 *
 *   fault_guard *outer = fault_current;
 *   fault_current = &guard;
 *   if (FAULT_TRY(&guard)) run(); else report(&guard.fault);
 *   fault_current = outer;
 */
#ifndef KILN_FAULT_FAULT_H
#define KILN_FAULT_FAULT_H

#include <stdbool.h>
#include <stddef.h>

#include "arch/landing.h"

enum { FAULT_TRACE_SIZE = 8, FAULT_MAX_LOCKS = 16, FAULT_SEAL = 0x6b696c6e };

typedef struct fault_info {
  const char *cause; /* static text, or null when the caller has recorded its own */
  bool has_address;
  void *address;
  /* Where it happened: the instruction, then words that may be return addresses, nearest first. */
  void *trace[FAULT_TRACE_SIZE];
} fault_info;

typedef struct fault_lock {
  void *lock;
  int (*unlock)(void *lock);
} fault_lock;

typedef struct fault_guard {
  /* These come first, where a write past the end of a local array reaches them before the rest. */
  struct fault_flags {
    unsigned seal;
    short lock_count;
    bool is_call;    /* it guards loaded code, and not just an access to memory */
    bool is_parents; /* the code has forked, and this is the child, which must end as the code asks */
  } flags;
  landing jump;
  volatile unsigned *floor; /* for a call: a second seal, below the frame that the jump leads to */
  fault_info fault;
  fault_lock locks[FAULT_MAX_LOCKS]; /* those that the guarded code holds; unwinding releases them */
} fault_guard;

#define FAULT_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local
#define FAULT_TRY_AS(guard, call)                                                                            \
  ((guard)->flags = (struct fault_flags){.seal = FAULT_SEAL, .is_call = (call)},                             \
   LANDING_SET((guard)->jump) == 0)
#define FAULT_TRY(guard) FAULT_TRY_AS(guard, false)
#define FAULT_TRY_CALL(guard)                                                                                \
  (*((guard)->floor = __builtin_alloca(sizeof(unsigned))) = FAULT_SEAL,                                      \
   FAULT_TRY_AS(guard, true) || fault_check_process())

/* Null while anything but loaded code is running: a crash then is not ours to catch. */
extern FAULT_THREAD_LOCAL fault_guard *fault_current;
extern FAULT_THREAD_LOCAL bool fault_thread_ready;
/* &errno, which otherwise takes a call to find. fault_prepare_thread sets it. */
extern FAULT_THREAD_LOCAL int *fault_thread_errno;

/* Says why the process cannot go on after a fault under a call's guard. It ends when this returns. */
typedef void fault_reporter(const fault_guard *guard, const char *reason);

/* Handlers stay while any host wants them, and pass on what is not theirs. */
void fault_install(fault_reporter *report);
void fault_uninstall(void);

/* Gives this thread a stack to handle an overflow on, if handlers are installed. */
void fault_prepare_thread(void);

/* Whether the guarded code has overwritten its guard, so that nothing in that can be believed. */
static inline bool fault_is_overwritten(const fault_guard *guard) {
  return guard->flags.seal != FAULT_SEAL;
}

/* fault_current, unless there is nowhere to unwind to. */
fault_guard *fault_target(void);

/* The current guard lists the locks that its code holds. Otherwise one that was held at a fault would stop
 * the other ranges of its kiln_parallel_for, and the next call, for ever. */
void fault_note_lock(void *lock, int (*unlock)(void *lock));
void fault_forget_lock(const void *lock);

/* For FAULT_TRY_CALL: ends the process if the fault has left the C library unusable. Returns false. */
bool fault_check_process(void);

/* Returns to the guard's FAULT_TRY. Set guard->fault first. */
_Noreturn void fault_unwind(fault_guard *guard);

/* For a trap's handler, with its context: makes the thread unwind to fault_current once the handler returns.
 */
void fault_unwind_after_signal(void *context, const char *cause);

#endif
