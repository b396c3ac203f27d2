// The steps from which an expanded statement is put together.
#include "sim/ptx/statement.h"

#include <stdio.h>

bool statement_has(const Statement *statement, const char *modifier) {
  for (unsigned i = 0; i < statement->search.count; i++)
    if (text_is(statement->search.modifiers[i], modifier)) return true;
  return false;
}

bool statement_has_vector(const Statement *statement, unsigned index, unsigned count) {
  const Group *group = &statement->groups.items[index];
  return index < statement->groups.count && group->count == count &&
         group->shape == (count == 1 ? SHAPE_PLAIN : SHAPE_VECTOR);
}

CUresult group_as_results(Parser *parser, const Group *group, Vector *vector) {
  vector->count = (uint8_t)group->count;
  for (unsigned i = 0; i < group->count; i++)
    TRY(argument_as_result(parser, &group->arguments[i], &vector->items[i]));
  return CUDA_SUCCESS;
}

CUresult group_as_sources(Parser *parser, const Group *group, Type type, Vector *vector) {
  vector->count = (uint8_t)group->count;
  for (unsigned i = 0; i < group->count; i++)
    TRY(argument_as_source(parser, &group->arguments[i], type, &vector->items[i]));
  return CUDA_SUCCESS;
}

CUresult emit_step(Parser *parser, const Statement *statement, Instruction step) {
  if (!step.guard) {
    step.guard = statement->instruction.guard;
    step.flags |= statement->instruction.flags & FLAG_GUARD_NEGATED;
  }
  step.ptx_line = statement->instruction.ptx_line;
  if (!step.count) step.count = 1;
  return parser_emit(parser, step);
}

CUresult emit_named_step(Parser *parser, const Statement *statement, const char *name, const char *roles,
                         Instruction step) {
  FormSearch search;
  const Form *form = form_search(&search, (Text){name, (uint32_t)strlen(name)});
  while (form && strcmp(form->roles, roles) != 0) form = form_search_next(&search);
  if (!form) return PARSE_MISFIT(parser, statement);
  form_apply_modifiers(&search, &step);
  step.run = form->run;
  step.use = (uint8_t)form->use;
  step.flags |= form->flags;
  return emit_step(parser, statement, step);
}

CUresult emit_wide_step(Parser *parser, const Statement *statement, const WideOperands *wide,
                        Instruction step) {
  step.flags |= FLAG_WIDE;
  step.use = USE_EXCHANGE;
  step.offset = parser->program->wide.count;
  TRY(ARRAY_PUSH(parser->program->wide, *wide));
  return emit_step(parser, statement, step);
}

CUresult emit_transfer(Parser *parser, const Statement *statement, bool stores, unsigned bits, unsigned count,
                       const Operand *values, Instruction access) {
  char name[32];
  snprintf(name, sizeof name, "%s.b%u", stores ? "st" : "ld", bits);
  memcpy(&access.operands[1], values, count * sizeof *values);
  access.count = (uint8_t)count;
  access.results = stores ? 0 : (uint8_t)(low_bits(count) << 1);
  return emit_named_step(parser, statement, name, stores ? "mS" : "Dm", access);
}
