// Scoped names and the pool of constants, both hashed. A register takes a row only once it is used.
#include <stdlib.h>

#include "sim/ptx/parser.h"

enum { MAX_REGISTERS = 1 << 20 };

CUresult symbols_start(Parser *parser, size_t text_length) {
  parser->bucket_count = 256;
  while (parser->bucket_count < text_length / 128) parser->bucket_count *= 2;
  parser->symbol_buckets = calloc(parser->bucket_count, sizeof(uint32_t));
  parser->constant_buckets = calloc(parser->bucket_count, sizeof(uint32_t));
  if (!parser->symbol_buckets || !parser->constant_buckets) return REPORT_NO_MEMORY();
  Operand zero;
  return parser_constant(parser, 0, &zero);
}

void symbols_stop(Parser *parser) {
  for (uint32_t i = 0; i < parser->symbols.count; i++) free(parser->symbols.items[i].members);
  free(parser->symbols.items);
  free(parser->symbol_buckets);
  free(parser->constant_buckets);
  free(parser->constant_links.items);
}

static uint32_t *bucket_of(const Parser *parser, Text name) {
  uint32_t hash = 2166136261U;
  for (uint32_t i = 0; i < name.length; i++) hash = (hash ^ (uint8_t)name.start[i]) * 16777619U;
  return &parser->symbol_buckets[hash & (parser->bucket_count - 1)];
}

// `%r` and `%r<8>` are different names.
static Symbol *find(const Parser *parser, Text name, bool range) {
  for (uint32_t link = *bucket_of(parser, name); link;) {
    Symbol *symbol = &parser->symbols.items[link - 1];
    if ((symbol->kind == SYMBOL_REGISTERS) == range && text_equal(symbol->name, name)) return symbol;
    link = symbol->next;
  }
  return NULL;
}

Symbol *symbol_find(const Parser *parser, Text name) {
  return find(parser, name, false);
}

CUresult symbol_declare(Parser *parser, Symbol symbol) {
  const Symbol *earlier = find(parser, symbol.name, symbol.kind == SYMBOL_REGISTERS);
  if (earlier && earlier >= parser->symbols.items + parser->scope && earlier->kind != SYMBOL_OPAQUE)
    return PARSE_ERROR(parser, "'%.*s' is declared twice", TEXT_ARGUMENTS(symbol.name));
  if (symbol.kind == SYMBOL_REGISTER || symbol.kind == SYMBOL_REGISTERS)
    parser->declared_registers += symbol.size;
  if (parser->declared_registers > MAX_REGISTERS)
    return PARSE_ERROR(parser, "a function may declare at most %d registers", MAX_REGISTERS);
  uint32_t *bucket = bucket_of(parser, symbol.name);
  symbol.next = *bucket;
  TRY(ARRAY_PUSH(parser->symbols, symbol));
  *bucket = parser->symbols.count;
  if (symbol.kind != SYMBOL_REGISTERS) return CUDA_SUCCESS;
  Operand *members = parser->symbols.items[*bucket - 1].members = calloc(symbol.size + 1, sizeof(Operand));
  return members ? CUDA_SUCCESS : REPORT_NO_MEMORY();
}

void symbols_leave_scope(Parser *parser, uint32_t outer_scope) {
  while (parser->symbols.count > parser->scope) {
    Symbol *symbol = &parser->symbols.items[--parser->symbols.count];
    *bucket_of(parser, symbol->name) = symbol->next;
    free(symbol->members);
  }
  parser->scope = outer_scope;
}

Operand parser_new_register(Parser *parser) {
  return register_operand(parser_function(parser)->register_count++);
}

// The innermost range that holds a name such as %r12.
static Symbol *find_range(const Parser *parser, Text name, uint64_t *member) {
  Text prefix = name;
  *member = 0;
  for (uint64_t scale = 1; prefix.length > 1 && scale <= MAX_REGISTERS; scale *= 10) {
    unsigned digit = (unsigned)(prefix.start[--prefix.length] - '0');
    if (digit > 9) break;
    *member += digit * scale;
    for (uint32_t link = *bucket_of(parser, prefix); link; link = parser->symbols.items[link - 1].next) {
      Symbol *range = &parser->symbols.items[link - 1];
      if (range->kind == SYMBOL_REGISTERS && *member < range->size && text_equal(range->name, prefix))
        return range;
    }
  }
  return NULL;
}

Symbol *symbol_find_register(Parser *parser, Text name, Operand *operand) {
  uint64_t member;
  Symbol *single = symbol_find(parser, name), *range = find_range(parser, name, &member);
  if (range && (!single || range > single)) {
    if (!range->members[member]) range->members[member] = parser_new_register(parser);
    *operand = range->members[member];
    return range;
  }
  if (!single || single->kind != SYMBOL_REGISTER) return NULL;
  if (!single->value) single->value = parser_new_register(parser);
  *operand = (Operand)single->value;
  return single;
}

CUresult parser_constant(Parser *parser, uint64_t value, Operand *operand) {
  Program *program = parser->program;
  uint32_t *bucket =
      &parser->constant_buckets[(value * 0x9e3779b97f4a7c15U >> 40) & (parser->bucket_count - 1)];
  uint32_t link = *bucket;
  while (link && program->constants.items[link - 1].lane[0] != value)
    link = parser->constant_links.items[link - 1];
  if (!link) {
    Row row;
    for (int lane = 0; lane < WARP_SIZE; lane++) row.lane[lane] = value;
    TRY(ARRAY_PUSH(program->constants, row));
    TRY(ARRAY_PUSH(parser->constant_links, *bucket));
    link = *bucket = program->constants.count;
  }
  *operand = (link - 1) * 2;
  return CUDA_SUCCESS;
}
