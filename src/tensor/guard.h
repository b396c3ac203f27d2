/* Guards: known bytes on both sides of memory that C is given, which show afterwards whether it wrote there.
 */
#ifndef KILN_TENSOR_GUARD_H
#define KILN_TENSOR_GUARD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* GUARD_BYTES are watched on each side. Past the end there are GUARD_ROOM in all, so that a short overrun
 * reaches none of an allocator's own records. */
enum { GUARD_BYTES = 16, GUARD_ROOM = 64 };

typedef uint64_t guard_bits __attribute__((vector_size(GUARD_BYTES)));

typedef struct guard {
  char *start, *end; /* of the memory between the guards; null when it has none */
  uint64_t pattern;
} guard;

static inline void guard_restore(const guard *g) {
  const uint64_t bytes[] = {g->pattern, g->pattern};
  memcpy(g->start - GUARD_BYTES, bytes, GUARD_BYTES);
  memcpy(g->end, bytes, GUARD_BYTES);
}

/* Guards with nearby serial numbers differ from their first byte on, since a loop that runs one step too far
 * often copies one guard to another. As a float of any width the pattern is tiny and negative, so that adding
 * to it or clamping it changes it, and no byte of it is zero or ASCII. */
static inline void guard_place(guard *g, void *data, size_t size, uint64_t serial) {
  uint64_t varying = serial * 0x9e3779b97f4a7c15 & 0x033f033f033f033f;
  *g = (guard){data, (char *)data + size, 0x8880888088808880 | varying};
  guard_restore(g);
}

static inline guard_bits guard_difference(const guard *g, const char *side) {
  guard_bits found;
  memcpy(&found, side, GUARD_BYTES);
  return found ^ g->pattern;
}

/* The bits that have changed on either side. Those of several guards can be gathered, and tested once. */
static inline guard_bits guard_damage(const guard *g) {
  if (!g->start) return (guard_bits){0};
  return guard_difference(g, g->start - GUARD_BYTES) | guard_difference(g, g->end);
}

static inline bool guard_any(guard_bits bits) {
  return bits[0] | bits[1];
}

#endif
