/* The process's executable memory. Everything here is safe in a signal handler. */
#ifndef KILN_OS_EXECUTABLE_H
#define KILN_OS_EXECUTABLE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct executable_span {
  uintptr_t begin, end;
  bool is_writable;
} executable_span;

/* Visits each mapping that can be executed. */
void executable_each(void (*visit)(const executable_span *mapping));

/* Allows or forbids executing a span, which starts on a page. It can be read either way. */
bool executable_allow(const executable_span *span, bool allowed);

#endif
