/* A fault may strike anywhere, so the code that it abandons may hold locks. Unwinding releases those that it
 * can, and the others are then tried under an alarm: a process that would hang or crash later ends at once,
 * while it is still known which call was to blame. */
#include "fault/fault.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "arch/registers.h"
#include "fault/interrupt.h"
#include "os/fork.h"
#include "os/libc_recovery.h"
#include "os/mapping.h"
#include "os/traps.h"

enum { NEAR_STACK_BYTES = 64 << 10, NULL_PAGE_BYTES = 64 << 10, MAX_LIBRARY_FRAMES = 64 };

/* Patience is counted in ticks, so that time spent suspended does not use it up. */
enum { PATIENT_TICKS = 30 };
static const double TICK_SECONDS = 0.1;

FAULT_THREAD_LOCAL fault_guard *fault_current;
FAULT_THREAD_LOCAL bool fault_thread_ready;
FAULT_THREAD_LOCAL int *fault_thread_errno;

/* From a signal under a call's guard until the process has been found fit to go on. */
typedef struct recovery_state {
  traps_alarm alarm;
  const fault_guard *guard;
  bool has_alarm, is_reporting;
  int ticks;
} recovery_state;
static FAULT_THREAD_LOCAL recovery_state recovery;

static fault_reporter *_Atomic reporter;

static const char LEFT_LOCKED[] = "the C library has been left locked";

static void end_recovery(recovery_state *state) {
  if (state->has_alarm) traps_close_alarm(&state->alarm);
  state->has_alarm = false;
  state->guard = NULL;
}

/* The report may need the very lock or heap that is lost. This is then called again, and ends without it. */
static _Noreturn void give_up(recovery_state *state, const char *reason) {
  traps_allow_nested();
  state->ticks = 0;
  if (!state->is_reporting) {
    state->is_reporting = true;
    reporter(state->guard, reason);
  }
  end_recovery(state);
  fault_current = NULL;
  abort();
}

static void count_tick(traps_alarm *alarm) {
  recovery_state *state = (recovery_state *)alarm;
  if (++state->ticks > PATIENT_TICKS) give_up(state, LEFT_LOCKED);
}

static void begin_recovery(const fault_guard *guard) {
  recovery.guard = guard;
  recovery.ticks = 0;
  recovery.has_alarm = traps_open_alarm(&recovery.alarm, count_tick);
  if (recovery.has_alarm) traps_set_alarm(&recovery.alarm, TICK_SECONDS, TICK_SECONDS);
}

/* The other threads of a parallel region go on using the variables of the frame that has been left. */
bool fault_check_process(void) {
  if (recovery.has_alarm && !libc_probe_locks()) give_up(&recovery, LEFT_LOCKED);
  if (recovery.guard && libc_is_in_openmp_team())
    give_up(&recovery, "OpenMP's other threads are still in the call");
  end_recovery(&recovery);
  fault_prepare_thread();
  return false;
}

fault_guard *fault_target(void) {
  fault_guard *guard = fault_current;
  return guard && !fault_is_overwritten(guard) && !guard->flags.is_parents ? guard : NULL;
}

void fault_note_lock(void *lock, int (*unlock)(void *lock)) {
  fault_guard *guard = fault_current;
  if (guard && guard->flags.lock_count < FAULT_MAX_LOCKS)
    guard->locks[guard->flags.lock_count++] = (fault_lock){lock, unlock};
}

void fault_forget_lock(const void *lock) {
  fault_guard *guard = fault_current;
  if (!guard) return;
  for (int i = guard->flags.lock_count - 1; i >= 0; i--) {
    if (guard->locks[i].lock != lock) continue;
    guard->locks[i] = guard->locks[--guard->flags.lock_count];
    return;
  }
}

__attribute__((noinline)) void fault_unwind(fault_guard *guard) {
  if (guard->flags.is_call) libc_release_locks(guard);
  int count = guard->flags.lock_count;
  guard->flags.lock_count = 0;
  while (count--) guard->locks[count].unlock(guard->locks[count].lock);
  LANDING_JUMP(guard->jump);
}

/* Returning from the handler, rather than jumping out of it, lets the kernel restore the signal mask and the
 * floating-point environment. The jump then runs on what was the handler's stack. */
static _Noreturn void land(void *guard) {
  fault_unwind(guard);
}

void fault_unwind_after_signal(void *context, const char *cause) {
  fault_current->fault = (fault_info){.cause = cause, .trace = {registers_instruction(context)}};
  registers_resume_at(context, land, fault_current);
}

static bool is_segmentation_fault(const trap *caught) {
  return caught->kind == TRAP_BAD_ADDRESS || caught->kind == TRAP_FORBIDDEN_ACCESS;
}

