#include "remote/ledger.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "os/lock.h"

struct ledger {
  atomic_int references;
  mutex lock;
  buffer handles;
};

ledger *ledger_new(void) {
  ledger *self = calloc(1, sizeof *self);
  return self ? ledger_retain(self) : NULL;
}

ledger *ledger_retain(ledger *self) {
  self->references++;
  return self;
}

void ledger_release(ledger *self) {
  if (!self || --self->references) return;
  buffer_free(&self->handles);
  free(self);
}

/* If memory runs out, the far side just keeps the value until the link closes. */
void ledger_add(ledger *self, uint32_t handle) {
  unsigned char bytes[4];
  for (int i = 0; i < 4; i++) bytes[i] = (unsigned char)(handle >> 8 * i);
  mutex_lock(&self->lock);
  buffer_append(&self->handles, bytes, sizeof bytes);
  mutex_unlock(&self->lock);
}

buffer ledger_take(ledger *self) {
  mutex_lock(&self->lock);
  buffer taken = self->handles;
  self->handles = (buffer){0};
  mutex_unlock(&self->lock);
  return taken;
}
