#include "bind/call/printf_format.h"

#include <string.h>

typedef struct reader {
  marshal *m;
  const char *at, *start; /* the next byte, and the % of the conversion that it is in */
  unsigned char *types;
  int count, needed;
  bool has_numbered, has_unnumbered;
} reader;

static _Noreturn void refuse(const reader *r, const char *problem) {
  const char *conversion = lua_pushlstring(r->m->L, r->start, (size_t)(r->at - r->start));
  marshal_fail(r->m, NULL, "'%s' in the format %s", conversion, problem);
}

static bool accept(reader *r, char byte) {
  if (*r->at != byte) return false;
  r->at++;
  return true;
}

/* Any number too large to be an argument's position reads as some such number. */
static int read_number(reader *r) {
  int number = 0;
  for (; *r->at >= '0' && *r->at <= '9'; r->at++) {
    if (number <= CTYPE_MAX_PARAMETERS) number = number * 10 + (*r->at - '0');
  }
  return number;
}

/* The n of "n$", or 0 if that is not next. */
static int read_position(reader *r) {
  const char *before = r->at;
  int position = read_number(r);
  if (position && accept(r, '$')) return position;
  r->at = before;
  return 0;
}

/* With no position, it is the next argument. */
static void use_argument(reader *r, int position, extra_type type) {
  r->has_numbered |= position != 0;
  r->has_unnumbered |= position == 0;
  if (r->has_numbered && r->has_unnumbered) refuse(r, "mixes numbered arguments with others");
  if (!position) position = r->needed + 1;
  if (position > r->needed) r->needed = position;
  if (position > r->count) return;
  extra_type earlier = r->types[position - 1];
  bool differs_in_sign = type <= EXTRA_UINT64 && (earlier + 1) / 2 == (type + 1) / 2;
  if (earlier && earlier != type && !differs_in_sign) refuse(r, "gives its argument a second type");
  r->types[position - 1] = (unsigned char)type;
}

/* A width or a precision. */
static void read_amount(reader *r) {
  if (accept(r, '*'))
    use_argument(r, read_position(r), EXTRA_INT);
  else
    read_number(r);
}

/* The length modifier as one letter, with 'q' for "ll", or 0. */
static char read_length(reader *r) {
  switch (*r->at) {
  case 'h': r->at++, accept(r, 'h'); return 'h';
  case 'l': r->at++; return accept(r, 'l') ? 'q' : 'l';
  case 'q':
  case 'L':
  case 'j':
  case 'z':
  case 'Z':
  case 't': return *r->at++;
  default: return 0;
  }
}

static extra_type signed_type(char length) {
  if (!length || length == 'h') return EXTRA_INT;
  return length == 'l' ? EXTRA_LONG : EXTRA_INT64;
}

/* EXTRA_NONE if the two do not make a conversion. */
static extra_type type_for(char length, char letter) {
  if (letter == 'd' || letter == 'i') return signed_type(length);
  if (strchr("uxXobB", letter)) return signed_type(length) + 1;
  bool is_float = strchr("fgeaFGEA", letter);
  if (is_float && length == 'L') return EXTRA_LONG_DOUBLE;
  if (length && length != 'l') return EXTRA_NONE;
  if (is_float) return EXTRA_DOUBLE;
  if (letter == 's') return length ? EXTRA_WIDE_STRING : EXTRA_STRING;
  if (letter == 'c' || letter == 'C') return EXTRA_INT;
  if (letter == 'S') return EXTRA_WIDE_STRING;
  return letter == 'p' && !length ? EXTRA_CONST_POINTER : EXTRA_NONE;
}

static bool is_flag(char byte) {
  return byte == '-' || byte == '+' || byte == ' ' || byte == '#' || byte == '0' || byte == '\'' ||
         byte == 'I';
}

static void read_conversion(reader *r) {
  r->start = r->at++;
  int position = read_position(r);
  while (is_flag(*r->at)) r->at++;
  read_amount(r);
  if (accept(r, '.')) read_amount(r);
  char length = read_length(r);
  if (!*r->at) refuse(r, "is unfinished");
  char letter = *r->at++;
  if (letter == '%' || letter == 'm') return;
  if (letter == 'n') refuse(r, "is refused, since it writes to memory");
  extra_type type = type_for(length, letter);
  if (!type) refuse(r, "is not a conversion");
  use_argument(r, position, type);
}

/* Each conversion that is not suppressed writes through a pointer. */
static void read_scan_conversion(reader *r) {
  r->start = r->at++;
  int position = read_position(r);
  bool is_suppressed = false;
  while (*r->at == '*' || *r->at == '\'' || *r->at == 'I') is_suppressed |= *r->at++ == '*';
  read_number(r);
  accept(r, 'm');
  read_length(r);
  if (accept(r, '[')) {
    accept(r, '^');
    accept(r, ']');
    r->at += strcspn(r->at, "]");
  }
  if (!*r->at) refuse(r, "is unfinished");
  if (*r->at++ != '%' && !is_suppressed) use_argument(r, position, EXTRA_POINTER);
}

void printf_format_read(marshal *m, const char *format, bool is_scan, int count, unsigned char *types) {
  reader r = {.m = m, .at = format, .count = count};
  r.types = types;
  while ((r.at = strchr(r.at, '%'))) (is_scan ? read_scan_conversion : read_conversion)(&r);
  if (r.needed != count)
    marshal_fail(m, NULL, "the format needs %d argument%s after it, got %d", r.needed,
                 r.needed == 1 ? "" : "s", count);
  for (int i = 0; i < count; i++) {
    if (!types[i]) marshal_fail(m, NULL, "the format never uses %%%d$, so its type is not known", i + 1);
  }
}
