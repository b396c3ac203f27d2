/* What a call or a launch does to the memory that it is given. Marshalling lists each use of a tensor, a C
 * value or a copied table. From that list, the gradient graph learns of writes and of lost gradients, and the
 * guards around whatever could be written are checked once C has returned. */
#ifndef KILN_BIND_CALL_EFFECTS_H
#define KILN_BIND_CALL_EFFECTS_H

#include "bind/call/marshal.h"
#include "tensor/notes.h"

typedef enum access_kind {
  ACCESS_READ,
  ACCESS_UNKNOWN, /* as through `const kiln_tensor *`: when it matters, the bytes are compared to find out */
  ACCESS_WRITE
} access_kind;

/* What it points to is kept alive by the call's arguments or pins. */
typedef struct use {
  access_kind access;
  tensor *tensor;       /* the tensor itself, or the one behind kiln.ptr */
  struct cvalue *value; /* else a C value */
  guard copy;           /* else the guards of a copied table */

  int argument; /* from 1 */
  bool is_compared;
  uint64_t digest;  /* of the bytes before the call */
  uint64_t version; /* of the storage then, if a gradient is involved */
} use;

enum { EFFECTS_INLINE_USES = 8 };

typedef struct effects {
  const ctype *function;
  int count, capacity;
  use *uses;
  bool compares;         /* one of the uses is compared */
  bool loses_gradient;   /* a gradient should reach one of the arguments from whatever the call writes */
  const char *inherited; /* that argument's own loss, unless it requires gradients itself */
  use first_uses[EFFECTS_INLINE_USES];
} effects;

static inline void effects_open(effects *e, const ctype *function) {
  e->function = function;
  e->count = 0;
  e->capacity = EFFECTS_INLINE_USES;
  e->uses = e->first_uses;
  e->compares = e->loses_gradient = false;
  e->inherited = NULL;
}

void effects_grow(marshal *m);

/* Adds to m->effects, for the argument that is being marshalled. */
static inline void effects_add(marshal *m, use added) {
  effects *e = m->effects;
  if (e->count == e->capacity) effects_grow(m);
  const marshal_step *step = m->step;
  while (step->outer) step = step->outer;
  added.argument = step->argument;
  e->uses[e->count++] = added;
}

/* For a tensor whose address goes into a C value: pins a note of it, by which effects_add_stored finds it
 * whenever the value at `index` is passed. `alias` stands in for the tensor once that has been freed. */
void effects_pin_stored(marshal *m, tensor *t, tensor *alias, access_kind access);
void effects_add_stored(marshal *m, int index);

/* After marshal_store, for a global or any other memory of C's, whose readers cannot be known: raises if a
 * gradient should reach one of the tensors. */
void effects_check_untracked(marshal *m);

/* Once the arguments, from stack index 1, have been accepted: counts the writes that their types announce. */
void effects_begin(marshal *m);

/* When C launches a kernel of this type in the course of the call. */
void effects_before_launch(marshal *m, const ctype *kernel, void **arguments);

/* The same for a launcher, which knows no kernel's type but says which arguments could be written through.
 * The first gives the next use that any word of such an argument points into, and that the second must then
 * be given.
 */
use *effects_find_exposed(const marshal *m, const void *argument, size_t size);
void effects_compare_later(marshal *m, use *u);

/* When a copy or a fill on a device is sure to write at this address during the call. It runs no Lua. */
void effects_note_device_write(const marshal *m, const void *address);

/* Loaded code may also use a tensor that it has kept from an earlier call. The first says whether that needs
 * following. The second then pops a view of it, of which `is_tracked` says that it required gradients. Once C
 * has returned, a call that has any `kept` gives them to the third. */
bool effects_follow_kept(const struct call *c, tensor_storage *storage, tensor_range range, bool is_tracked);
void effects_add_kept(struct call *c, bool is_tracked);
void effects_finish_kept(struct call *c);

/* In the course of a call: counts the writes that comparing has so far been left to find. */
void effects_settle(struct call *c);

/* Once C has returned, however it did. `outputs` tensors from kiln_output start at stack index `first`. It
 * raises if a guard is broken or the simulator has seen a race, unless the call has `faulted`, which says
 * more. */
void effects_finish(marshal *m, int first, int outputs, bool faulted);

/* Pushes and returns the loss of what the call wrote to an argument, or for 0, of its result. */
const char *effects_push_loss(marshal *m, const effects *e, int argument);

/* C may hand its results back in memory of its own, which kiln.view can make a tensor. Both pass a loss on to
 * the value on top of the stack: the result of a call that loses a gradient, or a pointer just read from
 * `container`. */
void effects_note_result(marshal *m, effects *e);
void effects_note_loaded(marshal *m, const struct cvalue *container);

#endif
