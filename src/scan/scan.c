#include "scan/scan.h"

#include <stdlib.h>
#include <string.h>

static const struct {
  uint8_t kind;
  const char *words;
} keywords[] = {
    {KEYWORD_TYPEDEF, "typedef "},
    {KEYWORD_EXTERN, "extern "},
    {KEYWORD_STATIC, "static "},
    {KEYWORD_INLINE, "inline __inline __inline__ "},
    {KEYWORD_RECORD, "struct union "},
    {KEYWORD_ENUM, "enum "},
    {KEYWORD_ATTRIBUTE, "__attribute__ __attribute "},
    {KEYWORD_ALIGNAS, "_Alignas "},
    {KEYWORD_GROUP, "asm __asm __asm__ typeof __typeof __typeof__ sizeof _Static_assert _Atomic "},
    {KEYWORD_LENGTH, "__kiln_len "},
    {KEYWORD_OTHER, "void char short int long float double signed unsigned const volatile __extension__ "},
};

/* How far a walk that may start at any token can go. */
enum { MAX_BASE_TOKENS = 1024 };

typedef struct scanner {
  scanned_unit *unit;
  token *tokens;
  bool is_cplusplus, out_of_memory;
} scanner;

static name_entry *find_slot(const scanned_unit *unit, const char *name, size_t length) {
  for (size_t at = lexer_hash(name, length);; at++) {
    name_entry *entry = &unit->names[at & (unit->name_capacity - 1)];
    if (!entry->span.length) return entry;
    if (entry->span.length == length && memcmp(unit->list.text + entry->span.start, name, length) == 0)
      return entry;
  }
}

const name_entry *scan_find(const scanned_unit *unit, const char *name, size_t length) {
  const name_entry *entry = find_slot(unit, name, length);
  return entry->span.length ? entry : NULL;
}

static bool resize_names(scanned_unit *unit, size_t capacity) {
  name_entry *old = unit->names, *names = calloc(capacity, sizeof *names);
  size_t old_capacity = unit->name_capacity;
  if (!names) return false;
  unit->names = names;
  unit->name_capacity = capacity;
  for (size_t i = 0; i < old_capacity; i++) {
    if (old[i].span.length)
      *find_slot(unit, unit->list.text + old[i].span.start, old[i].span.length) = old[i];
  }
  free(old);
  return true;
}

static uint8_t classify(const scanner *s, const char *name, size_t length) {
  char word[20];
  if (length > sizeof word - 2) return TOKEN_NAME;
  memcpy(word, name, length);
  memcpy(word + length, " ", 2);
  if (s->is_cplusplus && strcmp(word, "namespace ") == 0) return KEYWORD_NAMESPACE;
  if (s->is_cplusplus && strcmp(word, "using ") == 0) return KEYWORD_TYPEDEF;
  if (s->is_cplusplus && strcmp(word, "class ") == 0) return KEYWORD_RECORD;
  for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++) {
    for (const char *at = keywords[i].words; (at = strstr(at, word)); at++) {
      if (at == keywords[i].words || at[-1] == ' ') return keywords[i].kind;
    }
  }
  return TOKEN_NAME;
}

static name_entry *entry_of(const scanner *s, uint32_t index) {
  text_span span = s->tokens[index].span;
  return find_slot(s->unit, s->unit->list.text + span.start, span.length);
}

static bool intern_names(scanner *s) {
  scanned_unit *unit = s->unit;
  for (uint32_t i = 1; s->tokens[i].kind != TOKEN_END; i++) {
    if (s->tokens[i].kind != TOKEN_NAME) continue;
    if (2 * unit->name_count >= unit->name_capacity && !resize_names(unit, 4 * unit->name_capacity))
      return false;
    name_entry *entry = entry_of(s, i);
    if (!entry->span.length) {
      entry->span = s->tokens[i].span;
      entry->kind = classify(s, unit->list.text + entry->span.start, entry->span.length);
      unit->name_count++;
    }
    s->tokens[i].kind = entry->kind;
  }
  return true;
}

