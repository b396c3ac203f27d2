#include "scan/outline.h"

#include <stdlib.h>
#include <string.h>

typedef struct outliner {
  const scanned_unit *unit;
  const token *tokens;
  const declaration *declarations;
  size_t count;
  buffer *found;
  bool is_cast_to; /* holds for the declaration that is being added */
  bool out_of_memory;
} outliner;

typedef struct declarator {
  uint32_t name, end;
  uint32_t next; /* the comma or the end that follows it and its initialiser */
  bool is_function, is_const, has_label;
} declarator;

static outliner begin(const scanned_unit *unit, buffer *found) {
  return (outliner){.unit = unit,
                    .tokens = (const token *)unit->list.tokens.data,
                    .declarations = (const declaration *)unit->declarations.data,
                    .count = unit->declarations.size / sizeof(declaration),
                    .found = found};
}

static void add(outliner *o, buffer *list, const void *item, size_t size) {
  if (!buffer_append(list, item, size)) o->out_of_memory = true;
}

/* `words` ends with a null. */
static bool is_one_of(const outliner *o, uint32_t index, const char *const *words) {
  text_span span = o->tokens[index].span;
  for (; *words; words++) {
    if (strlen(*words) == span.length && memcmp(*words, o->unit->list.text + span.start, span.length) == 0)
      return true;
  }
  return false;
}

/* The last token of what starts at `index`: a bracket's partner, or the end of `typeof (...)` and its like.
 */
static uint32_t last_of(const outliner *o, uint32_t index) {
  if (scan_starts_group(o->tokens, index)) index++;
  return o->tokens[index].partner > index ? o->tokens[index].partner : index;
}

/* Tells `f(int a)` and `(*p)(int a)` from the grouping in `T (*p)` and `T (f)(void)`. */
static bool opens_parameters(const outliner *o, uint32_t open, const declarator *d) {
  if (!d->name || d->end != open) return false;
  if (o->tokens[open - 1].kind == ')') return true;
  int after = o->tokens[o->tokens[open].partner + 1].kind;
  return o->tokens[open - 1].kind == TOKEN_NAME && o->tokens[open + 1].kind != '*' && after != '(' &&
         after != '[';
}

/* As the parameters do in `f(void)` and `(f)(void)`, but not in `(*p)(void)`. */
static bool follows_name(const outliner *o, uint32_t index, uint32_t name) {
  return index == name + 1 || (index == name + 2 && o->tokens[name - 1].kind == '(');
}

/* Reads specifiers, if there are any, and one declarator. The name is the last one outside all brackets but
 * those that group. */
static declarator read_declarator(const outliner *o, uint32_t i, uint32_t end, bool is_const) {
  static const char *const constant[] = {"const", "__const", NULL};
  static const char *const assembler[] = {"asm", "__asm", "__asm__", NULL};
  declarator d = {.is_const = is_const};
  for (; i < end && o->tokens[i].kind != ',' && o->tokens[i].kind != '='; i = last_of(o, i) + 1) {
    for (; o->tokens[i].kind == '(' && !opens_parameters(o, i, &d); i++) continue;
    int kind = o->tokens[i].kind;
    if (kind == '(' && d.name && follows_name(o, i, d.name)) d.is_function = true;
    if (kind == TOKEN_NAME && !d.is_function) d.name = i;
    if (kind == '*' || is_one_of(o, i, constant)) d.is_const = kind != '*';
    if (kind == KEYWORD_GROUP && is_one_of(o, i, assembler)) d.has_label = true;
    if (!scan_starts_group(o->tokens, i)) d.end = last_of(o, i) + 1;
  }
  while (i < end && o->tokens[i].kind != ',') i = last_of(o, i) + 1;
  d.next = i;
  return d;
}

/* Where the declaration that holds `index` ends, inside a body. */
static uint32_t statement_end(const outliner *o, uint32_t index) {
  while (!strchr(";})]", o->tokens[index].kind)) index = last_of(o, index) + 1;
  return index;
}

