// The PTX parser's state. It makes one pass, and emits each instruction as it reads it.
//
// Text that is not PTX fails the load. PTX that the simulator cannot run only marks its function as refused,
// so that the module's other kernels still work.
#ifndef KILN_SIM_PTX_PARSER_H
#define KILN_SIM_PTX_PARSER_H

#include "sim/program.h"
#include "sim/ptx/lexer.h"

typedef enum {
  SYMBOL_REGISTER,  // value: its Operand, 0 until first used
  SYMBOL_REGISTERS, // %r<size>; `members` holds their Operands
  SYMBOL_VARIABLE,  // value: its address in `space`, or its offset in the frame for SPACE_LOCAL
  SYMBOL_FUNCTION,  // value: its index
  SYMBOL_LABEL,     // value: the index of its instruction
  SYMBOL_TARGETS,   // .branchtargets; value: the first of `size` branches
  SYMBOL_OPAQUE,    // a prototype, texture or surface, or a variable of another module
} SymbolKind;

typedef struct {
  Text name;
  SymbolKind kind;
  Space space;
  Type type;
  uint64_t value, size;
  Operand *members;
  uint32_t next; // in its bucket, plus one
} Symbol;

typedef struct {
  Text label;
  uint32_t instruction;
} PendingBranch;

typedef struct {
  Program *program;
  MemoryOwner *owner;
  Lexer lexer;
  Token token;
  ARRAY(Symbol) symbols; // a stack: inner scopes come later
  uint32_t scope;        // where the innermost one starts
  uint32_t *symbol_buckets, *constant_buckets, bucket_count;
  ARRAY(uint32_t) constant_links;
  ARRAY(PendingBranch) branches;
  uint64_t declared_registers;
  uint32_t function, location;
  uint32_t frame_used; // by the scopes now open
  Text unsupported;    // an operand of the current instruction that cannot be simulated
} Parser;

// What follows a state space: `.align 8 .b8 name[24]`.
typedef struct {
  Text name;
  Type type;
  uint64_t alignment, size;
  bool unsized, opaque, managed;
} Declaration;

// parser.c
void parser_report(const Parser *parser, const char *format, ...) PRINTF_LIKE(2, 3);
#define PARSE_ERROR(parser, ...) (parser_report(parser, __VA_ARGS__), (CUresult)CUDA_ERROR_INVALID_PTX)
#define PARSE_EXPECTED(parser, what)                                                                         \
  PARSE_ERROR(parser, "expected %s, found '%.*s'", what, TEXT_ARGUMENTS((parser)->token.text))
void parser_advance(Parser *parser);
bool parser_accept(Parser *parser, const char *text);
CUresult parser_expect(Parser *parser, const char *text);
CUresult parser_word(Parser *parser, Text *word);
CUresult parser_integer(Parser *parser, uint64_t limit, uint64_t *value);
CUresult parser_number(Parser *parser, Token *number);
CUresult parser_offset(Parser *parser, uint64_t *offset);
CUresult parser_skip_past(Parser *parser, const char *text);
CUresult parser_copy(Text text, char **copy);
uint64_t number_bits(Token number, Type type);

static inline Function *parser_function(const Parser *parser) {
  return &parser->program->functions.items[parser->function];
}

// symbols.c. A Symbol pointer lasts until the next declaration.
CUresult symbols_start(Parser *parser, size_t text_length);
void symbols_stop(Parser *parser);
CUresult symbol_declare(Parser *parser, Symbol symbol);
Symbol *symbol_find(const Parser *parser, Text name);
Symbol *symbol_find_register(Parser *parser, Text name, Operand *operand);
void symbols_leave_scope(Parser *parser, uint32_t outer_scope);
Operand parser_new_register(Parser *parser);
CUresult parser_constant(Parser *parser, uint64_t value, Operand *operand);

// variables.c
CUresult parse_declaration(Parser *parser, Declaration *declaration);
CUresult parse_registers(Parser *parser);
CUresult parse_variables(Parser *parser, Space space, bool external);
CUresult declare_variable(Parser *parser, const Declaration *declaration, Space space, uint64_t address);
CUresult declare_in_frame(Parser *parser, const Declaration *declaration, Extent *extent);
uint64_t symbol_address(Parser *parser, const Symbol *symbol);

// functions.c
CUresult parse_function(Parser *parser, bool is_kernel);

// registers.c
CUresult pack_registers(Program *program, Function *function);

// module.c
CUresult parse_location(Parser *parser);
CUresult parse_file(Parser *parser);

// operands.c
typedef enum {
  ARGUMENT_REGISTER,
  ARGUMENT_NUMBER,
  ARGUMENT_VARIABLE,
  ARGUMENT_SPECIAL,
  ARGUMENT_LABEL
} ArgumentKind;

// One name or number as written.
typedef struct {
  ArgumentKind kind;
  Token token;
  Operand operand; // of a register
  Type type;       // of a register
  Space space;     // of a variable
  uint64_t value;  // a variable's address, or a special register's index
  bool negated;
} Argument;

CUresult parse_argument(Parser *parser, Argument *argument);
CUresult argument_as_result(Parser *parser, const Argument *argument, Operand *operand);
CUresult argument_as_source(Parser *parser, const Argument *argument, Type type, Operand *operand);
CUresult argument_plus_offset(Parser *parser, const Argument *argument, uint64_t offset, Operand *operand);
CUresult argument_as_address(Parser *parser, const Argument *argument, Instruction *instruction);
CUresult parser_emit(Parser *parser, Instruction instruction);

// instruction.c
CUresult parse_instruction(Parser *parser);
CUresult parser_emit_branch(Parser *parser, Instruction instruction, Text label);

#endif
