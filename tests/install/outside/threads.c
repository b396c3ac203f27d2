/* Eight hosts on eight threads load, call, switch tiers and reload at once: threads FOLDER */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include <kiln/kiln.h>

enum { HOSTS = 8 };

static const char *folder;
static pthread_barrier_t start;
static atomic_int passed;

static const char script[] =
    "local kiln = require 'kiln'\n"
    "local path = ('%s/%d.c'):format(folder, id)\n"
    "local function save(value) io.open(path, 'w'):write('int f(void) { return ', value, '; }'):close() end\n"
    "save(id)\n"
    "local own = kiln.load { name = 'own', sources = { path } }\n"
    "local common = kiln.load { c = [[\n"
    "  #include <kiln/op.h>\n"
    "  static void body(int64_t a, int64_t b, void *x) { while (a < b) ((float *)x)[a++] += 1; }\n"
    "  int add(float *x, int (*f)(void)) { kiln_parallel_for(4096, 64, body, x); return f(); }]] }\n"
    "local x = kiln.zeros { 4096 }\n"
    "for round = 1, 6 do\n"
    "  assert(common.add(x, function() return id end) == id and x:sum():item() == 4096 * round)\n"
    "  if round == 3 then assert(kiln.optimize(common)) end\n"
    "  save(id + 100 * round)\n"
    /* A compiler that another thread is starting may hold the file open, and so delay the end of the save. */
    "  local deadline = kiln.now() + 10\n"
    "  while not kiln.poll() do assert(kiln.now() < deadline, 'the save was not seen') end\n"
    "  assert(own.f() == id + 100 * round)\n"
    "end";

static void *run_host(void *argument) {
  int id = (int)(intptr_t)argument;
  char prologue[4200];
  snprintf(prologue, sizeof prologue, "id, folder = %d, [[%s]]", id, folder);
  pthread_barrier_wait(&start);
  kiln_host *host = kiln_open(&(kiln_options){.size = sizeof(kiln_options), .capture_faults = id % 2});
  int (*f)(void) = NULL;
  if (kiln_run_string(host, prologue) == KILN_OK && kiln_run_string(host, script) == KILN_OK)
    f = (int (*)(void))kiln_function(host, "own", "f");
  passed += f && f() == id + 600;
  fputs(kiln_last_error(host), stderr);
  kiln_close(host);
  return NULL;
}

int main(int count, char **arguments) {
  pthread_t threads[HOSTS];
  folder = arguments[count - 1];
  pthread_barrier_init(&start, NULL, HOSTS);
  for (intptr_t id = 0; id < HOSTS; id++) pthread_create(&threads[id], NULL, run_host, (void *)id);
  for (int id = 0; id < HOSTS; id++) pthread_join(threads[id], NULL);
  printf("%d passed\n", passed);
  return passed != HOSTS;
}
