// Spreads a launch's blocks over host threads. The caller works too, and starts the others only once the
// launch has proved long enough to repay them. They are joined before it returns, so none outlives a call.
//
// A worker runs one block at a time, in order. When all of its blocks wait on memory it takes on another, up
// to what the device could hold at once, so that blocks may wait for each other as they may on hardware.
#include <fenv.h>
#include <stdio.h>

#include "os/clock.h"
#include "os/thread.h"
#include "sim/machine/global_races.h"
#include "sim/machine/profile.h"

enum {
  MAX_WORKERS = 256,
  MAX_RESIDENT = LIMIT_MULTIPROCESSORS * LIMIT_MULTIPROCESSOR_BLOCKS,
  ALONE_NANOSECONDS = 300000
};

static atomic_uint interrupts;

void launch_interrupt_all(void) {
  interrupts++;
}

bool launch_interrupted(const Launch *launch) {
  return atomic_load_explicit(&interrupts, memory_order_relaxed) != launch->interrupts;
}

typedef struct {
  int64_t start_time; // 0 once the threads are started
  unsigned count;
  thread_handle *threads; // MAX_WORKERS of them
} Crew;

typedef struct {
  Launch *launch;
  Block **blocks; // MAX_RESIDENT of them: the running ones first, then spares
  unsigned running, made;
  Footprint footprint;
} Worker;

static void work(Launch *launch, Crew *crew);

static void *work_on_thread(void *launch) {
  work(launch, NULL);
  return NULL;
}

// A thread that cannot be started is done without.
static void start_crew(Launch *launch, Crew *crew) {
  uint64_t taken = launch->next_block, left = taken < launch->block_count ? launch->block_count - taken : 0;
  while (crew->count + 1 < launch->request.max_workers && crew->count < left && crew->count < MAX_WORKERS &&
         thread_start(&crew->threads[crew->count], work_on_thread, launch))
    crew->count++;
  crew->start_time = 0;
}

static bool admit_block(Worker *worker) {
  Launch *launch = worker->launch;
  if (worker->running == MAX_RESIDENT || launch->result || launch->next_block >= launch->block_count)
    return false;
  if (worker->running == worker->made) {
    worker->blocks[worker->made] = block_create(launch);
    if (!worker->blocks[worker->made]) {
      CUresult none = CUDA_SUCCESS;
      if (atomic_compare_exchange_strong(&launch->result, &none, CUDA_ERROR_OUT_OF_MEMORY))
        snprintf(launch->report, REPORT_SIZE, "the host is out of memory for a block's registers");
      return false;
    }
    if (launch->request.checks) worker->blocks[worker->made]->footprint = &worker->footprint;
    worker->made++;
  }
  uint64_t number = launch->next_block++;
  if (number >= launch->block_count) return false;
  block_start(worker->blocks[worker->running++], number);
  return true;
}

// Gives each running block a go. True if all of them wait.
static bool run_resident(Worker *worker) {
  bool all_wait = true;
  for (unsigned i = worker->running; i-- > 0;) {
    Block *block = worker->blocks[i];
    BlockState state = block_run(block);
    all_wait &= state == BLOCK_WAITING;
    if (state != BLOCK_ENDED) continue;
    worker->blocks[i] = worker->blocks[--worker->running];
    worker->blocks[worker->running] = block;
  }
  return all_wait;
}

static void work(Launch *launch, Crew *crew) {
  Block *blocks[MAX_RESIDENT];
  Worker worker = {.launch = launch, .blocks = blocks};
  while (worker.running || admit_block(&worker)) {
    if (run_resident(&worker) && !admit_block(&worker)) thread_yield();
    if (crew && crew->start_time && clock_nanoseconds() - crew->start_time > ALONE_NANOSECONDS)
      start_crew(launch, crew);
  }
  for (unsigned i = 0; i < worker.made; i++) block_destroy(worker.blocks[i]);
  mutex_lock(&launch->trace_lock);
  footprint_absorb(&launch->request.trace->footprint, &worker.footprint);
  mutex_unlock(&launch->trace_lock);
}

CUresult launch_run(const LaunchRequest *request) {
  char report[REPORT_SIZE];
  Launch launch = {
      .report = report, .request = *request, .program = request->kernel->program, .interrupts = interrupts};
  launch.block_threads = request->block[0] * request->block[1] * request->block[2];
  launch.block_count = (uint64_t)request->grid[0] * request->grid[1] * request->grid[2];
  TRY(profile_add_launch(request, &launch.profile));
  if (request->checks && !(launch.races = global_races_create())) return REPORT_NO_MEMORY();
  // The host may flush subnormals or round another way. New threads inherit what is set here.
  fenv_t environment;
  fegetenv(&environment);
  fesetenv(FE_DFL_ENV);
  thread_handle threads[MAX_WORKERS];
  Crew crew = {.start_time = request->max_workers > 1 && !launch.profile ? clock_nanoseconds() : 0,
               .threads = threads};
  work(&launch, &crew);
  for (unsigned i = 0; i < crew.count; i++) thread_join(crew.threads[i]);
  fesetenv(&environment);
  global_races_destroy(launch.races);
  request->trace->releases = launch.releases;
  if (launch.printed) fflush(stdout);
  return launch.result ? REPORT(launch.result, "%s", launch.report) : CUDA_SUCCESS;
}
