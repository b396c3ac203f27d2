/* The system calls that the stress programs need and Lua lacks. */
#include <dirent.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

void each_name(const char *folder, void (*visit)(const char *name)) {
  DIR *listing = opendir(folder);
  if (!listing) return;
  for (struct dirent *entry; (entry = readdir(listing));) {
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) visit(entry->d_name);
  }
  closedir(listing);
}

void set_variable(const char *name, const char *value) {
  setenv(name, value, 1);
}

size_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

void sleep_for(double seconds) {
  usleep((useconds_t)(seconds * 1e6));
}

/* Makes orphaned descendants this process's children, so that it can find them and wait for them. */
void adopt_orphans(int is_wanted) {
  prctl(PR_SET_CHILD_SUBREAPER, is_wanted);
}

int start(const char **arguments) {
  pid_t child;
  return posix_spawn(&child, arguments[0], NULL, NULL, (char **)arguments, environ) ? -1 : child;
}

void kill_process(int process) {
  kill(process, SIGKILL);
}

/* Waits for a child, or with -1 for any. Gives its exit status, minus its signal, or 256 if there is none. */
int reap(int child) {
  int status;
  if (waitpid(child, &status, 0) < 0) return 256;
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

/* Returns once a name that holds `part` is made in the folder, or the child has ended. The watch is left for
 * the next call to close, since closing one takes longer than writing an entry does. */
void await_name(const char *folder, const char *part, int child) {
  static struct pollfd events = {-1, POLLIN, 0};
  if (events.fd >= 0) close(events.fd);
  events.fd = inotify_init1(IN_CLOEXEC);
  inotify_add_watch(events.fd, folder, IN_CREATE);
  for (siginfo_t ended = {0}; !ended.si_pid; waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT)) {
    char bytes[4096];
    ssize_t size = poll(&events, 1, 20) > 0 ? read(events.fd, bytes, sizeof bytes) : 0;
    if (size > 0 && memmem(bytes, size, part, strlen(part))) break;
  }
}
