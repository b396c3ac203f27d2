// Follows undefined data, from uninitialised shared memory or a shuffle with an absent lane, through
// registers and local memory. It faults only where that would matter: in a branch, an address, an atomic, a
// printf, or a store to global memory. Compilers load ahead of the test that guards a load, and libraries
// load whole tiles and select afterwards, so the read alone is no fault.
//
// A warp pays for this only after it has read such data.
#include <stdlib.h>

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

// False without memory.
bool undefined_store_local(Warp *warp, const uint8_t *local, uint32_t size, Origin origin) {
  if (!warp->local_origins && origin.window)
    warp->local_origins = calloc(WARP_SIZE, warp->local_stride * sizeof(Origin));
  for (uint32_t i = 0; warp->local_origins && i < size; i++)
    warp->local_origins[local + i - warp->local] = origin;
  return warp->local_origins || !origin.window;
}

// An origin only if all the bytes are uninitialised and `local` does point into the warp's local memory.
Origin undefined_load_local(const Warp *warp, const uint8_t *local, uint32_t size) {
  size_t at = (uintptr_t)local - (uintptr_t)warp->local;
  if (!warp->local_origins || at >= (size_t)WARP_SIZE * warp->local_stride) return (Origin){0};
  while (size > 1 && warp->local_origins[at].window) at++, size--;
  return warp->local_origins[at];
}

void undefined_copy_local(Warp *warp, const uint8_t *to, const uint8_t *from, uint32_t size) {
  Origin *origins = warp->local_origins;
  if (origins) memmove(origins + (to - warp->local), origins + (from - warp->local), size * sizeof(Origin));
}

bool undefined_report(Warp *warp, const Instruction *use, unsigned lane, Origin origin) {
  const Instruction *read = &warp->program->code.items[origin.instruction];
  if (origin.window == ORIGIN_STRAY) {
    fault(warp, read, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
          "out-of-bounds read of shared memory; the value is used at %s",
          program_location(warp->program, use).text);
    return false;
  }
  bool shuffled = origin.window == ORIGIN_SHUFFLE;
  return FINDING(warp, read, read, lane, "%s%s%s; the value is used at %s",
                 shuffled ? "shuffle from a lane that has ended, does not exist or is not in the mask"
                          : "read of uninitialised shared memory in ",
                 shuffled ? "" : describe_shared(warp->program, origin.window).text,
                 shuffled ? "" : " (nothing writes it, or a barrier after the write is missing)",
                 program_location(warp->program, use).text);
}

// Reports it if the operand is uninitialised in any of `lanes`. False if that ends the launch.
bool undefined_forbid(Warp *warp, const Instruction *instruction, Operand operand, Lanes lanes) {
  lanes &= undefined_lanes(warp, operand);
  return !lanes ||
         undefined_report(warp, instruction, first_lane(lanes), undefined_of(warp, operand)->origin);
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
    if (observed && !undefined_forbid(warp, instruction, source, undefined)) return false;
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
