// Words a fault: kernel, source line, block, thread and cause. The first fault of a launch is the one kept.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim/machine/machine.h"

Phrase describe_thread(const Block *block, uint32_t thread) {
  const uint32_t *size = block->launch->request.block;
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase, "thread (%u, %u, %u)", thread % size[0], thread / size[0] % size[1],
           thread / size[0] / size[1]);
  return phrase;
}

// A variable declared in a function is mangled as _ZZ<function>E<length><name>.
static const char *unmangled_variable(const char *name, int *length) {
  *length = (int)strlen(name);
  for (int at = *length - 1; !strncmp(name, "_ZZ", 3) && at > 0; at--) {
    if (name[at] != 'E' || name[at + 1] < '1' || name[at + 1] > '9') continue;
    char *start;
    unsigned long stated = strtoul(name + at + 1, &start, 10);
    if (stated > strlen(start) || (start[stated] && start[stated] != '_')) continue;
    *length = (int)stated;
    return start;
  }
  return name;
}

Phrase describe_shared(const Program *program, uint32_t window) {
  if (window == SHARED_DYNAMIC) return (Phrase){"the dynamic shared memory"};
  if (window == SHARED_RESERVED) return (Phrase){"the reserved shared memory"};
  int length;
  const char *name = unmangled_variable(program->shared.items[window].name, &length);
  Phrase phrase;
  snprintf(phrase.text, sizeof phrase, "the shared variable '%.*s'", length < 200 ? length : 200, name);
  return phrase;
}

Flow fault(Warp *warp, const Instruction *instruction, unsigned lane, CUresult code, const char *format,
           ...) {
  Block *block = warp->block;
  Launch *launch = block->launch;
  CUresult none = CUDA_SUCCESS;
  block->failed = true;
  if (!atomic_compare_exchange_strong(&launch->result, &none, code)) return FLOW_LEFT;
  int length =
      snprintf(launch->report, sizeof launch->report,
               "kernel '%.500s' at %s, block (%u, %u, %u), %s: ", launch->request.kernel->function->name,
               program_location(launch->program, instruction).text, block->index[0], block->index[1],
               block->index[2], describe_thread(block, warp->index * WARP_SIZE + lane).text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(launch->report + length, sizeof launch->report - (size_t)length, format, arguments);
  va_end(arguments);
  return FLOW_LEFT;
}

Flow fault_no_memory(Warp *warp, const Instruction *instruction, Lanes lanes) {
  return fault(warp, instruction, first_lane(lanes), CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}
