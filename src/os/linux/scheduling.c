/* Where threads run, how eagerly, and how long a child outlives its parent. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "os/terminal.h"
#include "os/thread.h"

enum { BACKGROUND_NICENESS = 10 };

void thread_move_away(thread_handle thread) {
  cpu_set_t allowed, others;
  if (pthread_getaffinity_np(thread, sizeof allowed, &allowed) != 0) return;
  others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  if (pthread_setaffinity_np(thread, sizeof others, &others) == 0)
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

void thread_lower_priority(void) {
  id_t thread = (id_t)gettid(); /* Linux keeps a niceness for each thread */
  if (getpriority(PRIO_PROCESS, thread) < BACKGROUND_NICENESS)
    setpriority(PRIO_PROCESS, thread, BACKGROUND_NICENESS);
}

int thread_processor_count(void) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void terminal_end_with_parent(void) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
}
