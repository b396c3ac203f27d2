/* The peer in remote.lua: ordinary pipes to and from `cat`, with nothing in between. Each gives its seconds.
 */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* It closes both descriptors. */
static pid_t start_cat(int input, int output) {
  pid_t id;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, 0);
  posix_spawn_file_actions_adddup2(&actions, output, 1);
  if (posix_spawnp(&id, "cat", &actions, NULL, (char *[]){"cat", NULL}, environ)) abort();
  posix_spawn_file_actions_destroy(&actions);
  close(input);
  close(output);
  return id;
}

static void write_all(int descriptor, const unsigned char *bytes, long size) {
  for (long count; size > 0; bytes += count, size -= count) {
    count = write(descriptor, bytes, (size_t)size);
    if (count <= 0) abort();
  }
}

double round_trips(int count) {
  int there[2], back[2];
  char message[32] = {0};
  if (pipe2(there, O_CLOEXEC) || pipe2(back, O_CLOEXEC)) abort();
  pid_t cat = start_cat(there[0], back[1]);
  double start = 0;
  for (int i = -1; i < count; i++) { /* the first waits for cat to start */
    if (i == 0) start = now();
    if (write(there[1], message, sizeof message) < 0 || read(back[0], message, sizeof message) <= 0) abort();
  }
  double seconds = now() - start;
  close(there[1]);
  close(back[0]);
  waitpid(cat, NULL, 0);
  return seconds;
}

/* From memory, through a pipe, to a cat that discards it. */
double pour(const unsigned char *bytes, long size) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) abort();
  pid_t cat = start_cat(ends[0], open("/dev/null", O_WRONLY | O_CLOEXEC));
  write_all(ends[1], bytes, 1 << 20); /* which waits for cat to start */
  double start = now();
  write_all(ends[1], bytes, size);
  double seconds = now() - start;
  close(ends[1]);
  waitpid(cat, NULL, 0);
  return seconds;
}

/* From a cat of a file in memory, through a pipe, to memory. */
double draw(unsigned char *bytes, long size) {
  int ends[2], file = memfd_create("bytes", MFD_CLOEXEC);
  write_all(file, bytes, size);
  if (lseek(file, 0, SEEK_SET) || pipe2(ends, O_CLOEXEC)) abort();
  pid_t cat = start_cat(file, ends[1]);
  if (read(ends[0], bytes, 1) != 1) abort();
  double start = now();
  for (long done = 1, count; done < size; done += count) {
    count = read(ends[0], bytes + done, (size_t)(size - done));
    if (count <= 0) abort();
  }
  double seconds = now() - start;
  close(ends[0]);
  waitpid(cat, NULL, 0);
  return seconds;
}
