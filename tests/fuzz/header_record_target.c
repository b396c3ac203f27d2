/* The record of a system header, and the excerpt of it that a unit gets. An input is the header's
 * preprocessed text, a form feed, and the unit's own. A record on disk is sealed by the cache's hash, so
 * only these writers decide what its readers see. */
#include <stdlib.h>
#include <string.h>

#include "scan/lexer.h"
#include "tinycc/headers/excerpt.h"

/* The preprocessor has looked up every name in the text. */
static void add_names(recording *made, const char *text) {
  const char *start;
  for (int kind; (kind = lexer_step(&text, &start)) != TOKEN_END;) {
    char *name = kind == TOKEN_NAME ? strndup(start, (size_t)(text - start)) : NULL;
    if (name && !recording_add_name(made, name, name, (uint32_t)strlen(name) % 3)) abort();
    free(name);
  }
}

/* The copy has the exact size, so that AddressSanitizer sees a read past its end. */
static header_record *make_record(const char *text) {
  recording made = {0};
  buffer bytes = {0};
  add_names(&made, text);
  if (!recording_begin_record(&made, &bytes) || !record_add_text(&bytes, text)) abort();
  header_record *record = malloc(bytes.size);
  if (!record) abort();
  memcpy(record, bytes.data, bytes.size);
  recording_free(&made);
  buffer_free(&bytes);
  return record;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *header = strndup((const char *)data, size);
  if (!header) abort();
  char *own = header + strcspn(header, "\f");
  if (*own) *own++ = '\0';
  header_record *record = make_record(header);
  const unit_stretch stretches[] = {{"", record}, {own, record}, {own, NULL}};
  buffer excerpt = {0};
  if (!excerpt_write(stretches, 3, true, &excerpt) || !buffer_append(&excerpt, "", 1)) abort();
  if (!strstr(excerpt.data, own)) abort();
  buffer_free(&excerpt);
  free(record);
  free(header);
  return 0;
}
