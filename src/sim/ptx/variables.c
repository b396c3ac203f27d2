// Declarations of registers and variables, and the initialisers of those in device memory.
#include "sim/ptx/parser.h"

enum { MAX_ALIGNMENT = 1 << 16, MAX_INITIALISER_DEPTH = 32 };

static bool text_is_any(Text text, const char *const *choices) {
  for (; *choices; choices++)
    if (text_is(text, *choices)) return true;
  return false;
}

static uint64_t size_of(Type type) {
  return (type_info[type].bits + 7U) / 8;
}

static CUresult parse_attribute(Parser *parser, Declaration *declaration) {
  TRY(parser_expect(parser, "("));
  if (text_is(parser->token.text, ".managed")) declaration->managed = true;
  return parser_skip_past(parser, ")");
}

// Reads the directives before the name. `size` becomes that of one element.
static CUresult parse_attributes(Parser *parser, Declaration *declaration) {
  static const char *const opaque[] = {".texref", ".surfref", ".samplerref", NULL};
  static const char *const pointee[] = {".global", ".shared", ".const", ".local", NULL};
  uint64_t elements = 1, pointee_alignment;
  bool pointer = false;
  *declaration = (Declaration){0};
  while (parser->token.kind == TOKEN_DIRECTIVE) {
    Text word = parser->token.text;
    Type type = type_named(word.start + 1, word.length - 1);
    parser_advance(parser);
    if (type)
      declaration->type = type;
    else if (text_is(word, ".align"))
      TRY(parser_integer(parser, MAX_ALIGNMENT, pointer ? &pointee_alignment : &declaration->alignment));
    else if (text_is(word, ".v2") || text_is(word, ".v4"))
      elements = (uint64_t)(word.start[2] - '0');
    else if (text_is(word, ".attribute"))
      TRY(parse_attribute(parser, declaration));
    else if (text_is(word, ".ptr"))
      pointer = true;
    else if (text_is_any(word, opaque))
      declaration->opaque = true;
    else if (!pointer || !text_is_any(word, pointee))
      return PARSE_ERROR(parser, "unknown attribute '%.*s'", TEXT_ARGUMENTS(word));
  }
  if (!declaration->type && !declaration->opaque) return PARSE_EXPECTED(parser, "a type");
  if (declaration->alignment & (declaration->alignment - 1))
    return PARSE_ERROR(parser, "an alignment must be a power of two");
  declaration->size = elements * size_of(declaration->type);
  if (declaration->alignment < declaration->size) declaration->alignment = declaration->size;
  return CUDA_SUCCESS;
}

static CUresult parse_declarator(Parser *parser, Declaration *declaration) {
  TRY(parser_word(parser, &declaration->name));
  while (parser_accept(parser, "[")) {
    uint64_t count = 1;
    if (text_is(parser->token.text, "]"))
      declaration->unsized = true;
    else
      TRY(parser_integer(parser, DEVICE_MEMORY_SIZE / (declaration->size ? declaration->size : 1), &count));
    declaration->size *= count;
    TRY(parser_expect(parser, "]"));
  }
  return CUDA_SUCCESS;
}

CUresult parse_declaration(Parser *parser, Declaration *declaration) {
  TRY(parse_attributes(parser, declaration));
  return parse_declarator(parser, declaration);
}

CUresult parse_registers(Parser *parser) {
  Declaration declaration;
  TRY(parse_attributes(parser, &declaration));
  bool vector = declaration.size > size_of(declaration.type);
  do {
    Symbol symbol = {.kind = vector ? SYMBOL_OPAQUE : SYMBOL_REGISTER, .type = declaration.type, .size = 1};
    TRY(parser_word(parser, &symbol.name));
    if (parser_accept(parser, "<")) {
      symbol.kind = SYMBOL_REGISTERS;
      TRY(parser_integer(parser, UINT32_MAX, &symbol.size));
      TRY(parser_expect(parser, ">"));
    }
    TRY(symbol_declare(parser, symbol));
  } while (parser_accept(parser, ","));
  return parser_expect(parser, ";");
}

CUresult declare_variable(Parser *parser, const Declaration *declaration, Space space, uint64_t address) {
  Symbol symbol = {declaration->name, SYMBOL_VARIABLE, space, .value = address, .size = declaration->size};
  return symbol_declare(parser, symbol);
}

CUresult declare_in_frame(Parser *parser, const Declaration *declaration, Extent *extent) {
  Function *function = parser_function(parser);
  uint64_t offset = align_up(parser->frame_used, declaration->alignment);
  if (offset + declaration->size > LIMIT_LOCAL)
    return PARSE_ERROR(parser, "a function may have at most %d bytes of local memory", LIMIT_LOCAL);
  *extent = (Extent){(uint32_t)offset, (uint32_t)declaration->size};
  parser->frame_used = extent->offset + extent->size;
  if (function->frame_size < parser->frame_used) function->frame_size = parser->frame_used;
  if (function->frame_alignment < declaration->alignment)
    function->frame_alignment = (uint32_t)declaration->alignment;
  return declare_variable(parser, declaration, SPACE_LOCAL, offset);
}

static CUresult declare_shared(Parser *parser, const Declaration *declaration, bool external) {
  Program *program = parser->program;
  if (external) return declare_variable(parser, declaration, SPACE_SHARED, shared_address(SHARED_DYNAMIC));
  if (declaration->size > LIMIT_SHARED)
    return PARSE_ERROR(parser, "'%.*s' takes more than the %d bytes of static shared memory that a block has",
                       TEXT_ARGUMENTS(declaration->name), LIMIT_SHARED);
  uint32_t window = program->shared.count;
  if (window == SHARED_WINDOWS) return PARSE_ERROR(parser, "the module has too many shared variables");
  TRY(ARRAY_PUSH(program->shared,
                 (SharedVariable){NULL, (uint32_t)declaration->size, (uint32_t)declaration->alignment}));
  TRY(parser_copy(declaration->name, &program->shared.items[window].name));
  return declare_variable(parser, declaration, SPACE_SHARED, shared_address(window));
}

