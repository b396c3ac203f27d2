// PTX's tokens. A word keeps its dots, so that `ld.global.f32`, `.reg` and `%tid.x` are one token each.
#ifndef KILN_SIM_PTX_LEXER_H
#define KILN_SIM_PTX_LEXER_H

#include <string.h>

#include "sim/support.h"

typedef struct {
  const char *start;
  uint32_t length;
} Text;

// Arguments for "%.*s", cut short so that a message stays readable.
#define TEXT_ARGUMENTS(text) (int)((text).length < 200 ? (text).length : 200), (text).start

static inline bool text_equal(Text a, Text b) {
  return a.length == b.length && !memcmp(a.start, b.start, a.length);
}

static inline bool text_is(Text text, const char *string) {
  return text_equal(text, (Text){string, (uint32_t)strlen(string)});
}

typedef enum {
  TOKEN_END,
  TOKEN_WORD,
  TOKEN_DIRECTIVE,
  TOKEN_INTEGER,
  TOKEN_F32,
  TOKEN_F64,
  TOKEN_STRING,
  TOKEN_MARK,
  TOKEN_INVALID,
} TokenKind;

typedef struct {
  TokenKind kind;
  Text text;
  uint64_t bits; // of a number
  uint32_t line;
} Token;

typedef struct {
  const char *cursor;
  uint32_t line;
} Lexer;

Token lexer_next(Lexer *lexer);

// A string token's contents with its escapes undone, to be freed by the caller. NULL without memory.
char *token_string(Token token);

#endif
