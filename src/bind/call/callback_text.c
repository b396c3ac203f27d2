#include "bind/call/callback_text.h"

#include <ctype.h>
#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/call/length.h"

/* Names for bytes, which may hold NULs; and names that say no more than "some text". */
static const char *const byte_names[] = {"buf",   "buff", "buffer", "data", "bytes",
                                         "chunk", "ptr",  "at",     NULL};
static const char *const text_names[] = {"s", "p", "str", "string", "text", NULL};

static const char *const length_endings[] = {"length", "len", NULL};
static const char *const size_names[] = {"size", "n", "nbytes", NULL};
static const char *const item_count_names[] = {"nmemb", "nitems", "n", "count", NULL};

/* Part of a name, without the underscores at its ends. */
typedef struct word {
  const char *start;
  size_t size;
} word;

static word trimmed(const char *start, size_t size) {
  while (size && start[0] == '_') start++, size--;
  while (size && start[size - 1] == '_') size--;
  return (word){start, size};
}

static word name_of(const cmember *parameter) {
  return parameter->name ? trimmed(parameter->name, strlen(parameter->name)) : (word){"", 0};
}

/* The name of the parameter at `position` if it is an integer, else an empty one. */
static word integer_name(const ctype *function, int position) {
  bool is_integer = position < function->member_count && function->members[position].type->kind == CTYPE_INT;
  return is_integer ? name_of(&function->members[position]) : (word){"", 0};
}

/* Whether `text` starts with the word, in either case. */
static bool same_letters(const char *text, word w) {
  for (size_t i = 0; i < w.size; i++) {
    if (tolower((unsigned char)text[i]) != tolower((unsigned char)w.start[i])) return false;
  }
  return true;
}

static bool starts_with(word whole, word part) {
  return part.size <= whole.size && same_letters(whole.start, part);
}

static bool ends_with(word whole, word part) {
  return part.size <= whole.size && same_letters(whole.start + whole.size - part.size, part);
}

static bool is_among(word name, const char *const *names) {
  for (; *names; names++) {
    if (strlen(*names) == name.size && same_letters(*names, name)) return true;
  }
  return false;
}

/* Whether `length` is named as the length of `text`: `len` alone, or `name_len` or `nlen` after `name`. */
static bool names_length(word length, word text) {
  for (const char *const *ending = length_endings; *ending; ending++) {
    if (!ends_with(length, (word){*ending, strlen(*ending)})) continue;
    word subject = trimmed(length.start, length.size - strlen(*ending));
    return !text.size || is_among(text, byte_names) || is_among(text, text_names) ||
           starts_with(text, subject) || ends_with(text, subject) || starts_with(subject, text);
  }
  return false;
}

static void push_bytes(marshal *m, const char *bytes, int64_t count) {
  luaL_Buffer copy;
  value_move(m, luaL_buffinitsize(m->L, &copy, (size_t)count), bytes, (size_t)count);
  luaL_pushresultsize(&copy, (size_t)count);
}

/* The count of bytes that the integers after a buffer give, or -1. As for fwrite, there may be two. */
static int64_t size_after(const ctype *function, int position, const slot *slots) {
  word next = integer_name(function, position + 1);
  int64_t size = is_among(next, size_names) ? slots[position + 1].i : -1;
  if (size < 0 || !is_among(integer_name(function, position + 2), item_count_names)) return size;
  return __builtin_mul_overflow(size, slots[position + 2].i, &size) ? -1 : size;
}

void callback_push_text(marshal *m, const ctype *function, int position, const slot *slots) {
  const cmember *parameter = &function->members[position];
  word name = name_of(parameter);
  bool is_bytes = is_among(name, byte_names);
  int64_t length = EXTENT_UNKNOWN;
  if (parameter->length_steps) {
    if (!length_evaluate(parameter, slots, &length) || length < 0)
      marshal_fail(m, NULL, "'%s' is not a length", parameter->length_text);
    is_bytes = true;
  } else if (names_length(integer_name(function, position + 1), name)) {
    length = slots[position + 1].i;
  } else if (is_bytes) {
    length = size_after(function, position, slots);
  }
  if (is_bytes && length >= 0)
    push_bytes(m, slots[position].p, length);
  else
    value_push_string(m, slots[position].p, length);
}
