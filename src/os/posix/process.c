#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/fork.h"
#include "os/posix/child.h"

enum { OUTPUT_LIMIT = 16 << 20 };

static bool is_overridden(const char *setting, char *const *overrides) {
  for (; *overrides; overrides++) {
    if (strncmp(setting, *overrides, strcspn(*overrides, "=") + 1) == 0) return true;
  }
  return false;
}

static char **merge_environment(char *const *overrides) {
  size_t count = 0;
  for (char *const *setting = overrides; *setting; setting++) count++;
  for (char **setting = environ; setting && *setting; setting++) count++;
  char **merged = calloc(count + 1, sizeof *merged), **next = merged;
  if (!merged) return NULL;
  for (char *const *setting = overrides; *setting; setting++) *next++ = *setting;
  for (char **setting = environ; setting && *setting; setting++) {
    if (!is_overridden(*setting, overrides)) *next++ = *setting;
  }
  return merged;
}

static bool start(process *child, char *const *arguments, char *const *environment, bool detached,
                  error_info *error) {
  *child = (process){.pipe = -1, .parent = getpid()};
  int ends[2] = {-1, -1};
  if (!detached && pipe2(ends, O_CLOEXEC)) return error_set_errno(error, "cannot start %s", arguments[0]);
  char **merged = merge_environment(environment);
  pid_t id = 0;
  child_kind kind = detached ? CHILD_LEADS_SESSION : CHILD_LEADS_GROUP;
  int code = merged ? child_start(&id, arguments, merged, (int[]){-1, ends[1], ends[1]}, kind) : ENOMEM;
  free(merged);
  if (ends[1] >= 0) close(ends[1]);
  child->pipe = ends[0];
  if (code) {
    process_release(child, false);
    errno = code;
    return error_set_errno(error, "cannot start %s", arguments[0]);
  }
  child->id = id;
  return true;
}

bool process_start(process *child, char *const *arguments, char *const *environment, bool detached,
                   error_info *error) {
  fork_delay(); /* a forked copy of the pipe's writing end would keep the output from ever ending */
  bool ok = start(child, arguments, environment, detached, error);
  fork_allow();
  return ok;
}

static void close_pipe(process *child) {
  if (child->pipe >= 0) close(child->pipe);
  child->pipe = -1;
}

static void collect_output(process *child, double seconds) {
  char chunk[16384];
  if (poll(&(struct pollfd){child->pipe, POLLIN, 0}, 1, (int)(seconds * 1000) + 1) <= 0) return;
  ssize_t count = read(child->pipe, chunk, sizeof chunk);
  if (count > 0 && child->output.size < OUTPUT_LIMIT) buffer_append(&child->output, chunk, (size_t)count);
  if (count == 0 || (count < 0 && errno != EINTR)) close_pipe(child);
}

static void reap(process *child, int flags) {
  if (child_reap(child->id, flags, &child->status)) child->id = 0;
}

bool process_wait(process *child, double seconds) {
  double deadline = clock_seconds() + seconds, pause = 50e-6;
  while (child->id) {
    double left = deadline - clock_seconds();
    if (child->pipe < 0) reap(child, WNOHANG);
    if (!child->id || left <= 0) break;
    if (child->pipe >= 0) {
      collect_output(child, left);
    } else {
      clock_sleep(pause < left ? pause : left);
      if (pause < 2e-3) pause *= 2;
    }
  }
  return !child->id;
}

void process_release(process *child, bool kill_it) {
  if (child->id && kill_it && child->parent == getpid()) {
    kill(-child->id, SIGKILL);
    reap(child, 0);
  }
  child->id = 0;
  close_pipe(child);
  buffer_free(&child->output);
}

int process_id(void) {
  return getpid();
}

const char *process_variable(const char *name) {
  return getenv(name);
}

void process_set_variable(const char *name, const char *value) {
  if (value)
    setenv(name, value, 1);
  else
    unsetenv(name);
}
