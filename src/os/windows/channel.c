/* Windows cannot wait for a plain pipe, so a thread stands at each stream that may block, and moves its bytes
 * through a queue. The side is polled instead, since what has been printed must be there to read at once.
 * `child` and `parent` are the descriptors of the child and of its job. */
#include "os/channel.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/clock.h"
#include "os/lock.h"
#include "os/process.h"
#include "os/windows/control_c.h"
#include "os/windows/launch.h"

enum { QUEUE_BYTES = 1 << 20, PIECE_BYTES = 64 << 10, POLL_NANOSECONDS = 10000000, MOST_CHILDREN = 1024 };

typedef struct queue {
  HANDLE thread;
  size_t added, taken; /* since the start */
  bool has_ended;      /* its thread moves no more */
  char bytes[QUEUE_BYTES];
} queue;

struct channel_threads {
  mutex lock;
  condition_variable changed;
  int input, output; /* the second is its thread's to close */
  bool is_finished, is_closing;
  queue arrived, leaving;
};

/* Global because it holds the process: all that the far side starts is in this job. */
static HANDLE own_job;

static size_t least(size_t a, size_t b) {
  return a < b ? a : b;
}

/* These two give the length of the run that does not wrap around. */
static size_t room_in(const queue *q) {
  return least(QUEUE_BYTES - (q->added - q->taken), QUEUE_BYTES - q->added % QUEUE_BYTES);
}

static size_t waiting_in(const queue *q) {
  return least(q->added - q->taken, QUEUE_BYTES - q->taken % QUEUE_BYTES);
}

static void unlock_and_tell(channel_threads *self) {
  condition_wake_all(&self->changed);
  mutex_unlock(&self->lock);
}

static DWORD WINAPI keep_reading(void *argument) {
  channel_threads *self = argument;
  queue *q = &self->arrived;
  for (bool ok = true; ok;) {
    mutex_lock(&self->lock);
    while (!room_in(q) && !self->is_closing) condition_wait(&self->changed, &self->lock);
    DWORD size = self->is_closing ? 0 : (DWORD)least(room_in(q), PIECE_BYTES), count = 0;
    mutex_unlock(&self->lock);
    ok = size && ReadFile(handle_of(self->input), q->bytes + q->added % QUEUE_BYTES, size, &count, NULL) &&
         count;
    mutex_lock(&self->lock);
    q->added += count;
    q->has_ended = !ok;
    unlock_and_tell(self);
  }
  return 0;
}

static DWORD WINAPI keep_writing(void *argument) {
  channel_threads *self = argument;
  queue *q = &self->leaving;
  for (bool ok = true; ok;) {
    mutex_lock(&self->lock);
    while (!waiting_in(q) && !self->is_finished) condition_wait(&self->changed, &self->lock);
    DWORD size = self->is_closing ? 0 : (DWORD)least(waiting_in(q), PIECE_BYTES), count = 0;
    mutex_unlock(&self->lock);
    ok = size && WriteFile(handle_of(self->output), q->bytes + q->taken % QUEUE_BYTES, size, &count, NULL);
    mutex_lock(&self->lock);
    q->taken += count;
    q->has_ended = !ok;
    unlock_and_tell(self);
  }
  close_descriptor(&self->output);
  return 0;
}

/* The far side's writes may block, so it needs no thread for them. */
static bool start_threads(channel *ends, bool is_near) {
  channel_threads *self = ends->threads = calloc(1, sizeof *self);
  if (!self) return SetLastError(ERROR_NOT_ENOUGH_MEMORY), false;
  self->input = ends->input, self->output = ends->output;
  self->arrived.thread = CreateThread(NULL, 0, keep_reading, self, 0, NULL);
  if (is_near && self->arrived.thread)
    self->leaving.thread = CreateThread(NULL, 0, keep_writing, self, 0, NULL);
  return is_near ? self->leaving.thread : self->arrived.thread;
}

bool channel_start(channel *ends, char *const *arguments, error_info *error) {
  launch_request request = {arguments[0], arguments, NULL, {-1, -1, -1}, LAUNCH_APART};
  int *its = request.streams;
  *ends = CHANNEL_CLOSED;
  bool ok = (launch_open_pipe(&its[0], &ends->output) && launch_open_pipe(&ends->input, &its[1]) &&
             launch_open_pipe(&ends->side, &its[2]) && start_threads(ends, true)) ||
            error_set_system(error, "cannot start %s", arguments[0]);
  ok = ok && launch(&request, &ends->child, &ends->parent, error);
  for (int i = 0; i < 3; i++) close_descriptor(&its[i]);
  if (!ok) channel_close(ends);
  return ok;
}

