// Holds an instruction against the host's arithmetic, on every combination of edge values.
#ifndef KILN_TESTS_SIM_ARITHMETIC_H
#define KILN_TESTS_SIM_ARITHMETIC_H

#include <inttypes.h>

#include "sim/harness.h"

typedef struct {
  const uint64_t *values;
  size_t count;
} Edges;

#define EDGES(array) ((Edges){array, COUNT_OF(array)})

// The operands are registers 1 to 3 and the result is register 0, of %h, %r or %d by width, or %p0.
typedef struct {
  const char *code;
  size_t count, next;
  uint64_t (*cases)[4]; // three operands, then the simulator's result
  uint64_t mask;
} Trial;

static inline Trial trial_run(const char *code, Edges edges) {
  size_t n = edges.count;
  bool ternary = strstr(code, "%r3") || strstr(code, "%d3") || strstr(code, "%h3");
  Trial trial = {code, n * n * (ternary ? n : 1), 0, NULL,
                 strstr(code, "%h0")   ? 0xffff
                 : strstr(code, "%d0") ? UINT64_MAX
                                       : UINT32_MAX};
  size_t size = trial.count * sizeof *trial.cases;
  trial.cases = malloc(size);
  assert_non_null(trial.cases);
  for (size_t i = 0; i < trial.count; i++)
    memcpy(trial.cases[i],
           (uint64_t[]){edges.values[i % n], edges.values[i / n % n], edges.values[i / n / n], 0},
           sizeof *trial.cases);
  char body[2048];
  const char *result = strstr(code, "%p0")        ? "selp.b32 %r0, 1, 0, %p0; st.b32 [%data+24], %r0;"
                       : trial.mask == 0xffff     ? "st.b16 [%data+24], %h0;"
                       : trial.mask == UINT32_MAX ? "st.b32 [%data+24], %r0;"
                                                  : "st.b64 [%data+24], %d0;";
  snprintf(body, sizeof body,
           "mad.lo.s32 %%t, %%b, 64, %%t; setp.ge.u32 %%p4, %%t, %zu; @%%p4 ret; mad.wide.u32 %%data, %%t, "
           "32, %%data;"
           "ld.v2.b64 {%%d1, %%d2}, [%%data]; ld.b64 %%d3, [%%data+16];"
           "ld.s32 %%r1, [%%data]; ld.s32 %%r2, [%%data+8]; ld.s32 %%r3, [%%data+16];"
           "ld.s16 %%h1, [%%data]; ld.s16 %%h2, [%%data+8]; ld.s16 %%h3, [%%data+16]; %s; %s",
           trial.count, code, result);
  CUdeviceptr data = device_zeros(size);
  OK(SIM(cuMemcpyHtoD_v2)(data, trial.cases, size));
  OK(launch(load_kernel("", body), (unsigned)(trial.count + 63) / 64, 64, data));
  OK(SIM(cuMemcpyDtoH_v2)(trial.cases, data, size));
  OK(SIM(cuMemFree_v2)(data));
  return trial;
}

static inline bool trial_next(Trial *trial, uint64_t *a, uint64_t *b, uint64_t *c) {
  if (trial->next == trial->count) {
    free(trial->cases);
    return false;
  }
  *a = trial->cases[trial->next][0];
  *b = trial->cases[trial->next][1];
  *c = trial->cases[trial->next++][2];
  return true;
}

static inline void trial_expect(const Trial *trial, uint64_t expected) {
  bool any_double_nan = strstr(trial->code, ".f64 %d0") && !strstr(trial->code, "s64");
  const uint64_t *row = trial->cases[trial->next - 1], infinity = UINT64_C(0x7ff) << 53;
  if (row[3] == (expected & trial->mask) ||
      (any_double_nan && row[3] << 1 > infinity && expected << 1 > infinity))
    return;
  fail_msg("%s on %" PRIx64 ", %" PRIx64 ", %" PRIx64 " gave %" PRIx64 ", not %" PRIx64, trial->code, row[0],
           row[1], row[2], row[3], expected & trial->mask);
}

// `expected` sees the operands' bits as a, b and c.
#define CHECK(edges, code, expected)                                                                         \
  do {                                                                                                       \
    Trial trial = trial_run(code, EDGES(edges));                                                             \
    for (uint64_t a, b, c; trial_next(&trial, &a, &b, &c);) trial_expect(&trial, (uint64_t)(expected));      \
  } while (0)

#endif
