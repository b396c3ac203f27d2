#include "remote/attendant.h"

#include "os/clock.h"

static const double TICK_SECONDS = 0.1, SECONDS_TO_STOP = 1;

/* Enough reads to empty a full pipe. A thread that prints without end must not hold up a reply. */
enum { PRINTED_BYTES = 16 << 10, PRINTED_READS = 64 };

static void relay_printed(attendant *self) {
  char text[PRINTED_BYTES];
  for (int i = 0; i < PRINTED_READS; i++) {
    ptrdiff_t count = channel_read_side(&self->link->ends, text, sizeof text);
    if (count <= 0) return;
    link_send(self->link, FRAME_PRINTED, text, (size_t)count, 0);
  }
}

void attendant_send(attendant *self, frame_kind kind, const void *bytes, size_t size) {
  mutex_lock(&self->writing);
  relay_printed(self);
  link_send(self->link, kind, bytes, size, 0);
  mutex_unlock(&self->writing);
}

bool attendant_set_activity(attendant *self, activity doing) {
  mutex_lock(&self->changing);
  bool was_interrupted = self->has_interrupted;
  self->doing = doing;
  self->has_interrupted = false;
  self->has_input = self->link->used < self->link->received.size;
  mutex_unlock(&self->changing);
  if (was_interrupted) clock_sleep(2e-3); /* the signal may still be on its way */
  return was_interrupted;
}

/* Returns whether a request is running. */
static bool interrupt_if_unwanted(attendant *self) {
  mutex_lock(&self->changing);
  bool is_busy = self->doing != ACTIVITY_IDLE;
  if (self->doing == ACTIVITY_WORKING && !self->has_interrupted &&
      (self->has_input || channel_wait(&self->link->ends, CHANNEL_INPUT, 0))) {
    self->has_interrupted = true;
    channel_interrupt_self();
  }
  mutex_unlock(&self->changing);
  return is_busy;
}

/* A request that is still arriving over a slow link gets beats too. */
static void *attend(void *argument) {
  attendant *self = argument;
  size_t progress = 0;
  double next_tick = 0, gone_at = 0;
  while (!self->should_stop) {
    mutex_lock(&self->writing);
    relay_printed(self);
    channel ends = self->link->ends;
    mutex_unlock(&self->writing);
    int ready = channel_wait(&ends, CHANNEL_SIDE | (gone_at > 0 ? 0 : CHANNEL_GONE),
                             gone_at > 0 ? 1e-3 : TICK_SECONDS);
    double now = clock_seconds();
    if (ready & CHANNEL_GONE) gone_at = now;
    if (now < next_tick) continue;
    next_tick = now + TICK_SECONDS / 2;
    if (gone_at > 0 && now > gone_at + SECONDS_TO_STOP) channel_end_self();
    if (interrupt_if_unwanted(self) || progress != self->link->progress)
      attendant_send(self, FRAME_BEAT, NULL, 0);
    progress = self->link->progress;
  }
  return NULL;
}

bool attendant_start(attendant *self, remote_link *link) {
  self->link = link;
  if (!thread_start(&self->thread, attend, self)) self->link = NULL;
  return self->link;
}

void attendant_stop(attendant *self) {
  if (!self->link) return;
  self->should_stop = true;
  thread_join(self->thread);
  self->link = NULL;
}
