/* Fat binaries, as they come in objects from nvcc. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cudart/fatbin.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  error_info error = {""};
  char *ptx = fatbin_read_ptx(data, size, 80, &error);
  if (!ptx && !*error.message) abort();
  if (ptx && strlen(ptx) > 1U << 30) abort();
  free(ptx);
  return 0;
}
