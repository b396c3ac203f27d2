/* What a storage remembers for the sake of gradients, beyond its version. Few storages have any such notes.
 *
 * Elements have a *loss* when they were computed from a tensor that requires gradients by something that has
 * no gradient, such as a plain native call. They are ordinary values, but a backward pass that depends on
 * them would be wrong, and raises the loss's text. */
#ifndef KILN_TENSOR_NOTES_H
#define KILN_TENSOR_NOTES_H

#include "tensor/tensor.h"

/* Whether a gradient would be spoilt by the next write. */
static inline bool tensor_is_watched(tensor_storage *storage) {
  if (storage->watched_at != storage->version) storage->watchers = 0;
  return storage->watchers;
}

/* Addresses from `low` up to `high`. */
typedef struct tensor_range {
  uintptr_t low, high;
} tensor_range;

/* The addresses that the elements lie among. */
tensor_range tensor_range_of(const tensor *t);

/* These two keep a copy of the text, and return false when memory runs out. The first says who made the
 * latest write; the second counts as a write itself. */
bool tensor_note_writer(tensor_storage *storage, const char *writer);
bool tensor_note_loss(tensor_storage *storage, tensor_range range, const char *loss);

/* Who has been noted as writing since the storage had this version, or null. */
const char *tensor_writer_since(const tensor_storage *storage, uint64_t version);

/* The loss in that part of a live tensor's storage, or null. One that requires gradients has none, since the
 * graph accounts for it, and nor has one that was detached after the loss. */
const char *tensor_loss_within(const tensor *t, tensor_range range);

static inline const char *tensor_loss(const tensor *t) {
  return t->storage && t->storage->has_loss ? tensor_loss_within(t, tensor_range_of(t)) : NULL;
}

/* For when every element has been overwritten: ends the storage's loss, if it lay within them. */
void tensor_forget_loss(const tensor *t);

void tensor_free_notes(tensor_storage *storage);

#endif
