#include "os/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void terminal_fill_closed_streams(void) {
  for (int stream = 0; stream <= 2; stream++) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return;
  }
}

bool terminal_is_stream(int descriptor) {
  return isatty(descriptor);
}

bool terminal_has_input(void) {
  int waiting = 0;
  return ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0;
}

/* The signal is let in only during the wait itself, so that it cannot be missed. */
bool terminal_await_input(bool (*is_interrupted)(void)) {
  sigset_t held, before;
  sigemptyset(&held);
  sigaddset(&held, SIGINT);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  while (!is_interrupted() && ppoll(&input, 1, NULL, &before) < 0 && errno == EINTR) continue;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return !is_interrupted();
}

int terminal_read_byte(char *byte, bool (*is_interrupted)(void)) {
  while (terminal_await_input(is_interrupted)) {
    ssize_t count = read(STDIN_FILENO, byte, 1);
    if (count >= 0 || (errno != EINTR && errno != EAGAIN)) return (int)count;
  }
  return -1;
}

bool terminal_start_child(int *child, const char *program, char *const *arguments, error_info *error) {
  errno = posix_spawn(child, program, NULL, NULL, arguments, environ);
  return !errno || error_set_errno(error, "cannot start %s", program);
}

bool terminal_child_has_ended(int child, int *status) {
  int outcome = 0;
  if (waitpid(child, &outcome, WNOHANG) == 0) return false;
  *status = WIFSIGNALED(outcome) ? 128 + WTERMSIG(outcome) : WEXITSTATUS(outcome);
  return true;
}

void terminal_kill_child(int child) {
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
}

void terminal_end_with_parent(void) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
}
