#include "tensor/notes.h"

#include <stdlib.h>
#include <string.h>

typedef struct tensor_notes {
  char *writer, *loss;
  uint64_t written_at, lost_at; /* the versions that those writes made */
  tensor_range lost;            /* covers every element that has the loss */
} tensor_notes;

tensor_range tensor_range_of(const tensor *t) {
  int64_t low = 0, high = (int64_t)tensor_bytes(t);
  if (!t->contiguous) tensor_span(t, &low, &high);
  uintptr_t data = (uintptr_t)t->view.data;
  return (tensor_range){data + (uintptr_t)low, data + (uintptr_t)high};
}

static tensor_notes *notes_of(tensor_storage *storage) {
  if (!storage->notes) storage->notes = calloc(1, sizeof *storage->notes);
  return storage->notes;
}

static bool replace_text(char **kept, const char *text) {
  char *copy = strdup(text);
  if (!copy) return false;
  free(*kept);
  *kept = copy;
  return true;
}

bool tensor_note_writer(tensor_storage *storage, const char *writer) {
  tensor_notes *notes = notes_of(storage);
  if (!notes || !replace_text(&notes->writer, writer)) return false;
  notes->written_at = storage->version;
  return true;
}

bool tensor_note_loss(tensor_storage *storage, tensor_range range, const char *loss) {
  if (range.low == range.high) return true;
  tensor_notes *notes = notes_of(storage);
  if (!notes || !replace_text(&notes->loss, loss)) return false;
  if (!storage->has_loss || range.low < notes->lost.low) notes->lost.low = range.low;
  if (!storage->has_loss || range.high > notes->lost.high) notes->lost.high = range.high;
  notes->lost_at = ++storage->version;
  storage->has_loss = true;
  return true;
}

const char *tensor_writer_since(const tensor_storage *storage, uint64_t version) {
  const tensor_notes *notes = storage->notes;
  return notes && notes->written_at > version ? notes->writer : NULL;
}

const char *tensor_loss_within(const tensor *t, tensor_range range) {
  const tensor_notes *notes = t->storage->notes;
  if (!t->storage->has_loss || t->requires_grad || t->detached_at >= notes->lost_at) return NULL;
  bool overlaps = range.low < range.high && range.low < notes->lost.high && notes->lost.low < range.high;
  return overlaps ? notes->loss : NULL;
}

void tensor_forget_loss(const tensor *t) {
  if (!t->storage->has_loss || !t->contiguous) return;
  tensor_range written = tensor_range_of(t), lost = t->storage->notes->lost;
  if (written.low <= lost.low && lost.high <= written.high) t->storage->has_loss = false;
}

void tensor_free_notes(tensor_storage *storage) {
  tensor_notes *notes = storage->notes;
  if (!notes) return;
  free(notes->writer);
  free(notes->loss);
  free(notes);
  storage->notes = NULL;
  storage->has_loss = false;
}