uint64_t symbol_address(Parser *parser, const Symbol *symbol) {
  if (symbol->kind != SYMBOL_FUNCTION) return symbol->value;
  parser->program->functions.items[symbol->value].address_taken = true;
  return FUNCTION_BASE + symbol->value * FUNCTION_STRIDE;
}

// name or generic(name), with an offset
static CUresult parse_address_value(Parser *parser, uint64_t *value) {
  bool generic = parser_accept(parser, "generic");
  if (generic) TRY(parser_expect(parser, "("));
  const Symbol *symbol = symbol_find(parser, parser->token.text);
  if (!symbol || (symbol->kind != SYMBOL_VARIABLE && symbol->kind != SYMBOL_FUNCTION))
    return PARSE_EXPECTED(parser, "a variable or function of this module");
  *value = symbol_address(parser, symbol) + (generic && symbol->space == SPACE_SHARED ? GENERIC_SHARED : 0);
  parser_advance(parser);
  if (generic) TRY(parser_expect(parser, ")"));
  return parser_offset(parser, value);
}

// A number, an address, or one byte of an address, as in 0xFF00(name).
static CUresult parse_value(Parser *parser, Type type, uint64_t *value) {
  if (parser->token.kind == TOKEN_WORD) return parse_address_value(parser, value);
  Token number;
  TRY(parser_number(parser, &number));
  *value = number_bits(number, type);
  if (!number.bits || !parser_accept(parser, "(")) return CUDA_SUCCESS;
  TRY(parser->token.kind == TOKEN_WORD ? parse_address_value(parser, value)
                                       : parser_integer(parser, UINT64_MAX, value));
  *value = (*value & number.bits) >> __builtin_ctzll(number.bits);
  return parser_expect(parser, ")");
}

static CUresult parse_initialiser(Parser *parser, Type type, const Allocation *allocation) {
  uint64_t size = size_of(type), filled = 0;
  int depth = 0;
  do {
    while (depth < MAX_INITIALISER_DEPTH && parser_accept(parser, "{")) depth++;
    uint64_t value;
    TRY(parse_value(parser, type, &value));
    if (filled + size > allocation->size) return PARSE_ERROR(parser, "too many initialisers");
    memcpy(allocation->data + filled, &value, size < sizeof value ? size : sizeof value);
    filled += size;
    while (depth && parser_accept(parser, "}")) depth--;
  } while (depth && parser_accept(parser, ","));
  return depth ? PARSE_EXPECTED(parser, "'}'") : CUDA_SUCCESS;
}

// The elements in the initialiser that comes next.
static uint64_t count_initialisers(const Parser *parser) {
  Parser ahead = *parser;
  uint64_t count = 1;
  if (!parser_accept(&ahead, "=")) return count;
  for (int depth = 0; ahead.token.kind != TOKEN_END; parser_advance(&ahead)) {
    depth += text_is(ahead.token.text, "{") - text_is(ahead.token.text, "}");
    if (depth <= 0) break;
    count += text_is(ahead.token.text, ",");
  }
  return count;
}

static CUresult declare_global(Parser *parser, Declaration *declaration, Space space) {
  Program *program = parser->program;
  if (declaration->unsized) declaration->size = count_initialisers(parser) * size_of(declaration->type);
  if (space == SPACE_CONSTANT) {
    uint64_t end = align_up(program->constant_size, declaration->alignment) + declaration->size;
    if (end > LIMIT_CONSTANT)
      return PARSE_ERROR(parser, "a module may have at most %d bytes of constant memory", LIMIT_CONSTANT);
    program->constant_size = (uint32_t)end;
  }
  TRY(ARRAY_PUSH(program->globals, (GlobalVariable){0}));
  GlobalVariable *variable = &program->globals.items[program->globals.count - 1];
  TRY(parser_copy(declaration->name, &variable->name));
  AllocationKind kind = space == SPACE_CONSTANT ? ALLOCATION_CONSTANT : ALLOCATION_VARIABLE;
  bool managed = declaration->managed && space == SPACE_GLOBAL && declaration->size;
  TRY(managed ? memory_allocate_watchable(parser->owner, declaration->size, &variable->allocation)
              : memory_allocate(parser->owner, kind, declaration->size, &variable->allocation));
  if (managed) {
    variable->allocation->origin = ORIGIN_MANAGED_VARIABLE;
    memset(variable->allocation->data, 0, declaration->size);
  }
  TRY(declare_variable(parser, declaration, space, variable->allocation->address));
  return parser_accept(parser, "=") ? parse_initialiser(parser, declaration->type, variable->allocation)
                                    : CUDA_SUCCESS;
}

CUresult parse_variables(Parser *parser, Space space, bool external) {
  Declaration element;
  TRY(parse_attributes(parser, &element));
  do {
    Declaration declaration = element;
    Extent extent;
    TRY(parse_declarator(parser, &declaration));
    if (declaration.opaque || (external && space != SPACE_SHARED)) {
      TRY(symbol_declare(parser, (Symbol){.name = declaration.name, .kind = SYMBOL_OPAQUE}));
      return parser_skip_past(parser, ";");
    }
    TRY(space == SPACE_LOCAL    ? declare_in_frame(parser, &declaration, &extent)
        : space == SPACE_SHARED ? declare_shared(parser, &declaration, external)
                                : declare_global(parser, &declaration, space));
  } while (parser_accept(parser, ","));
  return parser_expect(parser, ";");
}
