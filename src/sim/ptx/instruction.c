// Reads one instruction, finds the first form that fits its name and operands, and emits it.
#include <stdio.h>

#include "sim/ptx/statement.h"

static CUresult parse_more_arguments(Parser *parser, Group *group) {
  while (group->count < COUNT_OF(group->arguments) && parser_accept(parser, ","))
    TRY(parse_argument(parser, &group->arguments[group->count++]));
  return CUDA_SUCCESS;
}

// What follows the comma in [image, {x, y}].
static CUresult parse_coordinates(Parser *parser, Group *group) {
  bool braced = parser_accept(parser, "{");
  group->shape = SHAPE_IMAGE;
  TRY(parse_argument(parser, &group->arguments[group->count++]));
  TRY(parse_more_arguments(parser, group));
  if (braced) TRY(parser_expect(parser, "}"));
  return parser_expect(parser, "]");
}

static CUresult parse_group(Parser *parser, Group *group) {
  group->shape = parser_accept(parser, "{")   ? SHAPE_VECTOR
                 : parser_accept(parser, "[") ? SHAPE_ADDRESS
                                              : SHAPE_PLAIN;
  group->count = 1;
  group->offset = 0;
  TRY(parse_argument(parser, &group->arguments[0]));
  if (group->shape == SHAPE_ADDRESS) {
    if (parser_accept(parser, ",")) return parse_coordinates(parser, group);
    TRY(parser_offset(parser, &group->offset));
    return parser_expect(parser, "]");
  }
  if (group->shape == SHAPE_VECTOR) {
    TRY(parse_more_arguments(parser, group));
    if (group->count == 1) group->shape = SHAPE_PLAIN;
    TRY(parser_expect(parser, "}"));
    if (group->count != 4 || !parser_accept(parser, "|")) return CUDA_SUCCESS;
    group->shape = SHAPE_VECTOR_PAIR;
    return parse_argument(parser, &group->arguments[group->count++]);
  }
  if (!parser_accept(parser, "|")) return CUDA_SUCCESS;
  group->shape = SHAPE_PAIR;
  return parse_argument(parser, &group->arguments[group->count++]);
}

static CUresult parse_groups(Parser *parser, Groups *groups) {
  groups->count = 0;
  if (text_is(parser->token.text, ";")) return CUDA_SUCCESS;
  do TRY(parse_group(parser, &groups->items[groups->count++]));
  while (groups->count < MAX_OPERANDS && parser_accept(parser, ","));
  return CUDA_SUCCESS;
}

static bool group_fits(const Group *group, char role, unsigned vector) {
  switch (role) {
  case 'q': return group->shape == SHAPE_PLAIN && group->arguments[0].type == TYPE_PRED;
  case 'a':
  case 'm': return group->shape == SHAPE_ADDRESS;
  case 'p': return group->shape == SHAPE_PLAIN || group->shape == SHAPE_PAIR;
  case 'D':
  case 'S': return vector == group->count && group->shape == (vector > 1 ? SHAPE_VECTOR : SHAPE_PLAIN);
  case '<':
  case '>': return group->shape == SHAPE_VECTOR && (group->count == 2 || group->count == 4);
  case 'x': return group->shape == SHAPE_PLAIN && group->arguments[0].kind == ARGUMENT_SPECIAL;
  default: return group->shape == SHAPE_PLAIN;
  }
}

static bool groups_fit(const Groups *groups, const char *roles, unsigned vector) {
  if (strlen(roles) != groups->count) return false;
  for (unsigned i = 0; i < groups->count; i++)
    if (!group_fits(&groups->items[i], roles[i], vector)) return false;
  return true;
}

static CUresult bind_targets(Parser *parser, const Argument *argument, Instruction *instruction,
                             Operand *count) {
  const Symbol *targets = symbol_find(parser, argument->token.text);
  if (!targets || targets->kind != SYMBOL_TARGETS)
    return PARSE_ERROR(parser, "brx.idx needs a list of branch targets");
  instruction->offset = (int64_t)targets->value;
  return parser_constant(parser, targets->size, count);
}

