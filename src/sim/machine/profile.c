// Gathers costs by kernel and source location. A module may be unloaded before the profile ends, so names and
// places are copied when they are first met.
//
// The result is a series of native 64-bit numbers and NUL-terminated texts. Each kernel has its module's
// handle, its symbol, the fields of Shape, its launches and a count of locations. Each location has its
// Costs, and then a line and a file for itself and for each call that it was inlined into, ending with a line
// of 0.
#include "sim/machine/profile.h"

#include <stdlib.h>

#include "base/buffer.h"

typedef struct {
  Costs costs;
  buffer places;
} Line;

// What occupancy depends on.
typedef struct {
  uint64_t threads, shared;
} Shape;

struct KernelProfile {
  KernelProfile *next;
  uint64_t module;
  uint32_t function;
  char *symbol;
  Shape shape;
  uint64_t launches;
  ARRAY(Line) lines;
  uint32_t line_at[]; // by location: its index in `lines`, plus one
};

static _Thread_local struct {
  bool running;
  KernelProfile *kernels; // in the order of their first launches
} profiling;

bool profile_start(void) {
  bool was_running = profiling.running;
  profiling.running = true;
  return !was_running;
}

CUresult profile_add_launch(const LaunchRequest *request, KernelProfile **profile) {
  *profile = NULL;
  if (!profiling.running) return CUDA_SUCCESS;
  const Kernel *kernel = request->kernel;
  const Program *program = kernel->program;
  uint32_t function = (uint32_t)(kernel->function - program->functions.items);
  Shape shape = {(uint64_t)request->block[0] * request->block[1] * request->block[2],
                 (uint64_t)kernel->static_shared + request->dynamic_shared};
  KernelProfile **link = &profiling.kernels;
  while (*link && ((*link)->module != program->handle || (*link)->function != function ||
                   memcmp(&(*link)->shape, &shape, sizeof shape) != 0))
    link = &(*link)->next;
  if (!*link) {
    char *symbol = strdup(kernel->function->name);
    *link = symbol ? calloc(1, sizeof **link + program->locations.count * sizeof(uint32_t)) : NULL;
    if (!*link) {
      free(symbol);
      return REPORT_NO_MEMORY();
    }
    **link =
        (KernelProfile){.module = program->handle, .function = function, .symbol = symbol, .shape = shape};
  }
  *profile = *link;
  (*profile)->launches++;
  return CUDA_SUCCESS;
}

static bool put_number(buffer *bytes, uint64_t number) {
  return buffer_append(bytes, &number, sizeof number);
}

static bool put_text(buffer *bytes, const char *text) {
  return buffer_append(bytes, text, strlen(text) + 1);
}

static bool put_places(buffer *bytes, const Program *program, uint32_t at) {
  for (; at; at = program->locations.items[at].caller) {
    const Location *location = &program->locations.items[at];
    if (location->line &&
        !(put_number(bytes, location->line) && put_text(bytes, program_file_name(program, location))))
      return false;
  }
  return put_number(bytes, 0);
}

// NULL without memory.
static Costs *costs_at(KernelProfile *profile, const Program *program, uint32_t location) {
  if (!profile->line_at[location]) {
    Line line = {0};
    if (!put_places(&line.places, program, location) || ARRAY_PUSH(profile->lines, line)) {
      buffer_free(&line.places);
      return NULL;
    }
    profile->line_at[location] = profile->lines.count;
  }
  return &profile->lines.items[profile->line_at[location] - 1].costs;
}

Flow profile_run(Warp *warp, const Instruction *instruction, Lanes lanes, Lanes enabled) {
  Costs *total = costs_at(warp->block->launch->profile, warp->program, instruction->location);
  if (!total) return fault_no_memory(warp, instruction, lanes);
  Costs costs = costs_of(warp, instruction, lanes, enabled);
  Flow flow = enabled ? instruction->run(warp, instruction, enabled) : FLOW_NEXT;
  // A warp that has given way to the others runs this instruction again.
  if (flow == FLOW_LEFT && warp->kept_budget) return flow;
  total->instructions += costs.instructions;
  total->global_requests += costs.global_requests;
  total->global_sectors += costs.global_sectors;
  total->wasted_sectors += costs.wasted_sectors;
  total->shared_passes += costs.shared_passes;
  total->bank_conflicts += costs.bank_conflicts;
  total->divergent_branches += costs.divergent_branches;
  return flow;
}

static bool put_kernel(buffer *bytes, const KernelProfile *kernel) {
  bool fits = put_number(bytes, kernel->module) && put_text(bytes, kernel->symbol) &&
              buffer_append(bytes, &kernel->shape, sizeof kernel->shape) &&
              put_number(bytes, kernel->launches) && put_number(bytes, kernel->lines.count);
  for (uint32_t i = 0; fits && i < kernel->lines.count; i++) {
    const Line *line = &kernel->lines.items[i];
    fits = buffer_append(bytes, &line->costs, sizeof line->costs) &&
           buffer_append(bytes, line->places.data, line->places.size);
  }
  return fits;
}

void *profile_stop(size_t *size) {
  buffer bytes = {0};
  bool fits = buffer_reserve(&bytes, 1);
  while (profiling.kernels) {
    KernelProfile *kernel = profiling.kernels;
    profiling.kernels = kernel->next;
    fits = fits && put_kernel(&bytes, kernel);
    for (uint32_t i = 0; i < kernel->lines.count; i++) buffer_free(&kernel->lines.items[i].places);
    free(kernel->lines.items);
    free(kernel->symbol);
    free(kernel);
  }
  profiling.running = false;
  if (!fits) buffer_free(&bytes);
  *size = bytes.size;
  return bytes.data;
}
