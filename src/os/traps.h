/* Crashes, as the system reports them. Kiln shares them with whatever handlers the process had before, which
 * get every one that Kiln does not deal with. */
#ifndef KILN_OS_TRAPS_H
#define KILN_OS_TRAPS_H

#include <stdbool.h>

typedef enum trap_kind {
  TRAP_BAD_ADDRESS,
  TRAP_FORBIDDEN_ACCESS, /* the page is there, but does not allow it */
  TRAP_BUS_ERROR,
  TRAP_DIVISION,
  TRAP_ARITHMETIC,
  TRAP_ILLEGAL_INSTRUCTION,
  TRAP_ABORT,
  TRAP_BREAKPOINT, /* with no debugger to take it; GLib's fatal errors end so */
} trap_kind;

typedef struct trap {
  trap_kind kind;
  bool has_address;
  void *address;
  void *context; /* the interrupted thread's registers, for arch/registers.h */
} trap;

/* Runs in a signal handler, on the thread that crashed. Returns whether it has dealt with the trap. It never
 * sees a signal that was merely sent. */
typedef bool traps_handler(const trap *caught);

/* These nest, always with the same handler. Each claim goes in front of any handler that has been installed
 * since the one before. The others come back with the last traps_release. */
void traps_claim(traps_handler *handler);
void traps_release(void);

/* Inside the handler: where the system lets a function catch its own crashes, as __try does, gives the trap
 * to those that have been called since `frame`. Returns whether one has mended it; one that catches it ends
 * the handler. */
bool traps_offer_to_callees(const trap *caught, const void *frame);

/* Inside the handler: lets a bad address, or an alarm, enter it again. */
void traps_allow_nested(void);

/* For a trap that is about to be passed on, though the stack's frames are lost. Where the other handlers are
 * found through those, it is announced and the process ends. */
void traps_note_lost_stack(const trap *caught);

/* For the command, before any claim: `announce` hears of each crash that is about to end the process. */
void traps_announce_fatal(void (*announce)(const char *description));

/* Gives this thread a stack to handle an overflow on. Call it again after each overflow. Returns false, and
 * does nothing, while the signals are not claimed. */
bool traps_prepare_thread(void);

/* A timer that interrupts the thread that opened it. It borrows one of the crash signals, so that it takes no
 * other from the host: close it before they are released. A thread's alarms nest, and whichever of them is
 * due, it is the newest that rings, so `ring` should look at the clock. */
typedef struct traps_alarm {
  void (*ring)(struct traps_alarm
                   *self); /* runs in a signal handler, or on another thread while this one is stopped */
  struct traps_alarm *older;
  void *timer;
} traps_alarm;

/* All are safe in a signal handler. The alarm is due after `first` seconds, and then after every `period`. */
bool traps_open_alarm(traps_alarm *alarm, void (*ring)(traps_alarm *));
void traps_set_alarm(traps_alarm *alarm, double first, double period);
void traps_close_alarm(traps_alarm *alarm);

#endif