static const char *name_cause(const trap *caught) {
  static const char *const names[] = {[TRAP_BUS_ERROR] = "bus error",
                                      [TRAP_DIVISION] = "integer division by zero or overflow",
                                      [TRAP_ARITHMETIC] = "arithmetic trap",
                                      [TRAP_ILLEGAL_INSTRUCTION] = "illegal instruction"};
  if (!is_segmentation_fault(caught)) return names[caught->kind];
  bool is_null = caught->has_address && (uintptr_t)caught->address < NULL_PAGE_BYTES;
  return is_null ? "segmentation fault (null pointer dereference)" : "segmentation fault";
}

/* After an overflow the top of the stack is not there to read, but TinyCC's frame pointers lead back from it.
 */
__attribute__((no_sanitize("address"))) static void trace_frames(fault_guard *guard, void **frame,
                                                                 uintptr_t lowest) {
  for (int i = 1; i < FAULT_TRACE_SIZE && (uintptr_t)frame > lowest && (void *)frame < (void *)guard; i++) {
    if ((uintptr_t)frame % sizeof *frame) return;
    guard->fault.trace[i] = (char *)((uintptr_t)frame[1] - 1);
    lowest = (uintptr_t)frame;
    frame = frame[0];
  }
}

__attribute__((no_sanitize("address"))) static void catch_crash(fault_guard *guard, const trap *caught) {
  void **stack = registers_stack(caught->context);
  uintptr_t address = (uintptr_t)caught->address;
  bool is_near_stack = address + NEAR_STACK_BYTES > (uintptr_t)stack && address < (uintptr_t)guard;
  bool is_overflow = is_segmentation_fault(caught) && is_near_stack;
  fault_unwind_after_signal(caught->context, is_overflow ? "stack overflow" : name_cause(caught));
  guard->fault.address = caught->address;
  if (is_overflow) {
    trace_frames(guard, registers_frame(caught->context), address | (mapping_page_bytes() - 1));
    return;
  }
  guard->fault.has_address = is_segmentation_fault(caught) && caught->has_address;
  int count = 1;
  uintptr_t link = (uintptr_t)registers_link(caught->context);
  if (link) guard->fault.trace[count++] = (char *)(link - 1); /* inside the call, not after it */
  for (; count < FAULT_TRACE_SIZE && (void *)(stack + 1) < (void *)guard; stack++)
    guard->fault.trace[count++] = (char *)((uintptr_t)*stack - 1);
}

/* The library's frames are many, and have unwind tables, which lead to the module's code that called it. */
static _Noreturn void land_after_abort(void *target) {
  fault_guard *guard = target;
  void *frames[MAX_LIBRARY_FRAMES];
  int count = libc_backtrace(frames, MAX_LIBRARY_FRAMES), found = 0;
  for (int i = 0; i < count && found < FAULT_TRACE_SIZE; i++) {
    if (interrupt_has_code_at(frames[i])) guard->fault.trace[found++] = (char *)frames[i] - 1;
  }
  fault_unwind(guard);
}

static void catch_abort(fault_guard *guard, const trap *caught) {
  bool is_damage = false;
  const char *cause = caught->kind == TRAP_ABORT ? libc_abort_cause(&is_damage) : "a breakpoint was reached";
  guard->fault = (fault_info){.cause = cause};
  if (is_damage) give_up(&recovery, "memory may be damaged");
  registers_resume_by_call(caught->context, land_after_abort, guard);
}

static bool handle(const trap *caught) {
  if (caught->kind == TRAP_FORBIDDEN_ACCESS && interrupt_claim(caught->address, caught->context)) return true;
  if (recovery.guard) give_up(&recovery, "memory is damaged");
  if (fault_current && fault_is_overwritten(fault_current)) traps_note_lost_stack(caught);
  fault_guard *guard = fault_target();
  bool is_deliberate = caught->kind == TRAP_ABORT || caught->kind == TRAP_BREAKPOINT;
  if (!guard || (is_deliberate && !guard->flags.is_call)) return false;
  if (traps_offer_to_callees(caught, guard)) return true;
  if (guard->flags.is_call) begin_recovery(guard);
  if (is_deliberate)
    catch_abort(guard, caught);
  else
    catch_crash(guard, caught);
  if (guard->flags.is_call && *guard->floor != FAULT_SEAL) give_up(&recovery, "it overwrote the stack");
  return true;
}

static void disown_guard(void *unused) {
  (void)unused;
  if (fault_current) fault_current->flags.is_parents = true;
}

void fault_prepare_thread(void) {
  fault_thread_errno = &errno;
  fault_thread_ready = traps_prepare_thread();
}

void fault_install(fault_reporter *report) {
  static fork_watcher watcher;
  fork_watch(&watcher, disown_guard, NULL);
  reporter = report;
  libc_prepare_recovery();
  traps_claim(handle);
}

void fault_uninstall(void) {
  traps_release();
}
