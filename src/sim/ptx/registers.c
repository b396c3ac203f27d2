// Lets short-lived registers share rows. PTX gives nearly every value a register of its own, and at 256 bytes
// a row those of a block would not fit the host's first-level cache.
//
// A register is short-lived if it is written, unconditionally, before it is read, and no branch enters the
// code between its first and last use. Lanes have separate columns, so it does not matter that they may
// diverge.
#include <stdlib.h>

#include "sim/instructions/forms.h"
#include "sim/ptx/parser.h"

typedef struct {
  uint32_t last_use;
  uint32_t stretch; // the run of code between branch targets that holds its first use; 0 if unused
  uint32_t row;     // 0 until given one
  bool short_lived, read;
} Lifetime;

typedef struct {
  Instruction *code;
  Span span;
  WideOperands *wide;
  bool *is_target;
  Lifetime *lifetimes;
  uint32_t *free_rows, free_count, row_count;
} Packing;

// An instruction's slots are its operands, then its guard, then any wide operands.
enum { FIRST_WIDE_SLOT = MAX_OPERANDS + 1, MAX_SLOTS = FIRST_WIDE_SLOT + WIDE_VECTORS * MAX_VECTOR };

static unsigned slot_count(const Instruction *instruction) {
  return instruction->flags & FLAG_WIDE ? MAX_SLOTS : FIRST_WIDE_SLOT;
}

static Operand *operand_at(const Packing *packing, Instruction *instruction, unsigned slot) {
  if (slot < FIRST_WIDE_SLOT) return slot < MAX_OPERANDS ? &instruction->operands[slot] : &instruction->guard;
  slot -= FIRST_WIDE_SLOT;
  return &packing->wide[instruction->offset].vectors[slot / MAX_VECTOR].items[slot % MAX_VECTOR];
}

static bool is_result(const Instruction *instruction, unsigned slot) {
  return slot < FIRST_WIDE_SLOT ? instruction->results >> slot & 1 : slot < FIRST_WIDE_SLOT + MAX_VECTOR;
}

static Lifetime *lifetime_of(const Packing *packing, Operand operand) {
  return operand_is_register(operand) && operand != FRAME_REGISTER ? &packing->lifetimes[operand / 2] : NULL;
}

static void note_uses(Packing *packing, uint32_t at, uint32_t stretch, bool writes) {
  Instruction *instruction = &packing->code[at];
  for (unsigned slot = 0; slot < slot_count(instruction); slot++) {
    Lifetime *lifetime = lifetime_of(packing, *operand_at(packing, instruction, slot));
    if (!lifetime || is_result(instruction, slot) != writes) continue;
    if (!lifetime->stretch)
      *lifetime = (Lifetime){.stretch = stretch, .short_lived = writes && !instruction->guard};
    lifetime->short_lived &= lifetime->stretch == stretch;
    lifetime->read |= !writes;
    lifetime->last_use = at;
  }
}

static void find_lifetimes(Packing *packing) {
  for (uint32_t at = 0; at < packing->span.count; at++)
    if (packing->code[at].run == run_branch)
      packing->is_target[packing->code[at].offset - packing->span.first] = true;
  for (uint32_t at = 0, stretch = 1; at < packing->span.count; at++) {
    stretch += packing->is_target[at];
    note_uses(packing, at, stretch, false);
    note_uses(packing, at, stretch, true);
  }
}

// Rows are freed only after the instruction, so that a result never lands on another register's source.
static void assign_rows(Packing *packing, uint32_t at) {
  Instruction *instruction = &packing->code[at];
  Lifetime *used[MAX_SLOTS];
  unsigned slots = slot_count(instruction);
  for (unsigned slot = 0; slot < slots; slot++) {
    Operand *operand = operand_at(packing, instruction, slot);
    Lifetime *lifetime = used[slot] = lifetime_of(packing, *operand);
    if (!lifetime) continue;
    if (!lifetime->read && slot < MAX_OPERANDS) instruction->discarded |= (uint8_t)(1U << slot);
    if (!lifetime->row)
      lifetime->row = lifetime->short_lived && packing->free_count ? packing->free_rows[--packing->free_count]
                                                                   : packing->row_count++;
    *operand = register_operand(lifetime->row);
  }
  for (unsigned slot = 0; slot < slots; slot++) {
    if (!used[slot] || !used[slot]->short_lived || used[slot]->last_use != at) continue;
    packing->free_rows[packing->free_count++] = used[slot]->row;
    used[slot]->short_lived = false;
  }
}

CUresult pack_registers(Program *program, Function *function) {
  Packing packing = {&program->code.items[function->code.first], function->code, program->wide.items,
                     .row_count = 1};
  packing.is_target = calloc(function->code.count, sizeof(bool));
  packing.lifetimes = calloc(function->register_count, sizeof(Lifetime));
  packing.free_rows = calloc(function->register_count, sizeof(uint32_t));
  bool allocated = packing.is_target && packing.lifetimes && packing.free_rows;
  if (allocated) {
    find_lifetimes(&packing);
    for (uint32_t at = 0; at < function->code.count; at++) assign_rows(&packing, at);
    function->register_count = packing.row_count;
  }
  free(packing.is_target);
  free(packing.lifetimes);
  free(packing.free_rows);
  return allocated ? CUDA_SUCCESS : REPORT_NO_MEMORY();
}