static void add(scanner *s, buffer *list, const void *item, size_t size) {
  if (!buffer_append(list, item, size)) s->out_of_memory = true;
}

static bool spells(const scanner *s, uint32_t index, const char *word) {
  text_span span = s->tokens[index].span;
  return span.length == strlen(word) && memcmp(s->unit->list.text + span.start, word, span.length) == 0;
}

static void add_mention(scanner *s, uint32_t index, name_use use) {
  name_entry *entry = entry_of(s, index);
  mention added = {(uint32_t)(s->unit->declarations.size / sizeof(declaration)), entry->last[use]};
  add(s, &s->unit->mentions, &added, sizeof added);
  if (!s->out_of_memory) entry->last[use] = (uint32_t)(s->unit->mentions.size / sizeof added);
}

bool scan_starts_group(const token *tokens, uint32_t index) {
  int kind = tokens[index].kind;
  return kind >= KEYWORD_ATTRIBUTE && kind <= KEYWORD_LENGTH && tokens[index + 1].kind == '(';
}

uint32_t scan_skip_groups(const token *tokens, uint32_t index) {
  while (scan_starts_group(tokens, index)) index = tokens[index + 1].partner + 1;
  return index;
}

uint32_t scan_find_tag_body(const token *tokens, uint32_t index, bool is_cplusplus, uint32_t *tag) {
  index = scan_skip_groups(tokens, index + 1);
  *tag = tokens[index].kind == TOKEN_NAME ? index++ : 0;
  if (is_cplusplus && tokens[index].kind == ':') {
    uint32_t limit = index + MAX_BASE_TOKENS;
    while (index < limit && tokens[index].kind != TOKEN_END && !strchr("{};()", tokens[index].kind)) index++;
  }
  return tokens[index].kind == '{' ? index : 0;
}

/* KILN_LEN may stand anywhere, even in a body. */
static void note_lengths(scanner *s) {
  for (uint32_t i = 1; s->tokens[i].kind != TOKEN_END; i++) {
    if (s->tokens[i].kind != KEYWORD_LENGTH || !scan_starts_group(s->tokens, i)) continue;
    for (uint32_t inside = i; inside <= s->tokens[i + 1].partner; inside++)
      add(s, &s->unit->blanks, &s->tokens[inside].span, sizeof(text_span));
    i = s->tokens[i + 1].partner;
  }
}

static void index_declaration(scanner *s, const declaration *d) {
  name_use use = d->flags & DECLARATION_TYPEDEF ? USE_TYPEDEF : USE_OTHER;
  uint32_t braces_until = 0, tag;
  for (uint32_t i = d->first; (i = scan_skip_groups(s->tokens, i)) < d->end; i++) {
    const token *t = &s->tokens[i];
    if (t->kind == KEYWORD_RECORD || t->kind == KEYWORD_ENUM) {
      if (scan_find_tag_body(s->tokens, i, s->is_cplusplus, &tag) && tag) add_mention(s, tag, USE_TAG);
    } else if (t->kind == '{' && i > braces_until) {
      braces_until = t->partner;
    } else if (t->kind == '[') {
      i = t->partner;
    } else if (t->kind == TOKEN_NAME && i > braces_until && t[1].kind != '*' && t[1].kind != TOKEN_NAME) {
      if (use == USE_TYPEDEF || t[1].kind == '(' || (t[-1].kind == '(' && t[1].kind == ')'))
        add_mention(s, i, use);
    }
  }
}

/* `f(a, b) int a;` */
static bool is_old_style(const scanner *s, uint32_t open) {
  uint32_t close = s->tokens[open].partner;
  int after = s->tokens[close + 1].kind;
  if (s->is_cplusplus || close == open + 1 || s->tokens[open - 1].kind != TOKEN_NAME) return false;
  for (uint32_t i = open + 1; i < close; i++) {
    if (s->tokens[i].kind != ((i - open) % 2 ? TOKEN_NAME : ',')) return false;
  }
  return after == TOKEN_NAME || after == KEYWORD_RECORD || after == KEYWORD_ENUM || after == KEYWORD_OTHER;
}