// Fills operands from `*slot` on. The forms' roles never need more than there are.
static CUresult bind_group(Parser *parser, const Group *group, char role, Instruction *instruction,
                           unsigned *slot) {
  const Argument *first = &group->arguments[0];
  switch (role) {
  case 'l':
    return first->token.kind == TOKEN_WORD ? CUDA_SUCCESS : PARSE_ERROR(parser, "a branch needs a label");
  case 'a': return argument_plus_offset(parser, first, group->offset, &instruction->operands[(*slot)++]);
  case 't': return bind_targets(parser, first, instruction, &instruction->operands[(*slot)++]);
  case 'x': instruction->offset = (int64_t)first->value; return CUDA_SUCCESS;
  case 'm':
    instruction->offset = (int64_t)group->offset;
    return argument_as_address(parser, first, instruction);
  case '<':
  case '>': instruction->count = (uint8_t)group->count; break;
  default: break;
  }
  for (unsigned i = 0; i < group->count; i++, ++*slot) {
    const Argument *argument = &group->arguments[i];
    if (!strchr("dDp<", role)) {
      Type type = role == '>' ? TYPE_B32 : role == 'r' ? instruction->type : instruction->source_type;
      TRY(argument_as_source(parser, argument, type, &instruction->operands[*slot]));
    } else {
      TRY(argument_as_result(parser, argument, &instruction->operands[*slot]));
      instruction->results |= (uint8_t)(1U << *slot);
    }
  }
  *slot += role == 'p' && group->count == 1;
  return CUDA_SUCCESS;
}

CUresult parser_emit_branch(Parser *parser, Instruction instruction, Text label) {
  TRY(ARRAY_PUSH(parser->branches, (PendingBranch){label, parser->program->code.count}));
  return parser_emit(parser, instruction);
}

static CUresult emit_form(Parser *parser, const Form *form, const Groups *groups, Instruction instruction) {
  instruction.run = form->run;
  instruction.use = (uint8_t)form->use;
  instruction.flags |= form->flags;
  unsigned slot = strchr(form->roles, 'm') ? 1 : 0;
  for (unsigned i = 0; i < groups->count; i++)
    TRY(bind_group(parser, &groups->items[i], form->roles[i], &instruction, &slot));
  if (groups->count && form->roles[0] == 'l')
    return parser_emit_branch(parser, instruction, groups->items[0].arguments[0].token.text);
  return parser_emit(parser, instruction);
}

static CUresult refuse(Parser *parser, Instruction instruction, const char *what, Text name) {
  Function *function = parser_function(parser);
  if (!function->refusal) {
    char text[256];
    snprintf(text, sizeof text, "the %s '%.*s'", what, TEXT_ARGUMENTS(name));
    TRY(parser_copy((Text){text, (uint32_t)strlen(text)}, &function->refusal));
    function->refusal_at = parser->program->code.count;
  }
  // The function is never entered, so the instruction only keeps the place.
  instruction.run = run_return;
  TRY(parser_emit(parser, instruction));
  return parser_skip_past(parser, ";");
}

static CUresult parse_call_arguments(Parser *parser, Span *span) {
  *span = (Span){parser->program->extents.count, 0};
  if (parser_accept(parser, ")")) return CUDA_SUCCESS;
  do {
    const Symbol *symbol = symbol_find(parser, parser->token.text);
    if (!symbol || symbol->kind != SYMBOL_VARIABLE || symbol->space != SPACE_LOCAL)
      return PARSE_EXPECTED(parser, "a .param variable");
    TRY(ARRAY_PUSH(parser->program->extents, (Extent){(uint32_t)symbol->value, (uint32_t)symbol->size}));
    span->count++;
    parser_advance(parser);
  } while (parser_accept(parser, ","));
  return parser_expect(parser, ")");
}

