/* A fault may strike anywhere, so the code that it abandons may hold locks. Unwinding releases those that it
 * can, and the others are then tried under an alarm: a process that would hang or crash later ends at once,
 * while it is still known which call was to blame. */
#include "fault/fault.h"

#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "fault/interrupt.h"
#include "os/fork.h"
#include "os/libc_locks.h"
#include "os/library.h"
#include "os/mapping.h"
#include "os/traps.h"

enum { NEAR_STACK_BYTES = 64 << 10, NULL_PAGE_BYTES = 64 << 10, MAX_LIBRARY_FRAMES = 64 };

/* Patience is counted in ticks, so that time spent suspended does not use it up. */
enum { PATIENT_TICKS = 30 };
static const double TICK_SECONDS = 0.1;

FAULT_THREAD_LOCAL fault_guard *fault_current;
FAULT_THREAD_LOCAL bool fault_thread_ready;

/* From a signal under a call's guard until the process has been found fit to go on. */
static FAULT_THREAD_LOCAL struct {
  const fault_guard *guard;
  traps_alarm alarm;
  bool has_alarm, is_reporting;
  int ticks;
} recovery;

static fault_reporter *_Atomic reporter;

/* glibc keeps here the text that it printed before it aborted. */
static struct last_words {
  unsigned size;
  char text[];
} * *_Atomic libc_last_words;

static void end_recovery(void) {
  if (recovery.has_alarm) traps_close_alarm(&recovery.alarm);
  recovery.has_alarm = false;
  recovery.guard = NULL;
}

/* The report may need the very lock or heap that is lost. This is then called again, and ends without it. */
static _Noreturn void give_up(const char *reason) {
  sigset_t crashes;
  sigemptyset(&crashes);
  sigaddset(&crashes, SIGSEGV);
  pthread_sigmask(SIG_UNBLOCK, &crashes, NULL);
  recovery.ticks = 0;
  if (!recovery.is_reporting) {
    recovery.is_reporting = true;
    reporter(recovery.guard, reason);
  }
  end_recovery();
  fault_current = NULL;
  abort();
}

static void count_tick(traps_alarm *alarm) {
  (void)alarm;
  if (++recovery.ticks > PATIENT_TICKS) give_up("the C library has been left locked");
}

static void begin_recovery(const fault_guard *guard) {
  recovery.guard = guard;
  recovery.ticks = 0;
  recovery.has_alarm = traps_open_alarm(&recovery.alarm, count_tick);
  if (recovery.has_alarm) traps_set_alarm(&recovery.alarm, TICK_SECONDS, TICK_SECONDS);
}

/* The other threads of a parallel region go on using the variables of the frame that has been left. */
static bool is_in_openmp_team(void) {
  static const char *const runtimes[] = {"libgomp.so.1", "libomp.so.5", "libomp.so"};
  for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++) {
    int (*in_parallel)(void) = (int (*)(void))library_loaded_symbol(runtimes[i], "omp_in_parallel");
    if (in_parallel && in_parallel()) return true;
  }
  return false;
}

bool fault_check_process(void) {
  if (recovery.has_alarm) libc_locks_probe();
  if (recovery.guard && is_in_openmp_team()) give_up("OpenMP's other threads are still in the call");
  end_recovery();
  return false;
}

fault_guard *fault_target(void) {
  return fault_current && !fault_current->flags.is_parents ? fault_current : NULL;
}

__attribute__((noinline)) void fault_unwind(fault_guard *guard) {
  if (guard->flags.is_call) libc_locks_release(guard);
  int count = guard->flags.lock_count;
  guard->flags.lock_count = 0;
  while (count--) guard->locks[count].unlock(guard->locks[count].lock);
  __builtin_longjmp(guard->jump, 1);
}

void *fault_instruction(const void *context) {
  return (void *)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

/* Returning from the handler, rather than jumping out of it, lets the kernel restore the signal mask and the
 * floating-point environment. The jump then runs on what was the handler's stack. */
static _Noreturn void land(fault_guard *guard) {
  fault_unwind(guard);
}

void fault_unwind_after_signal(void *context, const char *cause) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  fault_current->fault = (fault_info){.cause = cause, .trace = {fault_instruction(context)}};
  registers[REG_RSP] = (greg_t)(((uintptr_t)context & ~(uintptr_t)15) - 136);
  registers[REG_RDI] = (greg_t)fault_current;
  registers[REG_RIP] = (greg_t)land;
}

