/* Traps are the six crash signals, and an alarm is a POSIX timer that sends one of them to a thread. */
#include "os/traps.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "os/fork.h"
#include "os/mapping.h"

enum { SIGNAL_STACK_BYTES = 128 << 10 };

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };

static mutex lock;
static atomic_int users;
static struct sigaction previous[SIGNAL_COUNT];
static struct sigaction later[SIGNAL_COUNT]; /* a handler that was installed over Kiln's; else SIG_DFL */
static pthread_key_t stack_key;
static bool has_stack_key;
static traps_handler *_Atomic current_handler;

static struct sigaction before_announcing[SIGNAL_COUNT];
static void (*announcer)(const char *description);

/* Its address marks an alarm's signal. */
static const char alarm_mark;
static __attribute__((tls_model("initial-exec"))) _Thread_local traps_alarm *volatile newest;

static size_t position_of(int number) {
  size_t i = 0;
  while (signals[i] != number) i++;
  return i;
}

static bool was_sent(const siginfo_t *info) {
  return info->si_code <= 0;
}

/* A faulting instruction is tried again when its handler returns, but a breakpoint has been passed. */
static bool will_recur(int number, const siginfo_t *info) {
  return !was_sent(info) && number != SIGTRAP;
}

static bool is_function(const struct sigaction *action) {
  return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void run_handler(const struct sigaction *action, int number, siginfo_t *info, void *context) {
  if (action->sa_flags & SA_SIGINFO)
    action->sa_sigaction(number, info, context);
  else
    action->sa_handler(number);
}

/* A later handler takes Kiln's for the one before it, so it may hand the signal back, by a call or by raising
 * it. It may also have been withdrawn unseen, and then does nothing, so the same fault comes again and again.
 * In both cases it is passed over. */
static bool offer_to_later(int number, siginfo_t *info, void *context) {
  enum { MOST_REPEATS = 1000 };
  static __attribute__((tls_model("initial-exec"))) _Thread_local struct {
    const void *address;
    int repeats;
    bool is_offering;
  } offer;
  const struct sigaction *action = &later[position_of(number)];
  offer.repeats = offer.address == info->si_addr ? offer.repeats + 1 : 0;
  offer.address = info->si_addr;
  if (!is_function(action) || offer.is_offering || offer.repeats > MOST_REPEATS) return false;
  mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext, before;
  memcpy(&before, registers, sizeof before);
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, number);
  pthread_sigmask(SIG_UNBLOCK, &own, NULL);
  offer.is_offering = true;
  run_handler(action, number, info, context);
  offer.is_offering = false;
  if (memcmp((const char *)&before, (const char *)registers, sizeof before) != 0) offer.repeats = 0;
  return true;
}

/* Treats the signal as if it had never been claimed. */
static void pass_on(int number, siginfo_t *info, void *context) {
  const struct sigaction *action = &previous[position_of(number)];
  if (offer_to_later(number, info, context)) return;
  if (is_function(action)) {
    run_handler(action, number, info, context);
    return;
  }
  sigaction(number, action, NULL);
  if (!will_recur(number, info)) raise(number);
}

static trap_kind kind_of(int number, const siginfo_t *info) {
  switch (number) {
  case SIGSEGV: return info->si_code == SEGV_ACCERR ? TRAP_FORBIDDEN_ACCESS : TRAP_BAD_ADDRESS;
  case SIGBUS: return TRAP_BUS_ERROR;
  case SIGFPE: return info->si_code == FPE_INTDIV ? TRAP_DIVISION : TRAP_ARITHMETIC;
  case SIGILL: return TRAP_ILLEGAL_INSTRUCTION;
  case SIGTRAP: return TRAP_BREAKPOINT;
  default: return TRAP_ABORT;
  }
}

static void handle(int number, siginfo_t *info, void *context) {
  if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &alarm_mark) {
    int saved = errno;
    if (newest) newest->ring(newest);
    errno = saved;
    return;
  }
  bool is_raised = info->si_code == SI_TKILL && info->si_pid == getpid();
  bool is_crash = !was_sent(info) || (is_raised && (number == SIGABRT || number == SIGTRAP));
  trap caught = {kind_of(number, info), info->si_code != SI_KERNEL, info->si_addr, context};
  if (!is_crash || !current_handler(&caught)) pass_on(number, info, context);
}

