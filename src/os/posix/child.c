#include "os/posix/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "os/process.h"

static int give_stream(posix_spawn_file_actions_t *actions, const int streams[3], int number) {
  if (streams[number] >= 0) return posix_spawn_file_actions_adddup2(actions, streams[number], number);
  return posix_spawn_file_actions_addopen(actions, number, "/dev/null", number ? O_WRONLY : O_RDONLY, 0);
}

int child_start(pid_t *id, char *const *arguments, char *const *environment, const int streams[3],
                child_kind kind) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  int leading = kind == CHILD_LEADS_SESSION ? POSIX_SPAWN_SETSID : POSIX_SPAWN_SETPGROUP;
  posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | leading));
  posix_spawn_file_actions_init(&actions);
  /* Input goes last, since in a host that has closed its own, the pipe for output may have its number. */
  int code = give_stream(&actions, streams, 1);
  if (!code) code = give_stream(&actions, streams, 2);
  if (!code) code = give_stream(&actions, streams, 0);
  if (!code) code = posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  if (!code) code = posix_spawn(id, arguments[0], &actions, &attributes, arguments, environment);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  return code;
}

bool child_reap(pid_t id, int flags, int *status) {
  int raw = 0;
  pid_t found;
  do found = waitpid(id, &raw, flags);
  while (found < 0 && errno == EINTR);
  if (found < 0) *status = PROCESS_STATUS_UNKNOWN;
  if (found > 0) *status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  return found != 0;
}
