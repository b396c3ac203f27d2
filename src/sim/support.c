// The calling thread's report, and growing arrays.
#include "sim/support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char report[REPORT_SIZE];

void report_set(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(report, sizeof report, format, arguments);
  va_end(arguments);
}

const char *report_text(void) {
  return report;
}

bool array_reserve(void *items, uint32_t count, uint32_t *capacity, size_t item_size) {
  if (count < *capacity) return true;
  if (*capacity > UINT32_MAX / 4) return false;
  uint32_t larger = *capacity ? *capacity * 2 : 8;
  void *memory;
  memcpy((void *)&memory, items, sizeof memory);
  memory = realloc(memory, larger * item_size);
  if (!memory) return false;
  memcpy(items, (void *)&memory, sizeof memory);
  *capacity = larger;
  return true;
}
