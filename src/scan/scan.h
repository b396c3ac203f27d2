/* Splits a preprocessed unit into its top-level declarations and indexes them by name, without parsing any.
 * The Lua parser then reads only those that matter, which keeps system headers nearly free. */
#ifndef KILN_SCAN_SCAN_H
#define KILN_SCAN_SCAN_H

#include "scan/lexer.h"

enum {
  KEYWORD_TYPEDEF = TOKEN_FIRST_KEYWORD,
  KEYWORD_EXTERN,
  KEYWORD_STATIC,
  KEYWORD_INLINE,
  KEYWORD_RECORD, /* struct, union */
  KEYWORD_ENUM,
  KEYWORD_NAMESPACE,
  KEYWORD_ATTRIBUTE,
  KEYWORD_ALIGNAS,
  KEYWORD_GROUP,  /* others that take parentheses which are no parameter list: asm, typeof, sizeof, throw */
  KEYWORD_LENGTH, /* what KILN_LEN expands to */
  KEYWORD_OTHER
};

enum {
  DECLARATION_TYPEDEF = 1,
  DECLARATION_EXTERN = 2,
  DECLARATION_STATIC = 4,
  DECLARATION_INLINE = 8,
  DECLARATION_BODY = 16,
  DECLARATION_INITIALIZED = 32,
  DECLARATION_TAG_ONLY = 64,   /* declares a struct, union or enum and nothing else */
  DECLARATION_C_LINKAGE = 128, /* C++ only */
  DECLARATION_OLD_STYLE = 256,
  DECLARATION_IN_NAMESPACE = 512
};

/* Tokens `first` up to `end`, which leaves out the body or the semicolon. */
typedef struct declaration {
  uint32_t first, end;
  uint32_t flags;
} declaration;

/* How a name is used. A tag is indexed where it is defined, other names wherever they might be declared. */
typedef enum name_use { USE_TYPEDEF, USE_TAG, USE_OTHER, USE_COUNT } name_use;

typedef struct name_entry {
  text_span span;
  uint8_t kind;
  uint32_t last[USE_COUNT]; /* the newest mention, counted from 1 */
} name_entry;

typedef struct mention {
  uint32_t declaration, previous;
} mention;

typedef struct scanned_unit {
  token_list list;
  buffer declarations; /* of declaration */
  buffer mentions;     /* of mention */
  buffer blanks;       /* of text_span: KILN_LEN annotations, which no compiler may see */
  name_entry *names;
  size_t name_count, name_capacity;
} scanned_unit;

/* `text` ends with a NUL and must outlive the unit. Free the unit even on failure. */
bool scan_run(scanned_unit *unit, const char *text, size_t size, bool is_cplusplus, error_info *error);
void scan_free(scanned_unit *unit);

/* Returns null for a name that the unit never uses. */
const name_entry *scan_find(const scanned_unit *unit, const char *name, size_t length);

/* Whether a word such as `typeof` or `__attribute__` is here, with its parentheses. */
bool scan_starts_group(const token *tokens, uint32_t index);
uint32_t scan_skip_groups(const token *tokens, uint32_t index);

/* After struct, union or enum at `index`: the tag's token or 0, and the opening brace's token or 0. */
uint32_t scan_find_tag_body(const token *tokens, uint32_t index, bool is_cplusplus, uint32_t *tag);

#endif
