// A module as the parser leaves it: decoded instructions, ready to run. Nothing changes it afterwards.
#ifndef KILN_SIM_PROGRAM_H
#define KILN_SIM_PROGRAM_H

#include "sim/memory.h"
#include "sim/types.h"

enum { WARP_SIZE = 32, MAX_OPERANDS = 6 };

typedef uint32_t Lanes; // one bit for each lane of a warp
#define ALL_LANES UINT32_MAX

// One register or constant, for every lane. The bits above a value's type are arbitrary: readers drop them.
typedef struct {
  uint64_t lane[WARP_SIZE];
} Row;

// A row's index times two, plus one for a register. 0 is the constant zero, and stands for an absent operand.
typedef uint32_t Operand;

static inline Operand register_operand(uint32_t index) {
  return index * 2 + 1;
}

static inline bool operand_is_register(Operand operand) {
  return operand & 1;
}

// Register 0 of every function holds the local address of its frame.
enum { FRAME_REGISTER = 1 };

typedef enum {
  SPACE_GENERIC,
  SPACE_GLOBAL,
  SPACE_SHARED,
  SPACE_LOCAL,
  SPACE_CONSTANT,
  SPACE_PARAMETER
} Space;

// A comparison is the set of outcomes that satisfy it.
enum { RELATION_LESS = 1, RELATION_EQUAL = 2, RELATION_GREATER = 4, RELATION_UNORDERED = 8 };

// The modifier that picks among an opcode's variants.
typedef enum {
  VARIANT_NONE,
  VARIANT_AND,
  VARIANT_OR,
  VARIANT_XOR,
  VARIANT_ADD,
  VARIANT_MIN,
  VARIANT_MAX,
  VARIANT_INC,
  VARIANT_DEC,
  VARIANT_EXCH,
  VARIANT_CAS,
  VARIANT_POPC,
  VARIANT_UP,
  VARIANT_DOWN,
  VARIANT_BFLY,
  VARIANT_IDX,
  VARIANT_ALL,
  VARIANT_ANY,
  VARIANT_UNI,
  VARIANT_BALLOT,
  VARIANT_F4E,
  VARIANT_B4E,
  VARIANT_RC8,
  VARIANT_ECL,
  VARIANT_ECR,
  VARIANT_RC16,
} Variant;

enum {
  FLAG_FLUSH = 1 << 0, // .ftz
  FLAG_SATURATE = 1 << 1,
  FLAG_RELU = 1 << 2,
  FLAG_FINITE = 1 << 3,   // .satfinite
  FLAG_NAN = 1 << 4,      // .NaN
  FLAG_XOR_SIGN = 1 << 5, // .xorsign.abs
  FLAG_INTEGRAL = 1 << 6, // .rni, .rzi, .rmi, .rpi
  FLAG_HIGH = 1 << 7,
  FLAG_CARRY_OUT = 1 << 8,
  FLAG_CARRY_IN = 1 << 9,
  FLAG_CLAMP = 1 << 10,
  FLAG_STRONG = 1 << 11, // volatile or atomic: takes part in no race with another such access
  FLAG_RELEASE = 1 << 12,
  FLAG_ALIGNED = 1 << 13, // every thread must execute this same barrier instruction
  FLAG_ARRIVE = 1 << 14,
  FLAG_SHORT_ADDRESS = 1 << 15, // the address register has 32 bits
  FLAG_GUARD_NEGATED = 1 << 16,
  FLAG_COUNTED = 1 << 17,  // a bar.red with a count of threads, or a cp.async with one of bytes
  FLAG_UNCACHED = 1 << 18, // .cg, .cv or .wt, which older code uses in place of volatile
  FLAG_UPDATES = 1 << 19,  // an atomic update, or a call that may lead to one
  FLAG_PEEK = 1 << 20,     // a load that may come before an atomic update: see mark_peeks
  FLAG_WIDE = 1 << 21,     // `offset` is the index of its WideOperands
  FLAG_TEXEL = 1 << 22,    // a load or store of a surface
};

// How uninitialised data passes through an instruction: see machine/undefined.c.
typedef enum {
  USE_COMPUTE, // from any source to the results
  USE_SELECT,
  USE_AND,
  USE_OR,
  USE_COMBINE,  // places its sources side by side
  USE_ADDRESS,  // operand 0 is an address; the handler follows the data
  USE_OBSERVE,  // every source decides what happens
  USE_EXCHANGE, // between lanes; the handler follows the data
} Use;

typedef struct Warp Warp;
typedef struct Instruction Instruction;

// FLOW_LEFT: the lanes have branched, parked, exited or faulted, and do not go on to the next instruction.
typedef enum { FLOW_NEXT, FLOW_LEFT } Flow;
typedef Flow Handler(Warp *warp, const Instruction *instruction, Lanes lanes);

