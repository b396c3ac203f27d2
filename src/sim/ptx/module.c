// A module's top level: its header, line information, variables and functions.
#include <stdlib.h>

#include "sim/ptx/parser.h"

enum { MAX_TEXT = 256 << 20, NEWEST_PTX_MAJOR = 9, INLINE_SEARCH = 1024 };

static CUresult parse_header(Parser *parser) {
  TRY(parser_expect(parser, ".version"));
  if (parser->token.kind != TOKEN_F64) return PARSE_EXPECTED(parser, "a version");
  if (as_f64(parser->token.bits) >= NEWEST_PTX_MAJOR + 1)
    return REPORT(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX version %.*s is newer than the simulator's %d.x",
                  TEXT_ARGUMENTS(parser->token.text), NEWEST_PTX_MAJOR);
  parser_advance(parser);
  TRY(parser_expect(parser, ".target"));
  do {
    Text target;
    TRY(parser_word(parser, &target));
    if (!strncmp(target.start, "sm_", 3))
      parser->program->target = (uint32_t)strtoul(target.start + 3, NULL, 10);
  } while (parser_accept(parser, ","));
  if (parser->program->target > LIMIT_ARCHITECTURE)
    return PARSE_ERROR(parser, "the PTX is for sm_%u, and the simulated device is sm_%d",
                       parser->program->target, LIMIT_ARCHITECTURE);
  TRY(parser_expect(parser, ".address_size"));
  return parser_expect(parser, "64");
}

static CUresult parse_position(Parser *parser, Location *location) {
  uint32_t *fields[] = {&location->file, &location->line, &location->column};
  for (size_t i = 0; i < COUNT_OF(fields); i++) {
    uint64_t value;
    TRY(parser_integer(parser, UINT32_MAX, &value));
    *fields[i] = (uint32_t)value;
  }
  return CUDA_SUCCESS;
}

// An `inlined_at` names an earlier .loc, which may itself have been inlined.
static CUresult find_caller(Program *program, Location caller, Location *inlined) {
  uint32_t count = program->locations.count;
  for (uint32_t i = count - 1; i > 0 && count - i < INLINE_SEARCH; i--) {
    const Location *earlier = &program->locations.items[i];
    inlined->caller = i;
    inlined->outermost = earlier->outermost;
    if (earlier->file == caller.file && earlier->line == caller.line && earlier->column == caller.column)
      return CUDA_SUCCESS;
  }
  inlined->caller = inlined->outermost = caller.outermost = count;
  return ARRAY_PUSH(program->locations, caller);
}

CUresult parse_location(Parser *parser) {
  Program *program = parser->program;
  Location location = {.outermost = program->locations.count}, caller = {0};
  TRY(parse_position(parser, &location));
  if (parser_accept(parser, ",")) {
    TRY(parser_skip_past(parser, "inlined_at"));
    TRY(parse_position(parser, &caller));
    TRY(find_caller(program, caller, &location));
  }
  // Line 0 marks code that the compiler merged from several lines; the line before it is the best guess.
  if (!location.line) return CUDA_SUCCESS;
  parser->location = program->locations.count;
  return ARRAY_PUSH(program->locations, location);
}

CUresult parse_file(Parser *parser) {
  Program *program = parser->program;
  uint64_t number;
  TRY(parser_integer(parser, UINT32_MAX, &number));
  if (parser->token.kind != TOKEN_STRING) return PARSE_EXPECTED(parser, "a file name");
  TRY(ARRAY_PUSH(program->files, (SourceFile){(uint32_t)number, NULL}));
  char *name = program->files.items[program->files.count - 1].name = token_string(parser->token);
  if (!name) return REPORT_NO_MEMORY();
  parser_advance(parser);
  while (parser_accept(parser, ",")) TRY(parser_integer(parser, UINT64_MAX, &number));
  return CUDA_SUCCESS;
}

// .alias name, function;
static CUresult parse_alias(Parser *parser) {
  Symbol *names[2];
  for (int i = 0; i < 2; i++) {
    names[i] = symbol_find(parser, parser->token.text);
    if (!names[i] || names[i]->kind != SYMBOL_FUNCTION) return PARSE_EXPECTED(parser, "a function");
    parser_advance(parser);
    TRY(parser_expect(parser, i ? ";" : ","));
  }
  names[0]->value = names[1]->value;
  return CUDA_SUCCESS;
}

static CUresult parse_top_level(Parser *parser) {
  if (parser_accept(parser, ".file")) return parse_file(parser);
  if (parser_accept(parser, ".section")) return parser_skip_past(parser, "}");
  if (parser_accept(parser, ".pragma")) return parser_skip_past(parser, ";");
  if (parser_accept(parser, ".alias")) return parse_alias(parser);
  bool external = parser_accept(parser, ".extern");
  if (!parser_accept(parser, ".visible") && !parser_accept(parser, ".weak")) parser_accept(parser, ".common");
  if (parser_accept(parser, ".entry")) return parse_function(parser, true);
  if (parser_accept(parser, ".func")) return parse_function(parser, false);
  if (parser_accept(parser, ".global")) return parse_variables(parser, SPACE_GLOBAL, external);
  if (parser_accept(parser, ".const")) return parse_variables(parser, SPACE_CONSTANT, external);
  if (parser_accept(parser, ".shared")) return parse_variables(parser, SPACE_SHARED, external);
  return PARSE_EXPECTED(parser, "a function or a variable");
}

static CUresult parse_module(Parser *parser, size_t length) {
  Program *program = parser->program;
  TRY(symbols_start(parser, length));
  TRY(ARRAY_PUSH(program->locations, (Location){0}));
  for (int window = 0; window < SHARED_FIRST_VARIABLE; window++)
    TRY(ARRAY_PUSH(program->shared,
                   (SharedVariable){NULL, window == SHARED_RESERVED ? LIMIT_RESERVED_SHARED : 0, 1}));
  parser_advance(parser);
  TRY(parse_header(parser));
  while (parser->token.kind != TOKEN_END) TRY(parse_top_level(parser));
  return CUDA_SUCCESS;
}

// `if (c) { barrier; work; }` and `if (!c) return; barrier; work;` compile to the same PTX. Only the first is
// a fault, so Kiln's compiler notes, in a comment, each kernel whose source has no `return`.
static void read_notes(Parser *parser, const char *text) {
  static const char note[] = "\n// kiln: never returns early: ";
  while ((text = strstr(text, note))) {
    text += sizeof note - 1;
    Lexer lexer = {text, 1};
    const Symbol *symbol = symbol_find(parser, lexer_next(&lexer).text);
    if (symbol && symbol->kind == SYMBOL_FUNCTION)
      parser->program->functions.items[symbol->value].never_returns_early = true;
  }
}

CUresult program_parse(Program *program, const char *text, MemoryOwner *owner) {
  *program = (Program){0};
  size_t length = strlen(text);
  if (length > MAX_TEXT)
    return REPORT(CUDA_ERROR_INVALID_PTX, "the PTX is longer than %d MiB", MAX_TEXT >> 20);
  if (!strncmp(text, "\xef\xbb\xbf", 3)) text += 3;
  Parser parser = {.program = program, .owner = owner, .lexer = {text, 1}};
  CUresult result = parse_module(&parser, length);
  if (!result) read_notes(&parser, text);
  symbols_stop(&parser);
  free(parser.branches.items);
  if (result) program_free(program);
  return result;
}
