#include "cudart/errors.h"

#include "cudart/calls.h"

typedef struct known_error {
  cudart_status code;
  const char *name, *meaning;
} known_error;

static const known_error *find_error(cudart_status status) {
#define ROW(name, code, meaning) {code, #name, meaning},
  static const known_error errors[] = {CUDART_ERRORS(ROW)};
  static const known_error unknown = {0, "unrecognized error code", "unrecognized error code"};
  for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
    if (errors[i].code == status) return &errors[i];
  }
  return &unknown;
}

const char *cudart_error_name(cudart_status status) {
  return find_error(status)->name;
}

const char *cudart_error_text(cudart_status status) {
  return find_error(status)->meaning;
}
