/* The CPU's routines, which tensor_run chooses among. tensor/compute.h says what each does. */
#ifndef KILN_TENSOR_ROUTINES_H
#define KILN_TENSOR_ROUTINES_H

#include "tensor/loop.h"

/* The extent of an axis counted from the end, where 1 is the last. */
static inline int64_t routine_extent(const tensor *t, int place) {
  return t->shape[t->view.ndim - place];
}

/* Writes exp(in - shift), and returns its sum. */
double routine_exponentials(float *out, const float *in, float shift, int64_t count);

/* These return false when memory runs out. */
bool routine_order(tensor_threads threads, const tensor_work *work);
bool routine_matmul(tensor_threads threads, const tensor_work *work);

#endif