static const char *name_cause(int number, const siginfo_t *info, bool is_overflow) {
  if (number == SIGFPE)
    return info->si_code == FPE_INTDIV ? "integer division by zero or overflow" : "arithmetic trap";
  if (number == SIGILL) return "illegal instruction";
  if (number == SIGBUS) return "bus error";
  if (is_overflow) return "stack overflow";
  bool is_null = info->si_code != SI_KERNEL && (uintptr_t)info->si_addr < NULL_PAGE_BYTES;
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

__attribute__((no_sanitize("address"))) static void catch_crash(fault_guard *guard, int number,
                                                                const siginfo_t *info, void *context) {
  void **stack = (void **)((ucontext_t *)context)->uc_mcontext.gregs[REG_RSP];
  uintptr_t address = (uintptr_t)info->si_addr;
  bool is_overflow =
      number == SIGSEGV && address + NEAR_STACK_BYTES > (uintptr_t)stack && address < (uintptr_t)guard;
  fault_unwind_after_signal(context, name_cause(number, info, is_overflow));
  guard->fault.address = info->si_addr;
  if (is_overflow)
    trace_frames(guard, (void **)((ucontext_t *)context)->uc_mcontext.gregs[REG_RBP],
                 address | (PAGE_BYTES - 1));
  guard->fault.has_address = number == SIGSEGV && !is_overflow && info->si_code != SI_KERNEL;
  for (int i = 1; i < FAULT_TRACE_SIZE && !is_overflow && (void *)(stack + i) < (void *)guard; i++)
    guard->fault.trace[i] = (char *)((uintptr_t)stack[i - 1] - 1); /* inside the call, not after it */
}

/* The library's frames are many, and have unwind tables, which lead to the module's code that called it. */
__attribute__((force_align_arg_pointer)) static _Noreturn void land_after_abort(fault_guard *guard) {
  void *frames[MAX_LIBRARY_FRAMES];
  int count = backtrace(frames, MAX_LIBRARY_FRAMES), found = 0;
  for (int i = 0; i < count && found < FAULT_TRACE_SIZE; i++) {
    if (interrupt_has_code_at(frames[i])) guard->fault.trace[found++] = (char *)frames[i] - 1;
  }
  fault_unwind(guard);
}

/* glibc itself aborts when it finds the heap or the stack damaged. Its only other words are those of a failed
 * assertion, which start with the program's name in any language. */
__attribute__((no_sanitize("address"))) static void catch_abort(fault_guard *guard, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  char *words = libc_last_words && *libc_last_words ? (*libc_last_words)->text : "";
  size_t length = strlen(program_invocation_short_name);
  guard->fault = (fault_info){.cause = "abort() was called in a library"};
  if (*words) {
    words[strcspn(words, "\n")] = '\0';
    guard->fault.cause = words;
    if (strncmp(words, program_invocation_short_name, length) != 0 || (length && words[length] != ':'))
      give_up("memory may be damaged");
    guard->fault.cause = "an assertion failed in a library";
    *words = '\0'; /* so that the next abort is not taken for it */
  }
  registers[REG_RSP] -= (greg_t)sizeof(greg_t); /* as a call from the interrupted instruction would */
  *(greg_t *)registers[REG_RSP] = registers[REG_RIP];
  registers[REG_RDI] = (greg_t)guard;
  registers[REG_RIP] = (greg_t)land_after_abort;
}

static void handle(int number, siginfo_t *info, void *context) {
  if (traps_ring_alarm(info)) return;
  if (number == SIGSEGV && info->si_code == SEGV_ACCERR && interrupt_claim(info->si_addr, context)) return;
  fault_guard *guard = fault_target();
  bool is_abort = number == SIGABRT && info->si_code == SI_TKILL && info->si_pid == getpid();
  bool was_sent = info->si_code <= 0 && !is_abort;
  if (recovery.guard && !was_sent) give_up("memory is damaged");
  if (!guard || was_sent || (is_abort && !guard->flags.is_call)) {
    traps_pass_on(number, info, context);
    return;
  }
  if (guard->flags.is_call) begin_recovery(guard);
  if (is_abort)
    catch_abort(guard, context);
  else
    catch_crash(guard, number, info, context);
}

static void disown_guard(void *unused) {
  (void)unused;
  if (fault_current) fault_current->flags.is_parents = true;
}

void fault_prepare_thread(void) {
  fault_thread_ready = traps_prepare_thread();
}

void fault_install(fault_reporter *report) {
  static fork_watcher watcher;
  fork_watch(&watcher, disown_guard, NULL);
  reporter = report;
  libc_last_words = library_symbol(NULL, "__abort_msg");
  traps_claim(handle);
}

void fault_uninstall(void) {
  traps_release(handle);
}
