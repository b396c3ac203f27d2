// The instruction tables. Each family lists its forms; the parser takes the first that fits, so a fast
// special case goes before the general one. An instruction that fits none is refused by name.
#ifndef KILN_SIM_INSTRUCTIONS_FORMS_H
#define KILN_SIM_INSTRUCTIONS_FORMS_H

#include "sim/program.h"
#include "sim/ptx/lexer.h"

typedef struct {
  // The opcode, then its modifiers, separated by spaces. `a|b` is a choice and `?a` may be absent. Types must
  // come in the order given, and other modifiers may come in any.
  const char *pattern;
  // One letter for each operand:
  //   d  a result              s  a source               r  a source of the result's type
  //   D  results, as .v2/.v4   S  sources, as .v2/.v4    p  a result, then an optional |predicate
  //   <  results in braces     >  sources in braces      m  an address
  //   l  a label               t  branch targets         x  a special register
  //   a  a second address      q  a predicate source
  const char *roles;
  Handler *run;
  Use use;
  uint32_t flags;
} Form;

#define FORM(pattern, roles, run)                                                                            \
  { pattern, roles, run, USE_COMPUTE, 0 }
#define END_OF_FORMS FORM(NULL, NULL, NULL)

// The roles of the forms whose operands ptx/matrices.c and ptx/images.c read.
#define MATRIX_ROLES "M"
#define IMAGE_ROLES "I"

#define SIGNED "s16|s32|s64"
#define INTEGERS SIGNED "|u16|u32|u64"
#define BITS "b16|b32|b64"
#define HALVES "f16|f16x2|bf16|bf16x2"
#define ROUNDINGS "rn|rz|rm|rp"
#define SCOPES "cta|gpu|sys"

extern const Form integer_forms[], bit_forms[], float_forms[], compare_forms[], convert_forms[],
    memory_forms[], atomic_forms[], warp_forms[], barrier_forms[], control_forms[], special_forms[],
    matrix_forms[], async_copy_forms[], mbarrier_forms[], texture_forms[];

enum { MAX_MODIFIERS = 14 };

typedef struct {
  Text opcode, modifiers[MAX_MODIFIERS];
  Type types[MAX_MODIFIERS]; // TYPE_NONE for a modifier that is no type
  unsigned count, family, next;
} FormSearch;

// The forms that a name such as "ld.global.f32" fits, in order, then NULL.
const Form *form_search(FormSearch *search, Text name);
const Form *form_search_next(FormSearch *search);
void form_apply_modifiers(const FormSearch *search, Instruction *instruction);

// What the parser emits by itself, or the machine recognises.
Handler run_add, run_not, run_read_special, run_branch, run_indexed_branch, run_call, run_return, run_exit,
    run_async_copy;

enum { SPECIAL_UNKNOWN = -1, SPECIAL_UNSUPPORTED = -2 };
int special_register_named(Text name);

// The device runtime's function of that name, or NULL.
Handler *builtin_named(const char *name);

#endif