struct Instruction {
  Handler *run;
  Operand operands[MAX_OPERANDS]; // in the order written, but an address always comes first
  Operand guard;
  uint32_t flags;
  int64_t offset; // of an address; or the index of a branch target, call site or special register
  uint32_t function, location, ptx_line;
  uint8_t type, source_type; // the first and the last Type in the name
  uint8_t middle_type;       // the second
  uint8_t count;             // elements of a vector operand
  uint8_t rounding, relation, space, variant, use;
  uint8_t results;      // which operands are written, one bit each
  uint8_t discarded;    // which of those nothing reads
  bool opens_statement; // it is the first of those that one PTX instruction became
};

enum { MAX_VECTOR = 8, WIDE_VECTORS = 4 };

// Registers that were written in braces. If they hold a warp's matrix, instructions/matrix.h explains the
// fields after `count`.
typedef struct {
  Operand items[MAX_VECTOR];
  uint8_t count, type, bits;
  uint16_t rows, columns;
  bool rows_first;
} Vector;

// What a matrix or texture instruction has beyond MAX_OPERANDS. It writes the first vector and reads the
// others, and its handler follows uninitialised data through them.
typedef struct {
  Vector vectors[WIDE_VECTORS];
} WideOperands;

typedef struct {
  uint32_t offset, size;
} Extent;

// A run of items in one of the program's arrays.
typedef struct {
  uint32_t first, count;
} Span;

// Parameters or arguments: extents in a frame, or in a kernel's parameter buffer.
typedef struct {
  Span results, inputs;
} Signature;

typedef struct {
  char *name;
  bool is_kernel, defined, address_taken, calls_indirectly;
  bool never_returns_early; // its source has no `return`; see read_notes
  Handler *builtin;         // for vprintf and its like, which the module only declares
  Signature signature;
  Span code, callees, shared_uses;
  uint32_t register_count, frame_size, frame_alignment, parameter_size;
  uint32_t local_size; // of its largest .local declaration; compilers make one
  uint32_t max_threads;
  uint32_t required_block[3]; // 0 where the kernel states none
  char *refusal;              // the first thing in it that the simulator cannot run
  uint32_t refusal_at;
} Function;

// The first shared windows are not any one variable's.
enum { SHARED_NULL, SHARED_DYNAMIC, SHARED_RESERVED, SHARED_FIRST_VARIABLE };

typedef struct {
  char *name;
  uint32_t size, alignment;
} SharedVariable;

typedef struct {
  char *name;
  Allocation *allocation;
} GlobalVariable;

typedef struct {
  uint32_t file, line, column;
  uint32_t outermost; // the location in the function that this one was inlined into; else its own index
  uint32_t caller;    // the location of the call that it was inlined from, which is an earlier one; else 0
} Location;

typedef struct {
  uint32_t number;
  char *name;
} SourceFile;

typedef struct {
  ARRAY(Instruction) code;
  ARRAY(WideOperands) wide;
  ARRAY(Row) constants;
  ARRAY(Function) functions;
  ARRAY(Extent) extents;
  ARRAY(Signature) call_sites;
  ARRAY(uint32_t) callees;
  ARRAY(uint32_t) shared_uses;
  ARRAY(SharedVariable) shared; // by window
  ARRAY(GlobalVariable) globals;
  ARRAY(Location) locations; // 0 is "unknown"
  ARRAY(SourceFile) files;
  uint32_t target, constant_size;
  uint64_t handle; // its module's
} Program;

static inline unsigned element_size(const Instruction *instruction) {
  return type_info[instruction->type].bits / 8U;
}

// What a function pointer holds.
#define FUNCTION_BASE (UINT64_C(1) << 58)
enum { FUNCTION_STRIDE = 16 };

static inline uint64_t shared_address(uint32_t window) {
  return (uint64_t)window << SHARED_WINDOW_BITS;
}

// Parses PTX, and allocates its variables from `owner`. Reports a failure, and then leaves nothing to free.
CUresult program_parse(Program *program, const char *text, MemoryOwner *owner);
void program_free(Program *program);

// A piece of a message, returned by value so that it can be an argument.
typedef struct {
  char text[1024];
} Phrase;

// A mangled symbol as its source spells it, such as "ops::reduce", in at most MAX_NAME characters.
enum { MAX_NAME = 200 };
Phrase symbol_name(const char *symbol);

const char *program_file_name(const Program *program, const Location *location);

// "file:line", or "PTX line n" for code without line information.
Phrase program_location(const Program *program, const Instruction *instruction);

// Why a function that is refused, or declared but not defined, cannot run.
Phrase program_refusal(const Program *program, const Function *function);

// A kernel with everything it can call.
typedef struct {
  const Program *program;
  const Function *function;
  const Function *refused; // the function that keeps it from running, if any
  Extent *shared;          // by window: where each variable lies in a block's shared memory; empty if unused
  uint32_t shared_end;     // where dynamic shared memory starts there
  uint32_t static_shared;  // what the variables would take on a device
  uint32_t granule;        // the size of its smallest access to shared memory, up to 4
} Kernel;

CUresult kernel_link(Kernel *kernel, const Program *program, const Function *function);
void kernel_free(Kernel *kernel);

#endif
