// Words a fault: kernel, source line, block, thread and cause. The first fault of a launch is the one kept.
#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "sim/instructions/forms.h"
#include "sim/machine/machine.h"
#include "sim/warnings.h"

Phrase describe_thread(const Block *block, uint32_t thread) {
  const uint32_t *size = block->launch->request.block;
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase, "thread (%u, %u, %u)", thread % size[0], thread / size[0] % size[1],
           thread / size[0] / size[1]);
  return phrase;
}

Phrase describe_access(const Program *program, uint32_t instruction) {
  const Instruction *access = &program->code.items[instruction];
  const char *verb = access->results ? "read" : "wrote";
  if (access->flags & FLAG_UPDATES) verb = "updated";
  if (access->run == run_async_copy) verb = "copied with cp.async";
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase, "%s at %.990s", verb, program_location(program, access).text);
  return phrase;
}

Phrase describe_block(const Launch *launch, uint64_t number) {
  const uint32_t *size = launch->request.grid;
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase, "block (%u, %u, %u)", (uint32_t)(number % size[0]),
           (uint32_t)(number / size[0] % size[1]), (uint32_t)(number / size[0] / size[1]));
  return phrase;
}

Phrase describe_shared(const Program *program, uint32_t window) {
  if (window == SHARED_DYNAMIC) return (Phrase){"the dynamic shared memory"};
  if (window == SHARED_RESERVED) return (Phrase){"the reserved shared memory"};
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase, "the shared variable '%.*s'", MAX_NAME,
           symbol_name(program->shared.items[window].name).text);
  return phrase;
}

// Counts from 1, and is 0 unless exactly one argument points into the allocation.
static uint32_t argument_holding(const Launch *launch, const Allocation *allocation) {
  Span inputs = launch->request.kernel->function->signature.inputs;
  uint32_t found = 0;
  for (uint32_t i = 0; i < inputs.count; i++) {
    Extent extent = launch->program->extents.items[inputs.first + i];
    uint64_t pointer;
    if (extent.size != sizeof pointer) continue;
    memcpy(&pointer, launch->request.parameters + extent.offset, sizeof pointer);
    if (memory_find(pointer) != allocation) continue;
    if (found) return 0;
    found = i + 1;
  }
  return found;
}

Phrase describe_global(const Launch *launch, uint64_t address, uint64_t size) {
  Phrase phrase;
  memory_describe(address, size, phrase.text, sizeof phrase);
  const Allocation *allocation = memory_find(address);
  size_t used = strlen(phrase.text);
  uint32_t argument = allocation ? argument_holding(launch, allocation) : 0;
  if (argument) snprintf(phrase.text + used, sizeof phrase - used, " (argument %u)", argument);
  for (uint32_t i = 0; i < launch->program->globals.count; i++) {
    const GlobalVariable *variable = &launch->program->globals.items[i];
    if (variable->allocation == allocation)
      snprintf(phrase.text + used, sizeof phrase - used, " ('%.*s')", MAX_NAME,
               symbol_name(variable->name).text);
  }
  return phrase;
}

PRINTF_LIKE(5, 0)
static void write_report(char report[REPORT_SIZE], const Warp *warp, const Instruction *instruction,
                         unsigned lane, const char *format, va_list arguments) {
  const Block *block = warp->block;
  const Launch *launch = block->launch;
  int length = snprintf(report, REPORT_SIZE, "kernel '%.*s' at %s, %.60s, %.60s: ", MAX_NAME,
                        symbol_name(launch->request.kernel->function->name).text,
                        program_location(launch->program, instruction).text,
                        describe_block(launch, block->number).text,
                        describe_thread(block, warp->index * WARP_SIZE + lane).text);
  vsnprintf(report + length, REPORT_SIZE - (size_t)length, format, arguments);
}

// True for the launch's first fault, whose caller then writes the report.
static bool fail(Block *block, CUresult code) {
  CUresult none = CUDA_SUCCESS;
  block->failed = true;
  return atomic_compare_exchange_strong(&block->launch->result, &none, code);
}

Flow fault(Warp *warp, const Instruction *instruction, unsigned lane, CUresult code, const char *format,
           ...) {
  if (!fail(warp->block, code)) return FLOW_LEFT;
  va_list arguments;
  va_start(arguments, format);
  write_report(warp->block->launch->report, warp, instruction, lane, format, arguments);
  va_end(arguments);
  return FLOW_LEFT;
}

// Findings are distinct if their kinds, kernels or source lines are. One may recur for every thread, so the
// block remembers the instructions that it has lately asked about.
bool finding_is_new(Warp *warp, const Instruction *instruction, const Instruction *other, const char *kind) {
  Block *block = warp->block;
  const LaunchRequest *request = &block->launch->request;
  if (!request->lenient) return true;
  const void *parts[] = {instruction, other, kind};
  uint64_t key = hash_number((const void *)parts, sizeof parts);
  uint64_t *known = &block->known_findings[key % COUNT_OF(block->known_findings)];
  if (*known == key) return false;
  *known = key;
  Phrase here = program_location(warp->program, instruction), there = program_location(warp->program, other);
  bool in_order = strcmp(here.text, there.text) < 0;
  char identity[REPORT_SIZE];
  snprintf(identity, sizeof identity, "%.300s, %s, %s, %s", kind,
           symbol_name(request->kernel->function->name).text, in_order ? here.text : there.text,
           in_order ? there.text : here.text);
  return warning_is_new(identity);
}

bool finding_report(Warp *warp, const Instruction *instruction, unsigned lane, const char *format, ...) {
  Launch *launch = warp->block->launch;
  bool goes_on = launch->request.lenient;
  if (!goes_on && !fail(warp->block, CUDA_ERROR_LAUNCH_FAILED)) return false;
  char warning[REPORT_SIZE];
  va_list arguments;
  va_start(arguments, format);
  write_report(goes_on ? warning : launch->report, warp, instruction, lane, format, arguments);
  va_end(arguments);
  if (goes_on) warning_add(warning);
  return goes_on;
}

Flow fault_no_memory(Warp *warp, const Instruction *instruction, Lanes lanes) {
  return fault(warp, instruction, first_lane(lanes), CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}
