/* Times a host's side of Kiln beside the baselines, interleaved: host FOLDER. It prints NAME SECONDS lines.
 */
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <kiln/kiln.h>

enum { RELOADS = 15, ROUNDS = 200, POLLS = 200, CALLS = 200000, ITEMS = 1000, SWITCHES = 5 };

extern char **environ;
typedef int version_function(void);
typedef void step_function(float *, int, float);

static kiln_host *host;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void require(int condition) {
  if (condition) return;
  fprintf(stderr, "the benchmark failed: %s\n", kiln_last_error(host));
  exit(1);
}

static void keep_best(double *best, double started, int count) {
  double seconds = (now() - started) / count;
  if (*best == 0 || seconds < *best) *best = seconds;
}

/* A 200-line op: twelve update rules, and its version. */
static void save_op(int version) {
  FILE *file = fopen("op.c", "w");
  fprintf(file, "#include <math.h>\n#include <stdint.h>\n\ntypedef struct { float x, y, vx, vy; } body;\n\n");
  fprintf(file, "int is_tinycc(void) {\n#ifdef __TINYC__\n  return 1;\n#endif\n  return 0;\n}\n");
  for (int rule = 0; rule < 12; rule++)
    fprintf(file,
            "void step%d(body *bodies, int count, float dt) {\n"
            "  for (int i = 0; i < count; i++) {\n"
            "    body *b = &bodies[i];\n"
            "    float dx = %d - b->x, dy = %d - b->y;\n"
            "    float distance = sqrtf(dx * dx + dy * dy) + 1;\n"
            "    b->vx += dx / distance * dt;\n"
            "    b->vy += dy / distance * dt;\n"
            "    b->x += b->vx * dt;\n"
            "    b->y += b->vy * dt;\n"
            "    if (b->y < 0) {\n"
            "      b->y = -b->y;\n"
            "      b->vy *= -0.5f;\n"
            "    }\n"
            "  }\n"
            "}\n\n",
            rule, rule, version);
  fprintf(file, "int version(void) {\n  return %d;\n}\n", version);
  fclose(file);
}

static void *build_with_gcc(char *source, const char *name, int version) {
  char library[32];
  snprintf(library, sizeof library, "./gcc%d.so", version);
  char *command[] = {"gcc", "-O3", "-shared", "-fPIC", source, "-o", library, "-lm", NULL};
  pid_t child;
  require(posix_spawnp(&child, "gcc", NULL, NULL, command, environ) == 0 && waitpid(child, NULL, 0) == child);
  void *function = dlsym(dlopen(library, RTLD_NOW), name);
  require(function != NULL);
  return function;
}

static void time_reloads(void) {
  double ours = 0, theirs = 0;
  save_op(0);
  require(kiln_run_string(host, "op = require('kiln').load { sources = { 'op.c' } }") == KILN_OK);
  version_function *version = (version_function *)kiln_function(host, "op", "version");
  for (int round = 1; round <= RELOADS; round++) {
    require(kiln_poll(host) == KILN_OK);
    save_op(round);
    double started = now();
    require(kiln_poll(host) == KILN_OK && version() == round);
    keep_best(&ours, started, 1);
    /* The background build would otherwise compete with gcc. */
    require(kiln_run_string(host, "assert(require('kiln').optimize(op))") == KILN_OK);
    started = now();
    require(((version_function *)build_with_gcc("op.c", "version", round))() == round);
    keep_best(&theirs, started, 1);
  }
  printf("reload %.9g\ngcc %.9g\n", ours, theirs);
}

/* The longest frame of those around a switch. A frame is a poll and a call. */
static void time_switches(void) {
  static float bodies[ITEMS][4];
  step_function *step = (step_function *)kiln_function(host, "op", "step0");
  version_function *is_tinycc = (version_function *)kiln_function(host, "op", "is_tinycc");
  double longest = 0;
  for (int round = 1; round <= SWITCHES; round++) {
    save_op(RELOADS + round);
    require(kiln_poll(host) == KILN_OK);
    require(is_tinycc());
    for (double limit = now() + 120; is_tinycc(); usleep(4000)) {
      require(now() < limit);
      double started = now();
      require(kiln_poll(host) == KILN_OK);
      step(bodies[0], ITEMS, 0.01f);
      if (now() - started > longest) longest = now() - started;
    }
  }
  printf("switch %.9g\n", longest);
}

static void time_idle_polls(void) {
  require(kiln_run_string(host,
                          "many = {}\n"
                          "for i = 1, 100 do\n"
                          "  io.open(i .. '.c', 'w'):write('void f(void) {}'):close()\n"
                          "  many[i] = require('kiln').load { sources = { i .. '.c' }, compiler = 'tcc' }\n"
                          "end") == KILN_OK);
  char *path = realpath("op.c", NULL);
  struct stat status;
  double ours = 0, theirs = 0;
  for (int round = 0; round < ROUNDS; round++) {
    double started = now();
    for (int i = 0; i < POLLS; i++) kiln_poll(host);
    keep_best(&ours, started, POLLS);
    started = now();
    for (int i = 0; i < POLLS; i++) stat(path, &status);
    keep_best(&theirs, started, POLLS);
  }
  free(path);
  printf("poll %.9g\nstat %.9g\n", ours, theirs);
}

static __attribute__((noinline, aligned(64))) void time_calls(version_function *function, double *best) {
  int sum = 0;
  double started = now();
  for (int i = 0; i < CALLS; i++) sum += function();
  keep_best(best, started, CALLS);
  require(sum == CALLS * (RELOADS + SWITCHES));
}

static void time_pointers(void) {
  version_function *stable = (version_function *)kiln_function(host, "op", "version");
  version_function *plain = (version_function *)build_with_gcc("op.c", "version", 0);
  double ours = 0, theirs = 0;
  for (int round = 0; round < ROUNDS; round++) time_calls(stable, &ours), time_calls(plain, &theirs);
  printf("pointer %.9g\nindirect %.9g\n", ours, theirs);
}

int main(int count, char **arguments) {
  require(count == 2 && chdir(arguments[1]) == 0);
  host = kiln_open(&(kiln_options){.size = sizeof(kiln_options), .cache_dir = "cache"});
  time_reloads();
  time_switches();
  time_pointers();
  time_idle_polls();
  kiln_close(host);
  return 0;
}
