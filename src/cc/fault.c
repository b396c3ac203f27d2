#include "cc/fault.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include "base/mapping.h"
#include "cc/interrupt.h"

enum { SIGNAL_STACK_BYTES = 128 << 10, NEAR_STACK_BYTES = 64 << 10, NULL_PAGE_BYTES = 64 << 10 };

FAULT_THREAD_LOCAL fault_guard *fault_current;
FAULT_THREAD_LOCAL bool fault_thread_ready;

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int users;
static struct sigaction previous[SIGNAL_COUNT];
static pthread_key_t stack_key;
static bool has_stack_key;

__attribute__((noinline)) void fault_unwind(fault_guard *guard) {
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

static void pass_on(int number, siginfo_t *info, void *context) {
  size_t i = 0;
  while (signals[i] != number) i++;
  if (previous[i].sa_handler == SIG_DFL || previous[i].sa_handler == SIG_IGN) {
    sigaction(number, &previous[i], NULL);
    if (info->si_code <= 0) raise(number); /* a real fault simply happens again */
  } else if (previous[i].sa_flags & SA_SIGINFO) {
    previous[i].sa_sigaction(number, info, context);
  } else {
    previous[i].sa_handler(number);
  }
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

__attribute__((no_sanitize("address"))) static void handle(int number, siginfo_t *info, void *context) {
  fault_guard *guard = fault_current;
  if (number == SIGSEGV && info->si_code == SEGV_ACCERR && interrupt_claim(info->si_addr, context)) return;
  if (!guard || info->si_code <= 0) {
    pass_on(number, info, context);
    return;
  }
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

static void free_signal_stack(void *stack) {
  stack_t current;
  if (sigaltstack(NULL, &current) == 0 && current.ss_sp == stack)
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
  mapping_free(stack, SIGNAL_STACK_BYTES);
}

void fault_prepare_thread(void) {
  stack_t current;
  if (!users) return;
  fault_thread_ready = true;
  if (!has_stack_key || sigaltstack(NULL, &current) || !(current.ss_flags & SS_DISABLE)) return;
  void *stack = mapping_allocate(SIGNAL_STACK_BYTES);
  if (!stack) return;
  pthread_setspecific(stack_key, stack);
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SIGNAL_STACK_BYTES}, NULL);
}

void fault_install(void) {
  struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  pthread_mutex_lock(&lock);
  if (!has_stack_key) has_stack_key = pthread_key_create(&stack_key, free_signal_stack) == 0;
  for (size_t i = 0; i < SIGNAL_COUNT && !users; i++) sigaction(signals[i], &action, &previous[i]);
  users++;
  pthread_mutex_unlock(&lock);
}

void fault_uninstall(void) {
  pthread_mutex_lock(&lock);
  users--;
  for (size_t i = 0; i < SIGNAL_COUNT && !users; i++) {
    struct sigaction current;
    if (sigaction(signals[i], NULL, &current) == 0 && current.sa_sigaction == handle)
      sigaction(signals[i], &previous[i], NULL);
  }
  pthread_mutex_unlock(&lock);
}