static int private_copy(int stream) {
  HANDLE self = GetCurrentProcess(), copy = NULL, original = (HANDLE)_get_osfhandle(stream);
  if (original != INVALID_HANDLE_VALUE)
    DuplicateHandle(self, original, self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
  return descriptor_of(copy);
}

/* Takes the descriptor, and makes it that stream for the C library, for Windows, and for children. */
static bool replace_stream(int stream, DWORD name, int descriptor) {
  int opened = descriptor == -1 ? -1 : _open_osfhandle(descriptor, _O_BINARY);
  bool ok = opened >= 0 && _dup2(opened, stream) == 0 && SetStdHandle(name, (HANDLE)_get_osfhandle(stream));
  if (opened >= 0) _close(opened);
  return ok;
}

static void join_own_job(void) {
  own_job = CreateJobObjectW(NULL, NULL);
  launch_limit_job(descriptor_of(own_job), JOB_OBJECT_LIMIT_BREAKAWAY_OK);
  AssignProcessToJobObject(own_job, GetCurrentProcess());
}

bool channel_take_standard(channel *ends, error_info *error) {
  *ends = CHANNEL_CLOSED;
  fflush(stdout);
  int printed = -1;
  ends->input = private_copy(0);
  ends->output = private_copy(1);
  bool ok = ends->input != -1 && ends->output != -1 && launch_open_pipe(&ends->side, &printed) &&
            replace_stream(1, STD_OUTPUT_HANDLE, printed) &&
            replace_stream(0, STD_INPUT_HANDLE,
                           descriptor_of(open_shared("NUL", GENERIC_READ, OPEN_EXISTING, 0))) &&
            start_threads(ends, false);
  if (!ok) return error_set_system(error, "cannot take over standard input and output");
  setvbuf(stdout, NULL, _IONBF, 0); /* Windows' C library cannot buffer by lines */
  join_own_job();
  return true;
}

bool channel_has_child(const channel *ends) {
  return ends->child && !launch_has_ended(ends->child, 0);
}

static bool side_is_ready(const channel *ends) {
  DWORD count = 0;
  return ends->side != -1 && (!PeekNamedPipe(handle_of(ends->side), NULL, 0, NULL, &count, NULL) || count);
}

static int states_of(const channel_threads *self) {
  const queue *in = &self->arrived, *out = &self->leaving;
  return (in->has_ended ? CHANNEL_GONE : 0) | (in->has_ended || waiting_in(in) ? CHANNEL_INPUT : 0) |
         (!self->is_finished && (out->has_ended || room_in(out)) ? CHANNEL_OUTPUT : 0);
}

int channel_wait(const channel *ends, int wanted, double seconds) {
  channel_threads *self = ends->threads;
  if (!self) return wanted & CHANNEL_GONE;
  int64_t deadline = clock_nanoseconds() + (int64_t)(seconds * 1e9);
  bool has_waited = false;
  for (int64_t now;; has_waited = true) {
    int found = wanted & CHANNEL_SIDE && side_is_ready(ends) ? CHANNEL_SIDE : 0;
    mutex_lock(&self->lock);
    now = clock_nanoseconds();
    if (!found && !(states_of(self) & wanted) && now < deadline)
      condition_wait_until(&self->changed, &self->lock,
                           now + (int64_t)least(deadline - now, POLL_NANOSECONDS));
    found |= states_of(self) & wanted;
    mutex_unlock(&self->lock);
    if (found) return found;
    if (now >= deadline) break;
  }
  if (!ends->child || channel_has_child(ends)) return 0;
  /* Its last words may not have reached the queue yet. */
  return has_waited ? wanted & CHANNEL_GONE : channel_wait(ends, wanted, POLL_NANOSECONDS * 1e-9);
}

ptrdiff_t channel_read(const channel *ends, void *bytes, size_t size) {
  channel_threads *self = ends->threads;
  if (!self) return -1;
  queue *q = &self->arrived;
  mutex_lock(&self->lock);
  while (!ends->child && !waiting_in(q) && !q->has_ended) condition_wait(&self->changed, &self->lock);
  size_t count = least(waiting_in(q), size);
  bool has_ended = q->has_ended && !waiting_in(q);
  memcpy(bytes, q->bytes + q->taken % QUEUE_BYTES, count);
  q->taken += count;
  unlock_and_tell(self);
  return has_ended ? -1 : (ptrdiff_t)count;
}

ptrdiff_t channel_read_side(channel *ends, void *bytes, size_t size) {
  ptrdiff_t count = ends->side == -1 ? -1 : launch_read_pipe(ends->side, bytes, size);
  if (count < 0) close_descriptor(&ends->side);
  return count;
}

static size_t enqueue(queue *q, const char *bytes, size_t size) {
  size_t done = 0;
  for (size_t count; (count = least(room_in(q), size - done)); done += count, q->added += count)
    memcpy(q->bytes + q->added % QUEUE_BYTES, bytes + done, count);
  return done;
}

ptrdiff_t channel_write(const channel *ends, const void *head, size_t head_size, const void *rest,
                        size_t rest_size) {
  channel_threads *self = ends->threads;
  if (!self || ends->output == -1) return -1;
  if (!self->leaving.thread) {
    HANDLE output = handle_of(ends->output);
    bool ok = write_all(output, head, head_size) && write_all(output, rest, rest_size);
    return ok ? (ptrdiff_t)(head_size + rest_size) : -1;
  }
  mutex_lock(&self->lock);
  size_t count = enqueue(&self->leaving, head, head_size);
  count += enqueue(&self->leaving, rest, rest_size);
  bool has_ended = self->leaving.has_ended;
  unlock_and_tell(self);
  return has_ended ? -1 : (ptrdiff_t)count;
}

void channel_finish(channel *ends) {
  channel_threads *self = ends->threads;
  if (self && self->leaving.thread) ends->output = -1;
  close_descriptor(&ends->output);
  if (!self) return;
  mutex_lock(&self->lock);
  self->is_finished = true;
  unlock_and_tell(self);
}

/* The thread may be just about to block, so one cancellation is not enough. Returns whether it has ended. */
static bool stop_thread(HANDLE thread) {
  enum { ATTEMPTS = 200, PAUSE_MS = 5 };
  bool has_ended = !thread;
  for (int i = 0; i < ATTEMPTS && !has_ended; i++) {
    CancelSynchronousIo(thread);
    has_ended = WaitForSingleObject(thread, PAUSE_MS) == WAIT_OBJECT_0;
  }
  if (thread) CloseHandle(thread);
  return has_ended;
}

/* The only way to ask a child to end is to close its input. */
int channel_close(channel *ends) {
  channel_finish(ends);
  int status = ends->child ? launch_kill(ends->child, ends->parent) : PROCESS_STATUS_UNKNOWN;
  if (ends->child) close_descriptor(&ends->child), close_descriptor(&ends->parent);
  channel_threads *self = ends->threads;
  bool is_unused = true;
  if (self) {
    mutex_lock(&self->lock);
    self->is_closing = true;
    unlock_and_tell(self);
    is_unused = stop_thread(self->arrived.thread);
    is_unused &= stop_thread(self->leaving.thread);
  }
  if (is_unused) free(self), close_descriptor(&ends->input);
  close_descriptor(&ends->side);
  *ends = CHANNEL_CLOSED;
  return status;
}

void channel_interrupt_self(void) {
  control_c_press();
}

void channel_end_children(void) {
  struct {
    JOBOBJECT_BASIC_PROCESS_ID_LIST list;
    ULONG_PTR more[MOST_CHILDREN];
  } found = {0};
  if (own_job) QueryInformationJobObject(own_job, JobObjectBasicProcessIdList, &found, sizeof found, NULL);
  const ULONG_PTR *ids =
      (const ULONG_PTR *)((char *)&found + offsetof(JOBOBJECT_BASIC_PROCESS_ID_LIST, ProcessIdList));
  for (DWORD i = 0; i < found.list.NumberOfProcessIdsInList; i++) {
    if (ids[i] == GetCurrentProcessId()) continue;
    HANDLE child = OpenProcess(PROCESS_TERMINATE | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)ids[i]);
    BOOL is_ours = FALSE; /* its number may have gone to another process by now */
    if (child && IsProcessInJob(child, own_job, &is_ours) && is_ours) TerminateProcess(child, 128 + 15);
    if (child) CloseHandle(child);
  }
}

void channel_end_self(void) {
  channel_end_children();
  for (;;) TerminateProcess(GetCurrentProcess(), 1);
}
