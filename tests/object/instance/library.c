/* A library with each kind of data that a second instance must set up, spread over many pages. */
#include <stdlib.h>

#define TEN(x) x, x, x, x, x, x, x, x, x, x
#define MANY(x) TEN(TEN(TEN(TEN(x))))
enum { COUNT = 20000 };

static int own, zeros[COUNT], started;
static int *const volatile sealed[COUNT] = {MANY(&own), MANY(&own)};
static volatile struct {
  int *before[COUNT];
  long (*imported)(const char *, char **, int);
  int plain[COUNT], *after[COUNT];
} data = {{MANY(&own), MANY(&own)}, strtol, {MANY(7), MANY(7)}, {MANY(&own), MANY(&own)}};

#if !defined __ELF__
#define PER_THREAD_IS_RIGHT 1
#elif defined WITH_THREAD_POINTER /* the dynamic linker copies it as it loads the library */
static __attribute__((tls_model("initial-exec"))) _Thread_local int *volatile per_thread = &own;
#define PER_THREAD_IS_RIGHT (per_thread == &own)
#else
static _Thread_local volatile int per_thread = 5;
#define PER_THREAD_IS_RIGHT (per_thread == 5)
#endif

__attribute__((constructor)) static void start(void) {
  started++;
}

/* Returns how often it has been called, or 0 if any data is wrong. */
int count_calls(void) {
  for (int i = 0; i < COUNT; i++) {
    if (sealed[i] != &own || data.before[i] != &own || data.after[i] != &own || data.plain[i] != 7) return 0;
    if (zeros[i]++ != own) return 0;
  }
  return started == 1 && PER_THREAD_IS_RIGHT && data.imported("12", NULL, 10) == 12 ? ++own : 0;
}
