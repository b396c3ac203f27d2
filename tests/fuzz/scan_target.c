/* The lexer and the declaration scanner, on preprocessed C and then C++. */
#include <stdlib.h>
#include <string.h>

#include "scan/scan.h"

static void check_spans(const buffer *list, size_t size) {
  const text_span *spans = (const text_span *)list->data;
  for (size_t i = 0; i < list->size / sizeof *spans; i++) {
    if ((size_t)spans[i].start + spans[i].length > size) abort();
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = calloc(size + 1, 1);
  if (!text) abort();
  lexer_nesting(memcpy(text, data, size));
  for (int is_cplusplus = 0; is_cplusplus < 2; is_cplusplus++) {
    scanned_unit unit;
    if (scan_run(&unit, text, size, is_cplusplus, &(error_info){0})) {
      const declaration *all = (const declaration *)unit.declarations.data;
      for (size_t i = 0; i < unit.declarations.size / sizeof *all; i++) {
        if (all[i].first >= all[i].end || all[i].end >= unit.list.tokens.size / sizeof(token)) abort();
      }
      check_spans(&unit.blanks, size);
    }
    scan_free(&unit);
  }
  free(text);
  return 0;
}
