// One PTX instruction as it was written, and the means to expand it into several of the machine's.
//
// Matrix and surface instructions reach memory through the plain loads and stores that they expand to, so
// every check of an access holds for them too.
#ifndef KILN_SIM_PTX_STATEMENT_H
#define KILN_SIM_PTX_STATEMENT_H

#include "sim/instructions/forms.h"
#include "sim/ptx/parser.h"

typedef enum {
  SHAPE_PLAIN,       // a, or {a}
  SHAPE_PAIR,        // a|p
  SHAPE_VECTOR,      // {a, b}
  SHAPE_VECTOR_PAIR, // {a, b, c, d}|p
  SHAPE_ADDRESS,     // [a+offset]
  SHAPE_IMAGE,       // [a, {x, y}]
} Shape;

// What stands between two commas.
typedef struct {
  Shape shape;
  unsigned count;
  Argument arguments[MAX_VECTOR];
  uint64_t offset;
} Group;

typedef struct {
  Group items[MAX_OPERANDS];
  unsigned count;
} Groups;

typedef struct {
  Text name;
  FormSearch search;
  const Form *form;
  Groups groups;
  Instruction instruction; // holds its guard and its line
} Statement;

#define PARSE_MISFIT(parser, statement)                                                                      \
  PARSE_ERROR(parser, "the operands do not fit '%.*s'", TEXT_ARGUMENTS((statement)->name))

// statement.c
bool statement_has(const Statement *statement, const char *modifier);

// Whether the statement has a group at `index`, with `count` registers or numbers.
bool statement_has_vector(const Statement *statement, unsigned index, unsigned count);

// Each sets the items and the count of `vector`.
CUresult group_as_results(Parser *parser, const Group *group, Vector *vector);
CUresult group_as_sources(Parser *parser, const Group *group, Type type, Vector *vector);

// Each emits one step of the statement, under its guard unless the step has its own. The second takes the
// handler from the form with these roles that `name` fits.
CUresult emit_step(Parser *parser, const Statement *statement, Instruction step);
CUresult emit_named_step(Parser *parser, const Statement *statement, const char *name, const char *roles,
                         Instruction step);
CUresult emit_wide_step(Parser *parser, const Statement *statement, const WideOperands *wide,
                        Instruction step);

// Emits a load or a store of `count` values of `bits` each. `access` gives the address and the space.
CUresult emit_transfer(Parser *parser, const Statement *statement, bool stores, unsigned bits, unsigned count,
                       const Operand *values, Instruction access);

// images.c
CUresult expand_image(Parser *parser, const Statement *statement);

// matrices.c
CUresult expand_matrix(Parser *parser, const Statement *statement);

#endif
