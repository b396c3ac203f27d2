#include "os/traps.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "os/fork.h"
#include "os/mapping.h"

enum { SIGNAL_STACK_BYTES = 128 << 10 };

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };

static mutex lock;
static atomic_int users;
static struct sigaction previous[SIGNAL_COUNT];
static pthread_key_t stack_key;
static bool has_stack_key;

void traps_pass_on(int number, siginfo_t *info, void *context) {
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
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  fork_lock(&lock);
  if (!has_stack_key) has_stack_key = pthread_key_create(&stack_key, free_signal_stack) == 0;
  for (size_t i = 0; i < SIGNAL_COUNT && !users; i++) sigaction(signals[i], &action, &previous[i]);
  users++;
  fork_unlock(&lock);
}

void traps_release(traps_handler *handler) {
  fork_lock(&lock);
  users--;
  for (size_t i = 0; i < SIGNAL_COUNT && !users; i++) {
    struct sigaction current;
    if (sigaction(signals[i], NULL, &current) == 0 && current.sa_sigaction == handler)
      sigaction(signals[i], &previous[i], NULL);
  }
  fork_unlock(&lock);
}

/* Its address marks an alarm's signal. */
static const char alarm_mark;
static __attribute__((tls_model("initial-exec"))) _Thread_local traps_alarm *volatile newest;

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

bool traps_ring_alarm(const siginfo_t *info) {
  if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &alarm_mark) return false;
  int saved = errno;
  if (newest) newest->ring(newest);
  errno = saved;
  return true;
}