bool traps_offer_to_callees(const trap *caught, const void *frame) {
  (void)caught, (void)frame;
  return false;
}

void traps_note_lost_stack(const trap *caught) {
  (void)caught;
}

void traps_allow_nested(void) {
  sigset_t crashes;
  sigemptyset(&crashes);
  sigaddset(&crashes, SIGSEGV);
  pthread_sigmask(SIG_UNBLOCK, &crashes, NULL);
}

/* On its return the instruction faults again, under the action that the process started with. */
static void handle_fatal(int number, siginfo_t *info, void *context) {
  (void)context;
  sigaction(number, &before_announcing[position_of(number)], NULL);
  if (!was_sent(info)) announcer(sigdescr_np(number));
  if (!will_recur(number, info)) raise(number);
}

void traps_announce_fatal(void (*announce)(const char *description)) {
  struct sigaction action = {.sa_sigaction = handle_fatal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  announcer = announce;
  for (size_t i = 0; i < SIGNAL_COUNT; i++) {
    if (signals[i] != SIGABRT) sigaction(signals[i], &action, &before_announcing[i]);
  }
}

static void free_signal_stack(void *stack) {
  stack_t current;
  if (sigaltstack(NULL, &current) == 0 && current.ss_sp == stack)
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
  mapping_free(stack, SIGNAL_STACK_BYTES);
}

bool traps_prepare_thread(void) {
  stack_t current;
  if (!users) return false;
  if (!has_stack_key || sigaltstack(NULL, &current) || !(current.ss_flags & SS_DISABLE)) return true;
  void *stack = mapping_allocate(SIGNAL_STACK_BYTES);
  if (!stack) return true;
  pthread_setspecific(stack_key, stack);
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SIGNAL_STACK_BYTES}, NULL);
  return true;
}

void traps_claim(traps_handler *handler) {
  struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  fork_lock(&lock);
  current_handler = handler;
  if (!has_stack_key) has_stack_key = pthread_key_create(&stack_key, free_signal_stack) == 0;
  for (size_t i = 0; i < SIGNAL_COUNT; i++) {
    struct sigaction found;
    if (sigaction(signals[i], &action, &found) || found.sa_sigaction == handle) continue;
    bool is_later = users && is_function(&found) && found.sa_handler != previous[i].sa_handler;
    later[i] = is_later ? found : (struct sigaction){.sa_handler = SIG_DFL};
    if (!is_later) previous[i] = found;
  }
  users++;
  fork_unlock(&lock);
}

void traps_release(void) {
  fork_lock(&lock);
  users--;
  for (size_t i = 0; i < SIGNAL_COUNT && !users; i++) {
    struct sigaction current;
    if (sigaction(signals[i], NULL, &current) == 0 && current.sa_sigaction == handle)
      sigaction(signals[i], is_function(&later[i]) ? &later[i] : &previous[i], NULL);
  }
  fork_unlock(&lock);
}

static struct timespec span_of(double seconds) {
  time_t whole = (time_t)seconds;
  return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

void traps_set_alarm(traps_alarm *alarm, double first, double period) {
  timer_settime(alarm->timer, 0, &(struct itimerspec){span_of(period), span_of(first)}, NULL);
}

bool traps_open_alarm(traps_alarm *alarm, void (*ring)(traps_alarm *)) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                           .sigev_signo = SIGSEGV,
                           .sigev_value.sival_ptr = (void *)&alarm_mark,
                           ._sigev_un._tid = gettid()};
  *alarm = (traps_alarm){.ring = ring, .older = newest};
  if (timer_create(CLOCK_MONOTONIC, &event, &alarm->timer)) return false;
  newest = alarm;
  return true;
}

void traps_close_alarm(traps_alarm *alarm) {
  timer_delete(alarm->timer);
  newest = alarm->older;
}
