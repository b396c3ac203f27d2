/* Traps are the processor's exceptions, which a vectored handler sees before any frame does, and abort(),
 * which the C library reports as a signal. Every other exception, such as one of C++, is never looked at. */
#include "os/traps.h"

#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

#include "os/lock.h"
#include "os/windows/frames.h"
#include "os/windows/libc_recovery.h"

/* What is left of a thread's stack when it overflows. The handler, and the way back to the guard, run there.
 */
enum { OVERFLOW_STACK_BYTES = 64 << 10 };

#define HEAP_CORRUPTION 0xC0000374u

static const struct exception_meaning {
  DWORD code;
  trap_kind kind;
  const char *description;
} meanings[] = {
    {EXCEPTION_ACCESS_VIOLATION, TRAP_BAD_ADDRESS, "Segmentation fault"},
    {EXCEPTION_STACK_OVERFLOW, TRAP_BAD_ADDRESS, "Stack overflow"},
    {EXCEPTION_IN_PAGE_ERROR, TRAP_BUS_ERROR, "Bus error"},
    {EXCEPTION_DATATYPE_MISALIGNMENT, TRAP_BUS_ERROR, "Bus error"},
    {EXCEPTION_INT_DIVIDE_BY_ZERO, TRAP_DIVISION, "Integer division by zero"},
    {EXCEPTION_INT_OVERFLOW, TRAP_DIVISION, "Integer overflow"},
    {EXCEPTION_FLT_DENORMAL_OPERAND, TRAP_ARITHMETIC, "Floating point exception"},
    {EXCEPTION_FLT_DIVIDE_BY_ZERO, TRAP_ARITHMETIC, "Floating point exception"},
    {EXCEPTION_FLT_INEXACT_RESULT, TRAP_ARITHMETIC, "Floating point exception"},
    {EXCEPTION_FLT_INVALID_OPERATION, TRAP_ARITHMETIC, "Floating point exception"},
    {EXCEPTION_FLT_OVERFLOW, TRAP_ARITHMETIC, "Floating point exception"},
    {EXCEPTION_FLT_STACK_CHECK, TRAP_ARITHMETIC, "Floating point exception"},
    {EXCEPTION_FLT_UNDERFLOW, TRAP_ARITHMETIC, "Floating point exception"},
    {STATUS_FLOAT_MULTIPLE_FAULTS, TRAP_ARITHMETIC, "Floating point exception"},
    {STATUS_FLOAT_MULTIPLE_TRAPS, TRAP_ARITHMETIC, "Floating point exception"},
    {EXCEPTION_ILLEGAL_INSTRUCTION, TRAP_ILLEGAL_INSTRUCTION, "Illegal instruction"},
    {EXCEPTION_PRIV_INSTRUCTION, TRAP_ILLEGAL_INSTRUCTION, "Illegal instruction"},
    {EXCEPTION_BREAKPOINT, TRAP_BREAKPOINT, "Breakpoint"},
    {HEAP_CORRUPTION, TRAP_ABORT, "Heap corruption"},
};

typedef struct exception_trap {
  trap caught;
  EXCEPTION_RECORD *record; /* null for abort() */
} exception_trap;

static mutex lock;
static atomic_int users;
static traps_handler *_Atomic current_handler;
static void *registration;
static void (*_Atomic previous_on_abort)(int);
static void (*announcer)(const char *description);
static LPTOP_LEVEL_EXCEPTION_FILTER previous_filter;

static const struct exception_meaning *meaning_of(DWORD code) {
  for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++) {
    if (meanings[i].code == code) return &meanings[i];
  }
  return NULL;
}

/* An access that the processor refuses without naming an address is reported at the last one. */
static void find_address(trap *caught, const EXCEPTION_RECORD *record) {
  MEMORY_BASIC_INFORMATION page;
  if (record->NumberParameters < 2 || record->ExceptionInformation[1] == UINTPTR_MAX) return;
  caught->has_address = true;
  caught->address = (void *)record->ExceptionInformation[1];
  if (VirtualQuery(caught->address, &page, sizeof page) && page.State == MEM_COMMIT)
    caught->kind = TRAP_FORBIDDEN_ACCESS;
}

