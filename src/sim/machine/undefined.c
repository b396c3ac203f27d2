// Follows uninitialised shared data through registers, and faults only where it would matter: in a branch, an
// address, an atomic, or a store outside shared memory. Compilers load ahead of the test that guards a load,
// and libraries load whole tiles and select afterwards, so the read alone is no fault.
//
// A warp pays for this only after it has read such data.
#include "sim/machine/machine.h"

Undefined *undefined_of(const Warp *warp, Operand operand) {
  Row *end = warp->rows[1] + warp->program->functions.items[warp->function].register_count;
  return (Undefined *)end + operand / 2;
}

static Lanes undefined_lanes(const Warp *warp, Operand operand) {
  return operand_is_register(operand) ? undefined_of(warp, operand)->lanes : 0;
}

void undefined_mark(Warp *warp, Operand operand, Lanes lanes, Origin origin) {
  Undefined *undefined = undefined_of(warp, operand);
  undefined->lanes |= lanes;
  undefined->origin = origin;
  warp->tracks_undefined = true;
}

// Faults, and returns false, if the operand is uninitialised in any of `lanes`.
bool undefined_forbid(Warp *warp, const Instruction *instruction, Operand operand, Lanes lanes) {
  lanes &= undefined_lanes(warp, operand);
  if (!lanes) return true;
  Origin origin = undefined_of(warp, operand)->origin;
  fault(warp, &warp->program->code.items[origin.instruction], first_lane(lanes), CUDA_ERROR_LAUNCH_FAILED,
        "read of uninitialised shared memory in %s; the value is used at %s",
        describe_shared(warp->program, origin.window).text,
        program_location(warp->program, instruction).text);
  return false;
}

// The lanes where a defined operand of `and` or `or` settles the result alone.
static Lanes lanes_settled(const Warp *warp, const Instruction *instruction, unsigned slot) {
  uint64_t mask = low_bits(type_info[instruction->type].bits),
           settling = instruction->use == USE_OR ? mask : 0;
  Lanes settled = 0;
  FOR_ALL_LANES(lane) settled |= (Lanes)((row_of(warp, instruction, slot)[lane] & mask) == settling) << lane;
  return settled & ~undefined_lanes(warp, instruction->operands[slot]);
}

// The lanes in which the source in `slot` reaches the result.
static Lanes lanes_reached(const Warp *warp, const Instruction *instruction, unsigned slot) {
  Lanes all_undefined = ALL_LANES;
  switch (instruction->use) {
  case USE_COMPUTE: return ALL_LANES;
  case USE_SELECT:
    return slot == 3 ? ALL_LANES : row_truth(row_of(warp, instruction, 3)) ^ (slot == 1 ? 0 : ALL_LANES);
  case USE_AND:
  case USE_OR: return ~lanes_settled(warp, instruction, slot == 1 ? 2 : 1);
  case USE_COMBINE:
    for (unsigned other = 1; other < MAX_OPERANDS; other++)
      if (operand_is_register(instruction->operands[other]))
        all_undefined &= undefined_lanes(warp, instruction->operands[other]);
    return all_undefined;
  default: return 0;
  }
}

// Runs before each instruction. `enabled` are the lanes that its guard lets through.
bool undefined_follow(Warp *warp, const Instruction *instruction, Lanes lanes, Lanes enabled) {
  if (!undefined_forbid(warp, instruction, instruction->guard, lanes)) return false;
  Undefined result = {0};
  for (unsigned slot = 0; slot < MAX_OPERANDS; slot++) {
    Operand source = instruction->operands[slot];
    Lanes undefined = instruction->results >> slot & 1 ? 0 : undefined_lanes(warp, source) & enabled;
    if (!undefined) continue;
    bool observed = instruction->use == USE_OBSERVE || (instruction->use == USE_ADDRESS && slot == 0);
    if (observed) return undefined_forbid(warp, instruction, source, undefined);
    undefined &= lanes_reached(warp, instruction, slot);
    if (undefined) result = (Undefined){result.lanes | undefined, undefined_of(warp, source)->origin};
  }
  if (instruction->use == USE_EXCHANGE) return true;
  FOR_LANES(slot, instruction->results) {
    undefined_of(warp, instruction->operands[slot])->lanes &= ~enabled;
    if (result.lanes) undefined_mark(warp, instruction->operands[slot], result.lanes, result.origin);
  }
  return true;
}