/* Where it starts: specifiers may come before `static` or `typedef`. */
static uint32_t statement_start(const outliner *o, uint32_t index) {
  while (o->tokens[index - 1].kind == KEYWORD_OTHER) index--;
  return index;
}

static bool has_compound_literal(const outliner *o, const declarator *d) {
  for (uint32_t i = d->end; i < d->next; i++) {
    if (o->tokens[i].kind == ')' && o->tokens[i + 1].kind == '{') return true;
  }
  return false;
}

static void add_statics(outliner *o, uint32_t function, uint32_t body, uint32_t keyword, uint32_t end) {
  bool specifiers_are_const = false;
  for (uint32_t first = statement_start(o, keyword), i = first; i < end;) {
    declarator d = read_declarator(o, i, end, specifiers_are_const);
    if (i == first && d.name) { /* what comes before the first star holds for every declarator */
      uint32_t star = first;
      while (star < d.name && o->tokens[star].kind != '*' && o->tokens[star].kind != '(')
        star = last_of(o, star) + 1;
      specifiers_are_const = read_declarator(o, first, star, false).is_const;
    }
    outline_variable found = {
        .function = function, .name = d.name, .keyword = keyword, .body = body, .last = end};
    found.end = d.has_label ? 0 : d.end;
    found.is_const = d.is_const;
    found.has_literal = has_compound_literal(o, &d);
    if (d.name && !d.is_function) add(o, o->found, &found, sizeof found);
    i = d.next + 1;
  }
}

bool outline_statics(const scanned_unit *unit, buffer *variables) {
  outliner o = begin(unit, variables);
  for (size_t number = 0; number < o.count; number++) {
    const declaration *d = &o.declarations[number];
    bool is_function = d->flags & DECLARATION_BODY;
    if (!is_function && !(d->flags & DECLARATION_STATIC)) continue;
    uint32_t function = is_function ? read_declarator(&o, d->first, d->end, false).name : 0;
    uint32_t end = is_function ? o.tokens[d->end].partner : d->end;
    for (uint32_t i = is_function ? d->end : d->first; i < end; i++) {
      if (o.tokens[i].kind != KEYWORD_STATIC) continue;
      bool is_in_bound = o.tokens[statement_start(&o, i) - 1].kind == '['; /* as in `int a[static 4]` */
      if (!is_in_bound) add_statics(&o, function, d->end, i, is_function ? statement_end(&o, i) : end);
    }
  }
  return !o.out_of_memory;
}

static bool changes_layout(const outliner *o, uint32_t attribute) {
  static const char *const words[] = {
      "aligned",         "__aligned__",          "packed",    "__packed__", "mode", "__mode__", "vector_size",
      "__vector_size__", "scalar_storage_order", "ms_struct", NULL};
  for (uint32_t i = attribute, last = last_of(o, attribute); i < last; i++) {
    if (is_one_of(o, i, words)) return true;
  }
  return false;
}

/* Leaves out initialisers, and the words that headers give to one compiler only. */
static uint32_t digest_of(const outliner *o, uint32_t first, uint32_t end) {
  static const char *const idle[] = {"__extension__", "restrict", "__restrict",
                                     "__restrict__",  "const",    "__const",
                                     "volatile",      "extern",   NULL};
  uint32_t digest = 0, brackets_until = 0;
  for (uint32_t i = first; i < end; i++) {
    const token *t = &o->tokens[i];
    if (t->kind == KEYWORD_ATTRIBUTE && !changes_layout(o, i)) {
      i = last_of(o, i);
    } else if (t->kind == '=' && i > brackets_until) {
      while (i + 1 < end && o->tokens[i + 1].kind != ',') i = last_of(o, i + 1);
    } else if (t->kind < TOKEN_NAME || !is_one_of(o, i, idle)) {
      if (t->partner > brackets_until) brackets_until = t->partner;
      digest = (digest ^ digest >> 15 ^ lexer_hash(o->unit->list.text + t->span.start, t->span.length)) *
               2654435761u;
    }
  }
  return digest;
}

