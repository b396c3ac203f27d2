/* What a printf or scanf format asks of the arguments after it: C's conversions, with POSIX's numbered
 * arguments and glibc's additions. */
#ifndef KILN_BIND_CALL_PRINTF_FORMAT_H
#define KILN_BIND_CALL_PRINTF_FORMAT_H

#include "bind/call/marshal.h"

/* The types that a variadic function's extra arguments are passed as. kiln.c.variadic lists them in this
 * order. An unsigned type follows its signed one. */
typedef enum extra_type {
  EXTRA_NONE,
  EXTRA_INT,
  EXTRA_UNSIGNED,
  EXTRA_LONG,
  EXTRA_UNSIGNED_LONG,
  EXTRA_INT64,
  EXTRA_UINT64,
  EXTRA_DOUBLE,
  EXTRA_LONG_DOUBLE,
  EXTRA_STRING,
  EXTRA_WIDE_STRING,
  EXTRA_CONST_POINTER,
  EXTRA_POINTER
} extra_type;

/* Gives each of the `count` arguments its extra_type in `types`, which start as EXTRA_NONE. It raises unless
 * the format is valid and uses exactly those arguments. `first_scanned` is 0 for printf. For scanf it is
 * where the arguments start on the stack, and each must point to the type that its conversion writes. */
void printf_format_read(marshal *m, const char *format, int first_scanned, int count, unsigned char *types);

#endif
