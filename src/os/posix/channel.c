#include "os/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/fork.h"
#include "os/posix/child.h"
#include "os/process.h"

enum { PIPE_BYTES = 1 << 20 };
static const double SECONDS_TO_END = 1;

#ifndef POLLRDHUP
#define POLLRDHUP 0
#endif

static void close_one(int *descriptor) {
  if (*descriptor >= 0) close(*descriptor);
  *descriptor = -1;
}

/* A larger pipe moves tensors with fewer switches between the two processes. */
static void widen(int descriptor) {
#ifdef F_SETPIPE_SZ
  fcntl(descriptor, F_SETPIPE_SZ, PIPE_BYTES);
#else
  (void)descriptor;
#endif
}

/* Both ends lie above the standard streams, even in a host that has closed those. */
static bool open_pipe(int *reading, int *writing) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return false;
  *reading = fcntl(ends[0], F_DUPFD_CLOEXEC, 3);
  *writing = fcntl(ends[1], F_DUPFD_CLOEXEC, 3);
  close(ends[0]);
  close(ends[1]);
  return *reading >= 0 && *writing >= 0;
}

bool channel_start(channel *ends, char *const *arguments, error_info *error) {
  int its_output = -1, its_errors = -1;
  pid_t id = 0;
  *ends = CHANNEL_CLOSED;
  fork_delay();
  bool has_pipes = open_pipe(&ends->spare, &ends->output) && open_pipe(&ends->input, &its_output) &&
                   open_pipe(&ends->side, &its_errors);
  const int streams[] = {ends->spare, its_output, its_errors};
  int code = has_pipes ? child_start(&id, arguments, environ, streams, CHILD_LEADS_SESSION) : errno;
  close_one(&its_output);
  close_one(&its_errors);
  fork_allow();
  if (code) {
    channel_close(ends);
    errno = code;
    return error_set_errno(error, "cannot start %s", arguments[0]);
  }
  ends->child = id, ends->parent = getpid();
  fcntl(ends->input, F_SETFL, O_NONBLOCK);
  fcntl(ends->output, F_SETFL, O_NONBLOCK);
  fcntl(ends->side, F_SETFL, O_NONBLOCK);
  widen(ends->input);
  widen(ends->output);
  return true;
}

/* Unlike ignoring a signal, this is not inherited by the programs that the process starts. */
static void do_nothing(int number) {
  (void)number;
}

bool channel_take_standard(channel *ends, error_info *error) {
  *ends = CHANNEL_CLOSED;
  fflush(stdout);
  int printed = -1, nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  ends->input = fcntl(0, F_DUPFD_CLOEXEC, 3);
  ends->output = fcntl(1, F_DUPFD_CLOEXEC, 3);
  bool ok = nothing >= 0 && ends->input >= 0 && ends->output >= 0 && open_pipe(&ends->side, &printed) &&
            dup2(nothing, 0) >= 0 && dup2(printed, 1) >= 0;
  if (!ok) error_set_errno(error, "cannot take over standard input and output");
  close_one(&nothing);
  close_one(&printed);
  if (!ok) return false;
  fcntl(ends->side, F_SETFL, O_NONBLOCK);
  setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
  sigaction(SIGPIPE, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART}, NULL);
  return true;
}

/* It leaves the child unreaped, so that the number of its group stays ours. */
static bool has_ended(const channel *ends) {
  siginfo_t info = {0};
  return waitid(P_PID, (id_t)ends->child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

bool channel_has_child(const channel *ends) {
  return ends->child && ends->parent == getpid() && !has_ended(ends);
}

int channel_wait(const channel *ends, int wanted, double seconds) {
  struct pollfd watched[] = {
      {wanted & (CHANNEL_INPUT | CHANNEL_GONE) ? ends->input : -1,
       (short)(POLLRDHUP | (wanted & CHANNEL_INPUT ? POLLIN : 0)), 0},
      {wanted & CHANNEL_OUTPUT ? ends->output : -1, POLLOUT, 0},
      {wanted & CHANNEL_SIDE ? ends->side : -1, POLLIN, 0},
  };
  int count = poll(watched, 3, (int)(seconds * 1000));
  if (count == 0 && ends->child && has_ended(ends)) return wanted & CHANNEL_GONE;
  if (count <= 0) return 0;
  int found = (watched[0].revents ? CHANNEL_INPUT : 0) | (watched[0].revents & ~POLLIN ? CHANNEL_GONE : 0) |
              (watched[1].revents ? CHANNEL_OUTPUT : 0) | (watched[2].revents ? CHANNEL_SIDE : 0);
  return found & wanted;
}

static ptrdiff_t read_from(int descriptor, void *bytes, size_t size) {
  ssize_t count = read(descriptor, bytes, size);
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return 0;
  return count > 0 ? count : -1;
}

ptrdiff_t channel_read(const channel *ends, void *bytes, size_t size) {
  return read_from(ends->input, bytes, size);
}

ptrdiff_t channel_read_side(channel *ends, void *bytes, size_t size) {
  ptrdiff_t count = ends->side < 0 ? -1 : read_from(ends->side, bytes, size);
  if (count < 0) close_one(&ends->side);
  return count;
}

ptrdiff_t channel_write(const channel *ends, const void *head, size_t head_size, const void *rest,
                        size_t rest_size) {
  ssize_t count =
      writev(ends->output, (struct iovec[]){{(void *)head, head_size}, {(void *)rest, rest_size}}, 2);
  return count < 0 && (errno == EINTR || errno == EAGAIN) ? 0 : count;
}

void channel_finish(channel *ends) {
  close_one(&ends->output);
  close_one(&ends->spare);
}

/* A launcher such as srun gives up its job when it is asked to end, and cannot when it is killed. */
static int end_child(const channel *ends) {
  siginfo_t info;
  if (waitid(P_PID, (id_t)ends->child, &info, WEXITED | WNOHANG | WNOWAIT)) return PROCESS_STATUS_UNKNOWN;
  kill(-ends->child, SIGTERM);
  kill(-ends->child, SIGCONT);
  for (double deadline = clock_seconds() + SECONDS_TO_END; !has_ended(ends) && clock_seconds() < deadline;)
    clock_sleep(1e-3);
  kill(-ends->child, SIGKILL);
  int status = PROCESS_STATUS_UNKNOWN;
  child_reap(ends->child, 0, &status);
  return status;
}

int channel_close(channel *ends) {
  channel_finish(ends);
  int status = ends->child && ends->parent == getpid() ? end_child(ends) : PROCESS_STATUS_UNKNOWN;
  close_one(&ends->input);
  close_one(&ends->side);
  ends->child = 0;
  return status;
}

void channel_interrupt_self(void) {
  kill(getpid(), SIGINT);
}

/* Only a process that leads its own session knows that everything in its group is its own. */
void channel_end_children(void) {
  if (getsid(0) != getpid()) return;
  signal(SIGTERM, SIG_IGN);
  kill(0, SIGTERM);
  signal(SIGTERM, SIG_DFL);
}

void channel_end_self(void) {
  channel_end_children();
  _exit(1);
}
