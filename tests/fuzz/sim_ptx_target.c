// Loads any text as PTX, and runs each of its kernels for a few milliseconds in two blocks of 40 threads. The
// checks are on unless the text has an odd length.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include "sim/machine/machine.h"

enum { DATA_SIZE = 4096, MAX_KERNELS = 4, MICROSECONDS = 4000 };

static MemoryOwner owner = {.heap_limit = FIRST_HEAP_LIMIT, .stack_limit = FIRST_STACK_LIMIT};
static FILE *sink;

// A module may declare gigabytes, which cost nothing until they are touched, except under the sanitizer.
const char *__asan_default_options(void);  // NOLINT(bugprone-reserved-identifier)
const char *__asan_default_options(void) { // NOLINT(bugprone-reserved-identifier)
  return "max_allocation_size_mb=64:allocator_may_return_null=1";
}

static void on_timer(int signal_number) {
  (void)signal_number;
  launch_interrupt_all();
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  sink = fopencookie(NULL, "w", (cookie_io_functions_t){0});
  if (!sink) abort();
  return sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
}

// Every eight bytes of the arguments point to the same zeros.
static void run(const Program *program, const Function *function, bool checks) {
  static uint64_t parameters[LIMIT_PARAMETERS / 8 + 1];
  Kernel kernel;
  Allocation *data;
  if (kernel_link(&kernel, program, function) || memory_allocate(&owner, ALLOCATION_DEVICE, DATA_SIZE, &data))
    abort();
  for (uint32_t i = 0; i <= function->parameter_size / 8; i++) parameters[i] = data->address;
  LaunchTrace trace = {0};
  LaunchRequest request = {&kernel, &owner, {2, 1, 1}, {40, 1, 1},     256, (uint8_t *)parameters,
                           0,       1,      checks,    .trace = &trace};
  FILE *output = stdout;
  stdout = sink;
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, MICROSECONDS}, {0, MICROSECONDS}}, NULL);
  report_set("%s", kernel.refused ? program_refusal(program, kernel.refused).text : "");
  if (!kernel.refused && launch_run(&request) && !*report_text()) abort();
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  stdout = output;
  footprint_free(&trace.footprint);
  kernel_free(&kernel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  Program program;
  if (!text) abort();
  report_set("%s", "");
  CUresult failed = program_parse(&program, text, &owner);
  free(text);
  if (failed && !*report_text()) abort();
  for (uint32_t i = 0, count = 0; i < program.functions.count && count < MAX_KERNELS; i++) {
    const Function *function = &program.functions.items[i];
    if (!function->is_kernel || !function->defined) continue;
    run(&program, function, size % 2 == 0);
    count++;
  }
  program_free(&program);
  memory_free_all(&owner);
  if (memory_used(0) || owner.heap_used) abort();
  memory_stop();
  return 0;
}