static CUresult parse_callee(Parser *parser, Instruction *call) {
  Operand *operand = &call->operands[0];
  Text name;
  TRY(parser_word(parser, &name));
  if (symbol_find_register(parser, name, operand)) {
    parser_function(parser)->calls_indirectly = true;
    call->flags |= FLAG_UPDATES;
    return CUDA_SUCCESS;
  }
  const Symbol *symbol = symbol_find(parser, name);
  if (!symbol || symbol->kind != SYMBOL_FUNCTION)
    return PARSE_ERROR(parser, "'%.*s' is not a declared function", TEXT_ARGUMENTS(name));
  if (!parser->program->functions.items[symbol->value].builtin) call->flags |= FLAG_UPDATES;
  TRY(ARRAY_PUSH(parser->program->callees, (uint32_t)symbol->value));
  return parser_constant(parser, FUNCTION_BASE + symbol->value * FUNCTION_STRIDE, operand);
}

// call [(results),] callee [, (inputs)] [, prototype];
static CUresult parse_call(Parser *parser, Instruction instruction) {
  Signature site = {0};
  if (parser_accept(parser, "(")) {
    TRY(parse_call_arguments(parser, &site.results));
    TRY(parser_expect(parser, ","));
  }
  TRY(parse_callee(parser, &instruction));
  for (int i = 0; i < 2 && parser_accept(parser, ","); i++) {
    Text prototype;
    TRY(parser_accept(parser, "(") ? parse_call_arguments(parser, &site.inputs)
                                   : parser_word(parser, &prototype));
  }
  instruction.run = run_call;
  instruction.use = USE_OBSERVE;
  instruction.offset = parser->program->call_sites.count;
  TRY(ARRAY_PUSH(parser->program->call_sites, site));
  TRY(parser_emit(parser, instruction));
  return parser_expect(parser, ";");
}

static CUresult parse_guard(Parser *parser, Instruction *instruction) {
  Argument guard;
  TRY(parse_argument(parser, &guard));
  if (guard.kind != ARGUMENT_REGISTER || guard.type != TYPE_PRED)
    return PARSE_ERROR(parser, "a guard must be a predicate register");
  instruction->guard = guard.operand;
  if (guard.negated) instruction->flags |= FLAG_GUARD_NEGATED;
  return CUDA_SUCCESS;
}

// Emits the statement by the first of its forms that the operands fit.
static CUresult emit_statement(Parser *parser, const Form *form, Statement *statement) {
  statement->form = form;
  if (!strcmp(form->roles, MATRIX_ROLES)) return expand_matrix(parser, statement);
  if (!strcmp(form->roles, IMAGE_ROLES)) return expand_image(parser, statement);
  form_apply_modifiers(&statement->search, &statement->instruction);
  while (form && !groups_fit(&statement->groups, form->roles, statement->instruction.count))
    form = form_search_next(&statement->search);
  if (!form) return PARSE_MISFIT(parser, statement);
  return emit_form(parser, form, &statement->groups, statement->instruction);
}

static CUresult parse_opcode_and_operands(Parser *parser) {
  Instruction instruction = {.ptx_line = parser->token.line, .count = 1};
  Text name;
  if (parser_accept(parser, "@")) TRY(parse_guard(parser, &instruction));
  TRY(parser_word(parser, &name));
  if (text_is(name, "call") || text_is(name, "call.uni")) return parse_call(parser, instruction);

  Statement statement;
  statement.name = name;
  statement.instruction = instruction;
  const Form *form = form_search(&statement.search, name);
  if (!form) return refuse(parser, instruction, "instruction", name);
  parser->unsupported.length = 0;
  TRY(parse_groups(parser, &statement.groups));
  if (!parser->unsupported.length) TRY(emit_statement(parser, form, &statement));
  if (parser->unsupported.length) return refuse(parser, instruction, "operand", parser->unsupported);
  return parser_expect(parser, ";");
}

CUresult parse_instruction(Parser *parser) {
  uint32_t first = parser->program->code.count;
  TRY(parse_opcode_and_operands(parser));
  parser->program->code.items[first].opens_statement = true;
  return CUDA_SUCCESS;
}
