/* The signals that a crash raises, shared with whatever handlers the process had before. */
#ifndef KILN_OS_TRAPS_H
#define KILN_OS_TRAPS_H

#include <signal.h>
#include <stdbool.h>
#include <time.h>

typedef void traps_handler(int number, siginfo_t *info, void *context);

/* These nest, always with the same handler. The earlier handlers come back with the last traps_release. */
void traps_claim(traps_handler *handler);
void traps_release(traps_handler *handler);

/* For the handler: treats the signal as if it had never been claimed. */
void traps_pass_on(int number, siginfo_t *info, void *context);

/* Gives this thread a stack to handle an overflow on. Returns false, and does nothing, while the signals are
 * not claimed. */
bool traps_prepare_thread(void);

/* A timer that interrupts the thread that opened it. It borrows one of the crash signals, so that it takes no
 * other from the host: close it before they are released. A thread's alarms nest, and whichever of them is
 * due, it is the newest that rings, so `ring` should look at the clock. */
typedef struct traps_alarm {
  void (*ring)(struct traps_alarm *self); /* runs in the signal handler */
  struct traps_alarm *older;
  timer_t timer;
} traps_alarm;

/* All are safe in a signal handler. The alarm is due after `first` seconds, and then after every `period`. */
bool traps_open_alarm(traps_alarm *alarm, void (*ring)(traps_alarm *));
void traps_set_alarm(traps_alarm *alarm, double first, double period);
void traps_close_alarm(traps_alarm *alarm);

/* For the handler: if the signal is an alarm's, rings it and returns true. */
bool traps_ring_alarm(const siginfo_t *info);

#endif
