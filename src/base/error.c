#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_REASON = 128 };

bool error_set(error_info *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return false;
}

bool error_set_errno(error_info *error, const char *format, ...) {
  int code = errno;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message - LONGEST_REASON, format, arguments);
  va_end(arguments);
  size_t length = strlen(error->message);
  snprintf(error->message + length, sizeof error->message - length, ": %s", strerror(code));
  errno = code;
  return false;
}

bool error_no_memory(error_info *error) {
  return error_set(error, "not enough memory");
}
