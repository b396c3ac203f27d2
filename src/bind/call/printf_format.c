#include "bind/call/printf_format.h"

#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/tensor/object.h"

typedef struct reader {
  marshal *m;
  const char *at, *start; /* the next byte, and the % of the conversion that it is in */
  unsigned char *types;
  int count, needed;
  int first; /* for scanf: where the arguments start on the stack */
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

/* The length modifier as one letter, with 'H' for "hh" and 'q' for "ll", or 0. */
static char read_length(reader *r) {
  switch (*r->at) {
  case 'h': r->at++; return accept(r, 'h') ? 'H' : 'h';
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
  if (!length || length == 'h' || length == 'H') return EXTRA_INT;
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
  /* glibc fetches every argument up to a position, even for these two, which use none. */
  if ((letter == '%' || letter == 'm') && !position) return;
  if (letter == 'n') refuse(r, "is refused, since it writes to memory");
  extra_type type = type_for(length, letter);
  if (!type) refuse(r, "is not a conversion");
  use_argument(r, position, type);
}

/* What scanf writes, or what an argument holds. CTYPE_VOID means that it is not known. */
typedef struct element {
  ctype_kind kind;
  size_t size;
} element;

static size_t integer_size(char length) {
  switch (length) {
  case 0: return sizeof(int);
  case 'H': return sizeof(char);
  case 'h': return sizeof(short);
  case 'l': return sizeof(long);
  default: return sizeof(int64_t);
  }
}

static element element_written(char length, char letter) {
  if (letter == 'p') return (element){CTYPE_POINTER, sizeof(void *)};
  if (strchr("diuxXobn", letter)) return (element){CTYPE_INT, integer_size(length)};
  if (strchr("sc]SC", letter))
    return (element){CTYPE_INT, length || letter == 'S' || letter == 'C' ? sizeof(wchar_t) : sizeof(char)};
  if (!strchr("fgeaFGEA", letter)) return (element){CTYPE_VOID, 0};
  if (!length) return (element){CTYPE_FLOAT, sizeof(float)};
  return (element){CTYPE_FLOAT, length == 'l' ? sizeof(double) : sizeof(long double)};
}

static element element_held(marshal *m, int index) {
  const tensor *t = bind_tensor_test(m->L, m->state, index);
  if (t) {
    dtype_id dtype = dtype_part(t->dtype);
    return (element){dtype_kind_of(dtype) == KIND_FLOAT ? CTYPE_FLOAT : CTYPE_INT, dtype_table[dtype].size};
  }
  const cvalue *value = value_test(m->L, m->state, index);
  const ctype *type = value ? value->target : NULL;
  while (type && type->kind == CTYPE_ARRAY) type = type->target;
  if (!type) return (element){CTYPE_VOID, 0};
  return (element){type->kind == CTYPE_BOOL ? CTYPE_INT : type->kind, type->size};
}

/* Signs may differ, since "%x" is commonly read into an int. */
static void check_target(const reader *r, int position, element written) {
  if (position > r->count || written.kind == CTYPE_VOID) return;
  int index = r->first + position - 1;
  element held = element_held(r->m, index);
  if (held.kind == CTYPE_VOID || (held.kind == written.kind && held.size == written.size)) return;
  const char *kind = written.kind == CTYPE_INT ? "integer" : "float";
  if (written.kind == CTYPE_POINTER) kind = "pointer";
  refuse(r, lua_pushfstring(r->m->L, "writes %d-bit %ss, but argument %d points to another type",
                            8 * (int)written.size, kind, index));
}

/* Each conversion that is not suppressed writes through a pointer. */
static void read_scan_conversion(reader *r) {
  r->start = r->at++;
  int position = read_position(r);
  bool is_suppressed = false;
  while (*r->at == '*' || *r->at == '\'' || *r->at == 'I') is_suppressed |= *r->at++ == '*';
  bool has_bit_count = r->at[-1] == 'I'; /* as Microsoft's "%I64d" has, where glibc reads a width */
  read_number(r);
  bool allocates = accept(r, 'm');
  char length = read_length(r);
  if (accept(r, '[')) {
    accept(r, '^');
    accept(r, ']');
    r->at += strcspn(r->at, "]");
  }
  if (!*r->at) refuse(r, "is unfinished");
  char letter = *r->at++;
  if (letter == '%' || is_suppressed) return;
  use_argument(r, position, EXTRA_POINTER);
  if (!has_bit_count)
    check_target(r, position ? position : r->needed, element_written(length, allocates ? 'p' : letter));
}

void printf_format_read(marshal *m, const char *format, int first_scanned, int count, unsigned char *types) {
  reader r = {.m = m, .at = format, .count = count, .first = first_scanned};
  r.types = types;
  while ((r.at = strchr(r.at, '%'))) (first_scanned ? read_scan_conversion : read_conversion)(&r);
  if (r.needed != count)
    marshal_fail(m, NULL, "the format needs %d argument%s after it, got %d", r.needed,
                 r.needed == 1 ? "" : "s", count);
  for (int i = 0; i < count; i++) {
    if (!types[i]) marshal_fail(m, NULL, "the format never uses %%%d$, so its type is not known", i + 1);
  }
}