static LONG CALLBACK handle_exception(EXCEPTION_POINTERS *exception) {
  EXCEPTION_RECORD *record = exception->ExceptionRecord;
  const struct exception_meaning *meaning = meaning_of(record->ExceptionCode);
  if (!meaning) return EXCEPTION_CONTINUE_SEARCH;
  DWORD last_error = GetLastError();
  exception_trap self = {{.kind = meaning->kind, .context = exception->ContextRecord}, record};
  if (meaning->code == EXCEPTION_ACCESS_VIOLATION) find_address(&self.caught, record);
  if (meaning->code == EXCEPTION_STACK_OVERFLOW) self.caught.address = (void *)exception->ContextRecord->Rsp;
  if (meaning->kind == TRAP_ABORT) libc_note_abort(true);
  bool is_dealt_with = current_handler(&self.caught);
  SetLastError(last_error);
  return is_dealt_with ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

/* The C library forgets a signal's handler as it calls it. A handler that came after Kiln's
 * may hand the signal back, and it then ends the process. */
/* NOLINTBEGIN(bugprone-signal-handler): Windows raises this signal only by a plain call */
static void handle_abort(int number) {
  static _Thread_local bool is_passing_on;
  CONTEXT context;
  exception_trap self = {{.kind = TRAP_ABORT, .context = &context}, NULL};
  void (*previous)(int) = is_passing_on ? SIG_DFL : previous_on_abort;
  signal(number, handle_abort);
  libc_note_abort(false);
  RtlCaptureContext(&context);
  if (current_handler(&self.caught)) RtlRestoreContext(&context, NULL);
  signal(number, previous);
  is_passing_on = true;
  raise(number);
  is_passing_on = false;
  signal(number, handle_abort);
}
/* NOLINTEND(bugprone-signal-handler) */

bool traps_offer_to_callees(const trap *caught, const void *frame) {
  EXCEPTION_RECORD *record = ((const exception_trap *)caught)->record;
  return caught->kind != TRAP_ABORT && frames_run_handlers(record, caught->context, frame);
}

/* An exception in a handler enters it again in any case. */
void traps_allow_nested(void) {}

void traps_note_lost_stack(const trap *caught) {
  const EXCEPTION_RECORD *record = ((const exception_trap *)caught)->record;
  if (!record || !announcer) return;
  announcer(meaning_of(record->ExceptionCode)->description);
  TerminateProcess(GetCurrentProcess(), record->ExceptionCode);
}

static LONG WINAPI handle_fatal(EXCEPTION_POINTERS *exception) {
  const struct exception_meaning *meaning = meaning_of(exception->ExceptionRecord->ExceptionCode);
  if (!meaning) return previous_filter ? previous_filter(exception) : EXCEPTION_CONTINUE_SEARCH;
  announcer(meaning->description);
  return EXCEPTION_EXECUTE_HANDLER; /* which ends the process, with the exception's code as its status */
}

void traps_announce_fatal(void (*announce)(const char *description)) {
  announcer = announce;
  previous_filter = SetUnhandledExceptionFilter(handle_fatal);
}

/* Windows starts a thread with the x87 unit rounding to 53 bits, but MinGW's long double has 64. */
static void use_full_precision(void) {
  enum { FULL_PRECISION = 0x300 };
  unsigned short control;
  __asm__ volatile("fnstcw %0" : "=m"(control));
  control |= FULL_PRECISION;
  __asm__ volatile("fldcw %0" : : "m"(control));
}

/* An overflow uses up the page that detects it, and the next would end the process without a word. A new
 * thread's may also lie beyond the room that is asked for here. So that page is always set afresh. */
bool traps_prepare_thread(void) {
  ULONG spare = OVERFLOW_STACK_BYTES;
  use_full_precision();
  if (!users) return false;
  SetThreadStackGuarantee(&spare);
  return _resetstkoflw();
}

void traps_claim(traps_handler *handler) {
  mutex_lock(&lock);
  current_handler = handler;
  void *older = registration;
  registration = AddVectoredExceptionHandler(true, handle_exception);
  if (older) RemoveVectoredExceptionHandler(older);
  void (*found)(int) = signal(SIGABRT, handle_abort);
  if (found != handle_abort) previous_on_abort = found;
  users++;
  mutex_unlock(&lock);
}

void traps_release(void) {
  mutex_lock(&lock);
  if (!--users) {
    if (registration) RemoveVectoredExceptionHandler(registration);
    registration = NULL;
    void (*current)(int) = signal(SIGABRT, previous_on_abort);
    if (current != handle_abort) signal(SIGABRT, current);
  }
  mutex_unlock(&lock);
}
