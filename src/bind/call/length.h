/* Runs the programs that kiln.ctypes.length compiles from KILN_LEN expressions. */
#ifndef KILN_BIND_CALL_LENGTH_H
#define KILN_BIND_CALL_LENGTH_H

#include "bind/call/marshal.h"

enum { LENGTH_CONSTANT, LENGTH_PARAMETER };

/* Returns false when the result overflows or divides by zero. */
bool length_run(const cmember *parameter, const slot *slots, int64_t *length);

static inline bool length_evaluate(const cmember *parameter, const slot *slots, int64_t *length) {
  if (parameter->length_size != 2) return length_run(parameter, slots, length);
  const int64_t *steps = parameter->length_steps;
  *length = steps[0] == LENGTH_PARAMETER ? slots[steps[1]].i : steps[1];
  return true;
}

#endif
