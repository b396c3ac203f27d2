// Owning a parsed program, and finding what a kernel needs from the functions that it can reach.
#include "sim/program.h"

#include <stdio.h>
#include <stdlib.h>

void program_free(Program *program) {
  for (uint32_t i = 0; i < program->functions.count; i++) {
    free(program->functions.items[i].name);
    free(program->functions.items[i].refusal);
  }
  for (uint32_t i = 0; i < program->globals.count; i++) {
    free(program->globals.items[i].name);
    if (program->globals.items[i].allocation) memory_free(program->globals.items[i].allocation);
  }
  for (uint32_t i = 0; i < program->shared.count; i++) free(program->shared.items[i].name);
  for (uint32_t i = 0; i < program->files.count; i++) free(program->files.items[i].name);
  void *arrays[] = {program->code.items,    program->constants.items,  program->functions.items,
                    program->extents.items, program->call_sites.items, program->callees.items,
                    program->shared.items,  program->globals.items,    program->shared_uses.items,
                    program->files.items,   program->locations.items,  program->wide.items};
  for (size_t i = 0; i < COUNT_OF(arrays); i++) free(arrays[i]);
  *program = (Program){0};
}

const char *program_file_name(const Program *program, const Location *location) {
  for (uint32_t i = 0; i < program->files.count; i++)
    if (program->files.items[i].number == location->file) return program->files.items[i].name;
  return "?";
}

Phrase program_location(const Program *program, const Instruction *instruction) {
  const Location *inner = &program->locations.items[instruction->location];
  const Location *outer = &program->locations.items[inner->outermost];
  Phrase phrase;
  if (!instruction->location)
    snprintf(phrase.text, sizeof phrase, "PTX line %u", instruction->ptx_line);
  else if (inner->file == outer->file && inner->line == outer->line)
    snprintf(phrase.text, sizeof phrase, "%s:%u", program_file_name(program, inner), inner->line);
  else
    snprintf(phrase.text, sizeof phrase, "%s:%u (inlined from %s:%u)", program_file_name(program, outer),
             outer->line, program_file_name(program, inner), inner->line);
  return phrase;
}

Phrase program_refusal(const Program *program, const Function *function) {
  Phrase phrase;
  if (function->refusal)
    snprintf(phrase.text, sizeof phrase, "the simulator does not support %s, at %.700s", function->refusal,
             program_location(program, &program->code.items[function->refusal_at]).text);
  else
    snprintf(phrase.text, sizeof phrase, "the simulator does not support the external function '%.*s'",
             MAX_NAME, symbol_name(function->name).text);
  return phrase;
}

// The functions reached so far, in the order found.
typedef struct {
  uint32_t *order, count;
  bool *seen;
} Reach;

static void reach_add(Reach *reach, uint32_t function) {
  if (!reach->seen[function]) reach->order[reach->count++] = function;
  reach->seen[function] = true;
}

static void reach_callees(Reach *reach, const Program *program, uint32_t from) {
  for (uint32_t i = from; i < reach->count; i++) {
    Span callees = program->functions.items[reach->order[i]].callees;
    for (uint32_t k = 0; k < callees.count; k++) reach_add(reach, program->callees.items[callees.first + k]);
  }
}

static void place_shared(Kernel *kernel, const Function *function) {
  const Program *program = kernel->program;
  for (uint32_t i = 0; i < function->shared_uses.count; i++) {
    uint32_t window = program->shared_uses.items[function->shared_uses.first + i];
    const SharedVariable *variable = &program->shared.items[window];
    if (kernel->shared[window].size) continue;
    kernel->shared[window] = (Extent){kernel->shared_end, variable->size};
    kernel->shared_end += (uint32_t)align_up(variable->size, 16);
    if (window >= SHARED_FIRST_VARIABLE)
      kernel->static_shared = (uint32_t)align_up(kernel->static_shared, variable->alignment) + variable->size;
  }
}

static void narrow_granule(Kernel *kernel, const Function *function) {
  for (uint32_t i = 0; i < function->code.count; i++) {
    const Instruction *instruction = &kernel->program->code.items[function->code.first + i];
    bool accesses = instruction->use == USE_ADDRESS || instruction->use == USE_OBSERVE;
    bool maybe_shared = instruction->space == SPACE_SHARED || instruction->space == SPACE_GENERIC;
    uint32_t size = element_size(instruction);
    if (accesses && maybe_shared && size && size < kernel->granule) kernel->granule = size;
  }
}

static void link_reached(Kernel *kernel, Reach *reach) {
  const Program *program = kernel->program;
  const Function *functions = program->functions.items;
  reach_add(reach, (uint32_t)(kernel->function - functions));
  reach_callees(reach, program, 0);
  bool indirect = false;
  uint32_t direct = reach->count;
  for (uint32_t i = 0; i < direct; i++) {
    const Function *function = &functions[reach->order[i]];
    bool missing = !function->defined && !function->builtin;
    if (!kernel->refused && (function->refusal || missing)) kernel->refused = function;
    indirect |= function->calls_indirectly;
  }
  // A function that only a pointer might reach is refused when it is called, not before.
  for (uint32_t i = 0; indirect && i < program->functions.count; i++)
    if (functions[i].address_taken && !functions[i].is_kernel) reach_add(reach, i);
  reach_callees(reach, program, direct);
  for (uint32_t i = 0; i < reach->count; i++) {
    place_shared(kernel, &functions[reach->order[i]]);
    narrow_granule(kernel, &functions[reach->order[i]]);
  }
}

CUresult kernel_link(Kernel *kernel, const Program *program, const Function *function) {
  *kernel = (Kernel){.program = program, .function = function, .granule = 4};
  kernel->shared = calloc(program->shared.count, sizeof(Extent));
  Reach reach = {calloc(program->functions.count, sizeof(uint32_t)), 0,
                 calloc(program->functions.count, sizeof(bool))};
  bool allocated = kernel->shared && reach.order && reach.seen;
  if (allocated) link_reached(kernel, &reach);
  free(reach.order);
  free(reach.seen);
  if (allocated) return CUDA_SUCCESS;
  kernel_free(kernel);
  return REPORT_NO_MEMORY();
}

void kernel_free(Kernel *kernel) {
  free(kernel->shared);
  kernel->shared = NULL;
}
