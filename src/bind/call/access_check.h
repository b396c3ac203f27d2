/* `check = true`: each compiler is made to report every memory access, and one that strays just outside a
 * tensor argument fails the call. */
#ifndef KILN_BIND_CALL_ACCESS_CHECK_H
#define KILN_BIND_CALL_ACCESS_CHECK_H

#include "bind/call/marshal.h"
#include "tensor/tensor.h"

typedef struct checked_tensor {
  const tensor *source;
  int argument; /* from 0 */
} checked_tensor;

/* A list of them ends with a null source. This pins the one for a call's arguments, from stack index 1. */
const checked_tensor *access_check_pin_tensors(marshal *m, int count);

#endif