/* Sets the declaration's end and flags. */
static void measure_declaration(const scanner *s, declaration *d) {
  uint32_t i = d->first, tag, after_tag = 0;
  for (; (i = scan_skip_groups(s->tokens, i)), s->tokens[i].kind != TOKEN_END && s->tokens[i].kind != '}';
       i++) {
    int kind = s->tokens[i].kind;
    if (kind == ';' && !(d->flags & DECLARATION_OLD_STYLE)) break;
    if (kind == '{' && !(d->flags & DECLARATION_INITIALIZED)) {
      d->flags |= DECLARATION_BODY;
      break;
    }
    if (kind >= KEYWORD_TYPEDEF && kind <= KEYWORD_INLINE) d->flags |= 1u << (kind - KEYWORD_TYPEDEF);
    if (kind == '=' && !spells(s, i - 1, "operator")) d->flags |= DECLARATION_INITIALIZED;
    if (kind == '(' && is_old_style(s, i)) d->flags |= DECLARATION_OLD_STYLE;
    if (kind == KEYWORD_RECORD || kind == KEYWORD_ENUM) {
      uint32_t body = scan_find_tag_body(s->tokens, i, s->is_cplusplus, &tag);
      i = body ? body : tag ? tag : i;
      after_tag = scan_skip_groups(s->tokens, (body ? s->tokens[body].partner : i) + 1);
    }
    if (s->tokens[i].partner > i) i = s->tokens[i].partner;
  }
  d->end = i;
  if (i == after_tag) d->flags |= DECLARATION_TAG_ONLY;
}

/* Returns the token after the declaration. */
static uint32_t scan_declaration(scanner *s, uint32_t first, uint32_t flags) {
  declaration d = {first, first, flags};
  measure_declaration(s, &d);
  index_declaration(s, &d);
  if (d.end > d.first) add(s, &s->unit->declarations, &d, sizeof d);
  if (!(d.flags & DECLARATION_BODY)) return d.end + (s->tokens[d.end].kind == ';');
  return s->tokens[d.end].partner + 1;
}

/* Scans up to the closing brace or the end. It recurses only as deep as braces nest. */
static void scan_scope(scanner *s, uint32_t i, uint32_t flags) {
  while (s->tokens[i].kind != TOKEN_END && s->tokens[i].kind != '}') {
    uint32_t own_flags = flags, start = i;
    if (s->tokens[i].kind == KEYWORD_EXTERN && s->tokens[i + 1].kind == TOKEN_STRING) {
      own_flags =
          (flags & DECLARATION_IN_NAMESPACE) | (spells(s, i + 1, "\"C\"") ? DECLARATION_C_LINKAGE : 0);
      start = i + 2;
    } else if (s->tokens[i + (s->tokens[i].kind == KEYWORD_INLINE)].kind == KEYWORD_NAMESPACE) {
      own_flags |= DECLARATION_IN_NAMESPACE;
      while (!strchr("{};", s->tokens[start].kind)) start++;
    }
    if (start > i && s->tokens[start].kind == '{') {
      scan_scope(s, start + 1, own_flags);
      i = s->tokens[start].partner + 1;
    } else {
      i = scan_declaration(s, start, own_flags);
    }
  }
}

bool scan_run(scanned_unit *unit, const char *text, size_t size, bool is_cplusplus, error_info *error) {
  *unit = (scanned_unit){0};
  if (!lexer_run(&unit->list, text, size, is_cplusplus, error)) return false;
  scanner s = {unit, (token *)unit->list.tokens.data, is_cplusplus, false};
  if (!resize_names(unit, size < 4096 ? 128 : 4096) || !intern_names(&s)) return error_no_memory(error);
  note_lengths(&s);
  scan_scope(&s, 1, 0);
  return !s.out_of_memory || error_no_memory(error);
}

void scan_free(scanned_unit *unit) {
  lexer_free(&unit->list);
  buffer_free(&unit->declarations);
  buffer_free(&unit->mentions);
  buffer_free(&unit->blanks);
  free(unit->names);
  *unit = (scanned_unit){0};
}
