/* The far side's second thread, which looks after the link while the first runs a request. It sends a beat to
 * show that the process lives, relays what is printed, interrupts a request that has been cancelled, and ends
 * the process if the near side has gone and the request will not stop. */
#ifndef KILN_REMOTE_ATTENDANT_H
#define KILN_REMOTE_ATTENDANT_H

#include "os/lock.h"
#include "os/thread.h"
#include "remote/link.h"

typedef enum activity {
  ACTIVITY_IDLE,
  ACTIVITY_RECEIVING, /* a request is running, and more input belongs to it */
  ACTIVITY_WORKING,   /* any input means that nobody waits for this request any more */
} activity;

/* Zero it before use. */
typedef struct attendant {
  remote_link *link;
  thread_handle thread;
  mutex writing, changing;
  activity doing;
  bool has_input, has_interrupted;
  atomic_bool should_stop;
} attendant;

bool attendant_start(attendant *self, remote_link *link);
void attendant_stop(attendant *self);

/* Returns whether the activity that it replaces was interrupted. */
bool attendant_set_activity(attendant *self, activity doing);

/* Sends a frame, after all that has been printed so far. */
void attendant_send(attendant *self, frame_kind kind, const void *bytes, size_t size);

#endif
