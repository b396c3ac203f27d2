// Turns names and numbers into rows. What is neither a register nor a constant (a special register, a negated
// predicate, an address in the frame) is computed into a new register by an instruction emitted first.
#include "sim/instructions/forms.h"
#include "sim/ptx/parser.h"

CUresult parser_emit(Parser *parser, Instruction instruction) {
  instruction.function = parser->function;
  instruction.location = parser->location;
  if (!instruction.ptx_line) instruction.ptx_line = parser->token.line;
  return ARRAY_PUSH(parser->program->code, instruction);
}

static CUresult use_variable(Parser *parser, Argument *argument, Space space, uint64_t address) {
  argument->kind = ARGUMENT_VARIABLE;
  argument->space = space;
  argument->value = address;
  if (space != SPACE_SHARED) return CUDA_SUCCESS;
  return ARRAY_PUSH(parser->program->shared_uses, (uint32_t)(address >> SHARED_WINDOW_BITS));
}

// Names that PTX itself defines. Any other may be a label further on.
static CUresult resolve_predefined(Parser *parser, Text name, Argument *argument) {
  int special = special_register_named(name);
  if (text_is(name, "_")) {
    argument->operand = parser_new_register(parser);
  } else if (text_is(name, "WARP_SZ")) {
    argument->kind = ARGUMENT_NUMBER;
    argument->token.bits = WARP_SIZE;
  } else if (text_is(name, "%reserved_smem_offset_1")) {
    return use_variable(parser, argument, SPACE_SHARED, shared_address(SHARED_RESERVED));
  } else if (special >= 0) {
    argument->kind = ARGUMENT_SPECIAL;
    argument->value = (uint64_t)special;
  } else {
    argument->kind = ARGUMENT_LABEL;
    // A dot selects part of a vector register or of a word, which no compiler emits.
    if (special == SPECIAL_UNSUPPORTED || memchr(name.start, '.', name.length)) parser->unsupported = name;
  }
  return CUDA_SUCCESS;
}

CUresult parse_argument(Parser *parser, Argument *argument) {
  *argument = (Argument){.kind = ARGUMENT_REGISTER, .negated = parser_accept(parser, "!")};
  argument->token = parser->token;
  if (parser->token.kind != TOKEN_WORD) {
    argument->kind = ARGUMENT_NUMBER;
    TRY(parser_number(parser, &argument->token));
    return parser_offset(parser, &argument->token.bits);
  }
  Text name = parser->token.text;
  parser_advance(parser);
  const Symbol *symbol = symbol_find_register(parser, name, &argument->operand);
  if (symbol) {
    argument->type = symbol->type;
    return CUDA_SUCCESS;
  }
  symbol = symbol_find(parser, name);
  if (!symbol) return resolve_predefined(parser, name, argument);
  if (symbol->kind == SYMBOL_VARIABLE || symbol->kind == SYMBOL_FUNCTION) {
    TRY(use_variable(parser, argument, symbol->space, symbol_address(parser, symbol)));
    return parser_offset(parser, &argument->value);
  }
  argument->kind = ARGUMENT_LABEL;
  if (symbol->kind == SYMBOL_OPAQUE) parser->unsupported = name;
  return CUDA_SUCCESS;
}

static CUresult emit_into_new_register(Parser *parser, Instruction instruction, Operand *operand) {
  *operand = instruction.operands[0] = parser_new_register(parser);
  instruction.results = 1;
  return parser_emit(parser, instruction);
}

CUresult argument_as_result(Parser *parser, const Argument *argument, Operand *operand) {
  if (argument->kind != ARGUMENT_REGISTER || argument->negated)
    return PARSE_ERROR(parser, "'%.*s' is not a declared register", TEXT_ARGUMENTS(argument->token.text));
  *operand = argument->operand;
  return CUDA_SUCCESS;
}

CUresult argument_as_source(Parser *parser, const Argument *argument, Type type, Operand *operand) {
  switch (argument->kind) {
  case ARGUMENT_REGISTER: *operand = argument->operand; break;
  case ARGUMENT_NUMBER: TRY(parser_constant(parser, number_bits(argument->token, type), operand)); break;
  case ARGUMENT_VARIABLE:
    TRY(parser_constant(parser, argument->value, operand));
    if (argument->space != SPACE_LOCAL || parser_function(parser)->is_kernel) break;
    return emit_into_new_register(parser, (Instruction){run_add, .operands = {0, FRAME_REGISTER, *operand}},
                                  operand);
  case ARGUMENT_SPECIAL:
    return emit_into_new_register(parser, (Instruction){run_read_special, .offset = (int64_t)argument->value},
                                  operand);
  default: return PARSE_ERROR(parser, "'%.*s' is not declared", TEXT_ARGUMENTS(argument->token.text));
  }
  if (!argument->negated) return CUDA_SUCCESS;
  return emit_into_new_register(parser, (Instruction){run_not, .operands = {0, *operand}}, operand);
}

CUresult argument_plus_offset(Parser *parser, const Argument *argument, uint64_t offset, Operand *operand) {
  Operand addend;
  TRY(argument_as_source(parser, argument, TYPE_U64, operand));
  if (!offset) return CUDA_SUCCESS;
  TRY(parser_constant(parser, offset, &addend));
  return emit_into_new_register(parser, (Instruction){run_add, .operands = {0, *operand, addend}}, operand);
}

// Sets operand 0 and settles the space: a variable knows its own, and only a kernel's parameters are not
// local.
CUresult argument_as_address(Parser *parser, const Argument *argument, Instruction *instruction) {
  if (argument->kind != ARGUMENT_VARIABLE) {
    if (instruction->space == SPACE_PARAMETER && !parser_function(parser)->is_kernel)
      instruction->space = SPACE_LOCAL;
    if (type_info[argument->type].bits <= 32) instruction->flags |= FLAG_SHORT_ADDRESS;
    return argument_as_source(parser, argument, TYPE_U64, &instruction->operands[0]);
  }
  bool in_frame = argument->space == SPACE_LOCAL;
  if (instruction->space && instruction->space != argument->space &&
      !(in_frame && instruction->space == SPACE_PARAMETER))
    return PARSE_ERROR(parser, "'%.*s' is in another state space", TEXT_ARGUMENTS(argument->token.text));
  instruction->space = (uint8_t)argument->space;
  instruction->operands[0] = in_frame ? FRAME_REGISTER : 0;
  instruction->offset = (int64_t)((uint64_t)instruction->offset + argument->value);
  return CUDA_SUCCESS;
}