/* Adds the struct, union or enum at `keyword`, if it has a body, and returns its last token. */
static uint32_t add_tag(outliner *o, uint32_t function, uint32_t keyword) {
  uint32_t tag, body = scan_find_tag_body(o->tokens, keyword, false, &tag);
  if (!body) return keyword;
  uint32_t end = scan_skip_groups(o->tokens, o->tokens[body].partner + 1);
  outline_entry found = {function, tag ? tag : body + 1, digest_of(o, keyword, end), false, o->is_cast_to};
  add(o, o->found, &found, sizeof found);
  return end - 1;
}

static void add_named(outliner *o, uint32_t function, uint32_t first, uint32_t end, bool is_typedef) {
  declarator d = read_declarator(o, first, end, false);
  outline_entry found = {function, d.name, digest_of(o, first, end), !is_typedef, o->is_cast_to};
  if (d.name && (is_typedef || !d.is_function)) add(o, o->found, &found, sizeof found);
}

static void add_declaration(outliner *o, const declaration *d) {
  bool is_extern = d->flags & DECLARATION_EXTERN && !(d->flags & DECLARATION_INITIALIZED);
  if (!(d->flags & (DECLARATION_BODY | DECLARATION_TAG_ONLY)) && !is_extern)
    add_named(o, 0, d->first, d->end, d->flags & DECLARATION_TYPEDEF);
  for (uint32_t i = d->first, tag; i < d->end; i++) {
    if (o->tokens[i].kind != KEYWORD_RECORD && o->tokens[i].kind != KEYWORD_ENUM) continue;
    uint32_t body = scan_find_tag_body(o->tokens, i, false, &tag);
    bool is_covered = !tag && !(d->flags & DECLARATION_TAG_ONLY); /* by the name that it is declared for */
    if (body) i = is_covered ? o->tokens[body].partner : add_tag(o, 0, i);
  }
  if (!(d->flags & DECLARATION_BODY)) return;
  uint32_t function = read_declarator(o, d->first, d->end, false).name;
  for (uint32_t i = d->end; i < o->tokens[d->end].partner; i++) {
    int kind = o->tokens[i].kind;
    if (kind == KEYWORD_RECORD || kind == KEYWORD_ENUM) i = add_tag(o, function, i);
    if (kind == KEYWORD_TYPEDEF || kind == KEYWORD_STATIC)
      add_named(o, function, statement_start(o, i), statement_end(o, i), kind == KEYWORD_TYPEDEF);
  }
}

/* Whether a declaration counts even if nothing names it: it makes code or a variable, or has enumerators,
 * which the scanner does not index. A header's helpers are often `static inline` for one compiler and plain
 * `static` for the other, so neither kind does. */
static bool is_root(const outliner *o, const declaration *d, bool binds_statics) {
  if (d->flags & DECLARATION_BODY)
    return binds_statics || !(d->flags & (DECLARATION_INLINE | DECLARATION_STATIC));
  for (uint32_t i = d->first, tag; i < d->end; i++) {
    if (o->tokens[i].kind == KEYWORD_ENUM && scan_find_tag_body(o->tokens, i, false, &tag)) return true;
  }
  if (d->flags & DECLARATION_INITIALIZED) return true;
  return !(d->flags & (DECLARATION_TYPEDEF | DECLARATION_EXTERN | DECLARATION_TAG_ONLY)) &&
         !read_declarator(o, d->first, d->end, false).is_function;
}

/* The declarations that some first ones lead to, through the names in them. */
typedef struct reach {
  bool *has_name, *has_declaration;
  uint32_t *queue;
  size_t length;
  bool types_only; /* so that a member is not taken for the function of the same name */
} reach;

static reach reach_new(outliner *o) {
  reach r = {.has_name = calloc(o->unit->name_capacity, sizeof(bool)),
             .has_declaration = calloc(o->count + 1, sizeof(bool)),
             .queue = calloc(o->count + 1, sizeof(uint32_t))};
  if (!r.has_name || !r.has_declaration || !r.queue) o->out_of_memory = true;
  return r;
}

