/* Runs a program on a pseudo-terminal, for terminal.lua. */
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* arguments[0] is a path. Returns the terminal's other end. */
int terminal_start(const char **arguments, int count, int *child) {
  const char *vector[64] = {0};
  struct winsize size = {.ws_row = 50, .ws_col = 200};
  int terminal = -1;
  for (int i = 0; i < count && i < 63; i++) vector[i] = arguments[i];
  *child = forkpty(&terminal, NULL, NULL, &size);
  if (*child == 0) {
    signal(SIGINT, SIG_DFL);
    execv(arguments[0], (char **)vector);
    _exit(127);
  }
  return terminal;
}

/* Returns 0 when nothing came in time, and -1 when the program has gone. */
long terminal_read(int terminal, unsigned char *bytes, int size, int milliseconds) {
  struct pollfd input = {.fd = terminal, .events = POLLIN};
  if (poll(&input, 1, milliseconds) <= 0) return 0;
  long count = read(terminal, bytes, (size_t)size);
  return count > 0 ? count : -1;
}

long terminal_write(int terminal, const char *bytes, int size) {
  return write(terminal, bytes, (size_t)size);
}

int terminal_finish(int terminal, int child, int signal_number) {
  int status = 0;
  if (signal_number) kill(child, signal_number);
  waitpid(child, &status, 0);
  close(terminal);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
