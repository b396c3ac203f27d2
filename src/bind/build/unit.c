/* kiln.core.unit: a scanned translation unit, for the declaration parser. Declarations are numbered from 1.
 */
#include <string.h>

#include "bind/core/scratch.h"
#include "bind/core/state.h"
#include "scan/outline.h"

enum { UNIT_TEXT = 1, UNIT_USER_VALUES = 1 };

static scanned_unit *check_unit(lua_State *L) {
  scanned_unit *unit = luaL_checkudata(L, 1, "kiln.unit");
  luaL_argcheck(L, unit->names, 1, "it is closed");
  return unit;
}

static void push_span(lua_State *L, const scanned_unit *unit, text_span span) {
  lua_pushlstring(L, unit->list.text + span.start, span.length);
}

static const token *token_at(const scanned_unit *unit, uint32_t index) {
  return (const token *)unit->list.tokens.data + index;
}

static const declaration *check_declaration(lua_State *L, const scanned_unit *unit) {
  lua_Integer number = luaL_checkinteger(L, 2);
  luaL_argcheck(L, number >= 1 && (size_t)number <= unit->declarations.size / sizeof(declaration), 2,
                "out of range");
  return (const declaration *)unit->declarations.data + number - 1;
}

/* unit:files() -> names as the markers spell them, and the set of positions that were really included */
static int unit_files(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  const source_file *files = (const source_file *)unit->list.files.data;
  lua_newtable(L);
  lua_newtable(L);
  for (size_t i = 0; i < unit->list.files.size / sizeof *files; i++) {
    push_span(L, unit, files[i].name);
    lua_rawseti(L, -3, (lua_Integer)i + 1);
    lua_pushboolean(L, files[i].included);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 2;
}

static bool may_define_something(uint32_t flags) {
  if (flags & DECLARATION_BODY) return !(flags & (DECLARATION_STATIC | DECLARATION_INLINE));
  return flags & DECLARATION_INITIALIZED ||
         !(flags & (DECLARATION_TYPEDEF | DECLARATION_EXTERN | DECLARATION_TAG_ONLY));
}

/* A macro can carry a declaration's first token in from another file, so its last one decides. */
static const token *place_of(const scanned_unit *unit, const declaration *d) {
  return token_at(unit, d->end - 1);
}

/* unit:declarations(files, definitions) -> every one in the set of file positions and, if `definitions`,
 * those elsewhere that may define a function or a variable */
static int unit_declarations(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  const declaration *all = (const declaration *)unit->declarations.data;
  bool wants_definitions = lua_toboolean(L, 3);
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_newtable(L);
  lua_Integer count = 0;
  for (size_t i = 0; i < unit->declarations.size / sizeof *all; i++) {
    bool is_wanted = lua_rawgeti(L, 2, place_of(unit, &all[i])->file + 1) != LUA_TNIL;
    lua_pop(L, 1);
    if (!is_wanted && !(wants_definitions && may_define_something(all[i].flags))) continue;
    lua_pushinteger(L, (lua_Integer)i + 1);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

/* unit:about(declaration) -> its flags, its file's position, its line, and the bytes before it */
static int unit_about(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  const declaration *d = check_declaration(L, unit);
  lua_pushinteger(L, d->flags);
  lua_pushinteger(L, place_of(unit, d)->file + 1);
  lua_pushinteger(L, place_of(unit, d)->line);
  lua_pushinteger(L, token_at(unit, d->first)->span.start);
  return 4;
}

/* unit:tokens(declaration, is_whole?, with_places?) -> their texts, and the bytes before each. Unless it is
 * whole, a body is left out, and a braced initializer is cut down to its braces. */
static int unit_tokens(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  const declaration *d = check_declaration(L, unit);
  bool is_whole = lua_toboolean(L, 3), with_places = lua_toboolean(L, 4);
  uint32_t end = is_whole && d->flags & DECLARATION_BODY ? token_at(unit, d->end)->partner + 1 : d->end;
  lua_createtable(L, d->end - d->first < 256 ? (int)(d->end - d->first) : 0, 0);
  int texts = lua_gettop(L);
  if (with_places) lua_newtable(L);
  lua_Integer count = 0;
  for (uint32_t i = d->first; i < end; i++) {
    const token *t = token_at(unit, i);
    push_span(L, unit, t->span);
    lua_rawseti(L, texts, ++count);
    if (with_places) lua_pushinteger(L, t->span.start), lua_rawseti(L, -2, count);
    if (!is_whole && t->kind == '{' && t[-1].kind == '=') i = t->partner - 1;
  }
  return 1 + with_places;
}

static bool has_subscript(const scanned_unit *unit, const declaration *d) {
  if (!(d->flags & DECLARATION_BODY)) return false;
  for (uint32_t i = d->end; i < token_at(unit, d->end)->partner; i++) {
    if (token_at(unit, i)->kind == '[') return true;
  }
  return false;
}

/* unit:with_subscripts() -> the definitions of functions that have a `[` */
static int unit_with_subscripts(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  const declaration *all = (const declaration *)unit->declarations.data;
  lua_newtable(L);
  lua_Integer count = 0;
  for (size_t i = 0; i < unit->declarations.size / sizeof *all; i++) {
    if (has_subscript(unit, &all[i])) lua_pushinteger(L, (lua_Integer)i + 1), lua_rawseti(L, -2, ++count);
  }
  return 1;
}

static void push_mentions(lua_State *L, const scanned_unit *unit, uint32_t last, lua_Integer *count) {
  const mention *mentions = (const mention *)unit->mentions.data;
  for (; last; last = mentions[last - 1].previous) {
    lua_pushinteger(L, mentions[last - 1].declaration + 1);
    lua_rawseti(L, -2, ++*count);
  }
}

/* unit:find(name, "typedef" | "tag" | "other") -> the declarations that may declare it so, newest first */
static int unit_find(lua_State *L) {
  static const char *const uses[] = {"typedef", "tag", "other", NULL};
  const scanned_unit *unit = check_unit(L);
  size_t length;
  const char *name = luaL_checklstring(L, 2, &length);
  int use = luaL_checkoption(L, 3, NULL, uses);
  const name_entry *entry = scan_find(unit, name, length);
  lua_newtable(L);
  push_mentions(L, unit, entry ? entry->last[use] : 0, &(lua_Integer){0});
  return 1;
}

/* Pushes a table whose `name` is "name" or "function.name". */
static void push_named(lua_State *L, const scanned_unit *unit, uint32_t function, uint32_t name) {
  lua_createtable(L, 0, 5);
  if (function) {
    push_span(L, unit, token_at(unit, function)->span);
    lua_pushliteral(L, ".");
  }
  push_span(L, unit, token_at(unit, name)->span);
  lua_concat(L, function ? 3 : 1);
  lua_setfield(L, -2, "name");
}

/* unit:definitions(binds_statics) -> the types and variables that its code uses, each { name, file, digest,
 * is_variable, is_cast_to } */
static int unit_definitions(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  bool binds_statics = lua_toboolean(L, 2);
  buffer *found = bind_push_scratch(L);
  if (!outline_definitions(unit, binds_statics, found)) bind_raise(L, "not enough memory");
  const outline_entry *entries = (const outline_entry *)found->data;
  lua_newtable(L);
  for (size_t i = 0; i < found->size / sizeof *entries; i++) {
    push_named(L, unit, entries[i].function, entries[i].name);
    bind_set_integer(L, "file", token_at(unit, entries[i].name)->file + 1);
    bind_set_integer(L, "digest", entries[i].digest);
    bind_set_boolean(L, "is_variable", entries[i].is_variable);
    bind_set_boolean(L, "is_cast_to", entries[i].is_cast_to);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 1;
}

static lua_Integer bytes_through(const scanned_unit *unit, uint32_t index) {
  text_span span = token_at(unit, index)->span;
  return (lua_Integer)span.start + span.length;
}

/* unit:statics() -> its static variables, each { name, is_local, is_const, has_literal, after_keyword,
 * after_declarator }. The last two count the bytes of the text up to there; a variable with an assembler name
 * lacks the last. A local one also has after_statement, before_body and after_body. */
static int unit_statics(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  buffer *found = bind_push_scratch(L);
  if (!outline_statics(unit, found)) bind_raise(L, "not enough memory");
  const outline_variable *variables = (const outline_variable *)found->data;
  lua_newtable(L);
  for (size_t i = 0; i < found->size / sizeof *variables; i++) {
    push_named(L, unit, variables[i].function, variables[i].name);
    bind_set_boolean(L, "is_local", variables[i].function);
    bind_set_boolean(L, "is_const", variables[i].is_const);
    bind_set_boolean(L, "has_literal", variables[i].has_literal);
    bind_set_integer(L, "after_keyword", bytes_through(unit, variables[i].keyword));
    if (variables[i].end) bind_set_integer(L, "after_declarator", bytes_through(unit, variables[i].end - 1));
    if (variables[i].function) {
      const token *body = token_at(unit, variables[i].body);
      bind_set_integer(L, "after_statement", bytes_through(unit, variables[i].last));
      bind_set_integer(L, "before_body", body->span.start);
      bind_set_integer(L, "after_body", bytes_through(unit, body->partner));
    }
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 1;
}

static bool is_uncalled_function(const scanned_unit *unit, const token *t) {
  if (t->kind != TOKEN_NAME || t[1].kind == '(' || t[-1].kind == '.') return false;
  const name_entry *entry = scan_find(unit, unit->list.text + t->span.start, t->span.length);
  return entry && entry->last[USE_OTHER];
}

/* unit:uncalled() -> the set of names that may be functions', and that code or an initializer has elsewhere
 * than before a call's parenthesis */
static int unit_uncalled(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  const declaration *all = (const declaration *)unit->declarations.data;
  lua_newtable(L);
  for (size_t number = 0; number < unit->declarations.size / sizeof *all; number++) {
    const declaration *d = &all[number];
    if (!(d->flags & (DECLARATION_BODY | DECLARATION_INITIALIZED))) continue;
    uint32_t end = d->flags & DECLARATION_BODY ? token_at(unit, d->end)->partner : d->end;
    for (uint32_t i = d->first; i < end; i++) {
      if (!is_uncalled_function(unit, token_at(unit, i))) continue;
      push_span(L, unit, token_at(unit, i)->span);
      lua_pushboolean(L, true);
      lua_rawset(L, -3);
    }
  }
  return 1;
}

/* unit:text() -> the text to compile, with every position unchanged */
static int unit_text(lua_State *L) {
  const scanned_unit *unit = check_unit(L);
  lua_getiuservalue(L, 1, UNIT_TEXT);
  if (!unit->blanks.size) return 1;
  size_t size = lua_rawlen(L, -1);
  luaL_Buffer result;
  char *text = memcpy(luaL_buffinitsize(L, &result, size), unit->list.text, size);
  const text_span *spans = (const text_span *)unit->blanks.data;
  for (size_t i = 0; i < unit->blanks.size / sizeof *spans; i++)
    memset(text + spans[i].start, ' ', spans[i].length);
  luaL_pushresultsize(&result, size);
  return 1;
}

static int unit_release(lua_State *L) {
  scan_free(luaL_checkudata(L, 1, "kiln.unit"));
  return 0;
}

/* scan(text, is_cplusplus) -> a closable unit; or nil, the reason, and whether that is a limit */
static int unit_scan(lua_State *L) {
  static const luaL_Reg methods[] = {{"files", unit_files},
                                     {"declarations", unit_declarations},
                                     {"about", unit_about},
                                     {"tokens", unit_tokens},
                                     {"find", unit_find},
                                     {"definitions", unit_definitions},
                                     {"statics", unit_statics},
                                     {"uncalled", unit_uncalled},
                                     {"with_subscripts", unit_with_subscripts},
                                     {"text", unit_text},
                                     {"__close", unit_release},
                                     {"__gc", unit_release},
                                     {NULL, NULL}};
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  bool is_cplusplus = lua_toboolean(L, 2);
  scanned_unit *unit = bind_new_object(L, sizeof *unit, UNIT_USER_VALUES, "kiln.unit", methods);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, UNIT_TEXT);
  error_info error;
  if (scan_run(unit, text, size, is_cplusplus, &error)) return 1;
  bind_push_failure(L, error.message);
  lua_pushboolean(L, unit->list.past_limit);
  scan_free(unit);
  return 3;
}

static int free_token_list(lua_State *L) {
  lexer_free(lua_touserdata(L, 1));
  return 0;
}

/* lex(expression) -> the texts of its tokens; none if its brackets do not balance */
static int unit_lex(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", free_token_list}, {NULL, NULL}};
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  token_list *list = bind_new_object(L, sizeof *list, 0, "kiln.token_list", methods);
  error_info error;
  int count = lexer_run(list, text, size, true, &error) ? (int)(list->tokens.size / sizeof(token)) - 2 : 0;
  lua_createtable(L, count, 0);
  for (int i = 1; i <= count; i++) {
    text_span span = ((const token *)list->tokens.data)[i].span;
    lua_pushlstring(L, text + span.start, span.length);
    lua_rawseti(L, -2, i);
  }
  lexer_free(list);
  return 1;
}

static int unit_nesting(lua_State *L) {
  lua_pushinteger(L, lexer_nesting(luaL_checkstring(L, 1)));
  return 1;
}

int bind_open_unit(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"scan", unit_scan}, {"lex", unit_lex}, {"nesting", unit_nesting}, {NULL, NULL}};
  static const struct {
    const char *name;
    int value;
  } constants[] = {{"TYPEDEF", DECLARATION_TYPEDEF},
                   {"STATIC", DECLARATION_STATIC},
                   {"INLINE", DECLARATION_INLINE},
                   {"BODY", DECLARATION_BODY},
                   {"C_LINKAGE", DECLARATION_C_LINKAGE},
                   {"OLD_STYLE", DECLARATION_OLD_STYLE},
                   {"IN_NAMESPACE", DECLARATION_IN_NAMESPACE},
                   {"MAX_NESTING", LEXER_MAX_NESTING}};
  luaL_newlib(L, functions);
  for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
    bind_set_integer(L, constants[i].name, constants[i].value);
  return 1;
}
