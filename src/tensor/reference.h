/* The references of kiln/reference.h, as far as they need no Lua state.
 *
 * A storage belongs to one thread and lives as long as its Lua values do, so loaded code cannot hold one. It
 * holds a *share* of the storage's memory. While both exist they point at each other, which is how a tensor
 * that goes back to Lua gets the storage that it came from. */
#ifndef KILN_TENSOR_REFERENCE_H
#define KILN_TENSOR_REFERENCE_H

#include <stdatomic.h>

#include <kiln/reference.h>

#include "tensor/notes.h"

typedef struct tensor_share {
  atomic_long count; /* of references, and one for a storage */
  tensor_memory *memory;
  _Atomic(const void *) user; /* who has `storage`, and alone may look at it; or null */
  tensor_storage *storage;
  const void *keeper;       /* the Lua value that the storage lies in, once it can be found from here */
  kiln_reference *argument; /* the storage's count of the latest one that a call was lent */
  guard guard;
  atomic_bool is_revoked;
  bool is_lent; /* `memory` cannot keep the data, which is sure to last only as long as the storage */
  bool is_read_only;
  bool was_given, was_tracked; /* it has been an argument from Lua; and one that required gradients */
} tensor_share;

typedef struct reference {
  kiln_reference public;
  atomic_long count;
  tensor_share *share;
  dtype_id dtype;
  bool is_tracked;      /* it, or what it is a view of, required gradients when it came from Lua */
  tensor_range bounds;  /* that its views must stay within */
  const tensor *origin; /* the Lua value that it was made from, which may have gone; or null */
  int64_t shape[TENSOR_MAX_DIMS], strides[TENSOR_MAX_DIMS];
} reference;

static inline reference *reference_of(const kiln_reference *public) {
  return (reference *)public;
}

/* Whether loaded code holds a reference to a storage's share, which may be null. */
static inline bool tensor_share_is_held(const tensor_share *share) {
  if (!share) return false;
  const reference *own = reference_of(share->argument);
  return own ? share->count > 2 || own->count > 1 : share->count > 1;
}

/* Where this thread's functions say why they failed. */
error_info *reference_error(void);

/* Each returns null on failure. The first is for a live tensor whose storage `user` has. */
kiln_reference *reference_to_tensor(const tensor *t, const void *user);
kiln_reference *reference_new_on_cpu(tensor_heap *heap, dtype_id dtype, int ndim, const int64_t *shape);

/* The dtype, or DTYPE_NONE with an error. */
dtype_id reference_check_dtype(kiln_dtype dtype);

/* Sets all that tensor_describe does, and the data. */
void reference_describe(const reference *self, tensor *t);

/* kiln_reference_assign, with no effect on a Lua value. */
void reference_assign(reference *self, const reference *source);

/* Ties a share to a storage of its memory. Returns false if it has one already. */
bool tensor_share_link(tensor_share *share, tensor_storage *storage, const void *user);

/* Unties a storage's share, if it has one. */
void tensor_share_unlink(tensor_storage *storage);

#endif