static void reach_free(reach *r) {
  free(r->has_name);
  free(r->has_declaration);
  free(r->queue);
}

static void reach_declaration(reach *r, uint32_t number) {
  if (!r->has_declaration[number]) r->queue[r->length++] = number;
  r->has_declaration[number] = true;
}

static const name_entry *name_at(const outliner *o, uint32_t index) {
  text_span span = o->tokens[index].span;
  return scan_find(o->unit, o->unit->list.text + span.start, span.length);
}

static void reach_name(const outliner *o, reach *r, const name_entry *name) {
  const mention *mentions = (const mention *)o->unit->mentions.data;
  if (r->has_name[name - o->unit->names]) return;
  r->has_name[name - o->unit->names] = true;
  for (int use = 0; use < USE_COUNT; use++) {
    if (r->types_only && use == USE_OTHER) continue;
    for (uint32_t at = name->last[use]; at; at = mentions[at - 1].previous)
      reach_declaration(r, mentions[at - 1].declaration);
  }
}

static uint32_t end_with_body(const outliner *o, const declaration *d) {
  return d->flags & DECLARATION_BODY ? o->tokens[d->end].partner : d->end;
}

static void reach_all(const outliner *o, reach *r) {
  for (size_t at = 0; at < r->length; at++) {
    const declaration *d = &o->declarations[r->queue[at]];
    for (uint32_t i = d->first; i < end_with_body(o, d); i++) {
      if (o->tokens[i].kind == TOKEN_NAME) reach_name(o, r, name_at(o, i));
    }
  }
}

/* A tensor's `data` is a void pointer, so `T *p = tensor->data` needs no cast. `index` follows the star. */
static bool points_at_data(const outliner *o, uint32_t index) {
  static const char *const data[] = {"data", NULL};
  while (o->tokens[index].kind == KEYWORD_OTHER) index++;
  if (o->tokens[index].kind != TOKEN_NAME || o->tokens[index + 1].kind != '=') return false;
  return is_one_of(o, statement_end(o, index) - 1, data);
}

/* Reaches each `T` that a function casts to `(T *)`. For a type of its own, that is the function itself. */
static void reach_casts(const outliner *o, reach *r, uint32_t number) {
  const declaration *d = &o->declarations[number];
  for (uint32_t i = d->end; i < end_with_body(o, d); i++) {
    if (o->tokens[i].kind != TOKEN_NAME) continue;
    uint32_t star = o->tokens[i + 1].kind == KEYWORD_OTHER ? i + 2 : i + 1; /* past a qualifier */
    if (o->tokens[star].kind != '*') continue;
    if (o->tokens[star + 1].kind != ')' && !points_at_data(o, star + 1)) continue;
    const name_entry *name = name_at(o, i);
    reach_name(o, r, name);
    if (!name->last[USE_TYPEDEF] && !name->last[USE_TAG]) reach_declaration(r, number);
  }
}

bool outline_definitions(const scanned_unit *unit, bool binds_statics, buffer *entries) {
  outliner o = begin(unit, entries);
  reach used = reach_new(&o), cast = reach_new(&o);
  cast.types_only = true;
  for (uint32_t number = 0; !o.out_of_memory && number < o.count; number++) {
    if (is_root(&o, &o.declarations[number], binds_statics)) reach_declaration(&used, number);
  }
  reach_all(&o, &used);
  for (size_t at = 0; at < used.length; at++) reach_casts(&o, &cast, used.queue[at]);
  reach_all(&o, &cast);
  for (size_t at = 0; at < used.length; at++) {
    o.is_cast_to = cast.has_declaration[used.queue[at]];
    add_declaration(&o, &o.declarations[used.queue[at]]);
  }
  reach_free(&used);
  reach_free(&cast);
  return !o.out_of_memory;
}
